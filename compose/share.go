package compose

import (
	"fmt"
	"sync"

	"github.com/attache-mcp/attache/internal/config"
)

// Shares divides limits.calls among callers and servers, across snapshots. The zero value is ready.
type Shares struct {
	mu                   sync.Mutex
	calls                int
	perCaller, perServer counts
}

// counts holds no zeros, so that it is no larger than what is in flight.
type counts map[string]int

func (c *counts) add(key string, delta int) int {
	if *c == nil {
		*c = counts{}
	}
	count := (*c)[key] + delta
	(*c)[key] = count
	if count == 0 {
		delete(*c, key)
	}
	return count
}

// ShareError means that a server already has its share of the calls in flight.
type ShareError struct {
	Server string
	Calls  int
}

func (e *ShareError) Error() string {
	return fmt.Sprintf("server %q has its share of the limit calls (%d)", e.Server, e.Calls)
}

// Begin counts a client's call against the limits. Unless it fails, End must follow.
func (s *Shares) Begin(caller string, limits *config.Limits) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.calls >= limits.Calls:
		return &LimitError{Limit: "calls", Value: limits.Calls}
	case caller != "" && s.perCaller[caller] >= limits.CallsPerCaller:
		return &LimitError{Limit: "calls_per_caller", Value: limits.CallsPerCaller}
	}
	s.calls++
	s.perCaller.add(caller, 1)
	return nil
}

// End gives back what Begin took.
func (s *Shares) End(caller string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls--
	s.perCaller.add(caller, -1)
}

// Calls returns how many calls are in flight.
func (s *Shares) Calls() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls
}

// enter refuses a call whose server already has three quarters of the calls that the others leave.
// A call counts once against a server, however many of its steps are there.
func (s *Shares) enter(call *Call, server string) error {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if call.servers[server] == 0 {
		limit := call.Budget.Limits.Calls
		if held, free := s.perServer[server], limit-s.calls+1; held > 0 && held >= 3*free {
			return &ShareError{server, limit}
		}
		s.perServer.add(server, 1)
	}
	call.servers.add(server, 1)
	return nil
}

func (s *Shares) leave(call *Call, server string) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	left := call.servers.add(server, -1)
	if left == 0 {
		s.perServer.add(server, -1)
	}
}
