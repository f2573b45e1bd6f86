package repair

import (
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/rawjson"
)

var (
	// subschemaKeywords hold a schema or an array of them, and namedSchemaKeywords an object of them.
	subschemaKeywords = []string{
		"items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "additionalProperties", "unevaluatedProperties",
		"propertyNames", "allOf", "anyOf", "oneOf", "not", "if", "then", "else",
	}
	namedSchemaKeywords = []string{"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"}
	typeNames           = []string{"object", "array", "string", "number", "integer", "boolean", "null"}

	// foreignSyntax is what Python's and Go's patterns commonly have and JavaScript's lack.
	foreignSyntax = regexp.MustCompile(`(?:^|[^\\])(?:\\\\)*(?:\(\?P[<=]|\(\?[a-z]+\)|\\[AZz])`)
	unescapeToken = strings.NewReplacer("~1", "/", "~0", "~")
)

// schemaRepair only ever removes a constraint, so a value that the upstream accepts or returns stays valid.
type schemaRepair struct {
	// compiled marks an output schema. Clients compile those, and fail at a keyword that they cannot.
	compiled bool
	// resources holds the root and each subschema with an $id, and names their ids and anchors.
	resources []jsontext.Value
	names     []string
}

func rootSchema(root jsontext.Value, isOutput bool) jsontext.Value {
	r := &schemaRepair{compiled: isOutput, resources: []jsontext.Value{root}}
	r.collectNames(root)
	root = r.schema(root)
	if !isOutput && rawjson.Get(root, "type") == nil {
		root = rawjson.Set(root, rawjson.String("object"), "type")
	}
	// Clients of the revisions before 2026-07-28 want each property's schema to be an object.
	return mapMembers(root, func(keyword string, value jsontext.Value) jsontext.Value {
		if keyword != "properties" {
			return value
		}
		return mapMembers(value, func(_ string, property jsontext.Value) jsontext.Value {
			switch property.Kind() {
			case '{':
				return property
			case 'f':
				return jsontext.Value(`{"not":{}}`)
			}
			return jsontext.Value(`{}`)
		})
	})
}

// mapSubschemas changes the schemas in a keyword's value.
func mapSubschemas(keyword string, value jsontext.Value, change func(jsontext.Value) jsontext.Value) jsontext.Value {
	switch {
	case slices.Contains(namedSchemaKeywords, keyword):
		return mapMembers(value, func(_ string, schema jsontext.Value) jsontext.Value { return change(schema) })
	case !slices.Contains(subschemaKeywords, keyword):
		return value
	case value.Kind() == '[':
		return mapElements(value, change)
	}
	return change(value)
}

func (r *schemaRepair) collectNames(schema jsontext.Value) jsontext.Value {
	for keyword, value := range rawjson.Members(schema) {
		switch keyword {
		case "$id":
			r.resources, r.names = append(r.resources, schema), append(r.names, strings.TrimSuffix(rawjson.Text(value), "#"))
		case "$anchor", "$dynamicAnchor":
			r.names = append(r.names, "#"+rawjson.Text(value))
		}
		mapSubschemas(keyword, value, r.collectNames)
	}
	return schema
}

func (r *schemaRepair) schema(schema jsontext.Value) jsontext.Value {
	return mapMembers(schema, func(keyword string, value jsontext.Value) jsontext.Value {
		if r.isBroken(keyword, value) {
			return nil
		}
		return mapSubschemas(keyword, value, r.schema)
	})
}

func (r *schemaRepair) isBroken(keyword string, value jsontext.Value) bool {
	switch keyword {
	case "$ref":
		return !r.resolves(rawjson.Text(value))
	case "properties":
		return value.Kind() == 'n'
	case "required":
		return value.Kind() == 'n' || r.compiled && value.Kind() != '['
	case "type":
		return r.compiled && value.Kind() != '[' && !slices.Contains(typeNames, rawjson.Text(value))
	case "pattern":
		return r.compiled && foreignSyntax.MatchString(rawjson.Text(value))
	}
	return false
}

// resolves reports whether a reference leads to something in the document. Clients fetch nothing.
func (r *schemaRepair) resolves(ref string) bool {
	base, fragment, _ := strings.Cut(ref, "#")
	if strings.Contains(base, "://json-schema.org/") { // validators have the metaschemas built in
		return true
	}
	if base != "" && !slices.ContainsFunc(r.names, func(id string) bool { return id != "" && (strings.HasSuffix(id, base) || strings.HasSuffix(base, id)) }) {
		return false
	}
	if fragment != "" && fragment[0] != '/' {
		return slices.Contains(r.names, "#"+fragment)
	}
	pointer, err := url.PathUnescape(fragment)
	return err == nil && slices.ContainsFunc(r.resources, func(resource jsontext.Value) bool { return pointsInto(resource, pointer) })
}

func pointsInto(value jsontext.Value, pointer string) bool {
	for _, token := range strings.Split(pointer, "/")[1:] {
		parent := value
		value = rawjson.Get(parent, unescapeToken.Replace(token))
		for index, element := range rawjson.Elements(parent) {
			if strconv.Itoa(index) == token {
				value = element
			}
		}
	}
	return value != nil
}
