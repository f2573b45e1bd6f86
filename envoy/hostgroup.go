package envoy

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/attache-mcp/attache/internal/config"
)

// A host's own routes take about a kilobyte, and kubectl applies at most 256 KiB. So under Istio the
// hosts of a long list share routes. Those decide what is allowed, as any other does; a filter then
// works out from the request what a host's own route would have spelled out.

const (
	// groupAbove is the most hosts that a file can list and still have a route for each.
	groupAbove = 50
	// groupSize keeps a pattern within Istio's limit, even for the longest names.
	groupSize = 100

	groupFilter   = "envoy.filters.http.lua"
	clusterHeader = "x-attache-cluster"

	groupScript = `function envoy_on_request(request)
  local headers = request:headers()
  local host, port = headers:get(":authority"):lower():match("^([^:]+):?(%d*)$")
  if port == "" then port = headers:get(":scheme") == "https" and "443" or "80" end
  local entry = request:filterContext():get("entry") == "host:port" and host .. ":" .. port or host
  request:streamInfo():dynamicMetadata():set("attache", "` + tagHost + `", entry)
  headers:replace("` + clusterHeader + `", "outbound|" .. port .. "||" .. host)
end
`
)

// hostGroup is the entries of egress.hosts that share routes. All take the same pools as the first.
type hostGroup []config.EgressRule

// groupFilters is there however short the list, so that a longer one does not change the listener.
func (c *Config) groupFilters() []*hcmv3.HttpFilter {
	if !c.underIstio() {
		return nil
	}
	return []*hcmv3.HttpFilter{httpFilter(groupFilter, &luav3.Lua{DefaultSourceCode: inline(groupScript)})}
}

func (c *Config) groupsHosts() bool {
	hosts := 0
	for _, tree := range c.trees {
		tree.WalkEgress(func(server *config.Server) { hosts += len(server.Egress.Rules()) })
	}
	return c.underIstio() && hosts > groupAbove
}

// hostTag is the format of the entry under which a request is counted. Only one of its parts has a value.
func (c *Config) hostTag() string {
	if c.underIstio() {
		return fromReply(tagHost) + fromRoute(tagHost)
	}
	return fromRoute(tagHost)
}

// groups returns the rules in groups, those that share routes first.
func (a *allowlist) groups(rules []config.EgressRule) (groups []hostGroup) {
	byKind := map[string]hostGroup{}
	var alone []hostGroup
	for _, rule := range rules {
		// The filter can only restore an entry that is written as requests name it, and holds no secret.
		entry, named := a.secrets.Hide(rule.Entry.Value), breadth(rule) == 0 && rule.Ports != nil && !strings.Contains(rule.Host, ":")
		if !a.grouped || !named || entry != rule.Host && entry != rule.Host+":"+strconv.Itoa(rule.Ports[0]) {
			alone = append(alone, hostGroup{rule})
			continue
		}
		kind := entryForm(rule) + strconv.FormatBool(a.config.InMesh(rule.Host))
		byKind[kind] = append(byKind[kind], rule)
	}
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		groups = slices.AppendSeq(groups, slices.Chunk(byKind[kind], groupSize))
	}
	return append(groups, alone...)
}

func entryForm(rule config.EgressRule) string {
	if len(rule.Ports) == 1 {
		return "host:port"
	}
	return "host"
}

// share makes a route of the group's first host into one for them all.
func (g hostGroup) share(route *routev3.Route, server, scheme string) {
	// Hosts in a cluster mostly end alike, so each ending is written once.
	byEnding := map[string][]string{}
	for _, rule := range g {
		pattern := strings.TrimPrefix(authorityPattern(rule, scheme), "(?i)")
		end := strings.Index(pattern, `\.svc\.`)
		if end < 0 {
			end = strings.IndexAny(pattern, `\(`) // the first dot, or else the port
		}
		byEnding[pattern[end:]] = append(byEnding[pattern[end:]], pattern[:end])
	}
	var patterns []string
	for _, ending := range slices.Sorted(maps.Keys(byEnding)) {
		patterns = append(patterns, "("+strings.Join(byEnding[ending], "|")+")"+ending)
	}
	route.Match = matchURL(scheme, "(?i)"+strings.Join(patterns, "|"))
	route.Metadata = routeTags(server, "", "allowed")
	settings := &luav3.LuaPerRoute{FilterContext: stringStruct(map[string]string{"entry": entryForm(g[0])})}
	route.TypedPerFilterConfig = map[string]*anypb.Any{groupFilter: pack(settings)}
}
