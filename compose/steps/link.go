package steps

import (
	"slices"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
)

// Link checks the tools that steps call, once Self has them all.
func (p *Planner) Link() {
	if len(p.callers) == 0 {
		return
	}
	outline, known := p.Self().Outline(), map[string]bool{}
	var tools, owners []string
	for _, tool := range outline.Declared[compose.Tool] {
		tools, known[tool.Name] = append(tools, tool.Name), true
	}
	// A step cannot call the tools of an outer server, so any cycle lies within this one.
	callerAt := map[string]int{}
	for i, plan := range p.callers {
		owners = append(owners, plan.owner.Name)
		if plan.owner.IsTool {
			callerAt[plan.owner.Name] = i
		}
	}
	calls, places := make([][]int, len(p.callers)), make([][]config.Pos, len(p.callers))
	for i, plan := range p.callers {
		for _, name := range plan.calls {
			if !known[name.Value] && !outline.Open[compose.Tool] {
				p.Env.Problems.Errorf(name.Pos, "%q is not a tool of this server or of one that it mounts%s", name.Value, config.Suggest(name.Value, tools))
			}
			if callee, ok := callerAt[name.Value]; ok {
				calls[i], places[i] = append(calls[i], callee), append(places[i], name.Pos)
			}
		}
	}
	if _, cycle := sortTasks(calls); cycle != nil {
		place := places[cycle[0]][slices.Index(calls[cycle[0]], cycle[1%len(cycle)])]
		p.Env.Problems.Errorf(place, "tools call each other in a cycle: %s", describeCycle(owners, cycle))
	}
}
