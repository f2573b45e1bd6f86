package openapi

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/attache-mcp/attache/internal/config"
)

// subtype is a schema that a discriminator may choose, with the value that chooses it.
type subtype struct {
	value  string
	schema config.Data
}

// discriminatorOf returns the name of the property that tells a schema's subtypes apart, if it has one.
func (d *document) discriminatorOf(schema config.Data) string {
	for _, part := range d.parts(schema, "allOf") {
		// Swagger gives only the name.
		if name := cmp.Or(text(part, "discriminator", "propertyName"), text(part, "discriminator")); name != "" {
			return name
		}
	}
	return ""
}

// subtypes returns the schemas that a discriminator's mapping names, and those that extend schema.
func (d *document) subtypes(schema config.Data) []subtype {
	var all []subtype
	seen := map[config.Pos]bool{}
	for _, part := range d.parts(schema, "allOf") {
		seen[part.Pos] = true
	}
	add := func(found []subtype) {
		for _, s := range found {
			if !seen[s.schema.Pos] {
				seen[s.schema.Pos], all = true, append(all, s)
			}
		}
	}
	parents := d.standsFor(schema)
	for _, parent := range parents {
		add(d.mapped(parent))
	}
	for _, parent := range parents {
		add(d.extending(parent))
	}
	for i := 0; i < len(all); i++ { //nolint:intrange // add makes it longer
		add(d.extending(all[i].schema))
	}
	return all
}

// standsFor returns a schema and those that it only wraps. A named one that adds properties to its
// parent is a subtype, and does not stand for its siblings.
func (d *document) standsFor(schema config.Data) []config.Data {
	var all []config.Data
	for _, part := range d.parts(schema, "allOf") {
		all = append(all, part)
		addsProperties := slices.ContainsFunc(append(slices.Clone(get(part, "allOf").Items), part), func(own config.Data) bool {
			return get(own, "properties").IsSet()
		})
		if addsProperties && part.Pos != schema.Pos {
			break
		}
	}
	return all
}

func (d *document) mapped(parent config.Data) (found []subtype) {
	for _, entry := range get(parent, "discriminator", "mapping").Members {
		schema := get(d.root, "components", "schemas", entry.Value.Text)
		if !schema.IsSet() {
			schema = d.targetOf(entry.Value)
		}
		if schema.IsSet() {
			found = append(found, subtype{entry.Key.Value, schema})
		}
	}
	return found
}

// extending returns the named schemas that have parent in their allOf, in the document or in parent's own file.
func (d *document) extending(parent config.Data) []subtype {
	for _, file := range []string{d.root.Pos.File, parent.Pos.File} {
		if d.indexed[file] {
			continue
		}
		d.indexed[file] = true
		root := d.files[filepath.Clean(file)]
		for _, named := range first(get(root, "components", "schemas"), get(root, "definitions"), root).Members {
			for _, part := range get(named.Value, "allOf").Items {
				if base, err := d.resolve(part); err == nil && base.Pos != part.Pos {
					value := cmp.Or(text(named.Value, "x-ms-discriminator-value"), text(named.Value, "x-discriminator-value"), named.Key.Value)
					d.children[base.Pos] = append(d.children[base.Pos], subtype{value, named.Value})
				}
			}
		}
	}
	return d.children[parent.Pos]
}

// withSubtypes adds to a body's members those that only some of its subtypes have.
func (b *builder) withSubtypes(members []parameter, body, encodings config.Data) []parameter {
	discriminator := b.discriminatorOf(body)
	if discriminator == "" {
		return members
	}
	subtypes := b.subtypes(body)
	if len(subtypes) == 0 {
		return members
	}
	if !slices.ContainsFunc(members, func(p parameter) bool { return p.name == discriminator }) {
		members = append(members, encoded(discriminator, config.Data{}, config.Data{}))
	}
	return b.withVariants(members, subtypes, encodings, func(values []string) string {
		return "Where " + discriminator + " is " + clip(strings.Join(values, " or "), briefBudget) + "."
	})
}

// withVariants adds the properties of variants that members lacks, as optional ones. note says, given
// the values of the variants that have a property, when it applies.
func (b *builder) withVariants(members []parameter, variants []subtype, encodings config.Data, note func([]string) string) []parameter {
	type property struct {
		schemas []config.Data
		values  []string
	}
	var names []string
	found := map[string]*property{}
	for _, p := range members {
		found[p.name] = nil
	}
	for _, variant := range variants {
		for _, part := range b.parts(variant.schema, combinators...) {
			for _, member := range get(part, "properties").Members {
				name := member.Key.Value
				p, known := found[name]
				if known && p == nil || b.has(member.Value, "readOnly") {
					continue
				}
				if !known {
					p = &property{}
					found[name], names = p, append(names, name)
				}
				p.schemas, p.values = append(p.schemas, member.Value), append(p.values, variant.value)
			}
		}
	}
	for _, name := range names {
		p := encoded(name, anyOf(found[name].schemas), get(encodings, name))
		p.note = note(slices.Compact(found[name].values))
		members = append(members, p)
	}
	return members
}
