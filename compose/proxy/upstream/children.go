package upstream

import (
	"cmp"
	"fmt"
	"time"

	"github.com/attache-mcp/attache/compose"
)

// childLimitError means that every child that an upstream may have is in use, or every one that this caller may.
type childLimitError struct {
	server string
	limit  int
}

func (e childLimitError) Error() string {
	return fmt.Sprintf("server %q is busy with as many callers as it has room for (max_children: %d); try again shortly", e.server, e.limit)
}

// maxChildrenEach lets a caller's calls finish in a child that is out of date, beside its successor.
const maxChildrenEach = 2

// makeRoomLocked stops an unused child so that a caller can have a new one: their own, whose variables
// are out of date, or else, at the limit, the one unused for longest.
func (u *Upstream) makeRoomLocked(caller string) error {
	if u.MaxChildren == 0 {
		return nil
	}
	var unused *session
	var ownBusy int
	for _, s := range u.sessions.Values() {
		switch own := caller != "" && s.key.caller == caller; {
		case own && s.users > 0:
			ownBusy++
		case own:
			u.sessions.Remove(s.key)
		case s.users == 0:
			unused = cmp.Or(unused, s)
		}
	}
	switch {
	case ownBusy >= maxChildrenEach:
		return childLimitError{u.Server, u.MaxChildren}
	case u.sessions.Len() < u.MaxChildren:
	case unused == nil:
		return childLimitError{u.Server, u.MaxChildren}
	default:
		u.sessions.Remove(unused.key)
	}
	return nil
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

// A child that keeps failing is restarted ever more slowly, until one lives for a while.
const (
	firstRestart = 100 * time.Millisecond
	maxRestart   = 30 * time.Second
	stableAfter  = 10 * time.Second
	// maxRestartWait is the longest that a request waits for a restart, as against failing at once.
	maxRestartWait = 2 * time.Second
)

type restarts struct {
	started, notBefore time.Time
	wait               time.Duration
	cause              error
}

// ended notes a failure, and reports whether it was that of a child started since the last.
func (r *restarts) ended(cause error) bool {
	if r.started.IsZero() {
		return false
	}
	if time.Since(r.started) > stableAfter {
		r.wait = 0
	}
	r.wait = min(max(2*r.wait, firstRestart), maxRestart)
	r.started, r.notBefore, r.cause = time.Time{}, time.Now().Add(r.wait), cause
	return true
}

func (s *session) awaitRestart() error {
	u := s.upstream
	u.mu.Lock()
	wait, cause := time.Until(s.restarts.notBefore), s.restarts.cause
	u.mu.Unlock()
	if wait > maxRestartWait {
		return fmt.Errorf("its child is restarted in %s, having failed: %s", wait.Round(time.Second), cause.Error())
	}
	if err := compose.Sleep(s.ctx, wait); err != nil {
		return err
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	s.restarts.started = time.Now()
	return nil
}
