//go:build corpus

package corpus

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/attache-mcp/attache/compose"
)

// A validator passes a request that lacks an optional value, or has another one in its place. These checks do not.

// spell returns a scalar as an API expects it in text.
func spell(value any) string {
	if number, ok := value.(float64); ok {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	return fmt.Sprint(value)
}

// carries reports whether texts hold a value: a scalar exactly, and a structure as JSON or with each of its scalars somewhere.
func carries(texts []string, value any) bool {
	if slices.ContainsFunc(texts, func(text string) bool { return reflect.DeepEqual(decoded([]byte(text)), value) }) {
		return true
	}
	switch value.(type) {
	case []any, map[string]any:
		joined := strings.Join(texts, "\n")
		return !slices.ContainsFunc(scalars(value), func(scalar any) bool {
			spellings := []string{spell(scalar), strconv.Quote(spell(scalar)), string(must(json.Marshal(scalar)))}
			return !slices.ContainsFunc(spellings, func(spelling string) bool { return strings.Contains(joined, spelling) })
		})
	}
	return value == nil || slices.Contains(texts, spell(value))
}

func scalars(value any) (all []any) {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		return scalars(slices.Collect(maps.Values(value)))
	case []any:
		for _, item := range value {
			all = append(all, scalars(item)...)
		}
	default:
		all = []any{value}
	}
	return all
}

// under returns the texts of a field: those of its name, of name[…], and of its own members, for an exploded object.
func under(fields url.Values, name string, value any) (texts []string) {
	members, _ := value.(map[string]any)
	for key, values := range fields {
		root, _, _ := strings.Cut(key, "[")
		if key == name || strings.HasPrefix(key, name+"[") || members[key] != nil || members[root] != nil {
			texts = append(texts, values...)
		}
	}
	return texts
}

func (p parameterValue) arrived(sent *http.Request, variables map[string]string) error {
	var texts []string
	switch p.In {
	case "path":
		text, inPath := variables[p.Name]
		if !inPath {
			return nil // it stands in a fragment or a query that the document wrote into the path
		}
		texts = []string{text, strings.TrimPrefix(text, "."), strings.TrimPrefix(text, ";"+p.Name+"=")}
	case "query":
		texts = under(sent.URL.Query(), p.Name, p.value)
	case "header":
		texts = sent.Header.Values(p.Name)
	case "cookie":
		for _, cookie := range sent.CookiesNamed(p.Name) {
			text, _ := url.PathUnescape(cookie.Value) // a malformed one fails below
			texts = append(texts, cookie.Value, text)
		}
	}
	if !carries(texts, p.value) {
		return fmt.Errorf("the %s parameter %s is %q, for %s", p.In, p.Name, texts, must(json.Marshal(p.value)))
	}
	return nil
}

// bodyArrived checks the body. It returns the members that were left out as undeclared, which the reply must name.
func (want *intent) bodyArrived(sent *http.Request, body []byte, reply compose.Reply) (ignored []string, err error) {
	members, isObject := want.body.(map[string]any)
	var has func(name string) bool
	switch {
	case want.body == nil:
		return nil, nil
	case want.encoding >= asText, want.body == string(body):
		if want.body != string(body) {
			return nil, fmt.Errorf("the body is not %q", want.body)
		}
		return nil, nil
	case want.encoding == asForm, want.encoding == asMultipart:
		fields, err := formFields(sent, body)
		if err != nil {
			return nil, err
		}
		if !isObject && !carries(slices.Concat(slices.Collect(maps.Values(fields))...), want.body) {
			return nil, fmt.Errorf("no field holds %v", want.body)
		}
		has = func(name string) bool { return carries(under(fields, name, members[name]), members[name]) }
	case !isObject:
		if !reflect.DeepEqual(decoded(body), want.body) {
			return nil, fmt.Errorf("the body is not %v", want.body)
		}
	default:
		got, _ := decoded(body).(map[string]any)
		for name := range got {
			if _, given := members[name]; !given {
				return nil, fmt.Errorf("the body has %s, which was not given", name)
			}
		}
		has = func(name string) bool {
			value, present := got[name]
			return present && reflect.DeepEqual(value, members[name])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if has(name) {
			continue
		}
		if propertyOf(want.bodySchema, name) != nil || reply.Result == nil || !bytes.Contains(reply.Result.Members.Get("_meta"), []byte(namer{}.name("body", name))) {
			return nil, fmt.Errorf("the body's %s is not %.200s", name, must(json.Marshal(members[name])))
		}
		ignored = append(ignored, name)
	}
	return ignored, nil
}

func formFields(sent *http.Request, body []byte) (url.Values, error) {
	_, parameters, _ := mime.ParseMediaType(sent.Header.Get("Content-Type"))
	if parameters["boundary"] == "" {
		return url.ParseQuery(string(body))
	}
	fields := url.Values{}
	for parts := multipart.NewReader(bytes.NewReader(body), parameters["boundary"]); ; {
		part, err := parts.NextPart()
		if err == io.EOF {
			return fields, nil
		}
		if err != nil {
			return nil, err
		}
		fields.Add(part.FormName(), string(must(io.ReadAll(part))))
	}
}
