package openapi

import (
	"slices"

	"github.com/attache-mcp/attache/internal/config"
)

// The keywords whose schemas apply to the same value as the schema that holds them.
var (
	combinators = []string{"allOf", "anyOf", "oneOf"}
	inPlace     = []string{"allOf", "anyOf", "oneOf", "not", "if", "then", "else"}
)

// parts returns a schema and all that it reaches through $ref and the given keywords, each once.
// It passes over a $ref that cannot be followed, which converting the schema reports.
func (d *document) parts(schema config.Data, keywords ...string) []config.Data {
	var all []config.Data
	seen := map[config.Pos]bool{}
	var visit func(config.Data)
	visit = func(schema config.Data) {
		if schema.Kind != config.Object || seen[schema.Pos] {
			return
		}
		seen[schema.Pos] = schema.Pos != config.Pos{}
		all = append(all, d.withoutStrayType(schema))
		if ref, ok := refOf(schema); ok {
			target, _ := d.follow(ref)
			visit(target)
		}
		for _, keyword := range keywords {
			for _, part := range branches(get(schema, keyword)) {
				visit(part)
			}
		}
	}
	visit(schema)
	return all
}

// withoutStrayType drops a type beside a $ref whose target has one. Before 3.1 it means nothing, and
// where the two differ no value could have both.
func (d *document) withoutStrayType(schema config.Data) config.Data {
	ref, ok := refOf(schema)
	if !ok || !get(schema, "type").IsSet() || d.former || text(d.root, "openapi") >= "3.1" || typesOf(d.targetOf(ref)) == nil {
		return schema
	}
	schema.Members = slices.DeleteFunc(slices.Clone(schema.Members), func(member config.Entry[config.Data]) bool { return member.Key.Value == "type" })
	return schema
}

// branches returns a list's schemas, or the one schema.
func branches(value config.Data) []config.Data {
	if value.Kind == config.Object {
		return []config.Data{value}
	}
	return value.Items
}

// leadsBack reports whether one of the schemas under value reaches schema through the keywords.
func (d *document) leadsBack(schema, value config.Data, keywords ...string) bool {
	return schema.Pos != config.Pos{} && slices.ContainsFunc(d.parts(allOf(branches(value)...), append(keywords, "allOf")...),
		func(part config.Data) bool { return part.Pos == schema.Pos })
}

// resolves reports whether every $ref that a schema's properties come through can be followed.
func (d *document) resolves(schema config.Data) bool {
	return !slices.ContainsFunc(d.parts(schema, "allOf"), func(part config.Data) bool {
		_, err := d.resolve(part)
		return err != nil
	})
}

// has reports whether a flag such as readOnly is set on a schema.
func (d *document) has(schema config.Data, flag string) bool {
	return slices.ContainsFunc(d.parts(schema, "allOf"), func(part config.Data) bool { return isTrue(part, flag) })
}

func typesOf(schema config.Data) []string {
	switch kind := get(schema, "type"); {
	case kind.Kind == config.String:
		return []string{kind.Text}
	case kind.IsSet():
		return texts(kind)
	case get(schema, "properties").IsSet():
		return []string{"object"}
	case get(schema, "items").IsSet():
		return []string{"array"}
	}
	return nil
}

// kinds returns the types, other than null, that a schema names in any of its branches.
func (d *document) kinds(schema config.Data) map[string]bool {
	kinds := map[string]bool{}
	for _, part := range d.parts(schema, combinators...) {
		for _, kind := range typesOf(part) {
			kinds[kind] = true
		}
	}
	delete(kinds, "null")
	return kinds
}

func saysNullable(schema config.Data) bool {
	return isTrue(schema, "nullable") || isTrue(schema, "x-nullable")
}

// nullable reports whether a schema may accept null.
func (d *document) nullable(schema config.Data) bool {
	return len(d.kinds(schema)) == 0 || slices.ContainsFunc(d.parts(schema, combinators...), func(part config.Data) bool {
		return saysNullable(part) || slices.Contains(typesOf(part), "null")
	})
}

// anyOf returns a schema that accepts what any of the schemas does.
func anyOf(schemas []config.Data) config.Data {
	seen := map[string]bool{}
	schemas = slices.DeleteFunc(slices.Clone(schemas), func(schema config.Data) bool {
		written := string(schema.JSON())
		repeated := seen[written]
		seen[written] = true
		return repeated
	})
	if len(schemas) == 1 {
		return schemas[0]
	}
	return combined("anyOf", schemas)
}

func allOf(schemas ...config.Data) config.Data { return combined("allOf", schemas) }

func combined(keyword string, schemas []config.Data) config.Data {
	return object(keyword, config.Data{Kind: config.Array, Items: schemas})
}

// object returns an object of one member.
func object(key string, value config.Data) config.Data {
	return config.Data{Kind: config.Object, Members: config.Map[config.Data]{{Key: config.Text{Value: key}, Value: value}}}
}

// with returns an object with one more member, unless that is absent.
func with(data config.Data, key string, value config.Data) config.Data {
	if value.IsSet() && data.Kind == config.Object {
		data.Members = slices.Concat(data.Members, object(key, value).Members)
	}
	return data
}

func ofType(kind string) config.Data {
	return object("type", config.Data{Kind: config.String, Text: kind})
}

func (d *document) targetOf(ref config.Data) config.Data {
	target, _ := d.follow(ref)
	return target
}
