//go:build soak

package soak

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/health"
)

// outage is the time from the death of Redis's master until both replicas use the next.
type outage struct {
	// RWMutex is held for reading by an operation that cannot do without Redis between its requests.
	sync.RWMutex
	// edges is odd during it.
	edges atomic.Int64
}

// watch returns a function that reports whether any of the time since has been in the outage.
func (o *outage) watch() (overlapped func() bool) {
	before := o.edges.Load()
	return func() bool { return before%2 == 1 || o.edges.Load() != before }
}

func isAboutTheStore(reply harness.Reply) bool {
	return strings.Contains(reply.Text(), "state is unavailable")
}

func (s *soak) failOver(t *testing.T) {
	s.outage.Lock()
	defer s.outage.Unlock()
	s.outage.edges.Add(1)
	defer s.outage.edges.Add(1)
	began := time.Now()
	s.redis.StopMaster()
	for _, replica := range s.Replicas {
		replica.Await(t, "the replica uses the next master", func() bool {
			parts := replica.Health(t)
			subscription := parts["store redis subscription"]
			return subscription.LastErrorAt.After(began) && subscription.State == health.OK && parts["store redis"].State == health.OK
		})
	}
	t.Logf("the failover took %s", time.Since(began).Round(100*time.Millisecond))
}
