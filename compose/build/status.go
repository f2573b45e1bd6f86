package build

import (
	"context"
	"slices"

	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
)

// newDraft stands in for a draft server, so that nothing of it is published, reached or started. It
// keeps the names, so that what mounts it loads as it will once the server is approved.
func newDraft(whole *compose.Outline) compose.Server {
	var entries []compose.Entry
	for _, component := range slices.Concat(whole.Declared[:]...) {
		entries = append(entries, compose.Entry{Component: component}) // no handler: statusFilter lets nothing by
	}
	draft := compose.NewStatic(entries...)
	outline := draft.Outline()
	*outline = *whole
	outline.Instructions, outline.Scopes, outline.Extensions = "", nil, nil
	return draft
}

// statusFilter hides a draft server, and warns of each use of a deprecated one.
func statusFilter(env *compose.Env) []compose.Filter {
	const kind = "status"
	switch env.Server.Status.Value {
	case config.StatusDraft:
		return []compose.Filter{{Kind: kind, Visible: func(context.Context, *compose.Caller, []*compose.Component) ([]*compose.Component, error) {
			return nil, nil
		}}}
	case config.StatusDeprecated:
		return []compose.Filter{{Kind: kind, Wrap: func(component *compose.Component, next compose.Handler) compose.Handler {
			return func(ctx context.Context, r *compose.Request) (*compose.Result, error) {
				const reason = "the server is deprecated"
				env.Log.Warn(reason, zap.String("name", component.Name), zap.String("call_id", r.ID))
				if err := r.Record(compose.Decision{Verdict: compose.Warn, Server: env.Name(), Filter: kind, Reason: reason}); err != nil {
					return nil, err
				}
				return next(ctx, r)
			}
		}}}
	}
	return nil
}
