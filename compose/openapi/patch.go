package openapi

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/native"
)

// patchTypes returns the media types in which JSON can be sent. It is YAML too.
func patchTypes(content []media) []media {
	return slices.DeleteFunc(slices.Clone(content), func(m media) bool {
		return !isJSON(m.Key.Value) && !strings.HasSuffix(essence(m.Key.Value), "+yaml")
	})
}

// addPatch adds the body of a PATCH that offers several formats. A list is a JSON Patch. An object
// goes in the first of the other formats, unless the caller names one.
func (b *builder) addPatch(whole parameter, formats []media) (key string, value *yaml.Node, err error) {
	isJSONPatch := func(m media) bool { return essence(m.Key.Value) == jsonPatchType }
	forObjects := slices.DeleteFunc(slices.Clone(formats), isJSONPatch)
	slices.SortStableFunc(forObjects, func(x, y media) int { return preference(y.Key.Value) - preference(x.Key.Value) })
	if len(forObjects) == 0 {
		b.headers.literal("content-type", formats[0].Key.Value)
		return b.addJSONBody(whole)
	}

	_, spreads := b.members(whole, config.Data{})
	contentType := native.Quote(forObjects[0].Key.Value)
	var isList string
	if at := slices.IndexFunc(formats, isJSONPatch); at < 0 || spreads {
		key, value, err = b.addJSONBody(whole)
	} else {
		operations := get(formats[at].Value, "schema")
		if !b.kinds(operations)["array"] { // Kubernetes gives every format one schema, of an object
			operations = with(ofType("array"), "items", ofType("object"))
		}
		whole.schema = anyOf([]config.Data{first(get(forObjects[0].Value, "schema"), ofType("object")), operations})
		whole.note = "A list is sent as a JSON Patch, and an object as " + forObjects[0].Key.Value + "."
		var body field
		body, err = b.take(whole)
		if err != nil {
			return "", nil, err
		}
		key, value = "body", body.placeholder(b.op.Pos)
		isList = "type(" + maybe(body.argument) + ".orValue(null)) == list ? " + native.Quote(jsonPatchType) + " : "
	}
	if len(forObjects) > 1 {
		var names []string
		for _, format := range forObjects {
			names = append(names, format.Key.Value)
		}
		choice := parameter{in: "request", name: "content_type", description: "The format of a patch that is an object. Default: " + names[0] + "."}
		contentType = maybe(b.argument(choice, typed(b.op.Pos, "string").Set("enum", native.Texts(b.op.Pos, names...)))) + ".orValue(" + contentType + ")"
	}
	b.headers = append(b.headers, field{key: "content-type", value: isList + contentType, required: true})
	return key, value, err
}
