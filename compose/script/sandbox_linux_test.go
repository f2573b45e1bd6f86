package script

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/share"
)

// workerOf runs some code for a caller, and returns the process that ran it.
func (f fixture) workerOf(t *testing.T, caller *compose.Caller) *sandbox {
	t.Helper()
	execution, err := f.Sandbox(t.Context(), (&compose.Snapshot{Endpoint: f.env.Tree.Endpoint}).NewCall(caller))
	if err != nil {
		t.Fatal(err)
	}
	defer execution.Close()
	if turn, err := execution.Begin(t.Context(), Code{Source: "return 1"}); err != nil || string(turn.Value) != "1" {
		t.Fatalf("got %+v, %v", turn, err)
	}
	return execution.sandbox
}

func TestEveryThreadOfASandboxIsConfined(t *testing.T) {
	t.Parallel()
	tasks := fmt.Sprintf("/proc/%d/task/", newFixture(t).workerOf(t, &compose.Caller{}).cmd.Process.Pid)
	threads, err := os.ReadDir(tasks)
	if err != nil {
		t.Fatal(err)
	}
	filters := func(path string) (count int) {
		status, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		_, rest, _ := strings.Cut(string(status), "Seccomp_filters:")
		if _, err := fmt.Sscan(rest, &count); err != nil {
			t.Fatal(err)
		}
		return count
	}
	for _, thread := range threads {
		if got, own := filters(tasks+thread.Name()+"/status"), filters("/proc/self/status"); got <= own {
			t.Errorf("thread %s has %d seccomp filters, and its parent %d", thread.Name(), got, own)
		}
	}
}

func TestASandboxServesOneCaller(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	callers := []*compose.Caller{
		{Subject: "ann"}, {Subject: "bob"}, {}, {Session: "s"}, {Token: "t"},
		{Subject: "ann", Headers: rawjson.Object{{Key: "x-tenant", Value: rawjson.String("other")}}},
	}
	f.env.Limits().CodeWorkers = len(callers)
	owners := map[*sandbox]*compose.Caller{}
	for range 2 {
		for _, caller := range callers {
			worker := f.workerOf(t, caller)
			if owner := owners[worker]; owner != nil && owner != caller {
				t.Errorf("%+v got the worker of %+v", caller, owner)
			}
			owners[worker] = caller
		}
	}
	if len(owners) != len(callers) {
		t.Errorf("%d workers were started for %d callers", len(owners), len(callers))
	}
	oldest := f.sandboxes.idle[0]
	f.workerOf(t, &compose.Caller{Subject: "cy"})
	if !oldest.hasExited() || len(f.sandboxes.idle) != len(callers) {
		t.Errorf("there are %d workers, or the longest idle is one of them", len(f.sandboxes.idle))
	}
}

func TestACallerLeavesWorkersForOthers(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var pool sandboxes
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		ask := func(caller string, runs, want int) {
			for range runs {
				go func() { _ = pool.enter(ctx, caller, 32) }()
			}
			synctest.Wait()
			if got := int(pool.busy.Held(share.Caller(caller))); got != want {
				t.Errorf("%q has %d runs, want %d", caller, got, want)
			}
		}
		ask("ann", 100, 16)
		pool.leave("ann", nil)
		ask("ann", 0, 16)
		ask("bob", 100, 8)
		ask("cy", 1, 1)
	})
}
