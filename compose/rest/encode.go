package rest

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"iter"
	"mime/multipart"
	"net/textproto"
	"net/url"
	"strconv"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const (
	jsonType  = "application/json"
	formType  = "application/x-www-form-urlencoded"
	bytesType = "application/octet-stream"
)

// encodePairs returns an object as a query string or a form. An array repeats its key, an object
// becomes key[sub]=value, and a null is left out.
func encodePairs(object jsontext.Value, budget *compose.Budget) ([]byte, error) {
	e := pairEncoder{budget: budget}
	for key, value := range rawjson.Members(object) {
		e.key = e.key[:0]
		e.add(escape(key), value)
	}
	return e.out, e.err
}

// pairEncoder charges each pair to the budget as it goes, since a long key over a long array
// encodes to far more than the JSON that held them.
type pairEncoder struct {
	budget   *compose.Budget
	key, out []byte
	err      error
}

// add encodes a value under the current key followed by suffix.
func (e *pairEncoder) add(suffix string, value jsontext.Value) {
	outer := len(e.key)
	e.key = append(e.key, suffix...)
	switch kind := value.Kind(); {
	case kind == 'n' || e.err != nil:
	case kind == '{':
		for sub, member := range rawjson.Members(value) {
			e.add("%5B"+escape(sub)+"%5D", member)
		}
	case kind == '[':
		for index, element := range rawjson.Elements(value) {
			if kind := element.Kind(); kind == '{' || kind == '[' {
				// Without an index, nothing would say which element a pair belongs to.
				e.add("%5B"+strconv.Itoa(index)+"%5D", element)
			} else {
				e.add("", element)
			}
		}
	default:
		before := len(e.out)
		if before > 0 {
			e.out = append(e.out, '&')
		}
		e.out = append(append(append(e.out, e.key...), '='), escape(textOf(value))...)
		e.err = e.budget.Take(len(e.out) - before)
	}
	e.key = e.key[:outer]
}

// escape writes a space as %20, which every server reads as one; some take + for a plus.
func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// textOf returns a string's content, and any other value's JSON.
func textOf(value jsontext.Value) string {
	if value.Kind() == '"' {
		return rawjson.Text(value)
	}
	return string(value)
}

// appendCookie percent-encodes whatever would end the cookie's value or begin another's.
func appendCookie(out []byte, name, value string) []byte {
	if len(out) > 0 {
		out = append(out, "; "...)
	}
	out = append(append(out, name...), '=')
	for _, c := range []byte(value) {
		if c <= ' ' || c > '~' || strings.IndexByte(`",;\`, c) >= 0 {
			out = fmt.Appendf(out, "%%%02X", c)
		} else {
			out = append(out, c)
		}
	}
	return out
}

// chargedBuffer is a buffer that a call pays for as it fills.
type chargedBuffer struct {
	budget *compose.Budget
	data   []byte
}

func (b *chargedBuffer) Write(data []byte) (int, error) {
	if err := b.budget.Take(len(data)); err != nil {
		return 0, err
	}
	b.data = append(b.data, data...)
	return len(data), nil
}

// encodeMultipart returns an object as multipart/form-data. The fields that isFile names describe files.
func encodeMultipart(object jsontext.Value, isFile map[string]bool, budget *compose.Budget) (body []byte, contentType string, err error) {
	out := chargedBuffer{budget: budget}
	writer := multipart.NewWriter(&out)
	isWritten := func(key string) bool { _, ok := isFile[key]; return ok } // in the tool file, and not by a caller
	for _, field := range rawjson.Split(object) {
		if name, ok := strings.CutSuffix(field.Key, "[*]"); ok && isWritten(field.Key) {
			if err := writePairs(writer, name, field.Value, budget); err != nil {
				return nil, "", fmt.Errorf("multipart field %.80q: %w", name, err)
			}
			continue
		}
		for value := range each(field.Value) {
			switch kind := value.Kind(); {
			case isFile[field.Key]:
				err = writeFiles(writer, field.Key, value)
			case kind == '{' || kind == '[':
				err = writePart(writer, field.Key, "", jsonType, value)
			default:
				err = writePart(writer, field.Key, "", "", []byte(textOf(value)))
			}
			if err != nil {
				return nil, "", fmt.Errorf("multipart field %.80q: %w", field.Key, err)
			}
		}
	}
	err = writer.Close()
	return out.data, writer.FormDataContentType(), err
}

// writePairs writes a part for each pair that a form would make of a value.
func writePairs(writer *multipart.Writer, name string, value jsontext.Value, budget *compose.Budget) error {
	form, err := encodePairs(rawjson.Object{{Key: name, Value: value}}.JSON(), budget)
	if err != nil {
		return err
	}
	for pair := range strings.FieldsFuncSeq(string(form), func(c rune) bool { return c == '&' }) {
		key, text, _ := strings.Cut(pair, "=")
		key, _ = url.QueryUnescape(key) // they have just been escaped
		text, _ = url.QueryUnescape(text)
		if err := writePart(writer, key, "", "", []byte(text)); err != nil {
			return err
		}
	}
	return nil
}

// each yields an array's elements or else the value itself, but never a null.
func each(value jsontext.Value) iter.Seq[jsontext.Value] {
	return func(yield func(jsontext.Value) bool) {
		if value.Kind() != '[' {
			value = rawjson.Array(value)
		}
		for _, element := range rawjson.Elements(value) {
			if element.Kind() != 'n' && !yield(element) {
				return
			}
		}
	}
}

// writeFiles writes what one {filename, content_type, content or base64} describes: no part if
// its content was dropped, and several if that is an array.
func writeFiles(writer *multipart.Writer, name string, file jsontext.Value) error {
	filename := cmp.Or(rawjson.Text(file, "filename"), name)
	contentType := cmp.Or(rawjson.Text(file, "content_type"), bytesType)
	for content := range each(rawjson.Get(file, "content")) {
		if err := writePart(writer, name, filename, contentType, []byte(textOf(content))); err != nil {
			return err
		}
	}
	for content := range each(rawjson.Get(file, "base64")) {
		data, err := decodeBase64(content)
		if err != nil {
			return err
		}
		if err := writePart(writer, name, filename, contentType, data); err != nil {
			return err
		}
	}
	return nil
}

// decodeBase64 takes a string with or without its padding.
func decodeBase64(value jsontext.Value) ([]byte, error) {
	if value.Kind() != '"' {
		return nil, errors.New("expected a string in base64")
	}
	return base64.RawStdEncoding.DecodeString(strings.TrimRight(rawjson.Text(value), "=\r\n"))
}

var quoteEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func writePart(writer *multipart.Writer, name, filename, contentType string, data []byte) error {
	if strings.ContainsFunc(name+filename+contentType, unicode.IsControl) {
		return errControl
	}
	header := textproto.MIMEHeader{"Content-Disposition": {`form-data; name="` + quoteEscaper.Replace(name) + `"`}}
	if filename != "" {
		header.Set("Content-Disposition", multipart.FileContentDisposition(name, filename))
	}
	if contentType != "" {
		header.Set("Content-Type", contentType)
	}
	part, err := writer.CreatePart(header)
	if err == nil {
		_, err = part.Write(data)
	}
	return err
}
