package envoy

import (
	"net/netip"
	"time"

	xdscorev3 "github.com/cncf/xds/go/xds/core/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	dfpclusterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/clusters/dynamic_forward_proxy/v3"
	dfpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/dynamic_forward_proxy/v3"
	upstreamv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/attache-mcp/attache/internal/config"
)

const (
	// poolIdleTimeout is just under the minute after which many servers and balancers close an
	// idle connection. A write that meets that close is lost, since it is never sent twice.
	poolIdleTimeout = 55 * time.Second

	// An HTTP/2 connection carries many requests, so a dead one must be found before TCP would.
	pingInterval = 30 * time.Second
	pingTimeout  = 15 * time.Second

	// A name that has no address is looked up again at this interval for as long as it is cached.
	// Callers can fill a wildcard pool's cache with such names, so there it is longer.
	dnsRetry         = time.Second
	wildcardDNSRetry = 5 * time.Second

	// The limits on a reply's headers are Node's count and curl's size.
	maxReplyHeaders   = 2000
	maxReplyHeadersKB = 300
)

// privateRanges is every address that is not plainly on the internet.
var privateRanges = []string{
	"0.0.0.0/8", "127.0.0.0/8", // this host
	"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", // private, and CGNAT
	"169.254.0.0/16",                // link-local, where clouds keep their metadata
	"192.0.0.0/24", "198.18.0.0/15", // protocol assignments, benchmarking
	"192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32", // documentation
	"224.0.0.0/3", "ff00::/8", // multicast, reserved and broadcast
	"fc00::/7", "fe80::/9", // unique local, link-local and site-local
	// A rule for an IPv4 range misses the IPv6 forms that embed it. The first also covers :: and ::1.
	"::/96", "::ffff:0:0/96", "64:ff9b::/96", "64:ff9b:1::/48", "2002::/16",
}

// pool is what requests must have in common to share a cluster, with its connections and DNS cache.
type pool struct {
	secure bool
	// grpc pools always speak HTTP/2. They send no pings, for which a gRPC server ends the connection.
	grpc bool
	// tls is the server's egress.tls, if it has one and the pool is secure.
	tls *config.EgressTLS
	// guarded pools refuse private addresses.
	guarded bool
	// wildcard hosts are kept apart, because callers can fill a DNS cache with them.
	wildcard bool
	instance Instance
}

func (p pool) scheme() string {
	if p.secure {
		return "https"
	}
	return "http"
}

func (p pool) protocol() string {
	if p.grpc {
		return p.scheme() + "_grpc"
	}
	return p.scheme()
}

// GetName returns the name of the pool's cluster.
func (p pool) GetName() string {
	name := egressName + "_" + p.protocol()
	if !p.guarded {
		name += "_private"
	}
	if p.wildcard {
		name += "_wildcard"
	}
	if p.tls != nil {
		name += "_" + tlsDigest(p.tls)
	}
	return p.instance.Name(name)
}

// dnsCache holds the guard, which thus judges the very addresses that are dialled, for names and IP literals alike.
func (p pool) dnsCache() *dfpv3.DnsCacheConfig {
	// A running Envoy refuses new settings for a cache that it has, so they need a new name. That
	// matters in a mesh, whose proxies outlive an upgrade of attache.
	cache := &dfpv3.DnsCacheConfig{Name: p.GetName() + "_v2", DnsLookupFamily: clusterv3.Cluster_ALL, DnsRefreshRate: durationpb.New(dnsRetry)}
	if p.wildcard {
		cache.DnsRefreshRate = durationpb.New(wildcardDNSRetry)
	}
	if p.guarded {
		cache.ResolvedAddressFilter = &matcherv3.AddressMatcher{}
		for _, text := range privateRanges {
			prefix := netip.MustParsePrefix(text)
			cache.ResolvedAddressFilter.Ranges = append(cache.ResolvedAddressFilter.Ranges,
				&xdscorev3.CidrRange{AddressPrefix: prefix.Addr().String(), PrefixLen: wrapperspb.UInt32(uint32(prefix.Bits()))})
		}
	}
	return cache
}

// poolCluster resolves and dials whatever host a request names.
func (c *Config) poolCluster(p pool) *clusterv3.Cluster {
	cluster := &clusterv3.Cluster{
		Name:     p.GetName(),
		LbPolicy: clusterv3.Cluster_CLUSTER_PROVIDED,
		// Envoy reads up to this from each ready connection before it turns to anything else. At the
		// default of 1 MiB, a few hundred large replies hold up every other request for seconds.
		PerConnectionBufferLimitBytes: wrapperspb.UInt32(128 << 10),
		ClusterDiscoveryType: &clusterv3.Cluster_ClusterType{ClusterType: &clusterv3.Cluster_CustomClusterType{
			Name: "envoy.clusters.dynamic_forward_proxy",
			TypedConfig: pack(&dfpclusterv3.ClusterConfig{
				ClusterImplementationSpecifier: &dfpclusterv3.ClusterConfig_DnsCacheConfig{DnsCacheConfig: p.dnsCache()},
			}),
		}},
		ConnectTimeout:                durationpb.New(connectTimeout),
		CircuitBreakers:               raisedBreakers(),
		UpstreamConnectionOptions:     tcpKeepalive(),
		TypedExtensionProtocolOptions: protocolOptions(upstreamHTTP(p)),
	}
	if p.secure {
		cluster.TransportSocket = transportSocket(c.egressTLS(p.tls))
	}
	return cluster
}

// upstreamHTTP speaks HTTP/1.1 or, for gRPC and where TLS negotiates it, HTTP/2.
func upstreamHTTP(p pool) *upstreamv3.HttpProtocolOptions {
	// Like curl, take a reply that has both a length and chunks, by its chunks.
	http1 := &corev3.Http1ProtocolOptions{AllowChunkedLength: true}
	options := &upstreamv3.HttpProtocolOptions{
		CommonHttpProtocolOptions: &corev3.HttpProtocolOptions{
			IdleTimeout:          durationpb.New(poolIdleTimeout),
			MaxHeadersCount:      wrapperspb.UInt32(maxReplyHeaders),
			MaxResponseHeadersKb: wrapperspb.UInt32(maxReplyHeadersKB),
		},
		UpstreamHttpProtocolOptions: &corev3.UpstreamHttpProtocolOptions{AutoSni: true, AutoSanValidation: true},
		UpstreamProtocolOptions: &upstreamv3.HttpProtocolOptions_ExplicitHttpConfig_{
			ExplicitHttpConfig: &upstreamv3.HttpProtocolOptions_ExplicitHttpConfig{
				ProtocolConfig: &upstreamv3.HttpProtocolOptions_ExplicitHttpConfig_HttpProtocolOptions{HttpProtocolOptions: http1},
			},
		},
	}
	if p.grpc {
		options.GetExplicitHttpConfig().ProtocolConfig = &upstreamv3.HttpProtocolOptions_ExplicitHttpConfig_Http2ProtocolOptions{
			Http2ProtocolOptions: &corev3.Http2ProtocolOptions{},
		}
	} else if p.secure {
		options.UpstreamProtocolOptions = &upstreamv3.HttpProtocolOptions_AutoConfig{AutoConfig: &upstreamv3.HttpProtocolOptions_AutoHttpConfig{
			HttpProtocolOptions: http1,
			Http2ProtocolOptions: &corev3.Http2ProtocolOptions{
				ConnectionKeepalive: &corev3.KeepaliveSettings{Interval: durationpb.New(pingInterval), Timeout: durationpb.New(pingTimeout)},
			},
		}}
	}
	return options
}
