// Package standin takes the place of proxied MCP servers, for the commands that work offline.
package standin

import (
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/mount"
	"github.com/attache-mcp/attache/compose/schema"
	"github.com/attache-mcp/attache/filters"
	"github.com/attache-mcp/attache/filters/rule"
	"github.com/attache-mcp/attache/filters/versions"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// Locked returns, by the server that proxies them, the definitions that the lockfiles record.
func Locked(tree *config.Tree, problems *config.Problems) map[*config.Server]rawjson.Object {
	tools := map[*config.Server]rawjson.Object{}
	tree.Root.Walk(func(server *config.Server) {
		for _, entry := range server.Filters {
			_, own := filters.Decode(entry, problems)
			path := rule.Describe(own).Lockfile
			if !path.IsSet() {
				continue
			}
			lockfile := versions.Parse(tree.ReadFile(path), problems)
			if lockfile == nil {
				continue
			}
			namespaces := mount.Namespaces(server)
			for _, listed := range slices.Sorted(maps.Keys(lockfile.Tools)) {
				if proxy, name := mount.Locate(namespaces, listed); proxy != nil {
					tools[proxy] = tools[proxy].With(name, definition(name, lockfile.Tools[listed]))
				}
			}
		}
	})
	return tools
}

func definition(name string, locked versions.Locked) jsontext.Value {
	if locked.Contract == nil {
		// With only a digest, a change can still be noticed.
		return rawjson.Object{{Key: "name", Value: rawjson.String(name)}, {Key: "description", Value: rawjson.String(locked.Digest)}}.JSON()
	}
	return rawjson.Set(locked.Contract, rawjson.String(name), "name")
}

// New returns a remote source that has these tools, by name, and nothing else. handle answers their
// calls, and may be nil where they are only listed.
func New(server *config.Server, tools rawjson.Object, handle compose.Handler) compose.Server {
	var entries []compose.Entry
	for _, tool := range tools {
		component := &compose.Component{Name: tool.Key, OriginName: tool.Key, Origin: server.Name.Value, Def: tool.Value}
		component.Prepare = schema.PrepareProxied(tool.Value, server.StrictArguments.Value)
		entries = append(entries, compose.Entry{Component: component, Handle: handle})
	}
	standIn := compose.NewStatic(entries...)
	// Open, as the source is, so that a filter may name a tool which the lockfile lacks.
	standIn.Outline().Open = [...]bool{true, true, true, true}
	return standIn
}
