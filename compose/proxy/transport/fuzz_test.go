package transport

import (
	"bytes"
	"testing"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/mcp"
)

func FuzzUpstreamMessages(f *testing.F) {
	f.Add([]byte(`{"jsonrpc":"2.0","id":1,"result":{"a":NaN,"a":["\ud83d","NaN \" ",-Infinity]}}`))
	f.Add([]byte("\ufeff" + `[{"jsonrpc":"2.0","method":"ping","id":"a"},{"jsonrpc":"2.0","id":1.0,"error":{"code":1,"message":"caf` + "\xe9" + `"}},7]`))
	f.Fuzz(func(t *testing.T, data []byte) {
		const depth = 8
		wasValid := mcp.Validate(data, depth) == nil
		for _, in := range decode(bytes.Clone(data), &config.Limits{JSONDepth: depth}) {
			if in.fault == nil && (mcp.Validate(in.data, depth) != nil || wasValid && !bytes.Contains(data, in.data)) {
				t.Errorf("%q became %q", data, in.data)
			}
		}
	})
}
