package state

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/share"
)

const (
	// maxBytes bounds the memory store. Full, it refuses new keys rather than forget live ones,
	// since a forgotten quota or flow label would let a call through.
	maxBytes = 256 << 20
	// entryOverhead is roughly what the map spends on a key beyond its bytes.
	entryOverhead = 128
	// useSize is the size of one use in a window.
	useSize = 8

	sweepEvery         = time.Minute
	sweepEveryWhenFull = time.Second
)

var (
	errFull  = fmt.Errorf("%w: the store is full", ErrUnavailable)
	errShare = fmt.Errorf("%w: this caller has their share of the store", ErrUnavailable)
)

// Memory is a Store for a single replica.
type Memory struct {
	subscribers

	mu        sync.Mutex
	entries   map[string]*entry
	bytes     share.Pool
	maxBytes  int
	started   time.Time
	lastSweep time.Duration
	// changed, where it is not nil, gathers the keys that a File has yet to write.
	changed map[string]struct{}
	part    *health.Part
}

// entry is a key's value, or its window. Times count from Memory.started.
type entry struct {
	value   []byte
	uses    []time.Duration // oldest first
	expires time.Duration
	owner   share.Holder
}

// NewMemory returns an empty store.
func NewMemory() *Memory {
	return &Memory{entries: map[string]*entry{}, maxBytes: maxBytes, started: time.Now()}
}

// ReportTo lists the store in a registry, where it fails while it is full. Call it before any other method.
func (m *Memory) ReportTo(registry *health.Registry) {
	m.part = registry.Add(health.Store, "memory", nil)
	m.part.Report(nil)
}

// Get implements Store.
func (m *Memory) Get(_ context.Context, key string) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if found := m.live(key); found != nil {
		return found.value, nil
	}
	return nil, nil
}

// Set implements Store.
func (m *Memory) Set(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.put(ctx, key, value, ttl)
}

// Claim implements Store.
func (m *Memory) Claim(ctx context.Context, key string, value []byte, ttl time.Duration) (bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.live(key) != nil {
		return false, nil
	}
	err := m.put(ctx, key, value, ttl)
	return err == nil, err
}

// Swap implements Store.
func (m *Memory) Swap(ctx context.Context, key string, old, value []byte, ttl time.Duration) (bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if found := m.live(key); (found == nil) != (old == nil) || found != nil && !bytes.Equal(found.value, old) {
		return false, nil
	}
	if value == nil {
		m.remove(key)
		return true, nil
	}
	err := m.put(ctx, key, value, ttl)
	return err == nil, err
}

// Touch implements Store.
func (m *Memory) Touch(_ context.Context, key string, ttl time.Duration) (bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	found := m.live(key)
	if found != nil {
		found.expires = m.now() + ttl
		m.markChanged(key)
	}
	return found != nil, nil
}

// Delete implements Store.
func (m *Memory) Delete(_ context.Context, key string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.remove(key)
	return nil
}

// Spend implements Store.
func (m *Memory) Spend(ctx context.Context, key string, limit int, per time.Duration) (time.Duration, error) {
	if limit <= 0 {
		return per, nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	window := m.live(key)
	if window == nil {
		if err := m.put(ctx, key, nil, per); err != nil {
			return 0, err
		}
		window = m.entries[key]
	}
	now := m.now()
	for len(window.uses) > 0 && window.uses[0]+per <= now {
		window.uses = window.uses[1:]
		m.bytes.Return(useSize, share.Total, window.owner)
	}
	if over := len(window.uses) - limit; over >= 0 {
		return window.uses[over] + per - now, nil
	}
	window.expires = now + per
	m.markChanged(key)
	if err := m.reserve(key, useSize, window.owner); err != nil {
		return 0, err
	}
	window.uses = append(window.uses, now)
	return 0, nil
}

// Refund implements Store.
func (m *Memory) Refund(_ context.Context, key string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if window := m.live(key); window != nil && len(window.uses) > 0 {
		window.uses = window.uses[:len(window.uses)-1]
		m.bytes.Return(useSize, share.Total, window.owner)
		m.markChanged(key)
	}
	return nil
}

// Publish implements Store.
func (m *Memory) Publish(_ context.Context, message string) error {
	m.deliver(message)
	return nil
}

// LastFailure implements Store.
func (*Memory) LastFailure() time.Time { return time.Time{} }

// Close implements Store.
func (m *Memory) Close() error { return m.part.Close() }

func (m *Memory) now() time.Duration { return time.Since(m.started) }

func (m *Memory) live(key string) *entry {
	if found := m.entries[key]; found != nil && found.expires > m.now() {
		return found
	}
	return nil
}

func (m *Memory) put(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	fresh := &entry{value: append([]byte{}, value...), expires: m.now() + ttl, owner: ownerOf(ctx)}
	// Only the growth needs room, so that a key can be renewed in a full store.
	growth := fresh.size(key)
	if old := m.live(key); old != nil {
		growth, fresh.owner = growth-old.size(key), old.owner
	} else {
		m.remove(key)
	}
	if err := m.reserve(key, growth, fresh.owner); err != nil {
		return err
	}
	m.entries[key] = fresh
	m.markChanged(key)
	return nil
}

func (m *Memory) markChanged(key string) {
	if m.changed != nil {
		m.changed[key] = struct{}{}
	}
}

func (m *Memory) remove(key string) {
	if old := m.entries[key]; old != nil {
		m.bytes.Return(int64(old.size(key)), share.Total, old.owner)
		delete(m.entries, key)
		m.markChanged(key)
	}
}

// reserve counts more bytes for a key. Writes pay for the sweeping, so that the store needs no goroutine.
func (m *Memory) reserve(key string, size int, owner share.Holder) error {
	if size <= 0 {
		m.bytes.Return(int64(-size), share.Total, owner)
		return nil
	}
	take := func() bool { return m.bytes.Take(int64(size), int64(m.maxBytes), share.Total, owner) }
	m.sweep(key, sweepEvery)
	switch {
	case take() || m.sweep(key, sweepEveryWhenFull) && take():
		m.part.Report(nil)
		return nil
	case int(m.bytes.Held(share.Total))+size <= m.maxBytes:
		return errShare
	}
	m.part.Report(errFull)
	return errFull
}

// sweep removes the expired keys other than one, if that is due, and reports whether it was.
func (m *Memory) sweep(except string, every time.Duration) bool {
	now := m.now()
	if now-m.lastSweep < every {
		return false
	}
	m.lastSweep = now
	for key, old := range m.entries {
		if old.expires <= now && key != except {
			m.remove(key)
		}
	}
	return true
}

func (e *entry) size(key string) int {
	return entryOverhead + len(key) + len(e.value) + useSize*len(e.uses)
}
