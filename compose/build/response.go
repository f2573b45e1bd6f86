package build

import (
	"context"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/script"
	"github.com/attache-mcp/attache/compose/steps/toolstep"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// shapeResults applies a mount's override.response. It is a filter, so that the mounted server's
// own filters see the result as it came and the parent's see it shaped.
func shapeResults(env *compose.Env, scripts *script.Pool, source *config.Mount, inner compose.Server) compose.Server {
	shapers := map[string]*shaper{}
	for _, override := range source.Override {
		if override.Value == nil || override.Value.Response == nil {
			continue
		}
		name, response := []string{override.Key.Value}, override.Value.Response
		scope := template.Scope{Roots: template.Args | template.Caller | template.Response | template.Steps, Steps: name, BodyOnly: name, ResponseBodyOnly: true}
		shapers[name[0]] = &shaper{template.CompileJSON(env, scope, response.Template), scripts.Compile(env, response.JS, response.Lua)}
	}
	if len(shapers) == 0 {
		return inner
	}
	return compose.Filtered(inner, []compose.Filter{{
		Server: env.Name(), Kind: "override",
		Selects: func(r *compose.Request, c *compose.Component) bool {
			return r.Op == compose.OpCall && shapers[c.Name] != nil
		},
		Stages: compose.Stages{After: func(ctx context.Context, u *compose.Use) error { return shapers[u.Component.Name].after(ctx, u) }},
	}})
}

// shaper has either a template or a script.
type shaper struct {
	template *template.JSON
	script   *script.Script
}

func (s *shaper) after(ctx context.Context, u *compose.Use) error {
	body, failure := toolstep.Value(u.Result, &u.Request.Secrets)
	if failure != nil {
		return nil //nolint:nilerr // a tool's failure passes as it is
	}
	value, err := s.shape(ctx, u, body.JSON)
	if err != nil {
		// The tool may have written, so its caller must not take this for a call to repeat.
		u.Result = compose.Failed(fmt.Errorf("the call succeeded, but override.response could not shape its result: %w", err))
		return nil
	}
	text := string(value)
	switch {
	case value == nil:
		text = "null"
	case value.Kind() == '"':
		text = rawjson.Text(value)
	}
	u.Result = u.Result.With("content", compose.TextContent(text)).With("structuredContent", nil)
	return nil
}

func (s *shaper) shape(ctx context.Context, u *compose.Use, body jsontext.Value) (jsontext.Value, error) {
	response := rawjson.Object{{Key: "body", Value: body}}
	steps := template.StepValues{{Name: u.Component.Name, Value: response}}
	if s.template != nil {
		return s.template.Eval(ctx, &template.Vars{Request: u.Request, Args: u.Args, Response: response, Steps: steps})
	}
	return s.script.Run(ctx, u.Request.Caller, rawjson.Object{
		{Key: "args", Value: u.Args},
		{Key: "response", Value: response.JSON()},
		{Key: "steps", Value: steps.JSON()},
		{Key: "principal", Value: u.Request.Caller.Principal()},
	}.JSON())
}
