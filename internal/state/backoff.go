package state

import (
	"context"
	"sync/atomic"
	"time"
)

// backoffPause is how long calls go on without asking a store that has just failed.
const backoffPause = time.Second

// Backoff spares calls that can do without the store a wait each for one that hangs. The zero value is ready.
type Backoff struct{ until atomic.Pointer[time.Time] }

// Get is the store's, but fails at once for a while after it has failed. Then one call finds out for the rest.
func (b *Backoff) Get(ctx context.Context, store Store, key string) ([]byte, error) {
	until := b.until.Load()
	if until != nil && (time.Now().Before(*until) || !b.until.CompareAndSwap(until, new(time.Now().Add(backoffPause)))) {
		return nil, ErrUnavailable
	}
	value, err := store.Get(ctx, key)
	switch {
	case err != nil && ctx.Err() == nil:
		b.until.Store(new(time.Now().Add(backoffPause)))
	case until != nil: // a caller who leaves says nothing of the store, and must not keep others from it
		b.until.Store(nil)
	}
	return value, err
}
