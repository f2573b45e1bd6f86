package config

import (
	"maps"
	"path"
	"reflect"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// FilterKind tells JSONSchema about one kind of filter.
type FilterKind struct {
	Name, Doc string
	// Settings is what the filter gives Raw.Decode.
	Settings []any
}

// JSONSchema returns the tool file's JSON Schema, made from the types that the loader fills. It is
// in draft 7, which every editor reads, and checks single keys: Load checks how they go together.
func JSONSchema(kinds *Kinds, filters ...FilterKind) (jsontext.Value, error) {
	g := generator{kinds: kinds, filters: filters, definitions: object{}}
	root := g.object(reflect.TypeFor[Server]())
	root["$schema"], root["title"] = "http://json-schema.org/draft-07/schema#", "attache tool file"
	root["patternProperties"] = object{"^x-": object{"description": "Ignored; a place for anchors."}}
	root["definitions"] = g.definitions
	return json.Marshal(root, json.Deterministic(true), jsontext.WithIndent("  "))
}

type object = map[string]any

type generator struct {
	kinds       *Kinds
	filters     []FilterKind
	definitions object
}

// loaded is a value that is put in at load, which may stand for any scalar.
const loaded = `\$\{(env\.|file:)`

func anyOf(schemas ...object) object { return object{"anyOf": schemas} }

func matching(pattern string) object { return object{"type": "string", "pattern": pattern} }

func (g *generator) of(typ reflect.Type, f *field) object {
	switch value := reflect.New(typ).Interface().(type) {
	case *Template, *Variable, *Code, *Path, *File:
		return g.of(reflect.TypeFor[string](), f)
	case *Data, *Shape, *Raw:
		return object{}
	case *JWKS:
		return object{"type": []string{"string", "object"}}
	case *Selector:
		return anyOf(g.of(reflect.TypeFor[Text](), f), g.object(typ))
	case *Exposure:
		return anyOf(object{"type": "boolean"}, matching(loaded), g.object(typ))
	case *Schema:
		return g.define("Schema", func() object {
			return object{"type": "object", "if": object{"required": []string{"registry"}}, "then": g.object(reflect.TypeFor[Registry]())}
		})
	case *Mount:
		return g.define("Mount", g.mount)
	case *Filter:
		return g.define("Filter", g.filter)
	case positioned:
		inner, _ := value.parts()
		return g.of(inner.Type(), f)
	case ordered:
		return object{"type": []string{"object", "null"}, "additionalProperties": g.of(value.valueType(), f)}
	}
	switch typ.Kind() {
	case reflect.Pointer:
		return g.of(typ.Elem(), f)
	case reflect.Struct:
		return g.define(definitionName(typ), func() object { return g.object(typ) })
	case reflect.Slice:
		item := g.of(typ.Elem(), f)
		return anyOf(object{"type": []string{"array", "null"}, "items": item}, item)
	case reflect.Map:
		return object{"type": []string{"object", "null"}, "additionalProperties": g.of(typ.Elem(), f)}
	}
	return scalarSchema(typ, f)
}

// definitionName is the type's name, unless its first field gives another in the tag definition:"…".
func definitionName(typ reflect.Type) string {
	if typ.NumField() > 0 && typ.Field(0).Tag.Get("definition") != "" {
		return typ.Field(0).Tag.Get("definition")
	}
	if typ.PkgPath() == reflect.TypeFor[Server]().PkgPath() {
		return typ.Name()
	}
	return path.Base(typ.PkgPath()) + "." + typ.Name()
}

func scalarSchema(typ reflect.Type, f *field) object {
	switch {
	case len(f.enum) > 0:
		return anyOf(object{"enum": f.enum}, matching(loaded))
	case typ == durationType:
		return anyOf(matching(`^([0-9.]+(ns|us|µs|ms|s|m|h|d))+$|`+loaded), object{"enum": []any{0, "0"}})
	case typ == bytesType:
		return anyOf(matching(sizePattern.String()+"|"+loaded), object{"type": "integer"})
	case typ.Kind() == reflect.String:
		return object{"type": []string{"string", "number", "boolean"}}
	case typ.Kind() == reflect.Bool:
		return anyOf(object{"type": "boolean"}, matching(loaded))
	case typ.Kind() == reflect.Float64:
		return anyOf(object{"type": "number"}, matching(loaded))
	}
	integer := object{"type": "integer"}
	for keyword, bound := range map[string]string{"minimum": f.min, "maximum": f.max} {
		if bound != "" {
			integer[keyword] = jsontext.Value(bound)
		}
	}
	return anyOf(integer, matching(loaded))
}

// define returns a reference to a definition, which it builds once, so that types may be recursive.
func (g *generator) define(name string, build func() object) object {
	if g.definitions[name] == nil {
		g.definitions[name] = object{}
		g.definitions[name] = build()
	}
	return object{"$ref": "#/definitions/" + name}
}

// object describes a mapping whose keys the structs share.
func (g *generator) object(structs ...reflect.Type) object {
	properties, required := object{}, []string{}
	for _, typ := range structs {
		for _, f := range g.kinds.layoutOf(typ).fields {
			if properties[f.key] != nil {
				continue
			}
			properties[f.key] = described(g.of(f.typ, &f), f.doc)
			if f.required {
				required = append(required, f.key)
			}
		}
	}
	schema := object{"type": []string{"object", "null"}, "properties": properties, "additionalProperties": false}
	if len(required) > 0 {
		schema["type"], schema["required"] = "object", slices.Compact(required)
	}
	return schema
}

func described(schema object, description string) object {
	if description == "" {
		return schema
	}
	if schema["$ref"] != nil { // draft 7 ignores what stands beside a $ref
		schema = object{"allOf": []object{schema}}
	}
	schema = maps.Clone(schema)
	schema["description"] = description
	return schema
}

func (g *generator) mount() object {
	schema := g.object(reflect.TypeFor[Mount](), reflect.TypeFor[Server]())
	if properties, ok := schema["properties"].(object); ok {
		delete(properties, "endpoint")
	}
	return schema
}

func (g *generator) filter() object {
	kinds := object{}
	for _, kind := range g.filters {
		var structs []reflect.Type
		for _, settings := range kind.Settings {
			structs = append(structs, reflect.TypeOf(settings).Elem())
		}
		kinds[kind.Name] = described(g.object(structs...), kind.Doc)
	}
	return object{"type": "object", "properties": kinds, "additionalProperties": false, "minProperties": 1, "maxProperties": 1}
}
