package plan

import (
	"slices"

	"github.com/attache-mcp/attache/filters"
	"github.com/attache-mcp/attache/filters/rule"
	"github.com/attache-mcp/attache/internal/config"
)

// compareUnseen covers what no list shows: whatever a remote source has besides its locked tools, and
// the tools that steps call. In a file with either, a change to who is shown what counts as opening,
// unless it only takes entries from an allow list or adds them to a deny list.
func compareUnseen(before, after *side) (changes []Change) {
	unseen := after.hasUnseen()
	if !unseen && len(after.filters()) == 0 {
		return nil
	}
	old, fresh := before.callers(), after.callers()
	if unseen {
		old, fresh = append(old, before.selection(after)...), append(fresh, after.selection(before)...)
	}
	gone := slices.DeleteFunc(missing(old, fresh), func(f fact) bool { return f.effect == permits })
	added := slices.DeleteFunc(missing(fresh, old), func(f fact) bool { return f.effect == restricts })
	for _, f := range slices.Concat(gone, added) {
		if change := (Change{f.server, "a change to " + f.what + " may open what no list shows", true}); !slices.Contains(changes, change) {
			changes = append(changes, change)
		}
	}
	return changes
}

func (s *side) hasUnseen() bool {
	return s.Tree.Root.Any(func(server *config.Server) bool {
		return server.HasRemoteSource() || slices.ContainsFunc(server.Reaches(), func(reach config.Reach) bool { return reach.Tool.IsSet() })
	})
}

// callers is who may come in, with what a filter could read of them.
func (s *side) callers() (facts []fact) {
	if s.Endpoint.Auth != nil {
		facts = append(facts, newFact("", "endpoint.auth", restricts))
	}
	for _, token := range s.staticTokens() {
		facts = append(facts, newFact("", "the static token of "+token.Sub.Value, permits, token.Scopes, token.Claims))
	}
	return facts
}

// selection is all that decides who is shown what, in the servers that the other file has too.
func (s *side) selection(other *side) (facts []fact) {
	for _, server := range s.servers() {
		label := s.label(server)
		if twin := other.server(label); twin != nil {
			facts = append(facts, serverSelection(label, server, twin)...)
			facts = append(facts, s.filterSelection(server)...)
		}
		for _, mount := range server.Mounts {
			if other.server(s.label(mount.Server)) != nil {
				facts = append(facts, mountSelection(label, mount)...)
			}
		}
	}
	return facts
}

// each returns a fact for each entry of a list.
func each[T any](server, what string, effect effect, entries []T) (facts []fact) {
	for _, entry := range entries {
		facts = append(facts, newFact(server, what, effect, effect, entry))
	}
	return facts
}

func serverSelection(label string, server, twin *config.Server) []fact {
	facts := each(label, "scope", restricts, server.Scope)
	if server.Status.Value == config.StatusDraft {
		facts = append(facts, newFact(label, "status", restricts))
	}
	kept := map[string]bool{}
	for _, tool := range twin.Tools {
		kept[tool.Name.Value] = true
	}
	for _, tool := range server.Tools {
		if kept[tool.Name.Value] {
			facts = append(facts, each(label, "the scope of "+tool.Name.Value, restricts, tool.Scope)...)
		}
	}
	return facts
}

func mountSelection(parent string, mount *config.Mount) []fact {
	label := mount.Server.Name.Value
	facts := slices.Concat(
		[]fact{newFact(label, "the mount's place or prefix", either, parent, mount.Prefix, mount.Separator, mount.PrefixWhen, mount.URIFormat)},
		each(label, "the mount's scope", restricts, mount.Scope),
		each(label, "only", permits, mount.Only),
		each(label, "except", restricts, mount.Except),
	)
	if mount.Only != nil {
		facts = append(facts, newFact(label, "only", restricts))
	}
	for _, entry := range mount.Override {
		what, override := "override."+entry.Key.Value, entry.Value
		facts = append(facts, each(label, what, restricts, override.Scope)...)
		if override.Name.IsSet() || override.Annotations.IsSet() {
			facts = append(facts, newFact(label, what, either, override.Name, override.Annotations))
		}
	}
	return facts
}

func (s *side) filterSelection(server *config.Server) (facts []fact) {
	for _, entry := range server.Filters {
		shared, own := filters.Decode(entry, s.Problems)
		info := rule.Describe(own)
		if !info.OnlyHides {
			continue
		}
		whole := filterFact(s.label(server), entry, shared, info)
		facts = append(facts, whole)
		// Each entry is bound to its filter, so that moving it to another is a change.
		for _, allowed := range info.Allows {
			facts = append(facts, newFact(whole.server, whole.what, permits, whole.digest, "allow", allowed))
		}
		for _, denied := range info.Denies {
			facts = append(facts, newFact(whole.server, whole.what, restricts, whole.digest, "deny", denied))
		}
	}
	return facts
}
