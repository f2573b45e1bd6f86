package upstream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
)

// A child that keeps failing is restarted ever more slowly, until one lives for a while.
const (
	firstRestart = 100 * time.Millisecond
	maxRestart   = 30 * time.Second
	stableAfter  = 10 * time.Second
	// maxRestartWait is the longest that a request waits for a restart, as against failing at once.
	maxRestartWait = 2 * time.Second
	// pingTime is how long a child has to show that it is alive, after a request of its has timed out.
	pingTime = 10 * time.Second
)

type restarts struct {
	// started is zero while no child is running.
	started, notBefore time.Time
	wait               time.Duration
	cause              error
}

// restartsLocked returns how the earlier children with this key have fared, so that one caller's
// failing child delays nobody else's.
func (u *Upstream) restartsLocked(key sessionKey) *restarts {
	known, ok := u.restarts.Get(key)
	if !ok {
		known = &restarts{}
		u.restarts.Add(key, known)
	}
	return known
}

// ended notes the failure of a child that had been in use since a time.
func (r *restarts) ended(since time.Time, cause error) {
	if time.Since(since) > stableAfter {
		r.wait = 0
	}
	r.wait = min(max(2*r.wait, firstRestart), maxRestart)
	r.started, r.notBefore, r.cause = time.Time{}, time.Now().Add(r.wait), cause
}

// callers returns who has a client's request in flight.
func (s *session) callers() map[string]bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	callers := map[string]bool{}
	for _, x := range s.inflight {
		if x.call != nil {
			callers[x.call.owner] = true
		}
	}
	return callers
}

// delayRestartLocked notes a child's failure. A call may have caused that of a shared child, and must not
// keep the next from everyone. So the delay then grows only for its caller, if it is clear who that is.
func (s *session) delayRestartLocked(cause error, callers map[string]bool) {
	if s.key == (sessionKey{}) && len(callers) > 0 {
		s.restarts.wait = 0
		for caller := range callers {
			if len(callers) == 1 && caller != "" {
				own := s.upstream.restartsLocked(sessionKey{caller: caller})
				own.ended(own.notBefore, cause)
			}
		}
	}
	s.restarts.ended(s.restarts.started, cause)
}

// awaitCallersRestart holds back a caller whose calls have ended the shared child.
func (u *Upstream) awaitCallersRestart(ctx context.Context, caller string) error {
	if !u.isStdio() || u.Credentials.PerCaller() || caller == "" {
		return nil
	}
	return u.awaitRestart(ctx, sessionKey{caller: caller})
}

func (u *Upstream) awaitRestart(ctx context.Context, key sessionKey) error {
	var last restarts
	u.mu.Lock()
	if known, ok := u.restarts.Peek(key); ok {
		last = *known
	}
	u.mu.Unlock()
	switch wait := time.Until(last.notBefore); {
	case wait > maxRestartWait:
		return delayedError{fmt.Errorf("its child is restarted in %s, having failed: %s", wait.Round(time.Second), last.cause.Error())}
	case wait > 0:
		return compose.Sleep(ctx, wait)
	}
	return nil
}

// delayedError means that a request came too soon after a failure, which has been reported already.
type delayedError struct{ error }

// awaitStart waits until the session's child may start.
func (s *session) awaitStart() error {
	if err := s.upstream.awaitRestart(s.ctx, s.key); err != nil {
		return err
	}
	s.upstream.mu.Lock()
	defer s.upstream.mu.Unlock()
	s.restarts.started = time.Now()
	return nil
}

// replaceIfFrozen ends a child that answers nothing any more. Even an error shows that it is alive.
func (s *session) replaceIfFrozen() {
	if !s.pinging.CompareAndSwap(false, true) {
		return
	}
	defer s.pinging.Store(false)
	method, limit := mcp.MethodPing, min(pingTime, s.upstream.Timeout)
	if s.revision.Modern() {
		method = mcp.MethodDiscover
	}
	ctx, cancel := context.WithTimeout(s.ctx, limit)
	defer cancel()
	wire := s.encode(&request{method: method}, s.upstream.nextID(), nil)
	if _, err := s.conn.Call(ctx, &wire); errors.Is(err, context.DeadlineExceeded) {
		s.Lost(fmt.Errorf("the child is frozen: after a request timed out, it did not answer %s within %s", method, limit))
	}
}
