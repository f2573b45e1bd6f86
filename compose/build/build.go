// Package build assembles a parsed tool file into the server that it describes.
package build

import (
	"context"
	"net/http"

	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/approvals"
	"github.com/attache-mcp/attache/compose/script"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/outbound"
)

// Options is what a server is built with.
type Options struct {
	// Env is the part that every server of the tree shares. Its Server and Transport are ignored.
	Env compose.Env
	// Transport returns the RoundTripper that sends one server's requests.
	Transport func(*config.Server) http.RoundTripper
	Scripts   *script.Pool
	// Filters compiles the filters of env.Server, given an outline of what they stand in front of.
	Filters func(ctx context.Context, env *compose.Env, scripts *script.Pool, outline *compose.Outline) []compose.Filter
	// StandIn, where set, returns what takes the place of the other side of env.Server's remote source.
	StandIn func(env *compose.Env) compose.Server
	// WrapSource, where set, returns what to serve in place of a source's server.
	WrapSource func(compose.Server) compose.Server

	// filterTools are the tools that the tree's filters have brought so far.
	filterTools []compose.Entry
}

// Snapshot compiles Env.Tree. Faults go to Env.Problems, and if there is one, the snapshot must not be used.
func Snapshot(ctx context.Context, options Options) *compose.Snapshot {
	tree := options.Env.Tree
	server, filters := options.server(ctx, tree.Root)
	snapshot := &compose.Snapshot{Server: server, Endpoint: tree.Endpoint, Secrets: tree.Secrets, RootSecrets: tree.SecretsAt(tree.Root), Filters: filters}
	if tree.Endpoint.KeepsApprovals() {
		snapshot.Parking = approvals.NewStore(options.Env.Store, tree.Endpoint)
	}
	options.addViews(snapshot)
	return snapshot
}

// EnvOf returns the Env of one server of the tree.
func (o *Options) EnvOf(server *config.Server) *compose.Env {
	env := o.Env
	env.Server, env.Transport = server, outbound.DefaultSecrets(o.Transport(server), env.Tree.SecretsAt(server))
	env.Log = env.Log.WithLazy(zap.String("server", env.Name()))
	return &env
}
