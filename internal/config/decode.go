package config

import (
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/internal/secret"
)

// decoder fills tagged structs from one document's nodes. It reports each fault and goes on,
// leaving the faulty value unset. It is not safe for concurrent use.
type decoder struct {
	*Document
	// literal is set for text that the tool file's author did not write, which must reach neither
	// the environment nor other files.
	literal bool
	// secrets collects the values that are put into one server's keys. It is nil outside a server.
	secrets *secret.Set
	faults  int
	shared  map[*yaml.Node]Data
}

// selfDecoding is a type with a syntax of its own.
type selfDecoding interface {
	decode(d *decoder, node *yaml.Node, f *field) bool
}

func (d *decoder) errorf(node *yaml.Node, format string, args ...any) bool {
	d.faults++
	d.Errorf(node, format, args...)
	return false
}

func (d *decoder) mismatch(node *yaml.Node, f *field, want string) bool {
	if f.key == "" {
		return d.errorf(node, "expected %s, found %s", want, describe(node))
	}
	return d.errorf(node, "%s: expected %s, found %s", f.key, want, describe(node))
}

// value decodes node, which stands under the key f, and reports whether it set into.
func (d *decoder) value(node *yaml.Node, into reflect.Value, f *field) bool {
	switch target := into.Addr().Interface().(type) {
	case *Blocks:
		return target.add(d, node, f)
	case selfDecoding:
		return target.decode(d, node, f)
	case positioned:
		value, pos := target.parts()
		if !d.value(node, value, f) {
			return false
		}
		*pos = d.Pos(node)
		return true
	case ordered:
		return d.entries(node, target.valueType(), f, target.put)
	}
	switch into.Kind() {
	case reflect.Pointer:
		fresh := reflect.New(into.Type().Elem())
		if !d.value(node, fresh.Elem(), f) {
			return false
		}
		into.Set(fresh)
		return true
	case reflect.Struct:
		return d.structs(node, f, into)
	case reflect.Slice:
		return d.list(node, into, f)
	case reflect.Map:
		into.Set(reflect.MakeMap(into.Type()))
		return d.entries(node, into.Type().Elem(), f, func(key Text, value reflect.Value) {
			into.SetMapIndex(reflect.ValueOf(key.Value), value)
		})
	default:
		return d.scalar(node, into, f)
	}
}

func (d *decoder) list(node *yaml.Node, into reflect.Value, f *field) bool {
	items := listOf(node)
	if f.required && len(items) == 0 {
		return d.errorf(node, "%s: expected at least one entry", f.key)
	}
	into.Set(reflect.MakeSlice(into.Type(), 0, len(items)))
	for _, item := range items {
		if value := reflect.New(into.Type().Elem()).Elem(); d.value(item, value, f) {
			into.Set(reflect.Append(into, value))
		}
	}
	return into.Len() == len(items)
}

func (d *decoder) entries(node *yaml.Node, typ reflect.Type, f *field, put func(Text, reflect.Value)) bool {
	if node.Kind != yaml.MappingNode && !isNull(node) {
		return d.mismatch(node, f, "a mapping")
	}
	for pair := range slices.Chunk(node.Content, 2) {
		entry := *f
		entry.key, entry.required = pair[0].Value, false
		if value := reflect.New(typ).Elem(); d.value(pair[1], value, &entry) {
			put(d.key(pair[0]), value)
		}
	}
	return true
}

func (d *decoder) key(node *yaml.Node) Text {
	return Text{d.expand(node.Value, plainText, d.Pos(node)), d.Pos(node)}
}

// structs shares a mapping's keys among structs: each key goes to the first that has it. A key
// with no value counts as an empty mapping, so that a bare `auth:` does not turn auth off.
func (d *decoder) structs(node *yaml.Node, f *field, into ...reflect.Value) bool {
	if node.Kind != yaml.MappingNode && !isNull(node) {
		return d.mismatch(node, f, "a mapping")
	}
	pos := d.Pos(node)
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], pair[1]
		if target, known := d.findField(into, key.Value); known == nil {
			d.unknownKey(pos, key, into)
		} else if !d.value(value, target, known) {
			d.loader.attempts.Store(attempt{pos, key.Value}, true)
		}
	}
	for _, target := range into {
		layout := d.loader.options.Kinds.layoutOf(target.Type())
		for _, index := range layout.positions {
			target.FieldByIndex(index).Set(reflect.ValueOf(pos))
		}
		for _, wanted := range layout.fields {
			if !wanted.required {
				continue
			}
			if key, _ := member(node, wanted.key); key == nil && !d.loader.attempted(pos, wanted.key) {
				d.errorf(node, "missing the required key %q", wanted.key)
			}
		}
	}
	return true
}

func (d *decoder) findField(structs []reflect.Value, key string) (reflect.Value, *field) {
	for _, target := range structs {
		fields := d.loader.options.Kinds.layoutOf(target.Type()).fields
		for i := range fields {
			if fields[i].key == key {
				return target.FieldByIndex(fields[i].index), &fields[i]
			}
		}
	}
	return reflect.Value{}, nil
}

func (d *decoder) unknownKey(mapping Pos, key *yaml.Node, structs []reflect.Value) {
	var keys []string
	for _, target := range structs {
		for _, f := range d.loader.options.Kinds.layoutOf(target.Type()).fields {
			if !slices.Contains(keys, f.key) {
				keys = append(keys, f.key)
			}
		}
	}
	if meant := Nearest(key.Value, keys); meant != "" {
		d.loader.attempts.Store(attempt{mapping, meant}, true)
		d.errorf(key, "unknown key %q; did you mean %q?", key.Value, meant)
	} else {
		d.errorf(key, "unknown key %q; expected %s", key.Value, OrList(keys))
	}
}

// attempt is a key of a mapping that was misspelt, or whose value could not be decoded.
type attempt struct {
	mapping Pos
	key     string
}

// attempted keeps one mistake from being reported again as a missing key.
func (l *loader) attempted(mapping Pos, keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool {
		_, ok := l.attempts.Load(attempt{mapping, key})
		return ok
	})
}

// text returns a scalar as it was written, whatever type YAML would give it.
func (d *decoder) text(node *yaml.Node, f *field, want string) (string, bool) {
	if node.Kind != yaml.ScalarNode || isNull(node) {
		return "", d.mismatch(node, f, want)
	}
	return node.Value, true
}

func (d *decoder) scalar(node *yaml.Node, into reflect.Value, f *field) bool {
	text, ok := d.text(node, f, expected(into.Type()))
	if !ok {
		return false
	}
	// A name outlives the document, and left among its texts would keep their pages from being freed.
	text = strings.Clone(d.expand(text, plainText, d.Pos(node)))
	if d.loader.isUnresolved(text) && (into.Kind() != reflect.String || len(f.enum) > 0) {
		return false
	}
	value := reflect.New(into.Type()).Elem()
	switch {
	case setScalar(value, text) != nil:
		return d.mismatch(node, f, expected(into.Type()))
	case text == "" && f.required:
		return d.errorf(node, "%s must not be empty", f.key)
	case len(f.enum) > 0 && !slices.Contains(f.enum, text):
		return d.errorf(node, "%s: expected %s, found %s%s", f.key, OrList(f.enum), describe(node), Suggest(node.Value, f.enum))
	case value.CanInt() && !f.admits(value):
		return d.mismatch(node, f, f.bounds())
	}
	into.Set(value)
	return true
}

func (f *field) admits(value reflect.Value) bool {
	least, noMin := parseInteger(value.Type(), f.min)
	most, noMax := parseInteger(value.Type(), f.max)
	return (noMin != nil || value.Int() >= least) && (noMax != nil || value.Int() <= most)
}

func (f *field) bounds() string {
	var bounds []string
	if f.min != "" {
		bounds = append(bounds, "at least "+f.min)
	}
	if f.max != "" {
		bounds = append(bounds, "at most "+f.max)
	}
	return strings.Join(bounds, " and ")
}
