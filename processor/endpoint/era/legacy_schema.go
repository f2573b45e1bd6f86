package era

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/rawjson"
)

var typeObject = rawjson.String("object")

// objectSchema gives a schema the form that older revisions demand: it says that it is of an
// object, and none of its properties is a bare true or false.
func objectSchema(schema jsontext.Value) jsontext.Value {
	members := rawjson.Split(schema).With("type", typeObject)
	properties := rawjson.Split(members.Get("properties"))
	for i, property := range properties {
		switch property.Value.Kind() {
		case 't':
			properties[i].Value = emptyObject
		case 'f':
			properties[i].Value = jsontext.Value(`{"not":{}}`)
		}
	}
	if len(properties) > 0 {
		members = members.With("properties", properties.JSON())
	}
	return members.JSON()
}

func needsWrapping(outputSchema jsontext.Value) bool {
	return outputSchema != nil && outputSchema.Kind() != 'n' && rawjson.Text(outputSchema, "type") != "object"
}

// wrapSchema describes {"result": value}. Definitions stay at the root, where clients look for
// them, and other references follow what they point to.
func wrapSchema(schema jsontext.Value) jsontext.Value {
	wrapper := rawjson.Object{{Key: "type", Value: typeObject}}
	if schema.Kind() == '{' && !isResource(schema) {
		inner := rawjson.Split(repoint(schema))
		for _, keyword := range []string{"$schema", "$defs", "definitions"} {
			wrapper, inner = wrapper.With(keyword, inner.Get(keyword)), inner.With(keyword, nil)
		}
		schema = inner.JSON()
	}
	return wrapper.With("properties", wrapValue(schema)).With("required", jsontext.Value(`["result"]`)).JSON()
}

func wrapValue(value jsontext.Value) jsontext.Value {
	return rawjson.Object{{Key: "result", Value: value}}.JSON()
}

// isResource reports whether a schema is the base of its own references, wherever it is put.
func isResource(schema jsontext.Value) bool {
	id := rawjson.Text(schema, "$id")
	return id != "" && id[0] != '#'
}

// repoint rewrites the references in a schema, or a list of them, for its place under result.
func repoint(schema jsontext.Value) jsontext.Value {
	if schema.Kind() == '[' {
		return mapElements(schema, repoint)
	}
	if schema.Kind() != '{' || isResource(schema) {
		return schema
	}
	members := rawjson.Split(schema)
	for i, member := range members {
		switch member.Key {
		case "$ref", "$dynamicRef":
			pointer, local := strings.CutPrefix(rawjson.Text(member.Value), "#")
			hoisted := strings.HasPrefix(pointer, "/$defs/") || strings.HasPrefix(pointer, "/%24defs/") || strings.HasPrefix(pointer, "/definitions/")
			if local && !hoisted && (pointer == "" || pointer[0] == '/') {
				members[i].Value = rawjson.String("#/properties/result" + pointer)
			}
		case "properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions":
			named := rawjson.Split(member.Value)
			for j := range named {
				named[j].Value = repoint(named[j].Value)
			}
			members[i].Value = named.JSON()
		case "const", "default", "enum", "examples": // data, not schemas
		default:
			members[i].Value = repoint(member.Value)
		}
	}
	return members.JSON()
}
