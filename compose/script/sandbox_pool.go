package script

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/share"
	"github.com/attache-mcp/attache/internal/state"
)

const (
	// idleTime is how long a sandbox waits for its caller's next run.
	idleTime = time.Minute
	// niceness has the kernel serve the gateway and the file's scripts before code that spins.
	niceness = 10
)

// sandboxes are confined workers. A run has one to itself, so that waiting or spinning holds up no other.
type sandboxes struct {
	busy share.Pool

	mu sync.Mutex
	// idle has the one that was used last at its end.
	idle   []*sandbox
	closed bool
}

type sandbox struct {
	*process
	// owner is the only one whose code it ever runs.
	owner  string
	expiry *time.Timer
}

// ownerOf tells anonymous callers apart by whatever they do present. It includes the memory
// limit, which a confined worker cannot change.
func ownerOf(caller *compose.Caller, limits *config.Limits) string {
	parts := []string{caller.ID(), string(caller.Headers.JSON()), strconv.FormatInt(int64(limits.CodeMemory), 10)}
	if caller.ID() == "" {
		parts = append(parts, caller.Session, caller.Token)
	}
	var joined []byte
	for _, part := range parts {
		joined = strconv.AppendQuote(joined, part)
	}
	return state.Digest(string(joined))
}

// enter waits for a run's turn.
func (s *sandboxes) enter(ctx context.Context, caller string, limit int) error {
	return s.busy.Wait(ctx, 1, int64(limit), share.Total, share.Caller(caller))
}

// leave ends a turn, and keeps its sandbox, which may be nil, unless that has been stopped.
func (s *sandboxes) leave(caller string, used *sandbox) {
	s.mu.Lock()
	keep := used != nil && !used.stopped && !s.closed
	if keep {
		s.idle = append(s.idle, used)
		used.expiry = time.AfterFunc(idleTime, func() { s.remove(func(idle *sandbox) bool { return idle == used }).end() })
	}
	s.mu.Unlock()
	s.busy.Return(1, share.Total, share.Caller(caller))
	if !keep {
		used.end()
	}
}

// remove takes the most recently used idle sandbox that matches out of the pool, if there is one.
// matches is called under the lock.
func (s *sandboxes) remove(matches func(*sandbox) bool) *sandbox {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, idle := range slices.Backward(s.idle) {
		if matches(idle) {
			idle.expiry.Stop()
			s.idle = slices.Delete(s.idle, i, i+1)
			return idle
		}
	}
	return nil
}

func (b *sandbox) end() {
	if b != nil {
		b.stop()
	}
}

func (b *sandbox) hasExited() bool {
	select {
	case <-b.exited:
		return true
	default:
		return false
	}
}

// take returns an idle sandbox of the owner's, or else a new one in place of the longest idle.
func (s *sandboxes) take(ctx context.Context, owner string, limits *config.Limits) (*sandbox, error) {
	own := s.remove(func(idle *sandbox) bool { return idle.owner == owner })
	if own != nil && !own.hasExited() {
		return own, nil
	}
	own.end()
	s.remove(func(idle *sandbox) bool {
		return idle == s.idle[0] && int(s.busy.Held(share.Total))+len(s.idle) > limits.CodeWorkers
	}).end()
	worker, err := startProcess(ctx, sandboxArgument, strconv.FormatInt(int64(limits.CodeMemory), 10))
	if err != nil {
		return nil, err
	}
	// The worker leads its group, and this reaches all its threads. It fails only if it has ended, or is nicer already.
	_ = syscall.Setpriority(syscall.PRIO_PGRP, worker.cmd.Process.Pid, niceness)
	return &sandbox{process: worker, owner: owner}, nil
}

func (s *sandboxes) close() {
	s.mu.Lock()
	idle := s.idle
	s.idle, s.closed = nil, true
	s.mu.Unlock()
	for _, worker := range idle {
		worker.expiry.Stop()
		worker.stop()
	}
}
