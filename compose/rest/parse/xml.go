package parse

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// XML makes an object whose one member is the root element. An element with only text is that text.
// Any other is an object of its attributes, as "@name", its children, and its text, as "#text". A
// name that is repeated has an array. The decoder reads no DTD, so it fetches and expands no entity.
func XML(text []byte, limits *config.Limits) (jsontext.Value, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, nil
	}
	decoder := xml.NewDecoder(bytes.NewReader(text))
	decoder.CharsetReader = func(label string, input io.Reader) (io.Reader, error) {
		if utf8.Valid(text) {
			return input, nil // it has been decoded by its content type or its byte order mark
		}
		charset, err := htmlindex.Get(label)
		if err != nil {
			return nil, err
		}
		return charset.NewDecoder().Reader(input), nil
	}
	var document element
	err := document.read(decoder, limits.JSONDepth)
	if errors.Is(err, io.EOF) {
		if len(document.names) == 1 && len(document.values[document.names[0]]) == 1 && len(bytes.TrimSpace(document.text)) == 0 {
			return document.json(), nil
		}
		err = errors.New("expected one root element, and no text outside it")
	}
	if syntax, ok := errors.AsType[*xml.SyntaxError](err); ok {
		err = errors.New(syntax.Msg)
	}
	line, column := decoder.InputPos()
	return nil, fmt.Errorf("line %d, column %d: %.200s", line, column, err.Error())
}

type element struct {
	// names are the keys of values, in the order in which they first came.
	names  []string
	values map[string][]jsontext.Value
	text   []byte
}

func (e *element) add(name string, value jsontext.Value) {
	if e.values == nil {
		e.values = map[string][]jsontext.Value{}
	}
	if e.values[name] == nil {
		e.names = append(e.names, name)
	}
	e.values[name] = append(e.values[name], value)
}

// read reads the element's content, of which depth more levels may be elements.
func (e *element) read(decoder *xml.Decoder, depth int) error {
	for {
		token, err := decoder.Token()
		if err != nil {
			return err
		}
		switch token := token.(type) {
		case xml.CharData:
			e.text = append(e.text, token...)
		case xml.EndElement:
			return nil
		case xml.StartElement:
			if depth == 0 {
				return errors.New("the elements are nested past the limit json_depth")
			}
			var child element
			for _, attribute := range token.Attr {
				if attribute.Name.Space != "xmlns" && attribute.Name.Local != "xmlns" {
					child.add("@"+attribute.Name.Local, rawjson.String(attribute.Value))
				}
			}
			if err := child.read(decoder, depth-1); err != nil {
				return err
			}
			e.add(token.Name.Local, child.json())
		}
	}
}

func (e *element) json() jsontext.Value {
	text := bytes.TrimSpace(e.text)
	if e.names == nil {
		return rawjson.AppendString(nil, text)
	}
	out := []byte{'{'}
	for _, name := range e.names {
		value := e.values[name][0]
		if len(e.values[name]) > 1 {
			value = rawjson.Array(e.values[name]...)
		}
		out = append(rawjson.AppendKey(out, name), value...)
	}
	if len(text) > 0 {
		out = rawjson.AppendString(rawjson.AppendKey(out, "#text"), text)
	}
	return append(out, '}')
}
