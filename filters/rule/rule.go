package rule

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/script"
	"github.com/attache-mcp/attache/internal/config"
)

// Rule is one entry of a server's filters, with what compiling it needs.
type Rule struct {
	Env     *compose.Env
	Scripts *script.Pool
	// Outline is the server that the entry filters.
	Outline *compose.Outline
	Kind    string
	Pos     config.Pos
	Shared  Settings
	// ID tells the entry from every other in the tree. It is equal across replicas and reloads, so
	// the keys of its state begin with it.
	ID string

	// argumentsRead is the paths into the arguments that its expressions read.
	argumentsRead [][]string
}

// Behavior is what one kind of filter does. Each function may be nil, runs only on what the selectors
// select, and must be safe for concurrent use. It refuses with a *Violation, which the warn mode
// turns into a warning. Any other error means that it cannot decide, which refuses in either mode.
type Behavior struct {
	// Ops are the operations that the filter covers, and so the kinds of component.
	Ops []compose.Op

	// Hides returns a test that says why the caller may not know of a component, or "" if they may.
	// It returns nil for a caller who may know of them all.
	Hides func(*compose.Caller) func(*compose.Component) string
	// Allows names the rule that lets a caller know of a component which Hides does not hide.
	Allows func(*compose.Caller, *compose.Component) string
	// List returns some of the components of one list, in the order in which to show them.
	List func(context.Context, *compose.Caller, []*compose.Component) ([]*compose.Component, error)
	// Admit runs before a request of any method.
	Admit func(ctx context.Context, caller *compose.Caller, method string) error

	// Stages run on each request for a component. Send runs only once an earlier stage has.
	compose.Stages

	// AppliesWhenUnsure runs the stages, with Use.Unsure set, where an error in when would refuse.
	AppliesWhenUnsure bool
	// Nested and Labels are as in compose.Filter.
	Nested bool
	Labels func(context.Context, *compose.Caller) (compose.Labels, error)
	// Tools is as in compose.Filter.
	Tools []compose.Entry
	// Unselected, where set, is a second filter, to which the mode and the selectors do not apply.
	Unselected *compose.Filter
}

// Using is the operations that use a component. A completion only describes one.
var Using = []compose.Op{compose.OpCall, compose.OpRead, compose.OpGet}

// Violation is a filter's verdict that a request breaks its rule.
type Violation struct {
	Reason string
	Kind   compose.RefusalKind
	Scopes []string
}

func (v *Violation) Error() string { return v.Reason }

// Violatef returns a Violation that the caller is told of.
func Violatef(format string, args ...any) error {
	return &Violation{Reason: fmt.Sprintf(format, args...)}
}

// Short writes a duration as a file would: 1m, not 1m0s.
func Short(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

// Warns reports whether the filter is in the warn mode.
func (r *Rule) Warns() bool { return r.Shared.Mode.Value == "warn" }

// Errorf reports a load error.
func (r *Rule) Errorf(pos config.Pos, format string, args ...any) {
	r.Env.Problems.Errorf(pos, "%s", r.Env.Tree.Secrets.Hide(fmt.Sprintf(format, args...)))
}

// Refuse returns the refusal of a request for a violation, whatever the mode.
func (r *Rule) Refuse(v *Violation) error {
	return &compose.Refusal{
		Kind: v.Kind, Server: r.Env.Name(), Filter: r.Kind, Rule: r.Shared.Name.Value, Reason: v.Reason, Scopes: v.Scopes,
	}
}
