package upstream

import (
	"strings"
	"testing"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/rawjson"
)

func TestFinalResult(t *testing.T) {
	for _, test := range []struct {
		op                   compose.Op
		given, want, refusal string
	}{
		{op: compose.OpCall, given: `{"content":null,"structuredContent":null,"resultType":null}`, want: `{"content":[]}`},
		{op: compose.OpCall, given: `{"content":[],"_meta":{"progressToken":1,"IO.modelcontextprotocol/a":1}}`, want: `{"content":[]}`},
		{op: compose.OpCall, given: `{"content":[{"resource":{"blob":null,"_meta":{"a":null}}}]}`, want: `{"content":[{"resource":{"_meta":{"a":null}}}]}`},
		{op: compose.OpRead, given: `{"contents":[],"cacheScope":"public"}`, want: `{"contents":[],"cacheScope":"private"}`},
		{op: compose.OpComplete, given: `{"completion":{"values":[],"total":null}}`, want: `{"completion":{"values":[]}}`},
		{op: compose.OpGet, given: `{"messages":{}}`, refusal: "no valid messages"},
		{op: compose.OpCall, given: `{"content":[],"iserror":true}`, refusal: "must be spelled"},
		{op: compose.OpCall, given: `{"content":[],"resultType":"partial"}`, refusal: "resultType"},
	} {
		got, err := finalResult(test.op, rawjson.Split([]byte(test.given)))
		if err != nil && (test.refusal == "" || !strings.Contains(err.Error(), test.refusal)) || err == nil && string(got.JSON()) != test.want {
			t.Errorf("%s became %s, %v; want %s%s", test.given, got.JSON(), err, test.want, test.refusal)
		}
	}
}
