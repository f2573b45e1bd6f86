package envoy

import (
	"cmp"
	"net/url"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	upstreamv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const (
	processorCluster = "attache_processor"
	connectTimeout   = 10 * time.Second
	// Unbounded stands in for limits that the processor enforces itself, with a better answer.
	// Envoy's default of 1024 would cap the open streams, each of which is a request to it.
	Unbounded = 1 << 20
)

// ProcessorCluster leads to the ext_proc service.
func (c *Config) ProcessorCluster() *clusterv3.Cluster {
	cluster := c.Instance.withCommonStats(addressCluster(c.Instance.Name(processorCluster), c.Processor))
	cluster.CircuitBreakers = raisedBreakers()
	cluster.TypedExtensionProtocolOptions = http2Only()
	if files := c.ProcessorTLS; files != nil {
		host, _ := c.Processor.HostPort()
		socket := verifiedHost(cmp.Or(host, "localhost"), named(files.CA))
		socket.CommonTlsContext.AlpnProtocols = []string{"h2"}
		socket.CommonTlsContext.TlsCertificates = []*tlsv3.TlsCertificate{{CertificateChain: named(files.Cert), PrivateKey: named(files.Key)}}
		cluster.TransportSocket = transportSocket(socket)
	}
	return cluster
}

// addressCluster leads to one address that the operator chose.
func addressCluster(name string, address Address) *clusterv3.Cluster {
	cluster := staticCluster(name, address.proto())
	host, _ := address.HostPort()
	if host == "" {
		return cluster
	}
	cluster.UpstreamConnectionOptions = tcpKeepalive()
	if !isIP(host) {
		cluster.ClusterDiscoveryType = &clusterv3.Cluster_Type{Type: clusterv3.Cluster_LOGICAL_DNS}
		cluster.DnsLookupFamily = clusterv3.Cluster_ALL
		// A name that is slow to resolve must not hold up the listeners.
		cluster.WaitForWarmOnInit = wrapperspb.Bool(false)
	}
	return cluster
}

func staticCluster(name string, address *corev3.Address) *clusterv3.Cluster {
	return &clusterv3.Cluster{
		Name:           name,
		ConnectTimeout: durationpb.New(connectTimeout),
		LoadAssignment: &endpointv3.ClusterLoadAssignment{
			ClusterName: name,
			Endpoints: []*endpointv3.LocalityLbEndpoints{{LbEndpoints: []*endpointv3.LbEndpoint{{
				HostIdentifier: &endpointv3.LbEndpoint_Endpoint{Endpoint: &endpointv3.Endpoint{Address: address}},
			}}}},
		},
	}
}

// tcpKeepalive keeps NATs and firewalls from forgetting a quiet connection, and ends one whose
// peer has been gone for a minute.
func tcpKeepalive() *clusterv3.UpstreamConnectionOptions {
	return &clusterv3.UpstreamConnectionOptions{TcpKeepalive: &corev3.TcpKeepalive{
		KeepaliveTime: wrapperspb.UInt32(30), KeepaliveInterval: wrapperspb.UInt32(10), KeepaliveProbes: wrapperspb.UInt32(3),
	}}
}

// urlCluster leads to the host of a URL that the operator chose, over verified TLS if it is https.
func (c *Config) urlCluster(name string, u *url.URL) *clusterv3.Cluster {
	cluster := addressCluster(name, URLAddress(u))
	if u.Scheme == "https" {
		cluster.TransportSocket = transportSocket(verifiedHost(u.Hostname(), named(c.SystemRoots)))
	}
	return cluster
}

func raisedBreakers() *clusterv3.CircuitBreakers {
	limit := wrapperspb.UInt32(Unbounded)
	return &clusterv3.CircuitBreakers{Thresholds: []*clusterv3.CircuitBreakers_Thresholds{
		{MaxConnections: limit, MaxPendingRequests: limit, MaxRequests: limit},
	}}
}

func protocolOptions(options *upstreamv3.HttpProtocolOptions) map[string]*anypb.Any {
	return map[string]*anypb.Any{string(proto.MessageName(options)): pack(options)}
}

func http2Only() map[string]*anypb.Any {
	return protocolOptions(&upstreamv3.HttpProtocolOptions{
		UpstreamProtocolOptions: &upstreamv3.HttpProtocolOptions_ExplicitHttpConfig_{
			ExplicitHttpConfig: &upstreamv3.HttpProtocolOptions_ExplicitHttpConfig{
				ProtocolConfig: &upstreamv3.HttpProtocolOptions_ExplicitHttpConfig_Http2ProtocolOptions{
					Http2ProtocolOptions: &corev3.Http2ProtocolOptions{},
				},
			},
		},
	})
}

func (c *Config) grpcService(cluster string) *corev3.GrpcService {
	target := &corev3.GrpcService_EnvoyGrpc{ClusterName: c.Instance.Name(cluster)}
	if c.Instance != "" {
		target.Authority = cluster // the default is the cluster's whole name, and no host has a slash
	}
	return &corev3.GrpcService{TargetSpecifier: &corev3.GrpcService_EnvoyGrpc_{EnvoyGrpc: target}}
}
