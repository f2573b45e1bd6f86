package account

import (
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/seal"
	"github.com/attache-mcp/attache/internal/state"
)

const (
	// unusedLife is how long an account lasts without being used.
	unusedLife = 90 * 24 * time.Hour
	// renewEvery is how often one in use is stored again, which also seals it under the newest key.
	renewEvery = 24 * time.Hour
)

// record is one caller's account, as it is stored.
type record struct {
	// Answer is what templates read as result.
	Answer       jsontext.Value `json:"answer"`
	RefreshToken string         `json:"refresh_token,omitzero"`
	// Due is when to refresh the token, which works until Expiry. Both are zero where only a 401 can tell.
	Due    time.Time `json:"due,omitzero"`
	Expiry time.Time `json:"expiry,omitzero"`
	// Refused is set while the service turns down the refresh token without saying that it is revoked.
	Refused bool `json:"refused,omitzero"`
	// Discovered is where a token came from that the file does not say.
	Discovered *service  `json:"discovered,omitzero"`
	Connected  time.Time `json:"connected"`
	Stored     time.Time `json:"stored"`
}

func (r *record) due() bool { return !r.Due.IsZero() && time.Now().After(r.Due) }

func (r *record) works() bool { return r.Expiry.IsZero() || time.Now().Before(r.Expiry) }

// key names something of an owner's in the store. Its number is the version of the format.
func (a *Account) key(what, owner string) string {
	return "account:1:" + what + ":" + state.Digest(a.terms+owner)
}

// sealed encrypts a value so that it opens only under its own key in the store.
func (a *Account) sealed(key string, value any, life time.Duration) ([]byte, error) {
	sealed, err := a.keys.SealJSON(value, time.Now().Add(life), key)
	return []byte(sealed), err
}

// opened returns nil for a value that is absent, or sealed under a key that is no longer listed.
func opened[T any](a *Account, key string, stored []byte) *T {
	value, _ := seal.OpenJSON[T](a.keys, string(stored), key)
	return value
}

func (a *Account) set(ctx context.Context, key string, value any, life time.Duration) error {
	stored, err := a.sealed(key, value, life)
	if err != nil {
		return err
	}
	return a.env.Store.Set(ctx, key, stored, life)
}

// load returns the caller's record, or nil.
func (a *Account) load(ctx context.Context, caller *compose.Caller) (*record, error) {
	key := a.key("tokens", caller.ID())
	stored, err := a.env.Store.Get(ctx, key)
	return opened[record](a, key, stored), err
}

// update changes the caller's record, which is nil for none, as one step across replicas.
func (a *Account) update(ctx context.Context, caller *compose.Caller, change func(*record) *record) error {
	key, replaced := a.key("tokens", caller.ID()), false
	err := state.Update(ctx, a.env.Store, key, unusedLife, func(stored []byte) ([]byte, error) {
		old := opened[record](a, key, stored)
		r := change(old)
		replaced = r != old
		if r == nil {
			return nil, nil
		}
		r.Stored = time.Now()
		return a.sealed(key, r, unusedLife)
	})
	if err == nil && replaced {
		_ = a.env.Bus.Broadcast(ctx, a.topic(), caller.ID()) // a client that misses it finds out at its next list
	}
	return err
}

// topic carries the id of each caller who connects or loses their account.
func (a *Account) topic() string { return "account:" + state.Digest(a.terms) }
