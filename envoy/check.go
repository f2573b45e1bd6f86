package envoy

import (
	"regexp"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/attache-mcp/attache/internal/config"
)

// Check reports what a tool file asks for that an Envoy of this version cannot do.
func Check(tree *config.Tree, version Version, problems *config.Problems) {
	if version.Before(GuardsAddresses) {
		RefuseNewerEgress(tree, "Envoy "+version.String(), "Envoy "+GuardsAddresses.String(), problems)
	}
	checkTags(tree.Endpoint.Stats.Tags, problems)
	seen := map[string]bool{}
	for _, issuer := range Issuers(tree) {
		// Envoy picks the keys by the token's issuer alone, so a second entry would never be tried.
		if issuer.Issuer.IsSet() && seen[issuer.Issuer.Value] {
			problems.Errorf(issuer.Issuer.Pos, "this issuer is listed twice; give one entry a list of audiences")
		}
		seen[issuer.Issuer.Value] = true
	}
}

// RefuseNewerEgress reports the egress rules that need GuardsAddresses. had and needed name the
// releases as the user chooses them, which in a mesh is the mesh's.
func RefuseNewerEgress(tree *config.Tree, had, needed string, problems *config.Problems) {
	tree.WalkEgress(func(server *config.Server) {
		rules := server.Egress
		if rules == nil {
			return
		}
		if len(rules.Hosts) > 0 && !rules.AllowPrivate.Value {
			problems.Errorf(rules.Pos, "%s cannot keep server %q from private addresses; use %s or later, or accept them with allow_private: true",
				had, server.Name.Value, needed)
		}
		if rules.Proxy.IsSet() {
			problems.Errorf(rules.Proxy.Pos, "%s cannot send requests through egress.proxy; use %s or later", had, needed)
		}
	})
}

// CheckPrintable reports what stands in the way of printing the configuration for a tool file
// that was loaded offline: values that are missing, and secrets that would be spelled out.
func CheckPrintable(tree *config.Tree, problems *config.Problems) {
	needed := []config.Text{tree.Endpoint.Path, tree.Endpoint.PublicURL}
	for _, tag := range tree.Endpoint.Stats.Tags {
		needed = append(needed, tag.Value)
	}
	if signIn := tree.Endpoint.SignIn(); signIn != nil {
		// The public half of each key is printed, for Envoy to verify attache's own tokens.
		needed = append(append(needed, signIn.Issuer), tree.Endpoint.State.Key...)
	}
	var files []config.File
	for _, issuer := range Issuers(tree) {
		keys := issuer.JWKS
		files = append(files, issuer.CA)
		needed = append(append(needed, issuer.Issuer, config.Text{Value: keys.URL, Pos: keys.Pos}), issuer.Audience...)
		if gjson.GetBytes(keys.Keys, "keys.#(k)").Exists() || gjson.GetBytes(keys.Keys, "keys.#(d)").Exists() {
			problems.Errorf(keys.Pos, "these keys include a shared or private one, which would be printed; give only public keys, or a URL")
		}
	}
	if issuer := tree.Endpoint.Auth.Introspected(); issuer != nil {
		needed, files = append(needed, issuer.Introspection.URL), append(files, issuer.CA)
	}
	if listener := tree.Endpoint.TLS; listener != nil {
		files = append(files, listener.Cert, listener.Key, listener.ClientCA)
	}
	tree.WalkEgress(func(server *config.Server) {
		if rules := server.Egress; rules != nil {
			needed = append(append(needed, server.Name, rules.ProxyAddress()), rules.Hosts...)
			needed = append(append(needed, rules.Requests...), rules.Declared...)
			for _, entry := range rules.ConnectTo {
				needed = append(needed, entry.Key, entry.Value)
			}
			if rules.TLS != nil {
				files = append(files, rules.TLS.CA, rules.TLS.Cert, rules.TLS.Key)
			}
		}
	})
	for _, file := range files {
		needed = append(needed, config.Text{Value: file.Path, Pos: file.Pos})
	}
	for _, text := range needed {
		if tree.Unresolved(text.Value) {
			problems.Errorf(text.Pos, "Envoy's configuration needs this value; set it as it will be set for attache serve")
		}
	}
}

var tagName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]*$`)

func checkTags(tags config.Map[config.Text], problems *config.Problems) {
	for _, tag := range tags {
		switch name := tag.Key.Value; {
		case !tagName.MatchString(name):
			problems.Errorf(tag.Key.Pos, "tag %q must be a letter followed by letters, digits and _", name)
		case slices.Contains(reservedTags, name):
			problems.Errorf(tag.Key.Pos, "tag %q is one that attache's stats already have; choose another name", name)
		case tag.Value.IsSet() && tag.Value.Value == "":
			problems.Errorf(tag.Value.Pos, "tag %q needs a value", name)
		}
	}
}
