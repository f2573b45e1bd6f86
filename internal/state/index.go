package state

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
)

// ErrIndexFull means that an Index already has its limit of members.
var ErrIndexFull = errors.New("the limit is reached")

// Index is a small set of names under one key, each with its own expiry. It lets a feature list and
// bound its keys, which a Store cannot.
type Index struct {
	Store Store
	Key   string
	Limit int
	// TTL is the longest that any member lasts.
	TTL time.Duration
}

// expiries holds each member's, in Unix milliseconds.
type expiries map[string]int64

func liveMembers(stored []byte) (expiries, error) {
	members := expiries{}
	if stored == nil {
		return members, nil
	}
	err := json.Unmarshal(stored, &members)
	now := time.Now().UnixMilli()
	maps.DeleteFunc(members, func(_ string, expiry int64) bool { return expiry <= now })
	return members, err
}

// Members returns the names that have not expired, the soonest to do so first.
func (i Index) Members(ctx context.Context) ([]string, error) {
	stored, err := i.Store.Get(ctx, i.Key)
	if err != nil {
		return nil, err
	}
	members, err := liveMembers(stored)
	names := slices.Sorted(maps.Keys(members))
	slices.SortStableFunc(names, func(a, b string) int { return int(members[a] - members[b]) })
	return names, err
}

// Add adds a name for ttl, or gives it that new lifetime.
func (i Index) Add(ctx context.Context, name string, ttl time.Duration) error {
	return i.update(ctx, func(members expiries) error {
		if members[name] == 0 && len(members) >= i.Limit {
			return ErrIndexFull
		}
		members[name] = time.Now().Add(ttl).UnixMilli()
		return nil
	})
}

// Remove removes a name, if it is there.
func (i Index) Remove(ctx context.Context, name string) error {
	return i.update(ctx, func(members expiries) error {
		delete(members, name)
		return nil
	})
}

func (i Index) update(ctx context.Context, change func(expiries) error) error {
	return Update(ctx, i.Store, i.Key, i.TTL, func(stored []byte) ([]byte, error) {
		members, err := liveMembers(stored)
		if err == nil {
			err = change(members)
		}
		if err != nil || len(members) == 0 {
			return nil, err
		}
		return json.Marshal(members)
	})
}
