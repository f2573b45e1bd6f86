package declared

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/schema"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// importedFormer returns the Former of a tool that was made from a document, and otherwise nil.
func importedFormer(component *compose.Component, source *config.Tool) func() jsontext.Value {
	if source.Former == nil {
		return nil
	}
	return func() jsontext.Value {
		former := source.Former(source.Name.Value)
		if former == nil {
			return nil
		}
		def := rawjson.Split(component.Def)
		for _, key := range []string{"description", "inputSchema", "outputSchema"} {
			def = def.With(key, rawjson.Get(former, key))
		}
		return def.JSON()
	}
}

// declaredFormer returns the Former of a hand-written tool, whose schemas older lockfiles hold as written.
// It is nil where they are also listed so.
func declaredFormer(def jsontext.Value, input, output *schema.Schema) func() jsontext.Value {
	hasRepeats := func(s *schema.Schema) bool { return !bytes.Equal(s.JSON(), schema.WithoutRepeats(s.JSON())) }
	if rawjson.Get(input.JSON(), "properties") != nil && !hasRepeats(input) && !hasRepeats(output) {
		return nil
	}
	return func() jsontext.Value {
		written := rawjson.Set(input.JSON(), rawjson.String("object"), "type")
		return rawjson.Split(def).With("inputSchema", written).With("outputSchema", output.JSON()).JSON()
	}
}
