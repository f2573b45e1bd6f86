package rule

import (
	"slices"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
)

// Principals is a compiled list of principal selectors.
type Principals = compose.Principals

// Principals compiles a list of selectors, and reports each field that no caller can have.
func (r *Rule) Principals(list []Principal) Principals {
	for _, entry := range slices.Concat(list...) {
		r.needIdentity(entry.Key.Pos, entry.Key.Value)
		if len(entry.Value) == 0 {
			r.Errorf(entry.Key.Pos, "%q has no value, so it would match nobody", entry.Key.Value)
		}
	}
	return compose.NewPrincipals(list)
}

// needIdentity reports a part of the caller's identity that this endpoint never learns.
func (r *Rule) needIdentity(pos config.Pos, part string) {
	endpoint := r.Env.Tree.Endpoint
	switch {
	case part != "peer" && endpoint.Auth == nil:
		r.Errorf(pos, "no caller can have %q: without endpoint.auth, callers present no token", part)
	case part == "peer" && (endpoint.TLS == nil || !endpoint.TLS.ClientCA.IsSet()):
		// Only a warning, since the file cannot tell whether it will be served inside a mesh.
		r.Env.Problems.Warnf(pos, `without endpoint.tls.client_ca, a caller has a "peer" only where a mesh provides mutual TLS`)
	}
}
