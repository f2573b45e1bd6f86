package openapi

import "github.com/attache-mcp/attache/internal/config"

// Kinds is the openapi source.
var Kinds = []config.Kind{config.KindOf[Settings](config.InServer, "openapi", "Tools made from an OpenAPI document.")}

// Settings is the keys under openapi, which select operations of a document to serve as tools.
type Settings struct {
	Pos           config.Pos    `definition:"OpenAPI"`
	Spec          config.File   `key:"spec,required" doc:"A Swagger 2.0, OpenAPI 3.0 or 3.1 file."`
	BaseURL       config.Text   `key:"base_url" doc:"Where the API is. Default: defaults.base_url, else the document's server."`
	Tags          []config.Text `key:"tags" doc:"Serve the operations that have one of these tags."`
	Operations    []config.Text `key:"operations" doc:"Serve the operations whose id or tool name matches one of these globs."`
	OutputSchemas config.Bool   `key:"output_schemas" doc:"Whether to list output schemas, and hold results to them. Default: true."`
}

// Describe implements config.Source. It has no label, since its tools count as the server's own.
func (*Settings) Describe() config.SourceInfo { return config.SourceInfo{Purpose: "openapi_tool"} }

// Complete adds the document's operations to the server's declared tools.
func (s *Settings) Complete(in *config.Document, server *config.Server) {
	if spec := in.Parse(s.Spec); spec != nil {
		server.Tools = append(server.Tools, spec.Tools(Tools(spec, server))...)
	}
}

// Check implements config.Checked.
func (s *Settings) Check(c *config.Checker) {
	c.WebURL("base_url", s.BaseURL)
	// A missing egress is reported here, and not inside the document.
	c.FirstRequest, c.UsesDefaults = s.Pos, true
}
