package declared

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/rest"
	"github.com/attache-mcp/attache/compose/schema"
	"github.com/attache-mcp/attache/compose/steps"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// The longest that an unset timeout widens to.
const (
	longestCall = 5 * time.Minute
	longestTask = time.Hour
)

type tool struct {
	name, server  string
	input, output *schema.Schema
	work          *work
	summary       *template.Text
	form          string
	isHTTP, task  bool
	// bareErrors is error_text: body.
	bareErrors bool
}

func (c *compiler) tool(ctx context.Context, source *config.Tool) compose.Entry {
	t := &tool{
		name: source.Name.Value, server: c.env.Name(), form: source.Result.Value, isHTTP: source.Action != nil, task: source.Task.Value,
		input: schema.Compile(ctx, c.env, source.InputSchema), output: schema.Compile(ctx, c.env, source.OutputSchema),
		bareErrors: source.ErrorText.Value == "body",
	}
	longest, annotations := longestCall, source.Annotations.JSON()
	if t.task {
		longest = longestTask
	}
	t.work = c.work(ctx, steps.Owner{
		Name: t.name, Scope: template.Scope{Roots: template.Args | template.Caller, Args: t.input.Properties()},
		IsTool: true, ReadOnly: rawjson.Get(annotations, "readOnlyHint").Kind() == 't',
		TextOnly: source.Response == nil && t.output == nil && !source.Summary.IsSet() && source.Result.Or("body") == "body",
	}, &source.Work, longest)
	t.summary = template.CompileText(c.env, t.work.scope.With(template.Result), source.Summary)

	component := c.component(compose.Tool, cmp.Or(source.Name.Pos, source.Pos), &source.Listed, rawjson.Object{
		{Key: "inputSchema", Value: c.listedInput(t.input, source.InputSchema)},
		{Key: "outputSchema", Value: c.listedOutput(t.output, source.OutputSchema)},
		{Key: "annotations", Value: annotations},
	})
	component.Version, component.Task = source.Version.Value, t.task
	if t.input != nil && source.FillDefaults.Or(true) {
		component.Prepare = t.input.Prepare
	} else if t.input != nil {
		component.Prepare = t.input.PrepareAsGiven
	}
	return compose.Entry{Component: component, Handle: t.call}
}

// listedInput returns the input schema as MCP wants it, with type: object at its root.
func (c *compiler) listedInput(input *schema.Schema, source *config.Schema) jsontext.Value {
	if input == nil {
		return jsontext.Value(`{"type":"object"}`)
	}
	listed := input.JSON()
	if _, err := mcp.ParamHeaders(listed); err != nil {
		c.env.Problems.Errorf(source.Pos, "input_schema: %v", err)
	}
	switch kind := rawjson.Get(listed, "type"); {
	case kind == nil:
		listed = append(rawjson.Object{{Key: "type", Value: rawjson.String("object")}}, rawjson.Split(listed)...).JSON()
	case rawjson.Text(kind) != "object":
		c.env.Problems.Errorf(source.Pos, "input_schema: expected type: object, since arguments are always one; found %s", kind)
	}
	return listed
}

func (c *compiler) listedOutput(output *schema.Schema, source *config.Schema) jsontext.Value {
	if output != nil && output.JSON().Kind() != '{' {
		c.env.Problems.Errorf(source.Pos, "output_schema: expected an object, since MCP lists no other kind of schema")
	}
	return output.JSON()
}

func (t *tool) call(ctx context.Context, r *compose.Request) (*compose.Result, error) {
	if t.task {
		if err := r.Client.Detach(ctx); err != nil {
			return nil, err
		}
	}
	vars := &template.Vars{Request: r, Tool: t.name, Server: t.server}
	v, err := t.work.do(ctx, vars)
	if err == nil {
		var result *compose.Result
		if result, err = t.result(ctx, vars, v); err == nil {
			return result, nil
		}
	}
	if input := compose.Suspended(err); input != nil {
		return nil, input
	}
	failed := compose.Failed(v.run.Explain(err))
	switch status, ok := errors.AsType[*rest.StatusError](err); {
	case !ok:
	case t.form == "envelope" && t.isHTTP && !t.work.isShaped():
		failed = failed.With("content", compose.TextContent(envelope(status.Response.Members())))
	case t.bareErrors && status.Quoted != "":
		failed = failed.With("content", compose.TextContent(status.Quoted))
	}
	return failed, nil
}
