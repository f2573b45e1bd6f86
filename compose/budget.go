package compose

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/attache-mcp/attache/internal/config"
)

// ErrOverloaded means that the process holds as many bytes as limits.buffers allows.
var ErrOverloaded = errors.New("too many bytes are in flight (limits.buffers)")

// LimitError means that a call went past one of its limits. No step may continue past it.
type LimitError struct {
	Limit string // its key under endpoint.limits
	Value any
}

func (e *LimitError) Error() string { return fmt.Sprintf("past the limit %s (%v)", e.Limit, e.Value) }

// Budget is what one call may still use, with its nested tools, retries and redirects.
type Budget struct {
	Limits *config.Limits
	// InFlight, where set, counts the bytes that all calls hold together.
	InFlight *atomic.Int64

	requests, bytes, held atomic.Int64
	released              atomic.Bool
	makeSlots             sync.Once
	slots                 chan struct{}
}

// BeginRequest counts one upstream request, and waits while the call has as many in flight as it
// may. Unless it fails, EndRequest must follow.
func (b *Budget) BeginRequest(ctx context.Context) error {
	if b.requests.Add(1) > int64(b.Limits.CallRequests) {
		return &LimitError{"call_requests", b.Limits.CallRequests}
	}
	b.makeSlots.Do(func() { b.slots = make(chan struct{}, b.Limits.CallConcurrency) })
	select {
	case b.slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// EndRequest lets the call's next request begin.
func (b *Budget) EndRequest() { <-b.slots }

// Take counts bytes that the call is about to hold, until Release.
func (b *Budget) Take(bytes int) error {
	if b.bytes.Add(int64(bytes)) > int64(b.Limits.CallBytes) {
		return &LimitError{"call_bytes", b.Limits.CallBytes}
	}
	if b.InFlight == nil {
		return nil
	}
	if b.InFlight.Add(int64(bytes)) > int64(b.Limits.Buffers) {
		b.InFlight.Add(-int64(bytes))
		return ErrOverloaded
	}
	b.held.Add(int64(bytes))
	if b.released.Load() {
		b.Release() // a reader that outlived its call must not keep the bytes for ever
	}
	return nil
}

// Release returns the call's bytes to the process once it has ended.
func (b *Budget) Release() {
	b.released.Store(true)
	if b.InFlight != nil {
		b.InFlight.Add(-b.held.Swap(0))
	}
}
