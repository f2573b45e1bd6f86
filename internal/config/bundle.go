package config

import (
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"
)

func (s *Schema) decode(d *decoder, node *yaml.Node, f *field) bool {
	if node.Kind != yaml.MappingNode {
		return d.mismatch(node, f, "a JSON Schema, {$ref: FILE} or {registry: URL, subject: NAME}")
	}
	s.Pos = d.Pos(node)
	if d.literal {
		s.Document = d.data(node, plainText)
		return true
	}
	if registry, _ := member(node, "registry"); registry != nil {
		return d.value(node, reflect.ValueOf(&s.Registry).Elem(), f)
	}
	s.Document = d.data(node, plainText)
	if !hasRef(s.Document) {
		return true
	}
	b := bundler{decoder: d, names: map[schemaPlace]string{}, taken: map[string]bool{}}
	s.Document = b.bundle(s.Document)
	return !b.failed
}

func hasRef(data Data) bool {
	return slices.ContainsFunc(data.Items, hasRef) ||
		slices.ContainsFunc(data.Members, func(member Entry[Data]) bool { return member.Key.Value == "$ref" || hasRef(member.Value) })
}

// schemaPlace is a schema in a file. Without a file's root, it is the inline schema.
type schemaPlace struct{ path, fragment string }

// schemaSource is a schema's surroundings, against which its references resolve.
type schemaSource struct {
	schemaPlace
	doc  *Document
	root Data
}

// bundler makes a schema self-contained: whatever it refers to in other files goes into its $defs.
type bundler struct {
	*decoder
	top    schemaPlace
	defs   Map[Data]
	names  map[schemaPlace]string
	taken  map[string]bool
	failed bool
}

func (b *bundler) bundle(schema Data) Data {
	source := schemaSource{doc: b.Document, root: schema}
	if ref, ok := schema.Members.Get("$ref"); ok && ref.Kind == String && !strings.HasPrefix(ref.Text, "#") && len(schema.Members) == 1 {
		if source, schema, ok = b.find(source, ref); !ok {
			return Data{}
		}
		if schema.Kind != Object {
			return b.fail(ref, "%s is not a JSON Schema object", ref.Text)
		}
		if source.fragment != "" {
			schema = detached(schema)
		}
	}
	b.top = source.schemaPlace
	own, _ := schema.Members.Get("$defs")
	for _, def := range own.Members {
		b.taken[def.Key.Value] = true
	}
	schema = b.rewrite(source, schema)
	if len(b.defs) == 0 {
		return schema
	}
	own, _ = schema.Members.Get("$defs")
	defs := Data{Kind: Object, Members: slices.Concat(own.Members, b.defs), Pos: schema.Pos}
	schema.Members = append(withoutMembers(schema.Members, "$defs"), Entry[Data]{Text{"$defs", schema.Pos}, defs})
	return schema
}

func (b *bundler) fail(ref Data, format string, args ...any) Data {
	b.failed = true
	b.faults++
	b.Problems.Errorf(ref.Pos, format, args...)
	return Data{}
}

// rewrite returns a copy of schema, or of a list of them, whose references all lead into the bundle.
func (b *bundler) rewrite(source schemaSource, schema Data) Data {
	schema.Items, schema.Members = slices.Clone(schema.Items), slices.Clone(schema.Members)
	for i, item := range schema.Items {
		schema.Items[i] = b.rewrite(source, item)
	}
	for i := range schema.Members {
		switch keyword, value := schema.Members[i].Key.Value, &schema.Members[i].Value; keyword {
		case "$ref":
			if value.Kind == String {
				value.Text = b.localRef(source, *value)
			}
		case "properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions":
			value.Members = slices.Clone(value.Members)
			for j, named := range value.Members {
				value.Members[j].Value = b.rewrite(source, named.Value)
			}
		case "items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "additionalProperties",
			"unevaluatedProperties", "propertyNames", "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "contentSchema":
			*value = b.rewrite(source, *value)
		}
	}
	return schema
}

func (b *bundler) localRef(from schemaSource, ref Data) string {
	if strings.HasPrefix(ref.Text, "#") && b.top == (schemaPlace{path: from.path}) {
		return ref.Text
	}
	source, schema, ok := b.find(from, ref)
	switch {
	case !ok:
		return ref.Text
	case source.schemaPlace == b.top:
		return "#"
	}
	name, known := b.names[source.schemaPlace]
	if !known {
		name = b.freeName(source.schemaPlace)
		b.names[source.schemaPlace] = name
		def := b.rewrite(source, detached(schema))
		b.defs = append(b.defs, Entry[Data]{Text{name, schema.Pos}, def})
	}
	return "#/$defs/" + name
}

func (b *bundler) freeName(place schemaPlace) string {
	base := baseName(place.path)
	if last := place.fragment[strings.LastIndexByte(place.fragment, '/')+1:]; last != "" {
		base = notInName.ReplaceAllString(last, "-")
	}
	name := base
	for n := 2; b.taken[name]; n++ {
		name = base + "-" + strconv.Itoa(n)
	}
	b.taken[name] = true
	return name
}

// detached drops what tied a schema to its file. Those of its definitions that are used are
// bundled in their own right.
func detached(schema Data) Data {
	schema.Members = withoutMembers(schema.Members, "$id", "$schema", "$anchor", "$defs", "definitions")
	return schema
}

func withoutMembers(members Map[Data], keys ...string) Map[Data] {
	return slices.DeleteFunc(slices.Clone(members), func(e Entry[Data]) bool { return slices.Contains(keys, e.Key.Value) })
}

// find follows a reference.
func (b *bundler) find(source schemaSource, ref Data) (schemaSource, Data, bool) {
	if b.loader.isUnresolved(ref.Text) {
		b.failed = true
		return source, Data{}, false
	}
	target, err := url.Parse(ref.Text)
	if err != nil {
		return source, b.fail(ref, "$ref: expected FILE, FILE#/pointer or #/pointer, found %q", ref.Text), false
	}
	if target.Scheme != "" || target.Host != "" {
		return source, b.fail(ref, "$ref %q is remote, and is not fetched; save the schema beside this file and refer to that", ref.Text), false
	}
	if target.Path != "" {
		source = b.loader.schemaFile(source.doc.resolve(target.Path, ref.Pos))
		if source.doc == nil {
			b.failed = true
			return source, Data{}, false
		}
	}
	source.fragment = target.Fragment
	schema, ok := source.root.At(target.Fragment)
	if !ok {
		return source, b.fail(ref, "$ref %q: %s has nothing at #%s", ref.Text, source.doc.File.Name, target.Fragment), false
	}
	return source, schema, true
}

// schemaFile parses each file once, however many tools refer to it.
func (l *loader) schemaFile(path Path) schemaSource {
	cached, _ := l.schemas.Load(path.Value)
	source, known := cached.(schemaSource)
	if known {
		return source
	}
	file := l.read(path)
	source.doc = l.parse(file)
	if source.doc != nil {
		source.path, source.root = path.Value, source.doc.Data(source.doc.Root)
	}
	if file.Data != nil {
		l.schemas.Store(path.Value, source)
	}
	return source
}

// At returns what a URI fragment names: a JSON Pointer, or an $anchor among the definitions.
func (d Data) At(fragment string) (Data, bool) {
	if fragment != "" && fragment[0] != '/' {
		defs, _ := d.Members.Get("$defs")
		for _, def := range append(Map[Data]{{Value: d}}, defs.Members...) {
			if anchor, _ := def.Value.Members.Get("$anchor"); anchor.Text == fragment {
				return def.Value, true
			}
		}
		return Data{}, false
	}
	for token := range jsontext.Pointer(fragment).Tokens() {
		if index, err := strconv.Atoi(token); err == nil && index >= 0 && index < len(d.Items) {
			d = d.Items[index]
			continue
		}
		d, _ = d.Members.Get(token)
		if !d.IsSet() {
			return d, false
		}
	}
	return d, true
}
