package rule_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/filters/filtertest"
	"github.com/attache-mcp/attache/filters/rule"
	"github.com/attache-mcp/attache/internal/config"
)

func TestMain(m *testing.M) { filtertest.Main(m) }

func TestSelectors(t *testing.T) {
	filtertest.Run(t, map[string]filtertest.Scenario{
		"tools":                             {Filters: []string{`rbac: {tools: ["order*", remind]}`}, Steps: []filtertest.Step{{"ann", "list", "refund fail crm_find crm_notes_read terms broken"}}},
		"kinds":                             {Filters: []string{`rbac: {kinds: [tools, prompts]}`}, Steps: []filtertest.Step{{"ann", "list", "terms order broken"}}},
		"servers, with those they mount":    {Filters: []string{`rbac: {servers: crm}`}, Steps: []filtertest.Step{{"ann", "list", "orders_get orders_list refund fail terms order broken remind"}}},
		"a when without arguments hides":    {Filters: []string{`rbac: {when: "server == 'shop' && principal.sub == 'ann'"}`}, Steps: []filtertest.Step{{"ann", "list", "crm_find crm_notes_read"}, {"bob", "list", filtertest.Everything}}},
		"a when that fails on a list hides": {Filters: []string{`rbac: {when: "principal.claims.level > 5"}`}, Steps: []filtertest.Step{{"ann", "list", filtertest.Everything}, {"bob", "list", ""}}},
		"a when with arguments refuses the call instead": {
			Filters: []string{`rbac: {name: big, tools: refund, when: "mcp.arguments.amount > 10"}`, filtertest.Double},
			Steps: []filtertest.Step{
				{"ann", "list", filtertest.Everything},
				{"ann", `call refund {"amount":5}`, `{"amount":10}`},
				{"ann", `call refund {"amount":6}`, `failed: refused by rbac "big": no rule matches this caller`},
				{"ann", `call refund {}`, `failed: refused by rbac "big": cannot decide: no such key: amount`},
			},
			Sent: []string{`{"amount":10}`},
		},
		"a when that fails refuses in the warn mode too": {
			Filters: []string{`quota: {mode: warn, max: 1, per: 1m, when: "args.amount > 10"}`},
			Steps:   []filtertest.Step{{"ann", "call orders_get", "failed: refused by quota: cannot decide: no such key: amount"}},
		},
	})
}

func TestPrincipals(t *testing.T) {
	t.Parallel()
	for selector, want := range map[string]string{
		`[]`:                             "ann bob anonymous",
		`{sub: ann}`:                     "ann",
		`{sub: an}`:                      "",
		`{sub: "*"}`:                     "ann bob",
		`{sub: [bob, cy]}`:               "bob",
		`{peer: "spiffe://shop/*"}`:      "bob",
		`{scope: "orders:read"}`:         "ann",
		`{role: support}`:                "ann",
		`{role: billing}`:                "bob",
		`{team: "b*"}`:                   "",
		`{level: 3}`:                     "ann",
		`{realm.roles: auditor}`:         "ann",
		`{role: support, team: red}`:     "",
		`[{role: support}, {team: red}]`: "ann bob",
	} {
		s := filtertest.Serve(t, nil, filtertest.ShopWith(`rbac: {principals: `+selector+`}`))
		got := ""
		for who, name := range []string{"ann", "bob", "anonymous"} {
			if s.Do([]string{"ann", "bob", ""}[who], "list") == "" {
				got += " " + name
			}
		}
		if strings.TrimSpace(got) != want {
			t.Errorf("%s selects %q, want %q", selector, got, want)
		}
	}
}

func TestNamesAreCheckedWhereNoUpstreamCanHaveThem(t *testing.T) {
	t.Parallel()
	for name, known := range map[string]bool{
		"refnud": false, "x_*": false, "all_remote": false, "remote_a": false,
		"refund": true, "all_remote_a": true, "al*": true, "*_a": true, "all_found": true,
	} {
		s := filtertest.Compile(t, nil, `
tools: [{name: refund, static: done}]
mounts: [{prefix: all, override: {remote_find: {name: found}}, mounts: [`+filtertest.Remote+`}]}]
filters: [approval: {tools: "`+name+`"}]`)
		if s.Env.Problems.Failed() == known {
			t.Errorf("%s: problems: %s", name, s.Problems())
		}
	}
}

func TestCaseIsCheckedInsideLists(t *testing.T) {
	t.Parallel()
	for _, policy := range []string{
		`cel: "args.lines[0].amount < 9"`,
		`cel: "args.lines.all(l, l.amount < 9)"`,
		`rego_source: "package p\nallow if input.args.lines[0].amount < 9"`,
		`rego_source: "package p\nimport input.args\nallow if args.lines[0].amount < 9"`,
	} {
		filtertest.Serve(t, nil, filtertest.ShopWith("policy: {"+policy+"}")).Expect(
			filtertest.Step{"ann", `call refund {"lines":[{"amount":1,"AMOUNT":99}]}`, "failed: refused by policy: cannot decide…AMOUNT…"},
			filtertest.Step{"ann", `call refund {"lines":[{"amount":1}]}`, `{"lines":[{"amount":1}]}`},
		)
	}
}

func TestAFilterThatHidesKeepsItsOtherStages(t *testing.T) {
	t.Parallel()
	for _, shared := range []rule.Settings{{}, {Mode: config.Text{Value: "warn"}}} {
		s, gated := filtertest.Serve(t, nil, filtertest.Shop), false
		r := &rule.Rule{Env: s.Env, Outline: s.Server.Outline(), Kind: "both", Shared: shared}
		s.Server = compose.Filtered(s.Server, []compose.Filter{r.Filter(rule.Behavior{
			Ops:    rule.Using,
			Hides:  func(*compose.Caller) func(*compose.Component) string { return nil },
			Stages: compose.Stages{Gate: func(context.Context, *compose.Use) error { gated = true; return nil }},
		})})
		s.Expect(filtertest.Step{"ann", "call orders_get", "an order"})
		if !gated {
			t.Errorf("mode %q: the gate did not run", shared.Mode.Value)
		}
	}
}

// desk mounts the shop under t, with a workflow that calls its refund.
const desk = `
mounts:
  - prefix: t
    except: refund
    tools: [{name: close, steps: [{name: pay, tool: {name: refund, arguments: {amount: 60}}}]}]
    mounts: [{file: shop.yaml}]
filters:
  - `

func TestNested(t *testing.T) {
	t.Parallel()
	for filter, want := range map[string]string{
		`policy: {nested: true, tools: t_refund, cel: "args.amount < 50"}`:                                     "failed: …refused by policy…",
		`policy: {nested: false, tools: "t_*", cel: "tool == 't_close'"}`:                                      `{"amount":60}`,
		`approval: {nested: true, tools: t_refund}`:                                                            "failed: …refused by approval…",
		`quota: {nested: true, tools: t_refund, max: 0, per: 1m}`:                                              "failed: …refused by quota…",
		`rbac: {nested: true, rules: [allow: t_close]}`:                                                        "failed: …refused by rbac: this caller may not use t_refund",
		`rbac: {nested: true, rules: [allow: [t_close, t_refund]]}`:                                            `{"amount":60}`,
		`hook: {nested: true, event: after_list, js: "({items: ctx.items.filter(t => t.name == 't_close')})"}`: "failed: …refused by hook…",
		`hook: {nested: true, tools: t_refund, event: before_call, js: "({arguments: {amount: 1}})"}`:          `{"amount":1}`,
	} {
		s := filtertest.Serve(t, nil, desk+filter, "shop.yaml", filtertest.Shop)
		s.Expect(filtertest.Step{"", "call t_close", want})
		if s.Problems() != "" {
			t.Errorf("%s: %s", filter, s.Problems())
		}
	}
}

func TestAWorkflowThatPassesAFilterByIsReported(t *testing.T) {
	t.Parallel()
	for filter, want := range map[string]string{
		`approval: {tools: "t_*"}`:   `…warning: the mounted workflow "t_close" calls "t_refund" without passing this approval…`,
		`approval: {tools: t_close}`: "",
		`flow: {}`:                   "",
	} {
		if got := filtertest.Serve(t, nil, desk+filter, "shop.yaml", filtertest.Shop).Problems(); !filtertest.Matches(got, want) {
			t.Errorf("%s: got %q", filter, got)
		}
	}
}

func TestSelectingByAnnotations(t *testing.T) {
	t.Parallel()
	const tools = `tools: [{name: plain, static: x}, {name: read, static: x, annotations: {readOnlyHint: true}},
  {name: add, static: x, annotations: {destructiveHint: false, openWorldHint: false}}, {name: put, static: x, annotations: {idempotentHint: true}}]`
	for hints, selected := range map[string]string{
		"{destructiveHint: true}":                       "plain put",
		"{readOnlyHint: true}":                          "read",
		"{idempotentHint: true}":                        "read put",
		"{openWorldHint: true, destructiveHint: false}": "read",
	} {
		rest := slices.DeleteFunc(strings.Fields("plain read add put"), func(name string) bool { return strings.Contains(selected, name) })
		for file, want := range map[string]string{
			"mounts: [{" + tools + ", only: {annotations: " + hints + "}}]":     selected,
			"mounts: [{" + tools + ", except: [{annotations: " + hints + "}]}]": strings.Join(rest, " "),
			tools + "\nfilters: [rbac: {annotations: " + hints + "}]":           strings.Join(rest, " "),
		} {
			filtertest.Serve(t, nil, file).Expect(filtertest.Step{"", "list", want})
		}
	}
	corrected := "mounts: [{" + tools + ", only: [{annotations: {readOnlyHint: true}}, add], override: {put: {annotations: {readOnlyHint: true}}}}]"
	filtertest.Serve(t, nil, corrected).Expect(filtertest.Step{"", "list", "read add put"}, filtertest.Step{"", "call plain", filtertest.Unknown("plain")})
}
