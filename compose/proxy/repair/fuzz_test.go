package repair_test

import (
	"bytes"
	"testing"

	"github.com/attache-mcp/attache/compose/proxy/repair"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

func FuzzNulls(f *testing.F) {
	f.Add([]byte(`{"content":[{"type":"text","annotations":null},null],"structuredContent":{"a":null},"isError":null}`))
	f.Fuzz(func(t *testing.T, result []byte) {
		if mcp.Validate(result, 64) != nil {
			return
		}
		once := repair.Nulls(rawjson.Split(result)).JSON()
		if !once.IsValid() || !bytes.Equal(once, repair.Nulls(rawjson.Split(once)).JSON()) {
			t.Errorf("%s became %s", result, once)
		}
	})
}
