package openapi

import (
	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/internal/config"
)

// Bundler converts a document's schemas for a translation that derives tools by another product's
// rules. It keeps every property and constraint, in arguments and results alike, and reads no other file.
type Bundler struct {
	source  *config.Document
	schemas *schemas
}

// NewBundler returns a bundler that warns in source's Problems of the keywords it leaves out.
func NewBundler(source *config.Document) *Bundler {
	d := newDocument(source)
	d.alone = true
	s := newSchemas(d, false)
	s.keepHidden = true
	return &Bundler{source, s}
}

// Bundle returns a schema made of the document's nodes as self-contained JSON Schema 2020-12. The
// result shares no node, so the caller may change it.
func (b *Bundler) Bundle(schema *yaml.Node) (*yaml.Node, error) {
	data, needed := b.source.Data(schema), uses{}
	root, err := b.schemas.top(data, needed)
	if err == nil {
		err = needed.define(root, data.Pos)
	}
	if err != nil {
		return nil, err
	}
	return nodeOf(b.source.Data(root.Node)), nil
}
