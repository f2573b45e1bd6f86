package integration

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/integration/harness"
)

func TestAFailureAfterAWriteSaysSo(t *testing.T) {
	t.Parallel()
	backend := harness.NewBackend(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/large" {
			io.WriteString(w, strings.Repeat("x", 2<<20))
		}
	})
	g := harness.Run(t, backend.Keys()+`
endpoint: {limits: {request: 64KiB, buffers: 1MiB}}
tools:
  - {name: then_read, steps: [{name: pay, http: {method: POST, url: /}}, {name: read, depends_on: [pay], http: {url: /large}}]}
  - {name: large_answer, http: {method: POST, url: /large}}
  - {name: withheld, http: {method: POST, url: /}}
filters:
  - policy: {tools: [withheld], event: after_call, cel: "false"}`)
	for tool, want := range map[string][]string{
		"then_read":    {"limits.buffers", "Already written, and not undone: pay"},
		"large_answer": {"limits.buffers", "perhaps written: large_answer"},
		"withheld":     {"refused by policy", "perhaps written: withheld"},
	} {
		g.Call(t, tool, "").ExpectFailure(t, want...)
	}
}
