package rest

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/rest/parse"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/outbound"
)

// parser is a compiled parse key.
type parser struct {
	name   string
	format parse.Format
}

// compileParser returns nil where a body is taken as it comes. The loader has checked the values.
func compileParser(layers layers, problems *config.Problems) *parser {
	name, _ := latest(layers, func(h *HTTP) config.Text { return h.Parse })
	separator, from := latest(layers, func(h *HTTP) config.Text { return h.Separator })
	if from == layer(len(layers)-1) && name.Value != "csv" {
		problems.Errorf(separator.Pos, "separator has no effect without parse: csv")
	}
	switch name.Value {
	case "xml":
		return &parser{"XML", parse.XML}
	case "csv":
		return &parser{"CSV", parse.CSV(separator.Or(","))}
	case "ndjson":
		return &parser{"NDJSON", parse.NDJSON}
	}
	return nil
}

// read is readBody for a response in the parser's format. An error page is often in another, so one
// that does not parse is kept as it is.
func (p *parser) read(response *http.Response, budget *compose.Budget) (Body, error) {
	data, err := readAll(nil, response, budget)
	if err != nil {
		return Body{}, err
	}
	contentType, ok := response.Header.Get("Content-Type"), response.StatusCode/100 == 2
	if !ok && p.name != "XML" {
		return NewBody(data, contentType), nil // any text would pass for a CSV's header
	}
	var text []byte
	// Spreadsheets and SOAP servers write UTF-16, and say so only by its byte order mark.
	if startsWithMark(data) {
		text, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data) // what it cannot decode, it replaces
	} else {
		_, text = decodeText(data, contentType)
	}
	value, err := p.format(text, budget.Limits)
	switch _, isLimit := errors.AsType[*compose.LimitError](err); {
	case err != nil && !ok, err == nil && value == nil:
		return NewBody(data, contentType), nil
	case isLimit:
		return Body{}, err
	case err != nil:
		return Body{}, fmt.Errorf("%w as %s: %w", outbound.ErrMalformed, p.name, err)
	}
	return Body{JSON: value, MediaType: jsonType}, budget.Take(len(value))
}

func startsWithMark(data []byte) bool {
	return slices.ContainsFunc([]string{"\xef\xbb\xbf", "\xfe\xff", "\xff\xfe"}, func(mark string) bool { return bytes.HasPrefix(data, []byte(mark)) })
}
