package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/requests"
)

func compareEgress(before, after *side) (changes []Change) {
	for _, fresh := range missing(after.reach(), before.reach()) {
		changes = append(changes, Change{fresh.server, "may now " + fresh.what, !before.covers(fresh)})
	}
	for _, old := range missing(before.reach(), after.reach()) {
		changes = append(changes, Change{old.server, "may no longer " + old.what, false})
	}
	for _, server := range after.servers() {
		if old := before.server(after.label(server)); old != nil && old.Egress != nil && server.Egress != nil {
			changes = append(changes, compareAllowedRequests(after.label(server), old.Egress, server.Egress)...)
		}
	}
	return append(changes, compareFacts(before.egressKeys(), after.egressKeys())...)
}

// compareAllowedRequests counts each new entry as opening, even one that an old entry covers.
func compareAllowedRequests(server string, before, after *config.Egress) (changes []Change) {
	switch was, is := requests.Limited(before), requests.Limited(after); {
	case was && !is:
		return []Change{{server, "may now send any method and path", true}}
	case is && !was:
		return []Change{{server, "may no longer send any method and path", false}}
	}
	old, fresh := requests.Rules(before), requests.Rules(after)
	for _, rule := range fresh {
		if !slices.Contains(old, rule) {
			changes = append(changes, Change{server, "may now send " + rule.String(), true})
		}
	}
	for _, rule := range old {
		if !slices.Contains(fresh, rule) {
			changes = append(changes, Change{server, "may no longer send " + rule.String(), false})
		}
	}
	return changes
}

func (s *side) egressKeys() (facts []fact) {
	for _, server := range s.servers() {
		facts = append(facts, otherKeys(s.label(server), "egress.", server.Egress)...)
	}
	return facts
}

// reach is everything outside attache that each server may touch. A host's digest is its entry.
func (s *side) reach() (facts []fact) {
	for _, server := range s.servers() {
		add := func(digest, what string) {
			facts = append(facts, fact{server: s.label(server), digest: digest, what: what})
		}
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
	entry, server := config.RulesOf(host.digest), s.server(host.server)
	return server != nil && len(entry) > 0 && entry[0].CoveredBy(server.Egress.Rules())
}
