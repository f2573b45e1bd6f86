// Package state holds what replicas share: expiring keys, sliding windows and a message bus.
package state

import (
	"context"
	"errors"
	"time"

	"github.com/attache-mcp/attache/internal/health"
)

// ErrUnavailable wraps every failure of a Store: it cannot be reached, or it is full.
var ErrUnavailable = errors.New("shared state is unavailable")

// Options are the settings of a store that outlasts the process.
type Options struct {
	// Timeout bounds each method. Zero stands for the store's default.
	Timeout time.Duration
	// Health is told how the store fares. It may be nil.
	Health *health.Registry
}

// Store is shared state, in memory, in a file or in Redis. Every key expires. Every method answers
// or fails within the store's timeout, and is safe for concurrent use.
type Store interface {
	// Get returns nil for a key that is absent or has expired.
	Get(ctx context.Context, key string) ([]byte, error)
	Set(ctx context.Context, key string, value []byte, ttl time.Duration) error
	// Claim sets a key that is absent, and reports whether it was.
	Claim(ctx context.Context, key string, value []byte, ttl time.Duration) (bool, error)
	// Swap replaces a key's value if it is still old, and reports whether it was. Both may be nil,
	// which stands for an absent key.
	Swap(ctx context.Context, key string, old, value []byte, ttl time.Duration) (bool, error)
	// Touch gives a key a new lifetime, and reports whether it exists.
	Touch(ctx context.Context, key string, ttl time.Duration) (bool, error)
	Delete(ctx context.Context, key string) error

	// Spend counts one use in the sliding window under key, unless limit uses were already counted
	// in the last per. Then it counts nothing and returns how long it is until one is free.
	Spend(ctx context.Context, key string, limit int, per time.Duration) (wait time.Duration, err error)
	// Refund takes the latest use out of the window under key.
	Refund(ctx context.Context, key string) error

	// Publish and Subscribe carry a Bus's messages to every replica. receive must not block, and is
	// called until the store is closed, also after an outage.
	Publish(ctx context.Context, message string) error
	Subscribe(receive func(message string))

	// LastFailure is when the store was last out of reach, if ever. Keys that others renew may have lapsed then.
	LastFailure() time.Time

	Close() error
}
