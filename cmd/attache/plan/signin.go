package plan

import (
	"slices"
	"strings"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/processor/signin"
)

// signIn returns a fact for each scope that a grant gives to each selector, and one for the other keys.
func (s *side) signIn() []fact {
	settings := s.Endpoint.SignIn()
	if settings == nil {
		return nil
	}
	rest := *settings
	rest.Grants = nil
	facts := []fact{newFact("", "endpoint.auth.sign_in", permits, rest)}
	for _, grant := range settings.Grants {
		selectors := grant.Principals
		if len(selectors) == 0 {
			selectors = []config.Principal{nil}
		}
		for _, selector := range selectors {
			who := traits{}
			for _, field := range selector {
				who[field.Key.Value] = []string{strings.Join(config.Values(field.Value), " or ")}
			}
			for _, scope := range grant.Scopes {
				facts = append(facts, newFact("", "the grant of "+scope.Value+" to "+who.user().label, permits, selector))
			}
		}
	}
	return facts
}

// granted returns a user for each value of each grant's selectors.
func (s *side) granted() (all []traits) {
	if settings := s.Endpoint.SignIn(); settings != nil {
		for _, grant := range settings.Grants {
			for _, selector := range grant.Principals {
				all = append(all, variants(selector)...)
			}
		}
	}
	return all
}

// users returns the personas who sign in. A scope is not among a user's traits, since only a grant gives one.
func users(before, after *side, selected []traits) []persona {
	if before.Endpoint.SignIn() == nil && after.Endpoint.SignIn() == nil {
		return nil
	}
	all := slices.DeleteFunc(slices.Concat(before.granted(), after.granted(), selected), func(t traits) bool { return t["scope"] != nil })
	return combinations(all, traits.user)
}

// user is someone of whom the provider says these things.
func (t traits) user() persona {
	return persona{label: t.label("any user who signs in", "users with "), scopesKnown: true, caller: func(s *side) *compose.Caller {
		caller := &compose.Caller{}
		if s.Endpoint.SignIn() != nil {
			caller = signin.Caller(s.Endpoint, strings.Join(t["sub"], ""), t.claims())
		} else if s.Endpoint.Auth != nil {
			return nil
		}
		caller.Peer = strings.Join(t["peer"], "")
		return caller
	}}
}
