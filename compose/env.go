package compose

import (
	"context"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/lease"
	"github.com/attache-mcp/attache/internal/secret"
	"github.com/attache-mcp/attache/internal/state"
)

// Env is what compiling one server's declarations needs, and what the compiled parts run on.
type Env struct {
	Tree   *config.Tree
	Server *config.Server
	// Problems takes every load error and warning. A part that reports an error carries on, to find
	// the others, and what it returns is never run.
	Problems *config.Problems
	// Offline is set where nothing may be fetched or started while compiling.
	Offline bool
	// WaitForUpstreams is set for a command that runs once. It has no other callers to serve meanwhile and no
	// earlier list to fall back on, so it waits for an upstream until that itself times out.
	WaitForUpstreams bool

	// Transport sends a request as this server, under its egress rules. It adds no credentials,
	// follows no redirects and decompresses nothing. It fails with an *outbound.Error.
	Transport http.RoundTripper
	Store     state.Store
	Bus       *state.Bus
	// Health takes each part that can fail at run time. It may be nil.
	Health *health.Registry
	// Lease holds what should outlive this snapshot if the next one wants it too.
	Lease *lease.Lease
	Log   *zap.Logger
	// Sleep waits out a backoff or a poll's interval. Test cases replace it, so as not to wait.
	Sleep func(ctx context.Context, d time.Duration) error
	// OnCallerToken, where set, is told while compiling of each place that sends the caller's own token out.
	OnCallerToken func(config.Pos)
}

// SendsCallerToken is called by whatever compiles a part that does.
func (e *Env) SendsCallerToken(pos config.Pos) {
	if e.OnCallerToken != nil {
		e.OnCallerToken(pos)
	}
}

// Name returns the server's name.
func (e *Env) Name() string { return e.Server.Name.Value }

// Secrets returns the file's secrets that the server's own work may come across.
func (e *Env) Secrets() *secret.Set { return e.Tree.SecretsAt(e.Server) }

// Limits returns the endpoint's limits.
func (e *Env) Limits() *config.Limits { return &e.Tree.Endpoint.Limits }

// Sleep waits for d, or fails when ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
