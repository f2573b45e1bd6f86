package grpc

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// maxDepth is how deep messages may be nested, as in protobuf's C++ and Java libraries.
const maxDepth = 100

// parse returns the request that a JSON object stands for.
func (m *method) parse(object jsontext.Value) (proto.Message, error) {
	request, value := dynamicpb.NewMessage(m.Input()), object
	if !isPlain(m.Input()) {
		if value = rawjson.Get(object, "value"); value == nil {
			return request, nil
		}
	}
	err := protojson.UnmarshalOptions{Resolver: m.types, RecursionLimit: maxDepth}.Unmarshal(value, request)
	if err == nil {
		return request, nil
	}
	_, slip := m.respell(object)
	return nil, cmp.Or(slip, fmt.Errorf("%.300s", plainly(err)))
}

// respell writes arguments the one way that the schema lists, of the several that protobuf takes: each
// field by its JSON name, an enum by its name and a 64-bit integer as a string. A filter that judges one
// spelling could otherwise be passed with another.
func (m *method) respell(object jsontext.Value) (jsontext.Value, error) {
	if isPlain(m.Input()) {
		return appendMessage(make([]byte, 0, len(object)), m.Input(), object)
	}
	for key := range rawjson.Members(object) {
		if key != "value" {
			return nil, fmt.Errorf(`%.80q is not an argument: a %s is given as "value"`, key, m.Input().FullName())
		}
	}
	value, err := appendMessage(nil, m.Input(), rawjson.Get(object, "value"))
	return rawjson.Object{{Key: "value", Value: value}}.JSON(), err
}

// fieldOf returns the field that has a name in either spelling.
func fieldOf(message protoreflect.MessageDescriptor, name string) (protoreflect.FieldDescriptor, error) {
	fields := message.Fields()
	if field := cmp.Or(fields.ByJSONName(name), fields.ByTextName(name)); field != nil {
		return field, nil
	}
	name = fmt.Sprintf("%.80s", name)
	return nil, fmt.Errorf("%q is not a field of %s%s", name, message.FullName(), config.Suggest(name, jsonNames(fields)))
}

// appendMessage and the functions that it calls leave a value of the wrong type for validation to refuse.
func appendMessage(out []byte, message protoreflect.MessageDescriptor, value jsontext.Value) ([]byte, error) {
	if field := wrapped(message); field != nil {
		return appendSingle(out, field, value)
	}
	if value.Kind() != '{' || !isPlain(message) {
		return append(out, value...), nil
	}
	out = append(out, '{')
	given := map[protoreflect.FieldNumber]bool{}
	for name, member := range rawjson.Members(value) {
		field, err := fieldOf(message, name)
		if err != nil {
			return nil, err
		}
		if given[field.Number()] {
			return nil, fmt.Errorf("%q and %q are the same field of %s; give only one", field.JSONName(), field.TextName(), message.FullName())
		}
		given[field.Number()] = true
		if out, err = appendField(rawjson.AppendKey(out, field.JSONName()), field, member); err != nil {
			return nil, err
		}
	}
	return append(out, '}'), nil
}

func appendField(out []byte, field protoreflect.FieldDescriptor, value jsontext.Value) (_ []byte, err error) {
	switch {
	case field.IsMap() && value.Kind() == '{':
		out = append(out, '{')
		for key, member := range rawjson.Members(value) {
			if out, err = appendSingle(rawjson.AppendKey(out, key), field.MapValue(), member); err != nil {
				return nil, err
			}
		}
		return append(out, '}'), nil
	case field.IsList() && value.Kind() == '[':
		out = append(out, '[')
		for _, element := range rawjson.Elements(value) {
			if out, err = appendSingle(rawjson.AppendComma(out), field, element); err != nil {
				return nil, err
			}
		}
		return append(out, ']'), nil
	}
	return appendSingle(out, field, value)
}

func appendSingle(out []byte, field protoreflect.FieldDescriptor, value jsontext.Value) ([]byte, error) {
	switch schema := scalars[field.Kind()]; {
	case field.Message() != nil:
		return appendMessage(out, field.Message(), value)
	case value.Kind() != '0' || bytes.ContainsAny(value, ".eE"):
	case schema == signed64, schema == unsigned64:
		return rawjson.AppendString(out, []byte(value)), nil
	case field.Enum() != nil:
		number, err := strconv.ParseInt(string(value), 10, 32)
		if named := field.Enum().Values().ByNumber(protoreflect.EnumNumber(number)); err == nil && named != nil {
			return rawjson.AppendString(out, string(named.Name())), nil
		}
	}
	return append(out, value...), nil
}

// checkFields reports each key of a message template that names no field.
func checkFields(problems *config.Problems, message protoreflect.MessageDescriptor, data config.Data) {
	if message == nil || !isPlain(message) {
		return
	}
	for _, item := range data.Items {
		checkFields(problems, message, item)
	}
	for _, member := range data.Members {
		switch field, err := fieldOf(message, member.Key.Value); {
		case err != nil:
			problems.Errorf(member.Key.Pos, "%v", err)
		case field.IsMap():
			for _, entry := range member.Value.Members {
				checkFields(problems, field.MapValue().Message(), entry.Value)
			}
		default:
			checkFields(problems, field.Message(), member.Value)
		}
	}
}

// appendJSON appends an encoded reply as JSON. A field with its default value is written too, so that
// a template can read a count of 0.
func (m *method) appendJSON(out, encoded []byte) ([]byte, error) {
	reply := dynamicpb.NewMessage(m.Output())
	if err := (proto.UnmarshalOptions{Resolver: m.types, RecursionLimit: maxDepth, AllowPartial: true, Merge: true}).Unmarshal(encoded, reply); err != nil {
		return nil, err
	}
	return m.replyOptions().MarshalAppend(out, reply)
}

func (m *method) replyOptions() protojson.MarshalOptions {
	return protojson.MarshalOptions{Resolver: replyTypes{m.types}, EmitDefaultValues: true, AllowPartial: true}
}
