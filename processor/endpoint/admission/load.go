// Package admission counts the requests, calls, streams and bytes in flight, and refuses those past
// the limits.
package admission

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/share"
)

// ErrDraining refuses work that arrives during a shutdown.
var ErrDraining = errors.New("attache is shutting down")

// Load counts what is in flight, across snapshots. The zero value is ready to use.
type Load struct {
	// Shares counts the calls, and the bytes that they and request bodies hold.
	Shares compose.Shares

	streams, unread share.Pool
	exchanges       atomic.Int64
	closed          atomic.Bool
	// lastArrival is when the latest exchange began, in Unix nanoseconds.
	lastArrival atomic.Int64
}

// BeginExchange counts an HTTP request until EndExchange.
func (l *Load) BeginExchange() {
	l.lastArrival.Store(time.Now().UnixNano())
	l.exchanges.Add(1)
}

// EndExchange undoes BeginExchange.
func (l *Load) EndExchange() { l.exchanges.Add(-1) }

// BeginCall counts a call, if the limits allow one more. Unless it fails, EndCall must follow.
func (l *Load) BeginCall(caller string, limits *config.Limits) error {
	if l.closed.Load() {
		return ErrDraining
	}
	return l.Shares.Begin(caller, limits)
}

// EndCall undoes BeginCall.
func (l *Load) EndCall(caller string) { l.Shares.End(caller) }

// BeginStream counts an idle stream, if the caller may have one more. Unless it fails, EndStream must follow.
func (l *Load) BeginStream(caller string, limits *config.Limits) error {
	if !l.streams.Take(1, int64(limits.Streams), share.Total, share.Caller(caller)) {
		return fmt.Errorf("too many streams are open, in all or by this caller: %w", &compose.LimitError{Limit: "streams", Value: limits.Streams})
	}
	return nil
}

// EndStream undoes BeginStream.
func (l *Load) EndStream(caller string) { l.streams.Return(1, share.Total, share.Caller(caller)) }

// Close refuses every call from here on.
func (l *Load) Close() { l.closed.Store(true) }

// AwaitIdle waits, for at most limit, until no exchange is in flight and none has begun for the quiet
// period. It polls, which keeps the cost on each request's path to two atomics.
func (l *Load) AwaitIdle(ctx context.Context, quiet, limit time.Duration) {
	busy := func() bool {
		return l.exchanges.Load() > 0 || time.Since(time.Unix(0, l.lastArrival.Load())).Abs() < quiet
	}
	for start := time.Now(); busy() && time.Since(start) < limit; {
		if compose.Sleep(ctx, 10*time.Millisecond) != nil {
			return
		}
	}
}
