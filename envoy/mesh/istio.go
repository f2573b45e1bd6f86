package mesh

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	jwtv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/jwt_authn/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/internal/config"
)

// The Istio releases that attache is tested with.
const (
	OldestIstio envoy.Version = "1.29"
	NewestIstio envoy.Version = "1.31"
)

// envoyOfIstio is the Envoy that each release ships. Later ones have envoy.Newest, or better.
var envoyOfIstio = map[envoy.Version]envoy.Version{"1.29": "1.37", "1.30": "1.38", "1.31": "1.39"}

const (
	// istioGuardsAddresses is the release that ships envoy.GuardsAddresses.
	istioGuardsAddresses envoy.Version = "1.31"
	// istioHasStats is the first release whose proxy is built with the stats logger.
	istioHasStats envoy.Version = "1.30"

	// GatewayLabel is on the pods that Istio makes for a Gateway of the Gateway API, and holds its name.
	GatewayLabel = "gateway.networking.k8s.io/gateway-name"

	istioJWTFilter    = "envoy.filters.http.jwt_authn"
	connectionManager = "envoy.filters.network.http_connection_manager"
	requirementName   = "attache"
)

// Istio is a workload whose pods run attache beside Istio's proxy.
type Istio struct {
	Placement
	Version envoy.Version
	// Gateway is set where the workload is a gateway, and not an application with a sidecar.
	Gateway bool
	// Selector is the pods' labels.
	Selector map[string]string
	// Port is the one that serves MCP: the pod's for a sidecar, the Gateway's for a gateway. The default is every HTTP port.
	Port int
	// MeshHosts are globs for the hosts, beyond *.svc.cluster.local, that Istio has clusters for.
	MeshHosts []string
	// DirectHosts are globs for hosts that attache's own clusters reach, whatever their names.
	DirectHosts []string
}

// Resources returns an EnvoyFilter and, if the tool file names issuers, a RequestAuthentication.
// What the file asks for that this Istio cannot do goes to problems, and then it returns nothing.
func (i Istio) Resources(options envoy.Options, tree *config.Tree, problems *config.Problems) ([]byte, error) {
	if i.Version.Before(OldestIstio) {
		return nil, fmt.Errorf("attache needs Istio %s or later, whose proxy can stream a reply from the processor; this is %s", OldestIstio, i.Version)
	}
	options.Version = cmp.Or(envoyOfIstio[i.Version], envoy.Newest)
	options.WithoutStats = i.Version.Before(istioHasStats)
	options.Instance, options.InMesh = envoy.Instance(i.Name), i.inMesh
	c, err := envoy.New(options, tree)
	if err = cmp.Or(err, i.check()); err != nil {
		return nil, err
	}
	// Egress is checked apart, so that the message names the release that the user chooses.
	envoy.Check(tree, envoy.Newest, problems)
	if i.Version.Before(istioGuardsAddresses) {
		envoy.RefuseNewerEgress(tree, "Istio "+i.Version.String(), "Istio "+istioGuardsAddresses.String(), problems)
	}
	services := i.services(tree, problems)
	if problems.Failed() {
		return nil, nil
	}

	m := &manifest{Placement: i.Placement}
	meta := m.meta()
	if len(services) > 0 {
		// A gateway that is sent only the clusters which its routes use needs to be told of these.
		meta = m.meta("annotations", m.Map("envoyfilter.istio.io/referenced-services", strings.Join(services, ",")))
	}
	m.add("networking.istio.io/v1alpha3", "EnvoyFilter", meta, "spec", m.Map(
		"workloadSelector", m.Map("labels", i.Selector),
		"configPatches", m.list(slices.Concat(i.ingressPatches(m, c), i.egressPatches(m, c))...),
	))
	if rules := jwtRules(m, tree); rules != nil {
		m.add("security.istio.io/v1", "RequestAuthentication", m.meta(), "spec", m.Map("selector", m.Map("matchLabels", i.Selector), "jwtRules", rules))
	}
	return m.print(i.notes(c)...)
}

func (i Istio) context(sidecar string) string {
	if i.Gateway {
		return "GATEWAY"
	}
	return sidecar
}

func patch(m *manifest, applyTo string, where *yaml.Node, operation string, value any) *yaml.Node {
	return m.Map("applyTo", applyTo, "match", where, "patch", m.Map("operation", operation, "value", value))
}

func (i Istio) ingressPatches(m *manifest, c *envoy.Config) []*yaml.Node {
	inbound := i.context("SIDECAR_INBOUND")
	at := func(subFilter string, more ...any) *yaml.Node {
		filter := m.Map("name", connectionManager)
		if subFilter != "" {
			filter = m.Map("name", connectionManager, "subFilter", m.Map("name", subFilter))
		}
		return m.Map(append([]any{"context", inbound, "listener", m.Map("filterChain", m.Map("filter", filter))}, more...)...)
	}

	filter := c.ProcessorFilter(true)
	filter.Disabled = true
	patches := []*yaml.Node{patch(m, "HTTP_FILTER", at("envoy.filters.http.router"), "INSERT_BEFORE", filter)}
	if loggers := envoy.OnRoutes("endsWith('"+c.Instance.Name("")+"')", c.SharedLoggers()); len(loggers) > 0 {
		where := at("")
		if !c.WithoutStats {
			// An older proxy that is still running would refuse its whole inbound listener.
			where = at("", "proxy", m.Map("proxyVersion", i.proxiesWithStats()))
		}
		// Spelled out, since a connection manager with only this field would not pass validation.
		settings := m.Map("@type", m.packed(&hcmv3.HttpConnectionManager{}).GetTypeUrl(), "access_log", envoy.List(&m.Builder, loggers...))
		patches = append(patches, patch(m, "NETWORK_FILTER", where, "MERGE", m.Map("name", connectionManager, "typed_config", settings)))
	}

	routes := c.Routes()
	if len(envoy.Issuers(c.Tree())) > 0 {
		// Istio would answer a bad token itself, without the challenge that MCP clients need.
		lenient := &jwtv3.JwtAuthentication{RequirementMap: map[string]*jwtv3.JwtRequirement{requirementName: envoy.LetAllPass()}}
		patches = append(patches, patch(m, "HTTP_FILTER", at(istioJWTFilter), "MERGE", m.Map("name", istioJWTFilter, "typed_config", m.packed(lenient))))
		for _, route := range routes {
			route.TypedPerFilterConfig[istioJWTFilter] = m.packed(&jwtv3.PerRouteConfig{
				RequirementSpecifier: &jwtv3.PerRouteConfig_RequirementName{RequirementName: requirementName},
			})
		}
	}
	for _, table := range i.routeTables(m) {
		for _, route := range routes {
			patches = append(patches, patch(m, "HTTP_ROUTE", m.Map("context", inbound, "routeConfiguration", table), "INSERT_FIRST", route))
		}
	}
	return patches
}

// proxiesWithStats matches the versions that take the stats loggers in the form that is printed.
func (i Istio) proxiesWithStats() string {
	if i.Version == istioHasStats {
		return `^1\.([3-9]\d|\d{3})\b.*`
	}
	return `^1\.(3[1-9]|[4-9]\d|\d{3})\b.*`
}

// routeTables returns a match for each place that gets the routes. Nil matches everywhere.
func (i Istio) routeTables(m *manifest) []*yaml.Node {
	var tables []*yaml.Node
	for _, host := range i.Hosts {
		tables = append(tables, m.Map("portNumber", i.Port, "vhost", m.Map("domainName", host)))
	}
	switch {
	case tables != nil:
		return tables
	case i.Port != 0:
		return []*yaml.Node{m.Map("portNumber", i.Port)}
	}
	return []*yaml.Node{nil}
}

func (i Istio) egressPatches(m *manifest, c *envoy.Config) []*yaml.Node {
	outbound := m.Map("context", i.context("SIDECAR_OUTBOUND"))
	var patches []*yaml.Node
	for _, listener := range c.EgressListeners() {
		patches = append(patches, patch(m, "LISTENER", outbound, "ADD", listener))
	}
	for _, cluster := range slices.Concat([]*clusterv3.Cluster{c.ProcessorCluster()}, c.EgressClusters(), c.CollectorClusters()) {
		patches = append(patches, patch(m, "CLUSTER", outbound, "ADD", cluster))
	}

	// The virtual hosts are added and not merged, since Istio adds them after it has applied the
	// patches that insert a route everywhere. One for /mcp would take the requests to an upstream's.
	routes := c.EgressRoutes()
	table := m.Map("context", i.context("SIDECAR_OUTBOUND"), "routeConfiguration", m.Map("name", routes.Name))
	hosts := routes.VirtualHosts
	routes.VirtualHosts = nil
	patches = append(patches, patch(m, "ROUTE_CONFIGURATION", table, "MERGE", routes))
	for _, host := range hosts {
		patches = append(patches, patch(m, "VIRTUAL_HOST", table, "ADD", host))
	}
	return patches
}

func jwtRules(m *manifest, tree *config.Tree) *yaml.Node {
	var rules []*yaml.Node
	for _, issuer := range envoy.Issuers(tree) {
		rules = append(rules, m.Map(
			"issuer", issuer.Issuer.Value,
			"audiences", envoy.List(&m.Builder, envoy.Audiences(tree, issuer)...),
			"jwksUri", issuer.JWKS.URL,
			"jwks", string(issuer.JWKS.Keys),
			"fromHeaders", m.bearerHeaders("prefix"),
			"forwardOriginalToken", true,
		))
	}
	return m.list(rules...)
}

func (i Istio) notes(c *envoy.Config) []string {
	notes := []string{
		fmt.Sprintf("For Istio %s. The selected pods must run: attache serve FILE --grpc %s --egress %s", i.Version, c.Processor, c.Egress),
		"Plain HTTP to hosts in the mesh uses Istio's clusters: mesh mTLS and DestinationRules apply, VirtualServices do not.",
		ServiceTypes + ".",
		"All other requests use attache's own clusters, and pass neither REGISTRY_ONLY nor an egress gateway.",
	}
	if c.WithoutStats {
		notes = append(notes, fmt.Sprintf("This Istio's proxy cannot make attache's stats, which need %s.", istioHasStats))
	} else {
		notes = append(notes, "To see attache's stats, annotate the pods:", `  proxy.istio.io/config: '{"proxyStatsMatcher": {"inclusionPrefixes": ["attache", "cluster.attache_processor"]}}'`)
	}
	if len(envoy.Issuers(c.Tree())) > 0 {
		notes = append(notes, "An AuthorizationPolicy that requires requestPrincipals must exempt "+strings.Join(c.Paths(), ", ")+".")
	}
	if files := egressFiles(c.Tree()); len(files) > 0 {
		notes = append(notes, "Mount in the istio-proxy container: "+strings.Join(files, ", "))
	}
	return notes
}
