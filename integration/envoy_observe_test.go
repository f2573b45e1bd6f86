package integration

import (
	"bytes"
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/attache-mcp/attache/integration/harness"
)

// envoyCollector takes OTLP over HTTP and over gRPC.
type envoyCollector struct {
	address string
	mu      sync.Mutex
	spans   []*otlp.Span
}

func newEnvoyCollector(t *testing.T) *envoyCollector {
	c := &envoyCollector{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		const framePrefix = 5
		if r.Header.Get("Content-Type") == "application/grpc" && len(body) >= framePrefix {
			body = body[framePrefix:]
			w.Header().Set("Content-Type", "application/grpc")
			w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
			_, _ = w.Write(make([]byte, framePrefix))
		}
		var export otlp.TracesData // the same on the wire as an export request
		if err := proto.Unmarshal(body, &export); err != nil {
			t.Error(err)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, resource := range export.GetResourceSpans() {
			for _, scope := range resource.GetScopeSpans() {
				c.spans = append(c.spans, scope.GetSpans()...)
			}
		}
	}))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	c.address = server.Listener.Addr().String()
	return c
}

// lineage returns, as text, the spans from the one that a traceparent names up to the first whose
// parent has not arrived, and that parent's id.
func (c *envoyCollector) lineage(traceparent string) (spans, root string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for root = strings.Split(traceparent, "-")[2]; ; {
		at := slices.IndexFunc(c.spans, func(span *otlp.Span) bool { return hex.EncodeToString(span.GetSpanId()) == root })
		if at < 0 {
			return spans, root
		}
		for _, attribute := range c.spans[at].GetAttributes() {
			spans += attribute.GetKey() + "=" + attribute.GetValue().GetStringValue() + " "
		}
		root = hex.EncodeToString(c.spans[at].GetParentSpanId())
	}
}

func TestEnvoyTracesAndLogs(t *testing.T) {
	t.Parallel()
	const trace, clientSpan, apiKey = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331", "planted-api-key"
	for _, c := range []struct{ version, scheme string }{{harness.NewestEnvoy, ""}, {harness.OldestEnvoy, "http://"}} {
		t.Run(c.version, func(t *testing.T) {
			t.Parallel()
			collector, backend := newEnvoyCollector(t), harness.NewBackend(t, harness.JSON("{}"))
			g := harness.Setup{
				Command: harness.Command{
					Envoy: c.version, Env: []string{"KEY=" + apiKey},
					Args: []string{"--collector", c.scheme + collector.address, "--access-log", "access.log"},
				},
				Files: harness.Files{harness.ToolFile: backend.Keys() + `
name: shop
tools:
  - name: both
    steps:
      - {name: one, http: {url: "/${env.KEY}", query: {key: "${env.KEY}"}}}
      - {name: two, http: {url: /two}}
    response: {template: "${call.id}"}
`}}.Run(t)
			callID := g.With("traceparent", "00-"+trace+"-"+clientSpan+"-01").Call(t, "both", "{}").Text()
			g.Call(t, "both", "{}")

			requests := backend.Received()
			if len(requests) != 4 {
				t.Fatalf("the backend got %v", requests)
			}
			// The first call's steps descend from the client's span; the second's from a span of Envoy's with no parent.
			for i, wantRoot := range []string{clientSpan, clientSpan, "", ""} {
				parent := requests[i].Header.Get("traceparent")
				if parent == "" || strings.Contains(parent, trace) != (wantRoot != "") {
					t.Fatalf("request %d has traceparent %q", i, parent)
				}
				var spans, root string
				g.Await(t, "a step's spans arrive", func() bool {
					spans, root = collector.lineage(parent)
					return root == wantRoot
				})
				harness.ExpectContains(t, spans, "upstream_cluster=attache_egress_http", "attache.server=shop", "attache.tool=both", "attache.call_id=")
				if strings.Contains(spans, apiKey) {
					t.Errorf("a span holds the secret: %s", spans)
				}
			}

			var log []byte
			g.Await(t, "the access log is written", func() bool {
				log, _ = os.ReadFile(filepath.Join(g.Dir, "access.log"))
				return bytes.Count(log, []byte("\n")) == 6
			})
			call := gjson.GetBytes(log, `..#(call_id=="`+callID+`").[listener,server,tool,outcome,status,trace_id]`).Raw
			steps := gjson.GetBytes(log, `..#(listener=="egress")#|#(trace_id=="`+trace+`")#.server`).Raw
			if call != `["ingress","shop","both","ok",200,"`+trace+`"]` || steps != `["shop","shop"]` || bytes.Contains(log, []byte(apiKey)) {
				t.Errorf("the access log is:\n%s", log)
			}

			g.With("traceparent", "00-"+trace+"-"+clientSpan+"-00").Call(t, "both", "{}")
			if parent := backend.Received()[4].Header.Get("traceparent"); !strings.HasSuffix(parent, "-00") {
				t.Errorf("a trace that the client did not sample went on as %q", parent)
			}
		})
	}
}

func TestSamplingLeavesTheClientsChoiceAlone(t *testing.T) {
	t.Parallel()
	for _, version := range harness.Envoys {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			backend := harness.NewBackend(t, harness.JSON("{}"))
			g := harness.Setup{
				Command: harness.Command{Envoy: version, Args: []string{"--collector", newEnvoyCollector(t).address, "--trace-sampling", "0"}},
				Files:   harness.Files{harness.ToolFile: backend.Keys() + "tools: {name: get, http: {url: /}}"},
			}.Run(t)
			g.With("traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01").Call(t, "get", "{}").ExpectText(t, "{}")
			g.Call(t, "get", "{}").ExpectText(t, "{}")
			for i, flags := range []string{"-01", "-00"} {
				if parent := backend.Received()[i].Header.Get("traceparent"); !strings.HasSuffix(parent, flags) {
					t.Errorf("request %d has traceparent %q, want flags %s", i, parent, flags)
				}
			}
		})
	}
}

func TestEnvoyCountsTheCallsThatStepsMake(t *testing.T) {
	t.Parallel()
	for _, version := range harness.Envoys {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			g := harness.Setup{Command: harness.Command{Envoy: version}, Files: harness.Files{harness.ToolFile: `
name: shop
tools:
  - {name: twice, steps: [{name: first, tool: {name: stock_count}}, {name: second, tool: {name: stock_count}, depends_on: first}]}
mounts:
  - prefix: stock
    tools: {name: count, static: "7"}
    filters: [quota: {max: 4, per: 1h}]
endpoint: {stats: {tags: {name: blue}}}`}}.Run(t)
			g.Call(t, "stock_count", "").ExpectText(t, "7")
			g.Call(t, "twice", "")
			g.Call(t, "twice", "").ExpectFailure(t, "quota")
			g.ExpectStat(t, 4, "envoy_attache_calls", "server=stock", "tool=stock_count", "outcome=ok", "name=blue")
			g.ExpectStat(t, 1, "envoy_attache_calls", "tool=stock_count", "outcome=denied")
			g.ExpectStat(t, 5, "envoy_attache_call_ms_count", "tool=stock_count")
			g.ExpectStat(t, 2, "envoy_attache_calls", "tool=twice")
			g.ExpectStat(t, 1, "envoy_attache_refusals", "server=stock", "filter=quota")
			g.ExpectStat(t, 0, "envoy_attache_egress")
		})
	}
}
