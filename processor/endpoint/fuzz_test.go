package endpoint_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"

	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/processor/transport"
)

// serveOnce answers a body for a client that takes only JSON.
func (c *cluster) serveOnce(head *transport.Head, body string) *fakeWire {
	ctx, leave := context.WithCancel(context.Background())
	defer leave()
	w := &fakeWire{ctx: ctx, leave: leave, chunks: make(chan chunk, 1)}
	w.chunks <- chunk{body, true}
	c.replicas[0].Serve(ctx, withHeader(head, "accept", "application/json"), w)
	return w
}

// FuzzServe checks that any body gets valid JSON or an empty 202, without a panic.
func FuzzServe(f *testing.F) {
	for _, method := range []string{
		mcp.MethodInitialize, mcp.MethodListTools, mcp.MethodCallTool, mcp.MethodReadResource,
		mcp.MethodComplete, mcp.MethodListen, mcp.MethodUpdateTask, mcp.NotifyCancelled,
	} {
		const params = `{"name":"do","uri":"a:b","taskId":"t","cursor":"ZG8","requestState":null,"ref":{"type":"ref/prompt","name":"do"}}`
		_, body := modernRequest(method, params, takesTasks, 1)
		f.Add(body, true)
		f.Add(fmt.Sprintf(`[{"jsonrpc":"2.0","id":"a","method":%q,"params":%s}]`, method, params), false)
	}
	c := newCluster(f, 1, "", doTool)
	f.Fuzz(func(t *testing.T, body string, isModern bool) {
		head := post()
		if valid := jsontext.Value(body).IsValid(); valid && strings.Contains(body, "arguments") {
			t.Skip("arguments script the test's tool")
		} else if valid && isModern {
			head, _ = modernRequest(rawjson.Text([]byte(body), "method"), string(rawjson.Get([]byte(body), "params")), "{}", 1)
		}
		w := c.serveOnce(head, body)
		if !jsontext.Value(w.body).IsValid() && (w.status != 202 || w.body != "") || w.status >= 500 {
			t.Errorf("got %d %q", w.status, w.body)
		}
		for _, entry := range c.logs.TakeAll() {
			if entry.Level == zap.ErrorLevel {
				t.Error(entry.ContextMap())
			}
		}
	})
}

func BenchmarkServe(b *testing.B) {
	var tools strings.Builder
	for i := range 500 {
		fmt.Fprintf(&tools, `tool {"name":"tool%d","description":%q,"inputSchema":{"type":"object"}}`+"\n", i, strings.Repeat("x", 200))
	}
	// The scope makes each listing a fresh one, as a filter would.
	c := newCluster(b, 1, "", tools.String()+`tool {"name":"hidden","@scopes":"a"}`)
	for _, method := range []string{mcp.MethodCallTool, mcp.MethodListTools} {
		head, body := modernRequest(method, `{"name":"tool1"}`, "{}", 1)
		b.Run("modern/"+method, func(b *testing.B) {
			for b.Loop() {
				c.serveOnce(head, body)
			}
		})
		head, body = post(), fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{"name":"tool1"}}`, method)
		b.Run("legacy/"+method, func(b *testing.B) {
			for b.Loop() {
				c.serveOnce(head, body)
			}
		})
	}
}
