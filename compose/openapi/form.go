package openapi

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/native"
)

// addFormBody adds a form's fields, or else the form as one argument.
func (b *builder) addFormBody(whole parameter, encodings config.Data, multipart bool) (string, *yaml.Node, error) {
	members, complete := b.members(whole, encodings)
	if len(members) == 0 {
		if !whole.required && b.isEmptyObject(whole.schema) && !b.former {
			return "", nil, nil // as Stripe declares for each GET
		}
		whole.schema = first(whole.schema, config.Data{Kind: config.Object})
		return b.addWhole(formKey(multipart), whole)
	}
	if !complete && !b.former {
		members = b.withOtherFields(members, whole, encodings, multipart)
	}
	return b.addForm(members, multipart)
}

func (b *builder) isEmptyObject(schema config.Data) bool {
	parts := b.parts(schema, combinators...)
	return len(parts) == 1 && text(schema, "additionalProperties") == "false" &&
		len(get(schema, "properties").Members) == 0 && !get(schema, "patternProperties").IsSet()
}

// withOtherFields adds the fields that a form may have besides its own properties.
func (b *builder) withOtherFields(members []parameter, whole parameter, encodings config.Data, multipart bool) []parameter {
	members = b.withVariants(members, []subtype{{schema: whole.schema}}, encodings, func([]string) string { return "" })
	parts := b.parts(whole.schema, "allOf")
	open := false
	for _, part := range parts {
		for _, name := range texts(get(part, "required")) {
			isProperty := slices.ContainsFunc(parts, func(part config.Data) bool { return get(part, "properties", name).IsSet() })
			if !isProperty && indexOf(members, "body", name) < 0 {
				members = append(members, encoded(name, config.Data{}, get(encodings, name)))
			}
		}
		others := get(part, "additionalProperties")
		open = open || others.IsSet() && others.Text != "false" || get(part, "patternProperties").IsSet()
	}
	// Only a mapping that is written out can hold a file.
	if open && !multipart {
		members = append(members, parameter{in: "request", name: "other_fields", description: "Further fields of the form.", schema: ofType("object"), explode: true})
	}
	return members
}

func formKey(multipart bool) string {
	if multipart {
		return "multipart"
	}
	return "form"
}

func (b *builder) addForm(members []parameter, multipart bool) (string, *yaml.Node, error) {
	multipart = multipart || b.swagger && slices.ContainsFunc(members, func(p parameter) bool { return b.isFile(p.schema) })
	var form fields
	for _, p := range members {
		var err error
		switch resolved, _ := b.resolve(p.schema); {
		case multipart && (b.isFile(resolved) || b.isFile(get(resolved, "items"))):
			form = append(form, b.addFile(p, resolved))
		case multipart && p.indexed:
			err = b.addPairs(&form, p)
			if err == nil {
				form[len(form)-1].key += "[*]"
			}
		case multipart:
			p.style, p.asJSON = "deepObject", false // a part holds an object as JSON
			fallthrough
		default:
			err = b.addPairs(&form, p)
		}
		if err != nil {
			return "", nil, err
		}
	}
	return formKey(multipart), form.shape(b.op.Pos), nil
}

func (b *builder) isFile(schema config.Data) bool {
	schema, _ = b.resolve(schema)
	return text(schema, "type") == "file" || text(schema, "format") == "binary" ||
		get(schema, "contentMediaType").IsSet() && !get(schema, "contentEncoding").IsSet()
}

// addFile adds a file, or a list of them, which the caller gives in base64.
func (b *builder) addFile(p parameter, source config.Data) field {
	at := b.op.Pos
	schema := base64Schema(at)
	if !b.isFile(source) {
		schema = typed(at, "array").Set("items", schema.Node)
	}
	p.description = strings.TrimSpace(cmp.Or(p.description, text(source, "description")) + " (file content, in base64)")
	content := field{key: "base64", value: b.argument(p, schema), required: p.required}
	filename := parameter{in: p.in, name: p.name + "_filename", description: "The file name to send with " + p.name + "."}
	file := fields{{key: "filename", value: b.argument(filename, typed(at, "string"))}, content}
	offered := cmp.Or(p.mediaType, text(source, "contentMediaType"))
	switch plain := essence(offered); {
	case plain != "" && !strings.ContainsAny(offered, "*,"):
		file.literal("content_type", plain)
	case strings.ContainsAny(offered, "*,") && !b.former:
		file = append(file, b.addFileType(p, offered))
	}
	return field{key: p.name, written: file.mapping(at)}
}

// addFileType lets the caller choose among a file's media types, which are a list such as "image/png, image/*".
func (b *builder) addFileType(file parameter, offered string) field {
	p := parameter{in: file.in, name: file.name + "_content_type", description: "The media type of " + file.name + ": " + offered + "."}
	for mediaType := range strings.SplitSeq(offered, ",") {
		if fallback := essence(mediaType); fallback != "" && !strings.Contains(fallback, "*") {
			p.description += " Default: " + fallback + "."
			chosen := maybe(b.argument(p, typed(b.op.Pos, "string")))
			return field{key: "content_type", value: chosen + ".orValue(" + native.Quote(fallback) + ")", required: true}
		}
	}
	return field{key: "content_type", value: b.argument(p, typed(b.op.Pos, "string"))}
}
