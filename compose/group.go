package compose

import (
	"context"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/rawjson"
)

// Group is the calls that a for_each makes of one tool, in one round. It lets a Gate ask about them all at once.
type Group struct {
	// Workflow is the request whose Step has the for_each, and Server is where it finds Tool.
	Workflow   *Request
	Server     Server
	Step, Tool string
	// Arguments returns each element's, under the element's name as a step.
	Arguments func(context.Context) rawjson.Object

	shared sync.Map
}

// CallTool is Request.CallTool for one element.
func (g *Group) CallTool(ctx context.Context, element string, args jsontext.Value) (*Result, error) {
	r := g.Workflow.stepRequest(element, g.Tool, args)
	r.Group = g
	return invokeStep(ctx, g.Server, r)
}

// Request returns one that stands for the whole group, to ask and to remember with.
func (g *Group) Request() *Request { return g.Workflow.stepRequest(g.Step, g.Tool, nil) }

// Once runs do for the first element that comes with a key, and gives every element its result.
func Once[T any](g *Group, key string, do func() T) T {
	first, _ := g.shared.LoadOrStore(key, sync.OnceValue(do))
	result, _ := first.(func() T)
	return result()
}

// Preview returns the elements' calls as they would reach a filter's Gate, without those that the
// filter does not apply to or another refuses. It sends and records nothing.
func (g *Group) Preview(ctx context.Context, filter *Filter) (uses []*Use) {
	for _, element := range g.Arguments(ctx) {
		p := &pipeline{request: *g.Workflow.stepRequest(element.Key, g.Tool, element.Value)}
		p.request.Previewed = true
		if p.resolve(ctx, g.Server) != nil || p.prepareArguments(ctx, &p.request, p.route.Component) != nil || p.filterInbound(ctx) != nil {
			continue
		}
		at := slices.IndexFunc(p.uses, func(u Use) bool { return u.Filter.ID == filter.ID })
		if at < 0 {
			continue
		}
		u := &p.uses[at]
		u.Args = p.request.Args
		if err := filter.Gate(ctx, u); err == nil && u.Applied {
			uses = append(uses, u)
		}
	}
	return uses
}
