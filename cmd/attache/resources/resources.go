// Package resources turns a ToolGateway and its ToolServers into one tool file, and holds each
// ToolServer to what its team may do. It knows no Kubernetes client, so the controller and the
// offline commands give the same answers.
package resources

import (
	"cmp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/envoy"
)

// The resources' API.
const (
	Group       = "attache-mcp.github.io"
	APIVersion  = Group + "/v1alpha1"
	KindGateway = "ToolGateway"
	KindServer  = "ToolServer"
)

// The values of GatewaySpec.Mode.
const (
	ModeStandalone   = "standalone"
	ModeIstio        = "istio"
	ModeEnvoyGateway = "envoy-gateway"
)

// Meta is what matters here of a resource's metadata.
type Meta struct {
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
	UID        string `json:"uid,omitempty"`
	Generation int64  `json:"generation,omitzero"`
	Created    string `json:"creationTimestamp,omitempty"`
}

// Key returns NAMESPACE/NAME.
func (m Meta) Key() string { return m.Namespace + "/" + m.Name }

// Gateway is a ToolGateway. The CRDs in the controller's chart describe each field.
type Gateway struct {
	Meta `json:"metadata"`
	Spec GatewaySpec `json:"spec"`
}

// GatewaySpec is what the platform team writes.
type GatewaySpec struct {
	Mode         string `json:"mode"`
	EnvoyGateway struct {
		Name      string        `json:"name"`
		Namespace string        `json:"namespace"`
		Listener  string        `json:"listener"`
		Hostnames []string      `json:"hostnames"`
		TLSSecret string        `json:"tlsSecret"`
		Version   envoy.Version `json:"version"`
	} `json:"gateway"`
	Istio struct {
		Version     envoy.Version `json:"version"`
		MeshHosts   []string      `json:"meshHosts"`
		DirectHosts []string      `json:"directHosts"`
	} `json:"istio"`
	Ports       Ports          `json:"ports"`
	Replicas    *int32         `json:"replicas"`
	PodTemplate jsontext.Value `json:"podTemplate"`
	Config      jsontext.Value `json:"config"`
	Tenants     []Allowance    `json:"tenants"`
}

// Ports are those of the gateway's pods.
type Ports struct {
	HTTP   int `json:"http"`
	GRPC   int `json:"grpc"`
	Egress int `json:"egress"`
}

// Mode returns the mode, or its default.
func (g *Gateway) Mode() string { return cmp.Or(g.Spec.Mode, ModeStandalone) }

// Ports returns the ports, with their defaults.
func (g *Gateway) Ports() Ports {
	given := g.Spec.Ports
	return Ports{HTTP: cmp.Or(given.HTTP, 8080), GRPC: cmp.Or(given.GRPC, 9903), Egress: cmp.Or(given.Egress, 9904)}
}

// ownPorts are those of the pods that are not for clients.
func (g *Gateway) ownPorts() []int {
	const admin, status = 9901, 9902
	ports := []int{admin, status, g.Ports().GRPC, g.Ports().Egress}
	if g.Mode() == ModeIstio {
		ports = append(ports, 15000, 15001, 15004, 15006, 15008, 15020, 15021, 15053, 15090)
	}
	return ports
}

// Server is a ToolServer.
type Server struct {
	Meta `json:"metadata"`
	Spec ServerSpec `json:"spec"`
}

// ServerSpec is what a team writes.
type ServerSpec struct {
	Gateway struct {
		Name      string `json:"name"`
		Namespace string `json:"namespace"`
	} `json:"gateway"`
	Service *Service       `json:"service"`
	Mount   jsontext.Value `json:"mount"`
}

// GatewayKey returns the Key of the gateway that the server asks to attach to.
func (s *Server) GatewayKey() string {
	return cmp.Or(s.Spec.Gateway.Namespace, s.Namespace) + "/" + s.Spec.Gateway.Name
}

// Fault is an error or a warning, with its place in a resource, such as spec.mount.tools[0].http.url.
type Fault struct {
	Place   string `json:"place"`
	Message string `json:"message"`
	Warning bool   `json:"warning,omitzero"`
}

func (f Fault) String() string { return f.Place + ": " + f.Message }

// Faults are those of one resource.
type Faults []Fault

// Errors returns those that are not warnings.
func (f Faults) Errors() Faults {
	return slices.DeleteFunc(slices.Clone(f), func(fault Fault) bool { return fault.Warning })
}

// Failed reports whether any is an error.
func (f Faults) Failed() bool { return len(f.Errors()) > 0 }
