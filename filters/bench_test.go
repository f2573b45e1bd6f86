package filters_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/audit"
	"github.com/attache-mcp/attache/filters/filtertest"
)

// BenchmarkCall is a static tool's call, so the difference from "bare" is what the filters cost.
func BenchmarkCall(b *testing.B) {
	const rbac, quota = `rbac: {rules: [{principals: {role: admin}, allow: "*"}, {principals: {role: support}, allow: "orders_*"}]}`, `quota: {max: 1000000000, per: 1ms}`
	const cel = `policy: {cel: "args.amount <= 100"}`
	for _, bench := range []struct{ name, file string }{
		{"bare", filtertest.Shop + filtertest.Endpoint},
		{"rbac+quota+cel+audit", strings.Replace(filtertest.ShopWith(rbac, quota, cel), "endpoint:", "endpoint:\n  audit: {file: audit.ndjson}", 1)},
		{"rego", filtertest.ShopWith(`policy: {rego_source: "package p\nallow if input.args.amount <= 100"}`)},
		{"content", filtertest.ShopWith(`content: {secrets: redact, pii: redact}`)},
		{"flow", filtertest.ShopWith(`flow: {trusted_servers: [shop, crm], sensitive_servers: crm, outbound_tools: refund}`)},
		{"hook", filtertest.ShopWith(`hook: {event: before_call, js: "null"}`)},
	} {
		b.Run(bench.name, func(b *testing.B) {
			s := filtertest.Serve(b, nil, bench.file)
			audit.Attach(s.Env, s.Snapshot)
			b.ReportAllocs()
			for b.Loop() {
				if reply := s.Invoke(s.Request("ann", `call orders_get {"id":"A-1042","amount":40}`)); reply.Outcome != compose.OutcomeOK {
					b.Fatal(filtertest.Describe(reply))
				}
			}
		})
	}
}

func BenchmarkListOf500(b *testing.B) {
	file := filtertest.Endpoint + `filters: [{rbac: {rules: [{principals: {role: support}, allow: ["*_1*", "*_2*", "*_3*", "tool_4*"], deny: "*7"}]}}]` + "\ntools:\n"
	for i := range 500 {
		file += fmt.Sprintf("  - {name: tool_%d, static: x}\n", i)
	}
	s, ann := filtertest.Serve(b, nil, file), filtertest.Caller("ann")
	b.ReportAllocs()
	for b.Loop() {
		if _, err := s.List(b.Context(), s.NewCall(ann), compose.Tool); err != nil {
			b.Fatal(err)
		}
	}
}
