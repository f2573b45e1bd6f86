package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/attache-mcp/attache/filters"
	"github.com/attache-mcp/attache/filters/rule"
	"github.com/attache-mcp/attache/internal/config"
)

func compareRules(before, after *side) []Change {
	changes := compareFacts(slices.Concat(before.guards(), before.settings()), slices.Concat(after.guards(), after.settings()))
	for _, server := range reordered(before.filters(), after.filters()) {
		changes = append(changes, Change{server, "filters reordered", true})
	}
	for _, key := range missing(after.upstreamAuth(), before.upstreamAuth()) {
		changes = append(changes, Change{key.server, "new or changed " + key.what, true})
	}
	for _, issuer := range missing(after.issuers(), before.issuers()) {
		changes = append(changes, Change{"", issuer.what + " accepted", before.Endpoint.Auth != nil})
	}
	for _, issuer := range missing(before.issuers(), after.issuers()) {
		changes = append(changes, Change{"", issuer.what + " no longer accepted", false})
	}
	return slices.Concat(changes, compareRequests(before, after), compareUse(before, after), compareToolsets(before, after), compareUnseen(before, after))
}

// reordered returns the servers whose filters, of those in both files, come in another order.
func reordered(before, after []fact) (servers []string) {
	order := func(facts, others []fact) map[string]string {
		digests := map[string]string{}
		for _, f := range missing(facts, missing(facts, others)) {
			digests[f.server] += f.digest
		}
		return digests
	}
	old, fresh := order(before, after), order(after, before)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(fresh)), func(server string) bool { return old[server] == fresh[server] })
}

// upstreamAuth is each server's credentials and certificates. With others, the same tools may do more.
func (s *side) upstreamAuth() (facts []fact) {
	for _, server := range s.servers() {
		if server.Credentials != nil {
			facts = append(facts, newFact(s.label(server), "credentials", permits, server.Credentials))
		}
		if egress := server.Egress; egress != nil && egress.TLS != nil {
			facts = append(facts, newFact(s.label(server), "certificates in egress.tls", permits, egress.TLS.CA, egress.TLS.Cert, egress.TLS.MinVersion))
		}
	}
	return facts
}

// filters leaves out those that only hide and have no condition, whose effect lists show.
func (s *side) filters() (facts []fact) {
	for _, server := range s.servers() {
		for _, entry := range server.Filters {
			shared, own := filters.Decode(entry, s.Problems)
			if info := rule.Describe(own); !info.OnlyHides || shared.When.IsSet() {
				f := filterFact(s.label(server), entry, shared, info)
				f.digest = digest(f.digest, info.Allows, info.Denies)
				facts = append(facts, f)
			}
		}
	}
	return facts
}

func filterFact(server string, entry *config.Filter, shared rule.Settings, info rule.Info) fact {
	what, effect := entry.Kind.Value+" filter", restricts
	if shared.Name.IsSet() {
		what += fmt.Sprintf(" %q", shared.Name.Value)
	}
	if info.Rewrites {
		effect = either
	}
	if info.Rest != nil {
		return newFact(server, what, effect, shared, info.Rest)
	}
	return newFact(server, what, effect, entry.Settings, info.File)
}

// guards are the filters, the tools that lockfiles hide, the fixed arguments and the check of client certificates.
func (s *side) guards() []fact {
	facts := append(s.filters(), s.lockedOut...)
	for _, server := range s.servers() {
		for _, mount := range server.Mounts {
			for _, override := range mount.Override {
				if fixed := override.Value.Arguments; fixed.IsSet() {
					facts = append(facts, newFact(s.label(mount.Server), "fixed arguments of "+override.Key.Value, either, fixed))
				}
			}
		}
	}
	if tls := s.Endpoint.TLS; tls != nil && tls.ClientCA.IsSet() {
		facts = append(facts, newFact("", "client certificate check", restricts, tls.ClientCA))
	}
	return facts
}

func (s *side) issuers() (facts []fact) {
	if s.Endpoint.Auth == nil {
		return nil
	}
	for _, issuer := range s.Endpoint.Auth.JWT {
		keys := issuer.JWKS.URL
		switch {
		case issuer.Discovers():
			keys = "discovered"
		case !issuer.HasKeys():
			keys = "replaced by introspection"
		case keys == "":
			keys = fmt.Sprintf("%.8s", config.Fingerprint(issuer.JWKS.Keys))
		}
		what := fmt.Sprintf("tokens from %s for %s (keys %s)", issuer.Issuer.Value, strings.Join(config.Values(issuer.Audience), ", "), keys)
		facts = append(facts, newFact("", what, permits, issuer))
	}
	return facts
}
