package build

import (
	"context"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/secret"
)

// withSecrets is a server whose secrets a call hides from when it reaches that server.
type withSecrets struct {
	compose.Server
	secrets *secret.Set
}

func (w withSecrets) Resolve(ctx context.Context, call *compose.Call, kind compose.Kind, key string) (compose.Route, error) {
	call.Secrets.Include(w.secrets)
	return w.Server.Resolve(ctx, call, kind, key)
}

// List leaves out a list of tools that works, since a search or a filter asks every server for one in the
// course of another's call. Such a list sends no request in the call's name.
func (w withSecrets) List(ctx context.Context, call *compose.Call, kind compose.Kind) (*compose.Listing, error) {
	if kind != compose.Tool {
		call.Secrets.Include(w.secrets)
	}
	listing, err := w.Server.List(ctx, call, kind)
	if err != nil {
		call.Secrets.Include(w.secrets)
	}
	return listing, err
}
