package upstream

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const (
	defaultPoll, minPoll, maxPoll = time.Second, 50 * time.Millisecond, time.Minute
	// maxMissedPolls is how many polls in a row may fail: a task should survive a short outage.
	maxMissedPolls = 5
	// methodTaskResult waits for the end of a 2025-11-25 task.
	methodTaskResult = "tasks/result"
)

var errTaskCancelled = fmt.Errorf("the upstream cancelled its task: %w", context.Canceled)

// task is an upstream's task that a call follows to its end.
type task struct {
	*call
	id jsontext.Value
	// ended is set once there is nothing left upstream to cancel.
	ended bool
	// asked holds the keys of the questions that have been put to the client.
	asked map[string]bool
	// answered wakes the poll when the upstream has been given answers.
	answered chan struct{}
	asking   sync.WaitGroup
}

// own makes an upstream's task the client's own, and runs follow. However that ends, the task
// is not left running.
func (c *call) own(ctx context.Context, status jsontext.Value, follow func(context.Context, *task) (rawjson.Object, error)) (rawjson.Object, error) {
	t := &task{call: c, id: rawjson.Get(status, "taskId"), asked: map[string]bool{}, answered: make(chan struct{}, 1)}
	if c.Op != compose.OpCall || rawjson.Text(t.id) == "" {
		return nil, c.unavailable(ctx, errors.New("it answered with a task that is not valid"))
	}
	defer func() {
		if !t.ended {
			c.upstream.Go(t.cancel)
		}
		c.unanswered = !t.ended
	}()
	if err := c.Client.Detach(ctx); err != nil {
		return nil, err
	}
	c.detached = c.terms.Tasks
	if !c.detached {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, answerTime, &UnavailableError{c.upstream.Server, TimeoutError(answerTime), &c.Secrets})
		defer cancel()
	}
	return follow(ctx, t)
}

func (t *task) request(method string) *request {
	return &request{method: method, params: rawjson.Object{{Key: "taskId", Value: t.id}}, polling: true}
}

func (t *task) cancel() {
	// The call is over, so only what says who it was and what it declared is kept.
	after := &call{Request: &compose.Request{Call: t.upstream.sideCall(t.Caller)}, upstream: t.upstream, terms: t.terms, owner: t.owner}
	_, _ = after.send(t.upstream.ctx, t.request(mcp.MethodCancelTask)) // a failure to reach it is logged
}

// followLegacyTask waits for a 2025-11-25 task, whose questions come as any request's do.
func (c *call) followLegacyTask(ctx context.Context, status jsontext.Value) (rawjson.Object, error) {
	return c.own(ctx, status, func(ctx context.Context, t *task) (rawjson.Object, error) {
		req := t.request(methodTaskResult)
		req.taskID, req.interactive, req.endless, req.polling = rawjson.Text(t.id), true, true, false
		result, err := t.send(ctx, req)
		_, failed := errors.AsType[*mcp.Error](err)
		t.ended = err == nil || failed
		return result, err
	})
}

// followTask polls a task, relays its questions and returns its result.
func (c *call) followTask(ctx context.Context, status jsontext.Value) (rawjson.Object, error) {
	return c.own(ctx, status, func(ctx context.Context, t *task) (rawjson.Object, error) {
		ctx, fail := context.WithCancelCause(ctx)
		defer t.asking.Wait()
		defer fail(nil)
		// The first poll is at once: what creates a task holds neither its result nor its questions.
		for missed := 0; ; {
			polled, err := t.send(ctx, t.request(mcp.MethodGetTask))
			if _, down := errors.AsType[*UnavailableError](err); down && missed < maxMissedPolls {
				missed++
			} else if err != nil {
				return nil, err
			} else {
				missed, status = 0, polled.JSON()
				if result, err := t.advance(ctx, polled, fail); t.ended || err != nil {
					return result, err
				}
			}
			select {
			case <-time.After(pollInterval(status)):
			case <-t.answered:
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			}
		}
	})
}

// advance acts on a task's state.
func (t *task) advance(ctx context.Context, state rawjson.Object, fail context.CancelCauseFunc) (rawjson.Object, error) {
	if message := state.Get("statusMessage"); t.detached && message.Kind() == '"' {
		t.Client.Progress(rawjson.Object{{Key: "message", Value: message}})
	}
	switch status := rawjson.Text(state.Get("status")); status {
	case mcp.TaskWorking:
		return nil, nil
	case mcp.TaskInputRequired:
		return nil, t.relayQuestions(ctx, rawjson.Split(state.Get("inputRequests")), fail)
	case mcp.TaskCompleted:
		t.ended = true
		if state.Get("result").Kind() != '{' {
			return nil, t.unavailable(ctx, errors.New("its task completed without a result"))
		}
		return rawjson.Split(state.Get("result")), t.Budget.Take(len(state.Get("result")))
	case mcp.TaskFailed:
		t.ended = true
		failure := &mcp.Error{Code: mcp.CodeInternal, Message: "the upstream's task failed"}
		_ = json.Unmarshal(state.Get("error"), failure) // where it gives no reason, that much stands
		return nil, failure
	case mcp.TaskCancelled:
		t.ended = true
		return nil, errTaskCancelled
	default:
		return nil, t.unavailable(ctx, fmt.Errorf("its task has the status %.40q", status))
	}
}

// relayQuestions asks what has not been asked yet. Polling goes on meanwhile, since the task may end
// without the answers.
func (t *task) relayQuestions(ctx context.Context, pending rawjson.Object, fail context.CancelCauseFunc) error {
	var questions rawjson.Object
	for _, question := range pending {
		if !t.asked[question.Key] {
			t.asked[question.Key], questions = true, append(questions, question)
		}
	}
	if len(t.asked) > maxQuestions {
		return t.unavailable(ctx, fmt.Errorf("its task asked more than %d questions", maxQuestions))
	}
	if err := checkQuestions(questions); err != nil {
		return t.unavailable(ctx, err)
	}
	if len(questions) == 0 {
		return nil
	}
	t.asking.Add(1)
	t.upstream.Go(func() {
		defer t.asking.Done()
		answers, err := t.ask(ctx, questions)
		if err == nil {
			update := t.request(mcp.MethodUpdateTask)
			update.params = update.params.With("inputResponses", answers.JSON())
			_, err = t.send(ctx, update)
		}
		if err != nil {
			fail(err)
			return
		}
		select {
		case t.answered <- struct{}{}:
		default:
		}
	})
	return nil
}

func pollInterval(status jsontext.Value) time.Duration {
	interval, ok := milliseconds(rawjson.Get(status, "pollIntervalMs"), maxPoll)
	if !ok {
		return defaultPoll
	}
	return max(interval, minPoll)
}

// milliseconds reads a JSON number of them, and keeps it between zero and limit.
func milliseconds(number jsontext.Value, limit time.Duration) (time.Duration, bool) {
	value, err := strconv.ParseFloat(string(number), 64)
	return time.Duration(min(max(value, 0)*float64(time.Millisecond), float64(limit))), err == nil
}
