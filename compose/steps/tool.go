package steps

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/rest"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// toolCall is a step that calls another tool in process.
type toolCall struct {
	name      config.Text
	arguments *template.JSON
	// declared is whether the tool is known at load, and so runs steps that tell of their own writes.
	declared bool
}

func (p *Planner) compileToolCall(scope template.Scope, source *config.ToolCall) *toolCall {
	if args := source.Arguments; args.IsSet() && args.Kind != config.Object && (args.Kind != config.String || !strings.HasPrefix(args.Text, "${")) {
		p.Env.Problems.Errorf(args.Pos, "arguments: expected a map, or a placeholder that gives one")
	}
	return &toolCall{name: source.Name, arguments: template.CompileJSON(p.Env, scope, source.Arguments)}
}

// Link checks the tools that steps name, once Self has them all.
func (p *Planner) Link() {
	if len(p.callers) == 0 {
		return
	}
	outline, known := p.Self().Outline(), map[string]bool{}
	var tools, owners []string
	for _, tool := range outline.Declared[compose.Tool] {
		tools, known[tool.Name] = append(tools, tool.Name), true
	}
	// A step cannot call the tools of an outer server, so any cycle lies within this one.
	callerAt := map[string]int{}
	for i, plan := range p.callers {
		if owners = append(owners, plan.owner.Name); plan.owner.IsTool {
			callerAt[plan.owner.Name] = i
		}
	}
	calls, places := make([][]int, len(p.callers)), make([][]config.Pos, len(p.callers))
	for i, plan := range p.callers {
		for _, s := range plan.steps {
			if s.tool == nil || !s.tool.name.IsSet() {
				continue
			}
			name := s.tool.name
			if s.tool.declared = known[name.Value]; !s.tool.declared && !outline.Open[compose.Tool] {
				p.Env.Problems.Errorf(name.Pos, "%q is not a tool of this server or of one that it mounts%s", name.Value, config.Suggest(name.Value, tools))
			}
			if callee, ok := callerAt[name.Value]; ok {
				calls[i], places[i] = append(calls[i], callee), append(places[i], name.Pos)
			}
		}
	}
	if _, cycle := sortTasks(calls); cycle != nil {
		place := places[cycle[0]][slices.Index(calls[cycle[0]], cycle[1%len(cycle)])]
		p.Env.Problems.Errorf(place, "tools call each other in a cycle: %s", describeCycle(owners, cycle))
	}
}

// call calls the tool as the named step or element, whose outcome is told of the tool's writes.
func (t *toolCall) call(ctx context.Context, self compose.Server, vars *template.Vars, name string, out *Outcome) error {
	var args []byte
	if t.arguments != nil {
		value, err := t.arguments.Eval(ctx, vars)
		if err != nil {
			return fmt.Errorf("arguments: %w", err)
		}
		if args = value; value != nil && value.Kind() != '{' {
			return errors.New("arguments: expected an object")
		}
	}
	r := vars.Request
	result, err := r.CallTool(context.WithValue(ctx, writesKey{}, &out.writes), self, name, t.name.Value, args)
	if refusal, ok := errors.AsType[*compose.Refusal](err); ok && refusal.Kind == compose.NotFound {
		return fmt.Errorf("unknown tool %q", t.name.Value)
	}
	if err == nil && result.IsError() {
		err = &toolError{rest.Excerpt(textOf(result), &r.Secrets), result.Cause}
	}
	if err != nil {
		return fmt.Errorf("tool %q: %w", t.name.Value, err)
	}
	if !t.declared {
		route, err := self.Resolve(ctx, r.Call, compose.Tool, t.name.Value)
		out.writes.Done = err != nil || rawjson.Get(route.Component.Def, "annotations", "readOnlyHint").Kind() != 't'
	}
	out.Body = bodyOf(result)
	return nil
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
