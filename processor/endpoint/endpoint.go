// Package endpoint serves a snapshot over HTTP. routes.go says which path is served by what,
// exchange.go takes an MCP exchange as far as its messages, and methods.go says what serves each.
// The packages below it do one job each, and know nothing of this one.
package endpoint

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/state"
	"github.com/attache-mcp/attache/processor/endpoint/admission"
	"github.com/attache-mcp/attache/processor/endpoint/session"
	"github.com/attache-mcp/attache/processor/signin"
	"github.com/attache-mcp/attache/processor/transport"
	"github.com/attache-mcp/attache/processor/web"
)

const (
	// drainGrace is how long a busy endpoint still takes calls once it drains, which gives load
	// balancers time to notice.
	drainGrace = 5 * time.Second
	// quietPeriod without a new request shows that they have. A mere gap between two does not.
	quietPeriod = 500 * time.Millisecond
	// cancelGrace is how long cancelled calls get to tell their clients.
	cancelGrace = time.Second
	// refreshesAtOnce keeps a reload from running the list filters of every idle stream together.
	refreshesAtOnce = 16
)

var errShutdown = fmt.Errorf("attache is shutting down: %w", context.Canceled)

// Options configures an Endpoint.
type Options struct {
	Store state.Store
	Log   *zap.Logger
	// Health knows whether each issuer can be reached. It may be nil.
	Health *health.Registry
	// Version is attache's own, reported for a file that gives none.
	Version string
	// Transport returns the RoundTripper for a server's egress rules. Only a file with pages needs it.
	Transport func(*config.Server) http.RoundTripper
}

// Endpoint serves the snapshot that it was last given.
type Endpoint struct {
	health    *health.Registry
	store     state.Store
	log       *zap.Logger
	version   string
	transport func(*config.Server) http.RoundTripper
	// startKey seals for a file that sets no key.
	startKey string

	current   atomic.Pointer[generation]
	bus       *state.Bus
	sessions  session.Sessions
	signIns   signin.Endings
	load      admission.Load
	refreshes chan struct{}

	// life is the parent of every call's context, since a call may outlive its HTTP request.
	life       context.Context
	end        context.CancelCauseFunc
	draining   chan struct{}
	beginDrain func()
}

// New returns an endpoint that answers 503 until its first Swap. Drain ends it.
func New(options Options) *Endpoint {
	e := &Endpoint{
		store: options.Store, log: options.Log, version: options.Version, health: options.Health, startKey: rand.Text(),
		refreshes: make(chan struct{}, refreshesAtOnce), draining: make(chan struct{}), transport: options.Transport,
	}
	if e.log == nil {
		e.log = zap.NewNop()
	}
	e.life, e.end = context.WithCancelCause(context.Background())
	e.beginDrain = sync.OnceFunc(func() { close(e.draining) })
	e.bus = state.NewBus(e.store)
	e.sessions.Bus = e.bus
	return e
}

// Swap serves snapshot from now on, to new requests and to open idle streams. The channel closes
// once no request or task uses the previous snapshot. pages are served beside the endpoint's own.
func (e *Endpoint) Swap(snapshot *compose.Snapshot, pages ...func(*web.Site)) (oldIdle <-chan struct{}) {
	next := newGeneration(snapshot, e.version, e.startKey, e.health)
	next.routes = append(e.pageRoutes(next, pages), next.routes...)
	old := e.current.Swap(next)
	if old == nil {
		none := make(chan struct{})
		close(none)
		return none
	}
	close(old.replaced)
	old.release()
	return old.idle
}

// acquire returns the current generation, which must be released, or nil before the first Swap.
func (e *Endpoint) acquire() *generation {
	for {
		if g := e.current.Load(); g == nil || g.retain() {
			return g
		}
	}
}

// Drain closes idle streams and waits for calls and tasks. Those still running when ctx ends are
// cancelled. Afterwards every call gets 503.
func (e *Endpoint) Drain(ctx context.Context) {
	e.beginDrain()
	e.load.AwaitIdle(ctx, quietPeriod, drainGrace)
	e.load.Close()
	e.load.AwaitIdle(ctx, 0, compose.Forever)
	e.end(errShutdown)
	e.load.AwaitIdle(context.WithoutCancel(ctx), 0, cancelGrace)
}

// Serve answers one HTTP request, and returns once the work that it began has ended, a task's
// included. Its ctx must end when the client leaves.
func (e *Endpoint) Serve(ctx context.Context, head *transport.Head, wire transport.Wire) {
	e.load.BeginExchange()
	defer e.load.EndExchange()
	x := &exchange{endpoint: e, gen: e.acquire(), connected: ctx, head: head, wire: wire}
	if x.gen == nil {
		x.out = transport.NewWriter(head, wire, 0)
		x.respond(unavailable(errors.New("attache is starting")))
		return
	}
	defer func() { x.gen.release() }() // an idle stream moves on to later generations
	x.out = transport.NewWriter(head, wire, x.gen.limits.StreamBytes)
	x.route()
	// The stream runs from here, where nothing refers to the request's body any more.
	if x.stream != nil {
		x.runStream()
	}
}

// logPanic logs a panic, and returns an error that tells the client only where to look.
func (e *Endpoint) logPanic(call *compose.Call, cause any) *mcp.Error {
	e.log.Error("a call panicked", zap.String("call_id", call.ID),
		zap.String("panic", call.Secrets.Hide(fmt.Sprint(cause))), zap.StackSkip("stack", 2))
	return mcp.Errorf(mcp.CodeInternal, "internal error in call %s", call.ID)
}
