package rest

import (
	"bytes"
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/rawjson"
)

// Response is an upstream's answer, read to its end.
type Response struct {
	Status int
	// Code is the status of an RPC that failed, in its own protocol's words.
	Code   string
	Header http.Header
	Body   Body

	// from is the URL that answered, against which its links resolve.
	from *url.URL
}

// Body is what a response held, or a value that stands in its place.
type Body struct {
	// JSON is compact JSON where the bytes parse as that. Otherwise it is a string: the text, or
	// the bytes in base64.
	JSON jsontext.Value
	// Content, where set, is the content array of a tool's result that JSON lies in, as its one text.
	Content jsontext.Value
	// MediaType is in lower case, without parameters.
	MediaType string
	// Binary is whether JSON holds base64, and Empty whether there were no bytes at all.
	Binary, Empty bool
}

// BodyOf returns a JSON value as a body, without changing the value.
func BodyOf(value jsontext.Value) Body {
	if bytes.ContainsAny(value, " \t\r\n") {
		value = value.Clone()
		_ = value.Compact() // it is valid
	}
	return Body{JSON: value}
}

// Members returns the response as templates and scripts see it.
func (r *Response) Members() rawjson.Object {
	return rawjson.Object{
		{Key: "status", Value: strconv.AppendInt(nil, int64(r.Status), 10)},
		{Key: "headers", Value: r.headers()},
		{Key: "links", Value: r.links()},
		{Key: "body", Value: r.Body.JSON},
	}
}

func (r *Response) headers() jsontext.Value {
	out := []byte{'{'}
	for _, name := range slices.Sorted(maps.Keys(r.Header)) {
		out = rawjson.AppendString(rawjson.AppendKey(out, strings.ToLower(name)), strings.Join(r.Header[name], ", "))
	}
	return append(out, '}')
}

// A Link header (RFC 8288) cannot be split at commas, since targets and quoted parameters may hold them.
var (
	linkValue     = regexp.MustCompile(`<([^>]*)>((?:"(?:[^"\\]|\\.)*"|[^",])*)`)
	linkParameter = regexp.MustCompile(`;\s*([^\s=;]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s;]*))`)
)

// links returns the absolute target of the first link of each relation.
func (r *Response) links() jsontext.Value {
	out, seen := []byte{'{'}, map[string]bool{}
	for _, link := range linkValue.FindAllStringSubmatch(strings.Join(r.Header["Link"], ","), -1) {
		target, err := r.from.Parse(link[1])
		if err != nil {
			continue
		}
		for _, relation := range relations(link[2]) {
			if !seen[relation] {
				seen[relation] = true
				out = rawjson.AppendString(rawjson.AppendKey(out, relation), target.String())
			}
		}
	}
	return append(out, '}')
}

func relations(parameters string) []string {
	for _, parameter := range linkParameter.FindAllStringSubmatch(parameters, -1) {
		if strings.EqualFold(parameter[1], "rel") {
			return strings.Fields(strings.ToLower(cmp.Or(parameter[2], parameter[3])))
		}
	}
	return nil
}
