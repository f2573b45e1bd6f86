package console

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose/schema"
	"github.com/attache-mcp/attache/internal/display"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// The controls that a field can be.
const (
	textControl   = "text"
	numberControl = "number"
	choiceControl = "choice"
	jsonControl   = "json"
)

// form is a tool's arguments as someone edits them: in a field each, or as one JSON object.
type form struct {
	schema jsontext.Value
	Fields []*field
	AsJSON bool
	// JSON is the text of that object, and Faults what is wrong with it.
	JSON   string
	Faults []string
}

// field is one argument. An empty one is left out of the call.
type field struct {
	Name, Type, Control, Description, Default string
	Required                                  bool
	Choices                                   []choice
	// Value is as it was typed.
	Value  string
	Faults []string
}

// choice is one value of an enum, in JSON.
type choice struct{ Value, Label string }

func newForm(inputSchema jsontext.Value) *form {
	f := &form{schema: inputSchema, JSON: "{}"}
	required := map[string]bool{}
	for _, name := range rawjson.Elements(rawjson.Get(inputSchema, "required")) {
		required[rawjson.Text(name)] = true
	}
	for name, property := range rawjson.Members(rawjson.Get(inputSchema, "properties")) {
		f.Fields = append(f.Fields, newField(name, resolved(inputSchema, property), required[name]))
	}
	return f
}

// resolved adds to a property what its $ref has, as generators write an enum.
func resolved(root, property jsontext.Value) jsontext.Value {
	pointer, isLocal := strings.CutPrefix(rawjson.Text(property, "$ref"), "#/")
	if !isLocal {
		return property
	}
	merged := rawjson.Split(rawjson.Get(root, strings.Split(pointer, "/")...))
	for key, value := range rawjson.Members(property) {
		merged = merged.With(key, value)
	}
	return merged.JSON()
}

func newField(name string, property jsontext.Value, required bool) *field {
	f := &field{
		Name: name, Required: required, Type: typeOf(property), Control: jsonControl,
		Description: display.Text(rawjson.Text(property, "description")), Default: string(rawjson.Get(property, "default")),
	}
	values := rawjson.Get(property, "enum")
	switch f.Type {
	case "string":
		f.Control = textControl
	case "integer", "number":
		f.Control = numberControl
	case "boolean":
		if values == nil {
			values = jsontext.Value("[true,false]")
		}
	}
	for _, value := range rawjson.Elements(values) {
		f.Control, f.Choices = choiceControl, append(f.Choices, choice{string(value), cmp.Or(rawjson.Text(value), string(value))})
	}
	return f
}

// typeOf returns the one type besides null that a property has, or "".
func typeOf(property jsontext.Value) string {
	types := []string{rawjson.Text(property, "type")}
	for _, listed := range rawjson.Elements(rawjson.Get(property, "type")) {
		types = append(types, rawjson.Text(listed))
	}
	for _, alternative := range rawjson.Elements(rawjson.Get(property, "anyOf")) {
		types = append(types, cmp.Or(rawjson.Text(alternative, "type"), "object"))
	}
	types = slices.DeleteFunc(types, func(name string) bool { return name == "" || name == "null" })
	if len(types) != 1 {
		return ""
	}
	return types[0]
}

// Multiline reports whether the field needs more than one line, as a browser drops an input's line breaks.
func (f *field) Multiline() bool { return f.Control == jsonControl || strings.Contains(f.Value, "\n") }

// Faulty reports whether anything is marked as wrong.
func (f *form) Faulty() bool {
	return f.Faults != nil || slices.ContainsFunc(f.Fields, func(field *field) bool { return field.Faults != nil })
}

// read takes in what a browser sent. It returns the arguments, or nil if they are not JSON.
func (f *form) read(sent url.Values) jsontext.Value {
	typed := func(name string) string { return strings.ReplaceAll(sent.Get(name), "\r\n", "\n") }
	f.AsJSON = sent.Has("json")
	if f.AsJSON {
		f.JSON = typed("json")
		args := jsontext.Value(cmp.Or(strings.TrimSpace(f.JSON), "{}"))
		if fault := jsonFault(&args); fault != "" || args.Kind() != '{' {
			f.Faults = []string{cmp.Or(fault, "must be a JSON object")}
			return nil
		}
		return args
	}
	var args rawjson.Object
	for _, field := range f.Fields {
		field.Value = typed("arg." + field.Name)
		args = args.With(field.Name, field.argument())
	}
	if f.Faulty() {
		return nil
	}
	return args.JSON()
}

// jsonFault compacts a value, or says why it is none.
func jsonFault(value *jsontext.Value) string {
	if err := value.Format(); err != nil {
		return "is not valid JSON: " + strings.TrimPrefix(err.Error(), "jsontext: ")
	}
	return ""
}

func (f *field) argument() jsontext.Value {
	if f.Control == textControl && f.Value != "" {
		return rawjson.String(strings.ToValidUTF8(f.Value, "\ufffd"))
	}
	value := jsontext.Value(strings.TrimSpace(f.Value))
	if len(value) == 0 {
		return nil
	}
	fault := jsonFault(&value)
	if f.Control == numberControl && (fault != "" || value.Kind() != '0') {
		fault = "must be a number"
	}
	if fault != "" {
		f.Faults = []string{fault}
		return nil
	}
	return value
}

// switchView moves the arguments to the other view, unless that would lose one.
func (f *form) switchView(args jsontext.Value) {
	if !f.AsJSON {
		f.AsJSON, f.JSON = true, indented(args)
		return
	}
	for name, value := range rawjson.Members(args) {
		at := slices.IndexFunc(f.Fields, func(field *field) bool { return field.Name == name })
		if at < 0 || !f.Fields[at].show(value) {
			f.Faults = append(f.Faults, name+": the form has no field that can hold this")
		}
	}
	f.AsJSON = f.Faults != nil
}

// show puts a value in the field, and reports whether it would come back out the same.
func (f *field) show(value jsontext.Value) bool {
	f.Value = string(value)
	switch f.Control {
	case textControl:
		f.Value = rawjson.Text(value)
		return f.Value != "" && !strings.Contains(f.Value, "\r")
	case numberControl:
		return value.Kind() == '0'
	case choiceControl:
		return slices.ContainsFunc(f.Choices, func(c choice) bool { return c.Value == f.Value })
	}
	f.Value = indented(value)
	return true
}

// blame puts each of the schema's objections at its field. The call's own error says the rest.
func (f *form) blame(args jsontext.Value) {
	compiled, err := schema.Parse(f.schema)
	if err != nil {
		return
	}
	faults, _ := compiled.FaultsByArgument(args)
	for _, field := range f.Fields {
		field.Faults = faults[field.Name]
	}
}
