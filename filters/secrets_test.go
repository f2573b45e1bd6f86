package filters_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/filters/filtertest"
)

// Each fail tool quotes its arguments in an error. The secret of a is "order", and that of b is in a filter's keys.
const teams = `
name: root
instructions: ${file:root}
egress: {hosts: [api.test]}
tools:
  - &fail {name: fail, http: {method: POST, url: "https://api.test/fail", body: {text: "${args.text}"}}}
  - name: both
    steps:
      - {name: first, tool: {name: a_key}}
      - {name: ask, depends_on: [first], tool: {name: b_ask}}
      - {name: last, depends_on: [ask], tool: {name: b_fail, arguments: {text: "${steps.first.body}"}}}
filters:
  - webhook: {tools: [a_key, b_ask], http: {url: "https://api.test/echo"}, allow: "true"}
mounts:
  - prefix: a
    hide_secrets: %[1]s
    egress: {hosts: [api.test]}
    tools: [*fail, {name: key, static: "${file:a}"}]
    mounts: [{prefix: in, egress: {hosts: [api.test]}, tools: [*fail]}]
  - prefix: b
    hide_secrets: %[1]s
    egress: {hosts: [api.test]}
    tools: [*fail, {name: ask, static: asked}]
    filters: [approval: {tools: ask, message: "${file:b}: ${args}"}]
` + filtertest.Endpoint

func serveTeams(t *testing.T, hide string) *filtertest.Served {
	return filtertest.Serve(t, nil, fmt.Sprintf(teams, hide), "root", "roots-key", "a", "order", "b", "invoice")
}

func TestWhereAMountsSecretsAreHidden(t *testing.T) {
	t.Parallel()
	const args = ` {"text":"roots-key order invoice"}`
	serveTeams(t, "everywhere").Expect(filtertest.Step{"ann", "call b_fail" + args, "…${file:root} ${file:a} ${file:b}…"})
	s := serveTeams(t, "inside")
	s.Expect(
		filtertest.Step{"ann", "call a_fail" + args, "…${file:root} ${file:a} invoice…"},
		filtertest.Step{"ann", "call a_in_fail" + args, "…${file:root} ${file:a} invoice…"},
		filtertest.Step{"ann", "call b_fail" + args, "…${file:root} order ${file:b}…"},
		filtertest.Step{"ann", "call fail" + args, "…${file:root} order invoice…"},
		filtertest.Step{"ann", "call order", filtertest.Unknown("order")},
	)
	(&filtertest.Rounds{Served: s}).Round("call b_ask"+args, "", "asks: …${file:root} order ${file:b}…")
	if described := s.Sent[len(s.Sent)-1]; !strings.Contains(described, "${file:root} order ${file:b}") {
		t.Errorf("the webhook was sent %s", described)
	}
}

func TestAWorkflowHidesTheSecretsOfAServerThatAnEarlierRoundReached(t *testing.T) {
	t.Parallel()
	client := &filtertest.Rounds{Served: serveTeams(t, "inside")}
	client.Round("call both", "", "asks: …")
	client.Round("call both", "accept", `failed: …{"text":"${file:a}"}…`)
}
