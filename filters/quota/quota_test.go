package quota_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/attache-mcp/attache/filters/filtertest"
	"github.com/attache-mcp/attache/internal/state"
)

func TestMain(m *testing.M) { filtertest.Main(m) }

const spent = "failed: refused by quota…"

func TestQuota(t *testing.T) {
	filtertest.Run(t, map[string]filtertest.Scenario{
		"a window for each caller and component": {
			Filters: []string{`quota: {max: 1, per: 1h}`},
			Steps: []filtertest.Step{
				{"ann", "call orders_get", "an order"},
				{"ann", "call orders_get", "failed: refused by quota: the limit of 1 per 1h is reached; retry in …"},
				{"ann", "call orders_list", "orders"},
				{"bob", "call orders_get", "an order"},
				{"ann", "read order://1", "order 1"},
				{"ann", "read order://2", "-32600: refused by quota…"},
				{"/one", "call orders_get", "an order"},
				{"/two", "call orders_get", spent},
			},
		},
		"the first rule that matches decides": {
			Filters: []string{`quota: {max: 0, per: 1h, rules: [{principals: {role: admin}, max: 2, per: 1h}, {tools: orders_get, max: 1, per: 1h}]}`},
			Steps: []filtertest.Step{
				{"bob", "call orders_get", "an order"}, {"bob", "call orders_get", "an order"}, {"bob", "call orders_get", spent},
				{"ann", "call orders_get", "an order"}, {"ann", "call orders_get", spent}, {"ann", "call orders_list", spent},
			},
		},
		"no refusal is counted": {
			Filters: []string{
				`quota: {max: 2, per: 1h}`,
				`quota: {name: big, max: 1, per: 1h, when: "args.amount > 5"}`,
				`policy: {cel: "args.amount < 100"}`,
				`approval: {when: "args.amount == 1"}`,
			},
			Steps: []filtertest.Step{
				{"ann", `call refund {"amount":"x"}`, "failed: …amount…"},
				{"ann", `call refund {"amount":100}`, "failed: refused by policy…"},
				{"ann", `call refund {"amount":1}`, "failed: refused by approval…"},
				{"ann", `call refund {"amount":6}`, `{"amount":6}`},
				{"ann", `call refund {"amount":7}`, `failed: refused by quota "big"…`},
				{"ann", `call refund {"amount":2}`, `{"amount":2}`},
				{"ann", `call refund {"amount":3}`, "failed: refused by quota: …"},
			},
		},
		"a call that fails is counted": {
			Filters: []string{`quota: {max: 1, per: 1h}`},
			Steps:   []filtertest.Step{{"ann", "call fail", "failed: …500…"}, {"ann", "call fail", spent}},
		},
		"two alike count apart": {
			Filters: []string{`quota: {max: 2, per: 1h}`, `quota: {max: 2, per: 1h}`},
			Steps:   []filtertest.Step{{"ann", "call orders_get", "an order"}, {"ann", "call orders_get", "an order"}, {"ann", "call orders_get", spent}},
		},
		"when sees the arguments that are sent": {
			Filters: []string{`quota: {max: 0, per: 1h, when: "args.amount > 10"}`, filtertest.Double},
			Steps:   []filtertest.Step{{"ann", `call refund {"amount":5}`, `{"amount":10}`}, {"ann", `call refund {"amount":6}`, spent}},
		},
		"warn": {
			Filters:  []string{`quota: {max: 1, per: 1h, mode: warn}`},
			Steps:    []filtertest.Step{{"ann", "call orders_get", "an order"}, {"ann", "call orders_get", "an order"}},
			Warnings: []string{"quota: the limit of 1 per 1h is reached…"},
		},
	})
}

func TestQuotaSlidesAndOutlivesAReload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := state.NewMemory()
		filtertest.Serve(t, store, filtertest.ShopWith(`quota: {max: 1, per: 1m}`)).Expect(filtertest.Step{"ann", "call orders_get", "an order"})
		time.Sleep(40 * time.Second)
		s := filtertest.Serve(t, store, filtertest.ShopWith(`quota: {tools: refund, max: 9, per: 1m}`, `quota: {max: 2, per: 1m}`))
		s.Expect(filtertest.Step{"ann", "call orders_get", "an order"}, filtertest.Step{"ann", "call orders_get", "…retry in 20s"})
		time.Sleep(20 * time.Second)
		s.Expect(filtertest.Step{"ann", "call orders_get", "an order"}, filtertest.Step{"ann", "call orders_get", "…retry in 40s"})
	})
}

type downStore struct{ state.Store }

func (downStore) Spend(context.Context, string, int, time.Duration) (time.Duration, error) {
	return 0, state.ErrUnavailable
}

func (downStore) Touch(context.Context, string, time.Duration) (bool, error) {
	return false, state.ErrUnavailable
}

func TestOnlyCallsThatNeedTheStoreFailWithIt(t *testing.T) {
	t.Parallel()
	s := filtertest.Serve(t, downStore{}, filtertest.ShopWith(
		`quota: {mode: warn, tools: orders_get, max: 1, per: 1m}`,
		`flow: {mode: warn, rule: taint_and_outbound, trusted_servers: shop, outbound_tools: refund}`))
	s.Expect(
		filtertest.Step{"ann", "call orders_get", "failed: refused by quota: cannot decide: shared state is unavailable"},
		filtertest.Step{"ann", "call refund", "failed: refused by flow: cannot decide…"},
		filtertest.Step{"ann", "call crm_find", "failed: refused by flow: cannot decide…"},
		filtertest.Step{"ann", "call orders_list", "orders"},
	)
}
