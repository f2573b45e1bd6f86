package rbac_test

import (
	"testing"

	"github.com/attache-mcp/attache/filters/filtertest"
)

func TestMain(m *testing.M) { filtertest.Main(m) }

func TestRBAC(t *testing.T) {
	filtertest.Run(t, map[string]filtertest.Scenario{
		"the first rule that matches decides": {
			Filters: []string{`rbac: {rules: [{principals: {role: support}, allow: ["orders_*", terms]}, {principals: [{role: admin}, {team: blue}], allow: "*", deny: "crm_*"}]}`},
			Steps: []filtertest.Step{
				{"ann", "list", "orders_get orders_list terms"},
				{"ann", "call orders_get", "an order"},
				{"ann", "call refund", filtertest.Unknown("refund")},
				{"ann", "read doc://terms", "the terms"},
				{"ann", "read order://7", "-32602: unknown resource…"},
				{"ann", "get remind", "-32602: unknown prompt…"},
				{"bob", "list", "orders_get orders_list refund fail terms order broken remind"},
				{"bob", "call crm_find", filtertest.Unknown("crm_find")},
				{"cy", "list", ""},
			},
			Sent: []string{},
		},
		"default allow is for callers whom no rule matches": {
			Filters: []string{`rbac: {default: allow, rules: [{principals: {sub: ann}, allow: []}]}`},
			Steps:   []filtertest.Step{{"ann", "list", ""}, {"bob", "list", filtertest.Everything}},
		},
		"under combine all, allows add up and denies take away": {
			Filters: []string{`rbac: {combine: all, rules: [{principals: {role: support}, allow: "orders_*"}, {principals: {sub: ann}, allow: [terms, refund], deny: orders_list}, {deny: refund}, {principals: {sub: bob}, allow: [refund, fail]}]}`},
			Steps: []filtertest.Step{
				{"ann", "list", "orders_get terms"},
				{"ann", "call orders_list", filtertest.Unknown("orders_list")},
				{"bob", "list", "fail"},
				{"cy", "list", ""},
			},
		},
		"a rule that only denies leaves the rest to the default": {
			Filters: []string{`rbac: {combine: all, default: allow, rules: [{principals: {sub: ann}, deny: orders_list}]}`},
			Steps:   []filtertest.Step{{"ann", "call orders_get", "an order"}, {"ann", "call orders_list", filtertest.Unknown("orders_list")}, {"bob", "list", filtertest.Everything}},
		},
		"warn hides nothing": {
			Filters:  []string{`rbac: {mode: warn, rules: [{allow: orders_get}]}`},
			Steps:    []filtertest.Step{{"ann", "list", filtertest.Everything}, {"ann", "call orders_get", "an order"}, {"ann", "call orders_list", "orders"}},
			Warnings: []string{"rbac: rule 1 does not allow it"},
		},
	})
}

func TestAGlobForToolsGrantsNoURIThatTheCallerWrites(t *testing.T) {
	t.Parallel()
	for _, file := range []string{
		`mounts: [` + filtertest.Remote + `, only: ["*_get", "doc://open/*"]}]`,
		`mounts: [` + filtertest.Remote + `, filters: [rbac: {rules: [allow: ["*_get", "doc://open/*"]]}]}]`,
	} {
		filtertest.Serve(t, nil, file).Expect(
			filtertest.Step{"", "read doc://remote/closed#_get", "-32602: unknown resource…"},
			filtertest.Step{"", "read doc://remote/open/1", "read"},
		)
	}
}
