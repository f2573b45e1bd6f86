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

// generation is a snapshot with what the endpoint works out from it once.
type generation struct {
	*compose.Snapshot
	outline *compose.Outline
	limits  *config.Limits
	keys    *seal.Keys
	routes  []route
	// auth is nil where callers are anonymous.
	auth      *identity.Authenticator
	resource  identity.Resource
	described *era.Server

	// users counts requests, plus one while the generation is current.
	users          atomic.Int64
	replaced, idle chan struct{}
}

func newGeneration(snapshot *compose.Snapshot, version, startKey string, registry *health.Registry) *generation {
	secrets := config.Values(snapshot.Endpoint.State.Key)
	if len(secrets) == 0 {
		secrets = []string{startKey}
	}
	outline := snapshot.Server.Outline()
	g := &generation{
		Snapshot: snapshot, outline: outline, limits: &snapshot.Endpoint.Limits, keys: seal.New(secrets...),
		auth:      identity.NewAuthenticator(snapshot.Endpoint.Auth, registry),
		resource:  identity.Resource{Endpoint: snapshot.Endpoint, Outline: outline},
		described: era.NewServer(outline, version),
		replaced:  make(chan struct{}), idle: make(chan struct{}),
	}
	if g.auth != nil {
		g.auth.Introspect = snapshot.Introspect
	}
	g.routes = routes(g)
	g.users.Store(1)
	return g
}

// retain fails once the generation has gone idle.
func (g *generation) retain() bool {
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

func (g *generation) release() {
	if g.users.Add(-1) == 0 {
		close(g.idle)
	}
}
