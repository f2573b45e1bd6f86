package session

import (
	"context"
	"crypto/rand"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/state"
)

// OpenStream makes the caller the session's one GET stream, so that nothing is sent twice. It calls
// end when a newer stream opens or the session ends, and changed when the subscriptions change.
func (s *Session) OpenStream(ctx context.Context, end, changed func()) (stop func()) {
	own := streamPrefix + rand.Text()
	stop = s.bus.Listen(s.key, func(message string) {
		switch {
		case message == ended, strings.HasPrefix(message, streamPrefix) && message != own:
			end()
		case message == subscribed:
			changed()
		}
	})
	_ = s.bus.Broadcast(ctx, s.key, own) // at worst an older stream stays
	return stop
}

func (s *Session) subscriptionsKey() string { return s.key + ":resources" }

// Subscriptions returns the JSON array of subscribed URIs, or nil, and keeps it for another day.
func (s *Session) Subscriptions(ctx context.Context) (jsontext.Value, error) {
	stored, err := s.store.Get(ctx, s.subscriptionsKey())
	if stored != nil {
		_, _ = s.store.Touch(ctx, s.subscriptionsKey(), ttl)
	}
	return stored, err
}

var changing = state.Lock{Lease: 2 * time.Second, Wait: 4 * time.Second, Retry: 5 * time.Millisecond}

// ChangeSubscriptions edits that array under a lock, since clients subscribe in parallel.
func (s *Session) ChangeSubscriptions(ctx context.Context, change func(stored jsontext.Value) ([]string, error)) error {
	key := s.subscriptionsKey()
	unlock, err := changing.Hold(ctx, s.store, key+":lock")
	if err != nil {
		return err
	}
	defer unlock()
	stored, err := s.store.Get(ctx, key)
	if err != nil {
		return err
	}
	uris, err := change(stored)
	if err != nil {
		return err
	}
	if err := s.store.Set(ctx, key, rawjson.Strings(uris), ttl); err != nil {
		return err
	}
	return s.bus.Broadcast(ctx, s.key, subscribed)
}
