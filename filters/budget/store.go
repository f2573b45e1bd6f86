package budget

import (
	"bytes"
	"compress/flate"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/seal"
	"github.com/attache-mcp/attache/internal/state"
)

// What may be kept, in stored bytes. The store also holds quotas and flow labels, which refuse
// every call once it is full, so results must leave it room.
const (
	maxResultsOfCaller = 64
	maxBytesOfCaller   = 8 << 20
	maxBytes           = 96 << 20
	// recordOverhead is roughly what a record costs the store besides its bytes.
	recordOverhead = 512
)

const (
	// keyPrefix carries the version of everything below it.
	keyPrefix = "result1:"
	totalKey  = keyPrefix + "total"
	idLength  = 16 // of base 32
)

var errNoRoom = errors.New("there is no room for it")

// store keeps results in the shared state, so that any replica can read them. Each is sealed under
// its own id, of which the store has only a digest, and so needs no key to be configured.
type store struct{ state.Store }

// record is stored as a line of JSON and then the value, all compressed.
type record struct {
	MaxTokens int `json:"max_tokens"`
	// Scopes are those of the tool, which a reader needs too.
	Scopes []string `json:"scopes"`
	value  jsontext.Value
}

// holding is one record in its caller's list.
type holding struct {
	Digest string `json:"digest"`
	Bytes  int    `json:"bytes"`
	// Until is the minute, since 1970, by whose beginning it has expired.
	Until int64 `json:"until"`
}

func minuteOf(t time.Time) int64 { return t.Unix() / 60 }

// ownerKey is the same for all anonymous callers without a session, who have only the secrecy of the id.
func ownerKey(caller *compose.Caller) string { return keyPrefix + state.Digest(caller.Owner()) }

// keep stores a record and returns its id. The caller's oldest records make way for it.
func (s store) keep(ctx context.Context, call *compose.Call, r record, ttl time.Duration) (string, error) {
	plain, err := r.encode()
	if err != nil {
		return "", err
	}
	owner, id, expiry := ownerKey(call.Caller), rand.Text()[:idLength], time.Now().Add(ttl)
	data := []byte(seal.New(id).Seal(plain, expiry, owner, call.Toolset))
	fresh := holding{state.Digest(id), len(data) + recordOverhead, minuteOf(expiry) + 1}
	if fresh.Bytes > maxBytesOfCaller {
		return "", errNoRoom
	}
	ctx = context.WithoutCancel(ctx) // stopping halfway would leave the two counts apart
	if err := s.count(ctx, +1, fresh); err != nil {
		return "", err
	}
	dropped, err := s.hold(ctx, owner, fresh)
	for _, old := range dropped {
		err = errors.Join(err, s.Delete(ctx, owner+":"+old.Digest))
	}
	if err == nil && dropped != nil {
		err = s.count(ctx, -1, dropped...)
	}
	if err != nil {
		return "", err
	}
	return id, s.Set(ctx, owner+":"+fresh.Digest, data, ttl)
}

// hold adds to a caller's list, and returns what it took off to stay within the caller's limits.
func (s store) hold(ctx context.Context, owner string, fresh holding) (dropped []holding, err error) {
	err = update(ctx, s, owner, func(held *[]holding) error {
		now := minuteOf(time.Now())
		live := append(slices.DeleteFunc(*held, func(h holding) bool { return h.Until <= now }), fresh)
		total := 0
		for _, h := range live {
			total += h.Bytes
		}
		for dropped = nil; len(live) > maxResultsOfCaller || total > maxBytesOfCaller; live = live[1:] {
			dropped, total = append(dropped, live[0]), total-live[0].Bytes
		}
		*held = live
		return nil
	})
	return dropped, err
}

// count adds records to the bytes of all callers, or takes them off. It sums them by the minute in
// which they expire, so that the key stays small and a count that was missed corrects itself.
func (s store) count(ctx context.Context, sign int, records ...holding) error {
	return update(ctx, s, totalKey, func(stored *map[int64]int) error {
		byMinute, now, total := map[int64]int{}, minuteOf(time.Now()), 0
		maps.Copy(byMinute, *stored)
		for _, h := range records {
			byMinute[h.Until] += sign * h.Bytes
		}
		maps.DeleteFunc(byMinute, func(until int64, size int) bool { return until <= now || size <= 0 })
		for _, size := range byMinute {
			total += size
		}
		*stored = byMinute
		if sign > 0 && total > maxBytes {
			return errNoRoom
		}
		return nil
	})
}

func update[T any](ctx context.Context, s store, key string, change func(*T) error) error {
	return state.Update(ctx, s.Store, key, longestTTL+time.Minute, func(old []byte) ([]byte, error) {
		var value T
		if old != nil {
			if err := json.Unmarshal(old, &value); err != nil {
				return nil, err
			}
		}
		if err := change(&value); err != nil {
			return nil, err
		}
		return json.Marshal(value)
	})
}

// find returns nil for an id that is not one of the caller's, or that they got at another path.
func (s store) find(ctx context.Context, call *compose.Call, id string) (*record, error) {
	owner := ownerKey(call.Caller)
	sealed, err := s.Get(ctx, owner+":"+state.Digest(id))
	if err != nil {
		return nil, state.ErrUnavailable // its reason names the store's address, and the store has reported it
	}
	data, err := seal.New(id).Open(string(sealed), owner, call.Toolset)
	if err != nil {
		return nil, nil //nolint:nilerr // it is absent, expired or another path's
	}
	plain, err := io.ReadAll(flate.NewReader(bytes.NewReader(data)))
	if err != nil {
		return nil, err
	}
	head, value, _ := bytes.Cut(plain, []byte("\n"))
	r := &record{value: value}
	return r, json.Unmarshal(head, r)
}

func (r record) encode() ([]byte, error) {
	head, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	var data bytes.Buffer
	// The level is valid, and writing to a buffer does not fail.
	writer, _ := flate.NewWriter(&data, flate.BestSpeed)
	_, _ = writer.Write(append(head, '\n'))
	_, _ = writer.Write(r.value)
	err = writer.Close()
	return data.Bytes(), err
}
