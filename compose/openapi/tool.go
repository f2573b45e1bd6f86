package openapi

import (
	"errors"
	"slices"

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
	// outputs is whether tools have output schemas, and structured whether they give JSON as structuredContent without one.
	outputs, structured bool
	// supplied holds the parameters that the server's own settings give, and so no caller may.
	supplied map[place]bool
	// abridgedOutputs holds, by tool, the whole of each output schema that is listed in part.
	abridgedOutputs map[string]rooted
	// contracts is what a former conversion makes in place of tools.
	contracts map[string]contract
}

func newConverter(d *document) *converter {
	return &converter{
		document: d, in: newSchemas(d, false), out: newSchemas(d, true), outputs: d.former, structured: true,
		supplied: map[place]bool{}, abridgedOutputs: map[string]rooted{}, contracts: map[string]contract{},
	}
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

	writtenPath             string            // without what parameters say again
	inPath                  map[string]string // each placeholder's template
	inQuery                 []string          // the templates of the pairs that stand in the URL
	headers, cookies, query fields
	form                    []parameter // Swagger's formData
	swaggerBody             config.Data
}

func (c *converter) tool(op operation, base string) (*yaml.Node, error) {
	if op.err != nil {
		return nil, op.err
	}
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
	whole := contract{description: op.description(), input: rooted{input, b.uses}, output: b.response()}
	tool := native.Map(at).Set("name", native.Text(at, op.name))
	if c.former {
		c.contracts[op.name] = whole
		return tool.Node, nil
	}
	if err := b.list(tool, whole); err != nil {
		return nil, err
	}
	if c.structured {
		tool.Set("result", native.Text(at, "structured"))
	}
	request := native.Map(at).Set("method", native.Text(at, op.method)).Set("url", native.Text(at, config.EscapeTemplate(base)+b.path())).
		Set("headers", b.headers.mapping(at)).Set("cookies", b.cookies.mapping(at)).Set("query", b.query.shape(at, c.suppliedIn("query")...)).Set(bodyKey, body)
	if callbacks := get(op.Data, "callbacks"); len(callbacks.Members) > 0 {
		c.Warnf(callbacks.Pos, "callbacks is left out: those are requests that the API makes")
	}
	return tool.Set("http", request.Node).Node, nil
}
