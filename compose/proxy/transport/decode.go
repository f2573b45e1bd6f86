package transport

import (
	"bytes"
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// incoming is one message from an upstream.
type incoming struct {
	mcp.Message
	data []byte
	// fault is why the message cannot be used. It then has at most the ID of the request that it answers.
	fault error
}

// answers reports whether the message is the response, usable or not, to one of attache's requests.
func (in *incoming) answers(request *Request) bool {
	return in.IsResponse() && in.ID != nil && idKey(in.ID) == idKey(request.Message.ID)
}

// idKey makes 7, 7.0 and "7" one id, as the official clients do. attache's own ids are whole numbers.
func idKey(id jsontext.Value) string {
	return strings.TrimSuffix(strings.Trim(string(id), `"`), ".0")
}

// decode returns the messages in a body, event or line: one, or the members of a batch. It is the
// only place where an upstream's bytes are checked. Filters and clients get what it returns, never the original.
func decode(data []byte, limits *config.Limits) []incoming {
	failure := mcp.Validate(data, limits.JSONDepth)
	if failure != nil && failure.Code == mcp.CodeParse {
		if repaired, err := repair(data); err == nil {
			data, failure = repaired, nil
		}
	}
	switch {
	case failure != nil && jsontext.Value(data).IsValid():
		return []incoming{unusable(data, failure)}
	case failure != nil:
		return []incoming{unusable(nil, failure)}
	case jsontext.Value(data).Kind() != '[':
		return []incoming{parse(data)}
	}
	var batch []incoming
	for _, element := range rawjson.Elements(data) {
		batch = append(batch, parse(element))
	}
	return batch
}

func parse(data []byte) incoming {
	message, failure := mcp.Parse(data)
	if failure != nil {
		return unusable(data, failure)
	}
	return incoming{Message: message, data: data}
}

// unusable keeps the id of what was meant as a response, so that its request fails without waiting.
func unusable(data []byte, failure *mcp.Error) incoming {
	// Not wrapped: an *mcp.Error would be taken for the upstream's own, and relayed.
	in := incoming{data: data, fault: errors.New("it sent something that is not JSON-RPC: " + failure.Message)}
	if rawjson.Get(data, "jsonrpc") != nil && rawjson.Get(data, "method") == nil {
		in.ID = rawjson.Get(data, "id")
	}
	return in
}

// stringOrNonFinite matches strings too, so that a NaN inside one is left alone.
var stringOrNonFinite = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity`)

// repair returns strict JSON for what JavaScript or Python would read. Half a surrogate pair or a
// stray byte becomes U+FFFD, the last of a repeated key wins, and NaN and Infinity become null.
func repair(data []byte) (jsontext.Value, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	lenient := []jsontext.Options{jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)}
	if bytes.Contains(data, []byte("NaN")) || bytes.Contains(data, []byte("Infinity")) {
		data = stringOrNonFinite.ReplaceAllFunc(data, func(token []byte) []byte {
			if token[0] == '"' {
				return token
			}
			return []byte("null")
		})
	}
	if !jsontext.Value(data).IsValid(lenient...) {
		return nil, strconv.ErrSyntax
	}
	return readStrict(jsontext.NewDecoder(bytes.NewReader(data), lenient...))
}

func readStrict(decoder *jsontext.Decoder) (jsontext.Value, error) {
	token, err := decoder.ReadToken()
	switch {
	case err != nil:
		return nil, err
	case token.Kind() == '"':
		return rawjson.String(token.String()), nil
	case token.Kind() != '{' && token.Kind() != '[':
		return jsontext.Value(token.String()), nil
	}
	isArray := token.Kind() == '['
	var items []jsontext.Value // of an object, its keys and values in turn
	for decoder.PeekKind() != '}' && decoder.PeekKind() != ']' {
		item, err := readStrict(decoder)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	_, err = decoder.ReadToken()
	if isArray {
		return rawjson.Array(items...), err
	}
	var members rawjson.Object
	places := map[string]int{}
	for i := 0; i < len(items); i += 2 {
		key := rawjson.Text(items[i])
		if at, repeated := places[key]; repeated {
			members[at].Value = items[i+1]
			continue
		}
		places[key] = len(members)
		members = append(members, rawjson.Member{Key: key, Value: items[i+1]})
	}
	return members.JSON(), err
}
