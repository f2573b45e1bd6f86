package upstream

import (
	"context"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// inflight is one request in flight, with whatever the upstream says in the course of it.
type inflight struct {
	*request
	id      jsontext.Value
	ctx     context.Context
	cancel  context.CancelCauseFunc
	timeout time.Duration
	timer   *time.Timer // nil where the request is endless
	claim   *claim      // nil where it takes none

	mu sync.Mutex
	// over is set once the response has come or been given up, after which nothing more goes to the client.
	over      bool
	questions questions
	// backlog holds what the client has yet to be told, beginning with what it is being told now.
	backlog  []func(*call)
	relaying sync.WaitGroup
}

func (u *Upstream) newInflight(ctx context.Context, req *request) *inflight {
	x := &inflight{request: req, id: u.nextID(), timeout: u.Timeout}
	x.ctx, x.cancel = context.WithCancelCause(ctx)
	if !req.endless {
		x.timer = time.AfterFunc(x.timeout, func() { x.cancel(TimeoutError(x.timeout)) })
	}
	return x
}

func (x *inflight) close() {
	if x.timer != nil {
		x.timer.Stop()
	}
	x.cancel(nil)
	x.questions.asking.Wait()
	x.relaying.Wait()
}

func (s *session) begin(x *inflight) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inflight[string(x.id)] = x
}

// finish ends a request, and tells the upstream of whatever it would otherwise go on waiting for.
func (s *session) finish(x *inflight, abandoned bool) {
	if abandoned && x.interactive && s.childLock != nil {
		s.childLock.abandoned(x.call.owner)
	}
	s.mu.Lock()
	delete(s.inflight, string(x.id))
	s.mu.Unlock()

	x.mu.Lock()
	x.over = true
	unanswered := x.questions.open
	x.questions.open = nil
	x.mu.Unlock()

	// Over modern HTTP, closing the stream has already said it.
	cancel := abandoned && (s.upstream.isStdio() || !s.revision.Modern())
	if !cancel && len(unanswered) == 0 {
		return
	}
	s.upstream.Go(func() {
		// In this order, so that a tool is not left to carry on as though a question had been declined.
		if cancel {
			s.sendOneWay(mcp.Message{Method: mcp.NotifyCancelled, Params: rawjson.Object{{Key: "requestId", Value: x.id}}.JSON()})
		}
		for id := range unanswered {
			s.sendOneWay(mcp.Message{ID: jsontext.Value(id), Error: mcp.Errorf(mcp.CodeInternal, "the request that asked has ended")})
		}
	})
}

// receive takes a request or notification of the upstream's, which came on x's stream or, for nil, on none.
func (s *session) receive(message mcp.Message, x *inflight) {
	if message.IsRequest() {
		s.receiveRequest(message, x)
		return
	}
	params, follower := message.Params, &s.upstream.follower
	switch message.Method {
	case mcp.NotifyProgress:
		if named := s.inflightByID(rawjson.Get(params, mcp.MetaProgressToken)); named != nil {
			s.relay(named, x, params, func(c *call) { c.report(named, params) })
		}
	case mcp.NotifyMessage:
		if meant, _ := s.recipient(x, params); meant != nil {
			s.relay(meant, x, params, func(c *call) { c.Client.Log(forClient(params)) })
		}
	case mcp.NotifyCancelled:
		s.receiveCancelled(rawjson.Get(params, "requestId"))
	case mcp.NotifyAcknowledged:
		if x == nil {
			x = s.inflightByID(rawjson.Get(params, "_meta", mcp.MetaSubscriptionID))
		}
		if x != nil && x.acknowledged != nil {
			x.acknowledged()
		}
	case mcp.NotifyToolsChanged:
		follower.listsChanged(compose.Tool)
	case mcp.NotifyPromptsChanged:
		follower.listsChanged(compose.Prompt)
	case mcp.NotifyResourcesChanged:
		follower.listsChanged(compose.Resource, compose.Template)
	case mcp.NotifyResourceUpdated:
		if uri := rawjson.Text(params, "uri"); uri != "" && s.key == (sessionKey{}) {
			follower.announce(compose.Change{Kind: compose.Resource, URI: uri})
		}
	}
}

// receiveCancelled takes the end of a modern upstream's subscription, or of a legacy one's question.
func (s *session) receiveCancelled(id jsontext.Value) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, x := range s.inflight {
		if x.acknowledged != nil && string(x.id) == string(id) {
			x.cancel(errUnsubscribed)
			continue
		}
		withdraw := x.closeQuestion(id)
		if withdraw != nil {
			withdraw()
		}
	}
}

func (s *session) inflightByID(id jsontext.Value) *inflight {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.inflight[string(id)]
}

// metaRelatedTask names the legacy task that a message belongs to.
const metaRelatedTask = mcp.MetaPrefix + "related-task"

// recipient returns the request whose client a log message or a question is for. One that came on
// no request's stream is for the task that it names, or else for the only call in flight. Where it
// may as well be another's, it is never guessed at, and unsure says whether anyone could have answered.
func (s *session) recipient(on *inflight, params jsontext.Value) (sole *inflight, unsure bool) {
	if on != nil && on.interactive {
		return on, false
	}
	if on != nil || !s.upstream.isStdio() && !s.sse && s.id == "" { // without sessions, it may be any caller's
		return nil, false
	}
	taskID := rawjson.Text(params, "_meta", metaRelatedTask, "taskId")
	s.mu.Lock()
	defer s.mu.Unlock()
	candidates, askable := 0, false
	for _, x := range s.inflight {
		if x.interactive && (taskID == "" || x.taskID == taskID) {
			sole, candidates, askable = x, candidates+1, askable || takesQuestions(x.call.terms)
		}
	}
	if candidates > 1 || sole != nil && taskID == "" && s.childLock != nil && s.childLock.quietPeriodLeft(sole.call.owner) > 0 {
		return nil, askable
	}
	return sole, false
}

// relay tells x's client of a message that came on a request's stream or, for nil, on none. Only
// its own stream waits for it: a client that stops reading must not hold up what is for others.
func (s *session) relay(x, on *inflight, params jsontext.Value, deliver func(*call)) {
	if !x.interactive {
		return
	}
	if x == on {
		deliver(x.call)
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.over {
		return
	}
	if err := x.call.Budget.Take(len(params) + backlogEntrySize); err != nil {
		x.cancel(err)
		return
	}
	x.backlog = append(x.backlog, deliver)
	if len(x.backlog) == 1 {
		x.relaying.Add(1)
		s.upstream.Go(func() {
			defer x.relaying.Done()
			for next := deliver; next != nil; next = x.nextInBacklog() {
				next(x.call)
			}
		})
	}
}

// backlogEntrySize is about what a message holds on to beyond its params.
const backlogEntrySize = 128

// nextInBacklog drops the head of the backlog, and returns the next one, or nil.
func (x *inflight) nextInBacklog() func(*call) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.backlog[0] = nil
	x.backlog = x.backlog[1:]
	if len(x.backlog) == 0 {
		return nil
	}
	return x.backlog[0]
}
