package resources

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/envoy/mesh"
	"github.com/attache-mcp/attache/internal/config"
)

func (g *Gateway) checkMode() Faults {
	fault := func(place, message string) Faults { return Faults{{Place: place, Message: message}} }
	switch mode, target := g.Mode(), g.Spec.EnvoyGateway; {
	case mode != ModeStandalone && mode != ModeIstio && mode != ModeEnvoyGateway:
		return fault("spec.mode", "expected standalone, istio or envoy-gateway")
	case mode == ModeEnvoyGateway && (target.Name == "" || target.TLSSecret == ""):
		return fault("spec.gateway", "mode envoy-gateway needs name and tlsSecret here")
	case mode != ModeEnvoyGateway && !reflect.ValueOf(target).IsZero():
		return fault("spec.gateway", "this has no effect without mode: envoy-gateway")
	case mode != ModeIstio && !reflect.ValueOf(g.Spec.Istio).IsZero():
		return fault("spec.istio", "this has no effect without mode: istio")
	}
	return nil
}

// checkPorts refuses one that the mode does not use, or that the pods could not listen on.
func (g *Gateway) checkPorts() (faults Faults) {
	given, taken := g.Spec.Ports, append(g.ownPorts(), g.Ports().HTTP)
	for _, port := range []struct {
		key, unusedIn string
		number        int
	}{{"http", ModeEnvoyGateway, given.HTTP}, {"grpc", ModeStandalone, given.GRPC}, {"egress", ModeStandalone, given.Egress}} {
		switch place := "spec.ports." + port.key; {
		case port.number == 0:
		case port.unusedIn == g.Mode():
			faults = append(faults, Fault{Place: place, Message: "this has no effect in mode " + g.Mode()})
		case slices.Contains(taken[slices.Index(taken, port.number)+1:], port.number):
			faults = append(faults, Fault{Place: place, Message: fmt.Sprint("the pods use port ", port.number, " for something else")})
		}
	}
	return faults
}

// checkReplicas is for pods that would not share their state.
func (g *Gateway) checkReplicas(state config.State) Faults {
	switch {
	case g.Spec.Replicas == nil || *g.Spec.Replicas <= 1 || state.Redis.IsSet():
		return nil
	case state.File.IsSet():
		return Faults{{Place: "spec.replicas", Message: "only one process can open a state file; for more replicas use endpoint.state.redis"}}
	}
	return Faults{{Place: "spec.replicas", Message: "without endpoint.state.redis, each replica has its own quotas, approvals and tasks", Warning: true}}
}

// mesh returns what `attache envoy --for` prints for the gateway's mode, which for standalone is
// nothing. The addresses and versions in options are the gateway's own.
func (g *Gateway) mesh(options envoy.Options, tree *config.Tree, problems *config.Problems) ([]byte, error) {
	ports := g.Ports()
	options.Version, options.Admin = envoy.Newest, "127.0.0.1:9901"
	options.Processor, options.Egress = loopback(ports.GRPC), loopback(ports.Egress)
	placement := mesh.Placement{Name: g.Name, Namespace: g.Namespace}
	switch g.Mode() {
	case ModeIstio:
		return mesh.Istio{
			Placement: placement, Version: cmp.Or(g.Spec.Istio.Version, mesh.NewestIstio),
			Selector: g.Selector(), Port: ports.HTTP, MeshHosts: g.Spec.Istio.MeshHosts, DirectHosts: g.Spec.Istio.DirectHosts,
		}.Resources(options, tree, problems)
	case ModeEnvoyGateway:
		target := g.Spec.EnvoyGateway
		placement.Hosts, options.Admin = target.Hostnames, "0.0.0.0:9901"
		return mesh.EnvoyGateway{
			Placement: placement, Version: cmp.Or(target.Version, mesh.OldestEnvoyGateway),
			Gateway: cmp.Or(target.Namespace, g.Namespace) + "/" + target.Name, Listener: target.Listener,
		}.Resources(options, tree, problems)
	}
	return nil, nil
}

// PrintMesh returns the mesh's resources. Envoy Gateway needs the URL of each issuer's
// keys, so in that mode it asks those issuers that have no jwks.
func (a *Assembly) PrintMesh(ctx context.Context) ([]byte, error) {
	tree, problems := a.Files.Parse()
	var options envoy.Options
	if a.Gateway.Mode() == ModeEnvoyGateway {
		options.Discovered = gateway.DiscoverKeys(ctx, tree, problems)
	}
	printed, err := a.Gateway.mesh(options, tree, problems)
	if problems.Failed() {
		return nil, &gateway.LoadError{Problems: problems}
	}
	return printed, err
}

// Selector returns the label of the gateway's pods. Unlike app, no other workload has it by chance.
func (g *Gateway) Selector() map[string]string { return map[string]string{Group + "/gateway": g.Name} }

func loopback(port int) envoy.Address { return envoy.Address(fmt.Sprint("127.0.0.1:", port)) }
