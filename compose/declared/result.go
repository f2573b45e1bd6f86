package declared

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/rest"
	"github.com/attache-mcp/attache/compose/schema"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// result turns a tool's value into its result, in the form that the tool asks for.
func (t *tool) result(ctx context.Context, vars *template.Vars, v value) (*compose.Result, error) {
	output, err := t.output()
	switch {
	case err != nil:
		return nil, fmt.Errorf("output_schema: %w", err)
	case t.form == "raw":
		return t.rawResult(ctx, vars, v, output)
	case t.form == "envelope" && v.step != nil:
		v.Body = rest.Body{JSON: envelope(v.step.Members())}
	}
	if output == nil && t.summary == nil {
		members := rawjson.Object{{Key: "content", Value: t.content(vars, v)}}
		if kind := v.JSON.Kind(); t.form == "structured" && (kind == '{' || kind == '[') {
			members = members.With("structuredContent", v.JSON)
		}
		return &compose.Result{Members: members}, nil
	}

	structured, err := conform(output, v.Body)
	if err != nil {
		return nil, err
	}
	var content jsontext.Value
	if t.summary == nil {
		v.Body = rest.Body{JSON: structured}
		content = t.content(vars, v)
	} else if content, err = t.summarize(ctx, *vars, v, structured); err != nil {
		return nil, err
	}
	if v.Binary {
		// A summary replaces text, and bytes are not that.
		content, structured = slices.Concat(content[:len(content)-1], []byte{','}, t.content(vars, v)[1:]), nil
	}
	return &compose.Result{Members: rawjson.Object{{Key: "content", Value: content}}.With("structuredContent", structured)}, nil
}

// conform returns a body as structured output: validated and pruned, if there is a schema.
func conform(output *schema.Schema, body rest.Body) (jsontext.Value, error) {
	switch {
	case body.Empty:
		body.JSON = jsontext.Value("{}") // a 204 succeeds wherever the schema requires nothing
	case body.Binary && output != nil:
		return nil, fmt.Errorf("the result does not match output_schema: it is binary (%s)", body.MediaType)
	}
	pruned, err := output.ValidateAndPrune(body.JSON)
	if err != nil {
		return nil, fmt.Errorf("the result does not match output_schema: %w", err)
	}
	return pruned, nil
}

func (t *tool) summarize(ctx context.Context, vars template.Vars, v value, result jsontext.Value) (jsontext.Value, error) {
	vars.Result, vars.Steps = result, v.run.Values(t.summary.Reads())
	text, err := t.summary.Eval(ctx, &vars)
	if err != nil {
		return nil, fmt.Errorf("summary: %w", err)
	}
	return compose.TextContent(text), nil
}

// content returns a value as an array of one content block.
func (t *tool) content(vars *template.Vars, v value) jsontext.Value {
	switch {
	case v.Content != nil:
		return v.Content
	case v.Binary:
		return rawjson.Array(binaryBlock(v.Body, vars.Request.ID))
	case v.Empty:
		// Models' APIs refuse an empty text block, and the status is all that there is to tell.
		if status, err := strconv.Atoi(string(v.step.Members().Get("status"))); err == nil {
			return compose.TextContent(rest.StatusLine(status))
		}
	case v.JSON.Kind() != '"' || t.form == "envelope" && t.work.isShaped():
		return compose.TextContent(v.JSON)
	}
	return slices.Concat(jsontext.Value(`[{"type":"text","text":`), v.JSON, jsontext.Value(`}]`))
}

func binaryBlock(body rest.Body, callID string) jsontext.Value {
	mediaType := rawjson.String(cmp.Or(body.MediaType, "application/octet-stream"))
	if kind, _, _ := strings.Cut(body.MediaType, "/"); kind == "image" || kind == "audio" {
		return rawjson.Object{{Key: "type", Value: rawjson.String(kind)}, {Key: "mimeType", Value: mediaType}, {Key: "data", Value: body.JSON}}.JSON()
	}
	// An embedded resource needs a URI, and the upstream's may hold a secret.
	resource := rawjson.Object{{Key: "uri", Value: rawjson.String("urn:uuid:" + callID)}, {Key: "mimeType", Value: mediaType}, {Key: "blob", Value: body.JSON}}
	return rawjson.Object{{Key: "type", Value: rawjson.String("resource")}, {Key: "resource", Value: resource.JSON()}}.JSON()
}

// envelope returns what a step exposes as {status, headers, body}, with content-type its only header.
func envelope(response rawjson.Object) jsontext.Value {
	if headers := response.Get("headers"); headers != nil {
		response = response.With("headers", rawjson.Object{{Key: "content-type", Value: rawjson.Get(headers, "content-type")}}.JSON())
	}
	return response.With("links", nil).JSON()
}

func (t *tool) rawResult(ctx context.Context, vars *template.Vars, v value, output *schema.Schema) (*compose.Result, error) {
	result, err := parseResult(v.JSON)
	if err != nil {
		return nil, fmt.Errorf("result: raw: %w", err)
	}
	structured := result.Members.Get("structuredContent")
	if output != nil && !result.IsError() {
		if structured == nil {
			return nil, errors.New("the result does not match output_schema: it has no structuredContent")
		}
		if structured, err = conform(output, rest.Body{JSON: structured}); err != nil {
			return nil, err
		}
		result = result.With("structuredContent", structured)
	}
	switch {
	case t.summary != nil && !result.IsError():
		if structured == nil {
			structured = v.JSON
		}
		content, err := t.summarize(ctx, *vars, v, structured)
		return result.With("content", content), err
	case result.Members.Get("content") == nil:
		return result.With("content", compose.TextContent(structured)), nil
	}
	return result, nil
}

// parseResult takes only the members of a tool's result, so that an upstream's text cannot pass
// for another kind of result, such as a task or a question.
func parseResult(value jsontext.Value) (*compose.Result, error) {
	given, result := rawjson.Split(value), &compose.Result{}
	for _, key := range [...]string{"content", "structuredContent", "isError", "_meta"} {
		result.Members = result.Members.With(key, given.Get(key))
	}
	content, isError, meta := given.Get("content"), given.Get("isError"), given.Get("_meta")
	switch {
	case content.Kind() != '[' && (content != nil || given.Get("structuredContent") == nil):
		return nil, errors.New("expected an object with a content array")
	case isError != nil && isError.Kind() != 't' && isError.Kind() != 'f':
		return nil, errors.New("expected isError to be true or false")
	case meta != nil && meta.Kind() != '{':
		return nil, errors.New("expected _meta to be an object")
	}
	for _, block := range rawjson.Elements(content) {
		if err := checkBlock(block); err != nil {
			return nil, err
		}
	}
	return result, nil
}

// blockMembers holds what each known type of content block must have, and of which kind.
var blockMembers = map[string][]struct {
	key  string
	kind jsontext.Kind
}{
	"text":          {{"text", '"'}},
	"image":         {{"data", '"'}, {"mimeType", '"'}},
	"audio":         {{"data", '"'}, {"mimeType", '"'}},
	"resource":      {{"resource", '{'}},
	"resource_link": {{"uri", '"'}, {"name", '"'}},
}

func checkBlock(block jsontext.Value) error {
	kind := rawjson.Text(block, "type")
	if kind == "" {
		return errors.New("expected a content block, which has a type")
	}
	for _, member := range blockMembers[kind] {
		if rawjson.Get(block, member.key).Kind() != member.kind {
			return fmt.Errorf("a content block of type %s lacks a valid %s", kind, member.key)
		}
	}
	return nil
}
