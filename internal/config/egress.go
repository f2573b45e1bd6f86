package config

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// EgressRule is one entry of egress.hosts.
type EgressRule struct {
	// Entry is the entry as the file gives it.
	Entry Text
	// Host is a lower-case name, an IP address without brackets, "*.suffix" or "*".
	Host string
	// Ports is nil where any port is allowed.
	Ports []int
}

// Rules returns the valid entries of hosts. A nil Egress has none.
func (e *Egress) Rules() []EgressRule {
	if e == nil {
		return nil
	}
	var rules []EgressRule
	for _, entry := range e.Hosts {
		if rule, err := parseEgressRule(entry); err == nil {
			rules = append(rules, rule)
		}
	}
	return rules
}

// Allows reports whether hosts lists a URL's host and port. It is for load-time checks: where an
// entry is faulty or its env value is missing, what it would allow is unknown, and Allows is true.
func (e *Egress) Allows(target *url.URL) bool {
	if e == nil {
		return false
	}
	port, _ := strconv.Atoi(PortOf(target))
	return slices.ContainsFunc(e.Hosts, func(entry Text) bool {
		rule, err := parseEgressRule(entry)
		return err != nil || rule.Matches(target.Hostname(), port)
	})
}

var impliedPorts = map[string]string{"http": "80", "https": "443"}

// PortOf returns the port that a URL names, or else the one that its scheme implies, if any.
func PortOf(u *url.URL) string { return cmp.Or(u.Port(), impliedPorts[u.Scheme]) }

// ServerForIssuer returns the egress rules for one host:port of an issuer's. The operator chose it, so it may be private.
func ServerForIssuer(name string, host Text, ca File) *Server {
	rules := &Egress{Hosts: []Text{host}, AllowPrivate: Bool{Value: true}}
	if ca.IsSet() {
		rules.TLS = &EgressTLS{CA: ca}
	}
	return &Server{Name: Text{Value: name}, Egress: rules}
}

// Matches reports whether the rule covers a host, given without brackets, and a port.
func (r EgressRule) Matches(host string, port int) bool {
	if r.Ports != nil && !slices.Contains(r.Ports, port) {
		return false
	}
	host = canonicalHost(host)
	if suffix, wild := strings.CutPrefix(r.Host, "*"); wild {
		return len(host) > len(suffix) && strings.HasSuffix(host, suffix)
	}
	return host == r.Host
}

func canonicalHost(host string) string {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.String()
	}
	return strings.ToLower(host)
}

// maxHostName has room for a last dot. Envoy would refuse its whole configuration over a much longer name.
const maxHostName = 254

var hostName = regexp.MustCompile(`^[a-z0-9_]([a-z0-9_-]*[a-z0-9_])?(\.[a-z0-9_]([a-z0-9_-]*[a-z0-9_])?)*\.?$`)

func isHost(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && address.Zone() == "" || hostName.MatchString(strings.ToLower(host))
}

func parseEgressRule(entry Text) (EgressRule, error) {
	if strings.Contains(entry.Value, "/") {
		return EgressRule{}, errors.New("expected a host with no scheme, path or address range")
	}
	rule := EgressRule{Entry: entry}
	host, port, err := net.SplitHostPort(entry.Value)
	switch {
	case entry.Value == "*":
		host = "*"
	case err != nil:
		host, rule.Ports = entry.Value, []int{80, 443}
		if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
			host = host[1 : len(host)-1]
		}
	case port != "*":
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return rule, errors.New("expected a port from 1 to 65535, or *")
		}
		rule.Ports = []int{int(number)}
	}
	if len(host) > maxHostName {
		return rule, errors.New("expected a name that DNS can hold, of at most 253 characters")
	}
	rule.Host = canonicalHost(host)
	if suffix, wild := strings.CutPrefix(rule.Host, "*."); host != "*" && !isHost(host) && (!wild || !hostName.MatchString(suffix)) {
		return rule, errors.New("expected host, host:port, host:*, *.suffix or *, in ASCII")
	}
	return rule, nil
}

var sharedAddressSpace = netip.MustParsePrefix("100.64.0.0/10")

// IsPrivateHost reports whether a host is private whatever DNS says.
func IsPrivateHost(host string) bool {
	address, err := netip.ParseAddr(host)
	if err != nil {
		return host == "localhost"
	}
	address = address.Unmap()
	return address.IsLoopback() || address.IsPrivate() || address.IsLinkLocalUnicast() || sharedAddressSpace.Contains(address)
}

func (c *Checker) egress(e *Egress) {
	if len(e.Hosts) == 0 && !c.Attempted(e.Pos, "hosts") {
		c.Warnf(e.Pos, "egress lists no hosts, so every request is refused")
	}
	for _, entry := range e.Hosts {
		switch rule, err := parseEgressRule(entry); {
		case c.isUnresolved(entry.Value):
		case err != nil:
			c.Errorf(entry.Pos, "hosts: %v, found %q", err, entry.Value)
		case rule.Host == "*":
			c.Warnf(entry.Pos, "%q lets this server reach any host", entry.Value)
		case IsPrivateHost(rule.Host) && !e.AllowPrivate.Value && !c.Attempted(e.Pos, "allow_private"):
			c.Warnf(entry.Pos, "%s is a private address, so requests to it are refused without allow_private: true", entry.Value)
		}
	}
	for _, route := range e.ConnectTo {
		if c.hostPort("connect_to", route.Key) && !e.Allows(&url.URL{Host: route.Key.Value}) {
			c.Errorf(route.Key.Pos, "connect_to has no effect on %s, which hosts does not list", route.Key.Value)
		}
		c.hostPort("connect_to", route.Value)
	}
	c.forwardProxy(e)
	if e.TLS != nil {
		c.certificates("ca", e.TLS.CA)
		c.keyPair(e.TLS.Cert, e.TLS.Key)
		c.Needs(e.TLS.Pos, Key("key", e.TLS.Key.Pos), Key("cert", e.TLS.Cert.Pos))
		c.Needs(e.TLS.Pos, Key("cert", e.TLS.Cert.Pos), Key("key", e.TLS.Key.Pos))
	}
}

// hostPort reports whether text is known to be a host and a port.
func (c *Checker) hostPort(key string, text Text) bool {
	if c.isUnresolved(text.Value) {
		return false
	}
	rule, err := parseEgressRule(text)
	if err != nil || len(rule.Ports) != 1 || !isHost(rule.Host) {
		c.Errorf(text.Pos, "%s: expected host:port, found %q", key, text.Value)
		return false
	}
	return true
}

// RulesOf returns the valid ones of some entries of egress.hosts.
func RulesOf(hosts ...string) []EgressRule {
	var egress Egress
	for _, host := range hosts {
		egress.Hosts = append(egress.Hosts, Text{Value: host})
	}
	return egress.Rules()
}

// CoveredBy reports whether other rules allow every host and port that this one does.
func (r EgressRule) CoveredBy(others []EgressRule) bool {
	ports := r.Ports
	if ports == nil {
		ports = []int{0} // which only a rule for any port matches
	}
	for _, port := range ports {
		if !slices.ContainsFunc(others, func(other EgressRule) bool { return other.Matches(r.Host, port) }) {
			return false
		}
	}
	return true
}
