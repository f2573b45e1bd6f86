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

// fact is something that holds in a file. The same fact has the same server and digest in both.
type fact struct {
	server, digest, what string
}

// missing returns the facts of a that b lacks.
func missing(a, b []fact) []fact {
	held := map[fact]bool{}
	for _, f := range b {
		held[fact{server: f.server, digest: f.digest}] = true
	}
	return slices.DeleteFunc(slices.Clone(a), func(f fact) bool { return held[fact{server: f.server, digest: f.digest}] })
}

// compareRules cannot know whether a changed rule allows more or less, so any change to one counts as opening.
func compareRules(before, after *side) (changes []Change) {
	gone, added := missing(before.guards(), after.guards()), missing(after.guards(), before.guards())
	for _, old := range gone {
		verb := Removed
		if at := slices.IndexFunc(added, func(f fact) bool { return f.server == old.server && f.what == old.what }); at >= 0 {
			verb, added = Changed, slices.Delete(added, at, at+1)
		}
		changes = append(changes, Change{old.server, old.what + " " + verb, true})
	}
	for _, fresh := range added {
		changes = append(changes, Change{fresh.server, fresh.what + " " + Added, false})
	}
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
	return changes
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
			facts = append(facts, fact{s.label(server), config.Fingerprint(server.Credentials), "credentials"})
		}
		if egress := server.Egress; egress != nil && egress.TLS != nil {
			facts = append(facts, fact{s.label(server), config.Fingerprint(egress.TLS.CA.Data, egress.TLS.Cert.Data), "certificates in egress.tls"})
		}
	}
	return facts
}

// filters leaves out those whose effect the plan shows exactly: one that keeps a lockfile, and one
// that only hides and has no condition.
func (s *side) filters() (facts []fact) {
	for _, server := range s.servers() {
		for _, entry := range server.Filters {
			shared, own := filters.Decode(entry, s.Problems)
			what := entry.Kind.Value + " filter"
			if shared.Name.IsSet() {
				what += fmt.Sprintf(" %q", shared.Name.Value)
			}
			if info := rule.Describe(own); !info.Lockfile.IsSet() && (!info.OnlyHides || shared.When.IsSet()) {
				facts = append(facts, fact{s.label(server), config.Fingerprint(entry.Kind, entry.Settings, info.File), what})
			}
		}
	}
	return facts
}

// guards are the filters, the fixed arguments and the check of client certificates.
func (s *side) guards() []fact {
	facts := s.filters()
	for _, server := range s.servers() {
		for _, mount := range server.Mounts {
			for _, override := range mount.Override {
				if fixed := override.Value.Arguments; fixed.IsSet() {
					facts = append(facts, fact{s.label(mount.Server), config.Fingerprint(override.Key, fixed), "fixed arguments of " + override.Key.Value})
				}
			}
		}
	}
	if tls := s.Endpoint.TLS; tls != nil && tls.ClientCA.IsSet() {
		facts = append(facts, fact{"", config.Fingerprint(tls.ClientCA.Data), "client certificate check"})
	}
	return facts
}

func (s *side) issuers() (facts []fact) {
	if s.Endpoint.Auth == nil {
		return nil
	}
	for _, issuer := range s.Endpoint.Auth.JWT {
		keys := issuer.JWKS.URL
		if issuer.Discovers() {
			keys = "discovered"
		} else if keys == "" {
			keys = fmt.Sprintf("%.8s", config.Fingerprint(issuer.JWKS.Keys))
		}
		what := fmt.Sprintf("tokens from %s for %s (keys %s)", issuer.Issuer.Value, strings.Join(config.Values(issuer.Audience), ", "), keys)
		facts = append(facts, fact{"", config.Fingerprint(what, issuer.ScopeClaim, issuer.SubjectClaim, issuer.CA.Data), what})
	}
	return facts
}

func compareEgress(before, after *side) (changes []Change) {
	for _, fresh := range missing(after.reach(), before.reach()) {
		changes = append(changes, Change{fresh.server, "may now " + fresh.what, !before.covers(fresh)})
	}
	for _, old := range missing(before.reach(), after.reach()) {
		changes = append(changes, Change{old.server, "may no longer " + old.what, false})
	}
	return changes
}

// reach is everything outside attache that each server may touch. A host's digest is its entry.
func (s *side) reach() (facts []fact) {
	for _, server := range s.servers() {
		add := func(digest, what string) { facts = append(facts, fact{s.label(server), digest, what}) }
		for _, reach := range server.Reaches() {
			if reach.Command != nil {
				what := reach.String() + ", which Envoy does not confine"
				add(what, what)
			}
		}
		egress := server.Egress
		if egress == nil {
			continue
		}
		for _, host := range egress.Hosts {
			add(strings.ToLower(host.Value), "reach "+host.Value)
		}
		if egress.AllowPrivate.Value {
			add("allow private", "reach private addresses")
		}
		for _, route := range egress.ConnectTo {
			what := fmt.Sprintf("reach %s in place of %s", route.Value.Value, route.Key.Value)
			add(what, what)
		}
	}
	return facts
}

// covers reports whether a host's entry allows nothing that the server's other entries did not.
func (s *side) covers(host fact) bool {
	entry := (&config.Egress{Hosts: []config.Text{{Value: host.digest}}}).Rules()
	for _, server := range s.servers() {
		if s.label(server) != host.server || len(entry) == 0 {
			continue
		}
		ports := entry[0].Ports
		if ports == nil {
			ports = []int{0} // which only a rule for any port matches
		}
		return !slices.ContainsFunc(ports, func(port int) bool {
			return !slices.ContainsFunc(server.Egress.Rules(), func(rule config.EgressRule) bool { return rule.Matches(entry[0].Host, port) })
		})
	}
	return false
}
