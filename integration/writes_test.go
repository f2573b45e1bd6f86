package integration

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/state/redistest"
)

func TestAFailureAfterAWriteSaysSo(t *testing.T) {
	t.Parallel()
	backend := harness.NewBackend(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/large" {
			io.WriteString(w, strings.Repeat("x", 2<<20))
		}
	})
	upstream := harness.NewBackend(t, (&faultyUpstream{}).serve)
	g := harness.Run(t, backend.Keys()+fmt.Sprintf(`
mounts: [{prefix: far, egress: {hosts: [%q], allow_private: true}, upstream: {url: %q}}]
endpoint: {limits: {request: 64KiB, buffers: 1MiB}}
tools:
  - {name: then_read, steps: [{name: pay, http: {method: POST, url: /}}, {name: read, depends_on: [pay], http: {url: /large}}]}
  - {name: large_answer, http: {method: POST, url: /large}}
  - {name: withheld, http: {method: POST, url: /}}
filters:
  - policy: {tools: [withheld], event: after_call, cel: "false"}`, upstream.Host, upstream.URL))
	for tool, want := range map[string][]string{
		"then_read":    {"limits.buffers", "Already written, and not undone: pay"},
		"large_answer": {"limits.buffers", "perhaps written: large_answer"},
		"withheld":     {"refused by policy", "perhaps written: withheld"},
	} {
		g.Call(t, tool, "").ExpectFailure(t, want...)
	}
	g.Await(t, "the upstream is listed", func() bool { return g.Call(t, "far_post", "").Text() == "well" })
	for _, fault := range []string{"endless", "endless_event"} {
		g.Call(t, "far_post", `{"fault":"`+fault+`"}`).ExpectFailure(t, "limits.buffers", "perhaps written")
	}
}

// Redis comes back empty, which is what an outage longer than a task's lease leaves of it.
func TestFaultsOfRedisEndNoTask(t *testing.T) {
	t.Parallel()
	redis, gates := redistest.Start(t), map[string]chan struct{}{"/early": make(chan struct{}), "/late": make(chan struct{})}
	backend := harness.NewBackend(t, func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-gates[r.URL.Path]:
			io.WriteString(w, "paid")
		case <-r.Context().Done():
		}
	})
	g := harness.Run(t, backend.Keys()+fmt.Sprintf(`
tools: {name: pay, task: true, http: {method: POST, url: "/${args.when}", timeout: 5m}}
endpoint: {state: {redis: %q, key: %s, timeout: 10s}}`, redis.URL, harness.StateKey))
	g.Capabilities = `{"extensions":{"io.modelcontextprotocol/tasks":{}}}`
	early, late := g.Call(t, "pay", `{"when":"early"}`), g.Call(t, "pay", `{"when":"late"}`)
	get := func(task harness.Reply) harness.Reply {
		return g.Request(t, mcp.MethodGetTask, `{"taskId":`+task.Get("result", "taskId")+`}`)
	}
	expectPaid := func(task harness.Reply) {
		t.Helper()
		var reply harness.Reply
		g.Await(t, "the task ends", func() bool {
			reply = get(task)
			return reply.Get("result") != "" && reply.Get("result", "status") != `"working"`
		})
		harness.ExpectContains(t, reply.Get("result"), `"status":"completed"`, `"text":"paid"`)
	}

	redis.Stop()
	close(gates["/early"])
	g.Await(t, "the first write is answered", func() bool { return g.Stat(t, "envoy_attache_egress") > 0 })
	harness.ExpectContains(t, get(early).Text(), "unavailable")
	g.AwaitHealth(t, "store redis", health.Failing)
	redis.Restart()
	expectPaid(early)
	harness.ExpectContains(t, get(late).Get("result"), `"status":"working"`)
	close(gates["/late"])
	expectPaid(late)
	if sent := len(backend.Received()); sent != 2 {
		t.Errorf("%d writes arrived", sent)
	}
}
