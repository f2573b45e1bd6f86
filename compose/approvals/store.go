package approvals

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/seal"
	"github.com/attache-mcp/attache/internal/state"
)

const (
	// prefix begins every key, and has the version of what is stored.
	prefix = "approval:1:"
	// longest is the most that within may be.
	longest = 7 * 24 * time.Hour

	maxPerCaller = 20
	maxPending   = 2000
	maxBytes     = 256 << 10
)

// Why an approval cannot be taken or decided.
var (
	ErrGone    = errors.New("the approval has expired, or another call has used it")
	ErrDecided = errors.New("the approval has been decided already")

	errUnchanged = errors.New("there is nothing to store")
)

// LimitError means that an approval is not kept, since it would pass a bound.
type LimitError string

func (e LimitError) Error() string { return string(e) }

// processKey seals for a file without state.key.
var processKey = rand.Text()

// Store is an endpoint's approvals. Each is sealed under a key that stands for its call, so that
// repeats of the call, on any replica, meet the same one.
type Store struct {
	state state.Store
	keys  *seal.Keys
}

// NewStore returns the approvals that are in a shared store.
func NewStore(shared state.Store, endpoint *config.Endpoint) *Store {
	secrets := config.Values(endpoint.State.Key)
	if len(secrets) == 0 {
		secrets = []string{processKey}
	}
	return &Store{shared, seal.New(secrets...)}
}

// NewID returns an id for an approval of the call that the parts identify. Its end is random, so
// that a link to one approval never decides a later one of the same call.
func NewID(call ...string) string {
	return fingerprint(call...) + "-" + strings.ToLower(rand.Text()[:12])
}

func fingerprint(parts ...string) string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

func keyOf(id string) string {
	call, _, _ := strings.Cut(id, "-")
	return prefix + "call:" + call
}

func (s *Store) all() state.Index {
	return state.Index{Store: s.state, Key: prefix + "pending", Limit: maxPending, TTL: longest}
}

func (s *Store) ofCaller(list string, caller *compose.Caller) state.Index {
	return state.Index{Store: s.state, Key: prefix + list + "-of:" + caller.ID(), Limit: maxPerCaller, TTL: longest}
}

func (s *Store) seal(key string, value any, expires time.Time) ([]byte, error) {
	sealed, err := s.keys.SealJSON(value, expires, key)
	return []byte(sealed), err
}

// open returns nil for what is absent, has expired, or was sealed with a key that is gone.
func open[T any](s *Store, key string, sealed []byte) *T {
	value, _ := seal.OpenJSON[T](s.keys, string(sealed), key)
	return value
}

// update replaces the approval of the same call as a, and returns what change last returned.
func (s *Store) update(ctx context.Context, a *Approval, change func(current *Approval) (*Approval, error)) (changed *Approval, err error) {
	key := keyOf(a.ID)
	err = state.Update(ctx, s.state, key, max(time.Until(a.Expires), time.Second), func(sealed []byte) ([]byte, error) {
		if changed, err = change(open[Approval](s, key, sealed)); err != nil || changed == nil {
			return nil, err
		}
		return s.seal(key, changed, changed.Expires)
	})
	if errors.Is(err, errUnchanged) {
		err = nil
	}
	return changed, err
}

// Take returns the approval of a call, and if it is decided, marks it so that no other call gets it.
// Where there is none, it stores and returns fresh. A call that waits for one gives its id as
// awaited, and gets no other.
func (s *Store) Take(ctx context.Context, fresh *Approval, awaited string) (*Approval, error) {
	if len(fresh.Arguments)+len(fresh.Message) > maxBytes {
		return nil, LimitError(fmt.Sprintf("the arguments are more than the %d KiB that can be put for approval", maxBytes>>10))
	}
	ctx = context.WithoutCancel(ctx) // an approval that is stored must also be listed
	a, err := s.update(ctx, fresh, func(current *Approval) (*Approval, error) {
		switch absent := current == nil || current.Taken; {
		case awaited != "" && (absent || current.ID != awaited):
			return nil, ErrGone
		case absent:
			return fresh, nil
		case current.Status == Pending:
			return current, errUnchanged
		}
		current.Taken = true
		return current, nil
	})
	if err != nil || a != fresh {
		return a, err
	}
	if err := s.list(ctx, a); err != nil {
		s.unlist(ctx, a)
		_ = s.state.Delete(ctx, keyOf(a.ID)) // or else it expires
		return nil, err
	}
	return a, nil
}

func (s *Store) list(ctx context.Context, a *Approval) error {
	err := s.ofCaller("pending", a.Caller.Caller()).Add(ctx, a.ID, time.Until(a.Expires))
	if errors.Is(err, state.ErrIndexFull) {
		return LimitError(fmt.Sprintf("this caller has %d calls waiting for approval already", maxPerCaller))
	} else if err != nil {
		return err
	}
	if err = s.all().Add(ctx, a.ID, time.Until(a.Expires)); errors.Is(err, state.ErrIndexFull) {
		return LimitError(fmt.Sprintf("%d calls are waiting for approval already", maxPending))
	}
	return err
}

// unlist may fail, since whoever reads a list looks at each approval, and its members expire.
func (s *Store) unlist(ctx context.Context, a *Approval) {
	_ = s.ofCaller("pending", a.Caller.Caller()).Remove(ctx, a.ID)
	_ = s.all().Remove(ctx, a.ID)
}

// GiveBack undoes Take, for a call that did not run after all.
func (s *Store) GiveBack(ctx context.Context, id string) error {
	a, err := s.Find(ctx, id)
	if a == nil {
		return err
	}
	_, err = s.update(ctx, a, func(current *Approval) (*Approval, error) {
		if current == nil || current.ID != id {
			return nil, ErrGone
		}
		current.Taken = false
		return current, nil
	})
	return err
}

// Find returns an approval, or nil.
func (s *Store) Find(ctx context.Context, id string) (*Approval, error) {
	sealed, err := s.state.Get(ctx, keyOf(id))
	if a := open[Approval](s, keyOf(id), sealed); a != nil && a.ID == id {
		return a, nil
	}
	return nil, err
}

// Decide records the first decision, and fails for any later one. It does not check who decides.
func (s *Store) Decide(ctx context.Context, a *Approval, status Status, decider *compose.Caller, reason string) (*Approval, error) {
	decided, err := s.update(ctx, a, func(current *Approval) (*Approval, error) {
		switch {
		case current == nil || current.ID != a.ID:
			return nil, ErrGone
		case current.Status != Pending:
			return nil, ErrDecided
		}
		current.Status, current.Decider, current.Reason = status, new(PersonOf(decider)), reason
		current.Message, current.Arguments = "", nil
		return current, nil
	})
	if err == nil {
		s.unlist(context.WithoutCancel(ctx), a)
	}
	return decided, err
}

// Pending returns the approvals that wait and that wanted selects, the oldest first.
func (s *Store) Pending(ctx context.Context, wanted func(*Approval) bool) ([]*Approval, error) {
	ids, err := s.all().Members(ctx)
	if err != nil {
		return nil, err
	}
	var pending []*Approval
	for _, id := range ids {
		a, err := s.Find(ctx, id)
		if err != nil {
			return nil, err
		}
		if a != nil && a.Status == Pending && wanted(a) {
			pending = append(pending, a)
		}
	}
	slices.SortFunc(pending, func(a, b *Approval) int { return cmp.Or(a.Asked.Compare(b.Asked), cmp.Compare(a.ID, b.ID)) })
	return pending, nil
}

// CountFor returns how many approvals a user in a browser could give now.
func (s *Store) CountFor(ctx context.Context, user *compose.Caller) (int, error) {
	pending, err := s.Pending(ctx, func(a *Approval) bool { return a.MayApprove(user, true) })
	return len(pending), err
}
