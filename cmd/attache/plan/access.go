package plan

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/attache-mcp/attache/compose"
)

// Access is what changes for one kind of caller.
type Access struct {
	Who   string  `json:"who"`
	Gains []Grant `json:"gains"`
	Loses []Grant `json:"loses"`
}

// Grant is the use of a tool, by a caller who also holds the scopes.
type Grant struct {
	Tool   string   `json:"tool"`
	Scopes []string `json:"scopes,omitempty"`
}

func (g Grant) String() string {
	if len(g.Scopes) == 0 {
		return g.Tool
	}
	return fmt.Sprintf("%s (with scope %s)", g.Tool, strings.Join(g.Scopes, " "))
}

// compareAccess lists both files as each persona, through their real filters. A persona is
// reported only for what sets it apart from the broader ones that it belongs to.
func compareAccess(ctx context.Context, before, after *side) (all []Access, err error) {
	found := map[string]Access{}
	for _, who := range personas(before, after) {
		old, err := who.grants(ctx, before)
		if err != nil {
			return nil, err
		}
		fresh, err := who.grants(ctx, after)
		if err != nil {
			return nil, err
		}
		access := Access{who.label, beyond(fresh, old), beyond(old, fresh)}
		found[who.label] = access
		for _, broader := range who.within {
			access.Gains, access.Loses = without(access.Gains, found[broader].Gains), without(access.Loses, found[broader].Loses)
		}
		if len(access.Gains)+len(access.Loses) > 0 {
			all = append(all, access)
		}
	}
	return all, nil
}

// grants returns the scopes that the persona would still need, for each tool that the filters show it.
func (p persona) grants(ctx context.Context, s *side) (map[string][]string, error) {
	caller := p.caller(s)
	if caller == nil {
		return nil, nil
	}
	listing, err := s.Server.List(ctx, s.NewCall(caller), compose.Tool)
	if err != nil {
		return nil, fmt.Errorf("listing %s as %s: %w", s.Tree.Root.Pos.File, p.label, err)
	}
	grants := map[string][]string{}
	for _, tool := range listing.Components {
		lacks := slices.DeleteFunc(slices.Clone(tool.Scopes), func(scope string) bool { return slices.Contains(caller.Scopes, scope) })
		if len(lacks) == 0 || !p.scopesKnown {
			grants[tool.Name] = lacks
		}
	}
	return grants, nil
}

// beyond returns the grants of a that some token could use there, but not under b.
func beyond(a, b map[string][]string) (grants []Grant) {
	for _, tool := range slices.Sorted(maps.Keys(a)) {
		if scopes, granted := b[tool]; !granted || !(&compose.Caller{Scopes: a[tool]}).Holds(scopes) {
			grants = append(grants, Grant{tool, a[tool]})
		}
	}
	return grants
}

func without(grants, reported []Grant) []Grant {
	tools := map[string]bool{}
	for _, grant := range reported {
		tools[grant.Tool] = true
	}
	return slices.DeleteFunc(slices.Clone(grants), func(grant Grant) bool { return tools[grant.Tool] })
}
