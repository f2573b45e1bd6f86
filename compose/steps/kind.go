package steps

import (
	"context"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/template"
)

// Settings is the keys of one kind of step: a config.Kind whose place is InStep or InWork. It
// should also be a config.Reacher, and a config.Checked if it has checks.
type Settings interface {
	// Compile compiles the step, whose templates see scope, and reports to planner.Env.Problems.
	Compile(ctx context.Context, planner *Planner, scope template.Scope) Action
	// BodyOnly reports whether the body is all that other steps can read of it.
	BodyOnly() bool
}

// Action is what a step does. It is safe for concurrent use.
type Action interface {
	// Do sets out.Body, and out.Response if there is more to read. It sets out.Writes even if it fails.
	Do(ctx context.Context, in Input, out *Outcome) error
}

// Input is one use of an Action.
type Input struct {
	// Name is the step's, or that of one element of its for_each.
	Name string
	Vars *template.Vars
	// Group is set for an element of a for_each whose Action is a Grouper.
	Group *compose.Group
	// TextOnly says that the body is only passed on, as text.
	TextOnly bool
	// Repeating, where set, is to be told how many responses have come before each further one.
	Repeating func(responses int)
}

// Grouper is an Action that calls a tool.
type Grouper interface {
	Action
	// Group returns the calls that a step's elements will make, for the workflow's request.
	Group(workflow *compose.Request, step string, elements []Input) *compose.Group
}

// Timed is an Action that has a timeout, and perhaps retries or several responses, of its own.
type Timed interface {
	// Timeout returns how long its slowest single attempt may take.
	Timeout() time.Duration
	// CheckBudget warns of retries that cannot begin within the whole call's timeout.
	CheckBudget(budget time.Duration)
	// Repeats reports whether it may call Input.Repeating.
	Repeats() bool
}
