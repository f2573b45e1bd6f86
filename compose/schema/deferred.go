package schema

import (
	"context"
	"sync"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
)

// Deferred returns a compiled schema, which is nil where there is none.
type Deferred func() (*Schema, error)

// Defer is Compile for a schema that may wait for its first use. A generated one does, since one
// document can have thousands, and then listed serves only for its JSON.
func Defer(ctx context.Context, env *compose.Env, source *config.Schema, generated bool) (listed *Schema, compiled Deferred) {
	if source == nil || !generated {
		listed = Compile(ctx, env, source)
		return listed, func() (*Schema, error) { return listed, nil }
	}
	return &Schema{document: source.Document.JSON()}, sync.OnceValues(func() (*Schema, error) {
		document := source.Document
		if source.Whole != nil {
			document = source.Whole()
		}
		s, err := compile(document.JSON())
		if err == nil {
			s.room = env.Limits().Request
		}
		return s, err
	})
}
