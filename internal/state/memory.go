package state

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/attache-mcp/attache/internal/health"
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

var errFull = fmt.Errorf("%w: the store is full", ErrUnavailable)

// Memory is a Store for a single replica.
type Memory struct {
	subscribers

	mu        sync.Mutex
	entries   map[string]*entry
	bytes     int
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
func (m *Memory) Set(_ context.Context, key string, value []byte, ttl time.Duration) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.put(key, value, ttl)
}

// Claim implements Store.
func (m *Memory) Claim(_ context.Context, key string, value []byte, ttl time.Duration) (bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.live(key) != nil {
		return false, nil
	}
	err := m.put(key, value, ttl)
	return err == nil, err
}

// Swap implements Store.
func (m *Memory) Swap(_ context.Context, key string, old, value []byte, ttl time.Duration) (bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if found := m.live(key); (found == nil) != (old == nil) || found != nil && !bytes.Equal(found.value, old) {
		return false, nil
	}
	if value == nil {
		m.remove(key)
		return true, nil
	}
	err := m.put(key, value, ttl)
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
func (m *Memory) Spend(_ context.Context, key string, limit int, per time.Duration) (time.Duration, error) {
	if limit <= 0 {
		return per, nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	window := m.live(key)
	if window == nil {
		if err := m.put(key, nil, per); err != nil {
			return 0, err
		}
		window = m.entries[key]
	}
	now := m.now()
	for len(window.uses) > 0 && window.uses[0]+per <= now {
		window.uses, m.bytes = window.uses[1:], m.bytes-useSize
	}
	if over := len(window.uses) - limit; over >= 0 {
		return window.uses[over] + per - now, nil
	}
	window.expires = now + per
	m.markChanged(key)
	if err := m.reserve(key, useSize); err != nil {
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
		window.uses, m.bytes = window.uses[:len(window.uses)-1], m.bytes-useSize
		m.markChanged(key)
	}
	return nil
}

// Publish implements Store.
func (m *Memory) Publish(_ context.Context, message string) error {
	m.deliver(message)
	return nil
}

// Close implements Store.
func (m *Memory) Close() error { return m.part.Close() }

func (m *Memory) now() time.Duration { return time.Since(m.started) }

func (m *Memory) live(key string) *entry {
	if found := m.entries[key]; found != nil && found.expires > m.now() {
		return found
	}
	return nil
}

func (m *Memory) put(key string, value []byte, ttl time.Duration) error {
	fresh := &entry{value: append([]byte{}, value...), expires: m.now() + ttl}
	// Only the growth needs room, so that a key can be renewed in a full store.
	growth := fresh.size(key)
	if old := m.live(key); old != nil {
		growth -= old.size(key)
	} else {
		m.remove(key)
	}
	if err := m.reserve(key, growth); err != nil {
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
		m.bytes -= old.size(key)
		delete(m.entries, key)
		m.markChanged(key)
	}
}

// reserve counts more bytes for a key. Writes pay for the sweeping, so that the store needs no goroutine.
func (m *Memory) reserve(key string, size int) error {
	now, due := m.now(), sweepEvery
	if m.bytes+size > m.maxBytes {
		due = sweepEveryWhenFull
	}
	if now-m.lastSweep >= due {
		m.lastSweep = now
		for other, old := range m.entries {
			if old.expires <= now && other != key {
				m.remove(other)
			}
		}
	}
	if m.bytes+size > m.maxBytes {
		m.part.Report(errFull)
		return errFull
	}
	m.part.Report(nil)
	m.bytes += size
	return nil
}

func (e *entry) size(key string) int {
	return entryOverhead + len(key) + len(e.value) + useSize*len(e.uses)
}
