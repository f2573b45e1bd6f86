package cases

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// sent is an upstream request as it left attache.
type sent struct {
	method, url string
	header      http.Header
	body        []byte
}

// readRequest consumes and closes the request's body, as a RoundTripper must.
func readRequest(request *http.Request) (_ *sent, err error) {
	actual := &sent{method: request.Method, url: request.URL.String(), header: request.Header}
	if request.Body != nil {
		defer request.Body.Close()
		actual.body, err = io.ReadAll(request.Body)
	}
	return actual, err
}

// fields returns those of a URL-encoded or multipart form, and nil for any other body.
func (s *sent) fields() url.Values {
	mediaType, params, _ := mime.ParseMediaType(s.header.Get("Content-Type")) // a malformed one is no form
	if mediaType == "application/x-www-form-urlencoded" {
		if fields, err := url.ParseQuery(string(s.body)); err == nil {
			return fields
		}
	}
	if mediaType != "multipart/form-data" {
		return nil
	}
	fields, parts := url.Values{}, multipart.NewReader(bytes.NewReader(s.body), params["boundary"])
	for {
		part, err := parts.NextPart()
		if errors.Is(err, io.EOF) {
			return fields
		} else if err != nil {
			return nil
		}
		content, _ := io.ReadAll(part) // if it is cut short, so is the next part
		fields.Add(part.FormName(), written(content))
	}
}

// written returns bytes as a case writes them: as text, or in base64 where they are not UTF-8.
func written(data []byte) string {
	if utf8.Valid(data) {
		return string(data)
	}
	return base64.StdEncoding.EncodeToString(data)
}

func (s *sent) isJSON() bool { return strings.Contains(s.header.Get("Content-Type"), "json") }

// value returns the body as a case writes it: JSON as it is, a form as a mapping, the rest as text.
func (s *sent) value() jsontext.Value {
	if fields := s.fields(); fields != nil {
		var form rawjson.Object
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			value := rawjson.Strings(fields[key])
			if len(fields[key]) == 1 {
				value = rawjson.String(fields.Get(key))
			}
			form = append(form, rawjson.Member{Key: key, Value: value})
		}
		return form.JSON()
	}
	if body := jsontext.Value(s.body); body.IsValid() && s.isJSON() {
		return bytes.TrimSpace(body)
	}
	return rawjson.String(written(s.body))
}

// asFormValues makes every scalar text, since a form has no other type.
func asFormValues(data config.Data) config.Data {
	switch data.Kind {
	case config.Object:
		data.Members = slices.Clone(data.Members)
		for i := range data.Members {
			data.Members[i].Value = asFormValues(data.Members[i].Value)
		}
	case config.Array:
		if len(data.Items) == 1 {
			return asFormValues(data.Items[0])
		}
		data.Items = slices.Clone(data.Items)
		for i := range data.Items {
			data.Items[i] = asFormValues(data.Items[i])
		}
	default:
		data.Kind = config.String
	}
	return data
}

// requestLine writes a query in one form, whatever the order of its keys or the way it was encoded.
// The path is left as it is: %2F and / reach different endpoints.
func requestLine(method, target string) string {
	if path, query, ok := strings.Cut(target, "?"); ok {
		if pairs, err := url.ParseQuery(query); err == nil {
			target = path + "?" + pairs.Encode()
		}
	}
	return method + " " + target + "\n"
}

// pretty writes JSON so that equal values are equal text. Integers keep every digit.
func pretty(value jsontext.Value, hide func(string) string) string {
	value = rawjson.MapStrings(value, hide).Clone()
	// Two keys may have become one placeholder, and then the value stays as it was.
	_ = value.Format(jsontext.WithIndent("  "), jsontext.ReorderRawObjects(true), jsontext.CanonicalizeRawFloats(true))
	return string(value) + "\n"
}

func diff(want, got string) string {
	return strings.TrimSuffix(udiff.Unified("expected", "actual", want, got), "\n")
}
