// Package repair mends what one official MCP client accepts from a server and another refuses. A
// client that refuses one definition gives up on the whole list, and so on every other server's too.
// Whatever needs no mending comes back byte for byte.
package repair

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/rawjson"
)

// protocolMembers hold objects that the protocol defines, or arrays of them. In any other, null is data.
var protocolMembers = map[string]bool{
	"content": true, "contents": true, "messages": true, "resource": true, "completion": true,
	"annotations": true, "icons": true, "arguments": true,
}

// Nulls returns a result or a definition without the members that are null, which is how some
// encoders write a member that they lack.
func Nulls(members rawjson.Object) rawjson.Object {
	kept := make(rawjson.Object, 0, len(members))
	for _, member := range members {
		member.Value = withoutNulls(member.Key, member.Value)
		if member.Value != nil {
			kept = append(kept, member)
		}
	}
	return kept
}

func withoutNulls(key string, value jsontext.Value) jsontext.Value {
	switch {
	case value.Kind() == 'n':
		return nil
	case !protocolMembers[key] || !bytes.Contains(value, []byte("null")):
		return value
	case value.Kind() == '[':
		return mapElements(value, func(element jsontext.Value) jsontext.Value { return mapMembers(element, withoutNulls) })
	}
	return mapMembers(value, withoutNulls)
}

// mapElements changes each element of an array, and leaves any other value alone.
func mapElements(value jsontext.Value, change func(jsontext.Value) jsontext.Value) jsontext.Value {
	var elements []jsontext.Value
	changed := false
	for _, element := range rawjson.Elements(value) {
		next := change(element)
		elements, changed = append(elements, next), changed || !bytes.Equal(next, element)
	}
	if !changed {
		return value
	}
	return rawjson.Array(elements...)
}

// mapMembers changes each member of an object, where nil removes it, and leaves any other value alone.
func mapMembers(value jsontext.Value, change func(key string, value jsontext.Value) jsontext.Value) jsontext.Value {
	var members rawjson.Object
	changed := false
	for key, member := range rawjson.Members(value) {
		next := change(key, member)
		changed = changed || !bytes.Equal(next, member)
		if next != nil {
			members = append(members, rawjson.Member{Key: key, Value: next})
		}
	}
	if !changed {
		return value
	}
	return members.JSON()
}

// Definition returns a definition without null members, and with schemas that every client can load.
func Definition(definition jsontext.Value) jsontext.Value {
	return mapMembers(definition, func(key string, value jsontext.Value) jsontext.Value {
		if (key == "inputSchema" || key == "outputSchema") && value.Kind() == '{' {
			return rootSchema(value, key == "outputSchema")
		}
		return withoutNulls(key, value)
	})
}
