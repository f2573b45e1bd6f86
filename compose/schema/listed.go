package schema

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/rawjson"
)

// Listable returns an input schema as strict clients require it: with a type and properties at its
// root, and no repeated enum value.
func Listable(input jsontext.Value) jsontext.Value {
	input = WithoutRepeats(input)
	if rawjson.Get(input, "type") != nil && rawjson.Get(input, "properties") != nil {
		return input
	}
	members := rawjson.Split(input)
	if members.Get("type") == nil {
		members = slices.Insert(members, 0, rawjson.Member{Key: "type", Value: rawjson.String("object")})
	}
	if members.Get("properties") == nil {
		members = members.With("properties", jsontext.Value("{}"))
	}
	return members.JSON()
}

// WithoutRepeats returns a schema in which each enum has each of its values once.
func WithoutRepeats(schema jsontext.Value) jsontext.Value {
	if !bytes.Contains(schema, []byte(`"enum"`)) {
		return schema
	}
	return replaceChildren(schema, func(keyword string, _ int, value jsontext.Value) jsontext.Value {
		switch keyword {
		case "enum":
			return distinct(value)
		case "const", "default", "example", "examples": // data, whatever its keys
			return value
		case "properties", "patternProperties", "dependentSchemas", "$defs", "definitions": // names, which are not keywords
			return replaceChildren(value, func(_ string, _ int, inner jsontext.Value) jsontext.Value { return WithoutRepeats(inner) })
		}
		return WithoutRepeats(value)
	})
}

func distinct(values jsontext.Value) jsontext.Value {
	seen := map[string]bool{}
	return replaceChildren(values, func(_ string, _ int, value jsontext.Value) jsontext.Value {
		canonical := value.Clone()
		_ = canonical.Format(jsontext.ReorderRawObjects(true), jsontext.CanonicalizeRawFloats(true)) // it is valid
		if seen[string(canonical)] {
			return nil
		}
		seen[string(canonical)] = true
		return value
	})
}

// replaceChildren passes each member of an object or element of an array through replace, which
// removes one by returning nil. Where nothing changes it returns value itself.
func replaceChildren(value jsontext.Value, replace func(key string, index int, child jsontext.Value) jsontext.Value) jsontext.Value {
	c := rawjson.Cursor{Data: value}
	opening := c.Peek()
	if opening != '{' && opening != '[' {
		return value
	}
	var out []byte
	c.Enter()
	for index, end := 0, c.At; c.More(); index, end = index+1, c.At {
		var key []byte
		if opening == '{' {
			_, key = c.Text()
		}
		child := c.Value()
		replaced := replace(string(key), index, child)
		if out == nil && !bytes.Equal(replaced, child) {
			out = append(make([]byte, 0, len(value)), value[:end]...)
		}
		switch {
		case out == nil || replaced == nil:
		case opening == '{':
			out = append(rawjson.AppendKey(out, string(key)), replaced...)
		default:
			out = append(rawjson.AppendComma(out), replaced...)
		}
	}
	if out == nil {
		return value
	}
	return append(out, value[c.At-1])
}
