package config

import (
	"reflect"
	"slices"
	"strings"
)

// field is a struct field that a YAML key fills. Its tags are:
//
//	key:"name" or key:"name,required"
//	enum:"a,b"          the values that text, or each text of a list, may have
//	min:"1" max:"16"    bounds, written as the value would be
//	doc:"…"             the description in the JSON Schema
//
// A field of type Blocks has the tag kinds:"PLACE" instead, and takes the key of each Kind of that Place.
type field struct {
	key      string
	required bool
	enum     []string
	min, max string
	doc      string
	typ      reflect.Type
	index    []int
	rank     int // of a Kind, among those of its place
}

// layout is a struct's fields, those of embedded structs included.
type layout struct {
	fields    []field
	positions [][]int // the fields called Pos
}

func (k *Kinds) layoutOf(typ reflect.Type) *layout {
	cached, _ := k.layouts.Load(typ)
	if known, ok := cached.(*layout); ok {
		return known
	}
	built := &layout{}
	built.add(k, typ, nil)
	k.layouts.Store(typ, built)
	return built
}

func (l *layout) add(kinds *Kinds, typ reflect.Type, parent []int) {
	for f := range typ.Fields() {
		index := slices.Concat(parent, f.Index)
		switch tag := f.Tag.Get("key"); {
		case tag != "":
			key, required := strings.CutSuffix(tag, ",required")
			l.fields = append(l.fields, field{
				key: key, required: required, typ: f.Type, index: index,
				enum: strings.FieldsFunc(f.Tag.Get("enum"), func(r rune) bool { return r == ',' }),
				min:  f.Tag.Get("min"), max: f.Tag.Get("max"), doc: f.Tag.Get("doc"),
			})
		case f.Type == reflect.TypeFor[Blocks]():
			for rank, kind := range kinds.byPlace[Place(f.Tag.Get("kinds"))] {
				l.fields = append(l.fields, field{key: kind.key, doc: kind.doc, typ: kind.typ, index: index, rank: rank})
			}
		case f.Name == "Pos" && f.Type == reflect.TypeFor[Pos]():
			l.positions = append(l.positions, index)
		case f.Anonymous && f.Type.Kind() == reflect.Struct:
			l.add(kinds, f.Type, index)
		}
	}
}

// positioned is any At.
type positioned interface {
	parts() (value reflect.Value, pos *Pos)
}

func (a *At[T]) parts() (reflect.Value, *Pos) { return reflect.ValueOf(&a.Value).Elem(), &a.Pos }

// ordered is any Map.
type ordered interface {
	valueType() reflect.Type
	put(key Text, value reflect.Value)
}

func (*Map[T]) valueType() reflect.Type { return reflect.TypeFor[T]() }

func (m *Map[T]) put(key Text, value reflect.Value) {
	typed, _ := reflect.TypeAssert[T](value)
	*m = append(*m, Entry[T]{key, typed})
}
