package code

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/steps"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/state"
)

const (
	journalKey     = "code"
	journalVersion = 1
)

// What a suspended run remembers waits in the store, which refuses every quota and flow label once it is full.
const (
	maxRemembered config.Bytes = 4 << 20
	// A caller may have maxLargeRuns that each remember more than largeRun, and each counts for as long as it can be resumed.
	largeRun     config.Bytes = 64 << 10
	maxLargeRuns              = 8
	resumable                 = 15 * time.Minute
)

// journal is what a suspended run hands to its next round, which may be on another replica. There
// the code runs again from its start, and is given these answers in place of making the calls.
type journal struct {
	Version int       `json:"version"`
	Now     time.Time `json:"now"`
	Seed    uint32    `json:"seed"`
	// Answers are in the order that the code was given them, and Digest is of the calls that it had made by then.
	Answers []answer `json:"answers"`
	Digest  []byte   `json:"digest"`
	// Large is set once the run counts among its caller's large ones.
	Large bool `json:"large,omitzero"`
}

// answer is how one call ended: with a Value, which is JSON, or else an Error.
type answer struct {
	Call    int    `json:"call"`
	Value   []byte `json:"value,omitzero"`
	Error   string `json:"error,omitzero"`
	Warning string `json:"warning,omitzero"`

	// Tool and an Excerpt of its arguments are set where the call has Writes.
	Writes  steps.Writes `json:"writes,omitzero"`
	Tool    string       `json:"tool,omitzero"`
	Excerpt string       `json:"excerpt,omitzero"`
}

// recall reads the last round's journal, or else begins one.
func (j *journal) recall(r *compose.Request) error {
	note := r.Recall(journalKey)
	if note == nil {
		// A test case fixes the time and the id, and so all that the code does.
		j.Version, j.Now, j.Seed = journalVersion, r.Clock.Now(), crc32.ChecksumIEEE([]byte(r.ID))
		return nil
	}
	if json.Unmarshal(note, j) != nil || j.Version != journalVersion {
		return errors.New("the code was suspended by another version of attache")
	}
	return r.Budget.Take(len(note))
}

// remember hands the journal to the next round, unless that would take too much of the store.
func (j *journal) remember(ctx context.Context, r *compose.Request, store state.Store) error {
	r.Remember(journalKey, j.encode())
	var size config.Bytes
	for _, note := range r.Memory.Notes() { // suspended workflows have their own
		size += config.Bytes(len(note))
	}
	const advice = "make the call that waits in a run of its own"
	switch {
	case size > maxRemembered:
		return compose.Invalidf("the code must wait for the client, and has read more than a waiting run may keep (%s): %s", maxRemembered, advice)
	case size <= largeRun:
		return nil
	}
	if err := largeRuns(store, r.Caller).Add(ctx, r.ID, resumable); errors.Is(err, state.ErrIndexFull) {
		return compose.Invalidf("the code must wait for the client, and so do %d more of your runs that have read over %s: %s", maxLargeRuns, largeRun, advice)
	} else if err != nil {
		return fmt.Errorf("the code must wait for the client: %w", state.ErrUnavailable) // its reason names the store's address
	}
	j.Large = true
	r.Remember(journalKey, j.encode())
	return nil
}

// forget makes room for another of the caller's runs. If it fails, this one counts until it expires.
func (j *journal) forget(ctx context.Context, r *compose.Request, store state.Store) {
	if j.Large {
		_ = largeRuns(store, r.Caller).Remove(context.WithoutCancel(ctx), r.ID)
	}
}

func largeRuns(store state.Store, caller *compose.Caller) state.Index {
	return state.Index{Store: store, Key: "code-runs1:" + state.Digest(caller.ID()), Limit: maxLargeRuns, TTL: resumable}
}

func (j *journal) encode() jsontext.Value {
	note, _ := json.Marshal(j, jsontext.AllowInvalidUTF8(true)) // every part can be written
	return note
}
