// Package lease keeps what lives longer than one load of a tool file, such as upstream sessions,
// child processes and tokens, so that a reload keeps those whose settings did not change.
package lease

import (
	"errors"
	"io"
	"slices"
	"sync"
)

// Pool is the things that some lease holds. The zero value is ready.
type Pool struct {
	mu      sync.Mutex
	entries map[string]*entry
}

type entry struct {
	value  io.Closer
	leases int
}

// Lease is one load's hold on things in a Pool.
type Lease struct {
	pool *Pool
	keys []string
}

// New returns a lease that holds nothing yet.
func (p *Pool) New() *Lease { return &Lease{pool: p} }

// Hold returns the thing kept under key, calling open if no lease holds one. The key must cover
// every setting that the thing depends on, and open must not itself call Hold.
func Hold[T io.Closer](lease *Lease, key string, open func() (T, error)) (T, error) {
	pool := lease.pool
	pool.mu.Lock()
	defer pool.mu.Unlock()
	held := pool.entries[key]
	if held == nil {
		value, err := open()
		if err != nil {
			return value, err
		}
		if pool.entries == nil {
			pool.entries = map[string]*entry{}
		}
		held = &entry{value: value}
		pool.entries[key] = held
	}
	held.leases++
	lease.keys = append(lease.keys, key)
	return held.value.(T), nil //nolint:forcetypeassert // a key belongs to one type
}

// Close lets go of everything, and closes what no other lease holds, newest first.
func (l *Lease) Close() error {
	var unheld []io.Closer
	l.pool.mu.Lock()
	for _, key := range l.keys {
		held := l.pool.entries[key]
		held.leases--
		if held.leases == 0 {
			delete(l.pool.entries, key)
			unheld = append(unheld, held.value)
		}
	}
	l.keys = nil
	l.pool.mu.Unlock()

	var errs []error
	for _, closer := range slices.Backward(unheld) {
		errs = append(errs, closer.Close())
	}
	return errors.Join(errs...)
}
