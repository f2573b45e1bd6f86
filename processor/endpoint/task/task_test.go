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
