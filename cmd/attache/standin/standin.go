// Package standin takes the place of proxied MCP servers, for the commands that work offline.
package standin

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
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
			for _, listed := range slices.Sorted(maps.Keys(lockfile.Tools)) {
				if proxy, name, _ := source(server, listed); proxy != nil {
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

// source follows a listed name down the mounts to the proxy that it must have come from, and
// returns its name there. Of several that fit, it takes the one under the longest prefix.
func source(server *config.Server, listed string) (proxy *config.Server, name string, declared bool) {
	if slices.ContainsFunc(server.Tools, func(tool *config.Tool) bool { return tool.Name.Value == listed }) {
		return nil, "", true
	}
	if server.HasRemoteSource() {
		proxy, name = server, listed
	}
	longest := 0
	for _, mount := range server.Mounts {
		inner, prefixed := strings.CutPrefix(listed, mount.Prefix.Value+mount.Separator.Or("_"))
		if !mount.Prefix.IsSet() {
			inner = listed
		} else if !prefixed && mount.PrefixWhen.Value != "clash" {
			continue
		}
		prefix := len(listed) - len(inner)
		for _, override := range mount.Override {
			if override.Value != nil && override.Value.Name.Value == inner {
				inner = override.Key.Value
				break
			}
		}
		switch below, belowName, declared := source(mount.Server, inner); {
		case declared:
			return nil, "", true
		case below != nil && (proxy == nil || prefix > longest):
			proxy, name, longest = below, belowName, prefix
		}
	}
	return proxy, name, false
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
