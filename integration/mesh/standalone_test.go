//go:build mesh

package mesh

import (
	"maps"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/attache-mcp/attache/internal/testtool"
)

type object = map[string]any

// xds is what a control plane's generator gives one proxy.
type xds struct {
	Listeners []object `json:"listeners"`
	Clusters  []object `json:"clusters"`
	Routes    []object `json:"routes"`
}

// standalone is what it takes to run a proxy's xDS on stock Envoy, on loopback, with no control plane.
type standalone struct {
	// ingress begins the name of the listener that moves to listen. Of the rest, only attache's are kept.
	ingress, listen, admin string
	// endpoints holds the address of each discovered cluster that is used, by a part of its name.
	endpoints map[string]string
	// ca and identity stand in for every secret.
	ca, identity *testtool.Certificate
}

func socket(address string) object {
	host, port, _ := net.SplitHostPort(address)
	return object{"socket_address": object{"address": host, "port_value": port}}
}

func name(value any) string {
	fields, _ := value.(object)
	text, _ := fields["name"].(string)
	return text
}

func (s standalone) bootstrap(t *testing.T, from xds) string {
	t.Helper()
	var listeners []any
	for _, listener := range from.Listeners {
		if strings.HasPrefix(name(listener), s.ingress) {
			listener["address"] = socket(s.listen)
		} else if !strings.HasPrefix(name(listener), "attache_egress") {
			continue
		}
		listeners = append(listeners, listener)
	}
	var clusters []any
	for _, cluster := range from.Clusters {
		if !strings.HasPrefix(name(cluster), "attache_") {
			s.makeStatic(cluster)
		}
		clusters = append(clusters, cluster)
	}
	secrets := object{}
	resources := s.inline(object{"listeners": listeners, "clusters": clusters}, from.Routes, secrets)
	encoded, err := json.Marshal(object{
		"node":             object{"id": "test", "cluster": "test"},
		"admin":            object{"address": socket(s.admin)},
		"static_resources": object{"listeners": resources["listeners"], "clusters": resources["clusters"], "secrets": slices.Collect(maps.Values(secrets))},
	})
	if err != nil {
		t.Fatal(err)
	}
	return string(encoded)
}

// makeStatic leaves a cluster with no endpoint but the one that the test has named for it.
func (s standalone) makeStatic(cluster object) {
	for _, field := range []string{"type", "cluster_type", "eds_cluster_config", "lb_policy", "original_dst_lb_config", "cleanup_interval", "upstream_bind_config", "common_lb_config", "load_balancing_policy"} {
		delete(cluster, field)
	}
	assignment := object{"cluster_name": name(cluster)}
	for part, address := range s.endpoints {
		if strings.Contains(name(cluster), part) {
			endpoint := object{"endpoint": object{"address": socket(address)}}
			// A discovered endpoint carries the labels that choose its TLS settings.
			if matches, ok := cluster["transport_socket_matches"].([]any); ok {
				first, _ := matches[0].(object)
				endpoint["metadata"] = object{"filter_metadata": object{"envoy.transport_socket_match": first["match"]}}
			}
			assignment["endpoints"] = []any{object{"lb_endpoints": []any{endpoint}}}
		}
	}
	cluster["load_assignment"] = assignment
}

// inline replaces each reference to the control plane, and drops the filters that only Istio's own
// build has, or that need iptables.
func (s standalone) inline(node object, routes []object, secrets object) object {
	if rds, ok := node["rds"].(object); ok {
		delete(node, "rds")
		table := routes[slices.IndexFunc(routes, func(table object) bool { return name(table) == rds["route_config_name"] })]
		node["route_config"] = table
	}
	for field, value := range node {
		children, isList := value.([]any)
		if isList {
			children = slices.DeleteFunc(children, func(child any) bool {
				return strings.HasSuffix(field, "filters") && (strings.HasPrefix(name(child), "istio.") || strings.HasSuffix(name(child), "original_dst"))
			})
			node[field] = children
		} else {
			children = []any{value}
		}
		for _, child := range children {
			child, ok := child.(object)
			if !ok {
				continue
			}
			if child["sds_config"] != nil {
				delete(child, "sds_config")
				secrets[name(child)] = s.secret(name(child), isList)
			}
			s.inline(child, routes, secrets)
		}
	}
	return node
}

// Only certificates are referred to in lists.
func (s standalone) secret(name string, certificate bool) object {
	if certificate {
		return object{"name": name, "tls_certificate": object{
			"certificate_chain": object{"inline_string": s.identity.CertPEM},
			"private_key":       object{"inline_string": s.identity.KeyPEM},
		}}
	}
	return object{"name": name, "validation_context": object{"trusted_ca": object{"inline_string": s.ca.CertPEM}}}
}
