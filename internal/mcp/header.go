package mcp

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/net/http/httpguts"

	"github.com/attache-mcp/attache/internal/rawjson"
)

// The protocol's HTTP headers, in the lower case that HTTP/2 gives them.
const (
	HeaderVersion     = "mcp-protocol-version"
	HeaderSession     = "mcp-session-id"
	HeaderMethod      = "mcp-method"
	HeaderName        = "mcp-name"
	HeaderParamPrefix = "mcp-param-"
)

// NameMember returns the member of a method's params that Mcp-Name mirrors, or "" if none does.
func NameMember(method string) string {
	switch method {
	case MethodCallTool, MethodGetPrompt:
		return "name"
	case MethodReadResource:
		return "uri"
	case MethodGetTask, MethodUpdateTask, MethodCancelTask:
		return "taskId"
	}
	return ""
}

const encodedPrefix, encodedSuffix = "=?base64?", "?="

// EncodeHeader returns text as the value of Mcp-Name or Mcp-Param-*: as it is where HTTP carries
// it unchanged, and otherwise in base64.
func EncodeHeader(text string) string {
	if _, lookalike := cutMarkers(text); !lookalike && printable(text) && strings.Trim(text, " ") == text {
		return text
	}
	return encodedPrefix + base64.StdEncoding.EncodeToString([]byte(text)) + encodedSuffix
}

// DecodeHeader undoes EncodeHeader.
func DecodeHeader(value string) (string, error) {
	value = strings.Trim(value, " \t")
	encoded, marked := cutMarkers(value)
	if !marked {
		if !printable(strings.ReplaceAll(value, "\t", " ")) {
			return "", errors.New("holds characters that must be sent in base64")
		}
		return value, nil
	}
	text, err := base64.StdEncoding.Strict().DecodeString(encoded)
	if err != nil || !utf8.Valid(text) {
		return "", errors.New("is not valid base64 of UTF-8 text")
	}
	return string(text), nil
}

func cutMarkers(value string) (inner string, marked bool) {
	inner, marked = strings.CutPrefix(value, encodedPrefix)
	if !marked {
		return "", false
	}
	return strings.CutSuffix(inner, encodedSuffix)
}

func printable(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}

// ParamHeader is an argument that x-mcp-header mirrors into a header.
type ParamHeader struct {
	// Name is the whole header's name, in lower case.
	Name string
	// Path leads from the arguments to the value.
	Path []string
}

const annotation = "x-mcp-header"

// ParamHeaders returns the arguments that an input schema mirrors into headers. It fails on an
// annotation that the protocol forbids, for which a client must leave the tool out.
func ParamHeaders(inputSchema jsontext.Value) ([]ParamHeader, error) {
	if !bytes.Contains(inputSchema, []byte(annotation)) {
		return nil, nil
	}
	var found paramHeaders
	if err := found.collect(inputSchema, nil, true); err != nil {
		return nil, err
	}
	return found, nil
}

type paramHeaders []ParamHeader

// collect walks a schema or a list of them. It is direct while only properties have led to it.
func (p *paramHeaders) collect(schema jsontext.Value, path []string, direct bool) error {
	var errs []error
	for _, element := range rawjson.Elements(schema) {
		errs = append(errs, p.collect(element, path, false))
	}
	for keyword, value := range rawjson.Members(schema) {
		switch keyword {
		case annotation:
			errs = append(errs, p.add(rawjson.Text(value), schema, path, direct))
		case "properties", "patternProperties", "dependentSchemas", "$defs", "definitions":
			for name, inner := range rawjson.Members(value) {
				errs = append(errs, p.collect(inner, append(slices.Clip(path), name), direct && keyword == "properties"))
			}
		case "const", "default", "enum", "examples": // data, not schemas
		default:
			errs = append(errs, p.collect(value, path, false))
		}
	}
	return errors.Join(errs...)
}

func (p *paramHeaders) add(name string, schema jsontext.Value, path []string, direct bool) error {
	header := HeaderParamPrefix + strings.ToLower(name)
	switch {
	case !httpguts.ValidHeaderFieldName(name):
		return fmt.Errorf("%s %q is not a header name", annotation, name)
	case !direct || len(path) == 0:
		return fmt.Errorf("%s %q must be on a property that is reached through properties alone", annotation, name)
	case !slices.Contains([]string{"string", "integer", "boolean"}, rawjson.Text(schema, "type")):
		return fmt.Errorf("%s %q must be on a string, an integer or a boolean", annotation, name)
	case slices.ContainsFunc(*p, func(other ParamHeader) bool { return other.Name == header }):
		return fmt.Errorf("%s %q is used twice", annotation, name)
	}
	*p = append(*p, ParamHeader{header, path})
	return nil
}

// Text returns the argument as its header says it, before EncodeHeader. It reports false where no
// header is sent: the argument is absent, null, or of a kind that a header cannot mirror.
func (p ParamHeader) Text(args jsontext.Value) (string, bool) {
	switch value := rawjson.Get(args, p.Path...); value.Kind() {
	case '"':
		return rawjson.Text(value), true
	case 't', 'f':
		return string(value), true
	case '0':
		return safeInteger(string(value))
	}
	return "", false
}

// Matches reports whether a decoded header says what the argument does. Integers compare by value.
func (p ParamHeader) Matches(args jsontext.Value, header string) bool {
	if rawjson.Get(args, p.Path...).Kind() == '0' {
		header, _ = safeInteger(header)
	}
	text, ok := p.Text(args)
	return ok && text == header
}

// safeInteger returns the plain digits of a JSON number that JavaScript holds as an exact integer.
func safeInteger(number string) (string, bool) {
	value, err := strconv.ParseFloat(number, 64)
	if err != nil || !jsontext.Value(number).IsValid() || value != math.Trunc(value) || math.Abs(value) >= 1<<53 {
		return "", false
	}
	return strconv.FormatInt(int64(value), 10), true
}
