// Package toolstep is the step that calls another tool in process.
package toolstep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/rest"
	"github.com/attache-mcp/attache/compose/steps"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/secret"
)

// Kinds is the tool step.
var Kinds = []config.Kind{config.KindOf[Settings](config.InStep, "tool", "A call to a tool of this server or one that it mounts.")}

// Settings is the keys under tool.
type Settings struct {
	Pos       config.Pos   `definition:"ToolCall"`
	Name      config.Text  `key:"name,required" doc:"The tool to call."`
	Arguments config.Shape `key:"arguments" doc:"Its arguments, as a template."`
}

// Reaches implements config.Reacher.
func (s *Settings) Reaches(*config.Server) []config.Reach { return []config.Reach{{Tool: s.Name}} }

// BodyOnly implements steps.Settings.
func (*Settings) BodyOnly() bool { return true }

// Compile implements steps.Settings.
func (s *Settings) Compile(_ context.Context, planner *steps.Planner, scope template.Scope) steps.Action {
	return s.CompileCall(planner, scope)
}

// CompileCall is Compile, for another kind of step that calls a tool.
func (s *Settings) CompileCall(planner *steps.Planner, scope template.Scope) steps.Grouper {
	if args := s.Arguments; args.IsSet() && args.Kind != config.Object && (args.Kind != config.String || !strings.HasPrefix(args.Text, "${")) {
		planner.Env.Problems.Errorf(args.Pos, "arguments: expected a map, or a placeholder that gives one")
	}
	isDeclared := sync.OnceValue(func() bool {
		return slices.ContainsFunc(planner.Self().Outline().Declared[compose.Tool], func(tool *compose.Component) bool { return tool.Name == s.Name.Value })
	})
	return &toolCall{s.Name, template.CompileJSON(planner.Env, scope, s.Arguments), planner.Self, isDeclared}
}

type toolCall struct {
	name      config.Text
	arguments *template.JSON
	self      func() compose.Server
	// isDeclared reports whether the tool is known at load, and so has steps that report their own writes.
	isDeclared func() bool
}

func (t *toolCall) args(ctx context.Context, in steps.Input) (jsontext.Value, error) {
	if t.arguments == nil {
		return nil, nil
	}
	value, err := t.arguments.Eval(ctx, in.Vars)
	if err != nil {
		return nil, fmt.Errorf("arguments: %w", err)
	}
	if value != nil && value.Kind() != '{' {
		return nil, errors.New("arguments: expected an object")
	}
	return value, nil
}

// Group implements steps.Grouper.
func (t *toolCall) Group(workflow *compose.Request, step string, elements []steps.Input) *compose.Group {
	return &compose.Group{Workflow: workflow, Server: t.self(), Step: step, Tool: t.name.Value, Arguments: func(ctx context.Context) (all rawjson.Object) {
		for _, in := range elements {
			if args, err := t.args(ctx, in); err == nil {
				all = append(all, rawjson.Member{Key: in.Name, Value: args})
			}
		}
		return all
	}}
}

// Do implements steps.Action.
func (t *toolCall) Do(ctx context.Context, in steps.Input, out *steps.Outcome) error {
	args, err := t.args(ctx, in)
	if err != nil {
		return err
	}
	self, r := t.self(), in.Vars.Request
	var result *compose.Result
	if ctx := steps.WithWrites(ctx, &out.Writes); in.Group != nil {
		result, err = in.Group.CallTool(ctx, in.Name, args)
	} else {
		result, err = r.CallTool(ctx, self, in.Name, t.name.Value, args)
	}
	if refusal, ok := errors.AsType[*compose.Refusal](err); ok && refusal.Kind == compose.NotFound {
		return fmt.Errorf("unknown tool %q", t.name.Value)
	}
	if err == nil {
		out.Body, err = Value(result, &r.Secrets)
	}
	if err != nil {
		return fmt.Errorf("tool %q: %w", t.name.Value, err)
	}
	if !t.isDeclared() {
		route, err := self.Resolve(ctx, r.Call, compose.Tool, t.name.Value)
		out.Writes.Done = err != nil || !route.Component.ReadOnly()
	}
	return nil
}

// Value returns a tool's result as a step sees it. An isError result is an error.
func Value(result *compose.Result, secrets *secret.Set) (rest.Body, error) {
	if result.IsError() {
		return rest.Body{}, &toolError{rest.Excerpt(textOf(result), secrets), result.Cause}
	}
	return bodyOf(result), nil
}

// toolError is a tool's isError result. It says what the result does, which filters may have
// changed, and wraps the cause only so that a limit or a timeout is still known for one.
type toolError struct {
	text  string
	cause error
}

func (e *toolError) Error() string { return e.text }

func (e *toolError) Unwrap() error { return e.cause }

func textOf(result *compose.Result) string {
	var texts []string
	for _, block := range rawjson.Elements(result.Members.Get("content")) {
		if rawjson.Text(block, "type") == "text" {
			texts = append(texts, rawjson.Text(block, "text"))
		}
	}
	return strings.Join(texts, "\n")
}

// bodyOf returns a result's structured content, else its text, else its first image, audio or resource.
func bodyOf(result *compose.Result) rest.Body {
	if structured := result.Members.Get("structuredContent"); structured != nil {
		return rest.BodyOf(structured)
	}
	text := textOf(result)
	for _, block := range rawjson.Elements(result.Members.Get("content")) {
		if text != "" {
			break
		}
		data := rawjson.Get(block, "data")
		if resource := rawjson.Get(block, "resource"); resource != nil {
			block, data, text = resource, rawjson.Get(resource, "blob"), rawjson.Text(resource, "text")
		}
		if data.Kind() == '"' {
			return rest.Body{JSON: data, MediaType: rawjson.Text(block, "mimeType"), Binary: true}
		}
	}
	body := rest.NewBody([]byte(text), "text/plain")
	body.MediaType = ""
	return body
}
