package code

import (
	"errors"
	"hash/crc32"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/steps"
)

const (
	journalKey     = "code"
	journalVersion = 1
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

func (j *journal) remember(r *compose.Request) {
	note, _ := json.Marshal(j, jsontext.AllowInvalidUTF8(true)) // every part can be written
	r.Remember(journalKey, note)
}
