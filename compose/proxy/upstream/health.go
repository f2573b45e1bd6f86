package upstream

import (
	"context"
	"errors"
	"net/http"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/proxy/transport"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/mcp"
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

// reportFailure records why a request failed. That one call's arguments or one caller's own credential
// are refused says nothing of how the upstream serves the others.
func (u *Upstream) reportFailure(call *compose.Call, method string, cause error) {
	if _, delayed := errors.AsType[delayedError](cause); delayed {
		return
	}
	switch transport.Status(cause) {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		if method == mcp.MethodCallTool && !isDeclined(cause) {
			return
		}
	case http.StatusUnauthorized, http.StatusForbidden:
		if u.Credentials.PerCaller() {
			return
		}
	}
	u.health.Report(cause, &call.Secrets)
}
