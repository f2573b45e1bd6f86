package upstream

import (
	"context"
	"net/http"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/proxy/transport"
	"github.com/attache-mcp/attache/internal/health"
)

// addHealth lists the upstream, which is checked by listing its tools.
func (u *Upstream) addHealth() *health.Part {
	kind := health.Upstream
	if u.isStdio() {
		kind = health.Child
	}
	return u.Health.Add(kind, u.Server, func(ctx context.Context) error {
		_, err := u.List(ctx, compose.CheckedAs(ctx), compose.Tool)
		if err == nil {
			u.health.Report(nil) // one that has no tools was not asked for any
		}
		return err
	})
}

// reportFailure records why a request failed. That one caller's own credential is refused says
// nothing of how the upstream serves the others.
func (u *Upstream) reportFailure(call *compose.Call, cause error) {
	status := transport.Status(cause)
	if !u.Credentials.PerCaller() || status != http.StatusUnauthorized && status != http.StatusForbidden {
		u.health.Report(cause, &call.Secrets)
	}
}
