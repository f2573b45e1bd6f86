package grpc

import (
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/attache-mcp/attache/internal/rawjson"
)

// respell writes arguments as protobuf would, of the several ways that it reads. A filter that judges one
// spelling could otherwise be passed with another. Unlike protobuf, it keeps a field that has its default value.
func (m *method) respell(object jsontext.Value) (jsontext.Value, error) {
	if isPlain(m.Input()) {
		return m.appendMessage(make([]byte, 0, len(object)), m.Input(), object)
	}
	for key := range rawjson.Members(object) {
		if key != "value" {
			return nil, fmt.Errorf(`%.80q is not an argument: a %s is given as "value"`, key, m.Input().FullName())
		}
	}
	value, err := m.appendMessage(nil, m.Input(), rawjson.Get(object, "value"))
	return rawjson.Object{{Key: "value", Value: value}}.JSON(), err
}

// appendMessage and the functions that it calls leave a value of the wrong type for validation to refuse.
func (m *method) appendMessage(out []byte, message protoreflect.MessageDescriptor, value jsontext.Value) ([]byte, error) {
	if field := wrapped(message); field != nil {
		return m.appendSingle(out, field, value)
	}
	if !isPlain(message) {
		return m.appendCanonical(out, dynamicpb.NewMessage(message), value), nil
	}
	if value.Kind() != '{' {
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
		if out, err = m.appendField(rawjson.AppendKey(out, field.JSONName()), field, member); err != nil {
			return nil, err
		}
	}
	return append(out, '}'), nil
}

func (m *method) appendField(out []byte, field protoreflect.FieldDescriptor, value jsontext.Value) (_ []byte, err error) {
	switch {
	case field.IsMap() && value.Kind() == '{':
		out = append(out, '{')
		for key, member := range rawjson.Members(value) {
			if out, err = m.appendSingle(rawjson.AppendKey(out, key), field.MapValue(), member); err != nil {
				return nil, err
			}
		}
		return append(out, '}'), nil
	case field.IsList() && value.Kind() == '[':
		out = append(out, '[')
		for _, element := range rawjson.Elements(value) {
			if out, err = m.appendSingle(rawjson.AppendComma(out), field, element); err != nil {
				return nil, err
			}
		}
		return append(out, ']'), nil
	}
	return m.appendSingle(out, field, value)
}

func (m *method) appendSingle(out []byte, field protoreflect.FieldDescriptor, value jsontext.Value) ([]byte, error) {
	schema := scalars[field.Kind()]
	if value.Kind() == '0' && (schema == signed64 || schema == unsigned64) {
		value = rawjson.AppendString(nil, []byte(value)) // so that one out of range is refused as that, and not as a number
	}
	switch {
	case field.Message() != nil:
		return m.appendMessage(out, field.Message(), value)
	case field.Enum() != nil:
		return appendEnum(out, field.Enum().Values(), value), nil
	case field.Kind() == protoreflect.BytesKind:
		return m.appendCanonical(out, &wrapperspb.BytesValue{}, value), nil
	case schema == signed64:
		return m.appendCanonical(out, &wrapperspb.Int64Value{}, value), nil
	case schema == unsigned64:
		return m.appendCanonical(out, &wrapperspb.UInt64Value{}, value), nil
	}
	return append(out, value...), nil
}

// appendCanonical reads a value as an empty message of its type, and appends what protobuf writes for that.
func (m *method) appendCanonical(out []byte, holder proto.Message, value jsontext.Value) []byte {
	if m.unmarshal(value, holder) != nil {
		return append(out, value...)
	}
	written, err := m.marshalOptions().Marshal(holder)
	if canonical := jsontext.Value(written); err == nil && canonical.Compact() == nil {
		value = canonical
	}
	return append(out, value...)
}

// appendEnum appends the first name of the value that a number, a name or an alias stands for.
func appendEnum(out []byte, values protoreflect.EnumValueDescriptors, value jsontext.Value) []byte {
	var number wrapperspb.Int32Value
	if named := values.ByName(protoreflect.Name(rawjson.Text(value))); named != nil {
		number.Value = int32(named.Number())
	} else if protojson.Unmarshal(value, &number) != nil {
		return append(out, value...)
	}
	if first := values.ByNumber(protoreflect.EnumNumber(number.Value)); first != nil {
		value = rawjson.String(string(first.Name()))
	}
	return append(out, value...)
}
