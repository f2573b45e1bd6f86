package era

import (
	"sync"

	"github.com/attache-mcp/attache/compose"
)

// memoBytes bounds the definitions that one memo keeps alive. Upstreams and hooks make new
// components without end, so a full memo starts again.
const memoBytes = 32 << 20

// memo holds what has been worked out from each component's definition.
type memo[V any] struct {
	mu     sync.RWMutex
	values map[*compose.Component]V
	bytes  int
}

func (m *memo[V]) get(component *compose.Component, work func(*compose.Component) V) V {
	m.mu.RLock()
	value, known := m.values[component]
	m.mu.RUnlock()
	if known {
		return value
	}
	value = work(component)

	m.mu.Lock()
	defer m.mu.Unlock()
	if m.values == nil || m.bytes > memoBytes {
		m.values, m.bytes = map[*compose.Component]V{}, 0
	}
	const componentSize = 300
	m.values[component] = value
	m.bytes += len(component.Def) + componentSize
	return value
}
