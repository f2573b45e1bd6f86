package subscription

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/state"
	"github.com/attache-mcp/attache/processor/endpoint/session"
	"github.com/attache-mcp/attache/processor/endpoint/task"
	"github.com/attache-mcp/attache/processor/transport"
)

// lists holds the lists that a stream can follow. Templates change with the resources.
var lists = [...]struct {
	key, notification string
	kinds             []compose.Kind
}{
	{"toolsListChanged", mcp.NotifyToolsChanged, []compose.Kind{compose.Tool}},
	{"promptsListChanged", mcp.NotifyPromptsChanged, []compose.Kind{compose.Prompt}},
	{"resourcesListChanged", mcp.NotifyResourcesChanged, []compose.Kind{compose.Resource, compose.Template}},
}

// Host is the exchange that a stream runs in.
type Host interface {
	// View returns the snapshot in use, the caller, and a channel that closes when a reload replaces it.
	View() (_ *compose.Snapshot, _ *compose.Caller, replaced <-chan struct{})
	// Reload moves to the current snapshot and calls refresh, unless the stream is to end.
	Reload(refresh func()) (open bool)
}

// Stream is subscriptions/listen, or a legacy session's GET. Apart from pending, only the goroutine
// that runs it touches it.
type Stream struct {
	host Host
	out  *transport.Writer
	// A modern stream has its request's id, and a legacy one a session.
	id      jsontext.Value
	session *session.Session
	lists   [len(lists)]bool
	uris    []string
	tasks   []*task.Record

	// What the caller saw at the last refresh, to tell what a reload changes.
	fingerprints [len(lists)]uint64
	digests      map[string]string
	taskStates   map[string]string
	stopWatching context.CancelFunc
	retry        <-chan time.Time

	wake    chan struct{}
	mu      sync.Mutex
	pending changes
}

// changes is what a stream has yet to act on. Repeats merge, so it cannot grow behind a slow client.
type changes struct {
	lists                  [len(lists)]bool
	resources              map[string]bool
	tasks, subscribed, end bool
}

func (c *changes) addResource(uri string) {
	if c.resources == nil {
		c.resources = map[string]bool{}
	}
	c.resources[uri] = true
}

// Listen returns a modern client's stream. It follows those of the filter's tasks that are the owner's.
func Listen(id jsontext.Value, filter Filter, owner task.Owner) *Stream {
	s := &Stream{id: id.Clone(), lists: filter.lists, uris: filter.uris}
	for _, taskID := range filter.TaskIDs {
		if record := owner.Find(taskID); record != nil {
			s.tasks = append(s.tasks, record)
		}
	}
	return s
}

// ForSession returns a legacy session's stream, which follows every list and the session's resources.
func ForSession(of *session.Session) *Stream {
	return &Stream{session: of, lists: [len(lists)]bool{true, true, true}}
}

func (s *Stream) note(change func(*changes)) {
	s.mu.Lock()
	change(&s.pending)
	s.mu.Unlock()
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Run sends notifications until ctx ends, draining closes, or expiry passes, if it is set.
func (s *Stream) Run(ctx context.Context, host Host, out *transport.Writer, draining <-chan struct{}, expiry time.Time) {
	s.host, s.out, s.wake, s.stopWatching = host, out, make(chan struct{}, 1), func() {}
	defer func() { s.stopWatching() }()
	for _, record := range s.tasks {
		defer record.OnChange(func() { s.note(func(c *changes) { c.tasks = true }) })()
	}
	if s.session != nil {
		end := func() { s.note(func(c *changes) { c.end = true }) }
		defer s.session.OpenStream(context.WithoutCancel(ctx), end, func() { s.note(func(c *changes) { c.subscribed = true }) })()
	}
	s.refresh(ctx)
	if err := s.acknowledge(); err != nil {
		return
	}
	out.KeepOpen()

	var expired, pollTasks <-chan time.Time
	if !expiry.IsZero() {
		expired = time.After(time.Until(expiry))
	}
	if len(s.tasks) > 0 { // a task that loses its replica announces nothing
		pollTasks = time.Tick(task.Lease)
	}
	for open := true; open; {
		_, _, replaced := host.View()
		select {
		case <-s.wake:
			open = s.sendPending(ctx)
		case <-s.retry:
			s.refresh(ctx)
		case <-pollTasks:
			open = s.sendTasks() == nil
		case <-replaced:
			s.stopWatching()
			open = host.Reload(func() { s.noteReload(ctx) })
		case <-ctx.Done():
			return
		case <-draining:
			return
		case <-expired:
			return
		}
	}
}

// acknowledge begins the stream, and tells a modern client which parts of its filter are honoured.
func (s *Stream) acknowledge() error {
	if s.id == nil {
		return s.out.Comment()
	}
	var honoured rawjson.Object
	for i, list := range lists {
		if s.lists[i] {
			honoured = honoured.With(list.key, jsontext.Value("true"))
		}
	}
	// What was not acknowledged stays unfollowed, even if a reload should bring it.
	s.uris = slices.Sorted(maps.Keys(s.digests))
	if len(s.uris) > 0 {
		honoured = honoured.With("resourceSubscriptions", rawjson.Strings(s.uris))
	}
	if len(s.tasks) > 0 {
		var ids []string
		for _, record := range s.tasks {
			ids = append(ids, record.ID)
		}
		honoured, s.taskStates = honoured.With("taskIds", rawjson.Strings(ids)), map[string]string{}
		s.note(func(c *changes) { c.tasks = true })
	}
	return s.notify(mcp.NotifyAcknowledged, rawjson.Object{{Key: "notifications", Value: honoured.JSON()}})
}

// Close follows Run. It sends a modern stream its cancellation, and returns the response that tells
// the client that nothing broke. For a legacy stream, id is nil.
func (s *Stream) Close() (id jsontext.Value, result rawjson.Object) {
	if s.id != nil {
		_ = s.notify(mcp.NotifyCancelled, rawjson.Object{{Key: "requestId", Value: s.id}})
	}
	return s.id, s.tagged(nil)
}

// sendPending reports whether the stream stays open.
func (s *Stream) sendPending(ctx context.Context) bool {
	s.mu.Lock()
	c := s.pending
	s.pending = changes{}
	s.mu.Unlock()
	if c.subscribed {
		s.refresh(ctx)
	}
	var errs []error
	for i, list := range lists {
		if c.lists[i] && s.lists[i] {
			errs = append(errs, s.notify(list.notification, nil))
		}
	}
	for _, uri := range s.uris {
		if c.resources[uri] {
			errs = append(errs, s.notify(mcp.NotifyResourceUpdated, rawjson.Object{{Key: "uri", Value: rawjson.String(uri)}}))
		}
	}
	if c.tasks {
		errs = append(errs, s.sendTasks())
	}
	return !c.end && errors.Join(errs...) == nil
}

func (s *Stream) sendTasks() error {
	for _, record := range s.tasks {
		status, err := record.Get()
		now := state.Digest(string(status.JSON()))
		if err != nil || s.taskStates[record.ID] == now {
			continue
		}
		s.taskStates[record.ID] = now
		if err := s.notify(mcp.NotifyTask, status); err != nil {
			return err
		}
	}
	return nil
}

func (s *Stream) notify(method string, params rawjson.Object) error {
	message := mcp.Message{Method: method}
	params = s.tagged(params)
	if len(params) > 0 {
		message.Params = params.JSON()
	}
	return s.out.Event(message.JSON())
}

func (s *Stream) tagged(members rawjson.Object) rawjson.Object {
	if s.id == nil {
		return members
	}
	return members.With("_meta", rawjson.Object{{Key: mcp.MetaSubscriptionID, Value: s.id}}.JSON())
}
