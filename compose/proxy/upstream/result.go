package upstream

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/proxy/repair"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// payloads says, by operation, which member a result cannot be without, and its kind.
var payloads = [...]struct {
	key  string
	kind jsontext.Kind
}{
	compose.OpCall:     {"content", '['},
	compose.OpRead:     {"contents", '['},
	compose.OpGet:      {"messages", '['},
	compose.OpComplete: {"completion", '{'},
}

// finalResult returns an upstream's result as the proxy's own. What it does not know of passes through.
func finalResult(op compose.Op, result rawjson.Object) (rawjson.Object, error) {
	payload := payloads[op]
	members := make(rawjson.Object, 0, len(result)+1)
	for _, member := range repair.Nulls(result) {
		// A client that ignores case would read what the filters had passed over.
		if failure := mcp.CheckCase(member.Key, payload.key, "structuredContent", "isError", "resultType"); failure != nil {
			return nil, errors.New("in its result, " + failure.Message)
		}
		switch member.Key {
		case "resultType":
			if resultType := rawjson.Text(member.Value); resultType != mcp.ResultComplete {
				return nil, fmt.Errorf("its result has the resultType %.40q", resultType)
			}
		case "_meta":
			if meta := withoutHopMeta(member.Value); len(meta) > 0 {
				members = append(members, rawjson.Member{Key: member.Key, Value: meta.JSON()})
			}
		case "cacheScope":
		default:
			members = append(members, member)
		}
	}
	if kind := members.Get(payload.key).Kind(); op == compose.OpCall && kind == 0 {
		members = members.With(payload.key, jsontext.Value("[]"))
	} else if kind != payload.kind {
		return nil, fmt.Errorf("its result has no valid %s", payload.key)
	}
	if op == compose.OpRead { // the upstream knows nothing of the scopes and filters in front of it
		members = members.With("cacheScope", jsontext.Value(`"private"`))
	}
	return members, nil
}

// withoutHopMeta returns the members of a _meta that mean something beyond one hop.
func withoutHopMeta(meta jsontext.Value) rawjson.Object {
	var kept rawjson.Object
	for key, value := range rawjson.Members(meta) {
		if lower := strings.ToLower(key); !strings.HasPrefix(lower, mcp.MetaPrefix) && !strings.EqualFold(key, mcp.MetaProgressToken) {
			kept = append(kept, rawjson.Member{Key: key, Value: value})
		}
	}
	return kept
}

// forClient returns the params of an upstream's message, less the _meta of the hop that it came by.
func forClient(params jsontext.Value) jsontext.Value {
	members := rawjson.Split(params)
	if meta := withoutHopMeta(members.Get("_meta")); len(meta) > 0 {
		return members.With("_meta", meta.JSON()).JSON()
	}
	return members.With("_meta", nil).JSON()
}

func firstText(content jsontext.Value) string {
	for _, block := range rawjson.Elements(content) {
		if text := rawjson.Text(block, "text"); text != "" {
			return text
		}
	}
	return "it gave no text"
}
