// Package grpc serves the methods of a gRPC server as tools, and is the step that calls one.
package grpc

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/match"

	"github.com/attache-mcp/attache/compose/rest"
	"github.com/attache-mcp/attache/internal/config"
)

// Kinds is the grpc source, and the step, which may also stand in place of steps.
var Kinds = []config.Kind{
	config.KindOf[Settings](config.InServer, "grpc", "Tools made from the methods of a gRPC server."),
	config.KindOf[Step](config.InWork, "grpc", "One call of a gRPC method."),
	config.KindOf[Step](config.InStep, "grpc", "A call of a gRPC method."),
}

// Settings is the keys under a server's grpc.
type Settings struct {
	Pos           config.Pos    `definition:"GRPC"`
	URL           config.Text   `key:"url,required" doc:"The server: http://host:port for plaintext, or https:// for TLS."`
	Only          []config.Text `key:"only" doc:"Serve the methods whose full name matches one of these globs, such as shop.Orders/Get*."` // nil where absent
	Except        []config.Text `key:"except" doc:"Leave out the methods whose full name matches one of these globs."`
	Descriptors   config.File   `key:"descriptors" doc:"A binary FileDescriptorSet, in place of server reflection."`
	Protos        []config.File `key:"protos" doc:".proto files, in place of server reflection."`
	ImportPaths   []config.Path `key:"import_paths" doc:"The folders in which imports are found. Default: those of protos, then this file's."`
	OutputSchemas config.Bool   `key:"output_schemas" doc:"Whether to list output schemas, and return structured content. Default: true."`
	CallKeys

	// api is what the files describe. It is nil under reflection, and empty where they are at fault.
	api *api
}

// CallKeys are the keys that a source gives to all of its calls, and a step to its own.
type CallKeys struct {
	Metadata    config.Map[config.Template] `key:"metadata" doc:"Metadata templates. The value of a name that ends in -bin is base64."`
	Timeout     config.Duration             `key:"timeout" min:"1ms" doc:"For one attempt, and the deadline that the server is told. Default: 30s."`
	Retry       *rest.Retry                 `key:"retry" doc:"When to make the call again. Statuses are given by name, such as UNAVAILABLE."`
	MaxMessages config.Int                  `key:"max_messages" min:"1" max:"100000" doc:"A server stream is ended after this many messages. Default: 100."`
}

func settingsOf(server *config.Server) *Settings { return config.Find[*Settings](server.Sources) }

func (s *Settings) reflects() bool { return !s.Descriptors.IsSet() && s.Protos == nil }

// Describe implements config.Source.
func (s *Settings) Describe() config.SourceInfo {
	return config.SourceInfo{Label: "a gRPC server", Purpose: "grpc_tool", Remote: s.reflects(), GRPC: true, Shareable: true}
}

// selects reports whether a method, given by its full name, is to be a tool.
func (s *Settings) selects(name string) bool {
	matches := func(pattern config.Text) bool { return match.Match(name, pattern.Value) }
	return (s.Only == nil || slices.ContainsFunc(s.Only, matches)) && !slices.ContainsFunc(s.Except, matches)
}

// Reaches implements config.Reacher.
func (s *Settings) Reaches(*config.Server) (all []config.Reach) {
	if s.api != nil {
		for _, m := range s.api.served {
			all = append(all, s.reach(m.name))
		}
		return all
	}
	for _, m := range reflectionMethods() {
		all = append(all, s.reach(m.name))
	}
	if s.Only == nil {
		return append(all, s.reach("*/*"))
	}
	for _, pattern := range config.Values(s.Only) {
		if at := strings.IndexAny(pattern, "*?"); at >= 0 && !strings.Contains(pattern, "/") {
			pattern = pattern[:at] + "*/*" // any of its wildcards may stand for the slash
		}
		all = append(all, s.reach(pattern))
	}
	return all
}

var wildcards = regexp.MustCompile(`[*?]+`)

// reach returns the request for a method, in whose name each wildcard becomes a placeholder.
func (s *Settings) reach(name string) config.Reach {
	reach := config.Request(http.MethodPost, s.URL)
	reach.Base, reach.URL.Source = reach.URL, "/"+wildcards.ReplaceAllLiteralString(name, "${name}")
	return reach
}

var (
	patternForm  = config.NewForm(`^[\w.*?]*[*?/][\w.*?/]*$`, "a method's full name or a glob, such as shop.Orders/Get* or shop.Orders/*")
	metadataForm = config.NewForm(`^[\w.-]+$`, "a name of letters, digits, _, . and -")
)

// Check implements config.Checked.
func (s *Settings) Check(c *config.Checker) {
	c.Requests(s.Pos)
	if address := c.WebURL("url", s.URL); address != nil && address.RawQuery != "" {
		c.Errorf(s.URL.Pos, "url: a gRPC call cannot have a query")
	}
	protos := config.ListKey("protos", s.Protos, s.Pos)
	c.AtMostOne(config.Key("descriptors", s.Descriptors.Pos), protos)
	c.Needs(s.Pos, protos, config.ListKey("import_paths", s.ImportPaths, s.Pos))
	patterns := slices.Concat(s.Only, s.Except)
	c.Matches("only", patternForm, s.Only...)
	c.Matches("except", patternForm, s.Except...)
	s.check(c)
	if s.api == nil || s.api.methods == nil {
		return
	}
	for _, pattern := range patterns {
		if c.Known(pattern) && patternForm.Fits(pattern.Value) && !s.api.has(pattern.Value) {
			c.Errorf(pattern.Pos, "no method matches %q%s", pattern.Value, config.Suggest(pattern.Value, s.api.names))
		}
	}
	for _, warning := range s.api.warnings {
		c.Warnf(s.Pos, "%s", warning)
	}
}

func (k *CallKeys) check(c *config.Checker) {
	c.Timeout(k.Timeout)
	for _, entry := range k.Metadata {
		c.Matches("metadata", metadataForm, entry.Key)
		if name := strings.ToLower(entry.Key.Value); strings.HasPrefix(name, "grpc-") || name == "content-type" {
			c.Errorf(entry.Key.Pos, "the metadata %q cannot be set: content-type and grpc-* belong to the protocol", entry.Key.Value)
		}
	}
	if k.Retry == nil {
		return
	}
	causes := slices.Concat(rest.RetryCauses, failureNames())
	for i, cause := range k.Retry.RetryOn {
		if at := slices.IndexFunc(causes, func(known string) bool { return strings.EqualFold(known, cause.Value) }); at >= 0 {
			k.Retry.RetryOn[i].Value = causes[at]
		} else if c.Known(cause) {
			c.Errorf(cause.Pos, "retry_on: expected connect_error, timeout or a status such as UNAVAILABLE, found %q%s", cause.Value, config.Suggest(cause.Value, causes))
		}
	}
}

func (k *CallKeys) http() rest.HTTP {
	return rest.HTTP{Headers: k.Metadata, Timeout: k.Timeout, Retry: k.Retry}
}
