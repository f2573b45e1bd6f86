// Package native builds a tool file as a tree of YAML nodes. Each node carries the line and column
// of whatever it was translated from, so the loader's errors point into the original file.
package native

import (
	"slices"
	"strconv"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/internal/config"
)

func node(at config.Pos, kind yaml.Kind, tag, value string) *yaml.Node {
	return &yaml.Node{Kind: kind, Tag: tag, Value: value, Line: at.Line, Column: at.Column}
}

// Text returns a string. The loader reads ${…} in it as usual: see Escape.
func Text(at config.Pos, text string) *yaml.Node { return node(at, yaml.ScalarNode, "!!str", text) }

// Bool returns true or false.
func Bool(at config.Pos, value bool) *yaml.Node {
	return node(at, yaml.ScalarNode, "!!bool", strconv.FormatBool(value))
}

// List returns a sequence of the items that are not nil.
func List(at config.Pos, items ...*yaml.Node) *yaml.Node {
	list := node(at, yaml.SequenceNode, "!!seq", "")
	for _, item := range items {
		if item != nil {
			list.Content = append(list.Content, item)
		}
	}
	return list
}

// Texts returns a sequence of strings.
func Texts(at config.Pos, texts ...string) *yaml.Node {
	list := List(at)
	for _, text := range texts {
		list.Content = append(list.Content, Text(at, text))
	}
	return list
}

// Rewrite replaces every string value under n with what change makes of it. Keys are escaped, since
// the loader puts variables into those too. It returns n.
func Rewrite(n *yaml.Node, change func(string) string) *yaml.Node {
	if n == nil {
		return nil
	}
	if n.Kind == yaml.ScalarNode && n.ShortTag() == "!!str" {
		n.Tag, n.Value = "!!str", change(n.Value)
	}
	for i, child := range n.Content {
		if n.Kind == yaml.MappingNode && i%2 == 0 {
			child.Value = config.EscapeText(child.Value)
		} else {
			Rewrite(child, change)
		}
	}
	return n
}

// Place moves n, with all that it holds, to one position. It returns n.
func Place(n *yaml.Node, at config.Pos) *yaml.Node {
	if n != nil {
		n.Line, n.Column = at.Line, at.Column
		for _, child := range n.Content {
			Place(child, at)
		}
	}
	return n
}

// HasKey reports whether any mapping at or below n has key.
func HasKey(n *yaml.Node, key string) bool {
	if n == nil {
		return false
	}
	return n.Kind == yaml.MappingNode && Mapping{n}.Get(key) != nil ||
		slices.ContainsFunc(n.Content, func(child *yaml.Node) bool { return HasKey(child, key) })
}

// SetInputSchema gives a tool its schema, whose defaults only describe: no other product fills them in.
func SetInputSchema(tool Mapping, schema *yaml.Node) {
	tool.Set("input_schema", schema)
	if HasKey(schema, "default") {
		tool.Set("fill_defaults", Bool(config.Pos{Line: schema.Line, Column: schema.Column}, false))
	}
}

// Mapping is a mapping under construction. Its keys keep the order in which they were first set.
type Mapping struct{ Node *yaml.Node }

// Map returns an empty mapping.
func Map(at config.Pos) Mapping { return Mapping{node(at, yaml.MappingNode, "!!map", "")} }

// Get returns the value under key, or nil.
func (m Mapping) Get(key string) *yaml.Node {
	if i := m.index(key); i >= 0 {
		return m.Node.Content[i+1]
	}
	return nil
}

func (m Mapping) index(key string) int {
	for i := 0; i < len(m.Node.Content); i += 2 {
		if m.Node.Content[i].Value == key {
			return i
		}
	}
	return -1
}

// Set puts value under key and returns m. A nil value sets nothing, so optional keys need no test.
func (m Mapping) Set(key string, value *yaml.Node) Mapping {
	if value == nil {
		return m
	}
	if i := m.index(key); i >= 0 {
		m.Node.Content[i+1] = value
		return m
	}
	m.Node.Content = append(m.Node.Content, Text(config.Pos{Line: value.Line, Column: value.Column}, key), value)
	return m
}

// In returns the mapping under key, which it makes if need be.
func (m Mapping) In(at config.Pos, key string) Mapping {
	if m.Get(key) == nil {
		m.Set(key, Map(at).Node)
	}
	return Mapping{m.Get(key)}
}

// Append adds item, unless it is nil, to the list under key, which it makes if need be. It returns m.
func (m Mapping) Append(key string, item *yaml.Node) Mapping {
	if list := m.Get(key); list != nil && item != nil {
		list.Content = append(list.Content, item)
	} else if item != nil {
		m.Set(key, List(config.Pos{Line: item.Line, Column: item.Column}, item))
	}
	return m
}

// OrNil returns the mapping's node, or nil where it has no keys.
func (m Mapping) OrNil() *yaml.Node {
	if len(m.Node.Content) == 0 {
		return nil
	}
	return m.Node
}
