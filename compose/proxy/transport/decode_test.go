package transport

import (
	"testing"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/mcp"
)

func TestResultsAreRepaired(t *testing.T) {
	for given, want := range map[string]string{
		`{"a": "\ud83d\ude00", "n": 1.0}`:             `{"a": "\ud83d\ude00", "n": 1.0}`,
		`["cut \ud83d","\ude00"]`:                     "[\"cut \ufffd\",\"\ufffd\"]",
		"[\"caf\xe9\",12345678901234567890,1.0,true]": "[\"caf\ufffd\",12345678901234567890,1.0,true]",
		`{"a":1,"b":{"c":1,"c":{}},"\u0061":[]}`:      `{"a":[],"b":{"c":{}}}`,
		`{"\ud800":1,"\ud801":2}`:                     "{\"\ufffd\":2}",
		`[NaN,-Infinity,"NaN \" NaN"]`:                `[null,null,"NaN \" NaN"]`,
		`{"a":}`:                                      "",
		`[[[[[[[[[]]]]]]]]]`:                          "",
	} {
		for _, mark := range []string{"", "\ufeff"} {
			got := decode([]byte(mark+`{"jsonrpc":"2.0","id":1,"result":`+given+`}`), &config.Limits{JSONDepth: 8})[0]
			if (got.fault != nil) != (want == "") || got.fault == nil && mcp.Validate(got.data, 8) != nil {
				t.Errorf("%s became %s, with the fault %v", given, got.data, got.fault)
			}
			if mark == "" && string(got.Result) != want {
				t.Errorf("%s became %s, want %s", given, got.Result, want)
			}
		}
	}
}
