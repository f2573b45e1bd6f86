package plan

import (
	"reflect"
	"slices"
	"strings"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/internal/config"
)

// understood lists, by the type that has them, the keys that open nothing or that plan compares in
// some other way. A change to any other key counts as opening, so that a new one cannot be overlooked.
var understood = map[reflect.Type][]string{
	reflect.TypeFor[config.Auth]():     {"jwt", "tokens", "sign_in"},
	reflect.TypeFor[config.Endpoint](): {"listen", "path", "public_url", "tls", "auth", "state", "stats", "discovery", "toolsets", "pinned", "search_tool", "call_tool", "page_size", "limits"},
	reflect.TypeFor[config.Toolset]():  {"only", "except", "discovery", "pinned", "instructions"},
	reflect.TypeFor[config.Server](): {
		"name", "version", "instructions", "status", "ttl", "timeout", "scopes", "scope", "egress", "tools", "resources", "prompts",
		"mounts", "filters", "extensions", "endpoint", "strict_arguments",
	},
	reflect.TypeFor[config.Mount]():    {"file", "prefix", "separator", "prefix_when", "uri_format", "scope", "only", "except", "override", "hide_secrets"},
	reflect.TypeFor[config.Override](): {"name", "title", "description", "annotations", "scope", "arguments"},
	reflect.TypeFor[config.Egress]():   {"hosts", "allow_private", "tls", "connect_to", "requests"},
}

// effects spares the keys that are known to work one way only.
var effects = map[string]effect{
	"audit": restricts, "response": restricts,
	"allowed_origins": permits, "list_unscoped": permits, "console": permits,
}

// otherKeys returns a fact for each key of a struct that is set and not understood. path goes before its name.
func otherKeys[T any](server, path string, keys *T) (facts []fact) {
	if keys == nil {
		return nil
	}
	for field, value := range reflect.ValueOf(keys).Elem().Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("key"), ",")
		if key == "" || value.IsZero() || slices.Contains(understood[reflect.TypeFor[T]()], key) {
			continue
		}
		effect, known := effects[key]
		if !known {
			effect = either
		}
		facts = append(facts, newFact(server, path+key, effect, value.Interface()))
	}
	return facts
}

// exposure is what the endpoint's keys allow by their values or together, though each alone is harmless.
func (s *side) exposure() (facts []fact) {
	endpoint := s.Endpoint
	if endpoint.UsesDiscovery(config.DiscoveryCode) {
		facts = append(facts, newFact("", "code mode", permits))
	}
	if listen := gateway.ListenAddress("", s.Tree); endpoint.Auth == nil && !listen.Local() {
		host, _ := listen.HostPort()
		facts = append(facts, newFact("", "listening on the network without auth", permits, host))
	}
	if endpoint.Console != nil && endpoint.Audit != nil && endpoint.Audit.CaptureArguments.Value {
		facts = append(facts, newFact("", "operators' view of everyone's arguments and results", permits))
	}
	return facts
}

// settings are the keys of the endpoint, the servers and the mounts that plan does not interpret.
func (s *side) settings() []fact {
	facts := slices.Concat(otherKeys("", "endpoint.", s.Endpoint), otherKeys("", "endpoint.auth.", s.Endpoint.Auth), s.signIn(), s.exposure())
	for _, toolset := range s.Endpoint.Toolsets {
		what := "toolset " + toolset.Key.Value
		facts = append(facts, newFact("", what, permits, toolset.Value.Only == nil, toolset.Value.Only, toolset.Value.Except))
		facts = append(facts, otherKeys("", what+": ", toolset.Value)...)
	}
	for _, server := range s.servers() {
		facts = append(facts, otherKeys(s.label(server), "", server)...)
		for _, block := range server.Sources {
			// One without a label has made its tools the server's own, whose requests are compared one by one.
			if source, ok := block.Value.(config.Source); ok && source.Describe().Label != "" {
				facts = append(facts, newFact(s.label(server), block.Key, permits, block.Value, server.Defaults))
			}
		}
		for _, mount := range server.Mounts {
			facts = append(facts, otherKeys(s.label(mount.Server), "", mount)...)
			if mount.HideSecrets.Value == config.HideInside {
				facts = append(facts, newFact(s.label(mount.Server), "hide_secrets: inside", permits))
			}
			for _, override := range mount.Override {
				facts = append(facts, otherKeys(s.label(mount.Server), "override."+override.Key.Value+".", override.Value)...)
			}
		}
	}
	return facts
}
