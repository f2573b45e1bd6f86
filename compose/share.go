package compose

import (
	"context"
	"fmt"
	"runtime"
	"sync"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/share"
)

// Shares is what the calls of one process divide among them, across snapshots. The zero value is ready.
type Shares struct {
	// Calls counts against limits.calls, and Bytes against limits.buffers.
	Calls, Bytes share.Pool
	processors   share.Pool
	// beginning makes checking the limits and counting a call one step.
	beginning sync.Mutex
}

// ShareError means that a server already has its share of a limit.
type ShareError struct {
	Server, Limit string
	Value         any
}

func (e *ShareError) Error() string {
	return fmt.Sprintf("server %q has its share of the limit %s (%v)", e.Server, e.Limit, e.Value)
}

// Begin counts a client's call against the limits. Unless it fails, End must follow.
func (s *Shares) Begin(caller string, limits *config.Limits) error {
	s.beginning.Lock()
	defer s.beginning.Unlock()
	holder := share.Caller(caller)
	switch {
	case s.Calls.Held(share.Total) >= int64(limits.Calls):
		return &LimitError{Limit: "calls", Value: limits.Calls}
	case caller != "" && s.Calls.Held(holder) >= int64(limits.CallsPerCaller): // the file says what their share of these is
		return &LimitError{Limit: "calls_per_caller", Value: limits.CallsPerCaller}
	}
	s.Calls.Add(1, int64(limits.Calls), share.Total, holder)
	return nil
}

// End gives back what Begin took.
func (s *Shares) End(caller string) { s.Calls.Return(1, share.Total, share.Caller(caller)) }

// LargeInput is the size from which reading a value is worth a turn on a processor.
const LargeInput = 32 << 10

// Compute waits for a turn on a processor, for work that can run long without waiting. Go shares the
// processors out by goroutine, which favours whoever has most. The work must not call Compute again.
func (s *Shares) Compute(ctx context.Context, caller, server share.Holder) (done func(), err error) {
	if s == nil {
		return func() {}, nil
	}
	if err := s.processors.Wait(ctx, 1, int64(max(2, runtime.GOMAXPROCS(0))), share.Total, caller, server); err != nil {
		return nil, err
	}
	return func() { s.processors.Return(1, share.Total, caller, server) }, nil
}

// Compute is Shares.Compute for the budget's call.
func (b *Budget) Compute(ctx context.Context) (done func(), err error) {
	b.mu.Lock()
	server := b.server
	b.mu.Unlock()
	return b.Shares.Compute(ctx, b.Caller, server)
}

// enter counts the call against a server: once, however many of its steps are there. The first
// server is also charged the arguments, which the request holds, and every byte from here on.
func (b *Budget) enter(server string, arguments int) error {
	if !b.ByServer {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	holder := share.Server(server)
	if b.visits == nil {
		if !b.Shares.Bytes.Take(int64(arguments), int64(b.Limits.Buffers), holder) {
			return &ShareError{server, "buffers", b.Limits.Buffers}
		}
		b.visits, b.server, b.heldAtServer = map[string]int{}, holder, int64(arguments)
	}
	if b.visits[server] == 0 && !b.Shares.Calls.Take(1, int64(b.Limits.Calls), holder) {
		return &ShareError{server, "calls", b.Limits.Calls}
	}
	b.visits[server]++
	return nil
}

func (b *Budget) leave(server string) {
	if !b.ByServer {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.visits[server]--
	if b.visits[server] == 0 {
		b.Shares.Calls.Return(1, share.Server(server))
	}
}
