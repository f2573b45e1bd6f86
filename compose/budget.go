package compose

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/share"
)

// ErrOverloaded means that the process holds as many bytes as limits.buffers allows, or the caller or
// the server its share of them.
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
	// Shares, where set, holds the call to its Caller's share of the process and, with ByServer, to its servers'.
	Shares   *Shares
	Caller   share.Holder
	ByServer bool

	requests, bytes atomic.Int64
	makeSlots       sync.Once
	slots           chan struct{}

	mu sync.Mutex
	// visits counts the call's requests in flight by their server, and server is the first.
	visits map[string]int
	server share.Holder
	// held is what Take has counted against the caller, and heldAtServer what counts against server.
	held, heldAtServer int64
	released           bool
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
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.Shares == nil || b.released { // a reader that outlived its call must not keep the bytes for ever
		return nil
	}
	if !b.Shares.Bytes.Take(int64(bytes), int64(b.Limits.Buffers), share.Total, b.Caller, b.server) {
		return ErrOverloaded
	}
	b.held, b.heldAtServer = b.held+int64(bytes), b.heldAtServer+int64(bytes)
	return nil
}

// Release returns the call's bytes to the process once it has ended.
func (b *Budget) Release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.Shares != nil && !b.released {
		b.Shares.Bytes.Return(b.held, share.Total, b.Caller)
		b.Shares.Bytes.Return(b.heldAtServer, b.server)
	}
	b.released = true
}
