package upstream

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const (
	// maxQuestions bounds what a legacy upstream may ask in the course of one request.
	maxQuestions = 100
	// maxReplies bounds the replies that are on their way in one session, with no client involved.
	maxReplies = 64
	// answerTime is how long a client has to answer, unless the call is a task.
	answerTime = 5 * time.Minute
)

// questions is what a legacy upstream has asked during one request, whose mutex guards it.
type questions struct {
	// open holds, by the upstream's id, how to withdraw each question that has no answer yet.
	open map[string]context.CancelFunc
	// keys are those given so far.
	keys   []string
	asking sync.WaitGroup
}

// receiveRequest answers a request of a legacy upstream's. A question goes to the client, and
// meanwhile the upstream's other messages keep coming.
func (s *session) receiveRequest(message mcp.Message, on *inflight) {
	answer := defaultAnswer(message)
	if message.Method == mcp.MethodListRoots {
		defer s.markRootsRequested()
	}
	if mcp.Capability(message.Method) != "" {
		x, unsure := s.recipient(on, message.Params)
		forwarded := x != nil && x.forwardQuestion(s, message)
		if forwarded {
			return
		}
		if unsure {
			answer = mcp.Message{ID: message.ID, Error: errWhoseQuestion}
		}
	}
	replying := s.replying.Add(1)
	if replying > maxReplies {
		s.replying.Add(-1)
		return
	}
	s.upstream.Go(func() {
		defer s.replying.Add(-1)
		<-s.ready
		if s.err == nil {
			s.sendOneWay(answer)
		}
	})
}

var errWhoseQuestion = mcp.Errorf(mcp.CodeInternal, "nobody was asked, since the question could belong to another call in flight: try again shortly")

// defaultAnswer returns the answer to a request that no client can give one to.
func defaultAnswer(request mcp.Message) mcp.Message {
	answer := mcp.Message{ID: request.ID}
	switch request.Method {
	case mcp.MethodPing:
		answer.Result = jsontext.Value(`{}`)
	case mcp.MethodElicit:
		answer.Result = jsontext.Value(`{"action":"cancel"}`)
	case mcp.MethodListRoots:
		answer.Result = jsontext.Value(`{"roots":[]}`)
	default:
		answer.Error = mcp.Errorf(mcp.CodeMethodNotFound, "the client does not support %.100s", request.Method)
	}
	return answer
}

// forwardQuestion puts a question to the request's client, and reports false if it is too late for that.
func (x *inflight) forwardQuestion(s *session, message mcp.Message) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.over {
		return false
	}
	q := &x.questions
	if len(q.keys) == maxQuestions {
		x.cancel(fmt.Errorf("it asked more than %d questions in one request", maxQuestions))
		return true
	}
	if q.open == nil {
		q.open = map[string]context.CancelFunc{}
	}
	ctx, withdraw := context.WithCancel(x.ctx)
	q.open[string(message.ID)] = withdraw
	question := newQuestion(q.newKey(message), message.Method, message.Params)
	if x.timer != nil {
		x.timer.Stop()
	}
	x.claim.asking(true)
	q.asking.Add(1)
	s.upstream.Go(func() {
		defer withdraw()
		answer, ok := func() (mcp.Message, bool) {
			defer q.asking.Done()
			return x.answer(ctx, message, question)
		}()
		if !ok {
			return
		}
		// The call goes on once it is answered, so it needs the child's lock again.
		if err := x.claim.acquire(ctx); err != nil {
			return
		}
		stillOpen := x.closeQuestion(message.ID) != nil
		if stillOpen {
			s.sendOneWay(withTask(answer, message))
		}
	})
	return true
}

func newQuestion(key, method string, params jsontext.Value) rawjson.Member {
	return rawjson.Member{Key: key, Value: rawjson.Object{
		{Key: "method", Value: rawjson.String(method)}, {Key: "params", Value: forClient(params)},
	}.JSON()}
}

// withTask has an answer name the legacy task that its question did.
func withTask(answer, question mcp.Message) mcp.Message {
	if task := rawjson.Get(question.Params, "_meta", metaRelatedTask); task != nil && answer.Result != nil {
		answer.Result = rawjson.Set(answer.Result, task, "_meta", metaRelatedTask)
	}
	return answer
}

// newKey names a question by what it says. When the call runs again in a later round, an answer so
// goes only to the very question that the client saw.
func (q *questions) newKey(message mcp.Message) string {
	content := rawjson.Split(message.Params).With("_meta", nil).With("elicitationId", nil).JSON()
	_ = content.Canonicalize(jsontext.CanonicalizeRawInts(false)) // the message was valid
	digest := sha256.Sum256(content)
	base := fmt.Sprintf("%s-%x", mcp.Capability(message.Method), digest[:8])
	key := base
	for repeat := 2; slices.Contains(q.keys, key); repeat++ {
		key = fmt.Sprintf("%s-%d", base, repeat)
	}
	q.keys = append(q.keys, key)
	return key
}

// answer returns the response to a question, or false where the request or the question has ended.
func (x *inflight) answer(ctx context.Context, message mcp.Message, question rawjson.Member) (mcp.Message, bool) {
	result, err := x.call.answerOrSuspend(ctx, question)
	if _, ends := errors.AsType[*suspended](err); ends {
		x.cancel(err)
	}
	switch {
	case ctx.Err() != nil:
		return mcp.Message{}, false
	case errors.Is(err, compose.ErrCannotAsk):
		return defaultAnswer(message), true
	case err != nil:
		return mcp.Message{ID: message.ID, Error: mcp.Errorf(mcp.CodeInternal, "%s", x.call.Secrets.Hide(err.Error()))}, true
	}
	return mcp.Message{ID: message.ID, Result: result}, true
}

// closeQuestion returns how to withdraw the question, or nil if it was not open. When none is
// left, the upstream's time begins again.
func (x *inflight) closeQuestion(id jsontext.Value) context.CancelFunc {
	x.mu.Lock()
	defer x.mu.Unlock()
	withdraw := x.questions.open[string(id)]
	delete(x.questions.open, string(id))
	if withdraw == nil {
		return nil
	}
	x.claim.asking(len(x.questions.open) > 0)
	if len(x.questions.open) == 0 && x.timer != nil {
		x.timer.Reset(x.timeout)
	}
	return withdraw
}

var errNoAnswer = fmt.Errorf("the client did not answer within %s: %w", answerTime, context.DeadlineExceeded)

func (c *call) ask(ctx context.Context, questions rawjson.Object) (rawjson.Object, error) {
	if !c.detached {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, answerTime, errNoAnswer)
		defer cancel()
	}
	return c.Client.Ask(ctx, questions)
}

// checkQuestions refuses a modern upstream's inputRequests where they are anything but questions.
func checkQuestions(questions rawjson.Object) error {
	for _, question := range questions {
		if method := rawjson.Text(question.Value, "method"); mcp.Capability(method) == "" {
			return fmt.Errorf("it asked for input by the method %.100q", method)
		}
	}
	return nil
}
