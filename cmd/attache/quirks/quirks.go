// Package quirks warns of tool definitions that MCP allows but widely used clients reject.
package quirks

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/search"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const (
	longestName = 64
	mostTools   = 128
)

// Check warns of what clients would reject in the declared tools that are listed. file is where to report on the list as a whole.
func Check(snapshot *compose.Snapshot, file config.Pos, problems *config.Problems) {
	var tools []*compose.Component
	seen := map[string]bool{}
	for _, toolset := range append([]string{""}, snapshot.Endpoint.ToolsetNames()...) {
		view, _ := snapshot.Toolset(toolset) // the name is the snapshot's own
		listed, key := search.Listed(view.Server), "endpoint.discovery"
		if toolset != "" {
			key = "endpoint.toolsets." + toolset + ".discovery"
		}
		if len(listed) > mostTools {
			problems.Warnf(file, "%d tools are more than the %d that some clients take: narrow them, or set %s to search", len(listed), mostTools, key)
		}
		for _, tool := range listed {
			if !seen[tool.Name] {
				tools, seen[tool.Name] = append(tools, tool), true
			}
		}
	}
	checkTools(tools, problems)
}

func checkTools(tools []*compose.Component, problems *config.Problems) {
	for _, tool := range tools {
		warn := func(format string, args ...any) {
			problems.Warnf(tool.Pos, "tool %q "+format, append([]any{tool.Name}, args...)...)
		}
		if strings.Contains(tool.Name, ".") {
			warn("has a dot in its name, for which some clients withhold every tool: use _")
		}
		if len(tool.Name) > longestName {
			warn("has a name of %d characters, and some clients take %d, their own prefix included", len(tool.Name), longestName)
		}
		input := rawjson.Get(tool.Def, "inputSchema")
		for _, combinator := range combinators {
			if rawjson.Get(input, combinator) != nil {
				warn("has %s at the root of its input schema, which some clients reject: move it under a property", combinator)
			}
		}
		eachSchema(input, "input_schema", func(schema jsontext.Value, path string) {
			if isArray(schema) && rawjson.Get(schema, "items") == nil {
				warn("has an array without items at %s, which some clients reject: add items: {}", path)
			}
		})
	}
}

var combinators = []string{"allOf", "anyOf", "oneOf"}

func isArray(schema jsontext.Value) bool {
	types := rawjson.Get(schema, "type")
	for _, one := range rawjson.Elements(types) {
		if rawjson.Text(one) == "array" {
			return true
		}
	}
	return rawjson.Text(types) == "array"
}

func eachSchema(schema jsontext.Value, path string, visit func(schema jsontext.Value, path string)) {
	visit(schema, path)
	for keyword, value := range rawjson.Members(schema) {
		switch keyword {
		case "properties", "patternProperties", "$defs", "definitions":
			for name, inner := range rawjson.Members(value) {
				eachSchema(inner, path+"."+keyword+"."+name, visit)
			}
		case "allOf", "anyOf", "oneOf", "prefixItems":
			for _, inner := range rawjson.Elements(value) {
				eachSchema(inner, path+"."+keyword, visit)
			}
		case "items", "additionalProperties":
			eachSchema(value, path+"."+keyword, visit)
		}
	}
}
