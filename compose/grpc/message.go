package grpc

import (
	"cmp"
	"fmt"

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
		value = rawjson.Get(object, "value")
		if value == nil {
			return request, nil
		}
	}
	err := m.unmarshal(value, request)
	if err == nil {
		return request, nil
	}
	_, slip := m.respell(object)
	return nil, cmp.Or(slip, fmt.Errorf("%.300s", plainly(err)))
}

func (m *method) unmarshal(value jsontext.Value, into proto.Message) error {
	return protojson.UnmarshalOptions{Resolver: m.types, RecursionLimit: maxDepth}.Unmarshal(value, into)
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
	return m.marshalOptions().MarshalAppend(out, reply)
}

func (m *method) marshalOptions() protojson.MarshalOptions {
	return protojson.MarshalOptions{Resolver: replyTypes{m.types}, EmitDefaultValues: true, AllowPartial: true}
}
