package compose

import (
	"cmp"
	"context"

	"github.com/go-json-experiment/json/jsontext"
)

// Op is what a request does to a component.
type Op uint8

// The operations, each named as its hook events are.
const (
	OpCall Op = iota
	OpRead
	OpGet
	OpComplete
)

func (o Op) String() string { return [...]string{"call", "read", "get", "complete"}[o] }

// Method is the operation's MCP method.
func (o Op) Method() string {
	return [...]string{"tools/call", "resources/read", "prompts/get", "completion/complete"}[o]
}

// Request is one operation on its way in to a component. A handler never changes the one it is
// given: it passes on a copy.
type Request struct {
	*Call
	Client Client
	Op     Op
	// Kind and Key name the component, or the URI to read, as the server at this depth knows it.
	Kind Kind
	Key  string
	// Args is a JSON object: a tool's or prompt's arguments, and otherwise empty.
	Args jsontext.Value
	// Params is the client's params as sent, for a completion's argument and for members that only
	// an upstream understands. It is nil in a call made by a step.
	Params jsontext.Value
	// Path is empty in the client's own request. In a call made by a step it names the steps that
	// led there, each followed by a slash, and is the same in every round.
	Path string
	// Group is set in a call made by an element of a for_each, and Previewed where Group.Preview only looks at one.
	Group     *Group
	Previewed bool

	// entry is the component as the request first named it, which is how the audit log names it.
	entry *Component
	// method stands in for Op's in the record of a request that is none of the operations.
	method  string
	inspect func(*Component) error
	// entered is the hops that the request has come in through, innermost first. Those of a call
	// made by a step are followed by its workflow's.
	entered []Hop
}

// Entry returns the component as the request first named it, or nil if none was found.
func (r *Request) Entry() *Component { return r.entry }

// Method returns the request's MCP method.
func (r *Request) Method() string { return cmp.Or(r.method, r.Op.Method()) }

// Labels is what a caller has been exposed to, as flow filters track it.
type Labels struct{ Tainted, Sensitive bool }

// Labels returns the caller's labels under every flow filter of the servers entered so far.
func (r *Request) Labels(ctx context.Context) (Labels, error) {
	var all Labels
	for _, hop := range r.entered {
		for i := range hop.filters {
			read := hop.filters[i].Labels
			if read == nil {
				continue
			}
			labels, err := read(ctx, r.Caller)
			if err != nil {
				return Labels{}, err
			}
			all = Labels{all.Tainted || labels.Tainted, all.Sensitive || labels.Sensitive}
		}
	}
	return all, nil
}
