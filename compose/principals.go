package compose

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// Principals is a compiled list of principal selectors. An empty one matches everyone.
type Principals [][]principalField

type principalField func(*Caller) bool

// NewPrincipals compiles a list of selectors.
func NewPrincipals(list []config.Principal) Principals {
	var compiled Principals
	for _, selector := range list {
		var fields []principalField
		for _, entry := range selector {
			fields = append(fields, newPrincipalField(entry.Key.Value, config.Values(entry.Value)))
		}
		compiled = append(compiled, fields)
	}
	return compiled
}

// Match reports whether any selector matches the caller.
func (p Principals) Match(caller *Caller) bool {
	for _, fields := range p {
		if !slices.ContainsFunc(fields, func(matches principalField) bool { return !matches(caller) }) {
			return true
		}
	}
	return len(p) == 0
}

func newPrincipalField(name string, wanted []string) principalField {
	switch name {
	case "sub":
		return func(caller *Caller) bool { return matchesIdentity(caller.Subject, wanted) }
	case "peer":
		return func(caller *Caller) bool { return matchesIdentity(caller.Peer, wanted) }
	case "scope":
		return func(caller *Caller) bool {
			return slices.ContainsFunc(wanted, func(scope string) bool { return slices.Contains(caller.Scopes, scope) })
		}
	}
	paths := [][]string{{name}}
	if name == "role" {
		paths = append(paths, []string{"roles"})
	} else if strings.Contains(name, ".") {
		paths = append(paths, strings.Split(name, "."))
	}
	return func(caller *Caller) bool {
		return slices.ContainsFunc(paths, func(path []string) bool { return claimHolds(rawjson.Get(caller.Claims, path...), wanted) })
	}
}

func matchesIdentity(identity string, wanted []string) bool {
	return identity != "" && slices.ContainsFunc(wanted, func(want string) bool {
		prefix, starred := strings.CutSuffix(want, "*")
		return identity == want || starred && strings.HasPrefix(identity, prefix)
	})
}

// claimHolds reports whether a claim is one of the wanted values, or a list with one in it.
func claimHolds(claim jsontext.Value, wanted []string) bool {
	switch claim.Kind() {
	case '"':
		return slices.Contains(wanted, rawjson.Text(claim))
	case '0', 't', 'f':
		return slices.Contains(wanted, string(claim))
	}
	for _, element := range rawjson.Elements(claim) {
		if claimHolds(element, wanted) {
			return true
		}
	}
	return false
}
