package state

import (
	"context"
	"time"
)

// Lock is a key that one holder at a time has, on any replica.
type Lock struct {
	// Lease is when it lapses by itself, in case its holder dies.
	Lease time.Duration
	// Wait is how long to try for it, and Retry the pause between tries.
	Wait, Retry time.Duration
}

// Hold returns once it has the key.
func (l Lock) Hold(ctx context.Context, store Store, key string) (release func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, l.Wait)
	defer cancel()
	for {
		held, err := store.Claim(ctx, key, []byte("1"), l.Lease)
		if err != nil {
			return nil, err
		}
		if held {
			return func() { _ = store.Delete(context.WithoutCancel(ctx), key) }, nil // or else it lapses
		}
		select {
		case <-time.After(l.Retry):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}
