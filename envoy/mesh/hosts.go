package mesh

import (
	"net"
	"slices"
	"strings"

	"github.com/tidwall/match"

	"github.com/attache-mcp/attache/internal/config"
)

const serviceSuffix = ".svc.cluster.local"

// inMesh reports whether Istio has a cluster for a host, as far as its name tells.
func (i Istio) inMesh(host string) bool {
	return !matches(host, i.DirectHosts) && (NamesService(host) || matches(host, i.MeshHosts))
}

func matches(host string, globs []string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool { return match.Match(host, strings.ToLower(glob)) })
}

// namesPod reports whether a host is one pod of a headless Service, such as db-0.db.shop.svc.cluster.local.
func namesPod(host string) bool {
	name, inCluster := strings.CutSuffix(host, serviceSuffix)
	return inCluster && strings.Count(name, ".") > 1
}

// Explain says why Istio would not carry the requests to a host that looks like one in the cluster.
// It is empty for any other host. namespace is the pod's, if that is known.
func Explain(host, namespace string) string {
	const without = ", so requests to it go without mesh mTLS; "
	oneLabel := !strings.ContainsAny(host, ".*") && host != "localhost" && net.ParseIP(host) == nil
	switch {
	case namesPod(host):
		return "Istio has no cluster for one pod of a headless Service" + without + "give that pod a Service with a cluster IP"
	case oneLabel, strings.HasSuffix(host, ".svc"), strings.HasSuffix(host, serviceSuffix+"."), namespace != "" && strings.HasSuffix(host, "."+namespace):
		return "Istio knows a Service only by its full name" + without + "write SERVICE.NAMESPACE" + serviceSuffix + ", here and in the URLs"
	}
	return ""
}

// ServiceTypes is what no name can tell about a host in the mesh.
const ServiceTypes = "Istio's clusters cannot carry requests to a headless or ExternalName Service: name such a host in --direct-hosts"

// NamesService reports whether a host is the full name of a Kubernetes Service.
func NamesService(host string) bool { return strings.HasSuffix(host, serviceSuffix) && !namesPod(host) }

// services returns the hosts in the mesh that the file may call.
func (i Istio) services(tree *config.Tree, problems *config.Problems) []string {
	var hosts []string
	tree.WalkEgress(func(server *config.Server) {
		for _, rule := range server.Egress.Rules() {
			switch {
			case !i.inMesh(rule.Host):
				if why := Explain(rule.Host, i.Namespace); why != "" && !matches(rule.Host, i.DirectHosts) {
					problems.Warnf(rule.Entry.Pos, "%s, or accept that with --direct-hosts", why)
				}
			case strings.HasPrefix(rule.Host, "*") || rule.Ports == nil:
				problems.Errorf(rule.Entry.Pos, "Istio has a cluster for each service and port, so a host in the mesh takes no wildcard; list each host:port")
			case !server.Egress.AllowPrivate.Value:
				problems.Errorf(rule.Entry.Pos, "a host in the mesh has a private address, so this server needs allow_private: true")
			default:
				hosts = append(hosts, rule.Host)
			}
		}
	})
	slices.Sort(hosts)
	return slices.Compact(hosts)
}
