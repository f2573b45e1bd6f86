package schema

import (
	"context"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
)

// Deferred compiles a schema, anew at each call. It returns nil where there is none.
type Deferred func() (*Schema, error)

func none() (*Schema, error) { return nil, nil }

// Defer is Compile for a tool's schema. A file can have thousands, at twenty times the size of their
// text once compiled, so it is only checked now, and listed serves only for its JSON and Properties.
// A generated one is not even checked, and lists no properties.
func Defer(ctx context.Context, env *compose.Env, source *config.Schema, generated bool) (listed *Schema, compiled Deferred) {
	switch {
	case source == nil:
		return nil, none
	case generated:
		listed = &Schema{document: source.Document.JSON()}
	case isPlain(source.Document):
		listed = &Schema{document: source.Document.JSON(), properties: plainProperties(source.Document)}
		slices.Sort(listed.properties)
		listed.properties = slices.Compact(listed.properties)
	default:
		checked := Compile(ctx, env, source)
		if !checked.Known() {
			return checked, func() (*Schema, error) { return checked, nil }
		}
		listed = &Schema{document: checked.document, properties: checked.Properties()}
	}
	return listed, compileLater(listed.document, source.Whole, env.Limits().Request)
}

func compileLater(document jsontext.Value, whole func() config.Data, room config.Bytes) Deferred {
	return func() (*Schema, error) {
		document := document
		if whole != nil {
			document = whole().JSON()
		}
		s, err := compile(document)
		if err == nil {
			s.room = room
		}
		return s, err
	}
}
