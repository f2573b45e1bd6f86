package proxy

import (
	"context"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/mount"
	"github.com/attache-mcp/attache/compose/source"
	"github.com/attache-mcp/attache/internal/config"
)

// Serve implements source.Served.
func (s *Settings) Serve(_ context.Context, env *compose.Env, options source.Options) compose.Server {
	live := New(env, options.Credentials) // even for a stand-in, since it reports faults
	if options.StandIn == nil {
		return live
	}
	selection := mount.Selection{Except: config.Values(s.Tools.Except), Overrides: map[string]mount.Override{}}
	if s.Tools.Off || s.Tools.Only != nil {
		selection.Only = append([]string{}, config.Values(s.Tools.Only)...)
	}
	for _, scopes := range s.Scopes {
		selection.Overrides[scopes.Key.Value] = mount.Override{Scopes: config.Values(scopes.Value)}
	}
	return mount.Select(options.StandIn(env), selection)
}
