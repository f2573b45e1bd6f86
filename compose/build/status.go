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
	outline.Instructions, outline.LiveInstructions, outline.Scopes, outline.Extensions = "", nil, nil, nil
	outline.Accounts = nil
	return draft
}

// statusFilter hides a draft server, and warns of each use of a deprecated one.
func statusFilter(env *compose.Env) []compose.Filter {
	const kind = "status"
	switch env.Server.Status.Value {
	case config.StatusDraft:
		return []compose.Filter{{Kind: kind, Visible: func(context.Context, *compose.Call, []*compose.Component) ([]*compose.Component, error) {
			return nil, nil
		}}}
	case config.StatusDeprecated:
		return []compose.Filter{{Server: env.Name(), Kind: kind, Stages: compose.Stages{Before: func(_ context.Context, u *compose.Use) error {
			const reason = "the server is deprecated"
			env.Log.Warn(reason, zap.String("name", u.Component.Name), zap.String("call_id", u.Request.ID))
			u.Applied = true
			return u.Warn(reason)
		}}}}
	}
	return nil
}
