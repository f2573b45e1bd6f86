package openapi

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/native"
)

// Anthropic's API refuses a tool with any other character in an argument's name.
var notInArgumentName = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)

// argument adds a parameter's input to the tool and returns the expression that reads it.
func (b *builder) argument(p parameter, schema native.Mapping) string {
	name, description := b.argumentName(p), p.description
	if description == "" && schema.Get("description") != nil {
		description = schema.Get("description").Value
	}
	if p.required {
		b.required = append(b.required, name)
	} else if fallback := takeDefault(schema); fallback != "" {
		// The default is the API's to apply. Left in the schema it would be sent, and a PATCH would reset the field.
		description = strings.TrimSpace(description + " (default: " + fallback + ")")
	}
	// Notes come first, so that they outlast a description that is cut short.
	note := p.note
	if name != p.name && placeNames[p.in] != "" && !b.former {
		note = strings.TrimSpace("Sent as the " + placeNames[p.in] + " `" + p.name + "`. " + note)
	}
	if note != "" {
		description = strings.TrimSpace(note + " " + description)
	}
	if description != "" {
		schema.Set("description", native.Text(b.op.Pos, description))
	}
	b.properties.Set(name, schema.Node)
	return native.Read("args", name)
}

var placeNames = map[string]string{
	"path": "path parameter", "query": "query parameter", "header": "header", "cookie": "cookie", "body": "body field", "formData": "body field",
}

// argumentName returns a parameter's name in the characters that clients take. Where that is taken, it is IN_NAME.
func (b *builder) argumentName(p parameter) string {
	name := p.name
	if notInArgumentName.MatchString(name) {
		name = strings.Trim(notInArgumentName.ReplaceAllString(name, "_"), "_")
	}
	name = cmp.Or(name[:min(len(name), longestName)], p.in)
	free := name
	for n := 1; b.properties.Get(free) != nil; n++ {
		free = p.in + "_" + name[:min(len(name), longestName-len("formData_000"))]
		if n > 1 {
			free += strconv.Itoa(n)
		}
	}
	return free
}

// take adds a parameter's argument, and returns a field that sends it unchanged.
func (b *builder) take(p parameter) (field, error) {
	schema, err := b.in.top(p.schema, b.uses)
	if err != nil {
		return field{}, err
	}
	if !p.schema.IsSet() {
		schema.Set("type", native.Text(b.op.Pos, "string"))
	}
	argument := b.argument(p, schema)
	return field{key: p.name, value: argument, argument: argument, required: p.required}, nil
}

// takeDefault removes a schema's default, and returns it as text.
func takeDefault(schema native.Mapping) string {
	fallback := ""
	if parts := schema.Get("allOf"); parts != nil {
		parts = shallowCopy(parts)
		for i, part := range parts.Content {
			parts.Content[i] = shallowCopy(part)
			fallback = cmp.Or(takeDefault(native.Mapping{Node: parts.Content[i]}), fallback)
		}
		schema.Set("allOf", parts)
	}
	if value := schema.Get("default"); value != nil {
		fallback = string(new(config.Document).Data(value).JSON())
		remove(schema, "default")
	}
	return fallback
}
