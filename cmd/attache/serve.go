package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/internal/logging"
)

type serveCommand struct {
	fileArgument
	hopFlags
	statusFlags
	TLSCert  string `name:"tls-cert" and:"tls" placeholder:"FILE" help:"The certificate for --grpc, which then takes only mutual TLS."`
	TLSKey   string `name:"tls-key" and:"tls" placeholder:"FILE" help:"Its private key."`
	ClientCA string `name:"tls-client-ca" and:"tls" placeholder:"FILE" help:"The authority that signs Envoy's certificate."`
	MeshTLS  bool   `name:"mesh-tls" help:"Allow a --grpc address on the network without TLS, because the mesh provides mutual TLS."`
}

func (*serveCommand) Help() string {
	return "Give that Envoy what `attache envoy` prints for the same file and addresses.\n\n" +
		example("attache serve tools.yaml --grpc unix:/run/attache/grpc.sock --egress unix:/run/attache/egress.sock")
}

func (c *serveCommand) Run(ctx context.Context, log *logging.Log) error {
	var mutualTLS *tls.Config
	switch {
	case c.TLSCert != "":
		if _, err := c.loadTLS(nil); err != nil {
			return err
		}
		// Read for each connection, of which there are few, so that certificates rotate by themselves.
		mutualTLS = &tls.Config{GetConfigForClient: c.loadTLS}
	case !c.GRPC.Local() && !c.MeshTLS:
		return usageError{fmt.Errorf("--grpc %s is open to the network, and the processor believes what it is told about the caller: "+
			"use loopback or unix:PATH, or give --tls-cert, --tls-key and --tls-client-ca, or --mesh-tls if the mesh provides mutual TLS", c.GRPC)}
	}
	return gateway.Serve(ctx, c.gatewayOptions(c.File, log), c.GRPC, c.Egress, mutualTLS)
}

func (c *serveCommand) loadTLS(*tls.ClientHelloInfo) (*tls.Config, error) {
	certificate, err := tls.LoadX509KeyPair(c.TLSCert, c.TLSKey)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	pem, err := os.ReadFile(c.ClientCA)
	if err != nil {
		return nil, fmt.Errorf("--tls-client-ca: %w", err)
	}
	authorities := x509.NewCertPool()
	if !authorities.AppendCertsFromPEM(pem) {
		return nil, errors.New("--tls-client-ca: the file holds no PEM certificate")
	}
	return &tls.Config{
		Certificates: []tls.Certificate{certificate}, ClientCAs: authorities, ClientAuth: tls.RequireAndVerifyClientCert,
		NextProtos: []string{"h2"}, MinVersion: tls.VersionTLS12,
	}, nil
}
