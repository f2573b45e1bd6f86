// Package openapi turns the operations of a Swagger 2.0 or OpenAPI 3 document into ordinary http tools.
package openapi

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/compose/rest"
	"github.com/attache-mcp/attache/internal/config"
)

// tools returns the tools that the block selects from a document. from is the URL that it came from, if any.
func (s *Settings) tools(spec *config.Document, from *url.URL, server *config.Server) []*config.Tool {
	if spec == nil {
		return nil
	}
	d := open(spec)
	if d == nil {
		return nil
	}
	convert := func(c *converter) []*yaml.Node {
		c.from, c.alone = from, from != nil
		c.outputs, c.structured = s.OutputSchemas.Or(c.former), !s.OutputSchemas.IsSet()
		c.supply(server)
		return c.mounted(s, server)
	}
	spec.Root = nil // d has a copy, and a large document's nodes take hundreds of megabytes
	c := newConverter(d)
	abridged, former := c.abridgedOutputs, formerContracts(spec.File, convert)
	tools := spec.Tools(convert(c))
	for _, tool := range tools {
		tool.Former = former
		if whole, ok := abridged[tool.Name.Value]; ok && tool.OutputSchema != nil {
			tool.OutputSchema.Whole = whole.wholeData
		}
	}
	return tools
}

// mounted converts the operations of a server's openapi block.
func (c *converter) mounted(block *Settings, server *config.Server) []*yaml.Node {
	defaults := rest.DefaultsOf(server)
	operations := c.selected(block, c.operations())
	if server.Credentials == nil && len(c.supplied) == 0 {
		if needed := c.neededSchemes(operations); len(needed) > 0 {
			c.Warnf(block.Pos, "the document asks for the security scheme %q, and this server has no credentials", needed[0])
		}
	}
	if block.BaseURL.IsSet() && !allows(server, block.BaseURL.Value) {
		c.Errorf(block.BaseURL.Pos, "base_url: its host is not in egress.hosts")
		return nil
	}
	if block.BaseURL.IsSet() || defaults.BaseURL.IsSet() {
		return c.tools(operations, func(operation) (string, error) { return strings.TrimRight(block.BaseURL.Value, "/"), nil })
	}

	reachable := func(base string) error {
		if !allows(server, base) {
			return fmt.Errorf("its server, %s, is not in egress.hosts", base)
		}
		return nil
	}
	base := c.baseURL()
	if slices.ContainsFunc(operations, func(op operation) bool { return op.server == "" }) {
		if base == "" {
			c.Errorf(block.Pos, "openapi needs base_url, since the document gives no absolute URL for its server")
			return nil
		}
		if err := reachable(base); err != nil {
			c.Errorf(block.Pos, "the document cannot be served: %v", err)
			return nil
		}
	}
	return c.tools(operations, func(op operation) (string, error) {
		own := cmp.Or(op.server, base)
		return own, reachable(own)
	})
}
