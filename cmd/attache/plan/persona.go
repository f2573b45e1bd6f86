package plan

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/filters"
	"github.com/attache-mcp/attache/filters/rule"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// maxPaired bounds the selectors that are also tried two at a time, and maxVariants the callers
// that one selector with lists of values stands for.
const maxPaired, maxVariants = 40, 256

// persona is a kind of caller that the files tell apart.
type persona struct {
	label string
	// within labels the broader personas that it belongs to, which come before it.
	within []string
	// caller returns one such caller, or nil where the file would not let them in at all.
	caller func(*side) *compose.Caller
	// scopesKnown is set where they hold exactly the caller's scopes, and cannot ask for more.
	scopesKnown bool
}

// traits is the values that a caller has for the fields of a selector.
type traits map[string][]string

func personas(before, after *side) []persona {
	var all []persona
	if before.Endpoint.Auth == nil || after.Endpoint.Auth == nil {
		all = append(all, persona{label: "anyone", scopesKnown: true, caller: func(s *side) *compose.Caller {
			if s.Endpoint.Auth != nil {
				return nil
			}
			return &compose.Caller{}
		}})
	}
	selected := slices.Concat(before.selected(), after.selected())
	all = slices.Concat(all, combinations(selected, traits.holder), users(before, after, selected))
	for _, s := range []*side{before, after} {
		for _, token := range s.staticTokens() {
			all = append(all, tokenPersona(token.Sub.Value))
		}
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(all, func(p persona) bool {
		defer func() { seen[p.label] = true }()
		return seen[p.label]
	})
}

// combinations returns the persona of no traits, of each of those selected, and of each pair.
func combinations(selected []traits, personaOf func(traits) persona) (all []persona) {
	add := func(t traits, broader ...traits) {
		p := personaOf(t)
		p.within = []string{"anyone"}
		for _, b := range broader {
			p.within = append(p.within, personaOf(b).label)
		}
		all = append(all, p)
	}
	add(traits{})
	for _, one := range selected {
		add(one, traits{})
	}
	// The first rule that matches decides, so a caller who matches two can fare unlike either.
	paired := selected[:min(len(selected), maxPaired)]
	for i, first := range paired {
		for _, second := range paired[:i] {
			if both := first.and(second); both != nil {
				add(both, traits{}, first, second)
			}
		}
	}
	return all
}

func (s *side) staticTokens() []*config.StaticToken {
	if s.Endpoint.Auth == nil {
		return nil
	}
	return s.Endpoint.Auth.Tokens
}

func tokenPersona(subject string) persona {
	return persona{label: "the static token of " + subject, within: []string{"anyone"}, scopesKnown: true, caller: func(s *side) *compose.Caller {
		if s.Endpoint.Auth == nil {
			return &compose.Caller{}
		}
		for _, token := range s.staticTokens() {
			if token.Sub.Value == subject {
				return &compose.Caller{Subject: subject, Scopes: config.Values(token.Scopes), Claims: token.Claims.JSON()}
			}
		}
		return nil
	}}
}

// selected returns a caller for each value of each selector that bears on a list.
func (s *side) selected() (all []traits) {
	for _, server := range s.servers() {
		for _, entry := range server.Filters {
			shared, own := filters.Decode(entry, s.Problems)
			for _, selector := range slices.Concat(shared.Principals, rule.Describe(own).Principals) {
				all = append(all, variants(selector)...)
			}
		}
	}
	return all
}

func variants(selector rule.Principal) []traits {
	all := []traits{{}}
	for _, field := range selector {
		var longer []traits
		for _, partial := range all {
			for _, value := range field.Value {
				longer = append(longer, partial.and(traits{field.Key.Value: {value.Value}}))
			}
		}
		all = longer[:min(len(longer), maxVariants)]
	}
	return all
}

// and returns a caller with the traits of both, or nil where nobody could have them.
func (t traits) and(other traits) traits {
	both := maps.Clone(t)
	for field, values := range other {
		both[field] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(both[field], values))))
	}
	if len(both["sub"]) > 1 || len(both["peer"]) > 1 {
		return nil
	}
	return both
}

func (t traits) label(none, prefix string) string {
	if len(t) == 0 {
		return none
	}
	var parts []string
	for _, field := range slices.Sorted(maps.Keys(t)) {
		parts = append(parts, field+" "+strings.Join(t[field], " and "))
	}
	return prefix + strings.Join(parts, ", ")
}

func (t traits) claims() jsontext.Value {
	var claims rawjson.Object
	for field, values := range t {
		if len(values) == 1 {
			claims = claims.With(field, rawjson.String(values[0]))
		} else {
			claims = claims.With(field, rawjson.Strings(values))
		}
	}
	return claims.JSON()
}

// holder is someone whose JWT says these things.
func (t traits) holder() persona {
	return persona{label: t.label("any caller with a JWT", "callers with "), caller: func(s *side) *compose.Caller {
		caller := &compose.Caller{Peer: strings.Join(t["peer"], "")}
		switch auth := s.Endpoint.Auth; {
		case auth == nil:
			return caller
		case len(auth.JWT) == 0:
			return nil
		}
		caller.Subject, caller.Scopes, caller.Claims = strings.Join(t["sub"], ""), t["scope"], t.claims()
		return caller
	}}
}
