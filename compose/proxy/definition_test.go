package proxy

import (
	"testing"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// FuzzDefinition checks that a definition of an upstream's is either left out, or listed under the key that routes to it.
func FuzzDefinition(f *testing.F) {
	f.Add(`{"name":"t","title":null,"inputSchema":{"type":"object","properties":{"a":{"type":"integer","x-mcp-header":"A"}}},` +
		`"annotations":{"readOnlyHint":true},"execution":{"taskSupport":"required"}}`)
	f.Add(`{"name":"r","uri":"a:b","uriTemplate":"a:{b:3}{/c*}{?d,e}","arguments":[{"name":"a"}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		if mcp.Validate([]byte(text), 64) != nil {
			return
		}
		for _, kind := range compose.Kinds {
			component, _, err := define(kind, []byte(text), 0)
			if err != nil {
				continue
			}
			if mcp.Validate(component.Def, 64) != nil || rawjson.Text(component.Def, kind.KeyMember()) != component.Key() {
				t.Errorf("%s is listed as %s, under %q", text, component.Def, component.Key())
			}
			if kind == compose.Template {
				component.Matches(component.Name) // it only must not panic
			}
		}
	})
}
