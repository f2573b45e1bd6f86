package mcp

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/rawjson"
)

// Message is a JSON-RPC request, notification or response. Its raw members share the memory
// that it was parsed from.
type Message struct {
	// ID is a string or a number, exactly as sent. It is nil in a notification, and in the error
	// response to a request that could not be read.
	ID     jsontext.Value
	Method string
	// Params is an object, or nil.
	Params jsontext.Value
	Result jsontext.Value
	Error  *Error
}

// IsRequest reports whether the message expects a response.
func (m *Message) IsRequest() bool { return m.Method != "" && m.ID != nil }

// IsNotification reports whether the message has a method and expects no response.
func (m *Message) IsNotification() bool { return m.Method != "" && m.ID == nil }

// IsResponse reports whether the message is a result or an error.
func (m *Message) IsResponse() bool { return m.Method == "" }

// Validate checks that data is one JSON value that every parser reads alike: valid UTF-8, no
// duplicate keys, and nested at most maxDepth deep. Only data that passes may be given to rawjson.
func Validate(data []byte, maxDepth int) *Error {
	if deeperThan(data, maxDepth) {
		return Errorf(CodeInvalidRequest, "the JSON is nested past the limit json_depth (%d)", maxDepth)
	}
	if jsontext.Value(data).IsValid() {
		return nil
	}
	var value jsontext.Value
	return Errorf(CodeParse, "invalid JSON: %.300s", strings.TrimPrefix(json.Unmarshal(data, &value).Error(), "jsontext: "))
}

func deeperThan(data []byte, limit int) bool {
	if bytes.Count(data, []byte("{"))+bytes.Count(data, []byte("[")) <= limit {
		return false
	}
	return rawjson.Depth(data) > limit
}

// Parse reads one message from JSON that has passed Validate. Even when it fails, the message
// has its ID if that could be read, so that the error can be addressed.
func Parse(data jsontext.Value) (Message, *Error) {
	var m Message
	if data.Kind() != '{' {
		return m, Errorf(CodeInvalidRequest, "a JSON-RPC message must be an object")
	}
	var version, id, method, params, failure jsontext.Value
	var variant *Error
	for key, value := range rawjson.Members(data) {
		switch key {
		case "jsonrpc":
			version = value
		case "id":
			id = value
		case "method":
			method = value
		case "params":
			params = value
		case "result":
			m.Result = value
		case "error":
			failure = value
		default:
			if err := CheckCase(key, "jsonrpc", "id", "method", "params", "result", "error"); err != nil {
				variant = err
			}
		}
	}
	if kind := id.Kind(); kind == '"' || kind == '0' {
		m.ID = id
	}
	switch {
	case variant != nil:
		return m, variant
	case rawjson.Text(version) != "2.0":
		return m, Errorf(CodeInvalidRequest, `jsonrpc must be "2.0"`)
	case method == nil:
		return m, m.readResponse(failure)
	case id != nil && m.ID == nil:
		return m, Errorf(CodeInvalidRequest, "id must be a string or a number")
	case m.Result != nil || failure != nil:
		return m, Errorf(CodeInvalidRequest, "a message with a method has no result or error")
	}
	m.Method = rawjson.Text(method)
	if m.Method == "" {
		return m, Errorf(CodeInvalidRequest, "method must be a string that is not empty")
	}
	if params.Kind() == '{' {
		m.Params = params
	} else if isSet(params) {
		return m, Errorf(CodeInvalidRequest, "params must be an object")
	}
	return m, nil
}

func (m *Message) readResponse(failure jsontext.Value) *Error {
	switch {
	case isSet(failure) && isSet(m.Result):
		return Errorf(CodeInvalidRequest, "a response has a result or an error, not both")
	case isSet(failure):
		m.Result, m.Error = nil, &Error{}
		if json.Unmarshal(failure, m.Error) != nil {
			return Errorf(CodeInvalidRequest, "error must be an object with a code and a message")
		}
	case m.Result == nil:
		return Errorf(CodeInvalidRequest, "a message needs a method, a result or an error")
	case m.ID == nil:
		return Errorf(CodeInvalidRequest, "a result needs an id that is a string or a number")
	}
	return nil
}

// isSet treats null as absent, which is how some encoders write a member that they lack.
func isSet(value jsontext.Value) bool { return value != nil && value.Kind() != 'n' }

// CheckCase refuses a key that differs only in case from one that routing reads. Some parsers
// would obey it, so what attache judged might not be what an upstream does.
func CheckCase(key string, routing ...string) *Error {
	for _, name := range routing {
		if key != name && strings.EqualFold(key, name) {
			return Errorf(CodeInvalidRequest, "the key %q must be spelled %q", key, name)
		}
	}
	return nil
}

// Append appends the message as JSON. Unlike JSON-RPC, MCP has no null id: an error without one leaves it out.
func (m *Message) Append(out []byte) []byte {
	out = append(out, `{"jsonrpc":"2.0"`...)
	if m.ID != nil {
		out = append(append(out, `,"id":`...), m.ID...)
	}
	switch {
	case m.Method != "":
		out = rawjson.AppendString(append(out, `,"method":`...), m.Method)
		if m.Params != nil {
			out = append(append(out, `,"params":`...), m.Params...)
		}
	case m.Error != nil:
		out = append(append(out, `,"error":`...), m.Error.JSON()...)
	default:
		out = append(append(out, `,"result":`...), m.Result...)
	}
	return append(out, '}')
}

// JSON returns the encoded message.
func (m *Message) JSON() jsontext.Value {
	const envelope = 64
	return m.Append(make([]byte, 0, envelope+len(m.ID)+len(m.Method)+len(m.Params)+len(m.Result)))
}

// JSON returns the encoded error object.
func (e *Error) JSON() jsontext.Value {
	members := rawjson.Object{
		{Key: "code", Value: strconv.AppendInt(nil, int64(e.Code), 10)},
		{Key: "message", Value: rawjson.String(e.Message)},
	}
	if len(e.Data) > 0 {
		members = members.With("data", e.Data)
	}
	return members.JSON()
}
