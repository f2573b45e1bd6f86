// Package source defines what a kind of source implements in order to be served.
package source

import (
	"context"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/credentials"
	"github.com/attache-mcp/attache/internal/config"
)

// Served is a source that is a server of its own, merged with what its file declares. A source that
// only adds declared tools is a config.Completer instead.
type Served interface {
	config.Source
	// Serve compiles the source and reports to env.Problems. It starts nothing, and reaches
	// nothing where env.Offline is set.
	Serve(ctx context.Context, env *compose.Env, options Options) compose.Server
}

// Options is what a source is served with.
type Options struct {
	// Credentials is nil for a server that has none.
	Credentials *credentials.Credentials
	// StandIn is set by the commands that work offline. A remote source then reaches nothing, and
	// serves what this returns as if it were the other side.
	StandIn func(*compose.Env) compose.Server
	// Declare serves tools that the source has made, as if its file declared them. They may call no other tool.
	Declare func([]*config.Tool) compose.Server
}
