package declared

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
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
	name, server string
	input        func() (*schema.Input, error)
	output       schema.Deferred
	work         *work
	summary      *template.Text
	form         string
	isHTTP, task bool
	// bareErrors is error_text: body.
	bareErrors bool
}

func (c *compiler) tool(ctx context.Context, source *config.Tool) compose.Entry {
	imported := source.Former != nil
	input, compiledInput := schema.Defer(ctx, c.env, source.InputSchema, imported)
	output, compiledOutput := schema.Defer(ctx, c.env, source.OutputSchema, imported)
	t := &tool{
		name: source.Name.Value, server: c.env.Name(), form: source.Result.Value, isHTTP: source.Action != nil, task: source.Task.Value,
		output: compiledOutput, bareErrors: source.ErrorText.Value == "body",
	}
	if output != nil {
		t.output = sync.OnceValues(compiledOutput)
	}
	longest, annotations := longestCall, source.Annotations.JSON()
	if t.task {
		longest = longestTask
	}
	read := &template.ArgsRead{All: source.Response != nil && !source.Response.Template.IsSet()} // a script may read any
	scope := template.Scope{Roots: template.Args | template.Caller, Args: input.Properties(), ArgsRead: read, Whole: &template.Reads{}}
	t.work, scope = c.work(ctx, steps.Owner{
		Name: t.name, IsTool: true, ReadOnly: rawjson.Get(annotations, "readOnlyHint").Kind() == 't',
		TextOnly: source.Response == nil && output == nil && !source.Summary.IsSet() && source.Result.Or("body") == "body",
	}, scope, &source.Work, longest)
	t.summary = template.CompileText(c.env, scope.With(template.Result), source.Summary)
	use := schema.Use{Strict: c.env.Server.StrictArguments.Value, FillDefaults: source.FillDefaults.Or(true), Reads: read.Names, ReadsAll: read.All}
	t.input = sync.OnceValues(func() (*schema.Input, error) {
		compiled, err := compiledInput()
		return compiled.Input(use), err
	})

	component := c.component(compose.Tool, cmp.Or(source.Name.Pos, source.Pos), &source.Listed, rawjson.Object{
		{Key: "inputSchema", Value: c.listedInput(input, source.InputSchema)},
		{Key: "outputSchema", Value: c.listedOutput(output, source.OutputSchema)},
		{Key: "annotations", Value: annotations},
	})
	component.Version, component.Task = source.Version.Value, t.task
	component.Prepare, component.Former = t.prepare, importedFormer(component, source)
	if !imported {
		component.Former = declaredFormer(component.Def, input, output)
	}
	t.work.describe(component, scope.Whole)
	return compose.Entry{Component: component, Handle: t.call}
}

func (t *tool) prepare(ctx context.Context, r *compose.Request) (jsontext.Value, error) {
	input, err := t.input()
	if err != nil {
		return nil, fmt.Errorf("input_schema: %w", err)
	}
	return input.Prepare(ctx, r)
}

func (c *compiler) listedInput(input *schema.Schema, source *config.Schema) jsontext.Value {
	if _, err := mcp.ParamHeaders(input.JSON()); err != nil {
		c.env.Problems.Errorf(source.Pos, "input_schema: %v", err)
	}
	if kind := rawjson.Get(input.JSON(), "type"); kind != nil && rawjson.Text(kind) != "object" {
		c.env.Problems.Errorf(source.Pos, "input_schema: expected type: object, since arguments are always one; found %s", kind)
	}
	return schema.Listable(input.JSON())
}

func (c *compiler) listedOutput(output *schema.Schema, source *config.Schema) jsontext.Value {
	if output != nil && output.JSON().Kind() != '{' {
		c.env.Problems.Errorf(source.Pos, "output_schema: expected an object, since MCP lists no other kind of schema")
	}
	return schema.WithoutRepeats(output.JSON())
}

func (t *tool) call(ctx context.Context, r *compose.Request) (*compose.Result, error) {
	result, err := t.run(ctx, r)
	if err != nil {
		return nil, err
	}
	input, _ := t.input() // prepare has refused the call if it fails
	return input.NoteIgnored(result, r.Args), nil
}

func (t *tool) run(ctx context.Context, r *compose.Request) (*compose.Result, error) {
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
