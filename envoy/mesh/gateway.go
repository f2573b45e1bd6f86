package mesh

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/metadata"
)

// OldestEnvoyGateway is the first release that can leave refusing a token to the processor.
const OldestEnvoyGateway envoy.Version = "1.9"

// envoyOfOldestGateway is the Envoy that it ships. Later ones take the same loggers.
const envoyOfOldestGateway envoy.Version = "1.39"

const (
	gatewayGroup      = "gateway.networking.k8s.io"
	envoyGatewayGroup = "gateway.envoyproxy.io"
	envoyGatewayAPI   = envoyGatewayGroup + "/v1alpha1"
	maxJWTProviders   = 4
)

// EnvoyGateway is a Gateway in front of pods that run attache with an Envoy of their own for egress.
// Placement's Name is also the Service that leads to their processor.
type EnvoyGateway struct {
	Placement
	Version envoy.Version
	// Gateway is NAME or NAMESPACE/NAME.
	Gateway string
	// Listener is one of the Gateway's. Only with it can the stats be added.
	Listener string
	// Plaintext leaves out the BackendTLSPolicy, for where a mesh provides mutual TLS.
	Plaintext bool
}

// Resources returns the route with its policies, and a ConfigMap with the bootstrap of the pods'
// Envoy. What the file asks for that cannot be done goes to problems, and then it returns nothing.
func (g EnvoyGateway) Resources(options envoy.Options, tree *config.Tree, problems *config.Problems) ([]byte, error) {
	if g.Version.Before(OldestEnvoyGateway) {
		return nil, fmt.Errorf("attache needs Envoy Gateway %s or later, for jwt.failOpen; this is %s", OldestEnvoyGateway, g.Version)
	}
	_, port := options.Processor.HostPort()
	if port == 0 {
		return nil, errors.New("the gateway reaches the processor through a Service, so --grpc must be host:port")
	}
	options.Listen = ""
	c, err := envoy.New(options, tree)
	if err = cmp.Or(err, g.check()); err != nil {
		return nil, err
	}
	envoy.Check(tree, options.Version, problems)
	if issuers := envoy.Issuers(tree); len(issuers) > maxJWTProviders {
		problems.Errorf(issuers[maxJWTProviders].Pos, "Envoy Gateway takes at most %d issuers", maxJWTProviders)
	}
	if problems.Failed() {
		return nil, nil
	}

	m := &manifest{Placement: g.Placement}
	g.addRoute(m, c)
	g.addProcessor(m, port)
	g.addTokens(m, c)
	if g.Listener != "" {
		g.addLoggers(m, *c)
	}
	bootstrap, err := m.YAML(m.Node(c.Bootstrap()))
	if err != nil {
		return nil, err
	}
	file := &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.LiteralStyle, Value: string(bootstrap)}
	m.add("v1", "ConfigMap", m.Map("name", g.Name+"-envoy", "namespace", g.Namespace), "data", m.Map("envoy.yaml", file))
	return m.print(g.notes(c, port)...)
}

func (g EnvoyGateway) parent() (namespace, name string) {
	if namespace, name, ok := strings.Cut(g.Gateway, "/"); ok {
		return namespace, name
	}
	return g.Namespace, g.Gateway
}

func (g EnvoyGateway) serviceHost() string {
	return g.Name + "." + cmp.Or(g.Namespace, "default") + ".svc"
}

func (g EnvoyGateway) route(m *manifest) *yaml.Node {
	return m.list(m.Map("group", gatewayGroup, "kind", "HTTPRoute", "name", g.Name))
}

// The most that the Gateway API allows in a rule, and Envoy Gateway in a provider.
const (
	matchesPerRule = 64
	mostAudiences  = 8
)

// addRoute leads to a 503, so that a request which the processor did not answer goes nowhere.
func (g EnvoyGateway) addRoute(m *manifest, c *envoy.Config) {
	var matches []*yaml.Node
	for _, served := range c.Paths() {
		match := m.Map("type", "Exact", "value", served)
		if prefix, ok := strings.CutSuffix(served, "/*"); ok {
			match = m.Map("type", "PathPrefix", "value", prefix)
		}
		matches = append(matches, m.Map("path", match))
	}
	namespace, name := g.parent()
	unprocessed := m.Map("type", "ExtensionRef", "extensionRef", m.Map("group", envoyGatewayGroup, "kind", "HTTPRouteFilter", "name", g.Name))
	var rules []*yaml.Node
	for some := range slices.Chunk(matches, matchesPerRule) {
		rules = append(rules, m.Map("matches", m.list(some...), "filters", m.list(unprocessed)))
	}
	m.add(gatewayGroup+"/v1", "HTTPRoute", m.meta(), "spec", m.Map(
		"parentRefs", m.list(m.Map("name", name, "namespace", namespace, "sectionName", g.Listener)),
		"hostnames", envoy.List(&m.Builder, g.Hosts...),
		"rules", m.list(rules...),
	))
	m.add(envoyGatewayAPI, "HTTPRouteFilter", m.meta(), "spec", m.Map("directResponse", m.Map("statusCode", http.StatusServiceUnavailable)))
}

func (g EnvoyGateway) addProcessor(m *manifest, port int) {
	m.add(envoyGatewayAPI, "EnvoyExtensionPolicy", m.meta(), "spec", m.Map("targetRefs", g.route(m), "extProc", m.list(m.Map(
		"backendRefs", m.list(m.Map("name", g.Name, "port", port)),
		"backendSettings", m.Map("circuitBreaker", m.Map(
			"maxConnections", envoy.Unbounded, "maxPendingRequests", envoy.Unbounded, "maxParallelRequests", envoy.Unbounded,
		)),
		"processingMode", m.Map("request", m.Map(
			"body", "FullDuplexStreamed",
			"attributes", []string{metadata.PeerURI, metadata.PeerDNS, metadata.PeerSubject, metadata.PeerDigest},
		)),
		"metadata", m.Map("accessibleNamespaces", []string{metadata.JWTNamespace}, "writableNamespaces", []string{metadata.Namespace}),
		"statusOnError", http.StatusServiceUnavailable,
	))))
	if g.Plaintext {
		return
	}
	core := func(kind, name string) *yaml.Node {
		return m.list(m.Map("group", m.Node(""), "kind", kind, "name", name))
	}
	m.add(gatewayGroup+"/v1", "BackendTLSPolicy", m.meta(), "spec", m.Map(
		"targetRefs", core("Service", g.Name),
		"validation", m.Map("caCertificateRefs", core("ConfigMap", g.Name+"-ca"), "hostname", g.serviceHost()),
	))
}

func (g EnvoyGateway) addTokens(m *manifest, c *envoy.Config) {
	var providers []*yaml.Node
	for i, issuer := range envoy.Issuers(c.Tree()) {
		source, keys := "localJWKS", m.Map("type", "Inline", "inline", string(issuer.JWKS.Keys))
		if issuer.JWKS.Keys == nil {
			source, keys = "remoteJWKS", m.Map("uri", c.KeysURL(issuer), "cacheDuration", c.JWKSRefresh.Round(time.Second).String())
		}
		audiences := envoy.Audiences(c.Tree(), issuer)
		if len(audiences) > mostAudiences {
			audiences = nil // the processor checks them in any case
		}
		providers = append(providers, m.Map(
			"name", envoy.ProviderName(i),
			"issuer", issuer.Issuer.Value,
			"audiences", envoy.List(&m.Builder, audiences...),
			source, keys,
			"extractFrom", m.Map("headers", m.bearerHeaders("valuePrefix")),
		))
	}
	if providers != nil {
		m.add(envoyGatewayAPI, "SecurityPolicy", m.meta(), "spec", m.Map(
			"targetRefs", g.route(m),
			"jwt", m.Map("failOpen", true, "providers", m.list(providers...)),
		))
	}
}

// addLoggers patches the listener, since Envoy Gateway has no setting for a stats logger.
func (g EnvoyGateway) addLoggers(m *manifest, c envoy.Config) {
	c.Version = envoyOfOldestGateway
	namespace, name := g.parent()
	var patches []*yaml.Node
	ownRoutes := fmt.Sprintf("startsWith('httproute/%s/%s/')", cmp.Or(g.Namespace, "default"), g.Name)
	for _, logger := range envoy.OnRoutes(ownRoutes, c.SharedLoggers()) {
		patches = append(patches, m.Map(
			"type", "type.googleapis.com/envoy.config.listener.v3.Listener",
			"name", cmp.Or(namespace, "default")+"/"+name+"/"+g.Listener,
			"operation", m.Map("op", "add", "jsonPath", `..filters[?(@.name=="`+connectionManager+`")].typed_config`, "path", "/access_log/-", "value", logger),
		))
	}
	policy := g.Name
	if namespace != g.Namespace { // it must be in the Gateway's namespace, as other teams' are
		policy = cmp.Or(g.Namespace, "default") + "." + g.Name
	}
	m.add(envoyGatewayAPI, "EnvoyPatchPolicy", m.Map("name", policy, "namespace", namespace), "spec", m.Map(
		"targetRef", m.Map("group", gatewayGroup, "kind", "Gateway", "name", name),
		"type", "JSONPatch",
		"jsonPatches", m.list(patches...),
	))
}

func (g EnvoyGateway) notes(c *envoy.Config, port int) []string {
	security := "--tls-cert FILE --tls-key FILE --tls-client-ca FILE"
	if g.Plaintext {
		security = "--mesh-tls"
	}
	notes := []string{
		fmt.Sprintf("For Envoy Gateway %s. The Service %s must lead, on port %d, to pods that run:", g.Version, g.Name, port),
		fmt.Sprintf("  attache serve FILE --grpc 0.0.0.0:%d --egress %s %s", port, c.Egress, security),
		fmt.Sprintf("  Envoy %s, on envoy.yaml from the ConfigMap %s-envoy", c.Version, g.Name),
	}
	if !g.Plaintext {
		notes = append(notes,
			fmt.Sprintf("The processor's certificate must be for %s, from the authority in ca.crt of the ConfigMap %s-ca.", g.serviceHost(), g.Name),
			"The gateway's own comes from backendTLS.clientCertificateRef in its EnvoyProxy.")
	}
	if g.Listener == "" {
		notes = append(notes, "The stats and logs of requests and calls need an EnvoyPatchPolicy, which --listener NAME adds.")
	} else {
		notes = append(notes, "The EnvoyPatchPolicy adds the stats. It needs extensionApis.enableEnvoyPatchPolicy.")
	}
	if files := egressFiles(c.Tree()); len(files) > 0 {
		notes = append(notes, "Mount in the pods' Envoy container: "+strings.Join(files, ", "))
	}
	return notes
}
