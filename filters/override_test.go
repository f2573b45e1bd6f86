package filters_test

import (
	"bytes"
	"testing"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/filters/filtertest"
)

const overridden = `
  tools:
    - {name: get, output_schema: {type: object}, static: {id: 7, note: private}}
    - {name: get-text, static: plain}
    - {name: other, static: {id: 8}}
    - {name: fail, result: raw, static: {isError: true, content: [{type: text, text: broken}]}}
    - {name: inside, steps: [{name: one, tool: {name: get, arguments: {}}}]}
  filters: [policy: {tools: get, event: after_call, cel: "result.structuredContent.note == 'private'"}]
`

func TestOverrideResponse(t *testing.T) {
	t.Parallel()
	s := filtertest.Serve(t, nil, filtertest.Endpoint+`
filters: [content: {pii: redact}]
mounts:
- prefix: crm
  override:
    get: {name: order, response: {template: {id: "${response.body.id}", again: "${steps.get.body.id}", by: "${principal.sub}@example.com", n: "${?args.n}"}}}
    get-text: {response: {js: "ctx.response.body.toUpperCase() + ctx.steps['get-text'].body"}}
    other: {response: {template: "${response.body.missing}"}}
    fail: {response: {lua: "return 1"}}`+overridden)
	s.Expect(
		filtertest.Step{"ann", `call crm_order {"n":1}`, `{"id":7,"again":7,"by":"[…]","n":1}`},
		filtertest.Step{"ann", "call crm_get-text", "PLAINplain"},
		filtertest.Step{"ann", "call crm_other", "failed: the call succeeded, but override.response could not shape its result…"},
		filtertest.Step{"ann", "call crm_fail", "failed: broken"},
		filtertest.Step{"ann", "call crm_inside", `{"id":7,"note":"private"}`},
	)
	listed, result := s.Server.Outline().Declared[compose.Tool][0].Def, s.Invoke(s.Request("ann", "call crm_order")).Result.Members.JSON()
	if bytes.Contains(listed, []byte("outputSchema")) || bytes.Contains(result, []byte("private")) {
		t.Errorf("listed %s, and gave %s", listed, result)
	}

	for response, want := range map[string]string{
		`{}`:                               "…response needs…",
		`{template: "${response.status}"}`: `…"status" is not a key of response…`,
		`{js: "("}`:                        "…bad js script…",
	} {
		if got := filtertest.Compile(t, nil, "mounts:\n- override: {get: {response: "+response+"}}\n  name: crm"+overridden).Problems(); !filtertest.Matches(got, want) {
			t.Errorf("%s\n got %s\nwant %s", response, got, want)
		}
	}
}
