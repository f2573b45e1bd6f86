package compose

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/rawjson"
)

// InputRequired suspends a modern client's call. The client repeats the call with its answers, and
// the pipeline runs it again from the start, with its Memory as this round left it. So whatever
// must not happen twice is remembered: by the pipeline for filters, and by a handler for its own work.
type InputRequired struct {
	// Questions may be empty, which asks the client only to call again.
	Questions rawjson.Object
	// Waits suspends a call of any client, and never reaches it.
	Waits []Wait
}

func (*InputRequired) Error() string { return "the call needs input from the client" }

// Suspended returns the suspension that err stands for, or nil if it is none.
func Suspended(err error) *InputRequired {
	input, _ := errors.AsType[*InputRequired](err)
	return input
}

// JoinSuspensions returns one suspension that asks what all those among errs do, or nil if there is none.
func JoinSuspensions(errs []error) error {
	var joined *InputRequired
	for _, err := range errs {
		input := Suspended(err)
		if input == nil {
			continue
		}
		if joined == nil {
			joined = &InputRequired{}
		}
		// The elements of a Group may share one suspension.
		for _, question := range input.Questions {
			if joined.Questions.Get(question.Key) == nil {
				joined.Questions = append(joined.Questions, question)
			}
		}
		for _, wait := range input.Waits {
			if !slices.ContainsFunc(joined.Waits, func(other Wait) bool { return other.Key == wait.Key }) {
				joined.Waits = append(joined.Waits, wait)
			}
		}
	}
	if joined == nil {
		return nil
	}
	return joined
}

const sentNote = "true"

// rememberSent notes, for the filters that act before a request is sent, that this one has been.
func (p *pipeline) rememberSent() {
	for i := range p.uses {
		u := &p.uses[i]
		if f := u.Filter; u.Applied && (f.Gate != nil || f.Send != nil) && p.request.Recall(f.ID) == nil {
			p.request.Remember(f.ID, jsontext.Value(sentNote))
		}
	}
}

// Resumed reports whether the filter let this request be sent in an earlier round.
func (u *Use) Resumed() bool { return string(u.Request.Recall(u.Filter.ID)) == sentNote }

// Memory is what a call remembers from one input-required round to the next. The client carries
// it sealed, and can present it only once. The zero value is empty, and safe for concurrent use.
type Memory struct {
	mu    sync.Mutex
	notes map[string]jsontext.Value
}

// Notes returns a copy of everything remembered.
func (m *Memory) Notes() map[string]jsontext.Value {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.notes)
}

// Restore replaces the memory with an earlier round's Notes.
func (m *Memory) Restore(notes map[string]jsontext.Value) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.notes = notes
}

// Recall returns what this request remembered under key, in this round or an earlier one, or nil.
func (r *Request) Recall(key string) jsontext.Value {
	r.Memory.mu.Lock()
	defer r.Memory.mu.Unlock()
	if r.Memory.notes == nil {
		return nil // most calls have one round, and need not build the key
	}
	return r.Memory.notes[r.Path+key]
}

// Remember keeps a JSON value for this request's later rounds. A nil value forgets the key.
func (r *Request) Remember(key string, value jsontext.Value) {
	r.Memory.mu.Lock()
	defer r.Memory.mu.Unlock()
	if value == nil {
		delete(r.Memory.notes, r.Path+key)
		return
	}
	if r.Memory.notes == nil {
		r.Memory.notes = map[string]jsontext.Value{}
	}
	r.Memory.notes[r.Path+key] = value
}
