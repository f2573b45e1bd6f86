// Package session keeps what a legacy client's requests share, and carries its cancellations and
// answers to the replica that holds the call.
package session

import (
	"context"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/state"
)

const (
	// ttl is how long the store remembers a session's log level and subscriptions.
	ttl = 24 * time.Hour
	// endedTTL is short, because some clients end a session for every call. An id that is used
	// after it grants no more than a new one would.
	endedTTL = 10 * time.Minute
)

// What a session's calls and streams are told over the bus. ended is also what the store holds, in
// place of a log level, for a session that was deleted.
const (
	ended        = "ended"
	subscribed   = "subscribed"
	streamPrefix = "stream "
)

// Why a client's call was cancelled.
var (
	ErrCancelled = fmt.Errorf("the client cancelled the call: %w", context.Canceled)
	errEnded     = fmt.Errorf("the session has ended: %w", context.Canceled)
)

// Sessions opens sessions on one replica.
type Sessions struct {
	Bus     *state.Bus
	backoff state.Backoff
}

// Session is a legacy client's, as one exchange found it.
type Session struct {
	Revision     mcp.Revision
	Capabilities jsontext.Value
	LogLevel     string

	store state.Store
	bus   *state.Bus
	// key names the session in the store and on the bus. It covers the caller as well as the id.
	key string
}

// Open returns nil for an id that attache cannot have made, and for a session that has ended.
// It is a call's only use of the store, and goes on without it.
func (s *Sessions) Open(ctx context.Context, store state.Store, callerID, id string) *Session {
	revision, capabilities, ok := parseID(id)
	if !ok {
		return nil
	}
	opened := &Session{Revision: revision, Capabilities: capabilities, store: store, bus: s.Bus, key: "session:" + state.Digest(id+" "+callerID)}
	stored, _ := s.backoff.Get(ctx, store, opened.key)
	opened.LogLevel = string(stored)
	if opened.LogLevel == ended {
		return nil
	}
	return opened
}

// SetLogLevel sets the least severe level that the session's calls send.
func (s *Session) SetLogLevel(ctx context.Context, level string) error {
	err := s.store.Set(ctx, s.key, []byte(level), ttl)
	if err == nil {
		s.LogLevel = level
	}
	return err
}

// End cancels the session's calls, closes its stream, and makes its id unknown.
func (s *Session) End(ctx context.Context) error {
	if err := s.store.Set(ctx, s.key, []byte(ended), endedTTL); err != nil {
		return err
	}
	_ = s.store.Delete(ctx, s.subscriptionsKey()) // or else it expires
	return s.bus.Broadcast(ctx, s.key, ended)
}

// Cancel cancels the call with a request id, on whichever replica. A cancellation may always come
// too late, so one that is lost is no failure.
func (s *Session) Cancel(ctx context.Context, id jsontext.Value) {
	_ = s.bus.Broadcast(ctx, s.key, cancellation(id))
}

// OnCancel calls cancel when the call with a request id is cancelled, or the session ends.
func (s *Session) OnCancel(id jsontext.Value, cancel context.CancelCauseFunc) (stop func()) {
	return s.bus.Listen(s.key, func(message string) {
		switch message {
		case ended:
			cancel(errEnded)
		case cancellation(id):
			cancel(ErrCancelled)
		}
	})
}

func cancellation(id jsontext.Value) string {
	if id.Kind() == '"' {
		return "cancel text " + state.Digest(rawjson.Text(id))
	}
	return "cancel number " + state.Digest(string(id))
}

// Answer passes the client's response to the call that asked the question with an id, on whichever replica.
func (s *Session) Answer(ctx context.Context, id, response jsontext.Value) error {
	return s.bus.Send(ctx, s.answerTopic(id), string(response))
}

// OnAnswer calls deliver, which must not block, with each response to the question with an id.
func (s *Session) OnAnswer(id jsontext.Value, deliver func(response string)) (stop func()) {
	return s.bus.Listen(s.answerTopic(id), deliver)
}

func (s *Session) answerTopic(id jsontext.Value) string {
	return s.key + ":" + state.Digest(rawjson.Text(id))
}
