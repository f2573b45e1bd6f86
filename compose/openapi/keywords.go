package openapi

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/native"
)

// plainKeywords holds the keywords that are copied, each with a test of its value. A keyword that
// is neither here nor handled in keyword, such as example or xml, says nothing that a caller needs.
var plainKeywords = map[string]func(config.Data) bool{
	"description": is(config.String), "title": is(config.String), "format": is(config.String),
	"contentEncoding": is(config.String), "contentMediaType": is(config.String),
	"deprecated": is(config.Boolean), "uniqueItems": is(config.Boolean),
	"default": config.Data.IsSet, "const": config.Data.IsSet, "enum": is(config.Array),
	"minimum": is(config.Number), "maximum": is(config.Number),
	"exclusiveMinimum": is(config.Number), "exclusiveMaximum": is(config.Number),
	"minLength": isCount, "maxLength": isCount, "minItems": isCount, "maxItems": isCount,
	"minProperties": isCount, "maxProperties": isCount,
	"multipleOf": func(value config.Data) bool {
		number, _ := strconv.ParseFloat(value.Text, 64)
		return value.Kind == config.Number && number > 0
	},
	"pattern": func(value config.Data) bool { return value.Kind == config.String && isPattern(value.Text) },
}

func is(kind config.DataKind) func(config.Data) bool {
	return func(value config.Data) bool { return value.Kind == kind }
}

// isCount takes 20.0 too, as JSON Schema does and some generators write.
func isCount(value config.Data) bool {
	_, err := strconv.ParseUint(strings.TrimSuffix(value.Text, ".0"), 10, 63)
	return value.Kind == config.Number && err == nil
}

func isPattern(pattern string) bool {
	_, err := regexp.Compile(pattern)
	return err == nil
}

var (
	jsonTypes = []string{"null", "boolean", "integer", "number", "string", "array", "object"}
	// describing holds the keywords that an output schema keeps.
	describing = []string{"type", "description", "properties", "additionalProperties", "items", "prefixItems", "allOf", "anyOf", "oneOf"}
	// unchecked holds constraints that are left to the API.
	unchecked = []string{
		"patternProperties", "dependentSchemas", "dependentRequired", "unevaluatedProperties", "unevaluatedItems",
		"minContains", "maxContains", "$dynamicRef",
	}
	exclusive = map[string]string{"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}
)

// keywords converts a schema's own keywords into out.
func (s *schemas) keywords(schema config.Data, out native.Mapping, needed uses) error {
	for _, member := range schema.Members {
		key, value := member.Key.Value, member.Value
		if s.output && !slices.Contains(describing, key) {
			continue
		}
		switch valid := plainKeywords[key]; {
		case slices.Contains(unchecked, key):
			s.Warnf(member.Key.Pos, "%s is left out: only the API checks it", key)
		case valid == nil:
			if err := s.keyword(schema, key, value, out, needed); err != nil {
				return err
			}
		case valid(value) && exclusive[key] != "" && isTrue(schema, exclusive[key]):
			out.Set(exclusive[key], nodeOf(value))
		case valid(value):
			out.Set(key, nodeOf(value))
		case key == "pattern":
			s.Warnf(value.Pos, "pattern is left out: it is not RE2 syntax, so only the API checks it")
		case value.Kind != config.Null && (value.Kind != config.Boolean || !strings.HasPrefix(key, "exclusive")):
			s.invalid(key, value)
		}
	}
	if s.output && s.isOpen(schema) {
		// Results are pruned to the properties listed, which here are not all that there are.
		remove(out, "properties")
		remove(out, "additionalProperties")
	}
	return nil
}

func (s *schemas) invalid(key string, value config.Data) {
	s.Warnf(value.Pos, "%s is left out: its value is not valid JSON Schema", key)
}

func (s *schemas) isOpen(schema config.Data) bool {
	others := get(schema, "additionalProperties")
	return get(schema, "properties").IsSet() && (others.IsSet() && others.Text != "false" || get(schema, "patternProperties").IsSet() ||
		get(schema, "discriminator").IsSet() && !first(get(schema, "oneOf"), get(schema, "anyOf")).IsSet() ||
		s.leadsBack(schema, first(get(schema, "oneOf"), get(schema, "anyOf")), inPlace...))
}

// keyword converts one keyword that is not simply copied.
func (s *schemas) keyword(schema config.Data, key string, value config.Data, out native.Mapping, needed uses) (err error) {
	var node *yaml.Node
	switch key {
	case "type":
		node = s.types(schema, value)
	case "required":
		node = s.required(schema, value)
	case "properties":
		node, err = s.properties(value, needed)
	case "additionalProperties":
		if get(schema, "patternProperties").IsSet() || s.output && value.Kind == config.Boolean {
			return nil
		}
		if get(schema, "discriminator").IsSet() && value.Text == "false" && !s.former {
			return nil // its subtypes have more properties
		}
		node = nodeOf(value)
		if value.Kind != config.Boolean {
			node, err = s.convert(value, needed, false)
		}
	case "items", "prefixItems":
		if value.Kind == config.Array {
			key = "prefixItems"
			node, err = s.list(value, needed)
		} else if key == "items" {
			node, err = s.convert(value, needed, false)
		}
	case "contains", "propertyNames":
		node, err = s.convert(value, needed, false)
	case "allOf":
		if s.leadsBack(schema, value) {
			return fmt.Errorf("the allOf at %s includes itself", value.Pos)
		}
		node, err = s.list(value, needed)
	case "anyOf", "oneOf":
		// A parent that lists its subtypes, which each include it, would never finish validating.
		if s.leadsBack(schema, value, inPlace...) {
			return nil
		}
		// Documents write oneOf for branches that overlap, and rely on a discriminator to choose.
		if !get(schema, "anyOf").IsSet() {
			key = "anyOf"
		}
		node, err = s.list(value, needed)
	case "not", "if", "then", "else":
		if !s.leadsBack(schema, value, inPlace...) {
			node, err = s.convert(value, needed, false)
		}
	}
	out.Set(key, node)
	return err
}

func (s *schemas) types(schema, value config.Data) *yaml.Node {
	var kinds []string
	for _, kind := range typesOf(schema) {
		kind = strings.ToLower(kind)
		if kind == "file" {
			kind = "string"
		}
		if !slices.Contains(jsonTypes, kind) {
			s.invalid("type", value)
			return nil
		}
		if !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	switch len(kinds) {
	case 0:
		return nil
	case 1:
		return native.Text(value.Pos, kinds[0])
	}
	return native.Texts(value.Pos, kinds...)
}

// hidden reports whether a property is never sent in this direction.
func (s *schemas) hidden(property config.Data) bool {
	if s.output {
		return s.has(property, "writeOnly")
	}
	return !s.keepHidden && s.has(property, "readOnly")
}

func (s *schemas) required(schema, value config.Data) *yaml.Node {
	if value.Kind != config.Array {
		s.invalid("required", value)
	}
	var names []string
	parts := s.parts(schema, "allOf")
	for _, name := range texts(value) {
		if !slices.Contains(names, name) && !slices.ContainsFunc(parts, func(part config.Data) bool { return s.hidden(get(part, "properties", name)) }) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return native.Texts(value.Pos, names...)
}

func (s *schemas) properties(value config.Data, needed uses) (*yaml.Node, error) {
	properties := native.Map(value.Pos).Node
	for _, property := range value.Members {
		if s.hidden(property.Value) {
			continue
		}
		node, err := s.convert(property.Value, needed, false)
		if err != nil {
			return nil, err
		}
		properties.Content = append(properties.Content, native.Text(property.Key.Pos, property.Key.Value), node)
	}
	return properties, nil
}

func (s *schemas) list(value config.Data, needed uses) (*yaml.Node, error) {
	if len(value.Items) == 0 {
		return nil, nil
	}
	list := native.List(value.Pos)
	for _, item := range value.Items {
		node, err := s.convert(item, needed, false)
		if err != nil {
			return nil, err
		}
		list.Content = append(list.Content, node)
	}
	return list, nil
}
