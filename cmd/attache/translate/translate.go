// Package translate recognises files in other formats, and gives the loader the tool files that
// they mean. Nothing outside it knows those formats.
package translate

import (
	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/cmd/attache/translate/mcpservers"
	"github.com/attache-mcp/attache/cmd/attache/translate/sbproxy"
	"github.com/attache-mcp/attache/cmd/attache/translate/zilla"
	"github.com/attache-mcp/attache/compose/kinds"
	"github.com/attache-mcp/attache/compose/openapi"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/native"
)

// format is one kind of file. No tool file has the keys by which one is detected.
type format struct {
	detect    func(root *yaml.Node) bool
	translate func(*config.Document, *native.Paths) *yaml.Node
}

var formats = []format{
	// First, so that no extra key in a stranger's document makes it a format that can start commands.
	{openapi.Detect, openapi.Translate},
	{sbproxy.Detect, sbproxy.Translate},
	{zilla.Detect, zilla.Translate},
	{mcpservers.Detect, mcpservers.Translate},
}

// translate returns nil for a document in none of the formats.
func translate(doc *config.Document, paths *native.Paths) *yaml.Node {
	for _, f := range formats {
		if f.detect(doc.Root) {
			return f.translate(doc, paths)
		}
	}
	return nil
}

// Options returns options that load every kind of key, and every other format.
func Options(options config.Options) config.Options {
	options.Translate = func(doc *config.Document) *yaml.Node { return translate(doc, &native.Paths{}) }
	options.Kinds = kinds.All
	return options
}

// Import returns, as YAML, the very tool file that loading path would serve, or nil if that has an
// error. Its paths are relative to dir or, where dir is empty, absolute.
func Import(path, dir string) ([]byte, *config.Problems) {
	var root *yaml.Node
	var paths native.Paths
	options := Options(config.Options{Offline: true})
	options.Translate = func(doc *config.Document) *yaml.Node {
		root = translate(doc, &paths)
		if root == nil {
			doc.Errorf(doc.Root, "expected an sbproxy, Zilla, OpenAPI or mcpServers file; a tool file needs no import")
			return native.Map(doc.Pos(doc.Root)).Node
		}
		return root
	}
	_, problems := config.Load(path, options)
	if problems.Failed() {
		return nil, problems
	}
	if dir != "" {
		paths.RelativeTo(dir)
	}
	text, err := native.Print(root)
	if err != nil {
		problems.Errorf(config.Pos{File: path}, "cannot be written as YAML: %v", err)
	}
	return text, problems
}
