package task

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/seal"
	"github.com/attache-mcp/attache/internal/state"
)

// start returns a running task, its record as another replica finds it, and its call's context.
func start(t *testing.T) (*Task, *Record, context.Context) {
	store := state.NewMemory()
	owner := Owner{CallerID: "ada", Keys: seal.New("key"), Store: store, Bus: state.NewBus(store)}
	ctx, cancel := context.WithCancelCause(t.Context())
	running, _, err := owner.Start(cancel)
	if err != nil {
		t.Fatal(err)
	}
	stranger := owner
	stranger.CallerID = "eve"
	if stranger.Find(running.ID) != nil {
		t.Error("another caller finds the task")
	}
	owner.Bus = state.NewBus(store)
	return running, owner.Find(running.ID), ctx
}

func expectStatus(t *testing.T, record *Record, want string) {
	t.Helper()
	synctest.Wait()
	if status, err := record.Get(); err != nil || rawjson.Text(status.Get("status")) != want {
		t.Errorf("got %s, %v; want %s", status.JSON(), err, want)
	}
}

func TestTaskWaitsForAnAnswerPastItsLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		running, record, ctx := start(t)
		go func() {
			answers, _ := running.Ask(ctx, rawjson.Split([]byte(`{"q":{}}`)))
			_ = running.Finish(ctx, "call", Completed(answers))
		}()
		time.Sleep(2 * Lease)
		expectStatus(t, record, mcp.TaskInputRequired)
		_ = record.Answer(rawjson.Split([]byte(`{"q-1":{}}`)))
		expectStatus(t, record, mcp.TaskCompleted)
	})
}

func TestTheFirstEndingStands(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		running, record, ctx := start(t)
		_ = record.Cancel()
		<-ctx.Done()
		_ = running.Finish(ctx, "call", Completed(nil))
		expectStatus(t, record, mcp.TaskCancelled)
	})
}

func TestTaskFailsOnceItsLeaseLapses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		running, record, _ := start(t)
		close(running.done)
		time.Sleep(Lease)
		expectStatus(t, record, mcp.TaskFailed)
	})
}

// flaky is a store that can be down.
type flaky struct {
	state.Store
	downUntil time.Time
}

func (f *flaky) failure() error {
	if time.Now().Before(f.downUntil) {
		return state.ErrUnavailable
	}
	return nil
}

func (f *flaky) LastFailure() time.Time { return f.downUntil }

func (f *flaky) Set(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	if err := f.failure(); err != nil {
		return err
	}
	return f.Store.Set(ctx, key, value, ttl)
}

func (f *flaky) Claim(ctx context.Context, key string, value []byte, ttl time.Duration) (bool, error) {
	if err := f.failure(); err != nil {
		return false, err
	}
	return f.Store.Claim(ctx, key, value, ttl)
}

func TestTasksOutlastAnOutageOfTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &flaky{Store: state.NewMemory()}
		owner := Owner{Keys: seal.New("key"), Store: store, Bus: state.NewBus(store)}
		ctx, cancel := context.WithCancelCause(t.Context())
		finished, _, _ := owner.Start(func(error) {})
		running, _, _ := owner.Start(cancel)
		abandoned, _, _ := owner.Start(cancel)
		close(abandoned.done)
		synctest.Wait()

		const outage = 3*Lease + 1500*time.Millisecond
		store.downUntil = time.Now().Add(outage)
		go func() { _ = finished.Finish(ctx, "call", Completed(nil)) }()
		time.Sleep(outage)
		for _, task := range []*Task{finished, running, abandoned} {
			expectStatus(t, owner.Find(task.ID), mcp.TaskWorking)
		}
		time.Sleep(Lease)
		expectStatus(t, owner.Find(finished.ID), mcp.TaskCompleted)
		expectStatus(t, owner.Find(running.ID), mcp.TaskWorking)
		expectStatus(t, owner.Find(abandoned.ID), mcp.TaskFailed)
		if ctx.Err() != nil {
			t.Error("a call was cancelled")
		}
		_ = running.Finish(ctx, "call", Completed(nil))
	})
}
