// Package graft adds attache to an Envoy bootstrap that someone else wrote.
package graft

import (
	"bytes"
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/internal/config"
)

const atEnd = 1 << 30

// Choice says where in the bootstrap the MCP routes go, if it has several places.
type Choice struct {
	// Listener is a listener's name or port.
	Listener string
	// VirtualHosts are names or domains.
	VirtualHosts []string
	// SkipFilters names the listener's own HTTP filters to switch off on the MCP routes.
	SkipFilters []string
}

// site is one virtual host that could take the routes.
type site struct {
	listener, manager *yaml.Node
	// chain is the filter chain. host is nil where the routes come from xDS.
	chain, host *yaml.Node
	// grafted is set where an earlier run put the routes.
	grafted bool
}

type grafter struct {
	envoy.Builder
	*config.Document
	config *envoy.Config
	choice Choice
	root   *yaml.Node
}

// Into returns the bootstrap with attache added, in its own format. What an earlier run added is
// replaced. Where the listener or its routes come from xDS, it returns the pieces to add instead.
// It reports faults, and settings that would break MCP, to problems; after a fault it returns nothing.
func Into(bootstrap config.File, c *envoy.Config, choice Choice, problems *config.Problems) ([]byte, error) {
	// With CRLF, the YAML parser takes every comment to be followed by an empty line.
	bootstrap.Data = bytes.ReplaceAll(bootstrap.Data, []byte("\r\n"), []byte("\n"))
	document := config.Parse(bootstrap, problems)
	if document == nil {
		return nil, nil
	}
	g := &grafter{Document: document, config: c, choice: choice, root: unshare(document.Root)}
	resources := get(g.root, "static_resources")
	removeOwn(resources, "listeners")
	removeOwn(resources, "clusters")
	removeOwn(get(g.root, "layered_runtime"), "layers")

	sites, fromXDS := g.choose(findSites(resources))
	for _, place := range sites {
		g.review(place)
	}
	if problems.Failed() {
		return nil, nil
	}
	if fromXDS {
		return g.YAML(g.pieces())
	}
	for _, place := range sites {
		g.add(place)
	}
	insert(resources, "listeners", atEnd, envoy.List(&g.Builder, c.EgressListeners()...))
	insert(resources, "clusters", atEnd, g.clusters())
	g.addRuntimeLayer()
	g.addExtensions()

	if strings.EqualFold(filepath.Ext(bootstrap.Path), ".json") {
		encoded := g.Data(g.root).JSON()
		err := cmp.Or(g.Err, encoded.Indent(jsontext.WithIndent("  ")))
		return append(encoded, '\n'), err
	}
	unfold(g.root)
	// On a document, the opening comment keeps the empty line after it.
	file := &yaml.Node{Kind: yaml.DocumentNode, HeadComment: g.root.HeadComment, Content: []*yaml.Node{g.root}}
	g.root.HeadComment = ""
	return g.YAML(file)
}

// findSites lists every virtual host of every HTTP listener, and clears them of an earlier run's work.
func findSites(resources *yaml.Node) []site {
	var sites []site
	for _, listener := range items(resources, "listeners") {
		for _, chain := range slices.Concat(items(listener, "filter_chains"), items(listener, "default_filter_chain")) {
			for _, filter := range items(chain, "filters") {
				if typeName(filter) != "HttpConnectionManager" {
					continue
				}
				manager := get(filter, "typed_config")
				removeOwn(manager, "http_filters")
				removeOwn(manager, "access_log")
				if get(manager, "route_config") == nil {
					sites = append(sites, site{listener: listener, chain: chain, manager: manager})
				}
				for _, host := range items(manager, "route_config", "virtual_hosts") {
					sites = append(sites, site{listener, manager, chain, host, removeOwn(host, "routes")})
				}
			}
		}
	}
	return sites
}

func (g *grafter) add(place site) {
	insert(place.host, "routes", 0, g.routes())
	filters := items(place.manager, "http_filters")
	if slices.ContainsFunc(filters, func(filter *yaml.Node) bool { return envoy.IsOwn(text(filter, "name")) }) {
		return // another virtual host of the same manager has been here
	}
	// Just before the router, so that the listener's own filters see MCP requests first.
	insert(place.manager, "http_filters", max(len(filters)-1, 0), envoy.List(&g.Builder, g.filters(verifiesPeers(place.chain))...))
	insert(place.manager, "access_log", atEnd, g.loggers())
}

// verifiesPeers reports whether a client certificate on this chain can be believed.
func verifiesPeers(chain *yaml.Node) bool {
	common := get(chain, "transport_socket", "typed_config", "common_tls_context")
	validation := cmp.Or(get(common, "validation_context"), get(common, "combined_validation_context", "default_validation_context"))
	if text(validation, "trust_chain_verification") == "ACCEPT_UNTRUSTED" {
		return false
	}
	return cmp.Or(get(validation, "trusted_ca"), get(validation, "custom_validator_config"),
		get(common, "validation_context_sds_secret_config"), get(common, "combined_validation_context")) != nil
}

func (g *grafter) filters(peer bool) []*hcmv3.HttpFilter {
	filters := []*hcmv3.HttpFilter{g.config.ProcessorFilter(peer)}
	if verifier := g.config.JWTFilter(); verifier != nil {
		filters = slices.Insert(filters, 0, verifier)
	}
	for _, filter := range filters {
		filter.Disabled = true
	}
	return filters
}

func (g *grafter) routes() *yaml.Node {
	routes := g.config.Routes()
	configure := func(filter string, settings *routev3.FilterConfig) {
		packed, err := anypb.New(settings)
		g.Err = cmp.Or(g.Err, err)
		for _, route := range routes {
			route.TypedPerFilterConfig[filter] = packed
		}
	}
	if g.config.JWTFilter() != nil {
		configure(envoy.JWTFilterName, &routev3.FilterConfig{Config: &anypb.Any{}}) // an empty one switches it on
	}
	for _, filter := range g.choice.SkipFilters {
		configure(filter, &routev3.FilterConfig{Disabled: true})
	}
	return envoy.List(&g.Builder, routes...)
}

func (g *grafter) loggers() *yaml.Node {
	return envoy.List(&g.Builder, g.config.SharedLoggers()...)
}

func (g *grafter) clusters() *yaml.Node {
	c := g.config
	return envoy.List(&g.Builder, slices.Concat([]*clusterv3.Cluster{c.ProcessorCluster()}, c.EgressClusters(), c.JWKSClusters(), c.CollectorClusters())...)
}

// addRuntimeLayer goes first, so that the bootstrap's own layers override it.
func (g *grafter) addRuntimeLayer() {
	if get(g.root, "layered_runtime") == nil {
		// Without any layers Envoy has an admin layer, which it would now lose.
		admin := g.Map("name", "admin", "admin_layer", struct{}{})
		set(g.root, "layered_runtime", g.Map("layers", envoy.List(&g.Builder, admin)))
	}
	insert(get(g.root, "layered_runtime"), "layers", 0, envoy.List(&g.Builder, envoy.RuntimeLayer()))
}

// addExtensions leaves alone an extension that the bootstrap already has, under whatever name.
func (g *grafter) addExtensions() {
	for _, extension := range g.config.BootstrapExtensions() {
		isSame := func(had *yaml.Node) bool {
			return text(had, "name") == extension.Name || text(had, "typed_config", "@type") == extension.TypedConfig.TypeUrl
		}
		if !slices.ContainsFunc(items(g.root, "bootstrap_extensions"), isSame) {
			insert(g.root, "bootstrap_extensions", atEnd, envoy.List(&g.Builder, extension))
		}
	}
}

func (g *grafter) pieces() *yaml.Node {
	pieces := g.Map()
	for _, piece := range []struct {
		key, where string
		list       *yaml.Node
	}{
		{"http_filters", "In the listener's HTTP connection manager, just before the router.", envoy.List(&g.Builder, g.filters(false)...)},
		{"access_log", "In the same connection manager.", g.loggers()},
		{"routes", "First in the virtual host that is to serve MCP.", g.routes()},
		{"listeners", "Through LDS, or in the bootstrap's static_resources.", envoy.List(&g.Builder, g.config.EgressListeners()...)},
		{"clusters", "Through CDS, or in static_resources, which is where a collector's must be.", g.clusters()},
		{"layers", "In layered_runtime, if a server has egress.requests, or a host over about 60 characters long.", envoy.List(&g.Builder, envoy.RuntimeLayer())},
		{"bootstrap_extensions", "In the bootstrap, for egress.proxy.", envoy.List(&g.Builder, g.config.BootstrapExtensions()...)},
	} {
		if piece.list == nil {
			continue
		}
		key := g.Node(piece.key)
		key.HeadComment = piece.where
		pieces.Content = append(pieces.Content, key, piece.list)
	}
	pieces.HeadComment = "This is not a bootstrap. It is the pieces for your control plane to add."
	return pieces
}
