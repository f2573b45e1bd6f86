package requests

import (
	"cmp"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/outbound"
)

// Condition is a test of one header of a request, as HTTP/2 names them. With neither Equals nor
// Matches, it holds where the header is present.
type Condition struct {
	Header string
	// Matches is a regular expression for the whole value.
	Equals, Matches string
	Not             bool
}

// overrides are the headers with which common servers let a request name another method or path.
var overrides = []string{"x-http-method-override", "x-http-method", "x-method-override", "x-original-url", "x-rewrite-url"}

// IsOverride reports whether a request is refused for having the header.
func IsOverride(header string) bool { return slices.Contains(overrides, strings.ToLower(header)) }

// Dropped returns the headers to take off the server's requests: those that CGI would read as overrides.
func Dropped(egress *config.Egress) (headers []string) {
	if Limited(egress) {
		for _, header := range overrides {
			headers = append(headers, strings.ReplaceAll(header, "-", "_"))
		}
	}
	return headers
}

// Refusals returns the cases in which a request is refused, each as conditions that must all hold.
// They are refusals, and not permissions, so that they can stand once before all the routes of a
// server's hosts, however many those are.
func Refusals(egress *config.Egress) (all [][]Condition) {
	if !Limited(egress) {
		return nil
	}
	for _, header := range overrides {
		all = append(all, []Condition{{Header: header}})
	}
	all = append(all, []Condition{{Header: ":path", Matches: hasDotSegment}}, []Condition{{Header: ":path", Matches: hasMethodQuery}})
	rules := Rules(egress)
	all = append(all, unlisted(rules, inSegment)...)

	// A * takes no hidden slash. Saying so at each one would make the patterns several times as long,
	// so only the rare path that has one is judged again, by the few rules that could take it.
	spanning := slices.DeleteFunc(rules, func(rule Rule) bool { return !rule.spans() })
	for _, conditions := range unlisted(spanning, inPlainSegment) {
		all = append(all, slices.Insert(conditions, min(1, len(conditions)), Condition{Header: ":path", Matches: hasHiddenSlash}))
	}
	return all
}

// unlisted returns the cases in which no rule allows a request: for each host that is named, and then for all others.
func unlisted(rules []Rule, character string) (all [][]Condition) {
	byHost := groupBy(rules, Rule.authorityPattern)
	anyHost := byHost[""]
	delete(byHost, "")
	var otherHosts []Condition
	for _, pattern := range slices.Sorted(maps.Keys(byHost)) {
		host := Condition{Header: ":authority", Matches: pattern}
		byScheme := groupBy(slices.Concat(byHost[pattern], anyHost), func(rule Rule) string { return rule.Scheme })
		if byScheme["http"] == nil && byScheme["https"] == nil {
			all = append(all, unlistedAt(byScheme[""], character, host)...)
		} else {
			for _, scheme := range []string{"http", "https"} {
				all = append(all, unlistedAt(slices.Concat(byScheme[scheme], byScheme[""]), character, host, Condition{Header: ":scheme", Equals: scheme})...)
			}
		}
		host.Not = true
		otherHosts = append(otherHosts, host)
	}
	return append(all, unlistedAt(anyHost, character, otherHosts...)...)
}

// unlistedAt is unlisted for the requests to one place. The method comes first, as the cheapest to test.
func unlistedAt(rules []Rule, character string, place ...Condition) (all [][]Condition) {
	byMethod := groupBy(rules, func(rule Rule) string { return rule.Method })
	var otherMethods []Condition
	for _, method := range slices.Sorted(maps.Keys(byMethod)) {
		conditions := append([]Condition{{Header: ":method", Equals: method}}, place...)
		for _, pattern := range pathPatterns(byMethod[method], character) {
			conditions = append(conditions, Condition{Header: ":path", Matches: pattern, Not: true})
		}
		all = append(all, conditions)
		otherMethods = append(otherMethods, Condition{Header: ":method", Equals: method, Not: true})
	}
	return append(all, append(otherMethods, place...))
}

func groupBy(rules []Rule, key func(Rule) string) map[string][]Rule {
	groups := map[string][]Rule{}
	for _, rule := range rules {
		groups[key(rule)] = append(groups[key(rule)], rule)
	}
	return groups
}

// authorityPattern is empty for a rule that names no host. No request matches two different ones.
func (r Rule) authorityPattern() string {
	switch {
	case r.Host == "":
		return ""
	case r.Port == 0:
		return "(?i)" + regexp.QuoteMeta(r.authority()) + "(?::80|:443)?"
	}
	return "(?i)" + regexp.QuoteMeta(r.authority())
}

// Refuses reports whether Envoy would refuse a request for its method or path. It is for a stand-in, and is slow.
func Refuses(egress *config.Egress, request *http.Request) bool {
	headers := map[string]string{
		":method": cmp.Or(request.Method, http.MethodGet), ":scheme": request.URL.Scheme, ":authority": request.URL.Host, ":path": request.URL.RequestURI(),
	}
	for name := range request.Header {
		headers[strings.ToLower(name)] = ""
	}
	fails := func(c Condition) bool {
		value, holds := headers[c.Header]
		if c.Equals != "" {
			holds = value == c.Equals
		} else if c.Matches != "" {
			holds = whole(c.Matches).MatchString(value)
		}
		return holds == c.Not
	}
	return slices.ContainsFunc(Refusals(egress), func(conditions []Condition) bool { return !slices.ContainsFunc(conditions, fails) })
}

// Fault describes a request that was refused. It leaves out the path, which may hold a secret.
func Fault(request *http.Request) *outbound.Error {
	fault := &outbound.Error{Fault: outbound.FaultRequest, Host: request.URL.Host}
	switch path := request.URL.RequestURI(); {
	case namesMethod(path) || slices.ContainsFunc(slices.Collect(maps.Keys(request.Header)), IsOverride):
		fault.Detail = "it asks to be taken for another method or path"
	case isDotted(path):
		fault.Detail = `its path has a "." or ".." segment`
	case hidesSlash(path):
		fault.Detail = "no entry allows " + request.Method + " on its path, which has an encoded slash"
	default:
		fault.Detail = "no entry allows " + request.Method + " on its path"
	}
	return fault
}
