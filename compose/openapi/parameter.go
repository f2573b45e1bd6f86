package openapi

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/go-json-experiment/json"
	"golang.org/x/net/http/httpguts"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/native"
)

// place identifies a parameter.
type place struct{ in, name string }

func placeOf(in, name string) place {
	if in == "header" {
		name = strings.ToLower(name)
	}
	return place{in, name}
}

// parameter is a parameter or a form's field, in any version's terms.
type parameter struct {
	in, name, description string
	required              bool
	schema                config.Data
	style                 string
	explode               bool
	// delimiter stands between the elements of a value that is not exploded.
	delimiter     string
	asJSON        bool
	allowReserved bool
	// mediaType is that of a form's field, where the document gives one.
	mediaType string
}

var delimiters = map[string]string{"spaceDelimited": " ", "pipeDelimited": "|", "ssv": " ", "tsv": "\t", "pipes": "|"}

var pathParameter = regexp.MustCompile(`\{([^{}]+)\}`)

// declared returns the operation's parameters and those of its path that it does not replace.
func (b *builder) declared() ([]config.Data, error) {
	var all []config.Data
	index := map[place]int{}
	for _, data := range slices.Concat(get(b.op.item, "parameters").Items, get(b.op.Data, "parameters").Items) {
		data, err := b.resolve(data)
		if err != nil {
			return nil, err
		}
		key := placeOf(text(data, "in"), text(data, "name"))
		if at, known := index[key]; known {
			all[at] = data
		} else {
			index[key], all = len(all), append(all, data)
		}
	}
	return all, nil
}

func (b *builder) addParameters() error {
	declared, err := b.declared()
	if err != nil {
		return err
	}
	var parameters []parameter
	for _, data := range declared {
		if b.swagger && text(data, "in") == "body" {
			b.swaggerBody = data
			continue
		}
		p, err := b.read(data)
		if err != nil {
			return fmt.Errorf("its parameter at %s is not valid: %w", data.Pos, err)
		}
		parameters = append(parameters, p)
	}
	// The path's come first, so that they keep their names. Some documents leave them undeclared.
	for _, match := range pathParameter.FindAllStringSubmatch(b.op.path, -1) {
		p := parameter{in: "path", name: match[1], required: true, delimiter: ","}
		if at := slices.IndexFunc(parameters, func(other parameter) bool { return other.in == "path" && other.name == p.name }); at >= 0 {
			p = parameters[at]
		}
		if err := b.addToPath(p); err != nil {
			return err
		}
	}
	for _, p := range parameters {
		if err := b.addParameter(p); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) read(data config.Data) (parameter, error) {
	p := parameter{in: text(data, "in"), name: text(data, "name"), description: text(data, "description"), schema: get(data, "schema")}
	p.required = p.in == "path" || isTrue(data, "required")
	if b.swagger {
		format := text(data, "collectionFormat")
		p.schema = first(p.schema, only(data, swaggerKeywords...))
		p.style, p.explode, p.delimiter = "form", format == "multi", cmp.Or(delimiters[format], ",")
		if p.in == "formData" {
			return p, nil
		}
	}
	var model openapi3.Parameter
	if err := json.Unmarshal(only(data, "style", "explode").JSON(), &model); err != nil {
		return p, err
	}
	model.Name, model.In, model.Required = p.name, p.in, p.required
	model.Schema = openapi3.NewSchema().NewRef() // the real one is checked as it is converted
	if model.Style == openapi3.SerializationDeepObject {
		model.Explode = new(true) // the only form that it has, which many documents leave unsaid
	}
	if err := model.Validate(context.Background()); err != nil || b.swagger {
		return p, err
	}
	method, err := model.SerializationMethod()
	if err != nil {
		return p, err
	}
	p.style, p.explode, p.delimiter = method.Style, method.Explode, cmp.Or(delimiters[method.Style], ",")
	if p.delimiter != "," {
		p.explode = isTrue(data, "explode") // only form explodes by default
	}
	p.allowReserved = p.in == "query" && isTrue(data, "allowReserved")
	if content := get(data, "content").Members; len(content) > 0 {
		p.schema, p.asJSON = get(content[0].Value, "schema"), isJSON(content[0].Key.Value)
	}
	return p, nil
}

var swaggerKeywords = []string{
	"type", "format", "items", "default", "enum", "maximum", "exclusiveMaximum", "minimum", "exclusiveMinimum",
	"multipleOf", "maxLength", "minLength", "pattern", "maxItems", "minItems", "uniqueItems",
}

// ignoredHeaders are described by other parts of a document, as OpenAPI says.
var ignoredHeaders = []string{"accept", "content-type", "content-length", "host"}

var gatewayHeader = regexp.MustCompile(`^(authorization|connection|keep-alive|proxy-(connection|authenticate|authorization)|te|trailer|transfer-encoding|upgrade|x-envoy-.*|x-attache-.*)$`)

func (b *builder) addParameter(p parameter) (err error) {
	key := placeOf(p.in, p.name)
	switch {
	case b.supplied[key], p.in == "header" && slices.Contains(ignoredHeaders, key.name):
	case p.in == "path":
		if b.inPath[p.name] == "" {
			b.Warnf(b.op.Pos, "%s: the parameter %q is left out: the path does not have it", b.op, p.name)
		}
	case p.in == "formData":
		b.form = append(b.form, p)
	case p.in == "query":
		err = b.addToQuery(p)
	case !httpguts.ValidHeaderFieldName(p.name):
		err = fmt.Errorf("%q cannot be the name of a %s", p.name, p.in)
	case p.in == "header" && gatewayHeader.MatchString(key.name):
		b.Warnf(b.op.Pos, "%s: the header %q is left out: callers may not set it", b.op, p.name)
	case p.in == "header":
		err = b.addText(&b.headers, p)
	default:
		err = b.addText(&b.cookies, p)
	}
	return err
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
	argument := b.argument(p.in, p.name, schema, p.description, p.required)
	return field{key: p.name, value: argument, argument: argument, required: p.required}, nil
}

// isJoined reports whether a parameter may have elements, to be written as one text.
func (b *builder) isJoined(p parameter) bool {
	kinds := b.kinds(p.schema)
	return !p.asJSON && (kinds["array"] || kinds["object"] && len(kinds) == 1)
}

// joined returns the CEL that writes a value as one text, with between between its elements. The
// function write makes each element text.
func (b *builder) joined(p parameter, value, between, write string) string {
	switch {
	case p.asJSON:
		return "json.encode(" + value + ")"
	case !b.isJoined(p):
		return value
	}
	kinds, kind, elements := b.kinds(p.schema), "list", ".map(v, "+write+"(v))"
	if !kinds["array"] {
		pairing := between
		if p.explode {
			pairing = "="
		}
		kind, elements = "map", ".transformList(k, v, "+write+"(k) + "+native.Quote(pairing)+" + "+write+"(v))"
	}
	joined := value + elements + ".join(" + native.Quote(between) + ")"
	if len(kinds) == 1 && !b.nullable(p.schema) {
		return joined
	}
	if write != "string" {
		return "(type(" + value + ") == " + kind + " ? " + joined + " : " + write + "(" + value + "))"
	}
	return "(type(" + value + ") == " + kind + " ? " + joined + " : " + value + ")"
}

// inURL returns what follows ${ in the placeholder of a value that stands in the URL. The delimiters
// between elements stay as they are, so that the API can tell them from those inside an element.
func (b *builder) inURL(p parameter, value, between string) string {
	switch {
	case p.allowReserved:
		return "+" + b.joined(p, value, between, "string")
	case b.isJoined(p):
		return "+" + b.joined(p, value, between, "urlencode")
	}
	return b.joined(p, value, between, "string")
}

// addToQuery writes a pair that has characters to keep into the URL, and leaves the rest to query.
func (b *builder) addToQuery(p parameter) error {
	exploded := p.explode && b.isJoined(p)
	if exploded && p.allowReserved {
		b.Warnf(b.op.Pos, "%s: allowReserved is left out of %q: the elements of an exploded parameter are always percent-encoded", b.op, p.name)
	}
	if exploded || !p.allowReserved && (!b.isJoined(p) || p.delimiter != ",") {
		return b.addPairs(&b.query, p)
	}
	f, err := b.take(p)
	opening := "=${?"
	if p.required {
		opening = "=${"
	}
	b.inQuery = append(b.inQuery, strings.ReplaceAll(url.QueryEscape(p.name), "+", "%20")+opening+b.inURL(p, f.value, p.delimiter)+"}")
	return err
}

// addText adds a header or a cookie.
func (b *builder) addText(to *fields, p parameter) error {
	f, err := b.take(p)
	f.value = b.joined(p, f.value, p.delimiter, "string")
	*to = append(*to, f)
	return err
}

// addPairs adds a member of a query or a form, where arrays repeat their key and objects become
// key[sub]=value unless something else is asked for.
func (b *builder) addPairs(to *fields, p parameter) error {
	f, err := b.take(p)
	if err != nil {
		return err
	}
	switch kinds := b.kinds(p.schema); {
	case p.asJSON || !p.explode:
		f.value = b.joined(p, f.value, p.delimiter, "string")
	case p.style != openapi3.SerializationDeepObject && kinds["object"] && len(kinds) == 1:
		f.spread = true
	}
	*to = append(*to, f)
	return nil
}

func (b *builder) addToPath(p parameter) error {
	if b.inPath[p.name] != "" {
		return nil
	}
	f, err := b.take(p)
	lead, between := "", p.delimiter
	switch p.style {
	case openapi3.SerializationLabel:
		if lead = "."; p.explode {
			between = "."
		}
	case openapi3.SerializationMatrix:
		if lead = ";" + p.name + "="; p.explode {
			if b.kinds(p.schema)["object"] {
				lead = ";"
			}
			between = lead
		}
	}
	b.inPath[p.name] = config.EscapeTemplate(lead) + "${" + b.inURL(p, f.value, between) + "}"
	return err
}

// path returns the template of what follows the base URL.
func (b *builder) path() string {
	path := "/" + strings.TrimPrefix(b.op.path, "/") // without it, a path could extend the host's name
	path, _, _ = strings.Cut(path, "#")              // documents add a fragment to tell operations apart
	var template strings.Builder
	end := 0
	for _, at := range pathParameter.FindAllStringSubmatchIndex(path, -1) {
		template.WriteString(config.EscapeTemplate(path[end:at[0]]) + b.inPath[path[at[2]:at[3]]])
		end = at[1]
	}
	template.WriteString(config.EscapeTemplate(path[end:]))
	for i, pair := range b.inQuery {
		separator := "&"
		if i == 0 && !strings.Contains(path, "?") {
			separator = "?"
		}
		template.WriteString(separator + pair)
	}
	return template.String()
}
