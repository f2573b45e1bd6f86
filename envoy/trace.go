package envoy

import (
	"math"
	"net/url"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tracev3 "github.com/envoyproxy/go-control-plane/envoy/config/trace/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	samplersv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/tracers/opentelemetry/samplers/v3"
	metadatav3 "github.com/envoyproxy/go-control-plane/envoy/type/metadata/v3"
	tracingv3 "github.com/envoyproxy/go-control-plane/envoy/type/tracing/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/attache-mcp/attache/internal/metadata"
)

const collectorCluster = "attache_collector"

// collectorURL returns where OTLP over HTTP goes, or nil if the collector is no URL.
func (o *Options) collectorURL() *url.URL {
	u, err := url.Parse(o.Collector)
	if err != nil || defaultPorts[u.Scheme] == 0 || u.Hostname() == "" {
		return nil
	}
	if u.Path == "" || u.Path == "/" {
		u.Path = "/v1/traces"
	}
	return u
}

// CollectorClusters holds the cluster that leads to the collector, if there is one.
func (c *Config) CollectorClusters() []*clusterv3.Cluster {
	if c.Collector == "" {
		return nil
	}
	if u := c.collectorURL(); u != nil {
		return []*clusterv3.Cluster{c.Instance.withCommonStats(c.urlCluster(c.Instance.Name(collectorCluster), u))}
	}
	cluster := c.Instance.withCommonStats(addressCluster(c.Instance.Name(collectorCluster), Address(c.Collector)))
	cluster.TypedExtensionProtocolOptions = http2Only()
	return []*clusterv3.Cluster{cluster}
}

// ingressTracing makes a span of each client request. It is nil without a collector.
func (c *Config) ingressTracing() *hcmv3.HttpConnectionManager_Tracing {
	tracing := c.tracing()
	if tracing == nil {
		return nil
	}
	for _, key := range []string{metadata.Method, metadata.Server, metadata.Tool, metadata.Outcome, metadata.CallID} {
		tracing.CustomTags = append(tracing.CustomTags, spanTag(key, &metadatav3.MetadataKind{
			Kind: &metadatav3.MetadataKind_Request_{Request: &metadatav3.MetadataKind_Request{}},
		}))
	}
	return tracing
}

// egressTracing continues the trace that an upstream request carries, sampled or not.
func (c *Config) egressTracing() *hcmv3.HttpConnectionManager_Tracing {
	tracing := c.tracing()
	if tracing == nil {
		return nil
	}
	// A span's http.url would otherwise hold the path and query, and any secret in them.
	tracing.MaxPathTagLength = wrapperspb.UInt32(1)
	tracing.CustomTags = []*tracingv3.CustomTag{spanTag(tagServer, &metadatav3.MetadataKind{
		Kind: &metadatav3.MetadataKind_Route_{Route: &metadatav3.MetadataKind_Route{}},
	})}
	return tracing
}

func (c *Config) tracing() *hcmv3.HttpConnectionManager_Tracing {
	if c.Collector == "" {
		return nil
	}
	exporter := &tracev3.OpenTelemetryConfig{ServiceName: "attache", Sampler: c.sampler()}
	if u := c.collectorURL(); u != nil {
		exporter.HttpService = &corev3.HttpService{HttpUri: &corev3.HttpUri{
			Uri:              u.String(),
			HttpUpstreamType: &corev3.HttpUri_Cluster{Cluster: c.Instance.Name(collectorCluster)},
			Timeout:          durationpb.New(connectTimeout),
		}}
	} else {
		exporter.GrpcService = c.grpcService(collectorCluster)
	}
	return &hcmv3.HttpConnectionManager_Tracing{Provider: &tracev3.Tracing_Http{
		Name:       "envoy.tracers.opentelemetry",
		ConfigType: &tracev3.Tracing_Http_TypedConfig{TypedConfig: pack(exporter)},
	}}
}

// sampler thins out only the traces that begin here. From Envoy 1.40 on, the connection manager's
// own random_sampling would also drop those that a client sampled.
func (c *Config) sampler() *corev3.TypedExtensionConfig {
	if c.TraceSampling == nil {
		return nil
	}
	const perPercent = 10_000
	share := &typev3.FractionalPercent{Numerator: uint32(math.Round(*c.TraceSampling * perPercent)), Denominator: typev3.FractionalPercent_MILLION}
	return &corev3.TypedExtensionConfig{
		Name: "envoy.tracers.opentelemetry.samplers.parent_based",
		TypedConfig: pack(&samplersv3.ParentBasedSamplerConfig{WrappedSampler: &corev3.TypedExtensionConfig{
			Name:        "envoy.tracers.opentelemetry.samplers.trace_id_ratio_based",
			TypedConfig: pack(&samplersv3.TraceIdRatioBasedSamplerConfig{SamplingPercentage: share}),
		}}),
	}
}

func spanTag(key string, kind *metadatav3.MetadataKind) *tracingv3.CustomTag {
	return &tracingv3.CustomTag{Tag: "attache." + key, Type: &tracingv3.CustomTag_Metadata_{Metadata: &tracingv3.CustomTag_Metadata{
		Kind: kind,
		MetadataKey: &metadatav3.MetadataKey{
			Key:  metadata.Namespace,
			Path: []*metadatav3.MetadataKey_PathSegment{{Segment: &metadatav3.MetadataKey_PathSegment_Key{Key: key}}},
		},
	}}}
}
