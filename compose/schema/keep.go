package schema

import (
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// keep is what pruning leaves of a value. A nil keep leaves all of it.
type keep struct {
	// fields is nil where an object keeps every member, as a map does. values then prunes each.
	fields map[string]*keep
	values *keep
	// leading is for an array's first elements, and items for the rest.
	leading []*keep
	items   *keep
}

// member returns whether an object's member stays, and what stays of it.
func (k *keep) member(name []byte) (inner *keep, kept bool) {
	switch {
	case k == nil:
		return nil, false
	case k.fields == nil:
		return k.values, true
	}
	inner, kept = k.fields[string(name)]
	return inner, kept
}

func (k *keep) element(index int) *keep {
	if index < len(k.leading) {
		return k.leading[index]
	}
	return k.items
}

// keeps holds the keep for each set of subschemas, so that recursive schemas end.
type keeps map[string]*keep

// of returns the union of what the schemas name, in any of their branches.
func (all keeps) of(schemas []*jsonschema.Schema) *keep {
	parts, id := together(schemas, true)
	var leading int
	var items, values []*jsonschema.Schema
	fields := map[string][]*jsonschema.Schema{}
	for _, part := range parts {
		if value, ok := part.AdditionalProperties.(*jsonschema.Schema); ok {
			values = append(values, value)
		}
		for name, property := range part.Properties {
			fields[name] = append(fields[name], property)
		}
		tuple, rest := elementsOf(part)
		leading = max(leading, len(tuple))
		if rest != nil {
			items = append(items, rest)
		}
	}
	if len(fields)+len(items)+len(values)+leading == 0 {
		return nil
	}
	if k := all[id]; k != nil {
		return k
	}
	k := &keep{}
	all[id] = k
	k.items = all.of(items)
	for index := range leading {
		k.leading = append(k.leading, all.of(schemasAt(parts, index)))
	}
	if len(fields) > 0 {
		k.fields = all.fields(parts, fields)
	} else {
		k.values = all.of(values)
	}
	return k
}

func (all keeps) fields(parts []*jsonschema.Schema, properties map[string][]*jsonschema.Schema) map[string]*keep {
	fields := make(map[string]*keep, len(properties))
	// A client may validate the pruned value, so what is required stays even if it is not described.
	for _, part := range parts {
		for _, name := range part.Required {
			fields[name] = nil
		}
	}
	for name, schemas := range properties {
		fields[name] = all.of(schemas)
	}
	return fields
}

// elementsOf returns the schemas of an array's first elements and of the rest, in any draft.
func elementsOf(s *jsonschema.Schema) (tuple []*jsonschema.Schema, rest *jsonschema.Schema) {
	switch items := s.Items.(type) {
	case *jsonschema.Schema:
		return nil, items
	case []*jsonschema.Schema:
		rest, _ = s.AdditionalItems.(*jsonschema.Schema)
		return items, rest
	}
	return s.PrefixItems, s.Items2020
}

func schemasAt(parts []*jsonschema.Schema, index int) []*jsonschema.Schema {
	var schemas []*jsonschema.Schema
	for _, part := range parts {
		if tuple, rest := elementsOf(part); index < len(tuple) {
			schemas = append(schemas, tuple[index])
		} else if rest != nil {
			schemas = append(schemas, rest)
		}
	}
	return schemas
}
