package schema

import (
	"errors"
	"maps"
	"math"
	"math/big"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// The library validates decoded values, which for a large reply costs far more than the rest of a
// call: BenchmarkValidate100KB compares the two. So the common keywords are checked here, on the raw
// bytes. The library judges any value whose schema uses another keyword, and words every error.

// typeSet is a set of JSON Schema's types.
type typeSet uint8

const (
	typeNull typeSet = 1 << iota
	typeBoolean
	typeInteger
	typeNumber
	typeString
	typeArray
	typeObject
	anyType = typeObject<<1 - 1
)

var typeNames = map[string]typeSet{
	"null": typeNull, "boolean": typeBoolean, "integer": typeInteger, "number": typeNumber | typeInteger,
	"string": typeString, "array": typeArray, "object": typeObject,
}

// typeOf returns the types that a value may count as. A number is not read, so it may be an integer.
func typeOf(value jsontext.Value) typeSet {
	switch value.Kind() {
	case '{':
		return typeObject
	case '[':
		return typeArray
	case '"':
		return typeString
	case '0':
		return typeNumber | typeInteger
	case 'n':
		return typeNull
	}
	return typeBoolean
}

// rule is one subschema, prepared for checking raw JSON. A nil rule accepts everything.
type rule struct {
	schema *jsonschema.Schema
	// delegated is set where only the library can judge.
	delegated bool

	types               typeSet
	allOf, anyOf, oneOf []*rule
	// texts is the enum, which holds nothing but strings and null, or else is delegated.
	texts map[string]bool
	// least and most bound an integer. Where bounded, any other number is delegated.
	least, most int64
	bounded     bool

	fields map[string]field
	// required has a bit for each field that must be present.
	required      uint64
	others, items *rule

	// Only fitting and explaining follow these. The rule is delegated where it has one.
	leading                    []*rule
	condition, then, otherwise *rule
	// possible is types, less those that allOf, anyOf and oneOf leave no room for.
	possible typeSet
}

// member returns the rule for an object's member. One that patternProperties may govern has none.
func (r *rule) member(name string) *rule {
	switch {
	case r.schema.Properties[name] != nil:
		return r.fields[name].rule
	case len(r.schema.PatternProperties) > 0:
		return nil
	}
	return r.others
}

func (r *rule) element(index int) *rule {
	if index < len(r.leading) {
		return r.leading[index]
	}
	return r.items
}

type field struct {
	rule *rule
	bit  uint64
}

// rules holds the rule of each subschema, so that recursive schemas end.
type rules map[*jsonschema.Schema]*rule

func newRules(root *jsonschema.Schema) (*rule, error) {
	all := rules{}
	top := all.of(root)
	for schema := range all {
		if schema.DynamicRef != nil || schema.RecursiveRef != nil {
			top = &rule{schema: root, types: anyType, possible: anyType, delegated: true} // their target depends on the way in
		}
		for _, part := range applied(schema, true) {
			if slices.Contains(alongside(part, true), schema) {
				return nil, &pointedError{pointerOf(schema.Location), errors.New("this schema refers to itself without end")}
			}
		}
	}
	known := map[*rule]bool{}
	for _, r := range all {
		r.findPossible(known)
	}
	return top, nil
}

func (r *rule) findPossible(known map[*rule]bool) typeSet {
	if known[r] {
		return r.possible
	}
	known[r], r.possible = true, r.types
	for _, part := range r.allOf {
		r.possible &= part.findPossible(known)
	}
	for _, alternatives := range [][]*rule{r.anyOf, r.oneOf} {
		var either typeSet
		for _, alternative := range alternatives {
			either |= alternative.findPossible(known)
		}
		if alternatives != nil {
			r.possible &= either
		}
	}
	return r.possible
}

func (all rules) each(schemas []*jsonschema.Schema) []*rule {
	var list []*rule
	for _, schema := range schemas {
		list = append(list, all.of(schema))
	}
	return list
}

// of returns the rule for a keyword's value: a schema, a boolean or nothing.
func (all rules) of(keyword any) *rule {
	if keyword == false {
		return &rule{}
	}
	s, _ := keyword.(*jsonschema.Schema)
	if s == nil {
		return nil
	}
	if r := all[s]; r != nil {
		return r
	}
	r := &rule{schema: s, types: anyType, delegated: usesRareKeyword(s)}
	all[s] = r
	if s.Bool != nil && !*s.Bool {
		r.types = 0
	}
	if s.Types != nil && !s.Types.IsEmpty() {
		r.types = 0
		for _, name := range s.Types.ToStrings() {
			r.types |= typeNames[name]
		}
	}
	r.allOf, r.anyOf, r.oneOf = all.each(applied(s, false)), all.each(s.AnyOf), all.each(s.OneOf)
	r.others = all.of(s.AdditionalProperties)
	tuple, rest := elementsOf(s)
	r.leading, r.items = all.each(tuple), all.of(rest)
	r.condition, r.then, r.otherwise = all.of(s.If), all.of(s.Then), all.of(s.Else)
	r.readEnum()
	r.readBounds()
	r.readFields(all)
	return r
}

func usesRareKeyword(s *jsonschema.Schema) bool {
	_, tuple := s.Items.([]*jsonschema.Schema)
	return tuple || s.Const != nil || s.Not != nil || s.If != nil || s.Format != nil ||
		s.MinProperties != nil || s.MaxProperties != nil || s.PropertyNames != nil || len(s.Required) > 64 ||
		len(s.PatternProperties)+len(s.Dependencies)+len(s.DependentRequired)+len(s.DependentSchemas) > 0 ||
		s.UnevaluatedProperties != nil || s.UnevaluatedItems != nil ||
		s.UniqueItems || s.Contains != nil || len(s.PrefixItems) > 0 ||
		s.ContentEncoding != nil || s.ContentMediaType != nil || s.MultipleOf != nil ||
		s.ExclusiveMinimum != nil || s.ExclusiveMaximum != nil ||
		s.Ref != nil && s.DraftVersion < 2019 && s.Types != nil // older drafts ignore a $ref's siblings
}

func (r *rule) readEnum() {
	if r.schema.Enum == nil {
		return
	}
	r.texts = map[string]bool{}
	var allowed typeSet
	for _, value := range r.schema.Enum.Values {
		switch value := value.(type) {
		case string:
			r.texts[value], allowed = true, allowed|typeString
		case nil:
			allowed |= typeNull
		default:
			r.delegated, allowed = true, allowed|anyType&^(typeString|typeNull)
		}
	}
	r.types &= allowed
}

func (r *rule) readBounds() {
	bound := func(limit *big.Rat, fallback int64) int64 {
		if limit == nil {
			return fallback
		}
		r.bounded, r.delegated = true, r.delegated || !limit.IsInt() || !limit.Num().IsInt64()
		return limit.Num().Int64()
	}
	r.least, r.most = bound(r.schema.Minimum, math.MinInt64), bound(r.schema.Maximum, math.MaxInt64)
}

func (r *rule) readFields(all rules) {
	if len(r.schema.Properties)+len(r.schema.Required) == 0 {
		return
	}
	r.fields = make(map[string]field, len(r.schema.Properties))
	for name, property := range r.schema.Properties {
		r.fields[name] = field{rule: all.of(property)}
	}
	for i, name := range r.schema.Required {
		f, declared := r.fields[name]
		if !declared {
			f.rule = r.others
		}
		f.bit |= 1 << i
		r.fields[name], r.required = f, r.required|f.bit
	}
}

// applied returns the subschemas that apply to the same value as s: always, or with branches set,
// possibly.
func applied(s *jsonschema.Schema, branches bool) []*jsonschema.Schema {
	parts := append([]*jsonschema.Schema{s.Ref}, s.AllOf...)
	if branches {
		parts = slices.Concat(parts, s.AnyOf, s.OneOf, []*jsonschema.Schema{s.If, s.Then, s.Else, s.RecursiveRef})
		if s.DynamicRef != nil {
			parts = append(parts, s.DynamicRef.Ref)
		}
		for _, name := range slices.Sorted(maps.Keys(s.DependentSchemas)) {
			parts = append(parts, s.DependentSchemas[name])
		}
	}
	return slices.DeleteFunc(parts, func(part *jsonschema.Schema) bool { return part == nil })
}

// alongside returns s and everything that is applied with it, directly or not, each once.
func alongside(s *jsonschema.Schema, branches bool) []*jsonschema.Schema {
	found := []*jsonschema.Schema{s}
	for i := 0; i < len(found); i++ {
		for _, part := range applied(found[i], branches) {
			if !slices.Contains(found, part) {
				found = append(found, part)
			}
		}
	}
	return found
}

// together returns everything that is applied alongside any of the schemas, and a name for that set.
func together(schemas []*jsonschema.Schema, branches bool) (parts []*jsonschema.Schema, id string) {
	var locations []string
	for _, schema := range schemas {
		for _, part := range alongside(schema, branches) {
			if !slices.Contains(parts, part) {
				parts, locations = append(parts, part), append(locations, part.Location)
			}
		}
	}
	slices.Sort(locations)
	return parts, strings.Join(locations, " ")
}
