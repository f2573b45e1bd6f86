package session

import (
	"errors"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/state"
)

const storedID = "2025-06-18.ABCDEFGHIJKLMNOPQRSTUVWXYZ.eyJyb290cyI6e319"

func replica(store state.Store) *Sessions { return &Sessions{Bus: state.NewBus(store)} }

func TestOpen(t *testing.T) {
	store := state.NewMemory()
	sessions := replica(store)
	if s := sessions.Open(t.Context(), store, "ada", storedID); s == nil || s.Revision != "2025-06-18" || string(s.Capabilities) != `{"roots":{}}` {
		t.Errorf("got %+v", s)
	}
	for _, id := range []string{"x", storedID + "!", strings.Replace(storedID, "A", "", 1), NewID(mcp.Revision20260728, nil)} {
		if sessions.Open(t.Context(), store, "ada", id) != nil {
			t.Errorf("%s opens", id)
		}
	}
}

func TestEndReachesOtherReplicasButNotOtherCallers(t *testing.T) {
	store := state.NewMemory()
	here, there := replica(store), replica(store)
	causes := map[string]error{}
	for _, caller := range []string{"ada", "eve"} {
		defer there.Open(t.Context(), store, caller, storedID).OnCancel([]byte("1"), func(cause error) { causes[caller] = cause })()
	}
	if err := here.Open(t.Context(), store, "ada", storedID).End(t.Context()); err != nil {
		t.Fatal(err)
	}
	if !errors.Is(causes["ada"], errEnded) || causes["eve"] != nil {
		t.Errorf("the calls ended with %v", causes)
	}
	if there.Open(t.Context(), store, "ada", storedID) != nil || there.Open(t.Context(), store, "eve", storedID) == nil {
		t.Error("want only ada's session to have ended")
	}
}
