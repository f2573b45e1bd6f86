package health

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/attache-mcp/attache/internal/secret"
)

func newRegistry(log *zap.Logger) *Registry {
	return New(log, strings.NewReplacer("hunter22", "${env.PASSWORD}").Replace)
}

func TestAPartKeepsItsStateSinceWhenAndLastError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core, logged := observer.New(zap.InfoLevel)
		part, start := newRegistry(zap.New(core)).Add(Upstream, "shop", nil), time.Now()
		for i, step := range []struct {
			err       error
			state     State
			since     time.Duration
			lastError string
			logged    int
		}{
			{nil, OK, 0, "", 0},
			{nil, OK, 0, "", 0},
			{errors.New("first"), Failing, 2 * time.Second, "first", 1},
			{errors.New("second"), Failing, 2 * time.Second, "second", 1},
			{nil, OK, 4 * time.Second, "second", 2},
		} {
			part.Report(step.err)
			got := part.Status()
			if got.State != step.state || got.Since.Sub(start) != step.since || got.LastError != step.lastError || logged.Len() != step.logged {
				t.Errorf("step %d: %+v, with %d lines logged", i, got, logged.Len())
			}
			time.Sleep(time.Second)
		}
	})
}

func TestErrorsAreHiddenBeforeTheyAreCut(t *testing.T) {
	var call secret.Set
	call.Add("a-token", "${credentials}")
	part := newRegistry(zap.NewNop()).Add(Upstream, "shop", nil)
	part.Report(errors.New("a-token"+strings.Repeat(" ", maxErrorLength-len("${credentials}hunt"))+"hunter22 and more"), &call)
	if got := strings.Join(strings.Fields(part.Status().LastError), " "); got != "${credentials} ${en…" {
		t.Errorf("LastError = %q", got)
	}
}

func TestOfTwoPartsWithOneNameAFailureShows(t *testing.T) {
	registry := newRegistry(zap.NewNop())
	old := registry.Add(Upstream, "shop", nil)
	registry.Add(Upstream, "shop", nil)
	expect := func(want State) {
		t.Helper()
		if got := registry.Statuses(); len(got) != 1 || got[0].State != want {
			t.Errorf("want one part that is %s, got %+v", want, got)
		}
	}
	old.Report(nil)
	expect(Unknown)
	old.Report(errors.New("down"))
	expect(Failing)
	old.Close()
	expect(Unknown)
}

func TestACheckReportsOrSaysWhyItCouldNotTry(t *testing.T) {
	registry := newRegistry(zap.NewNop())
	registry.Add(Store, "skipped", func(context.Context) error { return errors.New("it needs a caller") })
	var tried *Part
	tried = registry.Add(Child, "tried", func(context.Context) error {
		tried.Report(errors.New("down"))
		return errors.New("what its caller is told")
	})
	got := registry.CheckAll(t.Context())
	if got[0].LastError != "down" || got[0].Skipped != "" || got[1].State != Unknown || got[1].Skipped != "it needs a caller" {
		t.Errorf("findings: %+v", got)
	}
}
