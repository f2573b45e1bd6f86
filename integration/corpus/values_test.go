//go:build corpus

package corpus

import (
	"maps"
	"math"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

// awkwardText has the delimiters of a path, a query, a form and JSON, so that a lapse in escaping shows.
const awkwardText = `a b&c=d/e+"f"%41?#`

var formatted = map[string]string{
	"date": "2024-02-29", "date-time": "2024-02-29T12:00:00Z", "time": "12:00:00Z", "byte": "aGk=", "email": "a@example.com",
	"uuid": "123e4567-e89b-42d3-a456-426614174000", "uri": "https://example.com/a?b=c", "ipv4": "192.0.2.1", "ipv6": "2001:db8::1",
	"hostname": "example.com", "duration": "P1D",
}

func allows(schema *openapi3.Schema, value any, options ...openapi3.SchemaValidationOption) bool {
	return schema == nil || schema.VisitJSON(value, options...) == nil
}

func schemaOf(ref *openapi3.SchemaRef) *openapi3.Schema {
	if ref == nil {
		return nil
	}
	return ref.Value
}

// examplesOf returns the examples of a parameter or a media type, and those of its schema.
func examplesOf(example any, named openapi3.Examples, schema *openapi3.Schema) []any {
	all := []any{example}
	for _, name := range slices.Sorted(maps.Keys(named)) {
		if named[name] != nil && named[name].Value != nil {
			all = append(all, named[name].Value.Value)
		}
	}
	if schema != nil {
		all = append(append(all, schema.Example), schema.Examples...)
	}
	return slices.DeleteFunc(all, func(value any) bool { return value == nil })
}

// valueFor returns the first example that the schema allows, else a simple value that it allows, else nil.
func (c *checker) valueFor(schema *openapi3.Schema, examples []any, options ...openapi3.SchemaValidationOption) any {
	if c.model.IsOpenAPI31OrLater() {
		options = append(options, openapi3.EnableJSONSchema2020())
	}
	for _, example := range examples {
		if allows(schema, example, options...) {
			c.count(exampleUsed)
			return example
		}
		c.count(exampleRejected)
	}
	if value := simple(schema, 0); value != nil && allows(schema, value, options...) {
		return value
	}
	return nil
}

// simple makes a value that the schema allows, or nil. Optional members are given only near the top.
func simple(schema *openapi3.Schema, depth int) any {
	const deepest, deepestOptional = 6, 1
	if schema == nil {
		return awkwardText
	}
	if depth > deepest {
		return nil
	}
	for _, candidate := range slices.Concat([]any{schema.Example, schema.Const}, schema.Enum) {
		if candidate != nil && candidate != "" && allows(schema, candidate, openapi3.VisitAsRequest()) {
			return candidate
		}
	}
	for _, parts := range alternatives(schema) {
		for _, optional := range slices.Compact([]bool{depth <= deepestOptional, false}) {
			for _, candidate := range candidates(parts, depth, optional) {
				if allows(schema, candidate, openapi3.VisitAsRequest()) {
					return candidate
				}
			}
		}
	}
	return nil
}

// partsOf returns a schema with all that its allOf reaches.
func partsOf(schema *openapi3.Schema) []*openapi3.Schema {
	parts := []*openapi3.Schema{schema}
	for i := 0; i < len(parts); i++ {
		for _, part := range parts[i].AllOf {
			if !slices.Contains(parts, part.Value) {
				parts = append(parts, part.Value)
			}
		}
	}
	return parts
}

// alternatives returns the sets of schemas that a value might meet: one for each of the first few branches of a union.
func alternatives(schema *openapi3.Schema) (all [][]*openapi3.Schema) {
	parts := partsOf(schema)
	for _, part := range parts {
		for _, branch := range slices.Concat(part.OneOf, part.AnyOf) {
			all = append(all, slices.Concat(parts, partsOf(branch.Value)))
		}
	}
	return append(all[:min(len(all), 3)], parts)
}

func candidates(parts []*openapi3.Schema, depth int, optional bool) (all []any) {
	for _, part := range parts {
		all = append(all, part.Enum...)
	}
	all = slices.DeleteFunc(all, func(value any) bool { return value == nil || value == "" })
	if len(all) > 0 {
		return all
	}
	for _, part := range parts {
		switch {
		case part.Type.Includes("object"), part.Type == nil && len(part.Properties) > 0:
			return objects(parts, depth, optional)
		case part.Type.Includes("array"), part.Type == nil && part.Items != nil:
			if item := simple(schemaOf(part.Items), depth+1); item != nil {
				return []any{slices.Repeat([]any{item}, int(min(max(part.MinItems, 2), 100))), []any{item}}
			}
			return nil
		case part.Type.Includes("string"):
			return texts(part)
		case part.Type.Includes("integer"), part.Type.Includes("number"):
			return numbers(part)
		case part.Type.Includes("boolean"):
			return []any{false, true}
		}
	}
	return []any{map[string]any{"key": awkwardText}}
}

func objects(parts []*openapi3.Schema, depth int, optional bool) []any {
	object := map[string]any{}
	var required []string
	for _, part := range parts {
		required = append(required, part.Required...)
	}
	for _, part := range parts {
		for name, property := range part.Properties {
			if isReadOnly(parts, name) || !optional && !slices.Contains(required, name) {
				continue
			}
			if value := simple(property.Value, depth+1); value != nil {
				object[name] = value
			}
		}
		if others := schemaOf(part.AdditionalProperties.Schema); others != nil && len(object) == 0 && optional {
			if value := simple(others, depth+1); value != nil {
				object["key"] = value
			}
		}
	}
	return []any{object}
}

func isReadOnly(parts []*openapi3.Schema, name string) bool {
	return slices.ContainsFunc(parts, func(part *openapi3.Schema) bool {
		property := schemaOf(part.Properties[name])
		return property != nil && slices.ContainsFunc(partsOf(property), func(s *openapi3.Schema) bool { return s.ReadOnly })
	})
}

func numbers(schema *openapi3.Schema) []any {
	all := []any{1.5, 12345678.0, 1.0}
	for _, bound := range []*float64{schema.Min, schema.Max, schema.MultipleOf} {
		if bound != nil && math.Abs(*bound) < 1<<53 {
			all = append(all, *bound, *bound+1, *bound-1)
		}
	}
	return all
}

func texts(schema *openapi3.Schema) []any {
	if text, known := formatted[schema.Format]; known {
		return []any{text}
	}
	length := int(min(max(schema.MinLength, 1), 1000))
	all := []any{awkwardText, strings.Repeat("a", length)}
	if pattern, err := syntax.Parse(schema.Pattern, syntax.Perl); err == nil && schema.Pattern != "" {
		all = append(all, matching(pattern, 1), matching(pattern, length))
	}
	return slices.DeleteFunc(all, func(text any) bool { return text == "" })
}

// matching returns a text that is likely to match a pattern, with each open repetition taken so many times.
func matching(pattern *syntax.Regexp, times int) string {
	switch pattern.Op {
	case syntax.OpLiteral:
		return string(pattern.Rune)
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return "a"
	case syntax.OpCharClass:
		for _, r := range "aA1-_.:/ " {
			for bounds := range slices.Chunk(pattern.Rune, 2) {
				if bounds[0] <= r && r <= bounds[1] {
					return string(r)
				}
			}
		}
		return string(pattern.Rune[:min(len(pattern.Rune), 1)])
	case syntax.OpCapture, syntax.OpAlternate:
		return matching(pattern.Sub[0], times)
	case syntax.OpStar, syntax.OpPlus:
		return strings.Repeat(matching(pattern.Sub[0], 1), times)
	case syntax.OpRepeat:
		return strings.Repeat(matching(pattern.Sub[0], 1), max(pattern.Min, min(pattern.Max, times)))
	case syntax.OpConcat:
		var text strings.Builder
		for _, part := range pattern.Sub {
			text.WriteString(matching(part, times))
		}
		return text.String()
	}
	return ""
}
