package openapi

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/go-json-experiment/json"
	"golang.org/x/net/http/httpguts"

	"github.com/attache-mcp/attache/internal/config"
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
	// indexed is set where the elements of lists go as name[0], and segments where slashes stay in a path.
	indexed, segments bool
	// note begins the argument's description.
	note string
	// mediaType is that of a form's field, where the document gives one.
	mediaType string
}

var delimiters = map[string]string{"spaceDelimited": " ", "pipeDelimited": "|", "ssv": " ", "tsv": "\t", "pipes": "|"}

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
		if text(data, "name") == "" {
			b.Warnf(data.Pos, "%s: a parameter is left out: it has no name", b.op)
			continue
		}
		p, err := b.read(data)
		if err != nil {
			return fmt.Errorf("its parameter at %s is not valid: %w", data.Pos, err)
		}
		parameters = append(parameters, p)
	}
	// The path's come first, so that they keep their names.
	if parameters, err = b.addPath(parameters); err != nil {
		return err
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
	unencoded := isTrue(data, "x-ms-skip-url-encoding")
	p.allowReserved = unencoded || isTrue(data, "allowReserved")
	// OpenAPI 3.2 defines allowReserved in a path, without the slash that earlier documents mean by it.
	p.segments = unencoded || isTrue(data, "x-multi-segment") || p.allowReserved && !strings.HasPrefix(text(b.root, "openapi"), "3.2")
	if b.swagger {
		format := text(data, "collectionFormat")
		p.schema = first(p.schema, only(data, swaggerKeywords...))
		p.style, p.explode, p.delimiter = "form", format == "multi", cmp.Or(delimiters[format], ",")
	}
	p.schema = with(p.schema, "x-ms-enum", get(data, "x-ms-enum"))
	if content := b.content(only(data, "content"), ""); len(content) > 0 {
		p.schema, p.mediaType, p.asJSON = get(content[0].Value, "schema"), content[0].Key.Value, isJSON(content[0].Key.Value)
	}
	if b.swagger && p.in == "formData" || p.in == "querystring" {
		return p, nil
	}
	return b.withStyle(p, data)
}

// withStyle checks a parameter's place and style, and fills in their defaults.
func (b *builder) withStyle(p parameter, data config.Data) (parameter, error) {
	var model openapi3.Parameter
	if err := json.Unmarshal(only(data, "style", "explode").JSON(), &model); err != nil {
		return p, err
	}
	model.Name, model.In, model.Required = p.name, p.in, p.required
	model.Schema = openapi3.NewSchema().NewRef() // the real one is checked as it is converted
	if model.Style == "cookie" && p.in == "cookie" {
		model.Style = openapi3.SerializationForm // which differs only in encoding more than a cookie needs
	}
	p.indexed = model.Style == openapi3.SerializationDeepObject
	if p.indexed {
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
		b.Warnf(b.op.Pos, "%s: the parameter %q is left out: the path does not have it", b.op, p.name)
	case p.in == "querystring":
		err = b.addQueryString(p)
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
