package quirks_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/internal/config/configtest"
)

func tools(n int) string {
	text := "tools:\n"
	for i := range n {
		text += fmt.Sprintf("  - {name: t%d, static: 1}\n", i)
	}
	return text
}

func TestCheck(t *testing.T) {
	const schema = "tools: {name: a, static: 1, input_schema: {type: object, %s}}"
	for file, want := range map[string]string{
		"tools: {name: a.b, static: 1}": "has a dot",
		"mounts: {prefix: p, tools: {static: 1, name: " + strings.Repeat("a", 63) + "}}": "has a name of 65 characters",
		"tools: {static: 1, name: " + strings.Repeat("a", 64) + "}":                      "",
		fmt.Sprintf(schema, "oneOf: [{required: [x]}]"):                                  "has oneOf at the root",
		fmt.Sprintf(schema, "properties: {x: {anyOf: [{type: [array, 'null']}]}}"):       "without items at input_schema.properties.x.anyOf",
		fmt.Sprintf(schema, "properties: {x: {type: array, items: {}}}"):                 "",
		tools(128): "",
		tools(129): "129 tools are more than the 128",
		tools(129) + "endpoint: {discovery: search}": "",
	} {
		_, problems := gateway.Check(t.Context(), configtest.Write(t, file))
		if got := configtest.Report(problems); problems.Failed() || !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%.100s\ngot %q, want %q", file, got, want)
		}
	}
}
