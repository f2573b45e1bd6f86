package openapi

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/native"
)

// addBody adds the body's arguments, and returns the http key that sends them, with its value.
func (b *builder) addBody() (key string, value *yaml.Node, err error) {
	if len(b.form) > 0 {
		consumes := texts(first(get(b.op.Data, "consumes"), get(b.root, "consumes")))
		return b.addForm(b.form, slices.Contains(consumes, multipartType) && !slices.Contains(consumes, formType))
	}
	body, err := b.resolve(first(b.swaggerBody, get(b.op.Data, "requestBody")))
	content := b.content(body, "consumes")
	if err != nil || len(content) == 0 {
		if b.op.method == methodQuery {
			b.headers.literal("content-type", formType) // Envoy refuses a QUERY that has none
		}
		return "", nil, err
	}
	best := slices.MaxFunc(content, func(x, y media) int { return b.way(x) - b.way(y) })
	mediaType, plain := best.Key.Value, essence(best.Key.Value)
	whole := parameter{in: "request", name: "body", description: text(body, "description"), required: isTrue(body, "required"), schema: get(best.Value, "schema")}
	whole.required = whole.required || b.op.method == methodQuery && !b.former // or it could go without a type
	switch way := b.way(best); {
	case way == unsendable && preference(mediaType) != unsendable:
		return "", nil, fmt.Errorf("its %s body is not an object, so its fields have no names", plain)
	case way == unsendable:
		return "", nil, fmt.Errorf("its body is %q, which cannot be made from JSON arguments", mediaType)
	case way == asBytes, way == asAnything && b.isFile(whole.schema):
		return "body_base64", b.addBytes(whole, content), nil
	case way == asText:
		whole.schema, whole.description = config.Data{}, strings.TrimSpace(whole.description+" (text, sent unchanged as "+plain+")")
		b.headers.literal("content-type", mediaType)
		return b.addWhole("body", whole)
	case way == asForm || way == asMultipart:
		return b.addFormBody(whole, get(best.Value, "encoding"), way == asMultipart)
	case way == asOtherJSON && len(patchTypes(content)) > 1 && b.op.method == http.MethodPatch && !b.former:
		return b.addPatch(whole, patchTypes(content))
	case isJSON(mediaType) && mediaType != jsonType:
		b.headers.literal("content-type", mediaType)
	}
	return b.addJSONBody(whole)
}

// way is preference, for a media type whose schema may rule out fields.
func (b *builder) way(m media) int {
	way, kinds := preference(m.Key.Value), b.kinds(get(m.Value, "schema"))
	switch {
	case way != asForm && way != asMultipart, len(kinds) == 0, kinds["object"], b.former:
		return way
	case way == asForm && kinds["string"]:
		return asText
	}
	return unsendable
}

func (b *builder) addJSONBody(whole parameter) (string, *yaml.Node, error) {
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
	p.description = strings.TrimSpace(p.description + " (" + strings.Join(types, " or ") + ", in base64)")
	body := field{value: b.argument(p, base64Schema(at)), required: p.required}
	if len(types) == 1 && !strings.Contains(types[0], "*") {
		b.headers.literal("content-type", types[0])
		return body.placeholder(at)
	}
	schema := typed(at, "string").Set("pattern", native.Text(at, "^("+strings.Join(patterns, "|")+")$"))
	p.name, p.description = "content_type", "The body's media type: "+strings.Join(types, " or ")+"."
	b.headers = append(b.headers, field{key: "content-type", value: b.argument(p, schema), required: p.required})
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
		if kind := text(part, "type"); kind != "" && kind != "object" && !b.former {
			return nil, false // its properties are a slip
		}
		others := get(part, "additionalProperties")
		if first(get(part, "oneOf"), get(part, "anyOf"), get(part, "patternProperties")).IsSet() || others.IsSet() && others.Text != "false" {
			complete = false
		}
		for _, property := range get(part, "properties").Members {
			name, schema := property.Key.Value, property.Value
			if at, known := index[name]; known {
				members[at].schema = allOf(members[at].schema, schema)
				continue
			}
			readOnly[name] = readOnly[name] || b.has(schema, "readOnly")
			if !readOnly[name] {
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
	complete = complete && len(members) > 0 && b.resolves(body.schema)
	if len(members) > 0 && !b.former {
		members = b.withSubtypes(members, body.schema, encodings)
	}
	return members, complete
}

// encoded returns a body's property as its encoding object, if it has one, describes it.
func encoded(name string, schema, encoding config.Data) parameter {
	p := parameter{in: "body", name: name, schema: schema, style: text(encoding, "style"), mediaType: text(encoding, "contentType")}
	p.delimiter, p.indexed = cmp.Or(delimiters[p.style], ","), p.style == "deepObject"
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
