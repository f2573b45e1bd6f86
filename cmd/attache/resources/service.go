package resources

import (
	"cmp"
	"fmt"

	"github.com/attache-mcp/attache/internal/rawjson"
)

const serviceField = "spec.service"

// Service is a Service of the server's own namespace.
type Service struct {
	Name     string `json:"name"`
	Port     int    `json:"port"`
	Protocol string `json:"protocol"`
	Path     string `json:"path"`
}

// protocols says where in a mount each protocol's URL goes.
var protocols = map[string]struct{ source, key, path string }{
	"MCP":     {"upstream", "url", "/mcp"},
	"OpenAPI": {"openapi", "base_url", ""},
	"gRPC":    {"grpc", "url", ""},
}

// addTo writes the keys that the reference stands for. They are held to the allowance like any
// others, since an ExternalName Service can lead anywhere.
func (s *Service) addTo(p *part) Faults {
	protocol, known := protocols[s.Protocol]
	if !known {
		return Faults{{Place: serviceField + ".protocol", Message: "expected MCP, OpenAPI or gRPC"}}
	}
	urlPlace := mountField + "." + protocol.source + "." + protocol.key
	if rawjson.Get(p.keys, protocol.source, protocol.key) != nil {
		return Faults{{Place: urlPlace, Message: "this has no effect beside spec.service"}}
	}
	for _, key := range []string{protocol.source, "egress"} {
		if given := rawjson.Get(p.keys, key); given != nil && given.Kind() != '{' {
			return Faults{{Place: mountField + "." + key, Message: "expected a mapping"}}
		}
	}
	host := fmt.Sprintf("%s.%s.svc.cluster.local:%d", s.Name, p.Namespace, s.Port)
	hosts := entries(rawjson.Get(p.keys, "egress", "hosts"))
	p.fromService = []string{urlPlace, mountField + ".egress.allow_private", fmt.Sprintf("%s.egress.hosts[%d]", mountField, len(hosts))}
	p.keys = rawjson.Set(p.keys, rawjson.String("http://"+host+cmp.Or(s.Path, protocol.path)), protocol.source, protocol.key)
	p.keys = rawjson.Set(p.keys, rawjson.Array(append(hosts, rawjson.String(host))...), "egress", "hosts")
	p.keys = rawjson.Set(p.keys, []byte("true"), "egress", "allow_private")
	return nil
}
