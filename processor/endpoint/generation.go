package endpoint

import (
	"sync/atomic"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/seal"
	"github.com/attache-mcp/attache/processor/endpoint/era"
	"github.com/attache-mcp/attache/processor/endpoint/identity"
)

// generation is a snapshot with what the endpoint works out from it once. Each toolset has one of
// its own, which an exchange moves to when it is routed there.
type generation struct {
	*compose.Snapshot
	// toolset is empty for the endpoint itself, and views holds every one of the snapshot's by that name.
	toolset string
	views   map[string]*generation
	outline *compose.Outline
	limits  *config.Limits
	keys    *seal.Keys
	routes  []route
	// auth is nil where callers are anonymous.
	auth      *identity.Authenticator
	resource  identity.Resource
	described *era.Server
	*lifetime
}

// lifetime is shared by the generations of one snapshot.
type lifetime struct {
	// users counts requests, plus one while the generation is current.
	users          atomic.Int64
	replaced, idle chan struct{}
}

func newGeneration(snapshot *compose.Snapshot, version, startKey string, registry *health.Registry) *generation {
	secrets := config.Values(snapshot.Endpoint.State.Key)
	if len(secrets) == 0 {
		secrets = []string{startKey}
	}
	keys, views := seal.New(secrets...), map[string]*generation{}
	life := &lifetime{replaced: make(chan struct{}), idle: make(chan struct{})}
	for _, toolset := range append(snapshot.Endpoint.ToolsetNames(), "") {
		view, _ := snapshot.Toolset(toolset) // the name is the snapshot's own
		outline := view.Server.Outline()
		auth := identity.NewAuthenticator(snapshot.Endpoint, toolset, registry)
		if auth != nil {
			auth.Introspect = snapshot.Introspect
		}
		views[toolset] = &generation{
			Snapshot: view, toolset: toolset, views: views, outline: outline, limits: &snapshot.Endpoint.Limits, keys: keys,
			auth:      auth,
			resource:  identity.Resource{Endpoint: snapshot.Endpoint, Toolset: toolset, Outline: outline},
			described: era.NewServer(outline, version),
			lifetime:  life,
		}
	}
	g := views[""]
	g.routes = routes(g)
	g.users.Store(1)
	return g
}

// retain fails once the generation has gone idle.
func (g *lifetime) retain() bool {
	for {
		users := g.users.Load()
		if users == 0 {
			return false
		}
		if g.users.CompareAndSwap(users, users+1) {
			return true
		}
	}
}

func (g *lifetime) release() {
	if g.users.Add(-1) == 0 {
		close(g.idle)
	}
}
