//go:build mesh

package mesh

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	secretv3 "github.com/envoyproxy/go-control-plane/envoy/service/secret/v3"
	"github.com/tidwall/gjson"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/testtool"
)

// pod is a Deployment's pod as istiod sees it, with stock Envoy as its proxy.
type pod struct {
	*harness.Process
	identity, admin string
	// delay, while it is locked, holds back what istiod sends.
	delay sync.Mutex
}

// inPlaceOfIptables moves one of a pod's listeners to the loopback port that the test calls.
const inPlaceOfIptables = `
  - applyTo: LISTENER
    match: %s
    patch: {operation: MERGE, value: {address: {socket_address: {address: 127.0.0.1, port_value: %s}}}}`

// startPod does for a Deployment what its controller, the kubelet and Istio's agent would. kind is sidecar or router.
func (c *controlPlane) startPod(t *testing.T, kind, namespace, deployment, ip, listen string) *pod {
	template := gjson.Get(c.get(t, namespace, "deployment/"+deployment), "spec.template")
	labels, account, name := template.Get("metadata.labels").Raw, template.Get("spec.serviceAccountName").String(), deployment+"-0"
	c.get(t, namespace, "serviceaccount/"+account)
	c.Apply(t, fmt.Sprintf("apiVersion: v1\nkind: Pod\nmetadata: {name: %s, labels: %s, annotations: %s, namespace: %s}\nspec: %s",
		name, labels, template.Get("metadata.annotations").Raw, namespace, template.Get("spec").Raw))
	created := gjson.Parse(c.Kubectl(t, "patch", "pod", name, "-n", namespace, "-o", "json", "--subresource", "status", "--type", "merge", "-p",
		fmt.Sprintf(`{"status": {"phase": "Running", "podIP": %q, "podIPs": [{"ip": %[1]q}], "conditions": [{"type": "Ready", "status": "True"}]}}`, ip)))
	harness.ExpectContains(t, created.Get("spec").Raw, `"istio-proxy"`)

	moves := fmt.Sprintf(inPlaceOfIptables, "{context: GATEWAY, listener: {portNumber: "+port(listen)+"}}", port(listen))
	if kind == "sidecar" {
		moves = fmt.Sprintf(inPlaceOfIptables, "{context: SIDECAR_INBOUND, listener: {name: virtualInbound}}", port(listen)) +
			fmt.Sprintf(inPlaceOfIptables, "{context: SIDECAR_OUTBOUND, listener: {name: virtualOutbound}}", port(testtool.FreeAddress(t)))
	}
	c.Apply(t, fmt.Sprintf("apiVersion: networking.istio.io/v1alpha3\nkind: EnvoyFilter\nmetadata: {name: loopback, namespace: %s}\nspec:\n  configPatches:%s", namespace, moves))

	p := &pod{identity: identity(namespace, account), admin: testtool.FreeAddress(t)}
	bootstrap, err := os.ReadFile("testdata/proxy.yaml")
	if err != nil {
		t.Fatal(err)
	}
	// The stats that the pod's annotation does not ask for are left out, as Istio leaves them.
	patterns := []string{"{prefix: listener_manager}"}
	for _, prefix := range gjson.Get(template.Get(`metadata.annotations.proxy\.istio\.io/config`).String(), "proxyStatsMatcher.inclusionPrefixes").Array() {
		patterns = append(patterns, "{prefix: "+prefix.Raw+"}")
	}
	values := map[string]string{
		"KIND": kind, "IP": ip, "NAME": name, "NAMESPACE": namespace, "ACCOUNT": account, "LABELS": created.Get("metadata.labels|@ugly").Raw,
		"ADMIN": port(p.admin), "XDS": port(p.relay(t, c.xds)), "SDS": port(serveSecrets(t, c.Authority, p.identity)), "STATS": strings.Join(patterns, ", "),
	}
	dir := harness.Files{"envoy.yaml": os.Expand(string(bootstrap), func(key string) string { return values[key] })}.Write(t)
	p.Process = harness.StartProcess(t, exec.Command(harness.Envoy(t, harness.NewestEnvoy), "-c", filepath.Join(dir, "envoy.yaml"),
		"--disable-hot-restart", "--concurrency", "1", "-l", "warn", "--drain-time-s", "45", "--drain-strategy", "immediate"))
	p.AwaitListening(t, listen)
	return p
}

func listenOnLoopback(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

type delayed struct {
	io.Writer
	delay *sync.Mutex
}

func (d delayed) Write(data []byte) (int, error) {
	d.delay.Lock()
	defer d.delay.Unlock()
	return d.Writer.Write(data)
}

// relay returns an address that leads to istiod.
func (p *pod) relay(t *testing.T, istiod string) string {
	listener := listenOnLoopback(t)
	go func() {
		for {
			envoy, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", istiod)
			if err != nil {
				envoy.Close()
				continue
			}
			go func() { io.Copy(server, envoy); server.Close() }()
			go func() { io.Copy(delayed{envoy, &p.delay}, server); envoy.Close() }()
		}
	}()
	return listener.Addr().String()
}

// secrets gives Envoy the mesh's authority and the pod's certificate.
type secrets struct {
	secretv3.UnimplementedSecretDiscoveryServiceServer
	authority, own *testtool.Certificate
}

func serveSecrets(t *testing.T, authority *testtool.Certificate, id string) string {
	listener, server := listenOnLoopback(t), grpc.NewServer()
	secretv3.RegisterSecretDiscoveryServiceServer(server, &secrets{authority: authority, own: authority.Issue(t, id)})
	go func() { _ = server.Serve(listener) }() // until it is stopped
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func (s *secrets) StreamSecrets(stream secretv3.SecretDiscoveryService_StreamSecretsServer) error {
	inline := func(text string) *corev3.DataSource {
		return &corev3.DataSource{Specifier: &corev3.DataSource_InlineString{InlineString: text}}
	}
	for {
		request, err := stream.Recv()
		if err != nil {
			return err
		}
		if request.ResponseNonce != "" || len(request.ResourceNames) == 0 {
			continue // an acknowledgement
		}
		secret := &tlsv3.Secret{Name: request.ResourceNames[0]}
		secret.Type = &tlsv3.Secret_TlsCertificate{TlsCertificate: &tlsv3.TlsCertificate{CertificateChain: inline(s.own.CertPEM), PrivateKey: inline(s.own.KeyPEM)}}
		if secret.Name == "ROOTCA" {
			secret.Type = &tlsv3.Secret_ValidationContext{ValidationContext: &tlsv3.CertificateValidationContext{TrustedCa: inline(s.authority.CertPEM)}}
		}
		packed, err := anypb.New(secret)
		response := &discoveryv3.DiscoveryResponse{VersionInfo: "1", Nonce: "1", TypeUrl: request.TypeUrl, Resources: []*anypb.Any{packed}}
		if err := errors.Join(err, stream.Send(response)); err != nil {
			return err
		}
	}
}
