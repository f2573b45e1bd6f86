package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/cmd/attache/resources"
	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/envoy/graft"
	"github.com/attache-mcp/attache/envoy/mesh"
	"github.com/attache-mcp/attache/internal/config"
)

type envoyCommand struct {
	fileArgument
	hopFlags
	listenerFlags
	EnvoyVersion envoy.Version `default:"1.40" placeholder:"VERSION" help:"The Envoy that will read the configuration. Default: ${default}."`
	SystemCA     string        `name:"system-ca" placeholder:"FILE" help:"The CA bundle on Envoy's file system. Default: /etc/ssl/certs/ca-certificates.crt."`
	NoIngress    bool          `xor:"form" help:"Print a bootstrap with only the egress listener."`
	Keep         []string      `placeholder:"FILE" help:"Also hold the egress rules of this earlier tool file, for processors that still serve it."`
	Output       string        `short:"o" placeholder:"FILE" help:"Write there, and not to standard output."`

	GRPCCA   string `name:"grpc-ca" and:"tls" group:"Reaching the processor over a network" placeholder:"FILE" help:"The authority that signs the processor's certificate."`
	GRPCCert string `name:"grpc-cert" and:"tls" group:"Reaching the processor over a network" placeholder:"FILE" help:"Envoy's client certificate."`
	GRPCKey  string `name:"grpc-key" and:"tls" group:"Reaching the processor over a network" placeholder:"FILE" help:"Its private key."`
	MeshTLS  bool   `name:"mesh-tls" group:"Reaching the processor over a network" help:"Use no TLS, because the mesh provides mutual TLS."`

	Into       string   `xor:"form" group:"Adding to an Envoy" placeholder:"BOOTSTRAP" help:"Print this YAML or JSON bootstrap with attache added."`
	Listener   string   `group:"Adding to an Envoy" placeholder:"NAME" help:"The listener that serves MCP: its name or port, or its name in the Gateway."`
	Host       []string `aliases:"virtual-host" group:"Adding to an Envoy" placeholder:"NAME" help:"The virtual hosts, or a gateway's host names, that serve MCP."`
	SkipFilter []string `group:"Adding to an Envoy" placeholder:"NAME" help:"The listener's own HTTP filters to switch off on the MCP routes."`

	For            *string           `xor:"form" enum:"istio,envoy-gateway" group:"Adding to a mesh" placeholder:"MESH" help:"Print Kubernetes resources for: ${enum}."`
	Name           string            `default:"attache" group:"Adding to a mesh" help:"The resources' name, and for Envoy Gateway the processor's Service."`
	Namespace      string            `group:"Adding to a mesh" placeholder:"NAME" help:"Their namespace."`
	Workload       string            `default:"sidecar" enum:"sidecar,gateway" group:"Adding to a mesh" help:"Istio: the proxy that attache runs beside: ${enum}."`
	Selector       map[string]string `mapsep:"," group:"Adding to a mesh" placeholder:"LABEL=VALUE" help:"Istio: the pods' labels. Default: app=NAME, or for a gateway istio=ingressgateway."`
	Port           uint16            `group:"Adding to a mesh" placeholder:"PORT" help:"Istio: the port that serves MCP. Default: every HTTP port."`
	MeshHosts      []string          `group:"Adding to a mesh" placeholder:"GLOB" help:"Istio: hosts in the mesh, beyond *.svc.cluster.local."`
	DirectHosts    []string          `group:"Adding to a mesh" placeholder:"GLOB" help:"Istio: hosts to reach without the mesh, such as headless and ExternalName Services."`
	IstioVersion   envoy.Version     `default:"1.31" group:"Adding to a mesh" placeholder:"VERSION" help:"Istio: the proxies' version. Default: ${default}."`
	Gateway        string            `group:"Adding to a mesh" placeholder:"NAME" help:"The Gateway API's Gateway, as NAME or NAMESPACE/NAME. Default for Envoy Gateway: eg."`
	GatewayVersion envoy.Version     `default:"1.9" group:"Adding to a mesh" placeholder:"VERSION" help:"Envoy Gateway: its version. Default: ${default}."`
}

// The forms of output, as messages name them.
const (
	formBootstrap    = "a whole bootstrap"
	formEgress       = "--no-ingress"
	formInto         = "--into"
	formSidecar      = "--for istio"
	formIstioGateway = "--for istio --workload gateway"
	formEnvoyGateway = "--for envoy-gateway"
)

// flagForms holds each flag that only some forms use, with those forms.
var flagForms = map[string][]string{
	"listen":          {formBootstrap},
	"trace-sampling":  {formBootstrap},
	"admin":           {formBootstrap, formEgress, formEnvoyGateway},
	"envoy-version":   {formBootstrap, formEgress, formInto, formEnvoyGateway},
	"jwks-refresh":    {formBootstrap, formInto, formEnvoyGateway},
	"grpc-ca":         {formBootstrap, formInto, formSidecar, formIstioGateway},
	"listener":        {formInto, formEnvoyGateway},
	"host":            {formInto, formIstioGateway, formEnvoyGateway},
	"skip-filter":     {formInto},
	"name":            {formSidecar, formIstioGateway, formEnvoyGateway},
	"namespace":       {formSidecar, formIstioGateway, formEnvoyGateway},
	"workload":        {formSidecar, formIstioGateway},
	"selector":        {formSidecar, formIstioGateway},
	"port":            {formSidecar, formIstioGateway},
	"mesh-hosts":      {formSidecar, formIstioGateway},
	"direct-hosts":    {formSidecar, formIstioGateway},
	"istio-version":   {formSidecar, formIstioGateway},
	"gateway":         {formIstioGateway, formEnvoyGateway},
	"gateway-version": {formEnvoyGateway},
}

func (*envoyCommand) Help() string {
	return "Give attache serve the same --grpc and --egress.\n\n" + example(
		"attache envoy tools.yaml > envoy.yaml",
		"attache envoy tools.yaml --into edge.yaml --listener https --host api.example.com",
		"attache envoy tools.yaml --for istio --namespace shop --selector app=shop | kubectl apply -f -",
		"attache envoy tools.yaml --for istio --name shop --gateway infra/public --host shop.example.com",
		"attache envoy tools.yaml --for envoy-gateway --namespace shop --gateway infra/public --listener https")
}

func (c *envoyCommand) form() string {
	switch {
	case c.Into != "":
		return formInto
	case c.NoIngress:
		return formEgress
	case c.For == nil:
		return formBootstrap
	case *c.For == "envoy-gateway":
		return formEnvoyGateway
	case c.Workload == "gateway" || c.Gateway != "":
		return formIstioGateway
	}
	return formSidecar
}

func (c *envoyCommand) checkFlags(line *kong.Context) error {
	form := c.form()
	for _, step := range line.Path {
		if step.Flag == nil {
			continue
		}
		if forms, limited := flagForms[step.Flag.Name]; limited && !slices.Contains(forms, form) {
			return fmt.Errorf("--%s has no effect with %s; it is for %s", step.Flag.Name, form, strings.Join(forms, ", "))
		}
	}
	if !c.GRPC.Local() && c.GRPCCA == "" && !c.MeshTLS && form != formEnvoyGateway && form != formEgress {
		return fmt.Errorf("--grpc %s is on the network, and the processor believes what it is told about the caller: "+
			"use loopback or unix:PATH, or give --grpc-ca, --grpc-cert and --grpc-key, or --mesh-tls if the mesh provides mutual TLS", c.GRPC)
	}
	return nil
}

func (c *envoyCommand) Run(ctx context.Context, line *kong.Context) error {
	if resources.Detect(c.File) {
		return c.printForResources(ctx, line)
	}
	if err := c.checkFlags(line); err != nil {
		return usageError{err}
	}
	if c.form() == formIstioGateway {
		if err := c.placeOnGateway(line); err != nil {
			return usageError{err}
		}
	}
	tree, problems := gateway.Check(ctx, c.File)
	if problems.Failed() {
		return &gateway.LoadError{Problems: problems}
	}
	envoy.CheckPrintable(tree, problems)
	if listener := tree.Endpoint.TLS; listener != nil && c.form() != formBootstrap {
		problems.Warnf(listener.Pos, "endpoint.tls is not used with %s, where TLS is the existing listener's", c.form())
	}
	options := c.envoyOptions()
	c.prepareIssuers(ctx, &options, tree, problems)
	for _, path := range c.Keep {
		earlier, problems := gateway.Check(ctx, path)
		if problems.Failed() {
			return &gateway.LoadError{Problems: problems}
		}
		options.Keep = append(options.Keep, earlier)
	}
	output, err := c.render(options, tree, problems)
	if err != nil {
		return err
	}
	if problems.Failed() {
		return &gateway.LoadError{Problems: problems}
	}
	if c.For != nil {
		if output, err = c.stamp(output, tree); err != nil {
			return err
		}
	}
	printWarnings(problems)
	return c.write(output)
}

func (c *envoyCommand) write(output []byte) error {
	if c.Output != "" {
		return os.WriteFile(c.Output, output, 0o644)
	}
	_, err := os.Stdout.Write(output)
	return err
}

// prepareIssuers discovers the URLs of keys, unless Istio will, and warns of a CA that a mesh cannot be given here.
func (c *envoyCommand) prepareIssuers(ctx context.Context, options *envoy.Options, tree *config.Tree, problems *config.Problems) {
	if form := c.form(); form != formSidecar && form != formIstioGateway {
		options.Discovered = gateway.DiscoverKeys(ctx, tree, problems)
	}
	for _, issuer := range envoy.Issuers(tree) {
		if issuer.CA.IsSet() && c.For != nil {
			problems.Warnf(issuer.CA.Pos, "the mesh fetches the keys, so it must be told to trust this authority too; "+
				"attache's own check of the issuer needs %s in the container of the pods' Envoy", issuer.CA.Path)
		}
	}
}

func (c *envoyCommand) render(options envoy.Options, tree *config.Tree, problems *config.Problems) ([]byte, error) {
	options.Version, options.Processor, options.Egress, options.SystemRoots = c.EnvoyVersion, c.GRPC, c.Egress, c.SystemCA
	if c.GRPCCA != "" {
		options.ProcessorTLS = &envoy.MutualTLS{CA: c.GRPCCA, Cert: c.GRPCCert, Key: c.GRPCKey}
	}
	placement := mesh.Placement{Name: c.Name, Namespace: c.Namespace, Hosts: c.Host}
	switch c.form() {
	case formSidecar, formIstioGateway:
		return c.istio(placement).Resources(options, tree, problems)
	case formEnvoyGateway:
		front := mesh.EnvoyGateway{Placement: placement, Version: c.GatewayVersion, Gateway: cmp.Or(c.Gateway, "eg"), Listener: c.Listener, Plaintext: c.MeshTLS}
		return front.Resources(options, tree, problems)
	case formBootstrap:
		listen := tree.Endpoint.Listen
		options.Listen = cmp.Or(c.Listen, envoy.Address(listen.Or(gateway.DefaultListen)))
	}

	configuration, err := envoy.New(options, tree)
	if err != nil {
		return nil, err
	}
	envoy.Check(tree, options.Version, problems)
	if c.Into == "" {
		var document envoy.Builder
		return document.YAML(document.Node(configuration.Bootstrap()))
	}
	data, err := os.ReadFile(c.Into)
	if err != nil {
		return nil, fmt.Errorf("--into: %w", err)
	}
	choice := graft.Choice{Listener: c.Listener, VirtualHosts: c.Host, SkipFilters: c.SkipFilter}
	return graft.Into(config.File{Path: c.Into, Name: c.Into, Data: data}, configuration, choice, problems)
}
