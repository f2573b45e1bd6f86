package flow_test

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/attache-mcp/attache/filters/filtertest"
	"github.com/attache-mcp/attache/internal/state"
)

func TestMain(m *testing.M) { filtertest.Main(m) }

const (
	// In the shop, crm is sensitive, notes is untrusted too, and refund sends data out.
	twoOfThree = `flow: {trusted_servers: [shop, crm], sensitive_servers: crm, outbound_tools: refund}`
	stopped    = "failed: refused by flow…"
)

func TestFlow(t *testing.T) {
	filtertest.Run(t, map[string]filtertest.Scenario{
		"two of three": {
			Filters: []string{twoOfThree},
			Steps: []filtertest.Step{
				{"ann", "call crm_find", "a customer"}, {"ann", "call refund", "{}"},
				{"ann/other", "call crm_notes_read", "a note"}, {"ann", "call refund", "failed: refused by flow: two_of_three…"},
				{"ann", "call orders_get", "an order"}, {"bob", "call refund", "{}"},
			},
		},
		"a failure or a read taints, and a refusal does not": {
			Filters: []string{`flow: {rule: taint_and_outbound, trusted_servers: crm, outbound_tools: crm_find}`, `approval: {tools: refund}`},
			Steps: []filtertest.Step{
				{"ann", "call refund", "failed: refused by approval…"}, {"ann", "call crm_find", "a customer"},
				{"ann", "call fail", "failed: …"}, {"ann", "call crm_find", stopped},
				{"bob", "read broken://x", "-32603: …"}, {"bob", "call crm_find", stopped},
			},
		},
		"per session, as anonymous callers always are": {
			Filters: []string{`flow: {per: session, sensitive_tools: crm_find, outbound_tools: refund}`},
			Steps: []filtertest.Step{
				{"ann/1", "call crm_find", "a customer"}, {"ann/1", "call refund", stopped}, {"ann/2", "call refund", "{}"},
				{"/1", "call refund", "{}"}, {"/1", "call crm_find", "a customer"}, {"/1", "call refund", stopped}, {"/2", "call refund", "{}"},
			},
		},
		"taint_reads off": {
			Filters: []string{`flow: {taint_reads: false, sensitive_servers: crm, outbound_tools: refund}`},
			Steps:   []filtertest.Step{{"ann", "call crm_find", "a customer"}, {"ann", "call refund", "{}"}},
		},
		"warn": {
			Filters:  []string{`flow: {mode: warn, sensitive_servers: crm, outbound_tools: refund}`},
			Steps:    []filtertest.Step{{"ann", "call crm_find", "a customer"}, {"ann", "call refund", "{}"}},
			Warnings: []string{"flow: two_of_three…"},
		},
		"a policy reads the labels": {
			Filters: []string{`policy: {tools: orders_get, cel: "!mcp.session.sensitive_touched"}`, twoOfThree},
			Steps:   []filtertest.Step{{"ann", "call orders_get", "an order"}, {"ann", "call crm_find", "a customer"}, {"ann", "call orders_get", "failed: refused by policy…"}},
		},
	})
}

func TestFlowSeesTheStepsOfAMountedWorkflow(t *testing.T) {
	t.Parallel()
	s := filtertest.Serve(t, nil, `
filters: [{flow: {trusted_servers: desk, sensitive_servers: crm, outbound_tools: desk_refund}}]
mounts:
  - prefix: desk
    tools:
      - name: relay
        steps: [{name: find, tool: {name: crm_find}}, {name: send, tool: {name: refund}}]
    mounts: [{file: shop.yaml}]`, "shop.yaml", filtertest.Shop)
	s.Expect(filtertest.Step{"", "call desk_relay", "failed: …send…refused by flow…"})
	if len(s.Sent) > 0 {
		t.Errorf("sent %q", s.Sent)
	}
}

func TestAWorkflowCannotSendWhatItsOwnStepFetched(t *testing.T) {
	t.Parallel()
	s := filtertest.Serve(t, nil, `
filters: [{flow: {rule: taint_and_outbound, trusted_servers: shop, outbound_tools: refund}}]
egress: {hosts: [web.test]}
tools:
  - name: relay
    steps:
      - {name: fetch, http: {method: POST, url: "https://web.test", body: {page: 1}}}
      - {name: send, tool: {name: refund, arguments: "${steps.fetch.body}"}}
mounts: [{file: shop.yaml}]`, "shop.yaml", filtertest.Shop)
	s.Expect(filtertest.Step{"", "call relay", "failed: …send…refused by flow…"})
	if len(s.Sent) != 1 {
		t.Errorf("sent %q, want only the fetch", s.Sent)
	}
}

func TestLabelsCountAgainstTheirCallersShareOfTheStore(t *testing.T) {
	store, value := state.NewMemory(), make([]byte, 1<<20)
	own := state.OwnedBy(store, filtertest.Caller("ann").ID())
	for i, full := 0, false; !full; i++ {
		full = own.Set(t.Context(), fmt.Sprint(i), value, time.Hour) != nil
	}
	filtertest.Serve(t, store, filtertest.ShopWith(`flow: {per: session, sensitive_tools: crm_find, outbound_tools: refund}`)).Expect(
		filtertest.Step{"ann/1", "call crm_find", stopped}, filtertest.Step{"bob/1", "call crm_find", "a customer"})
}

func TestLabelsLapseOnlyWithoutCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := filtertest.Serve(t, nil, filtertest.ShopWith(twoOfThree))
		s.Expect(filtertest.Step{"ann", "call crm_notes_read", "a note"})
		time.Sleep(29 * time.Minute)
		s.Expect(filtertest.Step{"ann", "call orders_get", "an order"})
		time.Sleep(29 * time.Minute)
		s.Expect(filtertest.Step{"ann", "call refund", stopped})
		time.Sleep(30 * time.Minute)
		s.Expect(filtertest.Step{"ann", "call refund", "{}"})
	})
}

func TestConcurrentCallsKeepBothLabels(t *testing.T) {
	t.Parallel()
	s := filtertest.Serve(t, nil, filtertest.ShopWith(`flow: {trusted_servers: [shop, crm], sensitive_tools: crm_find, outbound_tools: refund}`))
	for i := range 200 {
		who := fmt.Sprint("caller", i)
		var calls sync.WaitGroup
		for _, tool := range []string{"crm_find", "crm_notes_read", "orders_get"} {
			calls.Go(func() { s.Do(who, "call "+tool) })
		}
		calls.Wait()
		s.Expect(filtertest.Step{who, "call refund", stopped})
	}
}

func TestAnUpstreamsQuestionTaintsButDoesNotStopItsOwnCall(t *testing.T) {
	t.Parallel()
	c := &filtertest.Rounds{Served: filtertest.Serve(t, nil, "mounts: ["+filtertest.Remote+`}]
filters: [flow: {rule: taint_and_outbound, outbound_tools: "remote_*"}]`)}
	c.Round("call remote_chat", "", "asks: bo@example.com")
	c.Expect(filtertest.Step{"ann", "call remote_other", stopped})
	c.Round("call remote_chat", "accept", `{"action":"accept"}`)
}
