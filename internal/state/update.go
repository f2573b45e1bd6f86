package state

import (
	"context"
	"time"
)

// Update replaces a key's value with what change makes of it, as one step across replicas. nil stands
// for an absent key, on both sides. change runs again whenever another update came between, and if it
// fails, nothing is stored.
func Update(ctx context.Context, store Store, key string, ttl time.Duration, change func(old []byte) ([]byte, error)) error {
	for ctx.Err() == nil {
		old, err := store.Get(ctx, key)
		if err != nil {
			return err
		}
		value, err := change(old)
		if err != nil {
			return err
		}
		swapped, err := store.Swap(ctx, key, old, value, ttl)
		if swapped || err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}
