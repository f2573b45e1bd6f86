package compose

import (
	"sync/atomic"
	"time"
)

// Clock gives every expression of one call the same time, so that a date and the signature over it
// agree. It is in UTC and whole seconds, the form that most APIs parse. The zero value is ready.
type Clock struct{ fixed atomic.Pointer[time.Time] }

// Now returns the time at which it was first asked, or the one that was Set.
func (c *Clock) Now() time.Time {
	c.fixed.CompareAndSwap(nil, new(time.Now().UTC().Truncate(time.Second)))
	return *c.fixed.Load()
}

// Set fixes the time.
func (c *Clock) Set(t time.Time) { c.fixed.Store(new(t.UTC())) }

// IsSet reports whether the time has been fixed, by Set or by being read.
func (c *Clock) IsSet() bool { return c.fixed.Load() != nil }
