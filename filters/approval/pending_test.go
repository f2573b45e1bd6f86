package approval_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/approvals"
	"github.com/attache-mcp/attache/filters/filtertest"
	"github.com/attache-mcp/attache/internal/state"
)

const (
	byAdmin = `approval: {tools: refund, when: "args.amount > 50", by: [{role: admin}]}`
	waits   = "failed: refused by approval: The call of refund needs someone else's approval…/attache/approvals/…"

	workflows = `
egress: {hosts: [api.test]}
tools:
  - {name: each, steps: [{name: s, for_each: "${args.all}", tool: {name: refund, arguments: {amount: "${item}"}}}]}
  - {name: in_turn, steps: [{name: s, for_each: "${args.all}", concurrency: 1, tool: {name: refund, arguments: {amount: "${item}"}}}]}
  - name: chain
    steps:
      - {name: a, http: {method: POST, url: "https://api.test/echo", body: {first: true}}}
      - {name: b, depends_on: [a], tool: {name: refund, arguments: {amount: 60, key: "${call.id}"}}}
      - {name: c, depends_on: [b], tool: {name: refund, arguments: {amount: 70}}}
mounts: [{file: shop.yaml}]
`
)

var approvalID = regexp.MustCompile(`/attache/approvals/([\w-]+)`)

// desk is a served file with its pending approvals.
type desk struct {
	*filtertest.Served
	store *approvals.Store
}

func serve(t *testing.T, shared state.Store, text string, beside ...string) desk {
	s := filtertest.Serve(t, shared, text, beside...)
	return desk{s, approvals.NewStore(s.Env.Store, s.Endpoint)}
}

func serveWorkflows(t *testing.T, filters ...string) desk {
	return serve(t, nil, workflows+filtertest.Endpoint+"filters:\n  - "+strings.Join(filters, "\n  - "), "shop.yaml", filtertest.Shop)
}

func (d desk) pending() []*approvals.Approval {
	pending, err := d.store.Pending(d.T.Context(), func(*approvals.Approval) bool { return true })
	if err != nil {
		d.T.Fatal(err)
	}
	return pending
}

// decide has bob decide the one approval that must be pending, and returns it as it was.
func (d desk) decide(status approvals.Status, reason string) *approvals.Approval {
	d.T.Helper()
	pending := d.pending()
	if len(pending) != 1 {
		d.T.Fatalf("%d approvals are pending, want 1", len(pending))
	}
	if _, err := d.store.Decide(d.T.Context(), pending[0], status, filtertest.Caller("bob"), reason); err != nil {
		d.T.Fatal(err)
	}
	return pending[0]
}

func (d desk) expectSent(want ...string) {
	d.T.Helper()
	if got := slices.Sorted(slices.Values(d.Sent)); !slices.EqualFunc(got, want, filtertest.Matches) {
		d.T.Errorf("sent %q, want %q", got, want)
	}
}

func TestAnApprovalIsGoodOnceForOneCallerAndTheirArguments(t *testing.T) {
	t.Parallel()
	d := serve(t, nil, filtertest.ShopWith(byAdmin))
	const call = `call refund {"amount":60,"to":"x"}`
	d.Expect(filtertest.Step{"ann", call, waits}, filtertest.Step{"ann", call, waits})
	for who, want := range map[string]int{"bob": 1, "ann": 0, "cy": 0} {
		if got, err := d.store.CountFor(t.Context(), filtertest.Caller(who)); got != want || err != nil {
			t.Errorf("%d wait for %s (%v), want %d", got, who, err, want)
		}
	}
	first := d.decide(approvals.Approved, "")
	d.Expect(
		filtertest.Step{"cy", call, waits},
		filtertest.Step{"ann", `call refund {"amount":61,"to":"x"}`, waits},
		filtertest.Step{"ann", `call refund {"to":"x","amount":60}`, `{"to":"x","amount":60}`},
		filtertest.Step{"ann", call, waits},
	)
	if _, err := d.store.Decide(t.Context(), first, approvals.Approved, filtertest.Caller("bob"), ""); err == nil {
		t.Error("the first approval's id decided the second")
	}
	d.expectSent(`{"to":"x","amount":60}`)
}

func TestADeclinedCallIsToldWhy(t *testing.T) {
	t.Parallel()
	d := serve(t, nil, filtertest.ShopWith(byAdmin))
	d.Do("ann", refund60)
	d.decide(approvals.Declined, "too much")
	d.Expect(filtertest.Step{"ann", refund60, "failed: refused by approval: the call was not approved: bob declined it: too much"}, filtertest.Step{"ann", refund60, waits})
	d.expectSent()
}

func TestRacingRepeatsNotifyOnceAndRunOnce(t *testing.T) {
	t.Parallel()
	shared, file := state.NewMemory(), filtertest.ShopWith(`approval: {by: [{role: admin}], notify: {http: {url: "https://api.test/chat"}}}`)
	replicas := []desk{serve(t, shared, file), serve(t, shared, file)}
	race := func() (sent []string) {
		var calls sync.WaitGroup
		for i := range 40 {
			calls.Go(func() { replicas[i%2].Do("ann", refund60) })
		}
		calls.Wait()
		return slices.Sorted(slices.Values(slices.Concat(replicas[0].Sent, replicas[1].Sent)))
	}
	const notice = `{"text":"ann asks for approval to use refund: /attache/approvals/…`
	if sent := race(); !slices.EqualFunc(sent, []string{notice}, filtertest.Matches) {
		t.Fatalf("sent %q, want one notice", sent)
	}
	replicas[1].decide(approvals.Approved, "")
	if sent := race(); !slices.EqualFunc(sent, []string{`{"amount":60}`, notice, notice}, filtertest.Matches) {
		t.Errorf("sent %q, want one refund, and one more notice for the calls that came after it", sent)
	}
}

func TestAnApprovalOutlastsWhatStopsItsCall(t *testing.T) {
	t.Parallel()
	d := serve(t, nil, filtertest.ShopWith(byAdmin, `approval: {name: second, by: [{role: billing}], notify: {http: {url: "https://api.test/fail", body: "${approval.caller}"}}}`))
	d.Do("ann", refund60)
	d.decide(approvals.Approved, "")
	d.Expect(filtertest.Step{"ann", refund60, `failed: refused by approval "second"…`})
	d.decide(approvals.Approved, "")
	d.Expect(filtertest.Step{"ann", refund60, `{"amount":60}`})
	d.expectSent(`…ann…`, `{"amount":60}`)
}

func TestChangingByVoidsAnApproval(t *testing.T) {
	t.Parallel()
	shared := state.NewMemory()
	d := serve(t, shared, filtertest.ShopWith(byAdmin))
	d.Do("ann", refund60)
	d.decide(approvals.Approved, "")
	serve(t, shared, filtertest.ShopWith(strings.Replace(byAdmin, "admin", "owner", 1))).Expect(filtertest.Step{"ann", refund60, waits})
}

func TestWhatIsPendingIsBoundedAndSealed(t *testing.T) {
	t.Parallel()
	d := serve(t, nil, filtertest.ShopWith(byAdmin))
	for i := range 20 {
		d.Expect(filtertest.Step{"ann", fmt.Sprintf(`call refund {"amount":%d}`, 100+i), waits})
	}
	d.Expect(
		filtertest.Step{"ann", refund60, "…this caller has 20 calls waiting for approval already"},
		filtertest.Step{"cy", `call refund {"amount":60,"text":"` + strings.Repeat("x", 256<<10) + `"}`, "…more than the 256 KiB…"},
	)
	call, _, _ := strings.Cut(approvalID.FindStringSubmatch(d.Do("cy", refund60))[1], "-")
	if stored, _ := d.Env.Store.Get(t.Context(), "approval:1:call:"+call); stored == nil || strings.Contains(string(stored), "amount") {
		t.Errorf("the store holds %q", stored)
	}
}

func TestAForEachAsksOnce(t *testing.T) {
	t.Parallel()
	for _, tool := range []string{"each", "in_turn"} {
		call, doubled := "call "+tool+` {"all":[5,30,40,30]}`, []string{`{"amount":10}`, `{"amount":60}`, `{"amount":60}`, `{"amount":80}`}
		const result = `[{"amount":10},{"amount":60},{"amount":80},{"amount":60}]`

		d := serveWorkflows(t, askAbove50, filtertest.Double)
		client := &filtertest.Rounds{Served: d.Served}
		client.Round(call, "", "asks: One answer for all 3 calls:\nRefund 60?\nRefund 80?\nRefund 60?")
		client.Round(call, "accept", result)
		d.expectSent(doubled...)
		client.State = nil
		client.Round(`call `+tool+` {"all":[30,40]}`, "", "asks…")
		client.Round(`call `+tool+` {"all":[30,40]}`, "decline", "…not approved")
		d.expectSent(doubled...)

		d = serveWorkflows(t, byAdmin, filtertest.Double)
		d.Expect(filtertest.Step{"ann", call, waits}, filtertest.Step{"ann", call, waits})
		if got := string(d.decide(approvals.Approved, "").Arguments); got != `[{"amount":60},{"amount":80},{"amount":60}]` {
			t.Errorf("%s: the approver saw %s", tool, got)
		}
		d.Expect(filtertest.Step{"ann", call, result})
		d.expectSent(doubled...)
	}
}

func TestAForEachOverAMountedGRPCMethodAsksOnce(t *testing.T) {
	t.Parallel()
	const proto = `syntax = "proto3"; package shop; service Orders { rpc Cancel(Order) returns (Order); } message Order { string id = 1; }`
	d := serve(t, nil, `
tools: [{name: each, steps: [{name: s, for_each: "${args.all}", grpc: {method: shop.Orders/Cancel, message: {id: "${item}"}}}]}]
mounts:
  - egress: {hosts: [api.test]}
    grpc: {url: "https://api.test", protos: [shop.proto]}
    filters: [approval: {message: "Cancel ${args.id}?"}]
`+filtertest.Endpoint, "shop.proto", proto)
	(&filtertest.Rounds{Served: d.Served}).Round(`call each {"all":["a","b"]}`, "", "asks: One answer for all 2 calls:\nCancel a?\nCancel b?")
}

func TestTheSameCallGoesOnWhereItStopped(t *testing.T) {
	t.Parallel()
	d := serveWorkflows(t, byAdmin)
	for range 2 {
		d.Expect(filtertest.Step{"ann", "call chain", waits + "repeat nothing that has run."}, filtertest.Step{"ann", "call chain {}", waits})
		d.decide(approvals.Approved, "")
	}
	d.Expect(filtertest.Step{"ann", "call chain", `{"amount":70}`})
	d.expectSent(`{"amount":60,"key":…`, `{"amount":70}`, `{"first":true}`)
}

// taskClient is a client that takes tasks.
type taskClient struct{ compose.Mute }

func (taskClient) Terms() compose.Terms { return compose.Terms{Tasks: true} }

func TestATaskWaitsPastItsWorkflowsTimeoutButNotPastWithin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, ended := serveWorkflows(t, `approval: {tools: refund, by: [{role: admin}], within: 30m}`), make(chan string)
		start := func(line string) {
			ctx, r := d.Request("ann", line)
			r.Client = taskClient{}
			go func() { ended <- filtertest.Describe(d.Invoke(ctx, r)) }()
		}
		start("call chain")
		for range 2 {
			time.Sleep(20 * time.Minute)
			d.decide(approvals.Approved, "")
		}
		if got := <-ended; got != `{"amount":70}` {
			t.Errorf("got %s", got)
		}
		start(refund60)
		if got := <-ended; !filtertest.Matches(got, "…the approval has expired…") || len(d.pending()) > 0 {
			t.Errorf("got %s", got)
		}
		d.expectSent(`{"amount":60,"key":…`, `{"amount":70}`, `{"first":true}`)
	})
}

func TestChecks(t *testing.T) {
	t.Parallel()
	for file, want := range map[string]string{
		filtertest.ShopWith(`approval: {by: []}`):                                                              "by is empty",
		filtertest.ShopWith(`approval: {notify: {http: {url: "https://api.test"}}}`):                           "notify has no effect",
		filtertest.ShopWith(`approval: {by: [{sub: a}], notify: {http: {url: "https://api.test/${result}"}}}`): "result",
		filtertest.ShopWith(`approval: {message: "${approval.url}"}`):                                          "approval",
		filtertest.Shop + "filters: [approval: {by: [{role: lead}]}]":                                          "by needs endpoint.auth",
	} {
		if s := filtertest.Compile(t, nil, file); !s.Env.Problems.Failed() || !strings.Contains(s.Problems(), want) {
			t.Errorf("got %q, want %q", s.Problems(), want)
		}
	}
	if got := filtertest.Serve(t, nil, filtertest.ShopWith(byAdmin)).Problems(); !filtertest.Matches(got, "…a restart loses…public_url…") {
		t.Errorf("warnings: %s", got)
	}
}
