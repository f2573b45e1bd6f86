package envoy

import (
	"strings"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
)

// Instance tells one attache's listeners, clusters, filters and routes from another's in the same
// Envoy. It is empty where there can be only one.
type Instance string

// Name returns the instance's own form of a name.
func (i Instance) Name(name string) string {
	if i == "" {
		return name
	}
	return name + "/" + string(i)
}

// withCommonStats keeps the instance out of a cluster's stats, so that one alert serves every instance.
func (i Instance) withCommonStats(cluster *clusterv3.Cluster) *clusterv3.Cluster {
	if i != "" {
		cluster.AltStatName = strings.Replace(cluster.Name, i.Name(""), "", 1)
	}
	return cluster
}

// OnRoutes limits SharedLoggers to the routes whose name passes a CEL method, such as endsWith('/shop').
// Two instances on one listener would otherwise each count the other's calls.
func OnRoutes(method string, loggers []*accesslogv3.AccessLog) []*accesslogv3.AccessLog {
	for _, logger := range loggers {
		logger.Filter = both(logger.Filter, expression("xds.route_name."+method))
	}
	return loggers
}
