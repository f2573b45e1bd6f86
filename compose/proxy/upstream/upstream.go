// Package upstream is the MCP client behind a proxy. It speaks whichever era an upstream does,
// keeps its sessions, and hands up only modern forms.
package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/credentials"
	"github.com/attache-mcp/attache/compose/proxy/transport"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/logging"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/secret"
)

// logsPerSecond bounds the log entries with one message, so that an upstream cannot flood the log.
const logsPerSecond = 50

// Options says how to reach an upstream.
type Options struct {
	// Server is the name of the server that proxies it.
	Server string
	// URL and Transport reach an HTTP upstream. Without a URL, Command is run.
	URL       *url.URL
	Transport http.RoundTripper
	Command   transport.Command
	LogStderr bool
	// Credentials may be nil. For a command they are further variables, and each caller then has a
	// child of their own, up to MaxChildren.
	Credentials *credentials.Credentials
	MaxChildren int
	// Protocol is the revision to speak, or empty to detect it.
	Protocol mcp.Revision
	// Timeout bounds one request, less the time that the client takes to answer its questions.
	Timeout time.Duration
	// IdleTimeout is how long an unused session stays open.
	IdleTimeout time.Duration
	Limits      *config.Limits
	Secrets     *secret.Set
	Log         *zap.Logger
	Health      *health.Registry
}

// Upstream is another MCP server. It connects, or starts its child, only when it is first used.
type Upstream struct {
	Options

	// ctx ends when the upstream is closed, and with it all that runs on nobody's behalf.
	ctx    context.Context
	cancel context.CancelFunc
	lastID atomic.Int64
	// legacy is set once detection has found the older era, which spares later sessions the probe.
	legacy   atomic.Bool
	follower follower
	health   *health.Part

	mu       sync.Mutex
	sessions *simplelru.LRU[sessionKey, *session]
	restarts *simplelru.LRU[sessionKey, *restarts]
	// unclosed counts the sessions that still have something to close.
	unclosed sync.WaitGroup
}

// New returns an upstream that has not been reached yet.
func New(options Options) *Upstream {
	u := &Upstream{Options: options}
	u.Log = logging.Limit(options.Log, logsPerSecond)
	u.ctx, u.cancel = context.WithCancel(context.Background())
	u.sessions, _ = simplelru.NewLRU(maxSessions, func(_ sessionKey, s *session) { s.retireLocked() }) // the size is valid
	u.restarts, _ = simplelru.NewLRU[sessionKey, *restarts](maxSessions, nil)
	u.follower = follower{upstream: u, watchers: map[*watcher]struct{}{}, uris: map[string]int{}, wake: make(chan struct{}, 1)}
	u.health = u.addHealth()
	return u
}

// Close ends every session, and returns once a child has gone.
func (u *Upstream) Close() error {
	u.mu.Lock()
	u.cancel()
	u.sessions.Purge()
	u.mu.Unlock()
	u.follower.stopIdleTimer()
	u.unclosed.Wait()
	return u.health.Close()
}

// Context returns the context for work that a caller sets off but others may come to wait for.
func (u *Upstream) Context() context.Context { return u.ctx }

// sideCall is a call that no client made. It has no id, and gathers the secrets that are used on a caller's behalf.
func (u *Upstream) sideCall(caller *compose.Caller) *compose.Call {
	call := &compose.Call{Caller: caller}
	call.Budget.Limits, call.Secrets.Parent = u.Limits, u.Secrets
	call.Secrets.Add(caller.Token, "${principal.token}")
	return call
}

func (u *Upstream) isStdio() bool { return u.URL == nil }

// unavailable logs why a request failed, and returns what its caller is told.
func (u *Upstream) unavailable(ctx context.Context, call *compose.Call, method string, cause error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if _, full := errors.AsType[childLimitError](cause); full || errors.Is(cause, compose.ErrOverloaded) {
		return cause
	}
	fields := []zap.Field{zap.String("method", method), zap.String("reason", call.Secrets.Hide(cause.Error()))}
	if call.ID != "" {
		fields = append(fields, zap.String("call_id", call.ID))
	}
	u.reportFailure(call, method, cause)
	u.Log.Warn("the upstream is unavailable", fields...)
	return &UnavailableError{u.Server, cause, &call.Secrets}
}

// Go runs work in the background, where a panic must not end the process.
func (u *Upstream) Go(work func()) {
	go func() {
		defer u.LogPanic()
		work()
	}()
}

// LogPanic stops a panic and logs it. It must be deferred.
func (u *Upstream) LogPanic() {
	if recovered := recover(); recovered != nil {
		u.Log.Error("panic", zap.String("value", u.Secrets.Hide(fmt.Sprint(recovered))), zap.Stack("stack"))
	}
}
