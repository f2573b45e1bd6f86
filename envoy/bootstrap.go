package envoy

import (
	"time"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
)

// Envoy refuses a regular expression that compiles to over 100 instructions, which the rule for a
// long host name does. RegexLimitKey is the runtime key that raises that, and RegexLimit fits any name.
const (
	RegexLimitKey = "re2.max_program_size.error_level"
	RegexLimit    = 1024
)

// Bootstrap returns a whole configuration with static resources.
func (c *Config) Bootstrap() *bootstrapv3.Bootstrap {
	bootstrap := c.baseBootstrap()
	bootstrap.StaticResources.Listeners = c.listeners()
	bootstrap.StaticResources.Clusters = append(bootstrap.StaticResources.Clusters, c.fileClusters()...)
	return bootstrap
}

// baseBootstrap holds what no reload changes.
func (c *Config) baseBootstrap() *bootstrapv3.Bootstrap {
	bootstrap := &bootstrapv3.Bootstrap{
		Node:                &corev3.Node{Id: "attache", Cluster: "attache"},
		StaticResources:     &bootstrapv3.Bootstrap_StaticResources{Clusters: c.CollectorClusters()},
		BootstrapExtensions: c.BootstrapExtensions(),
		// Histograms show only after a flush.
		StatsFlushInterval: durationpb.New(time.Second),
		OverloadManager:    c.overloadManager(),
		LayeredRuntime:     &bootstrapv3.LayeredRuntime{Layers: []*bootstrapv3.RuntimeLayer{RuntimeLayer()}},
	}
	if c.Listen != "" {
		bootstrap.StaticResources.Clusters = append(bootstrap.StaticResources.Clusters, c.ProcessorCluster())
	}
	if c.Admin != "" {
		// The rest of the admin interface can stop Envoy and shows its keys.
		bootstrap.Admin = &bootstrapv3.Admin{
			Address:               c.Admin.proto(),
			IgnoreGlobalConnLimit: true,
			AllowPaths: []*matcherv3.StringMatcher{
				exactly("/ready"),
				exactly("/stats"), startingWith("/stats?"),
				exactly("/stats/prometheus"), startingWith("/stats/prometheus?"),
			},
		}
	}
	return bootstrap
}

// RuntimeLayer sets RegexLimit.
func RuntimeLayer() *bootstrapv3.RuntimeLayer {
	return &bootstrapv3.RuntimeLayer{Name: "attache.regex", LayerSpecifier: &bootstrapv3.RuntimeLayer_StaticLayer{
		StaticLayer: &structpb.Struct{Fields: map[string]*structpb.Value{RegexLimitKey: structpb.NewNumberValue(RegexLimit)}},
	}}
}

func (c *Config) listeners() []*listenerv3.Listener {
	egress := c.EgressListeners()
	if c.Listen == "" {
		return egress
	}
	for _, listener := range egress {
		listener.BypassOverloadManager = true // calls that were admitted may finish
	}
	return append([]*listenerv3.Listener{c.ingressListener()}, egress...)
}

// fileClusters are the clusters that depend on the tool file.
func (c *Config) fileClusters() []*clusterv3.Cluster {
	if c.Listen == "" {
		return c.EgressClusters()
	}
	return append(c.EgressClusters(), c.JWKSClusters()...)
}
