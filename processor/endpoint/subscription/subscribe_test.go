package subscription

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/state"
	"github.com/attache-mcp/attache/processor/endpoint/session"
)

func TestFilterLeavesOutListsThatAreNotOffered(t *testing.T) {
	onlyTools := func(kind compose.Kind) bool { return kind == compose.Tool }
	filter, err := ParseFilter([]byte(`{"toolsListChanged":true,"promptsListChanged":true}`), onlyTools)
	if err != nil || filter.lists != [len(lists)]bool{true} {
		t.Errorf("got %v, %v", filter, err)
	}
}

func TestParallelSubscriptionsAreAllKeptUpToTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := state.NewMemory()
		s := (&session.Sessions{Bus: state.NewBus(store)}).Open(t.Context(), store, "", session.NewID(mcp.Revision20251125, nil))
		set := func(n int, subscribed bool) error { return Set(t.Context(), s, fmt.Sprint("a:", n), subscribed) }
		var all sync.WaitGroup
		for n := range maxNames {
			all.Go(func() { _ = set(n, true) })
		}
		all.Wait()
		if err := set(maxNames, true); err == nil {
			t.Error("one more than the limit is taken")
		}
		if err := errors.Join(set(0, true), set(1, false), set(maxNames, true)); err != nil {
			t.Errorf("a repeat, or a subscription in another's place: %v", err)
		}
	})
}
