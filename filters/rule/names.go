package rule

import (
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/match"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/mount"
	"github.com/attache-mcp/attache/internal/config"
)

// Selector returns the test that the tools, kinds, servers and annotations selectors make of a component.
func (r *Rule) Selector(ops []compose.Op) func(*compose.Component) bool {
	kinds := r.Kinds(ops)
	tools, servers := r.Globs(r.Shared.Tools, kinds), r.Subtrees(r.Shared.Servers)
	return func(component *compose.Component) bool {
		return kinds[component.Kind] &&
			(r.Shared.Tools == nil || tools.Match(component.Name)) &&
			(r.Shared.Servers == nil || servers[component.Origin]) &&
			(r.Shared.Annotations == nil || component.HasHints(r.Shared.Annotations))
	}
}

// Kinds is a set of kinds of component.
type Kinds [len(compose.Kinds)]bool

// Kinds returns the kinds of component that the operations reach and the kinds selector leaves.
func (r *Rule) Kinds(ops []compose.Op) Kinds {
	words := []string{compose.OpCall: "tools", compose.OpRead: "resources", compose.OpGet: "prompts"}
	var covered []string
	for _, op := range ops {
		if op != compose.OpComplete {
			covered = append(covered, words[op])
		}
	}
	selected := covered
	if r.Shared.Kinds != nil && covered != nil {
		selected = config.Values(r.Shared.Kinds)
		for _, kind := range r.Shared.Kinds {
			if !slices.Contains(covered, kind.Value) {
				r.Errorf(kind.Pos, "this filter covers only %s", strings.Join(covered, " and "))
			}
		}
	}
	has := func(op compose.Op) bool { return slices.Contains(selected, words[op]) }
	return Kinds{
		compose.Tool: has(compose.OpCall), compose.Prompt: has(compose.OpGet),
		compose.Resource: has(compose.OpRead), compose.Template: has(compose.OpRead),
	}
}

// Globs is a list of names and patterns. The zero value matches nothing.
type Globs struct {
	// known holds the verdict on every name known at load, so that a list costs a look-up for each.
	known    map[string]bool
	patterns []string
}

// Globs compiles a list of names and patterns, and reports each that can match no component of the kinds.
func (r *Rule) Globs(list []config.Text, kinds Kinds) Globs {
	declared, open := map[string]bool{}, false
	var nouns []string
	for _, kind := range compose.Kinds {
		if !kinds[kind] {
			continue
		}
		open = open || r.Outline.Open[kind]
		for _, component := range r.Outline.Declared[kind] {
			declared[component.Name] = false
		}
		if kind != compose.Template {
			nouns = append(nouns, kind.String())
		}
	}
	spaces := mount.Namespaces(r.Env.Server)
	for _, space := range spaces {
		// A workflow can call a tool that its mount leaves out of the list.
		if space.Remote == nil && kinds[compose.Tool] && r.Shared.Nested.Value {
			declared[space.Start] = false
		}
	}
	names := slices.Sorted(maps.Keys(declared))
	globs := Globs{known: declared}
	for _, entry := range list {
		mayList := func(space mount.Namespace) bool { return space.MayList(entry.Value) }
		found := open && slices.ContainsFunc(spaces, mayList) || entry.Value == "*"
		for _, name := range names {
			if match.Match(name, entry.Value) {
				globs.known[name], found = true, true
			}
		}
		if !found {
			report := r.Errorf
			if match.IsPattern(entry.Value) && r.Shared.UnmatchedGlobs.Value == "warn" {
				report = r.Env.Problems.Warnf
			}
			report(entry.Pos, "%q matches no %s that server %q lists%s",
				entry.Value, strings.Join(nouns, " or "), r.Env.Name(), config.Suggest(entry.Value, names))
		}
		if match.IsPattern(entry.Value) {
			globs.patterns = append(globs.patterns, entry.Value)
		} else {
			globs.known[entry.Value] = true
		}
	}
	return globs
}

// Match reports whether any entry matches the name.
func (g Globs) Match(name string) bool {
	if matches, ok := g.known[name]; ok {
		return matches
	}
	return slices.ContainsFunc(g.patterns, func(pattern string) bool { return match.Match(name, pattern) })
}

// Grants is Match for a list that gives access.
func (g Globs) Grants(component *compose.Component) bool {
	if !component.Unlisted {
		return g.Match(component.Name)
	}
	return g.known[component.Name] || slices.ContainsFunc(g.patterns, func(pattern string) bool {
		return component.GrantableBy(pattern) && match.Match(component.Name, pattern)
	})
}

// Servers returns the set of the named servers, and reports each that is not this one or below it.
func (r *Rule) Servers(list []config.Text) map[string]bool {
	set := map[string]bool{}
	for _, entry := range list {
		if known := r.Outline.Servers; !slices.Contains(known, entry.Value) {
			r.Errorf(entry.Pos, "%q is not a server here: expected one of %s%s",
				entry.Value, strings.Join(known, ", "), config.Suggest(entry.Value, known))
		}
		set[entry.Value] = true
	}
	return set
}

// Subtrees is Servers together with every server that they mount.
func (r *Rule) Subtrees(list []config.Text) map[string]bool {
	set := r.Servers(list)
	r.Env.Server.Walk(func(server *config.Server) {
		for _, mount := range server.Mounts {
			if set[server.Name.Value] {
				set[mount.Server.Name.Value] = true
			}
		}
	})
	return set
}
