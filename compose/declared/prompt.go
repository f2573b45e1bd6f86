package declared

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

type prompt struct {
	description jsontext.Value
	required    []string
	values      completions
	messages    []message
}

// message has either text or content.
type message struct {
	role    jsontext.Value
	text    *template.Text
	content *template.JSON
}

func (c *compiler) prompt(source *config.Prompt) compose.Entry {
	p := &prompt{description: optional(source.Description), values: completions{}}
	var arguments []jsontext.Value
	for _, argument := range source.Arguments {
		arguments = append(arguments, rawjson.Object{
			{Key: "name", Value: rawjson.String(argument.Name.Value)},
			{Key: "title", Value: optional(argument.Title)},
			{Key: "description", Value: optional(argument.Description)},
			{Key: "required", Value: strconv.AppendBool(nil, argument.Required.Value)},
		}.JSON())
		p.values[argument.Name.Value] = config.Values(argument.Values)
		if argument.Required.Value {
			p.required = append(p.required, argument.Name.Value)
		}
	}
	scope := template.Scope{Roots: template.Args | template.Caller, Args: slices.Sorted(maps.Keys(p.values))}
	for _, m := range source.Messages {
		compiled := message{rawjson.String(m.Role.Or("user")), template.CompileText(c.env, scope, m.Text), template.CompileJSON(c.env, scope, m.Content)}
		p.messages = append(p.messages, compiled)
		if m.Content.Kind == config.Object {
			if err := checkBlock(m.Content.JSON()); err != nil && compiled.content.Literal() != nil {
				c.env.Problems.Errorf(m.Content.Pos, "content: %v", err)
			}
		}
	}
	var def rawjson.Object
	if arguments != nil {
		def = def.With("arguments", rawjson.Array(arguments...))
	}
	component := c.component(compose.Prompt, cmp.Or(source.Name.Pos, source.Pos), &source.Listed, def)
	component.Prepare = p.prepare
	return compose.Entry{Component: component, Handle: p.handle}
}

func (p *prompt) prepare(_ context.Context, r *compose.Request) (jsontext.Value, error) {
	args := rawjson.Split(r.Args)
	for _, name := range p.required {
		if args.Get(name) == nil {
			return nil, compose.Invalidf("invalid arguments: %q is required", name)
		}
	}
	for _, argument := range args {
		if argument.Value.Kind() != '"' {
			return nil, compose.Invalidf("invalid arguments: %.80q must be a string", argument.Key)
		}
	}
	return r.Args, nil
}

func (p *prompt) handle(ctx context.Context, r *compose.Request) (*compose.Result, error) {
	if r.Op == compose.OpComplete {
		return p.values.complete(r), nil
	}
	var messages []jsontext.Value
	for i, m := range p.messages {
		switch block, err := m.block(ctx, &template.Vars{Request: r}); {
		case errors.Is(err, template.ErrMissing):
			return nil, compose.Invalidf("message %d: %v", i+1, err)
		case err != nil:
			return nil, fmt.Errorf("message %d: %w", i+1, err)
		case block != nil:
			messages = append(messages, rawjson.Object{{Key: "role", Value: m.role}, {Key: "content", Value: block}}.JSON())
		}
	}
	return &compose.Result{Members: rawjson.Object{{Key: "messages", Value: rawjson.Array(messages...)}}.With("description", p.description)}, nil
}

// block returns the message's content, or nil where an optional placeholder leaves it with none.
func (m *message) block(ctx context.Context, vars *template.Vars) (jsontext.Value, error) {
	if m.text != nil {
		text, err := m.text.Eval(ctx, vars)
		if err != nil || text == "" {
			return nil, err
		}
		return rawjson.Object{{Key: "type", Value: rawjson.String("text")}, {Key: "text", Value: rawjson.String(text)}}.JSON(), nil
	}
	block, err := m.content.Eval(ctx, vars)
	if err != nil || block == nil {
		return nil, err
	}
	return block, checkBlock(block)
}
