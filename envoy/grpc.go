package envoy

import (
	"slices"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"

	"github.com/attache-mcp/attache/internal/config"
)

// poolKinds returns a pool for each protocol, in the order of their routes.
func poolKinds(withGRPC bool) []pool {
	if withGRPC {
		return []pool{{secure: true, grpc: true}, {grpc: true}, {secure: true}, {}}
	}
	return []pool{{secure: true}, {}}
}

func (c *Config) callsGRPC() bool {
	return slices.ContainsFunc(c.trees, func(tree *config.Tree) bool { return tree.Root.Any((*config.Server).CallsGRPC) })
}

// grpcContentType restores what GRPCHeader holds. Envoy adds no header whose value is empty, so
// other requests keep theirs.
func grpcContentType(server *config.Server) []*corev3.HeaderValueOption {
	if !server.CallsGRPC() {
		return nil
	}
	return []*corev3.HeaderValueOption{{
		Header:       &corev3.HeaderValue{Key: "content-type", Value: "%REQ(" + GRPCHeader + ")%"},
		AppendAction: corev3.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD,
	}}
}
