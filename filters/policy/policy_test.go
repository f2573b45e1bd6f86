package policy_test

import (
	"strings"
	"testing"

	"github.com/attache-mcp/attache/filters/filtertest"
)

func TestMain(m *testing.M) { filtertest.Main(m) }

func TestPolicy(t *testing.T) {
	filtertest.Run(t, map[string]filtertest.Scenario{
		"true passes, and an error refuses": {
			Filters: []string{`policy: {name: small, tools: refund, cel: "args.amount <= 100"}`},
			Steps: []filtertest.Step{
				{"ann", `call refund {"amount":100}`, `{"amount":100}`},
				{"ann", `call refund {"amount":100.5}`, `failed: refused by policy "small": the call is not allowed`},
				{"ann", `call refund {}`, `failed: refused by policy "small": cannot decide: no such key: amount`},
				{"ann", "call orders_get", "an order"},
			},
			Sent: []string{`{"amount":100}`},
		},
		"warn passes a violation but not an error": {
			Filters:  []string{`policy: {mode: warn, cel: "args.amount <= 100", message: "${args.amount} is a lot"}`},
			Steps:    []filtertest.Step{{"ann", `call refund {"amount":101}`, `{"amount":101}`}, {"ann", `call refund {}`, "…cannot decide…"}},
			Warnings: []string{"policy: 101 is a lot"},
		},
		"rewritten arguments are judged again": {
			Filters: []string{`policy: {cel: "args.amount <= 100"}`, filtertest.Double},
			Steps:   []filtertest.Step{{"ann", `call refund {"amount":50}`, `{"amount":100}`}, {"ann", `call refund {"amount":51}`, "failed: refused by policy…"}},
			Sent:    []string{`{"amount":100}`},
		},
		"even where when was false at first": {
			Filters: []string{`policy: {when: "args.amount > 100", cel: "principal.sub == 'bob'"}`, filtertest.Double},
			Steps:   []filtertest.Step{{"ann", `call refund {"amount":51}`, "failed: refused by policy…"}, {"bob", `call refund {"amount":51}`, `{"amount":102}`}},
		},
		"after the call it sees the result and what was sent": {
			Filters: []string{`policy: {event: after_call, when: "!has(result.isError)", cel: "args.amount == 2 && mcp.result.content[0].text.contains('2')"}`, filtertest.Double},
			Steps: []filtertest.Step{
				{"ann", `call refund {"amount":1}`, `{"amount":2}`},
				{"ann", `call refund {"amount":2}`, "failed: refused by policy: the result is not allowed\nThe call was made and only its result is withheld, so perhaps written: refund"},
				{"ann", "call fail", "failed: …500…"},
			},
		},
		"an argument cannot hide behind its case": {
			Filters: []string{
				`policy: {tools: refund, cel: "!has(args.amount) || args.amount <= 100"}`,
				`policy: {tools: fail, rego_source: "package p\nallow if every line in input.mcp.arguments.lines { line.amount <= 100 }"}`,
			},
			Steps: []filtertest.Step{
				{"ann", `call refund {"amount":1,"AMOUNT":900}`, `…the argument "AMOUNT" must be spelled "amount"`},
				{"ann", `call refund {"Amount":900}`, `…did you mean "amount"?`},
				{"ann", `call fail {"lines":[{"amount":1,"Amount":900}]}`, `…"amount" and "Amount" differ only in case`},
				{"ann", `call refund {"id":1,"ID":2}`, `{"id":1,"ID":2}`},
			},
			Sent: []string{`{"id":1,"ID":2}`},
		},
		"it covers only tools": {
			Filters: []string{`policy: {cel: "false"}`},
			Steps:   []filtertest.Step{{"ann", "read doc://terms", "the terms"}, {"ann", `get remind {"who":"Bo"}`, "Remind Bo."}},
		},
		"rego": {
			Filters: []string{`policy: {tools: refund, rego: refunds.rego}`},
			Beside: []string{"refunds.rego", "\ufeffpackage shop.refunds\r\n" + `
allow if input.args.amount <= 100
allow if "admin" in input.principal.claims.roles
allow if { input.mcp.arguments.amount == 9007199254740993; input.mcp.session.integrity == "trusted"; input.tool == "refund" }`},
			Steps: []filtertest.Step{
				{"ann", `call refund {"amount":100}`, `{"amount":100}`},
				{"ann", `call refund {"amount":101}`, "failed: refused by policy: the call is not allowed"},
				{"bob", `call refund {"amount":101}`, `{"amount":101}`},
				{"ann", `call refund {"amount":9007199254740993}`, `{"amount":9007199254740993}`},
				{"ann", `call refund {"amount":9007199254740992}`, "failed: refused by policy…"},
			},
		},
		"rego that takes its input whole": {
			Filters: []string{`policy: {event: after_call, rego_source: "package p\nall := input\nallow if all.result.content[0].text == \"orders\""}`},
			Steps:   []filtertest.Step{{"ann", "call orders_list", "orders"}, {"ann", "call orders_get", "…the result is not allowed"}},
		},
		"rego that fails refuses in either mode": {
			Filters: []string{
				`policy: {mode: warn, tools: refund, rego_source: "package p\nallow if 1 / input.args.amount > 0"}`,
				`policy: {mode: warn, tools: orders_get, rego_source: "package p\nallow := 1"}`,
			},
			Steps: []filtertest.Step{{"ann", `call refund {"amount":0}`, "…cannot decide: div: divide by zero"}, {"ann", "call orders_get", "…allow is neither true nor false"}},
		},
	})
}

func TestRegoStopsAtItsDeadline(t *testing.T) {
	t.Parallel()
	file := filtertest.ShopWith(`policy: {rego_source: "package p\nn := numbers.range(1, 3000)\nallow if { some a in n; some b in n; some c in n; a + b + c < 0 }"}`)
	filtertest.Serve(t, nil, strings.Replace(file, "10s", "20ms", 1)).Expect(filtertest.Step{"ann", "call orders_get", "…past the limit script_time (20ms)"})
}

func TestPolicyJudgesAnOverride(t *testing.T) {
	t.Parallel()
	filtertest.Serve(t, nil, `
mounts: [{file: shop.yaml, override: {refund: {arguments: {amount: 500}}}}]
filters: [{policy: {tools: refund, cel: "args.amount <= 100"}}]`, "shop.yaml", filtertest.Shop,
	).Expect(filtertest.Step{"", `call refund {"amount":1}`, "failed: refused by policy…"})
}
