package httpstep_test

import (
	"fmt"
	"testing"

	"github.com/attache-mcp/attache/compose/composetest"
)

func TestChecks(t *testing.T) {
	t.Parallel()
	const egress = "\negress: {hosts: a.example}"
	tool := func(keys string) string { return "tools: {name: a, " + keys + "}" }
	call := func(keys string) string { return tool("http: {url: /, "+keys+"}") + egress }
	composetest.OneProblem(t, [][2]string{
		{tool("http: {method: GET}") + egress, `missing the required key "url"`},
		{call("method: GTE"), `warning: "GTE" is not a common HTTP method; did you mean "GET"?`},
		{call("body: 1, form: {}"), "form cannot be used with body"},
		{call("retry: {max_attempts: 17}"), "at least 1 and at most 16"},
		{call("retry: {retry_on: [503, timout]}"), `did you mean "timeout"?`},
		{call("repeat: {while: x, with: {repeat: {while: y}}}"), "repeat has no effect inside with"},
	})
}

func TestReaches(t *testing.T) {
	t.Parallel()
	server := composetest.Env(t, `
egress: {hosts: a.example}
defaults: {base_url: "https://a.example", method: put}
tools:
  name: a
  steps:
    - {name: start, http: {url: /jobs, repeat: {while: "true", with: {method: get, url: "/jobs/${response.body.id}"}}}}
    - {name: tell, tool: {name: b}}`).Server
	const want = "[PUT /jobs GET /jobs/${response.body.id} tool b]"
	if got := server.Reaches(); fmt.Sprint(got) != want || got[1].Base.Source != "https://a.example" {
		t.Errorf("got %v, want %s", got, want)
	}
}
