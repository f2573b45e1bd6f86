// Package requests is egress.requests: the methods and paths that a server may send to its hosts.
// It turns the entries into conditions, which Envoy's routes and the mocks of a test case both apply.
package requests

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/attache-mcp/attache/internal/config"
)

// Declared is the entry that stands for the requests that the server's own keys send.
const Declared = "declared"

// Rule is one entry.
type Rule struct {
	Method string
	// Scheme and Host are empty where the entry does not name them.
	Scheme, Host string
	// Port is 0 for ports 80 and 443.
	Port int
	// Path has * for one segment, or part of one, and ** for several.
	Path string
}

// String returns the rule as an entry.
func (r Rule) String() string {
	if r.Scheme != "" {
		return r.Method + " " + r.Scheme + "://" + r.authority() + r.Path
	}
	return r.Method + " " + r.authority() + r.Path
}

func (r Rule) authority() string {
	if r.Port != 0 {
		return net.JoinHostPort(r.Host, strconv.Itoa(r.Port))
	}
	if strings.Contains(r.Host, ":") {
		return "[" + r.Host + "]"
	}
	return r.Host
}

var entryForm = regexp.MustCompile(`^([A-Za-z][A-Za-z_-]*)[ \t]+(?:(https?)://)?([^/\s]*)(/.*)$`)

// Parse reads an entry other than Declared.
func Parse(entry string) (Rule, error) {
	parts := entryForm.FindStringSubmatch(strings.TrimSpace(entry))
	if parts == nil || parts[2] != "" && parts[3] == "" {
		return Rule{}, errors.New(`expected declared, or a method and a path such as "GET /orders/*" or "GET api.example.com/orders/*"`)
	}
	rule := Rule{Method: strings.ToUpper(parts[1]), Scheme: parts[2], Path: parts[4]}
	if parts[3] != "" {
		hosts := config.RulesOf(parts[3])
		if hosts == nil || strings.Contains(parts[3], "*") {
			return Rule{}, errors.New("expected one host, with or without a port; an entry that names none applies to all of hosts")
		}
		rule.Host = hosts[0].Host
		if port := hosts[0].Ports[0]; port != 80 && port != 443 {
			rule.Port = port
		}
	}
	switch {
	case strings.ContainsAny(rule.Path, "?#"):
		return Rule{}, errors.New("expected a path with no query or fragment; any query is allowed")
	case strings.ContainsAny(rule.Path, "{}"):
		return Rule{}, errors.New("expected * for a segment that varies, and no braces")
	case strings.Contains(rule.Path, "***"):
		return Rule{}, errors.New("expected * or **")
	case isDotted(rule.Path):
		return Rule{}, errors.New(`expected a path with no "." or ".." segment, since such requests are always refused`)
	case rule.tooLong():
		return Rule{}, errors.New("expected a shorter path, or one with fewer wildcards")
	}
	return rule, nil
}

// Limited reports whether egress, which may be nil, has a list. An empty one allows nothing.
func Limited(egress *config.Egress) bool { return egress != nil && egress.Requests != nil }

// Rules returns the valid entries, written and declared, sorted and each once.
func Rules(egress *config.Egress) (rules []Rule) {
	for _, entry := range slices.Concat(egress.Requests, egress.Declared) {
		if rule, err := Parse(entry.Value); err == nil {
			rules = append(rules, rule)
		}
	}
	slices.SortFunc(rules, func(a, b Rule) int {
		return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Port, b.Port), cmp.Compare(a.Scheme, b.Scheme), cmp.Compare(a.Method, b.Method), cmp.Compare(a.Path, b.Path))
	})
	return slices.Compact(rules)
}

// Check reports the faults of the entries that a file gives.
func Check(tree *config.Tree, egress *config.Egress, problems *config.Problems) {
	if len(egress.Requests) == 0 {
		problems.Warnf(egress.Pos, "egress.requests is empty, so every request is refused")
	}
	for _, entry := range egress.Requests {
		if entry.Value == Declared || tree.Unresolved(entry.Value) {
			continue
		}
		rule, err := Parse(entry.Value)
		listed := func(scheme string) bool { return egress.Allows(&url.URL{Scheme: scheme, Host: rule.authority()}) }
		if err != nil {
			problems.Errorf(entry.Pos, "requests: %v, found %q%s", err, entry.Value, config.Suggest(entry.Value, []string{Declared}))
		} else if rule.Host != "" && !listed("https") && !listed("http") {
			problems.Errorf(entry.Pos, "requests: the host of %q is not in egress.hosts", entry.Value)
		}
	}
}
