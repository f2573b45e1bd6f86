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
		all = append(all, schema)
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
