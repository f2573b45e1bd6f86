package upstream

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const (
	// quietPeriod is how long a cancelled call is assumed to go on sending messages.
	quietPeriod = time.Second
	// holdTime is how long a call keeps its lock while its client is answering a question.
	holdTime = 5 * time.Second
	// maxAskers bounds the components that are remembered to ask questions.
	maxAskers = 1000

	// The weights with which a call acquires childLock.access.
	shared, exclusive = 1, math.MaxInt32
)

// childLock keeps a child's calls apart. Its questions and log messages do not say which call they
// belong to, so a call that may get any locks the child exclusively. Where calls overlap all the
// same, session.recipient gives such a message to none of them.
type childLock struct {
	// access is a read-write lock whose waits can be cancelled.
	access *semaphore.Weighted
	// asker is held to its end by a call that asks questions, even while it has released access.
	asker *semaphore.Weighted

	mu sync.Mutex
	// askers holds the keys of the components that have asked a question.
	askers map[string]bool
	// quietAt holds, by caller, the end of the quiet period of the last call that they cancelled.
	quietAt map[string]time.Time
}

func newChildLock() *childLock {
	return &childLock{
		access: semaphore.NewWeighted(exclusive), asker: semaphore.NewWeighted(1),
		askers: map[string]bool{}, quietAt: map[string]time.Time{},
	}
}

// abandoned notes that a caller has given up a call which the child may still be running.
func (l *childLock) abandoned(caller string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.quietAt, func(_ string, at time.Time) bool { return time.Until(at) <= 0 })
	l.quietAt[caller] = time.Now().Add(quietPeriod)
}

// quietPeriodLeft returns how much longer other callers' cancelled calls may still send messages.
func (l *childLock) quietPeriodLeft(caller string) (left time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for other, at := range l.quietAt {
		if other != caller {
			left = max(left, time.Until(at))
		}
	}
	return left
}

// claim is one call's use of the lock. The methods that questions use do nothing on a nil one.
type claim struct {
	*childLock
	call   *call
	weight int64
	// acquireMu prevents a deadlock between two of the call's answers that arrive together.
	acquireMu sync.Mutex

	// These are guarded by the childLock's mutex.
	hasAccess, isAsker, ended bool
	releaseTimer              *time.Timer
}

// begin waits until the call may be sent. Whether or not it fails, end must follow.
func (c *claim) begin(ctx context.Context) error {
	c.mu.Lock()
	asks := c.askers[c.call.Key]
	c.mu.Unlock()
	if asks {
		if err := c.asker.Acquire(ctx, 1); err != nil {
			return context.Cause(ctx)
		}
		c.isAsker = true
	}
	err := c.acquire(ctx)
	for err == nil && c.weight == exclusive && c.quietPeriodLeft(c.call.owner) > 0 {
		err = compose.Sleep(ctx, c.quietPeriodLeft(c.call.owner))
	}
	return err
}

// acquire waits for access, unless the call has it.
func (c *claim) acquire(ctx context.Context) error {
	if c == nil {
		return nil
	}
	c.acquireMu.Lock()
	defer c.acquireMu.Unlock()
	c.mu.Lock()
	hasAccess := c.hasAccess
	c.mu.Unlock()
	if hasAccess {
		return nil
	}
	if err := c.access.Acquire(ctx, c.weight); err != nil {
		return context.Cause(ctx)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hasAccess = true
	if c.ended {
		c.releaseLocked()
	}
	return nil
}

// asking says whether the call is waiting for its client. One that waits past holdTime releases access.
func (c *claim) asking(waiting bool) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.releaseTimer != nil {
		c.releaseTimer.Stop()
	}
	if !waiting || c.ended {
		return
	}
	if len(c.askers) < maxAskers {
		c.askers[c.call.Key] = true
	}
	c.isAsker = c.isAsker || c.asker.TryAcquire(1)
	c.releaseTimer = time.AfterFunc(holdTime, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.releaseLocked()
	})
}

func (c *claim) releaseLocked() {
	if c.hasAccess {
		c.hasAccess = false
		c.access.Release(c.weight)
	}
}

func (c *claim) end() {
	c.asking(false)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = true
	c.releaseLocked()
	if c.isAsker {
		c.asker.Release(1)
	}
}

// claimFor returns the claim that a request needs, or nil.
func (s *session) claimFor(x *inflight) *claim {
	// A legacy task's messages name the task, and waiting for one may take an hour.
	if s.childLock == nil || !x.interactive || x.taskID != "" {
		return nil
	}
	// Calls may overlap where none would be given such a message. A modern child asks in its results.
	if terms := x.call.terms; terms.LogLevel == "" && (s.revision.Modern() || !takesQuestions(terms)) {
		return &claim{childLock: s.childLock, call: x.call, weight: shared}
	}
	return &claim{childLock: s.childLock, call: x.call, weight: exclusive}
}

func takesQuestions(terms compose.Terms) bool {
	return slices.ContainsFunc([]string{mcp.MethodElicit, mcp.MethodSample, mcp.MethodListRoots}, func(method string) bool {
		return rawjson.Get(terms.Capabilities, mcp.Capability(method)) != nil
	})
}
