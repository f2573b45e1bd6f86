package config

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/rawjson"
)

// DataKind is the JSON type of a Data.
type DataKind uint8

// The kinds of Data. The zero value means that the file gave none.
const (
	Absent DataKind = iota
	Null
	Boolean
	Number
	String
	Array
	Object
)

// Data is free-form YAML as a JSON tree that keeps its positions, key order and digits.
type Data struct {
	Kind    DataKind
	Text    string // a string's content, or the JSON literal of any other scalar
	Items   []Data
	Members Map[Data]
	Pos     Pos
}

// Shape is Data whose strings are templates: each Text is what Template.Source would be.
// Keys are plain text.
type Shape struct{ Data }

// IsSet reports whether the file gave the value. An explicit null counts.
func (d Data) IsSet() bool { return d.Kind != Absent }

// JSON returns the value as compact JSON, or nil where it is absent.
func (d Data) JSON() jsontext.Value {
	if !d.IsSet() {
		return nil
	}
	return d.appendTo(make([]byte, 0, d.size()))
}

// size is about the length of JSON.
func (d Data) size() int {
	size := len(d.Text) + len(`""`)
	for _, item := range d.Items {
		size += item.size() + len(",")
	}
	for _, member := range d.Members {
		size += len(member.Key.Value) + len(`"":,`) + member.Value.size()
	}
	return size
}

func (d Data) appendTo(out []byte) []byte {
	switch d.Kind {
	case String:
		return rawjson.AppendString(out, d.Text)
	case Array:
		out = append(out, '[')
		for _, item := range d.Items {
			out = item.appendTo(rawjson.AppendComma(out))
		}
		return append(out, ']')
	case Object:
		out = append(out, '{')
		for _, member := range d.Members {
			out = member.Value.appendTo(rawjson.AppendKey(out, member.Key.Value))
		}
		return append(out, '}')
	case Null:
		return append(out, "null"...)
	default:
		return append(out, d.Text...)
	}
}
