package envoy

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/requests"
)

// ServerID names a server together with its egress rules. Changed rules get a new id, so one Envoy
// can hold both sets during a reload, and an Envoy with outdated rules is found out by a probe.
// Certificates are no part of it: they rotate, and their paths differ from machine to machine.
func ServerID(server *config.Server) string {
	parts := []string{server.Name.Value}
	if rules := server.Egress; rules != nil {
		parts = append(parts, strconv.FormatBool(rules.AllowPrivate.Value))
		if rules.TLS != nil {
			parts = append(parts, fmt.Sprint("tls ", rules.TLS.CA.IsSet(), rules.TLS.Cert.IsSet())+rules.TLS.MinVersion.Value)
		}
		if proxy := rules.ForwardProxy(); proxy != nil {
			parts = append(parts, "proxy "+proxy.URL.String())
		}
		parts = append(parts, slices.Sorted(slices.Values(config.Values(rules.Hosts)))...)
		for _, entry := range rules.ConnectTo {
			parts = append(parts, entry.Key.Value+" to "+entry.Value.Value)
		}
		if requests.Limited(rules) {
			parts = append(parts, fmt.Sprint("requests ", requests.Rules(rules)))
		}
	}
	if server.CallsGRPC() {
		parts = append(parts, "calls gRPC")
	}
	return digest(parts...)
}

// NamedID is a ServerID with the server's name before it. An Envoy that someone else configures may
// get new rules before the processor gets the file. It gives a NamedID the very rules that it names
// if it has them, and otherwise the newest rules of that name.
func NamedID(server *config.Server) string {
	proxy := server.Egress.ForwardProxy()
	if proxy != nil && proxy.Authorization == "" {
		proxy = nil
	}
	return nameKey(server, proxy) + "." + ServerID(server)
}

// nameKey takes the proxy whose credentials a request carries, so that they reach no other.
func nameKey(server *config.Server, proxy *config.ForwardProxy) string {
	if proxy == nil {
		return digest(server.Name.Value)
	}
	return digest(server.Name.Value, proxy.URL.String())
}

// newestByName returns the ServerID of the newest rules under each server's name.
func (c *Config) newestByName() map[string]string {
	newest := map[string]string{}
	for _, tree := range slices.Backward(c.trees) {
		tree.WalkEgress(func(server *config.Server) { newest[server.Name.Value] = ServerID(server) })
	}
	return newest
}

// domains returns the values of ServerHeader that select a server's rules. Envoy tries a whole
// value first, then a suffix, then a prefix.
func (c *Config) domains(server *config.Server, newestByName map[string]string) []string {
	id := ServerID(server)
	if c.xdsDir != "" {
		return []string{id} // attache itself keeps old rules for as long as they are used
	}
	domains := []string{id, "*." + id}
	if newestByName[server.Name.Value] == id {
		domains = append(domains, nameKey(server, nil)+".*", nameKey(server, server.Egress.ForwardProxy())+".*")
	}
	return slices.Compact(domains)
}
