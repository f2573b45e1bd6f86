// Package task keeps calls that run on after their request was answered, so that any replica can
// report on them, answer their questions and cancel them.
package task

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/seal"
	"github.com/attache-mcp/attache/internal/state"
)

const (
	// ttl counts from a task's creation: the longest timeout, and as long again to fetch the result.
	ttl          = 2 * time.Hour
	pollInterval = time.Second
	// Lease is how long a running task's status lasts, unless its replica renews it.
	Lease      = 30 * time.Second
	renewEvery = 5 * time.Second
	// maxRefusals is how often an ending is offered to a store that takes smaller values.
	maxRefusals = 10
)

// ErrReplicaStopped is the error of a task that lost its replica.
var ErrReplicaStopped = mcp.Errorf(mcp.CodeInternal, "the replica that ran the task stopped before it ended")

// Owner is a caller, with what finds and keeps their tasks.
type Owner struct {
	CallerID string
	Keys     *seal.Keys
	Store    state.Store
	Bus      *state.Bus
}

// Record is a task as any replica finds it in the store. Its status while it runs is under key,
// on a lease. Its ending and each answer have a key of their own, which the first to write wins.
type Record struct {
	// ID is sealed for the task's owner, and holds created and key.
	ID      string
	key     string
	created time.Time

	// ctx outlasts a shutdown, during which tasks still record how they ended.
	ctx   context.Context
	store state.Store
	bus   *state.Bus
}

// Find returns nil alike for an id that is forged, expired or someone else's.
func (o Owner) Find(id string) *Record {
	content, err := o.Keys.Open(id, "task", o.CallerID)
	if err != nil {
		return nil
	}
	return o.record(id, content)
}

func (o Owner) record(id string, content []byte) *Record {
	return &Record{
		ID: id, key: "task:" + string(content[8:]), created: time.UnixMilli(int64(binary.BigEndian.Uint64(content))),
		ctx: context.Background(), store: o.Store, bus: o.Bus,
	}
}

// Get returns the task as tasks/get does.
func (t *Record) Get() (rawjson.Object, error) {
	status, err := t.status()
	return t.describe(status), err
}

// Answer takes the answers of tasks/update, and ignores those to questions that are not open.
func (t *Record) Answer(answers rawjson.Object) error {
	status, err := t.status()
	if err != nil {
		return err
	}
	defer t.announce()
	for key := range rawjson.Members(status.Get("inputRequests")) {
		if given := answers.Get(key); given != nil {
			if _, err := t.store.Claim(t.ctx, t.answerKey(key), given.Clone(), t.remaining()); err != nil {
				return err
			}
		}
	}
	return nil
}

// Cancel ends the task as cancelled, unless it has ended.
func (t *Record) Cancel() error { return t.end(Cancelled().JSON()) }

// OnChange calls changed, which must not block, when the task may have changed.
func (t *Record) OnChange(changed func()) (stop func()) {
	return t.bus.Listen(t.key, func(string) { changed() })
}

func (t *Record) endingKey() string { return t.key + ":ending" }

func (t *Record) answerKey(question string) string {
	return t.key + ":answer:" + state.Digest(question)
}

func (t *Record) remaining() time.Duration {
	return max(time.Until(t.created.Add(ttl)), time.Second)
}

// announce wakes the task and its followers. Both also find the change in the store, only later.
func (t *Record) announce() { _ = t.bus.Broadcast(t.ctx, t.key, "changed") }

// end gives the task its final status, unless it has one.
func (t *Record) end(ending jsontext.Value) error {
	first, err := t.store.Claim(t.ctx, t.endingKey(), ending, t.remaining())
	if first {
		t.announce()
	}
	return err
}

// status returns how the task stands. One whose lease has lapsed has lost its replica, and fails,
// unless that replica has had no chance to renew it since the store was down.
func (t *Record) status() (rawjson.Object, error) {
	ending, err := t.store.Get(t.ctx, t.endingKey())
	if err != nil || ending != nil {
		return rawjson.Split(ending), err
	}
	running, err := t.store.Get(t.ctx, t.key)
	if err != nil {
		return nil, err
	}
	if running == nil && time.Since(t.store.LastFailure()) < 2*renewEvery {
		return newStatus(mcp.TaskWorking, t.created), nil
	}
	if running == nil {
		if err := t.end(Failed(ErrReplicaStopped).JSON()); err != nil {
			return nil, err
		}
		ending, err = t.store.Get(t.ctx, t.endingKey())
		return rawjson.Split(ending), err
	}

	status := rawjson.Split(running)
	var open rawjson.Object
	for key, question := range rawjson.Members(status.Get("inputRequests")) {
		answer, err := t.store.Get(t.ctx, t.answerKey(key))
		if err != nil {
			return nil, err
		}
		if answer == nil {
			open = append(open, rawjson.Member{Key: key, Value: question})
		}
	}
	if len(open) == 0 {
		return status.With("inputRequests", nil), nil
	}
	return status.With("status", rawjson.String(mcp.TaskInputRequired)).With("inputRequests", open.JSON()), nil
}

func (t *Record) describe(status rawjson.Object) rawjson.Object {
	return append(rawjson.Object{
		{Key: "taskId", Value: rawjson.String(t.ID)},
		{Key: "createdAt", Value: timestamp(t.created)},
		{Key: "ttlMs", Value: mcp.Milliseconds(ttl)},
		{Key: "pollIntervalMs", Value: mcp.Milliseconds(pollInterval)},
	}, status...)
}

func newStatus(status string, updated time.Time) rawjson.Object {
	return rawjson.Object{{Key: "status", Value: rawjson.String(status)}, {Key: "lastUpdatedAt", Value: timestamp(updated)}}
}

// Completed is the ending of a task whose call gave a result.
func Completed(result rawjson.Object) rawjson.Object {
	return newStatus(mcp.TaskCompleted, time.Now()).With("result", result.With("resultType", rawjson.String(mcp.ResultComplete)).JSON())
}

// Cancelled is the ending of a task that was cancelled.
func Cancelled() rawjson.Object { return newStatus(mcp.TaskCancelled, time.Now()) }

// Failed is the ending of a task whose call gave an error.
func Failed(err *mcp.Error) rawjson.Object {
	return newStatus(mcp.TaskFailed, time.Now()).With("statusMessage", rawjson.String(err.Message)).With("error", err.JSON())
}

func timestamp(t time.Time) jsontext.Value {
	return rawjson.String(t.UTC().Format("2006-01-02T15:04:05.000Z"))
}
