package integration

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/state/redistest"
)

// upstreamFaults has each way to misbehave, and what a caller of an http tool and of a proxied one is told.
var upstreamFaults = map[string]struct {
	act           http.HandlerFunc
	rest, proxied string
}{
	"hang": {func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, "timed out after 2s", "did not answer within 2s"},
	"drip": {func(w http.ResponseWriter, r *http.Request) {
		for compose.Sleep(r.Context(), 50*time.Millisecond) == nil {
			fmt.Fprint(w, " ")
			_ = http.NewResponseController(w).Flush()
		}
	}, "timed out after 2s", "did not answer within 2s"},
	"reset":       {rawAnswer(""), "broke before it answered", "is unavailable"},
	"not_http":    {rawAnswer("220 mail.example.com ESMTP\r\n\r\n"), "protocol error", "is unavailable"},
	"short":       {rawAnswer("HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 99\r\n\r\n12"), "broke", "is unavailable"},
	"short_chunk": {rawAnswer("HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n12\r\n"), "broke", "is unavailable"},
	"big_header":  {rawAnswer("HTTP/1.1 200 OK\r\nX-Big: " + strings.Repeat("x", 400<<10) + "\r\n\r\n"), "protocol error", "is unavailable"},
	"endless":     {func(w http.ResponseWriter, _ *http.Request) { pour(w, bytes.Repeat([]byte(" "), 32<<10)) }, "limit response (256KiB)", "limit response (256KiB)"},
	"endless_event": {func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		pour(w, bytes.Repeat([]byte("data: "), 8<<10))
	}, "limit response (256KiB)", "limit response (256KiB)"},
	"bomb": {func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		var member bytes.Buffer
		zipped := gzip.NewWriter(&member)
		zipped.Write(make([]byte, 1<<20))
		zipped.Close()
		pour(w, member.Bytes())
	}, "limit response (256KiB)", "limit response (256KiB)"},
	"loop": {func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, r.URL.Path, http.StatusTemporaryRedirect)
	}, "stopped after 10 redirects", "is unavailable"},
}

// rawAnswer sends bytes as they are, and hangs up; with no bytes, by a TCP reset.
func rawAnswer(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		connection, _, _ := http.NewResponseController(w).Hijack() // HTTP/1 always allows it
		defer connection.Close()
		if tcp, ok := connection.(*net.TCPConn); ok && text == "" {
			_ = tcp.SetLinger(0)
		}
		fmt.Fprint(connection, text)
	}
}

// pour repeats a chunk until nobody takes it.
func pour(w io.Writer, chunk []byte) {
	for {
		if _, err := w.Write(chunk); err != nil {
			return
		}
	}
}

const faultTools = `
tools:
  - {name: post, http: &post {method: POST, url: "/rest/${args.fault}", body: {}, follow_redirects: true, retry: {max_attempts: 3}}}
  - {name: post_briefly, http: {<<: *post, timeout: 2s}}
  - {name: counted, static: counted}
  - {name: free, static: free}
filters: [quota: {tools: counted, max: 1000, per: 1m}]
mounts:
  - {prefix: far, egress: {hosts: [%q], allow_private: true}, upstream: {url: "http://%[1]s/mcp"}}
  - {prefix: brief, egress: {hosts: [%[1]q], allow_private: true}, upstream: {url: "http://%[1]s/mcp", timeout: 2s}}
  - {prefix: child, upstream: {command: [%q]}}
endpoint:
  state: ` + harness.SharedState + `
  limits: {response: 256KiB}
`

// faultyUpstream is both a REST API and an MCP server, which misbehave as each call asks.
type faultyUpstream struct {
	*harness.Backend
	active atomic.Int64
}

func (u *faultyUpstream) serve(w http.ResponseWriter, r *http.Request) {
	u.active.Add(1)
	defer u.active.Add(-1)
	w.Header().Set("Content-Type", "application/json")
	body, _ := io.ReadAll(r.Body) // it is in memory
	name, isREST := strings.CutPrefix(r.URL.Path, "/rest/")
	if !isREST {
		name = rawjson.Text(body, "params", "arguments", "fault")
	}
	if fault, ok := upstreamFaults[name]; ok {
		fault.act(w, r)
		return
	}
	if isREST {
		fmt.Fprint(w, `"well"`)
		return
	}
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"resultType":"complete",%s}}`, rawjson.Get(body, "id"), map[string]string{
		mcp.MethodDiscover:  `"supportedVersions":["` + harness.Modern + `"],"capabilities":{"tools":{}}`,
		mcp.MethodListTools: `"tools":[{"name":"post","inputSchema":{"type":"object"}}],"ttlMs":600000`,
		mcp.MethodCallTool:  `"content":[{"type":"text","text":"well"}]`,
	}[rawjson.Text(body, "method")])
}

func (u *faultyUpstream) timesSent(mark string) int {
	return len(slices.DeleteFunc(u.Received(), func(r harness.Received) bool { return r.URI != mark && !strings.Contains(r.Body, mark) }))
}

// expectFault has a REST write and a proxied one meet a fault.
func (u *faultyUpstream) expectFault(t *testing.T, g *harness.Gateway, name string) {
	fault := upstreamFaults[name]
	args, tool, proxiedTool := `{"fault":"`+name+`"}`, "post", "far_post"
	if strings.Contains(fault.rest, "timed out") {
		tool, proxiedTool = "post_briefly", "brief_post"
	}
	g.Call(t, tool, args).ExpectFailure(t, fault.rest)
	reply := g.Call(t, proxiedTool, args)
	reply.ExpectFailure(t, fault.proxied)
	if u.timesSent(args) > 0 && name != "loop" {
		reply.ExpectFailure(t, "perhaps written")
	}
	// A 307 says that nothing was done, and asks for the same request.
	if rest, proxied := u.timesSent("/rest/"+name), u.timesSent(args); rest > 1 && name != "loop" || proxied > 1 {
		t.Errorf("the write was sent %d times, and the proxied call %d times", rest, proxied)
	}
}

func TestFaults(t *testing.T) {
	t.Parallel()
	upstream, redis := &faultyUpstream{}, redistest.Start(t)
	upstream.Backend = harness.NewBackend(t, upstream.serve)
	g := harness.Setup{
		Command: harness.Command{Env: []string{"REDIS_URL=" + redis.URL}},
		Files:   harness.Files{harness.ToolFile: upstream.Keys() + fmt.Sprintf(faultTools, upstream.Host, harness.Build(t, "./integration/sdkserver"))},
	}.Run(t)
	works := func(t *testing.T, tool, args, want string) {
		t.Helper()
		g.Await(t, tool+" works", func() bool { return g.Call(t, tool, args).Text() == want })
	}
	works(t, "far_post", `{"fault":"none"}`, "well")
	works(t, "brief_post", `{"fault":"none"}`, "well")

	t.Run("upstream", func(t *testing.T) {
		for name := range upstreamFaults {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				upstream.expectFault(t, g, name)
			})
		}
	})
	g.Await(t, "every request to the upstream has been ended", func() bool { return upstream.active.Load() == 0 })
	g.Call(t, "post", `{"fault":"none"}`).ExpectText(t, "well")
	g.Call(t, "far_post", `{"fault":"none"}`).ExpectText(t, "well")

	t.Run("a child dies in a call", func(t *testing.T) {
		works(t, "child_was_cancelled", "", "false")
		g.Call(t, "child_crash", "").ExpectFailure(t, "is unavailable")
		works(t, "child_was_cancelled", "", "false")
	})

	t.Run("Redis stops and comes back", func(t *testing.T) {
		works(t, "counted", "", "counted")
		redis.Stop()
		for _, era := range harness.Eras {
			client := g.In(t, era)
			client.Call(t, "counted", "").ExpectFailure(t, "quota", "unavailable")
			client.Call(t, "free", "").ExpectText(t, "free")
		}
		g.Await(t, "the refusals are counted", func() bool { return g.Stat(t, "envoy_attache_refusals", "filter=quota") >= 2 })
		for line := range strings.Lines(g.Logs()) {
			if strings.Contains(line, strings.TrimPrefix(redis.URL, "redis://")) {
				t.Errorf("the log has Redis's address, which came from the environment: %s", line)
			}
		}
		if status, _ := harness.Get(t, g.Status+"/readyz"); status != http.StatusOK {
			t.Errorf("/readyz answers %d, which would take every replica out of service", status)
		}
		redis.Restart()
		works(t, "counted", "", "counted")
	})

	t.Run("the audit log's disk is full", func(t *testing.T) {
		audited := func(settings string) harness.Reply {
			t.Helper()
			file := upstream.Keys() + "tools: {name: post, http: {method: POST, url: /rest/audited}}\n" +
				"endpoint: {state: " + harness.SharedState + ", audit: {" + settings + "}}"
			if !g.Reload(t, harness.Files{harness.ToolFile: file}) {
				t.Fatal("the reload was refused")
			}
			return g.Call(t, "post", "")
		}
		audited("file: /dev/full, fail_closed: true").ExpectFailure(t, "audit")
		if sent := upstream.timesSent("/rest/audited"); sent != 0 {
			t.Errorf("a call with no record made %d requests", sent)
		}
		g.AwaitLog(t, "the audit log cannot be written")
		g.ExpectStat(t, 1, "envoy_attache_refusals", "filter=audit")
		audited("file: /dev/full").ExpectText(t, "well")
	})
}
