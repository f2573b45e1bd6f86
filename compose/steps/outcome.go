package steps

import (
	"context"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose/rest"
	"github.com/attache-mcp/attache/internal/rawjson"
)

type state uint8

const (
	unfinished state = iota
	succeeded
	skipped
	failed // and continued
)

// Outcome is what became of a step, or of one element of a for_each.
type Outcome struct {
	Body rest.Body
	// Response, where set, is all that the step exposes, its body included.
	Response interface{ Members() rawjson.Object }
	Writes   Writes

	state state
	// members is what it exposes where it failed, or where it ended in an earlier round.
	members  rawjson.Object
	elements []Outcome
}

// Members returns what the step exposes to templates and scripts, or nil if it is absent.
func (o *Outcome) Members() rawjson.Object {
	switch {
	case o.members != nil || o.state != succeeded:
		return o.members
	case o.Response != nil:
		return o.Response.Members()
	}
	return rawjson.Object{{Key: "body", Value: o.Body.JSON}}
}

// note is an outcome as it is carried from one input-required round to the next.
type note struct {
	State     state          `json:"state"`
	Members   jsontext.Value `json:"members"`
	MediaType string         `json:"type,omitzero"`
	Binary    bool           `json:"binary,omitzero"`
	Empty     bool           `json:"empty,omitzero"`
	Writes    Writes         `json:"writes,omitzero"`
}

const notePrefix = "steps."

// anyNames lets a note hold whatever JSON an upstream sent.
var anyNames = jsontext.AllowDuplicateNames(true)

// remember keeps what has ended, so that the next round repeats none of it.
func (r *Run) remember() {
	for i, s := range r.plan.steps {
		out := &r.outcomes[i]
		r.vars.Request.Remember(notePrefix+s.name, out.note())
		for index := range out.elements {
			var element jsontext.Value
			if out.state == unfinished {
				element = out.elements[index].note()
			}
			r.vars.Request.Remember(notePrefix+elementName(s.name, index), element)
		}
	}
}

func (o *Outcome) note() jsontext.Value {
	if o.state == unfinished {
		return nil
	}
	n := note{o.state, o.Members().JSON(), o.Body.MediaType, o.Body.Binary, o.Body.Empty, o.Writes}
	encoded, _ := json.Marshal(n, anyNames, jsontext.AllowInvalidUTF8(true)) // every part is valid
	return encoded
}

// recall restores the outcome of a step or an element that ended in an earlier round, if it did.
func (r *Run) recall(name string, out *Outcome) bool {
	if r.plan.calls == nil {
		return false
	}
	var n note
	if encoded := r.vars.Request.Recall(notePrefix + name); encoded == nil || json.Unmarshal(encoded, &n, anyNames) != nil {
		return false
	}
	if secrets := r.plan.mountedSecrets; secrets != nil { // it may quote a server that this round does not reach
		r.vars.Request.Secrets.Include(secrets)
	}
	members := rawjson.Split(n.Members)
	body := rest.Body{JSON: members.Get("body"), MediaType: n.MediaType, Binary: n.Binary, Empty: n.Empty}
	*out = Outcome{Body: body, state: n.State, members: members, Writes: n.Writes}
	return true
}

// Writes is what a step has done to its upstream. Possible means that a write was sent and its
// answer never came.
type Writes struct {
	Done     bool `json:"done,omitzero"`
	Possible bool `json:"possible,omitzero"`
}

func (w *Writes) add(other Writes) { *w = Writes{w.Done || other.Done, w.Possible || other.Possible} }

type writesKey struct{}

// WithWrites returns the context for a tool that a step calls, whose own steps then add to writes.
func WithWrites(ctx context.Context, writes *Writes) context.Context {
	return context.WithValue(ctx, writesKey{}, writes)
}

func (r *Run) reportWrites(ctx context.Context) {
	if outer, ok := ctx.Value(writesKey{}).(*Writes); ok && !r.plan.owner.ReadOnly {
		for i := range r.outcomes {
			outer.add(r.outcomes[i].Writes)
		}
	}
}

// Explain adds to a failure of the call which steps had written by then, so that its caller knows
// what trying again would repeat.
func (r *Run) Explain(err error) error {
	if r.plan.owner.ReadOnly {
		return err
	}
	var done, possible []string
	for i, s := range r.plan.steps {
		out := &r.outcomes[i]
		if out.Writes.Done {
			done = append(done, s.name+out.share())
		}
		if out.Writes.Possible && out.state != succeeded {
			possible = append(possible, s.name)
		}
	}
	if done != nil {
		err = fmt.Errorf("%w\nAlready written, and not undone: %s", err, strings.Join(done, ", "))
	}
	if possible != nil {
		err = fmt.Errorf("%w\nSent but not answered, so perhaps written: %s", err, strings.Join(possible, ", "))
	}
	return err
}

// share says how much of a for_each that did not succeed had written.
func (o *Outcome) share() string {
	if o.state == succeeded || o.elements == nil {
		return ""
	}
	count := 0
	for i := range o.elements {
		if o.elements[i].Writes.Done {
			count++
		}
	}
	return fmt.Sprintf(" (%d of %d elements)", count, len(o.elements))
}
