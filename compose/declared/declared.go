// Package declared serves the tools, resources and prompts that a tool file declares itself.
package declared

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/rest"
	"github.com/attache-mcp/attache/compose/script"
	"github.com/attache-mcp/attache/compose/steps"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// Options is what a server's declarations run with.
type Options struct {
	Scripts *script.Pool
	// Credentials is nil for a server that has none.
	Credentials rest.Credentials
	// Self returns the whole server, with its mounts and filters, whose tools a step can call.
	Self func() compose.Server
}

type compiler struct {
	env     *compose.Env
	scripts *script.Pool
	planner *steps.Planner
}

// Compile returns a server of what env.Server declares, and reports to env.Problems. Call link
// once Self has its answer, and before any request: it checks the tools that steps name.
func Compile(ctx context.Context, env *compose.Env, options Options) (server compose.Server, link func()) {
	c := compiler{env, options.Scripts, steps.NewPlanner(env, options.Credentials, options.Self)}
	var entries []compose.Entry
	var lists []*resourceList
	for _, source := range env.Server.Tools {
		entries = append(entries, c.tool(ctx, source))
	}
	for _, source := range env.Server.Resources {
		entry, list := c.resource(ctx, source)
		entries = append(entries, entry)
		if list != nil {
			lists = append(lists, list)
		}
	}
	for _, source := range env.Server.Prompts {
		entries = append(entries, c.prompt(source))
	}
	return withLists(env, compose.NewStatic(entries...), lists), c.planner.Link
}

// component returns a component whose definition has more members than those that every kind has.
func (c *compiler) component(kind compose.Kind, pos config.Pos, listed *config.Listed, more rawjson.Object) *compose.Component {
	def := append(make(rawjson.Object, 0, 8),
		rawjson.Member{Key: "name", Value: rawjson.String(listed.Name.Value)},
		rawjson.Member{Key: "title", Value: optional(listed.Title)},
		rawjson.Member{Key: "description", Value: optional(listed.Description)},
	)
	def = append(append(def, more...), rawjson.Member{Key: "_meta", Value: listed.Meta.JSON()})
	return &compose.Component{
		Kind: kind, Name: listed.Name.Value, Def: def.JSON(), Origin: c.env.Name(), OriginName: listed.Name.Value,
		Scopes: config.Values(listed.Scope), Pos: pos,
	}
}

// optional returns text as a JSON string, or nil, which leaves its member out, where it is unset.
func optional(text config.Text) jsontext.Value {
	if !text.IsSet() {
		return nil
	}
	return rawjson.String(text.Value)
}
