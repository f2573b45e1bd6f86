package cache

import (
	"cmp"
	"slices"

	"github.com/tidwall/match"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
)

// check reports settings that would have no effect, and sharing that would give one caller another's result.
func (c *cache) check(s *Settings) {
	if c.Warns() {
		c.Errorf(c.Shared.Mode.Pos, "mode has no effect here: a cache refuses nothing")
	}
	declared := slices.Concat(c.Outline.Declared[compose.Tool], c.Outline.Declared[compose.Resource], c.Outline.Declared[compose.Template])
	selected := compose.Where(declared, c.Selector(ops))
	for _, component := range selected {
		if at := slices.Index(config.Values(c.Shared.Tools), component.Name); at >= 0 && !keeps(component) {
			c.Env.Problems.Warnf(c.Shared.Tools[at].Pos, "%q is never cached: %s", component.Name, whyNotKept(component))
		}
	}
	if !c.shared {
		return
	}
	const advice = "leave it out with tools or servers, or cache for each caller"
	for _, component := range selected {
		if why := cmp.Or(component.PerCaller, c.Outline.PerCaller[component.Origin]); why != "" && keeps(component) {
			c.Errorf(s.Shared.Pos, "shared: the result of %s %q can depend on the caller, since %s: %s", component.Kind, component.Name, why, advice)
			return
		}
	}
	// What an upstream lists is not known yet. If a pattern that fits something declared also fits one
	// of those, key keeps it for each caller.
	fitsDeclared := func(pattern config.Text) bool {
		return slices.ContainsFunc(declared, func(c *compose.Component) bool { return match.Match(c.Name, pattern.Value) })
	}
	if c.Shared.Tools != nil && !slices.ContainsFunc(c.Shared.Tools, func(pattern config.Text) bool { return !fitsDeclared(pattern) }) {
		return
	}
	servers := c.Subtrees(c.Shared.Servers)
	c.Env.Server.Walk(func(server *config.Server) {
		name := server.Name.Value
		if why := c.Outline.PerCaller[name]; why != "" && server.HasRemoteSource() && (c.Shared.Servers == nil || servers[name]) {
			c.Errorf(s.Shared.Pos, "shared: the results of server %q can depend on the caller, since %s: %s", name, why, advice)
		}
	})
}

func whyNotKept(component *compose.Component) string {
	switch {
	case component.Indirect:
		return "other filters have a part in its steps; cache the tools that it calls"
	case component.Task:
		return "it runs as a task"
	}
	return "it lacks annotations: {readOnlyHint: true}"
}
