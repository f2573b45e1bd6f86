package filters_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/audit"
)

// BenchmarkCall is a static tool's call, so the difference from "bare" is what the filters cost.
func BenchmarkCall(b *testing.B) {
	const rbac, quota = `rbac: {rules: [{principals: {role: admin}, allow: "*"}, {principals: {role: support}, allow: "orders_*"}]}`, `quota: {max: 1000000000, per: 1ms}`
	const cel = `policy: {cel: "args.amount <= 100"}`
	for _, bench := range []struct{ name, file string }{
		{"bare", shop + endpoint},
		{"rbac+quota+cel+audit", strings.Replace(shopWith(rbac, quota, cel), "endpoint:", "endpoint:\n  audit: {file: audit.ndjson}", 1)},
		{"rego", shopWith(`policy: {rego_source: "package p\nallow if input.args.amount <= 100"}`)},
		{"content", shopWith(`content: {secrets: redact, pii: redact}`)},
		{"flow", shopWith(twoOfThree)},
		{"hook", shopWith(`hook: {event: before_call, js: "null"}`)},
	} {
		b.Run(bench.name, func(b *testing.B) {
			s := serve(b, nil, bench.file)
			s.Audit = audit.Open(s.env)
			b.ReportAllocs()
			for b.Loop() {
				if reply := s.invoke(s.request("ann", `call orders_get {"id":"A-1042","amount":40}`)); reply.Outcome != compose.OutcomeOK {
					b.Fatal(describe(reply))
				}
			}
		})
	}
}

func BenchmarkListOf500(b *testing.B) {
	file := endpoint + `filters: [{rbac: {rules: [{principals: {role: support}, allow: ["*_1*", "*_2*", "*_3*", "tool_4*"], deny: "*7"}]}}]` + "\ntools:\n"
	for i := range 500 {
		file += fmt.Sprintf("  - {name: tool_%d, static: x}\n", i)
	}
	s, ann := serve(b, nil, file), caller("ann")
	b.ReportAllocs()
	for b.Loop() {
		if _, err := s.List(b.Context(), s.NewCall(ann), compose.Tool); err != nil {
			b.Fatal(err)
		}
	}
}
