package approvals

import (
	"cmp"
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// maxParkedBytes bounds the responses that a parked call's finished steps hold.
const maxParkedBytes = 1 << 20

// parked is a workflow or a piece of code that ended while one of its calls waited for approval.
type parked struct {
	CallID string                    `json:"call"`
	Memory map[string]jsontext.Value `json:"memory"`
}

// parkedKey is the same for one caller's tool and arguments, in any order of keys.
func parkedKey(r *compose.Request) string {
	args := rawjson.Sorted(jsontext.Value(cmp.Or(string(r.Args), "{}")))
	return prefix + "parked:" + fingerprint(r.Caller.ID(), r.Op.String(), r.Key, string(args))
}

// Park implements compose.Parking.
func (s *Store) Park(ctx context.Context, r *compose.Request, until time.Time) error {
	key, ttl := parkedKey(r), max(time.Until(until), time.Second)
	sealed, err := s.seal(key, parked{r.ID, r.Memory.Notes()}, until)
	if err != nil {
		return err
	}
	if len(sealed) > maxParkedBytes {
		return LimitError("the call's progress is too large to keep")
	}
	if err := s.ofCaller("parked", r.Caller).Add(ctx, key, ttl); err != nil {
		return err
	}
	return s.state.Set(ctx, key, sealed, ttl)
}

// Resume implements compose.Parking. While the store is down, every call begins afresh.
func (s *Store) Resume(ctx context.Context, r *compose.Request) {
	key := parkedKey(r)
	sealed, _ := s.state.Get(ctx, key)
	call := open[parked](s, key, sealed)
	if call == nil {
		return
	}
	if taken, _ := s.state.Swap(ctx, key, sealed, nil, time.Second); taken {
		r.ID = call.CallID // its steps' idempotency keys are made from it
		r.Memory.Restore(call.Memory)
		_ = s.ofCaller("parked", r.Caller).Remove(ctx, key) // or else it expires
	}
}
