package openapi

import (
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/compose/rest"
	"github.com/attache-mcp/attache/internal/config"
)

// Kinds is the openapi source.
var Kinds = []config.Kind{config.KindOf[Settings](config.InServer, "openapi", "Tools made from an OpenAPI document.")}

// Settings is the keys under openapi, which select operations of a document to serve as tools.
type Settings struct {
	Pos           config.Pos              `definition:"OpenAPI"`
	Spec          config.Text             `key:"spec,required" doc:"A Swagger 2.0 or OpenAPI 3 document: a file, or a URL that is fetched at each load."`
	SpecHeaders   config.Map[config.Text] `key:"spec_headers" doc:"Headers for fetching the document."`
	BaseURL       config.Text             `key:"base_url" doc:"Where the API is. Default: defaults.base_url, else the document's server."`
	Tags          []config.Text           `key:"tags" doc:"Serve the operations that have one of these tags."`
	Operations    []config.Text           `key:"operations" doc:"Serve the operations whose id or tool name matches one of these globs."`
	Methods       []config.Text           `key:"methods" doc:"Serve only the operations of these HTTP methods."`
	Except        []config.Text           `key:"except" doc:"Leave out the operations whose id or tool name matches one of these globs."`
	OutputSchemas config.Bool             `key:"output_schemas" doc:"True lists output schemas, and checks and prunes results by them. False drops structuredContent too. Default: results arrive whole, also as structuredContent."`
}

func (s *Settings) isURL() bool { return strings.Contains(s.Spec.Value, "://") }

// Describe implements config.Source. A file has no label, since its tools count as the server's own.
func (s *Settings) Describe() config.SourceInfo {
	if s.isURL() {
		return config.SourceInfo{Label: "an OpenAPI document at a URL", Purpose: "openapi_tool", Remote: true, Shareable: true}
	}
	return config.SourceInfo{Purpose: "openapi_tool", Shareable: true}
}

// Complete adds a file's operations to the server's declared tools.
func (s *Settings) Complete(in *config.Document, server *config.Server) {
	if s.Spec.IsSet() && !s.isURL() {
		spec := in.Open(s.Spec.Value, &yaml.Node{Line: s.Spec.Pos.Line, Column: s.Spec.Pos.Column})
		server.Tools = append(server.Tools, s.tools(spec, nil, server)...)
	}
}

// Check implements config.Checked.
func (s *Settings) Check(c *config.Checker) {
	c.WebURL("base_url", s.BaseURL)
	if s.isURL() {
		c.WebURL("spec", s.Spec)
	} else if len(s.SpecHeaders) > 0 && c.Known(s.Spec) {
		c.Errorf(s.SpecHeaders[0].Key.Pos, "spec_headers has no effect, since spec is a file")
	}
	for _, header := range s.SpecHeaders {
		rest.CheckHeaderName(c.Problems, header.Key)
	}
	// A missing egress is reported here, and not inside the document.
	c.FirstRequest, c.UsesDefaults = s.Pos, true
}
