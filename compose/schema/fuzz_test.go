package schema

import (
	"testing"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

func FuzzFit(f *testing.F) {
	f.Add(`{"properties":{"n":{"type":"integer"},"list":{"items":{"anyOf":[{"$ref":"#"},{"type":"boolean"}]}},"s":{"pattern":"^(?!a)"}}}`,
		`{"n":"3.0","list":["true","{\"n\":null}"],"s":"b","lst":1}`)
	f.Fuzz(func(t *testing.T, schema, args string) {
		if mcp.Validate([]byte(schema), 32) != nil || mcp.Validate([]byte(args), 32) != nil {
			return
		}
		prepare := PrepareProxied(rawjson.Set(nil, []byte(schema), "inputSchema"), false)
		if fitted, err := prepare(t.Context(), &compose.Request{Args: []byte(args)}); err == nil && !fitted.IsValid() {
			t.Errorf("under %s, %s became %s", schema, args, fitted)
		}
	})
}
