package identity

import (
	"cmp"
	"slices"
	"strings"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// openIDScopes belong to no API, so they take no scope_prefix.
var openIDScopes = []string{"openid", "profile", "email", "address", "phone"}

// scopes returns what a client with no token should ask for. Clients go to the first issuer.
func (r Resource) scopes() []string {
	return requestable(r.issuer(func(*config.JWT) bool { return true }), r.published())
}

// stepUpScopes adds the scopes that a caller has to those that they need, since many clients ask
// for exactly these, and would otherwise trade one scope for another without end.
func (r Resource) stepUpScopes(caller *compose.Caller, needed []string) []string {
	// Its other scopes may come from roles, which an issuer would refuse to be asked for.
	held := slices.DeleteFunc(r.published(), func(scope string) bool { return !slices.Contains(caller.Scopes, scope) })
	issuedBy := cmp.Or(rawjson.Text(caller.Claims, "iss"), caller.Issuer) // which differ under sign_in
	issuer := r.issuer(func(issuer *config.JWT) bool { return issuer.Issuer.Value == issuedBy })
	return requestable(issuer, slices.Concat(needed, held, compose.GrantedScopes(caller.Claims)))
}

func (r Resource) published() (names []string) {
	for _, scope := range r.Outline.Scopes {
		names = append(names, scope.Name)
	}
	// A token has only what its client asks for, and a filter may select by a scope that no tool needs.
	if signIn := r.Endpoint.SignIn(); signIn != nil {
		for _, grant := range signIn.Grants {
			names = append(names, config.Values(grant.Scopes)...)
		}
	}
	return names
}

// issuer returns the first that is wanted, or else one with no settings.
func (r Resource) issuer(wanted func(*config.JWT) bool) *config.JWT {
	if auth := r.Endpoint.Auth; auth != nil {
		if at := slices.IndexFunc(auth.JWT, wanted); at >= 0 {
			return auth.JWT[at]
		}
	}
	return &config.JWT{}
}

// requestable returns scopes as an issuer wants them asked for. It leaves out offline_access, which
// concerns the client and not the resource.
func requestable(issuer *config.JWT, scopes []string) (names []string) {
	if issuer.RequestScopes != nil {
		return config.Values(issuer.RequestScopes)
	}
	for _, scope := range scopes {
		if scope == "offline_access" {
			continue
		}
		if !slices.Contains(openIDScopes, scope) && !strings.Contains(scope, "/") {
			scope = issuer.ScopePrefix.Value + scope
		}
		if !slices.Contains(names, scope) {
			names = append(names, scope)
		}
	}
	return names
}
