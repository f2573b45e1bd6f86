package envoy

import (
	"net/http"
	"slices"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	setstatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/set_filter_state/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	uuidv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/request_id/uuid/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/metadata"
)

// What the egress listener and its client, package egress, tell each other.
const (
	// ServerHeader carries the ServerID or the NamedID of the server that makes a request.
	ServerHeader = "x-attache-server"
	// ProbeHeader asks only whether Envoy holds that server's rules: 204 if so.
	ProbeHeader = "x-attache-probe"
	// ProxyAuthorizationHeader carries the credentials for egress.proxy, which are thus in no configuration of Envoy's.
	ProxyAuthorizationHeader = "x-attache-proxy-authorization"
	// GRPCHeader holds a gRPC call's content type until Envoy sends the call on. An Envoy that saw it
	// sooner would give its own answers, such as a refusal, the status 200, and count them so.
	GRPCHeader = "x-attache-grpc"
	// ConnectTimeHeader, on an answer of Envoy's own, is how long the request waited for a new
	// connection. It is KeptConnection if it took one that was already open.
	ConnectTimeHeader = "x-attache-connect-time"
	KeptConnection    = "us"
	// LocalHeader marks an answer as Envoy's own, and holds its response code details.
	LocalHeader = "x-attache-local"

	// StatusDenied is Envoy's answer for a host or a request that the server's rules do not list.
	StatusDenied = http.StatusForbidden
	// StatusUnknownServer is Envoy's answer for a server whose rules it does not hold.
	StatusUnknownServer = http.StatusMisdirectedRequest
	// DetailPrivate is among the details when the guard has dropped all of a host's addresses.
	DetailPrivate = "address_denied"

	// StreamsPerConnection is how many requests one connection to the egress listener carries.
	// The client opens another for more, which spreads a heavy load over Envoy's workers.
	StreamsPerConnection = 128
)

const (
	egressName      = "attache_egress"
	connectToFilter = "attache.connect_to"
	// unlisted is the tag for a host, a request or a server that no rule names.
	unlisted = "unlisted"
)

// EgressListeners are the egress listener, and an internal one for the tunnels through each proxy.
func (c *Config) EgressListeners() []*listenerv3.Listener {
	listeners := []*listenerv3.Listener{c.egressListener()}
	for _, proxy := range c.forwardProxies() {
		listeners = append(listeners, proxy.tunnelListener())
	}
	return listeners
}

// egressListener takes the processor's upstream requests, and lets each server reach only its own hosts.
func (c *Config) egressListener() *listenerv3.Listener {
	filters := slices.Concat(c.groupFilters(), []*hcmv3.HttpFilter{httpFilter(connectToFilter, &setstatev3.Config{})}, c.proxyFilters())
	for _, filter := range filters {
		filter.Disabled = true // until a route switches it on
	}
	manager := &hcmv3.HttpConnectionManager{
		StatPrefix:  egressName,
		CodecType:   hcmv3.HttpConnectionManager_HTTP2,
		HttpFilters: append(filters, routerFilter()),
		// The processor owns every deadline, and a proxied stream may be quiet for hours.
		StreamIdleTimeout:         durationpb.New(0),
		CommonHttpProtocolOptions: &corev3.HttpProtocolOptions{IdleTimeout: durationpb.New(0)},
		Http2ProtocolOptions:      &corev3.Http2ProtocolOptions{MaxConcurrentStreams: wrapperspb.UInt32(StreamsPerConnection)},
		// One bad request must not break the others on its connection.
		StreamErrorOnInvalidHttpMessage: wrapperspb.Bool(true),
		GenerateRequestId:               wrapperspb.Bool(false),
		ServerHeaderTransformation:      hcmv3.HttpConnectionManager_PASS_THROUGH,
		LocalReplyConfig: &hcmv3.LocalReplyConfig{Mappers: []*hcmv3.ResponseMapper{{
			Filter: statusIs(accesslogv3.ComparisonFilter_GE, 0),
			HeadersToAdd: []*corev3.HeaderValueOption{
				{Header: &corev3.HeaderValue{Key: LocalHeader, Value: "%RESPONSE_CODE_DETAILS%"}},
				{Header: &corev3.HeaderValue{Key: ConnectTimeHeader, Value: "%COMMON_DURATION(DS_RX_BEG:US_CX_END:us)%us"}},
			},
		}}},
		AccessLog: append(c.egressStats(), c.egressLog()...),
		Tracing:   c.egressTracing(),
	}
	if manager.Tracing != nil {
		// By default only a request with an x-request-id can be sampled, and from 1.40 on a sampled
		// parent does not override that.
		manager.RequestIdExtension = &hcmv3.RequestIDExtension{TypedConfig: pack(&uuidv3.UuidRequestIdConfig{
			PackTraceReason:              wrapperspb.Bool(false),
			UseRequestIdForTraceSampling: wrapperspb.Bool(false),
		})}
	}
	// A change to routes that are in the listener drains it, which cuts the requests that last longest.
	switch {
	case c.xdsDir != "":
		manager.RouteSpecifier = &hcmv3.HttpConnectionManager_Rds{Rds: &hcmv3.Rds{RouteConfigName: egressName, ConfigSource: c.xdsSource(egressName)}}
	case c.underIstio():
		manager.RouteSpecifier = &hcmv3.HttpConnectionManager_Rds{Rds: &hcmv3.Rds{RouteConfigName: c.egressRoutesName(), ConfigSource: &corev3.ConfigSource{
			ResourceApiVersion: corev3.ApiVersion_V3, ConfigSourceSpecifier: &corev3.ConfigSource_Ads{Ads: &corev3.AggregatedConfigSource{}},
		}}}
	default:
		manager.RouteSpecifier = &hcmv3.HttpConnectionManager_RouteConfig{RouteConfig: c.EgressRoutes()}
	}
	listener := httpListener(c.Egress, manager)
	listener.Name = c.Instance.Name(egressName)
	listener.TrafficDirection = corev3.TrafficDirection_OUTBOUND
	listener.IgnoreGlobalConnLimit = true // a flood of clients must not starve the calls under way
	return listener
}

// EgressClusters are the clusters that the egress listener's routes name.
func (c *Config) EgressClusters() []*clusterv3.Cluster {
	_, pools := c.allowlists()
	var clusters []*clusterv3.Cluster
	for _, pool := range distinct(pools) {
		clusters = append(clusters, c.poolCluster(pool))
	}
	for _, proxy := range c.forwardProxies() {
		clusters = append(clusters, c.proxyClusters(proxy)...)
	}
	for _, cluster := range clusters {
		c.Instance.withCommonStats(cluster)
	}
	return clusters
}

// egressRoutesName has the form HOST:PORT under Istio, since istiod lets no patch reach a sidecar's
// routes of another name. No service has this host, so the routes that it starts from are empty.
func (c *Config) egressRoutesName() string {
	if c.underIstio() {
		return c.Instance.Name(egressName) + ":1"
	}
	return egressName
}

// EgressRoutes are the egress listener's routes.
func (c *Config) EgressRoutes() *routev3.RouteConfiguration {
	hosts, _ := c.allowlists()
	remove := []string{ServerHeader, ProxyAuthorizationHeader, GRPCHeader, "x-forwarded-proto"}
	if c.underIstio() {
		remove = append(remove, clusterHeader)
	}
	return &routev3.RouteConfiguration{
		Name:        c.egressRoutesName(),
		VhostHeader: ServerHeader,
		VirtualHosts: append(hosts, reportHost(), &routev3.VirtualHost{
			Name:    unlisted,
			Domains: []string{"*"},
			Routes:  []*routev3.Route{{Match: anyPath(), Action: answer(StatusUnknownServer), Metadata: routeTags(unlisted, unlisted, "denied")}},
		}),
		RequestHeadersToRemove:  remove,
		ResponseHeadersToRemove: []string{LocalHeader}, // an upstream cannot pass for Envoy
		// In a mesh the clusters may arrive after the listener, and one that is missing would reject it.
		ValidateClusters: wrapperspb.Bool(false),
	}
}

// allowlists returns a virtual host for each server that has rules, and the pools that their routes use.
func (c *Config) allowlists() (hosts []*routev3.VirtualHost, pools []pool) {
	newest, grouped := c.newestByName(), c.groupsHosts()
	for _, tree := range c.trees {
		c.walkServers(tree, func(server *config.Server) {
			if server.Egress == nil {
				return
			}
			list := allowlist{config: c, server: server, secrets: tree.SecretsOf(server), grouped: grouped}
			hosts = append(hosts, list.virtualHost(c.domains(server, newest)))
			pools = append(pools, list.pools...)
		})
	}
	return distinct(hosts), pools
}

func routeTags(server, host, verdict string) *corev3.Metadata {
	return &corev3.Metadata{FilterMetadata: map[string]*structpb.Struct{
		metadata.Namespace: stringStruct(map[string]string{tagServer: server, tagHost: host, tagVerdict: verdict}),
	}}
}
