package resources

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/match"

	"github.com/attache-mcp/attache/compose/credentials"
	"github.com/attache-mcp/attache/compose/credentials/account"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/requests"
)

// Allowance is what the ToolServers of some namespaces may do.
type Allowance struct {
	Namespaces   []string `json:"namespaces"`
	Prefixes     []string `json:"prefixes"`
	Hosts        []string `json:"hosts"`
	AllowPrivate bool     `json:"allowPrivate"`
	CallerToken  bool     `json:"callerToken"`
	Accounts     bool     `json:"accounts"`
}

func matchesAny(globs []string, text string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool { return match.Match(text, glob) })
}

// allowanceOf returns the first that names a namespace, or nil.
func (g *Gateway) allowanceOf(namespace string) *Allowance {
	for _, allowance := range g.Spec.Tenants {
		if matchesAny(allowance.Namespaces, namespace) {
			return allowance.in(namespace)
		}
	}
	return nil
}

// in returns a copy with {namespace} filled in.
func (a Allowance) in(namespace string) *Allowance {
	fill := func(texts []string) (filled []string) {
		for _, text := range texts {
			filled = append(filled, strings.ReplaceAll(text, "{namespace}", namespace))
		}
		return filled
	}
	a.Prefixes, a.Hosts = fill(a.Prefixes), fill(a.Hosts)
	if a.Prefixes == nil {
		a.Prefixes = []string{namespace}
	}
	return &a
}

func (g *Gateway) checkAllowances() (faults Faults) {
	for i, allowance := range g.Spec.Tenants {
		for j, host := range allowance.in("namespace").Hosts {
			if config.RulesOf(host) == nil {
				faults = append(faults, Fault{Place: fmt.Sprintf("spec.tenants[%d].hosts[%d]", i, j), Message: "expected host, host:port, host:*, *.suffix or *"})
			}
		}
	}
	return faults
}

// ownPrefix has no _, which is the separator, so that no name under one prefix is also under another.
var ownPrefix = regexp.MustCompile(`^[A-Za-z0-9-]+$`)

func (a *Allowance) checkName(mount *config.Mount, namespace string, problems *config.Problems) {
	switch prefix := mount.Prefix; {
	case !ownPrefix.MatchString(prefix.Value):
		problems.Errorf(mount.Pos, "prefix: expected letters, digits and -, found %q", prefix.Value)
	case !matchesAny(a.Prefixes, prefix.Value):
		problems.Errorf(prefix.Pos, "the prefix %q is not this namespace's to take; the gateway allows it %s", prefix.Value, config.OrList(a.Prefixes))
	case mount.Server.Name.Value != serverName(namespace, prefix.Value):
		problems.Errorf(prefix.Pos, "write the prefix as plain text")
	}
}

// maxHosts bounds Envoy's routes, which grow with the hosts times the requests.
const maxHosts = 100

func (a *Allowance) checkEgress(egress *config.Egress, ownPorts []int, problems *config.Problems) {
	if egress == nil {
		return
	}
	private, hosts := egress.AllowPrivate, map[string]bool{}
	if private.Value && !a.AllowPrivate {
		problems.Errorf(private.Pos, "private addresses, which a Service has too, need allowPrivate in the gateway's entry for this namespace")
	}
	for _, rule := range egress.Rules() {
		switch entry := rule.Entry; {
		case !rule.CoveredBy(config.RulesOf(a.Hosts...)):
			problems.Errorf(entry.Pos, "%s is not among the hosts that the gateway allows this namespace: [%s]", entry.Value, strings.Join(a.Hosts, ", "))
		case private.Value && (rule.Ports == nil || slices.ContainsFunc(rule.Ports, func(port int) bool { return slices.Contains(ownPorts, port) })):
			// A team can make its own names resolve to the pod's loopback, where Envoy and the processor trust whoever connects.
			problems.Errorf(entry.Pos, "with allow_private, a host needs a port, and not one that the gateway's pods use: %v", ownPorts)
		}
	}
	for _, rule := range requests.Rules(egress) {
		hosts[fmt.Sprint(rule.Host, " ", rule.Port)] = true
	}
	if max(len(egress.Hosts), len(hosts)) > maxHosts {
		problems.Errorf(egress.Pos, "a ToolServer can name at most %d hosts", maxHosts)
	}
}

// checkCredentials guards what is the callers' own.
func (a *Allowance) checkCredentials(server *config.Server, callerToken []config.Pos, problems *config.Problems) {
	for _, pos := range callerToken {
		if !a.CallerToken {
			problems.Errorf(pos, "this sends out the caller's token, which opens every team's tools; it needs callerToken in the gateway's entry for this namespace")
		}
	}
	given := cmp.Or(config.Find[*credentials.Settings](server.Credentials), &credentials.Settings{})
	if asks := config.Find[*account.Settings](given.Sources); asks != nil && !a.Accounts {
		problems.Errorf(asks.Pos, "this asks callers for their own credentials, on the gateway's pages; it needs accounts in the gateway's entry for this namespace")
	}
}
