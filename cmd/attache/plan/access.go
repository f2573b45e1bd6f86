package plan

import (
	"context"
	"fmt"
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

// Grant is the use of a component, by a caller who also holds the scopes.
type Grant struct {
	Component
	Scopes []string `json:"scopes,omitempty"`
}

// Component names one tool, resource or prompt.
type Component struct {
	Tool     string `json:"tool,omitempty"`
	Resource string `json:"resource,omitempty"`
	Prompt   string `json:"prompt,omitempty"`
}

func nameOf(c *compose.Component) Component {
	return [...]Component{{Tool: c.Name}, {Resource: c.URI}, {Resource: c.URI}, {Prompt: c.Name}}[c.Kind]
}

func (c Component) String() string {
	switch {
	case c.Resource != "":
		return "resource " + c.Resource
	case c.Prompt != "":
		return "prompt " + c.Prompt
	}
	return c.Tool
}

func (g Grant) String() string {
	if len(g.Scopes) == 0 {
		return g.Component.String()
	}
	return fmt.Sprintf("%s (with scope %s)", g.Component, strings.Join(g.Scopes, " "))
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

// grants returns the scopes that the persona would still need, for each component that the filters show it.
func (p persona) grants(ctx context.Context, s *side) (map[Component][]string, error) {
	caller := p.caller(s)
	if caller == nil {
		return nil, nil
	}
	caller.Scopes = s.Endpoint.Auth.WithImplied(caller.Scopes)
	grants := map[Component][]string{}
	for _, kind := range compose.Kinds {
		listing, err := s.Server.List(ctx, s.NewCall(caller), kind)
		if err != nil {
			return nil, fmt.Errorf("listing %s as %s: %w", s.Tree.Root.Pos.File, p.label, err)
		}
		for _, c := range listing.Components {
			lacks := slices.DeleteFunc(slices.Clone(c.Scopes), func(scope string) bool { return slices.Contains(caller.Scopes, scope) })
			if len(lacks) == 0 || !p.scopesKnown {
				grants[nameOf(c)] = lacks
			}
		}
	}
	return grants, nil
}

// beyond returns the grants of a that some token could use there, but not under b.
func beyond(a, b map[Component][]string) (grants []Grant) {
	for c, needed := range a {
		if scopes, granted := b[c]; !granted || !(&compose.Caller{Scopes: needed}).Holds(scopes) {
			grants = append(grants, Grant{c, needed})
		}
	}
	slices.SortFunc(grants, func(a, b Grant) int { return strings.Compare(a.Component.String(), b.Component.String()) })
	return grants
}

func without(grants, reported []Grant) []Grant {
	seen := map[Component]bool{}
	for _, grant := range reported {
		seen[grant.Component] = true
	}
	return slices.DeleteFunc(slices.Clone(grants), func(grant Grant) bool { return seen[grant.Component] })
}
