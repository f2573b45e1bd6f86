package envoy

import (
	"cmp"
	"strconv"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	internallistenerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/bootstrap/internal_listener/v3"
	statevaluev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/set_filter_state/v3"
	dfpfilterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/dynamic_forward_proxy/v3"
	setstatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/set_filter_state/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tcpproxyv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	internalupstreamv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/internal_upstream/v3"
	rawbufferv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/raw_buffer/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/attache-mcp/attache/internal/config"
)

// A request under egress.proxy goes one of two ways, as it would from curl:
//
//	plain HTTP:  egress listener → proxy cluster, with the whole URL in the request line
//	tunnelled:   egress listener → tunnel cluster (TLS) → internal listener (CONNECT) → proxy cluster
//
// Envoy's http_11_proxy socket would be shorter, but it takes neither credentials nor a proxy's name.

const (
	// proxyFilter notes a request's target and credentials in the filter state, under these keys.
	proxyFilter        = "attache.proxy"
	proxyTargetKey     = "attache.proxy_target"
	proxyCredentialKey = "attache.proxy_authorization"
)

// forwardProxy is one server's egress.proxy.
type forwardProxy struct {
	*config.ForwardProxy
	tls      *config.EgressTLS
	instance Instance
}

// GetName returns the name of the cluster that leads to the proxy, and of its internal listener.
func (p forwardProxy) GetName() string {
	return p.instance.Name(egressName + "_http_proxy_" + digest(p.URL.String(), tlsDigest(cmp.Or(p.tls, &config.EgressTLS{}))))
}

func (p forwardProxy) tunnelName(protocol string) string { return p.GetName() + "_tunnel_" + protocol }

// routes turns a direct route, whose pool is given, into those that go through the proxy.
// connectTo is the host:port that replaces the URL's, if any.
func (p forwardProxy) routes(direct *routev3.Route, through pool, connectTo string) []*routev3.Route {
	target := literal(connectTo)
	scheme := through.scheme()

	// The first match notes the target, and then has the request matched again.
	noting := []*routev3.Route{noteTarget(direct, through, target)}
	if target == "" {
		const authority = "%REQ(:AUTHORITY)%"
		withPort := noteTarget(direct, through, authority)
		withPort.Match.Headers = append(withPort.Match.Headers, header(":authority", matching(`.*:\d+`)))
		noting = []*routev3.Route{withPort, noteTarget(direct, through, authority+":"+strconv.Itoa(defaultPorts[scheme]))}
	}

	sending := proto.CloneOf(direct)
	sending.Match.FilterState = []*matcherv3.FilterStateMatcher{{
		Key: proxyTargetKey, Matcher: &matcherv3.FilterStateMatcher_StringMatch{StringMatch: matching(".+")},
	}}
	cluster := p.tunnelName(through.protocol())
	if target == "" && through.protocol() == "http" {
		cluster, sending.RequestHeadersToAdd = p.GetName(), proxyAuthorization()
	}
	sending.GetRoute().ClusterSpecifier = &routev3.RouteAction_Cluster{Cluster: cluster}
	return append([]*routev3.Route{sending}, noting...)
}

// noteTarget returns the route on which a request passes the guard and gets its target. It keeps
// the direct pool as its cluster, since a resolver filter ignores routes to any other kind.
func noteTarget(direct *routev3.Route, through pool, target string) *routev3.Route {
	route := proto.CloneOf(direct)
	if route.TypedPerFilterConfig == nil {
		route.TypedPerFilterConfig = map[string]*anypb.Any{}
	}
	if through.guarded {
		// Any settings switch a filter on. Istio cannot read a FilterConfig that has none.
		route.TypedPerFilterConfig[resolverName(through.wildcard)] = pack(&dfpfilterv3.PerRouteConfig{})
	}
	credentials := tunnelState(proxyCredentialKey, "%REQ("+ProxyAuthorizationHeader+")%")
	credentials.SkipIfEmpty, credentials.GetFormatString().OmitEmptyValues = true, true
	// The target is set whatever its value, so no request stays on this route and goes past the proxy.
	route.TypedPerFilterConfig[proxyFilter] = pack(&setstatev3.Config{
		ClearRouteCache:  true,
		OnRequestHeaders: []*statevaluev3.FilterStateValue{tunnelState(proxyTargetKey, target), credentials},
	})
	return route
}

// tunnelState is a value that the internal listener can read. Requests share a tunnel only if they agree on it.
func tunnelState(key, format string) *statevaluev3.FilterStateValue {
	state := filterState(key, format)
	state.FactoryKey, state.SharedWithUpstream = "envoy.hashable_string", statevaluev3.FilterStateValue_ONCE
	return state
}

func fromFilterState(key string) string { return "%FILTER_STATE(" + key + ":PLAIN)%" }

// proxyAuthorization adds the header, unless there are no credentials.
func proxyAuthorization() []*corev3.HeaderValueOption {
	return []*corev3.HeaderValueOption{{
		Header:       &corev3.HeaderValue{Key: "proxy-authorization", Value: fromFilterState(proxyCredentialKey)},
		AppendAction: corev3.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD,
	}}
}

func resolverName(wildcard bool) string {
	return pool{guarded: true, wildcard: wildcard}.GetName() + "_resolver"
}

// proxyFilters are the egress listener's filters for requests that go through a proxy. A resolver
// applies the private-address guard without connecting. Envoy cannot hand on the address that
// passed, so the proxy is asked for the name.
func (c *Config) proxyFilters() []*hcmv3.HttpFilter {
	// Under Istio they are there even with no proxy, so that adding one does not drain the listener.
	if c.Version.Before(GuardsAddresses) || len(c.forwardProxies()) == 0 && !c.underIstio() {
		return nil
	}
	var filters []*hcmv3.HttpFilter
	for _, wildcard := range []bool{false, true} {
		cache := pool{guarded: true, wildcard: wildcard, instance: c.Instance}.dnsCache()
		filters = append(filters, httpFilter(resolverName(wildcard), &dfpfilterv3.FilterConfig{
			ImplementationSpecifier:         &dfpfilterv3.FilterConfig_DnsCacheConfig{DnsCacheConfig: cache},
			AllowDynamicHostFromFilterState: true,
		}))
	}
	return append(filters, httpFilter(proxyFilter, &setstatev3.Config{ClearRouteCache: true}))
}

func (c *Config) forwardProxies() (proxies []forwardProxy) {
	for _, tree := range c.trees {
		tree.WalkEgress(func(server *config.Server) {
			if proxy := server.Egress.ForwardProxy(); proxy != nil {
				proxies = append(proxies, forwardProxy{proxy, server.Egress.TLS, c.Instance})
			}
		})
	}
	return distinct(proxies)
}

// proxyClusters returns the cluster that leads to a proxy, and one for the tunnels of each protocol.
func (c *Config) proxyClusters(p forwardProxy) []*clusterv3.Cluster {
	proxy := addressCluster(p.GetName(), URLAddress(p.URL))
	proxy.CircuitBreakers = raisedBreakers()
	options := upstreamHTTP(pool{})
	options.GetExplicitHttpConfig().GetHttpProtocolOptions().SendFullyQualifiedUrl = true
	options.UpstreamHttpProtocolOptions = nil // the name to verify is the proxy's, and not the request's
	proxy.TypedExtensionProtocolOptions = protocolOptions(options)
	if p.URL.Scheme == "https" {
		proxy.TransportSocket = transportSocket(verifiedHost(p.URL.Hostname(), c.trustedRoots(p.tls)))
	}

	clusters := []*clusterv3.Cluster{proxy}
	for _, kind := range poolKinds(c.callsGRPC()) {
		inner := namedSocket("raw_buffer", &rawbufferv3.RawBuffer{})
		if kind.secure {
			inner = transportSocket(c.egressTLS(p.tls))
		}
		cluster := staticCluster(p.tunnelName(kind.protocol()), &corev3.Address{Address: &corev3.Address_EnvoyInternalAddress{
			EnvoyInternalAddress: &corev3.EnvoyInternalAddress{
				AddressNameSpecifier: &corev3.EnvoyInternalAddress_ServerListenerName{ServerListenerName: p.GetName()},
			},
		}})
		cluster.CircuitBreakers = raisedBreakers()
		cluster.TypedExtensionProtocolOptions = protocolOptions(upstreamHTTP(kind))
		cluster.TransportSocket = namedSocket("internal_upstream", &internalupstreamv3.InternalUpstreamTransport{TransportSocket: inner})
		clusters = append(clusters, cluster)
	}
	return clusters
}

// tunnelListener asks the proxy for a tunnel to the target of each connection that it is given.
func (p forwardProxy) tunnelListener() *listenerv3.Listener {
	return &listenerv3.Listener{
		Name:                  p.GetName(),
		ListenerSpecifier:     &listenerv3.Listener_InternalListener{InternalListener: &listenerv3.Listener_InternalListenerConfig{}},
		IgnoreGlobalConnLimit: true,
		FilterChains: []*listenerv3.FilterChain{{Filters: []*listenerv3.Filter{{
			Name: "envoy.filters.network.tcp_proxy",
			ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: pack(&tcpproxyv3.TcpProxy{
				StatPrefix:       egressName + "_tunnel",
				ClusterSpecifier: &tcpproxyv3.TcpProxy_Cluster{Cluster: p.GetName()},
				IdleTimeout:      durationpb.New(0), // a proxied stream may be quiet for hours
				TunnelingConfig:  &tcpproxyv3.TcpProxy_TunnelingConfig{Hostname: fromFilterState(proxyTargetKey), HeadersToAdd: proxyAuthorization()},
			})},
		}}}},
	}
}

// BootstrapExtensions are what the bootstrap needs for the tunnels. A running Envoy cannot be
// given them, so one that reloads has them from the start.
func (c *Config) BootstrapExtensions() []*corev3.TypedExtensionConfig {
	if c.xdsDir == "" && len(c.forwardProxies()) == 0 {
		return nil
	}
	return []*corev3.TypedExtensionConfig{{Name: "envoy.bootstrap.internal_listener", TypedConfig: pack(&internallistenerv3.InternalListener{})}}
}
