package openapi

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/native"
)

// response asks for JSON where the operation has it, and returns the output schema. There is one
// only if every success has the same, since a result must match it.
func (b *builder) response() rooted {
	var accept string
	var bodies []config.Data
	for _, status := range get(b.op.Data, "responses").Members {
		if !strings.HasPrefix(status.Key.Value, "2") {
			continue
		}
		response, err := b.resolve(status.Value)
		if err != nil && b.outputs {
			b.Warnf(b.op.Pos, "%s has no output schema: %v", b.op, err)
		}
		content := b.content(response, "produces")
		at := slices.IndexFunc(content, func(m media) bool { return isJSON(m.Key.Value) })
		bodies = append(bodies, config.Data{})
		if at >= 0 {
			accept, bodies[len(bodies)-1] = cmp.Or(accept, content[at].Key.Value), get(content[at].Value, "schema")
		}
	}
	if accept != "" && !b.supplied[placeOf("header", "accept")] {
		b.headers.literal("accept", accept)
	}
	if !b.outputs || b.op.method == http.MethodHead {
		return rooted{}
	}
	bodies = slices.CompactFunc(bodies, func(a, b config.Data) bool { return slices.Equal(a.JSON(), b.JSON()) })
	if len(bodies) != 1 || !bodies[0].IsSet() {
		return rooted{}
	}
	return b.outputSchema(bodies[0])
}

func (b *builder) outputSchema(body config.Data) rooted {
	needed := uses{}
	schema, err := b.out.top(body, needed)
	if err != nil {
		b.Warnf(b.op.Pos, "%s has no output schema: %v", b.op, err)
		return rooted{}
	}
	if kinds := b.kinds(body); schema.Get("type") == nil && len(kinds) == 1 && kinds["object"] && !b.nullable(body) {
		schema.Set("type", native.Text(b.op.Pos, "object"))
	}
	if kind := schema.Get("type"); kind == nil || kind.Value != "object" && kind.Value != "array" {
		return rooted{} // clients expect a structure, of one certain type
	}
	return rooted{schema, needed}
}
