package integration

import (
	"net/http"
	"sync"
	"testing"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/mcp"
)

func TestEveryWayInIsHeldToAServersShare(t *testing.T) {
	t.Parallel()
	arrived, release := make(chan struct{}, 8), make(chan struct{})
	backend := harness.NewBackend(t, func(http.ResponseWriter, *http.Request) {
		arrived <- struct{}{}
		<-release
	})
	g := harness.Setup{Files: harness.Files{
		"slow.yaml": backend.Keys() + "tools: [{name: hold, http: {url: /}}, {name: quick, static: done}]",
		harness.ToolFile: `
tools:
  - {name: own, static: done}
  - {name: workflow, steps: [{name: inner, tool: {name: slow_quick}}]}
mounts: [{file: slow.yaml, prefix: slow}]
endpoint: {discovery: search, limits: {calls: 4}}`,
	}}.Run(t)

	var held sync.WaitGroup
	defer held.Wait()
	defer close(release)
	for count := 1; count <= 3; count++ {
		held.Go(func() {
			_, _ = g.Try(g.NewRequest(t.Context(), "1", mcp.MethodCallTool, `{"name":"call_tool","arguments":{"name":"slow_hold"}}`))
		})
		g.Await(t, "the call is held", func() bool { return len(arrived) == count })
	}
	const refusal = "has its share of the limit calls (4)"
	busy := g.Call(t, "call_tool", `{"name":"slow_quick"}`)
	harness.ExpectContains(t, busy.String(), "HTTP 503", refusal)
	g.Call(t, "call_tool", `{"name":"workflow"}`).ExpectFailure(t, refusal)
	g.Call(t, "call_tool", `{"name":"own"}`).ExpectText(t, "done")
}
