package envoy

import (
	"fmt"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	earlyv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/http/early_header_mutation/header_mutation/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/metadata"
)

// The names of the HTTP filters. They are attache's own, so that a route can switch them on
// without touching another ext_proc or jwt_authn filter on the same listener.
const (
	ProcessorFilterName = "attache.ext_proc"
	JWTFilterName       = "attache.jwt_authn"
)

// IsOwn reports whether a name is one that attache gives to a filter, route, logger, listener or cluster.
func IsOwn(name string) bool { return ownName.MatchString(name) }

var ownName = regexp.MustCompile(`^attache(\.\w+|_(mcp|toolset_\d+|metadata_\d+|processor|collector|egress|egress_http\w*|jwks_[\da-f]{20}))$`)

// MetadataPath is where OAuth clients look for the protected-resource metadata (RFC 9728).
const MetadataPath = "/.well-known/oauth-protected-resource"

// StreamIdleTimeout outlasts the longest call, for a client that takes no SSE and so hears nothing until it ends.
const StreamIdleTimeout = 6 * time.Minute

// IngressName names the listener that takes clients, and its stats.
const IngressName = "attache_ingress"

const (
	// handshakeTimeout bounds a client's TLS handshake, and again its request headers. The
	// processor bounds the body, with limits.read_time.
	handshakeTimeout      = 10 * time.Second
	connectionIdleTimeout = 15 * time.Minute

	certificateSecret = "attache_certificate"
	clientCASecret    = "attache_client_ca"
)

// ProcessorFilter hands each request to the processor, which answers it. With peer, it also says
// who the verified mTLS client is.
func (c *Config) ProcessorFilter(peer bool) *hcmv3.HttpFilter {
	settings := &extprocv3.ExternalProcessor{
		GrpcService: c.grpcService(processorCluster),
		StatPrefix:  "attache",
		// Only in this mode may the processor read a body and then stream its answer.
		ProcessingMode: &extprocv3.ProcessingMode{
			RequestHeaderMode:  extprocv3.ProcessingMode_SEND,
			RequestBodyMode:    extprocv3.ProcessingMode_FULL_DUPLEX_STREAMED,
			RequestTrailerMode: extprocv3.ProcessingMode_SEND,
			ResponseHeaderMode: extprocv3.ProcessingMode_SKIP,
		},
		StatusOnError: &typev3.HttpStatus{Code: typev3.StatusCode_ServiceUnavailable},
		MetadataOptions: &extprocv3.MetadataOptions{
			ForwardingNamespaces: &extprocv3.MetadataOptions_MetadataNamespaces{Untyped: []string{metadata.JWTNamespace}},
			ReceivingNamespaces:  &extprocv3.MetadataOptions_MetadataNamespaces{Untyped: []string{metadata.Namespace}},
		},
	}
	if peer {
		settings.RequestAttributes = []string{metadata.PeerURI, metadata.PeerDNS, metadata.PeerSubject, metadata.PeerDigest}
	}
	return httpFilter(c.Instance.Name(ProcessorFilterName), settings)
}

// Paths returns the paths that the processor answers. One that ends in "/*" stands for all below it.
func (c *Config) Paths() []string {
	views := append([]string{""}, c.endpoint().ToolsetNames()...)
	var paths []string
	for _, toolset := range views {
		paths = append(paths, config.ToolsetAt(c.endpoint().Path.Value, toolset))
	}
	if c.endpoint().HasPages() {
		paths = append(paths, config.PagesPath+"*")
	}
	if c.endpoint().SignIn() != nil {
		paths = append(paths, config.AuthorizationMetadataPath)
	}
	if c.endpoint().Auth == nil {
		return paths
	}
	paths = append(paths, MetadataPath)
	for _, toolset := range views {
		paths = append(paths, path.Join(MetadataPath, c.endpoint().Path.Value, toolset))
		if public, err := url.Parse(c.endpoint().PublicURL.Value); err == nil && public.Host != "" {
			paths = append(paths, path.Join(MetadataPath, public.Path, toolset))
		}
	}
	slices.Sort(paths[len(views):])
	return slices.Compact(paths)
}

// Routes returns a route for each of Paths, for a listener that serves other things too. Each
// switches on ProcessorFilter, which is disabled elsewhere.
func (c *Config) Routes() []*routev3.Route {
	var routes []*routev3.Route
	for i, served := range c.Paths() {
		route := unprocessed(pathMatch(served))
		route.Name = fmt.Sprintf("attache_metadata_%d", i)
		if i == 0 {
			route.Name = "attache_mcp"
		} else if i <= len(c.endpoint().Toolsets) {
			route.Name = fmt.Sprintf("attache_toolset_%d", i)
		}
		route.Name = c.Instance.Name(route.Name)
		route.TypedPerFilterConfig = map[string]*anypb.Any{c.Instance.Name(ProcessorFilterName): pack(&extprocv3.ExtProcPerRoute{
			Override: &extprocv3.ExtProcPerRoute_Overrides{Overrides: &extprocv3.ExtProcOverrides{}},
		})}
		routes = append(routes, route)
	}
	return routes
}

func pathMatch(served string) *routev3.RouteMatch {
	if prefix, ok := strings.CutSuffix(served, "/*"); ok {
		return &routev3.RouteMatch{PathSpecifier: &routev3.RouteMatch_PathSeparatedPrefix{PathSeparatedPrefix: prefix}}
	}
	return &routev3.RouteMatch{PathSpecifier: &routev3.RouteMatch_Path{Path: served}}
}

// unprocessed is the route behind the filter. Envoy forwards a request whose processor closes the
// stream without answering, even when told to fail closed, so it must lead nowhere.
func unprocessed(match *routev3.RouteMatch) *routev3.Route {
	return &routev3.Route{Match: match, Action: answer(http.StatusServiceUnavailable)}
}

func (c *Config) ingressListener() *listenerv3.Listener {
	listenerTLS := c.endpoint().TLS
	var filters []*hcmv3.HttpFilter
	if c.xdsDir != "" {
		filters = append(filters, c.discoveredJWTFilter())
	} else if filter := c.JWTFilter(); filter != nil {
		filters = append(filters, filter)
	}
	filters = append(filters, c.ProcessorFilter(listenerTLS != nil && listenerTLS.ClientCA.IsSet()), routerFilter())

	listener := httpListener(c.Listen, &hcmv3.HttpConnectionManager{
		StatPrefix: IngressName,
		RouteSpecifier: &hcmv3.HttpConnectionManager_RouteConfig{RouteConfig: &routev3.RouteConfiguration{
			VirtualHosts: []*routev3.VirtualHost{{Name: "attache", Domains: []string{"*"}, Routes: []*routev3.Route{unprocessed(anyPath())}}},
		}},
		HttpFilters:                   filters,
		UseRemoteAddress:              wrapperspb.Bool(true),
		EarlyHeaderMutationExtensions: keepForwardedProto(),
		GenerateRequestId:             wrapperspb.Bool(c.Collector != ""), // sampling is decided from it
		RequestHeadersTimeout:         durationpb.New(handshakeTimeout),
		StreamIdleTimeout:             durationpb.New(StreamIdleTimeout),
		StreamFlushTimeout:            durationpb.New(unreadTimeout),
		DrainTimeout:                  durationpb.New(shortestWait), // an idle connection keeps its unread reply for this long too
		LocalReplyConfig:              retryWhenOverloaded(),
		CommonHttpProtocolOptions:     &corev3.HttpProtocolOptions{IdleTimeout: durationpb.New(connectionIdleTimeout)},
		HttpProtocolOptions: &corev3.Http1ProtocolOptions{
			// nginx proxies in HTTP/1.0 unless told otherwise, and HAProxy's health checks name no host.
			AcceptHttp_10: true, DefaultHostForHttp_10: "localhost",
			// Java's clients offer an upgrade unasked, which Envoy would refuse with 403.
			IgnoreHttp_11Upgrade: []*matcherv3.StringMatcher{{
				MatchPattern: &matcherv3.StringMatcher_SafeRegex{SafeRegex: &matcherv3.RegexMatcher{Regex: ".*"}},
			}},
		},
		Http2ProtocolOptions: &corev3.Http2ProtocolOptions{
			MaxConcurrentStreams:        wrapperspb.UInt32(1024),
			InitialStreamWindowSize:     wrapperspb.UInt32(1 << 20),
			InitialConnectionWindowSize: wrapperspb.UInt32(4 << 20),
		},
		AccessLog: slices.Concat(c.ingressStats(), c.abandonedStats(), c.ingressLog(nil)),
		Tracing:   c.ingressTracing(),
	})
	if !c.Version.Before(closesUnread) {
		listener.PerConnectionBufferHighWatermarkTimeout = durationpb.New(unreadTimeout)
	}
	if listenerTLS != nil {
		chain := listener.FilterChains[0]
		chain.TransportSocket = transportSocket(c.downstreamTLS())
		chain.TransportSocketConnectTimeout = durationpb.New(handshakeTimeout)
	}
	return listener
}

// keepForwardedProto copies X-Forwarded-Proto before Envoy overwrites it. Trusting a hop would keep
// it too, but would let any caller choose the address that is logged.
func keepForwardedProto() []*corev3.TypedExtensionConfig {
	return []*corev3.TypedExtensionConfig{{
		Name: "attache.forwarded_proto",
		TypedConfig: pack(&earlyv3.HeaderMutation{Mutations: []*mutationv3.HeaderMutation{{
			Action: &mutationv3.HeaderMutation_Append{Append: &corev3.HeaderValueOption{
				Header: &corev3.HeaderValue{Key: metadata.ForwardedProtoHeader, Value: "%REQ(x-forwarded-proto)%"},
			}},
		}}}),
	}}
}

func (c *Config) downstreamTLS() *tlsv3.DownstreamTlsContext {
	common := &tlsv3.CommonTlsContext{AlpnProtocols: []string{"h2", "http/1.1"}}
	socket := &tlsv3.DownstreamTlsContext{CommonTlsContext: common}
	for _, item := range c.secrets() {
		discovered := &tlsv3.SdsSecretConfig{Name: item.Name, SdsConfig: c.xdsSource(item.Name)}
		switch certificate := item.GetTlsCertificate(); {
		case certificate != nil && c.xdsDir != "":
			common.TlsCertificateSdsSecretConfigs = []*tlsv3.SdsSecretConfig{discovered}
		case certificate != nil:
			common.TlsCertificates = []*tlsv3.TlsCertificate{certificate}
		case c.xdsDir != "":
			common.ValidationContextType = &tlsv3.CommonTlsContext_ValidationContextSdsSecretConfig{ValidationContextSdsSecretConfig: discovered}
		default:
			common.ValidationContextType = &tlsv3.CommonTlsContext_ValidationContext{ValidationContext: item.GetValidationContext()}
		}
	}
	if common.ValidationContextType != nil {
		socket.RequireClientCertificate = wrapperspb.Bool(true)
	}
	return socket
}

// secrets returns the ingress listener's certificate, and the authority that signs its clients'.
func (c *Config) secrets() []*tlsv3.Secret {
	files := c.endpoint().TLS
	if files == nil {
		return nil
	}
	secrets := []*tlsv3.Secret{{Name: certificateSecret, Type: &tlsv3.Secret_TlsCertificate{
		TlsCertificate: &tlsv3.TlsCertificate{CertificateChain: c.fileSource(files.Cert), PrivateKey: c.fileSource(files.Key)},
	}}}
	if files.ClientCA.IsSet() {
		secrets = append(secrets, &tlsv3.Secret{Name: clientCASecret, Type: &tlsv3.Secret_ValidationContext{
			ValidationContext: &tlsv3.CertificateValidationContext{TrustedCa: c.fileSource(files.ClientCA)},
		}})
	}
	return secrets
}

func httpListener(address Address, manager *hcmv3.HttpConnectionManager) *listenerv3.Listener {
	return &listenerv3.Listener{
		Name:    manager.StatPrefix,
		Address: address.proto(),
		// With SO_REUSEPORT a second Envoy would bind the same port, and silently take half the traffic.
		EnableReusePort: wrapperspb.Bool(false),
		// Connections are few and long-lived, so chance would leave some workers idle.
		ConnectionBalanceConfig: &listenerv3.Listener_ConnectionBalanceConfig{
			BalanceType: &listenerv3.Listener_ConnectionBalanceConfig_ExactBalance_{
				ExactBalance: &listenerv3.Listener_ConnectionBalanceConfig_ExactBalance{},
			},
		},
		FilterChains: []*listenerv3.FilterChain{{Filters: []*listenerv3.Filter{{
			Name:       "envoy.filters.network.http_connection_manager",
			ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: pack(manager)},
		}}}},
	}
}

func routerFilter() *hcmv3.HttpFilter {
	return httpFilter("envoy.filters.http.router", &routerv3.Router{SuppressEnvoyHeaders: true})
}
