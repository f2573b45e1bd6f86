package task

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

var errEnded = fmt.Errorf("the task was cancelled: %w", context.Canceled)

// Task is a task as the replica that runs its call sees it.
type Task struct {
	*Record
	done chan struct{}

	// mu is held while saving, so that an older status never overwrites a newer one.
	mu        sync.Mutex
	questions rawjson.Object
	asked     int
	message   string
	updated   time.Time
}

// Start makes a running call a task, and returns the result that tells the client so. It cancels
// the call if the task is cancelled or expires. Finish must follow.
func (o Owner) Start(cancel context.CancelCauseFunc) (_ *Task, result rawjson.Object, err error) {
	now := time.Now()
	content := append(binary.BigEndian.AppendUint64(nil, uint64(now.UnixMilli())), rand.Text()...)
	t := &Task{Record: o.record(o.Keys.Seal(content, now.Add(ttl), "task", o.CallerID), content), done: make(chan struct{})}
	t.updated = t.created
	if err := t.save(); err != nil {
		return nil, nil, err
	}
	changed, stop := t.changes()
	go func() {
		defer stop()
		t.keepAlive(changed, cancel)
	}()
	return t, t.describe(newStatus(mcp.TaskWorking, t.created)).With("resultType", rawjson.String(mcp.ResultTask)), nil
}

func (t *Task) changes() (_ <-chan struct{}, stop func()) {
	changed := make(chan struct{}, 1)
	return changed, t.OnChange(func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	})
}

// keepAlive renews the task's lease, and cancels its call once the task has ended in the store.
// It looks there on every renewal too, in case the bus lost the message.
func (t *Task) keepAlive(changed <-chan struct{}, cancel context.CancelCauseFunc) {
	renew := time.NewTicker(renewEvery)
	defer renew.Stop()
	expiry := time.After(ttl)
	for {
		select {
		case <-t.done:
			return
		case <-expiry:
			cancel(context.DeadlineExceeded)
			return
		case <-changed:
		case <-renew.C:
			_ = t.renew() // the lease outlasts a missed renewal
		}
		if ending, _ := t.store.Get(t.ctx, t.endingKey()); ending != nil {
			cancel(errEnded)
			return
		}
	}
}

func (t *Task) renew() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.save()
}

func (t *Task) save() error {
	status := newStatus(mcp.TaskWorking, t.updated).With("statusMessage", mcp.OptionalString(t.message))
	if len(t.questions) > 0 {
		status = status.With("inputRequests", t.questions.JSON())
	}
	return t.store.Set(t.ctx, t.key, status.JSON(), Lease)
}

// publish saves a change and tells the streams that follow the task. It needs mu.
func (t *Task) publish() error {
	t.updated = time.Now()
	if err := t.save(); err != nil {
		return err
	}
	t.announce()
	return nil
}

// Report makes a progress message the task's status message. One that comes sooner than clients
// poll waits for the next renewal.
func (t *Task) Report(message string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if message == "" || message == t.message {
		return
	}
	first := t.message == ""
	t.message = message
	if first || time.Since(t.updated) >= pollInterval {
		_ = t.publish() // the next renewal tries again
	}
}

// Ask shows the questions in the task's status until tasks/update has answered them all.
func (t *Task) Ask(ctx context.Context, questions rawjson.Object) (rawjson.Object, error) {
	changed, stop := t.changes()
	defer stop()
	keys := t.addQuestions(questions)
	defer t.removeQuestions(keys)

	answers := make(rawjson.Object, 0, len(questions))
	for len(answers) < len(questions) {
		next := len(answers)
		if answer, _ := t.store.Get(t.ctx, t.answerKey(keys[next])); answer != nil {
			answers = append(answers, rawjson.Member{Key: questions[next].Key, Value: answer})
			continue
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-changed:
		case <-time.After(renewEvery):
		}
	}
	return answers, nil
}

// addQuestions numbers the questions, because a task must never use a key twice.
func (t *Task) addQuestions(questions rawjson.Object) (keys []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, question := range questions {
		t.asked++
		key := question.Key + "-" + strconv.Itoa(t.asked)
		keys, t.questions = append(keys, key), t.questions.With(key, question.Value)
	}
	_ = t.publish() // the next renewal tries again
	return keys
}

func (t *Task) removeQuestions(keys []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, key := range keys {
		t.questions = t.questions.With(key, nil)
	}
	_ = t.publish() // the next renewal tries again
}

// Finish stores the task's ending. While the store is down it keeps trying, until the task expires or ctx ends.
func (t *Task) Finish(ctx context.Context, callID string, ending rawjson.Object) error {
	defer close(t.done)
	for refusals := 0; ; {
		err := t.end(ending.JSON())
		if err == nil {
			return nil
		}
		if t.renew() == nil {
			refusals++
		}
		stopped := refusals == maxRefusals || time.Since(t.created) >= ttl || compose.Sleep(ctx, time.Second) != nil
		if stopped {
			// A store that is full may still have room for this.
			_ = t.end(Failed(mcp.Errorf(mcp.CodeInternal, "call %s ended, but its result could not be stored", callID)).JSON())
			return err
		}
	}
}
