package openapi

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/native"
)

// A referenced schema is written out in place, which every client understands, unless it is
// recursive or has more subschemas than this. So no document can make a tool's schema explode.
const largestInline = 16

const defsPrefix = "#/$defs/"

// schemas converts a document's schemas to JSON Schema 2020-12, for one direction.
type schemas struct {
	*document
	// output is set for results. Their schemas describe and do not constrain, since a call that the
	// API has carried out must not fail over a new enum value or a field that it left out.
	output bool
	// keepHidden keeps the readOnly properties that arguments otherwise lose.
	keepHidden bool
	defs       map[config.Pos]*definition
	names      map[string]*definition
	abridged   map[abridgedKey]abridged
	size       int // the subschemas so far in the definition being converted
}

func newSchemas(d *document, output bool) *schemas {
	return &schemas{document: d, output: output, defs: map[config.Pos]*definition{}, names: map[string]*definition{}, abridged: map[abridgedKey]abridged{}}
}

// definition is the target of a $ref, converted once.
type definition struct {
	name      string
	node      *yaml.Node // nil while it is being converted
	size      int
	tokens    int // with its name, but without the definitions that it uses
	recursive bool
	uses      uses
	err       error
}

// uses is the definitions that a schema refers to, by name.
type uses map[string]*definition

// define gives a root schema the $defs that make it self-contained.
func (u uses) define(root native.Mapping, at config.Pos) error {
	u = maps.Clone(u)
	for queue := slices.Collect(maps.Values(u)); len(queue) > 0; queue = queue[1:] {
		for name, def := range queue[0].uses {
			if u[name] == nil {
				u[name], queue = def, append(queue, def)
			}
		}
	}
	defs := native.Map(at)
	for _, name := range slices.Sorted(maps.Keys(u)) {
		if u[name].err != nil {
			return u[name].err
		}
		defs.Node.Content = append(defs.Node.Content, native.Text(at, name), u[name].node)
	}
	root.Set("$defs", defs.OrNil())
	return nil
}

// top converts the schema of an argument or a result. What it returns is the caller's to change.
func (s *schemas) top(schema config.Data, needed uses) (native.Mapping, error) {
	node, err := s.convert(schema, needed, true)
	if err != nil {
		return native.Mapping{}, err
	}
	return native.Mapping{Node: shallowCopy(node)}, nil
}

// convert returns a schema object, never a boolean, which some clients refuse. With open set, a
// $ref is written out whatever its size.
func (s *schemas) convert(schema config.Data, needed uses, open bool) (*yaml.Node, error) {
	at, out := schema.Pos, native.Map(schema.Pos)
	if at == (config.Pos{}) {
		at, out = s.root.Pos, native.Map(s.root.Pos)
	}
	s.size++
	if schema.Text == "false" && !s.output {
		return out.Set("not", native.Map(at).Node).Node, nil
	}
	if ref, ok := refOf(schema); ok {
		if s.leadsBack(schema, s.targetOf(ref)) {
			return nil, fmt.Errorf("the $ref at %s leads back to itself", ref.Pos)
		}
		target, err := s.reference(ref, needed, open)
		if err != nil || len(schema.Members) == 1 {
			return target, err
		}
		return s.beside(s.withoutStrayType(schema), target, needed)
	}
	if err := s.keywords(schema, out, needed); err != nil {
		return nil, err
	}
	return s.finish(schema, out, at), nil
}

// beside converts a $ref that has other keywords next to it.
func (s *schemas) beside(schema config.Data, target *yaml.Node, needed uses) (*yaml.Node, error) {
	own := native.Map(schema.Pos)
	if err := s.keywords(schema, own, needed); err != nil {
		return nil, err
	}
	merged := native.Mapping{Node: shallowCopy(target)}
	for pair := range slices.Chunk(own.Node.Content, 2) {
		if key := pair[0].Value; key != "description" && key != "title" && key != "default" && merged.Get(key) != nil {
			return s.finish(schema, own.Append("allOf", target), schema.Pos), nil
		}
		merged.Set(pair[0].Value, pair[1])
	}
	return s.finish(schema, merged, schema.Pos), nil
}

func (s *schemas) reference(ref config.Data, needed uses, open bool) (*yaml.Node, error) {
	target, err := s.follow(ref)
	if err != nil {
		return nil, err
	}
	def := s.defs[target.Pos]
	if def == nil {
		def = &definition{name: s.freeName(ref.Text), uses: uses{}}
		s.defs[target.Pos], s.names[def.name] = def, def
		outer := s.size
		s.size = 0
		def.node, def.err = s.convert(target, def.uses, true)
		def.size, s.size = s.size, outer
		def.tokens = 1 + tokensOf(def.name) + tokensIn(def.node)
	}
	switch {
	case def.err != nil:
		return nil, def.err
	case def.node == nil:
		def.recursive = true
	case open || !def.recursive && def.size <= largestInline:
		s.size += def.size
		maps.Copy(needed, def.uses)
		return def.node, nil
	}
	needed[def.name] = def
	return native.Map(ref.Pos).Set("$ref", native.Text(ref.Pos, defsPrefix+def.name)).Node, nil
}

func (s *schemas) freeName(ref string) string {
	base := cmp.Or(strings.Trim(notInToolName.ReplaceAllString(path.Base(ref), "_"), "_"), "schema")
	name := base
	for n := 2; s.names[name] != nil; n++ {
		name = base + "_" + strconv.Itoa(n)
	}
	return name
}

// finish adds what clients need and the older dialects say in another way.
func (s *schemas) finish(schema config.Data, out native.Mapping, at config.Pos) *yaml.Node {
	kind := out.Get("type")
	if kind != nil && out.Get("items") == nil && slices.Contains(typesOf(schema), "array") {
		out.Set("items", native.Map(at).Node)
	}
	if enum := out.Get("enum"); enum != nil && isExtensible(schema) && !s.former && out.Get("anyOf") == nil {
		remove(out, "enum")
		out.Set("anyOf", native.List(at, typed(at, "string").Set("enum", enum).Node, typed(at, "string").Node))
	}
	if !saysNullable(schema) {
		return out.Node
	}
	if kind == nil || kind.Kind != yaml.ScalarNode || slices.ContainsFunc([]string{"allOf", "anyOf", "oneOf", "$ref", "const"}, func(key string) bool { return out.Get(key) != nil }) {
		description := out.Get("description")
		remove(out, "description")
		null := native.Map(at).Set("type", native.Text(at, "null"))
		return native.Map(at).Set("description", description).Set("anyOf", native.List(at, out.Node, null.Node)).Node
	}
	if kind.Value != "null" {
		out.Set("type", native.Texts(at, kind.Value, "null"))
	}
	if enum := out.Get("enum"); enum != nil && !slices.ContainsFunc(enum.Content, func(value *yaml.Node) bool { return value.Tag == "!!null" }) {
		out.Set("enum", native.List(at, append(slices.Clone(enum.Content), nodeOf(config.Data{Kind: config.Null, Text: "null", Pos: at}))...))
	}
	return out.Node
}

// isExtensible reports whether an enum only names the values known so far, as Azure's documents say.
func isExtensible(schema config.Data) bool {
	return isTrue(get(schema, "x-ms-enum"), "modelAsString") && text(schema, "type") == "string"
}

func shallowCopy(node *yaml.Node) *yaml.Node {
	copied := *node
	copied.Content = slices.Clone(node.Content)
	return &copied
}

func remove(mapping native.Mapping, key string) {
	pairs := slices.Collect(slices.Chunk(mapping.Node.Content, 2))
	mapping.Node.Content = slices.Concat(slices.DeleteFunc(pairs, func(pair []*yaml.Node) bool { return pair[0].Value == key })...)
}

// nodeOf returns JSON data as it is.
func nodeOf(data config.Data) *yaml.Node {
	node := native.Text(data.Pos, data.Text)
	switch data.Kind {
	case config.Object:
		node = native.Map(data.Pos).Node
		for _, member := range data.Members {
			node.Content = append(node.Content, native.Text(member.Key.Pos, member.Key.Value), nodeOf(member.Value))
		}
	case config.Array:
		node = native.List(data.Pos)
		for _, item := range data.Items {
			node.Content = append(node.Content, nodeOf(item))
		}
	case config.Null:
		node.Tag = "!!null"
	case config.Boolean:
		node.Tag = "!!bool"
	case config.Number:
		node.Tag = "!!int"
		if strings.ContainsAny(data.Text, ".eE") {
			node.Tag = "!!float"
		}
	}
	return node
}
