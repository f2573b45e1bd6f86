package openapi

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/native"
)

var textTypes = []string{"application/x-ndjson", "application/jsonl", "application/graphql", "application/sql", "application/jwt", "application/javascript"}

// The ways to send a body, from the worst.
const (
	unsendable = iota
	asBytes
	asText
	asAnything
	asMultipart
	asForm
	asOtherJSON
	asJSON
)

// preference ranks a media type by how its body can be sent.
func preference(mediaType string) int {
	switch plain := essence(mediaType); {
	case plain == jsonType:
		return asJSON
	case isJSON(plain):
		return asOtherJSON
	case plain == formType:
		return asForm
	case plain == multipartType:
		return asMultipart
	case plain == "*/*" || plain == "application/*+json":
		return asAnything
	case strings.HasPrefix(plain, "text/") && plain != "text/*", strings.HasSuffix(plain, "xml"), strings.HasSuffix(plain, "yaml"),
		slices.Contains(textTypes, plain):
		return asText
	case !strings.Contains(plain, "/"), strings.HasPrefix(plain, "multipart/"): // its boundary would be the caller's to give
		return unsendable
	}
	return asBytes
}

// addBody adds the body's arguments, and returns the http key that sends them, with its value.
func (b *builder) addBody() (key string, value *yaml.Node, err error) {
	if len(b.form) > 0 {
		consumes := texts(first(get(b.op.Data, "consumes"), get(b.root, "consumes")))
		return b.addForm(b.form, slices.Contains(consumes, multipartType) && !slices.Contains(consumes, formType))
	}
	body, err := b.resolve(first(b.swaggerBody, get(b.op.Data, "requestBody")))
	content := b.content(body, "consumes")
	if err != nil || len(content) == 0 {
		return "", nil, err
	}
	media := slices.MaxFunc(content, func(a, b config.Entry[config.Data]) int { return preference(a.Key.Value) - preference(b.Key.Value) })
	mediaType := media.Key.Value
	whole := parameter{in: "request", name: "body", description: text(body, "description"), required: isTrue(body, "required"), schema: get(media.Value, "schema")}
	switch plain, way := essence(mediaType), preference(mediaType); {
	case way == unsendable:
		return "", nil, fmt.Errorf("its body is %q, which cannot be made from JSON arguments", mediaType)
	case way == asBytes, way == asAnything && b.isFile(whole.schema):
		return "body_base64", b.addBytes(whole, content), nil
	case way == asText:
		whole.schema, whole.description = config.Data{}, strings.TrimSpace(whole.description+" (text, sent unchanged as "+plain+")")
		b.headers.literal("content-type", mediaType)
		return b.addWhole("body", whole)
	case plain == formType || plain == multipartType:
		if members, _ := b.members(whole, get(media.Value, "encoding")); len(members) > 0 {
			return b.addForm(members, plain == multipartType)
		}
		whole.schema = first(whole.schema, config.Data{Kind: config.Object})
		return b.addWhole(formKey(plain == multipartType), whole)
	case isJSON(mediaType) && mediaType != jsonType:
		b.headers.literal("content-type", mediaType)
	}
	if members, complete := b.members(whole, config.Data{}); complete {
		return b.addJSON(members, whole.required)
	}
	whole.schema = first(whole.schema, config.Data{Kind: config.Object})
	return b.addWhole("body", whole)
}

// addBytes adds a body that the caller gives in base64, with its type where the document leaves a choice.
func (b *builder) addBytes(p parameter, content config.Map[config.Data]) *yaml.Node {
	at := b.op.Pos
	var types, patterns []string
	for _, media := range content {
		if plain := essence(media.Key.Value); preference(plain) != unsendable {
			types, patterns = append(types, plain), append(patterns, strings.ReplaceAll(regexp.QuoteMeta(plain), `\*`, `[\w.+-]+`))
		}
	}
	description := strings.TrimSpace(p.description + " (" + strings.Join(types, " or ") + ", in base64)")
	body := field{value: b.argument(p.in, p.name, base64Schema(at), description, p.required), required: p.required}
	if len(types) == 1 && !strings.Contains(types[0], "*") {
		b.headers.literal("content-type", types[0])
		return body.placeholder(at)
	}
	schema := typed(at, "string").Set("pattern", native.Text(at, "^("+strings.Join(patterns, "|")+")$"))
	argument := b.argument(p.in, "content_type", schema, "The body's media type: "+strings.Join(types, " or ")+".", p.required)
	b.headers = append(b.headers, field{key: "content-type", value: argument, required: p.required})
	return body.placeholder(at)
}

func typed(at config.Pos, kind string) native.Mapping {
	return native.Map(at).Set("type", native.Text(at, kind))
}

func base64Schema(at config.Pos) native.Mapping {
	return typed(at, "string").Set("contentEncoding", native.Text(at, "base64"))
}

// addWhole adds a body that is one argument.
func (b *builder) addWhole(key string, p parameter) (string, *yaml.Node, error) {
	f, err := b.take(p)
	return key, f.placeholder(b.op.Pos), err
}

// members returns a body's properties, and whether they say all that it may hold.
func (b *builder) members(body parameter, encodings config.Data) (members []parameter, complete bool) {
	complete = true
	var required []string
	index, readOnly := map[string]int{}, map[string]bool{}
	for _, part := range b.parts(body.schema, "allOf") {
		required = append(required, texts(get(part, "required"))...)
		others := get(part, "additionalProperties")
		if first(get(part, "oneOf"), get(part, "anyOf"), get(part, "patternProperties")).IsSet() || others.IsSet() && others.Text != "false" {
			complete = false
		}
		for _, property := range get(part, "properties").Members {
			name, schema := property.Key.Value, property.Value
			if at, known := index[name]; known {
				members[at].schema = allOf(members[at].schema, schema)
			} else if readOnly[name] = readOnly[name] || b.has(schema, "readOnly"); !readOnly[name] {
				index[name], members = len(members), append(members, encoded(name, schema, get(encodings, name)))
			}
		}
	}
	for _, name := range required {
		if at, known := index[name]; known {
			members[at].required = body.required
		} else if !readOnly[name] {
			complete = false
		}
	}
	return members, complete && len(members) > 0 && b.resolves(body.schema)
}

func allOf(schemas ...config.Data) config.Data {
	list := config.Entry[config.Data]{Key: config.Text{Value: "allOf"}, Value: config.Data{Kind: config.Array, Items: schemas}}
	return config.Data{Kind: config.Object, Members: config.Map[config.Data]{list}}
}

// encoded returns a body's property as its encoding object, if it has one, describes it.
func encoded(name string, schema, encoding config.Data) parameter {
	p := parameter{in: "body", name: name, schema: schema, style: text(encoding, "style"), mediaType: text(encoding, "contentType")}
	p.delimiter = cmp.Or(delimiters[p.style], ",")
	p.explode = isTrue(encoding, "explode") || p.delimiter == "," && text(encoding, "explode") != "false"
	if p.style == "" && !get(encoding, "explode").IsSet() {
		p.style, p.asJSON = "deepObject", isJSON(p.mediaType)
	}
	return p
}

func (b *builder) addJSON(members []parameter, required bool) (string, *yaml.Node, error) {
	var body fields
	mayBeNull := false
	for _, p := range members {
		f, err := b.take(p)
		if err != nil {
			return "", nil, err
		}
		body = append(body, f)
		mayBeNull = mayBeNull || !p.required && b.nullable(p.schema)
	}
	switch {
	case !required:
		return "body", native.Text(b.op.Pos, "${?optional.ofNonZeroValue("+body.object()+")}"), nil
	case mayBeNull: // in a PATCH, a null and an absent field mean different things
		return "body", native.Text(b.op.Pos, "${"+body.object()+"}"), nil
	}
	return "body", body.mapping(b.op.Pos), nil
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
	description := strings.TrimSpace(cmp.Or(p.description, text(source, "description")) + " (file content, in base64)")
	content := field{key: "base64", value: b.argument(p.in, p.name, schema, description, p.required), required: p.required}
	file := fields{{key: "filename", value: b.argument(p.in, p.name+"_filename", typed(at, "string"), "The file name to send with "+p.name+".", false)}, content}
	if mediaType := essence(cmp.Or(p.mediaType, text(source, "contentMediaType"))); mediaType != "" && !strings.Contains(mediaType, "*") {
		file.literal("content_type", mediaType)
	}
	return field{key: p.name, written: file.mapping(at)}
}
