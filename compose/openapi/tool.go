package openapi

import (
	"cmp"
	"errors"
	"mime"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/compose/credentials"
	"github.com/attache-mcp/attache/compose/rest"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/native"
)

// converter makes the tools of one document. They share the nodes of the schemas that they share.
type converter struct {
	*document
	in, out *schemas
	outputs bool
	// supplied holds the parameters that the server's own settings give, and so no caller may.
	supplied map[place]bool
}

func newConverter(d *document) *converter {
	return &converter{document: d, in: newSchemas(d, false), out: newSchemas(d, true), outputs: true, supplied: map[place]bool{}}
}

func (c *converter) supply(server *config.Server) {
	defaults := rest.DefaultsOf(server)
	for _, header := range slices.Concat(defaults.Headers, credentials.SettingsOf(server).Headers) {
		c.supplied[placeOf("header", header.Key.Value)] = true
	}
	for _, cookie := range defaults.Cookies {
		c.supplied[placeOf("cookie", cookie.Key.Value)] = true
	}
	for _, pair := range defaults.Query.Members {
		c.supplied[placeOf("query", pair.Key.Value)] = true
	}
}

func (c *converter) suppliedIn(in string) (names []string) {
	for place := range c.supplied {
		if place.in == in {
			names = append(names, place.name)
		}
	}
	slices.Sort(names)
	return names
}

// tools converts operations. baseOf gives what precedes the path of each, or why it cannot be called.
func (c *converter) tools(operations []operation, baseOf func(operation) (string, error)) []*yaml.Node {
	var tools []*yaml.Node
	for _, op := range operations {
		var tool *yaml.Node
		base, err := baseOf(op)
		if err == nil {
			tool, err = c.tool(op, base)
		}
		if err != nil {
			c.Warnf(op.Pos, "%s is skipped: %v", op, err)
		} else {
			tools = append(tools, tool)
		}
	}
	if len(tools) == 0 && !c.Failed() {
		c.Errorf(c.root.Pos, "the document has no operation to serve")
	}
	return tools
}

// builder makes the tool of one operation.
type builder struct {
	*converter
	op operation

	properties native.Mapping
	required   []string
	uses       uses

	inPath                  map[string]string // each parameter's template
	inQuery                 []string          // the templates of the pairs that stand in the URL
	headers, cookies, query fields
	form                    []parameter // Swagger's formData
	swaggerBody             config.Data
}

func (c *converter) tool(op operation, base string) (*yaml.Node, error) {
	if op.Kind != config.Object {
		return nil, errors.New("it is not a mapping")
	}
	at := op.Pos
	b := &builder{converter: c, op: op, properties: native.Map(at), uses: uses{}, inPath: map[string]string{}}
	if err := b.addParameters(); err != nil {
		return nil, err
	}
	bodyKey, body, err := b.addBody()
	if err != nil {
		return nil, err
	}
	input := native.Map(at).Set("type", native.Text(at, "object")).Set("properties", b.properties.Node)
	if len(b.required) > 0 {
		input.Set("required", native.Texts(at, b.required...))
	}
	if err := b.uses.define(input, at); err != nil {
		return nil, err
	}
	output := b.response()
	request := native.Map(at).Set("method", native.Text(at, op.method)).Set("url", native.Text(at, config.EscapeTemplate(base)+b.path())).
		Set("headers", b.headers.mapping(at)).Set("cookies", b.cookies.mapping(at)).Set("query", b.query.shape(at, c.suppliedIn("query")...)).Set(bodyKey, body)
	if callbacks := get(op.Data, "callbacks"); len(callbacks.Members) > 0 {
		c.Warnf(callbacks.Pos, "callbacks is left out: those are requests that the API makes")
	}
	tool := native.Map(at).Set("name", native.Text(at, op.name)).Set("description", native.Text(at, op.description())).Set("annotations", op.hints())
	native.SetInputSchema(tool, input.Node)
	return tool.Set("output_schema", output).Set("http", request.Node).Node, nil
}

func (op operation) description() string {
	var paragraphs []string
	if isTrue(op.Data, "deprecated") {
		paragraphs = append(paragraphs, "Deprecated.")
	}
	for _, key := range []string{"summary", "description"} {
		if paragraph := strings.TrimSpace(cmp.Or(text(op.Data, key), text(op.item, key))); paragraph != "" {
			paragraphs = append(paragraphs, paragraph)
		}
	}
	return cmp.Or(strings.Join(slices.Compact(paragraphs), "\n\n"), op.String())
}

// hints says only what HTTP promises of the method. A POST may be anything.
func (op operation) hints() *yaml.Node {
	hints, yes := native.Map(op.Pos), native.Bool(op.Pos, true)
	switch op.method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		hints.Set("readOnlyHint", yes)
	case http.MethodPut:
		hints.Set("idempotentHint", yes)
	case http.MethodDelete:
		hints.Set("destructiveHint", yes).Set("idempotentHint", yes)
	}
	return hints.OrNil()
}

// Anthropic's API refuses a tool with any other character in an argument's name.
var notInArgumentName = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)

// argument adds an input to the tool and returns the expression that reads it. Where name is
// taken, it is called IN_NAME.
func (b *builder) argument(in, name string, schema native.Mapping, description string, required bool) string {
	if notInArgumentName.MatchString(name) {
		name = strings.Trim(notInArgumentName.ReplaceAllString(name, "_"), "_")
	}
	name = cmp.Or(name[:min(len(name), longestName)], in)
	free := name
	for n := 1; b.properties.Get(free) != nil; n++ {
		if free = in + "_" + name[:min(len(name), longestName-len("formData_000"))]; n > 1 {
			free += strconv.Itoa(n)
		}
	}
	if description == "" && schema.Get("description") != nil {
		description = schema.Get("description").Value
	}
	if required {
		b.required = append(b.required, free)
	} else if fallback := takeDefault(schema); fallback != "" {
		// The default is the API's to apply. Left in the schema it would be sent, and a PATCH would reset the field.
		description = strings.TrimSpace(description + " (default: " + fallback + ")")
	}
	if description != "" {
		schema.Set("description", native.Text(b.op.Pos, description))
	}
	b.properties.Set(free, schema.Node)
	return native.Read("args", free)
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

// response asks for JSON where the operation has it, and returns the output schema. There is one
// only if every success has the same, since a result must match it.
func (b *builder) response() *yaml.Node {
	var accept string
	var bodies []config.Data
	for _, status := range get(b.op.Data, "responses").Members {
		if !strings.HasPrefix(status.Key.Value, "2") {
			continue
		}
		response, err := b.resolve(status.Value)
		if err != nil {
			b.Warnf(b.op.Pos, "%s has no output schema: %v", b.op, err)
		}
		content := b.content(response, "produces")
		media := slices.IndexFunc(content, func(m config.Entry[config.Data]) bool { return isJSON(m.Key.Value) })
		if bodies = append(bodies, config.Data{}); media >= 0 {
			accept, bodies[len(bodies)-1] = cmp.Or(accept, content[media].Key.Value), get(content[media].Value, "schema")
		}
	}
	if accept != "" && !b.supplied[placeOf("header", "accept")] {
		b.headers.literal("accept", accept)
	}
	bodies = slices.CompactFunc(bodies, func(a, b config.Data) bool { return slices.Equal(a.JSON(), b.JSON()) })
	if !b.outputs || b.op.method == http.MethodHead || len(bodies) != 1 || !bodies[0].IsSet() {
		return nil
	}
	needed := uses{}
	schema, err := b.out.top(bodies[0], needed)
	if err == nil {
		err = needed.define(schema, b.op.Pos)
	}
	if err != nil {
		b.Warnf(b.op.Pos, "%s has no output schema: %v", b.op, err)
		return nil
	}
	if kinds := b.kinds(bodies[0]); schema.Get("type") == nil && len(kinds) == 1 && kinds["object"] && !b.nullable(bodies[0]) {
		schema.Set("type", native.Text(b.op.Pos, "object"))
	}
	if kind := schema.Get("type"); kind == nil || kind.Value != "object" && kind.Value != "array" {
		return nil // clients expect a structure, of one certain type
	}
	return schema.Node
}

// content returns the media types of a request body or a response, each with an object that holds
// its schema. Swagger lists the types apart, under swaggerKey.
func (b *builder) content(holder config.Data, swaggerKey string) config.Map[config.Data] {
	all := get(holder, "content").Members
	if b.swagger && get(holder, "schema").IsSet() {
		types := texts(first(get(b.op.Data, swaggerKey), get(b.root, swaggerKey)))
		if len(types) == 0 {
			types = []string{jsonType}
		}
		for _, mediaType := range types {
			all = append(all, config.Entry[config.Data]{Key: config.Text{Value: mediaType}, Value: holder})
		}
	}
	return all
}

const (
	jsonType      = "application/json"
	formType      = "application/x-www-form-urlencoded"
	multipartType = "multipart/form-data"
)

// essence returns a media type without its parameters, or nothing if it is malformed.
func essence(mediaType string) string {
	parsed, _, err := mime.ParseMediaType(mediaType)
	if err != nil || hasControl(mediaType) {
		return ""
	}
	return parsed
}

func hasControl(text string) bool { return strings.ContainsFunc(text, unicode.IsControl) }

func isJSON(mediaType string) bool {
	mediaType = essence(mediaType)
	return mediaType == jsonType || strings.HasSuffix(mediaType, "+json") && !strings.Contains(mediaType, "*")
}
