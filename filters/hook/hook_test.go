package hook_test

import (
	"slices"
	"testing"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/filters/filtertest"
	"github.com/attache-mcp/attache/internal/rawjson"
)

func TestMain(m *testing.M) { filtertest.Main(m) }

func TestHook(t *testing.T) {
	filtertest.Run(t, map[string]filtertest.Scenario{
		"arguments are replaced, and validated again": {
			Filters: []string{`hook: {event: before_call, js: "({arguments: {amount: ctx.args.as, team: ctx.principal.claims.team}})"}`},
			Steps:   []filtertest.Step{{"ann", `call refund {"as":1}`, `{"amount":1,"team":"blue"}`}, {"ann", `call refund {"as":"text"}`, "failed: …amount…"}},
			Sent:    []string{`{"amount":1,"team":"blue"}`},
		},
		"outside in, then inside out, with assigns throughout": {
			Filters: []string{
				`hook: {event: before_request, js: "({assigns: {trail: ctx.method}})"}`,
				`hook: {event: after_call, js: "({result: {content: [{type: 'text', text: ctx.assigns.trail + ' ' + ctx.result.content[0].text}]}})"}`,
				`hook: {event: before_call, lua: "return {assigns = {trail = ctx.assigns.trail .. ' ' .. ctx.server}}"}`,
				`hook: {event: after_call, js: "({assigns: {trail: ctx.assigns.trail + ' ' + ctx.name}})"}`,
			},
			Steps: []filtertest.Step{{"ann", "call crm_find", "tools/call crm crm_find a customer"}},
		},
		"reads and gets": {
			Filters: []string{
				`hook: {event: before_read, js: "({deny: ctx.uri == 'order://13' && 'unlucky'})"}`,
				`hook: {event: after_read, lua: "ctx.result.contents[1].text = ctx.name return {result = ctx.result}"}`,
				`hook: {event: before_get, js: "({arguments: {who: ctx.principal.sub}})"}`,
				`hook: {event: after_get, js: "ctx.args.who == 'bob' ? {deny: {kind: 'not_found'}} : null"}`,
			},
			Steps: []filtertest.Step{
				{"ann", "read order://13", "-32600: refused by hook: unlucky"}, {"ann", "read order://7", "order"},
				{"ann", "get remind", "Remind ann."}, {"bob", "get remind", "-32602: unknown prompt…"}, {"ann", "call orders_get", "an order"},
			},
		},
		"each kind of deny": {
			Filters: []string{`hook: {event: before_call, js: ctx.args}`},
			Steps: []filtertest.Step{
				{"ann", `call refund {"deny":"no"}`, "failed: refused by hook: no"},
				{"ann", `call refund {"deny":{"kind":"not_found"}}`, filtertest.Unknown("refund")},
				{"ann", `call refund {"deny":{"kind":"error","message":"closed"}}`, "-32600: closed"},
				{"ann", `call refund {"deny":{"kind":"teapot"}}`, "…cannot decide: the hook's deny must be…"},
				{"ann", `call refund {"deny":{"kind":"forbidden","scopes":["a\"b"]}}`, "…cannot decide…"},
				{"ann", `call refund {"denny":true}`, `…cannot return "denny": expected any of arguments, assigns, deny`},
				{"ann", `call refund {"arguments":[]}`, "…arguments must be an object"},
			},
			Sent: []string{},
		},
		"the warn mode passes a deny but not a crash": {
			Filters: []string{
				`hook: {event: before_request, mode: warn, principals: {sub: bob}, js: "({deny: 'not bob'})"}`,
				`hook: {event: before_call, mode: warn, js: "({deny: ctx.args.a.b})"}`,
			},
			Steps:    []filtertest.Step{{"bob", `call orders_get {"a":{"b":"no"}}`, "an order"}, {"ann", "call orders_get", "failed: refused by hook: cannot decide…"}},
			Warnings: []string{"hook: not bob", "hook: no"},
		},
		"before_request": {
			Filters: []string{`hook: {event: before_request, when: "principal.sub != 'ann'", js: "({deny: 'closed'})"}`},
			Steps:   []filtertest.Step{{"bob", "call orders_get", "-32600: closed"}, {"ann", "call orders_get", "an order"}},
		},
		"a result must stay one": {
			Filters: []string{`hook: {event: after_call, js: "({result: {id: 1}})"}`},
			Steps:   []filtertest.Step{{"ann", "call orders_get", `…a whole MCP result, with a list under "content"`}},
		},
		"after_list judges a call by the whole list": {
			Filters: []string{`hook: {event: after_list, kinds: tools, servers: shop, when: "server == 'shop'", js: "({items: ctx.items.slice(0, 2).reverse()})"}`},
			Steps: []filtertest.Step{
				{"ann", "list", "orders_list orders_get crm_find crm_notes_read terms order broken remind"},
				{"ann", "call orders_list", "orders"}, {"ann", "call refund", filtertest.Unknown("refund")},
			},
		},
		"after_list in Lua may keep nothing": {
			Filters: []string{`hook: {event: after_list, lua: "return {items = {}}"}`},
			Steps:   []filtertest.Step{{"ann", "list", ""}, {"ann", "read order://7", "-32602…"}},
		},
		"after_list cannot add": {
			Filters: []string{`hook: {event: after_list, js: "({items: [{name: 'made_up'}]})"}`},
			Steps:   []filtertest.Step{{"ann", "list", "error: …not one that it was given…"}, {"ann", "call orders_get", "failed: …not one that it was given…"}},
		},
		"after_list in the warn mode": {
			Filters: []string{`hook: {event: after_list, mode: warn, js: "({items: []})"}`},
			Steps:   []filtertest.Step{{"ann", "list", filtertest.Everything}, {"ann", "call orders_get", "an order"}},
		},
	})
}

func TestHookAsksForScopesAndRewords(t *testing.T) {
	t.Parallel()
	s := filtertest.Serve(t, nil, filtertest.ShopWith(
		`hook: {event: before_call, js: "({deny: {kind: 'forbidden', scopes: ['orders:write']}})"}`,
		`hook: {event: after_list, js: "({items: ctx.items.map(item => ({...item, title: ctx.method}))})"}`))
	if got := s.Invoke(s.Request("ann", "call refund")).Refusal; got.Kind != compose.Forbidden || !slices.Equal(got.Scopes, []string{"orders:write"}) {
		t.Errorf("refusal = %+v", got)
	}
	listing, err := s.List(t.Context(), s.NewCall(filtertest.Caller("ann")), compose.Prompt)
	if err != nil || rawjson.Text(listing.Components[0].Def, "title") != "prompts/list" {
		t.Errorf("listing = %+v, %v", listing, err)
	}
}

func TestACallerCannotShadowWhatAHookWrites(t *testing.T) {
	t.Parallel()
	s := filtertest.Serve(t, nil, filtertest.ShopWith(`hook: {event: before_call, js: "({arguments: {...ctx.args, team: ctx.principal.claims.team}})"}`))
	s.Expect(
		filtertest.Step{"ann", `call refund {"team":"blue","TEAM":"red"}`, "failed: refused by hook…differ only in case"},
		filtertest.Step{"ann", `call refund {"Team":"red"}`, "failed: refused by hook…differ only in case"},
		filtertest.Step{"ann", `call refund {"team":"red"}`, `{"team":"blue"}`},
	)
}
