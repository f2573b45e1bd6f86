package plan

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/filters/versions"
	"github.com/attache-mcp/attache/internal/rawjson"
)

func byKey(components []*compose.Component) map[string]*compose.Component {
	index := make(map[string]*compose.Component, len(components))
	for _, c := range components {
		index[c.Key()] = c
	}
	return index
}

func compareComponents(before, after *side, kind compose.Kind) (differing []Tool) {
	old, fresh := byKey(before.components(kind)), byKey(after.components(kind))
	oldWork, freshWork := byOrigin(before.works), byOrigin(after.works)
	for _, c := range after.components(kind) {
		was := old[c.Key()]
		if was == nil {
			differing = append(differing, Tool{Name: c.Key(), Action: Added, Grade: versions.Minor})
			continue
		}
		changes := compareDefinitions(was, c)
		if oldWork[before.origin(was)].whole != freshWork[after.origin(c)].whole {
			changes = append(changes, versions.Change{Grade: versions.Patch, What: "its requests or its result changed"})
		}
		if len(changes) > 0 {
			differing = append(differing, Tool{c.Key(), Changed, changes.Grade(), changes})
		}
	}
	for _, c := range before.components(kind) {
		if fresh[c.Key()] == nil {
			differing = append(differing, Tool{Name: c.Key(), Action: Removed, Grade: versions.Major})
		}
	}
	return differing
}

func compareDefinitions(was, is *compose.Component) (changes versions.Changes) {
	if is.Kind == compose.Tool {
		return versions.Compare(was.Def, is.Def)
	}
	for _, name := range requiredArguments(is) {
		if !slices.Contains(requiredArguments(was), name) {
			changes = append(changes, versions.Change{Grade: versions.Major, What: fmt.Sprintf("argument %q is now required", name)})
		}
	}
	if changes == nil && !bytes.Equal(was.Def, is.Def) {
		return versions.Changes{{Grade: versions.Patch, What: "its definition changed"}}
	}
	return changes
}

func requiredArguments(prompt *compose.Component) (names []string) {
	for _, argument := range rawjson.Elements(rawjson.Get(prompt.Def, "arguments")) {
		if rawjson.Get(argument, "required").Kind() == 't' {
			names = append(names, rawjson.Text(rawjson.Get(argument, "name")))
		}
	}
	return names
}
