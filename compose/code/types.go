package code

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/rawjson"
)

const (
	// maxDepth is how many objects deep a type goes.
	maxDepth = 4
	// maxNesting and maxNodes bound the work on a schema whose references lead round or multiply.
	maxNesting = 32
	maxNodes   = 2000
)

// fit returns a schema's type as deep as stays within length, and its outermost members in any case.
func fit(t typer, length int) (text string) {
	for depth := 1; depth <= maxDepth; depth++ {
		t.nodes, t.shallow = 0, false
		deeper := t.typeOf(t.root, depth)
		if depth > 1 && len(deeper) > length {
			break
		}
		text = deeper
		if !t.shallow {
			break
		}
	}
	return text
}

// typer writes the schemas of one document as TypeScript types.
type typer struct {
	root jsontext.Value
	detail
	// marksOptional is for arguments. Most documents require nothing of a result, so there it would say little.
	marksOptional bool
	// bareScalars gives strings, numbers and booleans by their names alone.
	bareScalars bool

	nesting, nodes int
	// shallow is set once an object has been left out for its depth.
	shallow bool
}

func (t *typer) typeOf(schema jsontext.Value, depth int) string {
	return strings.Join(t.alternatives(schema, depth), "|")
}

// alternatives returns the members of a schema's union.
func (t *typer) alternatives(schema jsontext.Value, depth int) (all []string) {
	if t.nesting == maxNesting || t.nodes == maxNodes {
		return []string{"any"}
	}
	t.nesting, t.nodes = t.nesting+1, t.nodes+1
	defer func() { t.nesting-- }()
	keywords := rawjson.Split(schema)
	if values := t.values(keywords); values != nil {
		return values
	}
	var parts []string
	if own := t.ownTypes(keywords, depth); own != nil {
		all, parts = own, append(parts, group(own))
	}
	combine := func(inner []string) {
		if inner != nil && !slices.Contains(inner, "any") && !slices.Contains(parts, group(inner)) {
			all, parts = inner, append(parts, group(inner))
		}
	}
	if ref := rawjson.Text(keywords.Get("$ref")); ref != "" {
		combine(t.alternatives(t.follow(ref), depth))
	}
	for _, inner := range rawjson.Elements(keywords.Get("allOf")) {
		combine(t.alternatives(inner, depth))
	}
	combine(t.union(keywords.Get("anyOf"), depth))
	combine(t.union(keywords.Get("oneOf"), depth))
	if len(parts) > 1 && parts[0] == "object" {
		parts = parts[1:]
	}
	switch len(parts) {
	case 0:
		return []string{"any"}
	case 1:
		return all
	}
	return []string{strings.Join(parts, "&")}
}

func (t *typer) union(schemas jsontext.Value, depth int) (all []string) {
	for _, schema := range rawjson.Elements(schemas) {
		for _, one := range t.alternatives(schema, depth) {
			if !slices.Contains(all, one) {
				all = append(all, one)
			}
		}
	}
	return all
}

func group(alternatives []string) string {
	if len(alternatives) == 1 {
		return alternatives[0]
	}
	return "(" + strings.Join(alternatives, "|") + ")"
}

// values returns those of a const or an enum, unless they are too many.
func (t *typer) values(keywords rawjson.Object) (values []string) {
	if value := keywords.Get("const"); value != nil {
		return []string{oneLine(string(value))}
	}
	for i, value := range rawjson.Elements(keywords.Get("enum")) {
		if i == t.choices {
			return nil
		}
		values = append(values, oneLine(string(value)))
	}
	return values
}

func (t *typer) ownTypes(keywords rawjson.Object, depth int) (all []string) {
	names := []string{rawjson.Text(keywords.Get("type"))}
	for _, name := range rawjson.Elements(keywords.Get("type")) {
		names = append(names, rawjson.Text(name))
	}
	if keywords.Get("type") == nil && keywords.Get("properties") != nil {
		names = append(names, "object")
	}
	for _, name := range slices.Compact(names) {
		switch name {
		case "string", "number", "boolean", "null":
			all = append(all, name)
		case "integer":
			all = append(all, "number")
		case "array":
			all = append(all, group(t.alternatives(keywords.Get("items"), depth))+"[]")
		case "object":
			all = append(all, t.object(keywords, depth))
		}
	}
	return all
}

var scalar = regexp.MustCompile(`^:(string|number|boolean)(\|null)?$`)

func (t *typer) object(keywords rawjson.Object, depth int) string {
	properties, values := rawjson.Split(keywords.Get("properties")), keywords.Get("additionalProperties")
	switch {
	case len(properties) == 0 && values.Kind() != '{':
		return "object"
	case depth == 0:
		t.shallow = true
		return "object"
	case len(properties) == 0:
		return "Record<string," + t.typeOf(values, depth-1) + ">"
	}
	required := map[string]bool{}
	for _, name := range rawjson.Elements(keywords.Get("required")) {
		required[rawjson.Text(name)] = true
	}
	text := []byte("{")
	for i, property := range properties {
		name, mark, end := property.Key, "?", ","
		if required[name] || !t.marksOptional {
			mark = ""
		}
		if !identifier.MatchString(name) {
			name = string(rawjson.String(name))
		}
		if i == len(properties)-1 {
			end = ""
		}
		annotation := ":" + t.typeOf(property.Value, depth-1)
		if t.bareScalars && scalar.MatchString(annotation) {
			annotation = ""
		}
		text = append(text, name+mark+annotation+end+t.comment(property.Value)...)
	}
	return string(text) + "}"
}

func (t *typer) comment(schema jsontext.Value) string {
	if !t.comments {
		return ""
	}
	parts := []string{cut(oneLine(rawjson.Text(schema, "description")), maxComment)}
	for _, keyword := range []string{"format", "default"} {
		if value := string(rawjson.Get(schema, keyword)); value != "" && !strings.HasPrefix(value, `"int`) {
			parts = append(parts, "@"+keyword, cut(oneLine(value), maxComment))
		}
	}
	text := strings.TrimSpace(strings.Join(parts, " "))
	if text == "" {
		return ""
	}
	return " // " + text + "\n"
}

// follow returns what a reference within the document points to, or nil.
func (t *typer) follow(ref string) jsontext.Value {
	ref, _ = url.PathUnescape(ref)
	if ref != "#" && !strings.HasPrefix(ref, "#/") {
		return nil
	}
	return rawjson.Get(t.root, slices.Collect(jsontext.Pointer(ref[1:]).Tokens())...)
}
