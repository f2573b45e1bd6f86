package grpc

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/attache-mcp/attache/internal/rawjson"
)

// scalars are the schemas of the proto3 JSON mapping. A 64-bit integer is a string, which stays exact in any client.
var scalars = func() map[protoreflect.Kind]string {
	schemas := map[protoreflect.Kind]string{}
	for schema, kinds := range map[string][]protoreflect.Kind{
		`{"type":"boolean"}`:                           {protoreflect.BoolKind},
		`{"type":"string"}`:                            {protoreflect.StringKind},
		`{"type":"string","contentEncoding":"base64"}`: {protoreflect.BytesKind},
		`{"type":"integer","format":"int32"}`:          {protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind},
		`{"type":"integer","minimum":0}`:               {protoreflect.Uint32Kind, protoreflect.Fixed32Kind},
		signed64:                                       {protoreflect.Int64Kind, protoreflect.Sint64Kind, protoreflect.Sfixed64Kind},
		unsigned64:                                     {protoreflect.Uint64Kind, protoreflect.Fixed64Kind},

		`{"anyOf":[{"type":"number"},{"type":"string","enum":["NaN","Infinity","-Infinity"]}]}`: {protoreflect.FloatKind, protoreflect.DoubleKind},
	} {
		for _, kind := range kinds {
			schemas[kind] = schema
		}
	}
	return schemas
}()

const (
	signed64   = `{"type":"string","format":"int64","pattern":"^-?[0-9]+$"}`
	unsigned64 = `{"type":"string","format":"uint64","pattern":"^[0-9]+$"}`
)

// wellKnown are the schemas of the types whose JSON is not an object of their fields.
var wellKnown = map[protoreflect.FullName]string{
	"google.protobuf.Timestamp": `{"type":"string","format":"date-time"}`,
	"google.protobuf.Duration":  `{"type":"string","pattern":"^-?[0-9]+(\\.[0-9]{1,9})?s$","description":"Seconds, such as 1.5s."}`,
	"google.protobuf.FieldMask": `{"type":"string","description":"Field paths in lowerCamelCase, with commas between."}`,
	"google.protobuf.Struct":    `{"type":"object"}`,
	"google.protobuf.ListValue": `{"type":"array","items":{}}`,
	"google.protobuf.Value":     `{}`,
	"google.protobuf.NullValue": `{"type":"null"}`,
	"google.protobuf.Any":       `{"type":"object","properties":{"@type":{"type":"string","description":"type.googleapis.com/ and a message's full name. Its fields stand beside this."}}}`,
}

// wrapped returns the one field of a type such as Int64Value, whose JSON is that field's, or else nil.
func wrapped(message protoreflect.MessageDescriptor) protoreflect.FieldDescriptor {
	if name := message.FullName(); name.Parent() != "google.protobuf" || !strings.HasSuffix(string(name), "Value") || message.Fields().Len() != 1 {
		return nil
	}
	return message.Fields().ByName("value")
}

// isPlain reports whether a message's JSON is an object of its fields.
func isPlain(message protoreflect.MessageDescriptor) bool {
	return wellKnown[message.FullName()] == "" && wrapped(message) == nil
}

// uses is what some messages refer to, at any depth.
type uses struct {
	counts map[protoreflect.FullName]int
	// undefined is a type among them that no descriptor defines.
	undefined protoreflect.FullName
}

func usesOf(messages ...protoreflect.MessageDescriptor) *uses {
	u := &uses{counts: map[protoreflect.FullName]int{}}
	for _, message := range messages {
		u.add(message)
	}
	return u
}

func (u *uses) add(message protoreflect.MessageDescriptor) {
	u.counts[message.FullName()]++
	if u.counts[message.FullName()] > 1 {
		return
	}
	if message.IsPlaceholder() {
		u.undefined = message.FullName()
	}
	for field := range each(message.Fields()) {
		if inner := field.Message(); inner != nil {
			u.add(inner)
		} else if enum := field.Enum(); enum != nil && enum.IsPlaceholder() {
			u.undefined = enum.FullName()
		}
	}
}

// schemaWriter writes one schema. A message that is used once stands in place, and any other in $defs,
// which ends recursion and keeps the size linear.
type schemaWriter struct {
	*uses
	isInput bool
	// isPartial is set for an update by a field mask, whose inner messages may lack required fields.
	isPartial bool
	defs      rawjson.Object
	defined   map[protoreflect.FullName]bool
}

func newSchemaWriter(root protoreflect.MessageDescriptor, isInput bool) *schemaWriter {
	w := &schemaWriter{uses: usesOf(root), isInput: isInput, defined: map[protoreflect.FullName]bool{}}
	for field := range each(root.Fields()) {
		w.isPartial = w.isPartial || field.Message() != nil && field.Message().FullName() == "google.protobuf.FieldMask"
	}
	return w
}

// inputSchema describes the arguments. They are always an object, so a request that is not goes under "value".
func (m *method) inputSchema() jsontext.Value {
	w := newSchemaWriter(m.Input(), true)
	if !isPlain(m.Input()) {
		return holding(rawjson.Object{{Key: "value", Value: w.message(m.Input())}}).With("additionalProperties", jsontext.Value("false")).JSON()
	}
	return w.withDefs(w.object(m.Input(), true))
}

// outputSchema describes the result, unless it may be something other than an object.
func (m *method) outputSchema() jsontext.Value {
	w := newSchemaWriter(m.Output(), false)
	switch {
	case m.IsStreamingServer():
		return w.withDefs(holding(rawjson.Object{
			{Key: "messages", Value: arrayOf(w.message(m.Output()))},
			{Key: "truncated", Value: jsontext.Value(`{"type":"boolean","description":"The stream was ended at the limit, so there may be more."}`)},
		}))
	case !isPlain(m.Output()):
		return nil
	}
	return w.withDefs(w.object(m.Output(), true))
}

func holding(properties rawjson.Object) rawjson.Object {
	return rawjson.Object{{Key: "type", Value: rawjson.String("object")}, {Key: "properties", Value: properties.JSON()}}
}

func arrayOf(items jsontext.Value) jsontext.Value {
	return rawjson.Object{{Key: "type", Value: rawjson.String("array")}, {Key: "items", Value: items}}.JSON()
}

func (w *schemaWriter) withDefs(root rawjson.Object) jsontext.Value {
	if w.defs != nil {
		root = root.With("$defs", w.defs.JSON())
	}
	return root.JSON()
}

func (w *schemaWriter) message(message protoreflect.MessageDescriptor) jsontext.Value {
	name := message.FullName()
	if field := wrapped(message); field != nil {
		return w.single(field)
	}
	if schema := wellKnown[name]; schema != "" {
		return jsontext.Value(schema)
	}
	if w.counts[name] == 1 {
		return w.object(message, false).JSON()
	}
	if !w.defined[name] {
		w.defined[name] = true
		schema := w.object(message, false).JSON()
		w.defs = append(w.defs, rawjson.Member{Key: string(name), Value: schema})
	}
	return rawjson.Object{{Key: "$ref", Value: rawjson.String("#/$defs/" + string(name))}}.JSON()
}

func (w *schemaWriter) object(message protoreflect.MessageDescriptor, isRoot bool) rawjson.Object {
	var properties rawjson.Object
	var required []string
	for field := range each(message.Fields()) {
		if properties.Get(field.JSONName()) != nil {
			continue // proto2 lets two fields have one JSON name
		}
		properties = append(properties, rawjson.Member{Key: field.JSONName(), Value: w.field(field)})
		if field.Cardinality() == protoreflect.Required || behaves(field, annotations.FieldBehavior_REQUIRED) && (isRoot || !w.isPartial) && oneofNote(field) == "" {
			required = append(required, field.JSONName())
		}
	}
	schema := holding(properties).With("description", text(comment(message)))
	if !w.isInput {
		return schema
	}
	if required != nil {
		schema = schema.With("required", rawjson.Strings(required))
	}
	return schema.With("additionalProperties", jsontext.Value("false"))
}

func (w *schemaWriter) field(field protoreflect.FieldDescriptor) jsontext.Value {
	var schema jsontext.Value
	switch {
	case field.IsMap():
		schema = rawjson.Object{
			{Key: "type", Value: rawjson.String("object")},
			{Key: "propertyNames", Value: keySchema(field.MapKey().Kind())},
			{Key: "additionalProperties", Value: w.single(field.MapValue())},
		}.JSON()
	case field.IsList():
		schema = arrayOf(w.single(field))
	default:
		schema = w.single(field)
	}
	if behaves(field, annotations.FieldBehavior_OUTPUT_ONLY) {
		schema = rawjson.Set(schema, jsontext.Value("true"), "readOnly")
	}
	notes := []string{comment(field), rawjson.Text(schema, "description")}
	if w.isInput {
		if field.Kind() == protoreflect.BytesKind {
			notes = append(notes, "In base64.") // few clients show a model contentEncoding
		}
		notes = append(notes, oneofNote(field))
	}
	return rawjson.Set(schema, text(notes...), "description")
}

func keySchema(kind protoreflect.Kind) jsontext.Value {
	switch kind {
	case protoreflect.StringKind:
		return nil
	case protoreflect.BoolKind:
		return jsontext.Value(`{"enum":["true","false"]}`)
	}
	return jsontext.Value(`{"pattern":"^(0|-?[1-9][0-9]*)$"}`) // protobuf would read 07 as 7
}

// single describes one value of a field, whether or not it is repeated.
func (w *schemaWriter) single(field protoreflect.FieldDescriptor) jsontext.Value {
	switch {
	case field.Message() != nil:
		return w.message(field.Message())
	case field.Enum() != nil:
		return w.enum(field.Enum())
	}
	return jsontext.Value(scalars[field.Kind()])
}

func (w *schemaWriter) enum(enum protoreflect.EnumDescriptor) jsontext.Value {
	if schema := wellKnown[enum.FullName()]; schema != "" {
		return jsontext.Value(schema)
	}
	var names, notes []string
	for value := range each(enum.Values()) {
		names = append(names, string(value.Name()))
		if said := comment(value); said != "" {
			notes = append(notes, fmt.Sprintf("%s: %s", value.Name(), said))
		}
	}
	schema := rawjson.Object{{Key: "type", Value: rawjson.String("string")}, {Key: "enum", Value: rawjson.Strings(names)}}
	if !w.isInput { // a server that is newer than the descriptors may send a value that has no name here
		schema = rawjson.Object{{Key: "anyOf", Value: rawjson.Array(schema.JSON(), jsontext.Value(`{"type":"integer"}`))}}
	}
	return schema.With("description", text(notes...)).JSON()
}

// oneofNote says in words what a field excludes, since models' APIs refuse oneOf at the top of a schema.
func oneofNote(field protoreflect.FieldDescriptor) string {
	oneof := field.ContainingOneof()
	if oneof == nil || oneof.Fields().Len() == 1 {
		return ""
	}
	return "Give at most one of " + strings.Join(jsonNames(oneof.Fields()), ", ") + "."
}

func jsonNames(fields protoreflect.FieldDescriptors) (names []string) {
	for field := range each(fields) {
		names = append(names, field.JSONName())
	}
	return names
}

func behaves(field protoreflect.FieldDescriptor, behavior annotations.FieldBehavior) bool {
	behaviors, _ := proto.GetExtension(field.Options(), annotations.E_FieldBehavior).([]annotations.FieldBehavior)
	return slices.Contains(behaviors, behavior)
}

// comment returns the comment before a declaration, or else the one after it.
func comment(descriptor protoreflect.Descriptor) string {
	location := descriptor.ParentFile().SourceLocations().ByDescriptor(descriptor)
	var lines []string
	for line := range strings.Lines(cmp.Or(location.LeadingComments, location.TrailingComments)) {
		lines = append(lines, strings.TrimSpace(line))
	}
	return strings.TrimSpace(strings.Join(lines, "\n"))
}

// text returns the lines that are not empty as a JSON string, or nil if there are none.
func text(lines ...string) jsontext.Value {
	lines = slices.DeleteFunc(lines, func(line string) bool { return line == "" })
	if len(lines) == 0 {
		return nil
	}
	return rawjson.String(strings.Join(lines, "\n"))
}
