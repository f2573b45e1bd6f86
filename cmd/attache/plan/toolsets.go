package plan

import (
	"fmt"

	"github.com/attache-mcp/attache/compose"
)

// compareToolsets finds what both files serve, but a toolset only now does, as when a tool gets a
// hint that it selects. That opens access, since a token may be good at that toolset alone.
func compareToolsets(before, after *side) (changes []Change) {
	for _, name := range after.Endpoint.ToolsetNames() {
		was := before.Toolsets[name]
		if was == nil {
			continue
		}
		for _, kind := range compose.Kinds {
			served, old := byKey(before.components(kind)), byKey(was.Outline().Declared[kind])
			for _, c := range after.Toolsets[name].Outline().Declared[kind] {
				if served[c.Key()] != nil && old[c.Key()] == nil {
					changes = append(changes, Change{"", fmt.Sprintf("toolset %s now has %s %s", name, kind, c.Key()), true})
				}
			}
		}
	}
	return changes
}
