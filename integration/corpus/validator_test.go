//go:build corpus

package corpus

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"github.com/attache-mcp/attache/compose"
)

// The validator is kin-openapi: its loader, its schemas and its decoders of requests. attache uses
// none of the three. It shares only the library's defaults for a parameter's style.

var readOnlyRef = regexp.MustCompile(`\{"\$ref":"[^"]*"(,"[^"]*":("(\\.|[^"\\])*"|\w+))*,"readOnly":true`)

func readModel(document []byte) (*openapi3.T, error) {
	// The validator ignores what stands beside a $ref, and would have a read-only member given a value.
	document = readOnlyRef.ReplaceAll(document, []byte(`{"readOnly":true`))
	return openapi3.NewLoader().LoadFromData(document) // which follows no reference out of the document
}

// judgeRequest has the validator check the last request, and checks that it carries what was meant.
func (c *checker) judgeRequest(op operation, item *openapi3.PathItem, want *intent, reply compose.Reply) (outcome, error) {
	sent, body := c.upstream.request.Clone(context.Background()), c.upstream.body
	sent.Body = io.NopCloser(bytes.NewReader(body))
	variables, err := c.pathValues(op, want, sent)
	if err != nil {
		return requestInvalid, err
	}
	input := &openapi3filter.RequestValidationInput{
		Request: sent, PathParams: variables, Route: &routers.Route{Spec: c.model},
		Options: &openapi3filter.Options{SkipSettingDefaults: true},
	}
	var undecoded error
	for _, p := range want.parameters {
		if p.value != nil {
			if err := p.arrived(sent, variables); err != nil {
				return requestAltered, err
			}
		}
		if p.In == "path" && variables[p.Name] == "" {
			continue
		}
		if err := openapi3filter.ValidateParameter(context.Background(), input, p.Parameter); err != nil {
			if validatorDecodes(p) {
				return requestInvalid, err
			}
			undecoded = err
		}
	}
	ignored, err := want.bodyArrived(sent, body, reply)
	if err != nil {
		return requestAltered, err
	}
	if declared := item.GetOperation(op.method).RequestBody; declared != nil {
		mediaType, _, _ := mime.ParseMediaType(sent.Header.Get("Content-Type"))
		if encodingOf(mediaType) <= asOtherJSON {
			openapi3filter.RegisterBodyDecoder(mediaType, openapi3filter.JSONBodyDecoder)
		}
		if err := openapi3filter.ValidateRequestBody(context.Background(), input, declared.Value); err != nil {
			switch fault, _ := errors.AsType[*openapi3filter.RequestError](err); {
			case fault.Err == nil, want.validatorDecodesBody(): // the first is a wrong media type
				return requestInvalid, err
			case want.encoding < asText:
				undecoded = err
			}
		}
	}
	switch {
	case undecoded != nil:
		return requestUnjudged, undecoded
	case want.encoding >= asText:
		return requestOpaque, nil
	case ignored != nil:
		return requestUndeclared, fmt.Errorf("%q", ignored)
	}
	return requestValid, nil
}

// validatorDecodes is true of the parameters whose form OpenAPI defines: JSON, and a scalar or a list of them of one declared type.
func validatorDecodes(p parameterValue) bool {
	return p.Content != nil || isFlat(schemaOf(p.Schema)) && p.Style != openapi3.SerializationDeepObject
}

func isFlat(schema *openapi3.Schema) bool {
	if schema != nil && schema.Type.Is("array") {
		schema = schemaOf(schema.Items)
	}
	return schema != nil && len(schema.Type.Slice()) == 1 && !schema.Type.Is("array") && !schema.Type.Is("object")
}

// validatorDecodesBody is true of JSON, and of a form whose fields are all flat.
func (want *intent) validatorDecodesBody() bool {
	if want.encoding != asForm && want.encoding != asMultipart {
		return want.encoding < asText
	}
	for name, property := range want.bodySchema.Properties {
		if style := want.styles[name]; !isFlat(property.Value) || style != nil && style.Style == openapi3.SerializationDeepObject {
			return false
		}
	}
	return len(want.bodySchema.Properties) > 0
}

// pathValues matches a request's path with the operation's, and returns its variables.
func (c *checker) pathValues(op operation, want *intent, sent *http.Request) (map[string]string, error) {
	// Some documents add a fragment or a query, to tell apart the operations of one path.
	template := op.path[:strings.IndexAny(op.path+"#", "#?")]
	literals := pathVariable.Split("/"+strings.TrimPrefix(template, "/"), -1)
	names := pathVariable.FindAllStringSubmatch(template, -1)
	pattern := regexp.QuoteMeta(normalPath(literals[0]))
	variables, given := map[string]string{}, map[string]string{}
	for i, name := range names {
		p := want.parameters[slices.IndexFunc(want.parameters, func(p parameterValue) bool { return p.Name == name[1] })]
		expected, anything := normalPath(url.PathEscape(spell(p.value))), "[^/]+"
		if c.keepsDelimiters(p.Parameter) {
			given[name[1]] = spell(p.value)
			expected, anything = strings.Trim(strings.ReplaceAll(expected, "%2F", "/"), "/"), ".+"
		}
		// The value that was given comes first, since {id}{extension} can be split in many ways.
		pattern += "(" + regexp.QuoteMeta(expected) + "|" + anything + ")" + regexp.QuoteMeta(normalPath(literals[i+1]))
	}
	values := regexp.MustCompile("^" + pattern + "$").FindStringSubmatch(normalPath(sent.URL.EscapedPath()))
	if sent.Method != op.method || values == nil {
		return nil, fmt.Errorf("%s %s is not the operation's method and path", sent.Method, sent.URL.EscapedPath())
	}
	for i, name := range names {
		variables[name[1]] = strings.NewReplacer("%2F", "/", "%25", "%").Replace(values[i+1])
		if whole, ok := given[name[1]]; ok && strings.Trim(whole, "/") == variables[name[1]] {
			variables[name[1]] = whole // the slash at its end is the path's own
		}
	}
	return variables, nil
}

var percentEncoded = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)

// normalPath decodes all but the slashes and percent signs.
func normalPath(path string) string {
	return percentEncoded.ReplaceAllStringFunc(path, func(code string) string {
		if plain := must(url.PathUnescape(code)); plain != "/" && plain != "%" {
			return plain
		}
		return strings.ToUpper(code)
	})
}
