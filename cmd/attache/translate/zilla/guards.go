package zilla

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/cmd/attache/translate/foreign"
	"github.com/attache-mcp/attache/internal/native"
)

// useGuard makes the guard that an entry's key names the one that vouches for callers.
func (t *translator) useGuard(entry foreign.Value) { t.useGuardNamed(entry, entry.Key()) }

func (t *translator) useGuardNamed(reference foreign.Value, name string) {
	guard := t.top.Get("guards").Get(name).Strict()
	switch {
	case name == t.guard:
		return
	case !guard.IsSet():
		reference.Errorf("%s cannot be honoured: the file has no guards.%s", reference.Path(), name)
		return
	case t.guard != "":
		reference.Errorf("%s cannot be honoured: %s already guards the endpoint, and one guard's roles must not pass for another's", reference.Path(), t.guard)
		return
	}
	t.guard, t.used[guard.Path()] = name, true
	if kind := guard.Get("type").Text(); kind != "jwt" {
		guard.Refuse(fmt.Sprintf("attache takes guards of type jwt, and its type is %q", kind))
		return
	}
	options := guard.Get("options")
	options.Get("challenge").Omit("an expired token gets 401")
	options.Get("attributes").Omit("templates and rules read principal.claims")
	issuer := options.Get("issuer").Required()
	t.endpoint().In(guard.Pos(), "auth").Set("jwt", native.Map(guard.Pos()).
		Set("issuer", text(issuer)).Set("audience", text(options.Get("audience").Required())).
		Set("jwks", keySet(options.Get("keys"), issuer)).
		Set("scope_claim", text(options.Get("roles"))).Set("subject_claim", text(options.Get("identity"))).Node)
}

// Zilla also takes a key's numbers in padded standard base64, which is no JWK.
var toBase64URL = strings.NewReplacer("+", "-", "/", "_", "=", "")

func keySet(keys, issuer foreign.Value) *yaml.Node {
	if !keys.IsSet() {
		return native.Text(issuer.Pos(), env.Plain(strings.TrimSuffix(issuer.Text(), "/"))+"/.well-known/jwks.json")
	}
	if !keys.IsList() {
		return text(keys)
	}
	set := native.Map(keys.Pos())
	for _, from := range keys.Items() {
		key := native.Map(from.Pos())
		for _, member := range from.Entries() {
			value := member.Text()
			if slices.Contains([]string{"n", "e", "x", "y"}, member.Key()) {
				value = toBase64URL.Replace(value)
			}
			key.Set(member.Key(), native.Text(member.Pos(), env.Plain(value)))
		}
		set.Append("keys", key.Node)
	}
	return set.Node
}

// require adds a route's roles to the scopes of a component or a server.
func (t *translator) require(target native.Mapping, guarded foreign.Value) {
	for _, roles := range guarded.Entries() {
		t.useGuard(roles)
		for _, role := range roles.Items() {
			addScope(target, native.Text(role.Pos(), env.Plain(role.Text())))
		}
	}
}

// guardsMore reports whether a route asks for a guard or a role that another does not.
func guardsMore(route, other foreign.Value) bool {
	return slices.ContainsFunc(route.Get("guarded").Entries(), func(roles foreign.Value) bool {
		return !slices.Contains(keys(other.Get("guarded")), roles.Key()) || slices.ContainsFunc(roles.Texts(), func(role string) bool {
			return !slices.Contains(other.Get("guarded").Get(roles.Key()).Texts(), role)
		})
	})
}

func addScope(target native.Mapping, scope *yaml.Node) {
	if held := target.Get("scope"); held == nil || !slices.ContainsFunc(held.Content, func(n *yaml.Node) bool { return n.Value == scope.Value }) {
		target.Append("scope", scope)
	}
}

func expectBearer(pattern foreign.Value) {
	if pattern.IsSet() && !strings.EqualFold(pattern.Text(), "Bearer {credentials}") {
		pattern.Refuse(`attache takes tokens only as "Bearer {credentials}"`)
	}
}

// A header whose token or identity is absent is left off.
var fromCaller = strings.NewReplacer("{credentials}", "${?principal.token}", "{identity}", "${?principal.sub}")

// credentials reads the headers that a binding adds to its requests on the caller's behalf.
func (t *translator) credentials(server native.Mapping, authorization foreign.Value) {
	for _, guard := range authorization.Strict().Entries() {
		t.useGuard(guard)
		set := func(name string, pattern foreign.Value) {
			value := native.Text(pattern.Pos(), fromCaller.Replace(env.Literal(pattern.Text())))
			server.In(guard.Pos(), "credentials").In(guard.Pos(), "headers").Set(name, value)
		}
		credentials := guard.Get("credentials").Required()
		if !credentials.IsMap() {
			set("authorization", credentials)
			continue
		}
		for _, header := range credentials.Get("headers").Entries() {
			set(header.Key(), header)
		}
	}
}
