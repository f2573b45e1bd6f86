package rule

import (
	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/config"
)

// filter is a kind's behavior under a rule's mode and selectors.
type filter struct {
	*Rule
	Behavior
	compiled compose.Filter

	hidesFromLists bool
	selects        func(*compose.Component) bool
	principals     Principals
	when           *template.Condition
}

// Filter applies the rule's name, mode and selectors to a kind's behavior.
func (r *Rule) Filter(behavior Behavior) compose.Filter {
	f := &filter{Rule: r, Behavior: behavior}
	f.compileSelectors()

	f.compiled = compose.Filter{
		Server: r.Env.Name(), Kind: r.Kind, Rule: r.Shared.Name.Value, ID: r.ID, Tools: f.Tools,
		Selects: f.selectsRequest, Nested: r.Shared.Nested.Or(f.Nested), Labels: f.Labels, WholeList: f.List != nil && !r.Warns(),
	}
	if f.Admit != nil {
		f.compiled.Admit = f.admit
	}
	// A list has no arguments and takes no warning, so there the verdict waits for the request.
	f.hidesFromLists = f.Hides != nil && !r.Warns() && (f.when == nil || !needsRequest(f.when.Reads()))
	if f.Hides != nil && !f.hidesFromLists {
		f.Judge = f.judgeHidden(f.Judge)
	}
	if f.hidesFromLists {
		f.compiled.Explain = f.explain
	}
	if f.hidesFromLists || f.List != nil {
		f.compiled.Visible = f.visible
		if f.compiled.Nested {
			f.Judge = f.judgeNested(f.Judge)
		}
	}
	f.warnOfNestedCalls()
	f.compiled.Stages = f.requestStages()
	return f.compiled
}

func (f *filter) compileSelectors() {
	shared := f.Shared
	f.principals = f.Principals(shared.Principals)

	roots := BeforeCall
	switch {
	case f.Admit != nil:
		roots = onRequest
	case f.List != nil:
		roots = onList
	case f.After != nil && f.Before == nil && f.Judge == nil && f.Gate == nil && f.Around == nil && f.Hides == nil:
		roots = AfterCall
	}
	f.when = f.Condition(shared.When, roots)

	for key, list := range map[string][]config.Text{"tools": shared.Tools, "kinds": shared.Kinds, "servers": shared.Servers} {
		switch {
		case list != nil && len(list) == 0:
			f.Errorf(f.Pos, "%s is empty, so the filter would apply to nothing: leave it out to apply to everything", key)
		case list != nil && f.Admit != nil:
			f.Errorf(list[0].Pos, "%s cannot select here: the filter runs before the request has named anything", key)
		}
	}
	if f.Ops == nil && (shared.Annotations != nil || shared.Nested.IsSet()) {
		f.Errorf(f.Pos, "annotations and nested have no effect here: the filter runs before the request has named anything")
	}
	if f.Ops != nil {
		f.selects = f.Selector(f.Ops)
	}
}
