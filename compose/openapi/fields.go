package openapi

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/native"
)

// field is a header, a cookie, or a member of a query or a body.
type field struct {
	key string
	// value is the CEL that computes it, and argument the part of that which may be absent.
	value, argument string
	required        bool
	// spread is set where the value is an object whose own members take the field's place.
	spread bool
	// written, where set, stands in place of a placeholder.
	written *yaml.Node
}

type fields []field

func (f *fields) literal(key, value string) {
	*f = append(*f, field{key: key, written: native.Text(config.Pos{}, config.EscapeTemplate(value))})
}

func (f field) placeholder(at config.Pos) *yaml.Node {
	if f.required {
		return native.Text(at, "${"+f.value+"}")
	}
	return native.Text(at, "${?"+f.value+"}")
}

// mapping returns the fields as a map of templates, or nil if there are none.
func (f fields) mapping(at config.Pos) *yaml.Node {
	mapping := native.Map(at)
	for _, field := range f {
		if field.written == nil {
			field.written = field.placeholder(at)
		}
		field.written.Line, field.written.Column = at.Line, at.Column
		mapping.Set(field.key, field.written)
	}
	return mapping.OrNil()
}

// shape is mapping for a query or a form, whose keys may be the caller's to choose, all but the reserved.
func (f fields) shape(at config.Pos, reserved ...string) *yaml.Node {
	if !slices.ContainsFunc(f, func(field field) bool { return field.spread }) {
		return f.mapping(at)
	}
	var objects []string
	for _, field := range f {
		if field.spread {
			objects = append(objects, maybe(field.argument)+".orValue({})")
		} else {
			objects = append(objects, fields{field}.object())
		}
	}
	chain := []string{"[" + strings.Join(objects, ", ") + "]", "map(m, m.transformList(k, v, [k, v]))", "flatten()"}
	for _, key := range reserved {
		chain = append(chain, "filter(p, p[0] != "+native.Quote(key)+")")
	}
	return native.Text(at, "${"+strings.Join(chain, ".")+".transformMapEntry(i, p, {p[0]: p[1]})}")
}

// object returns the fields as a CEL map. Unlike ${?…}, it keeps a null that the caller sent.
func (f fields) object() string {
	var entries []string
	for _, field := range f {
		switch key := native.Quote(field.key); {
		case field.required:
			entries = append(entries, key+": "+field.value)
		case field.value == field.argument:
			entries = append(entries, "?"+key+": "+maybe(field.argument))
		default:
			entries = append(entries, "?"+key+": "+maybe(field.argument)+".optMap(given, "+field.value+")")
		}
	}
	return "{" + strings.Join(entries, ", ") + "}"
}

// maybe turns the reading of an argument into an optional one.
func maybe(argument string) string {
	const opening = len("args.") // or args[
	return argument[:opening] + "?" + argument[opening:]
}
