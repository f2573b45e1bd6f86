package state

import (
	"cmp"
	"context"
	"time"

	"github.com/attache-mcp/attache/internal/share"
)

// OwnedBy returns the store for what a caller can make attache keep at will. In memory and in a file, what
// is set or claimed through it counts against their share, which leaves room for others, and for quotas.
func OwnedBy(store Store, caller string) Store {
	return owned{store, share.Caller(cmp.Or(caller, "anonymous"))}
}

type owned struct {
	Store
	owner share.Holder
}

type ownerKey struct{}

func ownerOf(ctx context.Context) share.Holder {
	owner, _ := ctx.Value(ownerKey{}).(share.Holder)
	return owner
}

func (o owned) Set(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	return o.Store.Set(context.WithValue(ctx, ownerKey{}, o.owner), key, value, ttl)
}

func (o owned) Claim(ctx context.Context, key string, value []byte, ttl time.Duration) (bool, error) {
	return o.Store.Claim(context.WithValue(ctx, ownerKey{}, o.owner), key, value, ttl)
}
