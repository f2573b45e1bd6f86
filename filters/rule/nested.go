package rule

import (
	"context"
	"slices"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/mount"
)

// judgeNested returns a Judge that refuses a mounted workflow's call of what the filter would keep
// from a list, since that call is resolved below the filter. Then it runs the kind's own.
func (f *filter) judgeNested(own compose.Stage) compose.Stage {
	return func(ctx context.Context, u *compose.Use) error {
		if u.Nested {
			shown, err := f.visible(ctx, u.Request.Call, []*compose.Component{u.Component})
			if err != nil {
				return err
			}
			if len(shown) == 0 {
				return Violatef("this caller may not use %s", u.Component.Name)
			}
		}
		if own == nil {
			return nil
		}
		return own(ctx, u)
	}
}

// warnOfNestedCalls reports a mounted workflow that reaches a tool past the filter, unless the file
// has said whether it should.
func (f *filter) warnOfNestedCalls() {
	if f.Shared.Nested.IsSet() || f.Nested || !slices.Contains(f.Ops, compose.OpCall) {
		return
	}
	declared := f.Outline.Declared[compose.Tool]
	for _, step := range mount.MountedSteps(f.Env.Server) {
		tool := &compose.Component{Name: step.Tool, Origin: step.Server}
		if at := slices.IndexFunc(declared, func(c *compose.Component) bool { return c.Name == step.Tool }); at >= 0 {
			tool = declared[at]
		}
		if f.selects(tool) {
			f.Env.Problems.Warnf(f.Pos, "the mounted workflow %q calls %q without passing this %s: set nested: true so that it does, or nested: false if that is meant",
				step.Workflow, step.Tool, f.Kind)
			return
		}
	}
}
