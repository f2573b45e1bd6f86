package envoy

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	statevaluev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/set_filter_state/v3"
	setstatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/set_filter_state/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/requests"
	"github.com/attache-mcp/attache/internal/secret"
)

// allowlist turns one server's egress rules into routes, and notes the pools that they use.
type allowlist struct {
	config  *Config
	server  *config.Server
	secrets *secret.Set
	// grouped is whether hosts share routes.
	grouped bool
	pools   []pool
}

func (a *allowlist) virtualHost(domains []string) *routev3.VirtualHost {
	// Named hosts first, so that a request is counted under the entry that names it.
	rules := a.server.Egress.Rules()
	slices.SortStableFunc(rules, func(x, y config.EgressRule) int { return cmp.Compare(breadth(x), breadth(y)) })

	routes := []*routev3.Route{{Match: anyPath(headerPresent(ProbeHeader, true)), Action: answer(http.StatusNoContent)}}
	for _, refusal := range requests.Refusals(a.server.Egress) {
		routes = append(routes, a.refuse(refusal))
	}
	for _, entry := range a.server.Egress.ConnectTo {
		routes = append(routes, a.connectTo(rules, Address(entry.Key.Value), entry.Value.Value)...)
	}
	for _, group := range a.groups(rules) {
		routes = append(routes, a.meshRoutes(group)...)
		routes = append(routes, a.poolRoutes(group, "")...)
	}
	routes = append(routes, a.refuse(nil))
	return &routev3.VirtualHost{
		Name: "attache_" + ServerID(a.server), Domains: domains, Routes: routes,
		RequestHeadersToRemove: requests.Dropped(a.server.Egress), RequestHeadersToAdd: grpcContentType(a.server),
	}
}

// refuse returns the route that denies each request for which all the conditions hold.
func (a *allowlist) refuse(conditions []requests.Condition) *routev3.Route {
	var headers []*routev3.HeaderMatcher
	for _, condition := range conditions {
		matcher := headerPresent(condition.Header, true)
		if condition.Equals != "" {
			matcher = header(condition.Header, exactly(condition.Equals))
		} else if condition.Matches != "" {
			matcher = header(condition.Header, matching(condition.Matches))
		}
		matcher.InvertMatch = condition.Not
		headers = append(headers, matcher)
	}
	return &routev3.Route{Match: anyPath(headers...), Action: answer(StatusDenied), Metadata: routeTags(a.server.Name.Value, unlisted, "denied")}
}

func breadth(rule config.EgressRule) int {
	switch {
	case rule.Host == "*":
		return 2
	case strings.HasPrefix(rule.Host, "*"):
		return 1
	}
	return 0
}

// route sends what a group allows under one scheme to a cluster. It has no retry policy.
func (a *allowlist) route(group hostGroup, scheme, cluster string) *routev3.Route {
	rule := group[0]
	route := &routev3.Route{
		Match: matchURL(scheme, authorityPattern(rule, scheme)),
		Action: &routev3.Route_Route{Route: &routev3.RouteAction{
			ClusterSpecifier: &routev3.RouteAction_Cluster{Cluster: cluster},
			Timeout:          durationpb.New(0), // the default would end every call after 15 s
		}},
		Metadata: routeTags(a.server.Name.Value, a.secrets.Hide(rule.Entry.Value), "allowed"),
	}
	if len(group) > 1 {
		group.share(route, a.server.Name.Value, scheme)
	}
	return route
}

func matchURL(scheme, authority string) *routev3.RouteMatch {
	return anyPath(header(":scheme", exactly(scheme)), header(":authority", matching(authority)))
}

// poolRoutes send what a group allows to attache's own clusters, directly or through the server's
// proxy. It is the scheme alone that chooses TLS, so an https URL is never reached in plaintext.
// connectTo is the host:port that replaces the URL's, if any.
func (a *allowlist) poolRoutes(group hostGroup, connectTo string) []*routev3.Route {
	egress, rule := a.server.Egress, group[0]
	var routes []*routev3.Route
	for _, chosen := range poolKinds(a.server.CallsGRPC()) {
		if !chosen.secure && connectTo == "" && a.inMesh(rule) {
			continue // meshRoutes have taken it
		}
		chosen.instance = a.config.Instance
		chosen.guarded, chosen.wildcard = !egress.AllowPrivate.Value, breadth(rule) > 0 || rule.Ports == nil
		if chosen.secure {
			chosen.tls = egress.TLS
		}
		a.pools = append(a.pools, chosen)
		route := a.route(group, chosen.scheme(), chosen.GetName())
		if chosen.grpc {
			route.Match.Headers = append(route.Match.Headers, headerPresent(GRPCHeader, true))
		}
		if connectTo != "" {
			colon := strings.LastIndexByte(connectTo, ':')
			route.TypedPerFilterConfig = map[string]*anypb.Any{connectToFilter: pack(&setstatev3.Config{OnRequestHeaders: []*statevaluev3.FilterStateValue{
				filterState("envoy.upstream.dynamic_host", literal(connectTo[:colon])),
				filterState("envoy.upstream.dynamic_port", connectTo[colon+1:]),
			}})}
		}
		if proxy := egress.ForwardProxy(); proxy != nil {
			routes = append(routes, forwardProxy{proxy, egress.TLS, a.config.Instance}.routes(route, chosen, connectTo)...)
		} else {
			routes = append(routes, route)
		}
	}
	return routes
}

// connectTo returns the routes that dial target for one allowed host and port. The Host header
// and the name that TLS verifies stay the URL's, and the guard judges the target.
func (a *allowlist) connectTo(rules []config.EgressRule, from Address, target string) []*routev3.Route {
	host, _, _ := net.SplitHostPort(string(from))
	_, port := from.HostPort()
	allowing := slices.IndexFunc(rules, func(rule config.EgressRule) bool { return rule.Matches(host, port) })
	targetHost, targetPort, err := net.SplitHostPort(target)
	if allowing < 0 || err != nil {
		return nil
	}
	return a.poolRoutes(hostGroup{{Entry: rules[allowing].Entry, Host: host, Ports: []int{port}}}, net.JoinHostPort(targetHost, targetPort))
}

// meshRoutes send plain HTTP for a host in the mesh to the mesh's own clusters, which add its
// mutual TLS. https is left to attache's clusters: one of the mesh's would send it in plaintext.
func (a *allowlist) meshRoutes(group hostGroup) (routes []*routev3.Route) {
	rule := group[0]
	if !a.inMesh(rule) {
		return nil
	}
	if len(group) > 1 {
		route := a.route(group, "http", "")
		route.GetRoute().ClusterSpecifier = &routev3.RouteAction_ClusterHeader{ClusterHeader: clusterHeader}
		return []*routev3.Route{route}
	}
	for _, port := range rule.Ports {
		cluster := fmt.Sprintf("outbound|%d||%s", port, rule.Host)
		routes = append(routes, a.route(hostGroup{{Entry: rule.Entry, Host: rule.Host, Ports: []int{port}}}, "http", cluster))
	}
	return routes
}

func (a *allowlist) inMesh(rule config.EgressRule) bool {
	return a.config.underIstio() && breadth(rule) == 0 && rule.Ports != nil && a.config.InMesh(rule.Host)
}

// authorityPattern matches the whole of each :authority that a rule allows under a scheme.
func authorityPattern(rule config.EgressRule, scheme string) string {
	host := regexp.QuoteMeta(rule.Host)
	switch {
	case rule.Host == "*":
		host = `([\w.-]+|\[[\da-f:.]+\])`
	case strings.HasPrefix(rule.Host, "*"):
		host = `[\w.-]+` + regexp.QuoteMeta(rule.Host[1:])
	case strings.Contains(rule.Host, ":"):
		host = `\[` + host + `\]`
	}
	if rule.Ports == nil {
		return `(?i)` + host + `(:\d+)?`
	}
	var ports []string
	for _, port := range rule.Ports {
		ports = append(ports, ":"+strconv.Itoa(port))
	}
	pattern := `(?i)` + host + "(" + strings.Join(ports, "|") + ")"
	if slices.Contains(rule.Ports, defaultPorts[scheme]) {
		pattern += "?"
	}
	return pattern
}

func filterState(key, format string) *statevaluev3.FilterStateValue {
	return &statevaluev3.FilterStateValue{
		Key: &statevaluev3.FilterStateValue_ObjectKey{ObjectKey: key},
		Value: &statevaluev3.FilterStateValue_FormatString{FormatString: &corev3.SubstitutionFormatString{
			Format: &corev3.SubstitutionFormatString_TextFormatSource{TextFormatSource: inline(format)},
		}},
	}
}
