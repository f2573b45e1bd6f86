package template

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// JSON is a template whose value is JSON. A string that is one placeholder keeps that value's type.
type JSON struct {
	root  node
	reads Reads
}

// node is one value of a JSON template: a literal, a string with placeholders, or a container of either.
type node struct {
	// key is what precedes the value in an object: its quoted name and a colon.
	key      []byte
	literal  jsontext.Value
	parts    []part
	brackets string
	children []node
}

// CompileJSON compiles a body, a static value or any other YAML whose strings are templates.
func CompileJSON(env *compose.Env, scope Scope, shape config.Shape) *JSON {
	return compileJSON(&compiler{env: env, scope: scope}, shape)
}

func compileJSON(c *compiler, shape config.Shape) *JSON {
	if !shape.IsSet() {
		return nil
	}
	root := c.node(shape.Data)
	compiled := &JSON{root: root, reads: c.finish()}
	compiled.reads.Paths = nil
	return compiled
}

// CompileValue compiles a single template as JSON, so that a sole placeholder keeps its type.
func CompileValue(env *compose.Env, scope Scope, source config.Template) *JSON {
	if !source.IsSet() {
		return nil
	}
	return CompileJSON(env, scope, config.Shape{Data: config.Data{Kind: config.String, Text: source.Source, Pos: source.Pos}})
}

func (c *compiler) node(data config.Data) node {
	var n node
	switch data.Kind {
	case config.String:
		c.pos = data.Pos
		n.parts = c.parse(data.Text)
		if text, ok := literalOf(n.parts); ok {
			return node{literal: rawjson.String(text)}
		}
		return n
	case config.Array:
		n.brackets, n.children = "[]", make([]node, 0, len(data.Items))
		for _, item := range data.Items {
			n.children = append(n.children, c.node(item))
		}
	case config.Object:
		n.brackets, n.children = "{}", make([]node, 0, len(data.Members))
		for _, member := range data.Members {
			child := c.node(member.Value)
			child.key = append(rawjson.String(member.Key.Value), ':')
			n.children = append(n.children, child)
		}
	default:
		return node{literal: or(data.JSON(), null)}
	}
	for _, child := range n.children {
		if child.literal == nil {
			return n
		}
	}
	literal, _, _ := n.appendTo(context.Background(), nil, nil) // only a placeholder can fail
	return node{literal: literal}
}

// Reads returns what the template reads, without the paths, which only its scope is told.
func (j *JSON) Reads() Reads { return j.reads }

// Literal returns the value if it has no placeholder, and otherwise nil.
func (j *JSON) Literal() jsontext.Value { return j.root.literal }

// Eval returns the value, or nil where the whole template is one ${?…} that is missing. The value
// may share memory with the template or vars, and what it takes from vars keeps its white space.
func (j *JSON) Eval(ctx context.Context, vars *Vars) (jsontext.Value, error) {
	if j.root.literal != nil {
		return j.root.literal, nil
	}
	if sole := soleOf(j.root.parts); sole != nil {
		return sole.eval(ctx, vars)
	}
	out, _, err := j.root.appendTo(ctx, make([]byte, 0, 256), vars)
	return out, err
}

// appendTo appends the node's value, which its container drops unless it is complete.
func (n *node) appendTo(ctx context.Context, out []byte, vars *Vars) (_ []byte, complete bool, err error) {
	if n.literal != nil {
		return append(out, n.literal...), true, nil
	}
	if sole := soleOf(n.parts); sole != nil {
		value, err := sole.eval(ctx, vars)
		return append(out, value...), value != nil, err
	}
	if n.parts != nil {
		var buffer [128]byte
		text, complete, err := appendParts(ctx, buffer[:0], n.parts, vars)
		return rawjson.AppendString(out, text), complete, err
	}
	out = append(out, n.brackets[0])
	for i := range n.children {
		child, before := &n.children[i], len(out)
		if out, complete, err = child.appendTo(ctx, append(rawjson.AppendComma(out), child.key...), vars); err != nil {
			return nil, false, err
		}
		if !complete {
			out = out[:before]
		}
	}
	return append(out, n.brackets[1]), true, nil
}
