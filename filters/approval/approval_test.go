package approval_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/filters/filtertest"
	"github.com/attache-mcp/attache/internal/rawjson"
)

func TestMain(m *testing.M) { filtertest.Main(m) }

const (
	askAbove50 = `approval: {tools: refund, when: "args.amount > 50", message: "Refund ${args.amount}?"}`
	refund60   = `call refund {"amount":60}`
)

func TestApproval(t *testing.T) {
	t.Parallel()
	type round struct{ line, action, want string }
	for name, test := range map[string]struct {
		filters []string
		rounds  []round
		sent    int
	}{
		"accepted":       {[]string{askAbove50}, []round{{refund60, "", "asks: Refund 60?"}, {refund60, "accept", `{"amount":60}`}}, 1},
		"not needed":     {[]string{askAbove50}, []round{{`call refund {"amount":50}`, "", `{"amount":50}`}}, 1},
		"declined":       {[]string{askAbove50}, []round{{refund60, "", "asks…"}, {refund60, "decline", "failed: refused by approval: the call was not approved"}}, 0},
		"dismissed":      {[]string{askAbove50}, []round{{refund60, "", "asks…"}, {refund60, "cancel", "…not approved"}}, 0},
		"altered":        {[]string{askAbove50}, []round{{refund60, "", "asks…"}, {`call refund {"amount":6000}`, "accept", "…not the ones that were put for approval"}}, 0},
		"keys reordered": {[]string{`approval: {}`}, []round{{`call refund {"a":1,"b":2}`, "", `asks: Allow refund with {"a":1,"b":2}?`}, {`call refund {"b":2,"a":1}`, "accept", `{"b":2,"a":1}`}}, 1},
		"rewritten":      {[]string{askAbove50, filtertest.Double}, []round{{`call refund {"amount":30}`, "", "asks: Refund 60?"}, {`call refund {"amount":30}`, "accept", `{"amount":60}`}}, 1},
		"refused later":  {[]string{askAbove50, `policy: {cel: "false"}`}, []round{{refund60, "", "failed: refused by policy…"}}, 0},
		"warn":           {[]string{`approval: {mode: warn}`}, []round{{refund60, "", `{"amount":60}`}}, 1},
		"a when that fails asks, even in the warn mode": {
			[]string{`approval: {mode: warn, when: "args.amount > 50", message: "${args.amount}?"}`},
			[]round{{"call refund", "", "asks: Allow refund with {}?"}, {"call refund", "decline", "…not approved"}}, 0,
		},
		"two ask in turn, on one use of a quota": {
			[]string{`quota: {max: 1, per: 1h}`, `approval: {message: first}`, `approval: {message: second}`},
			[]round{{refund60, "", "asks: first"}, {refund60, "accept", "asks: second"}, {refund60, "accept", `{"amount":60}`}}, 1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client := &filtertest.Rounds{Served: filtertest.Serve(t, nil, filtertest.ShopWith(test.filters...))}
			for _, round := range test.rounds {
				client.Round(round.line, round.action, round.want)
			}
			if len(client.Sent) != test.sent {
				t.Errorf("sent %q, want %d requests", client.Sent, test.sent)
			}
		})
	}
}

func TestAnAnswerWorksOnlyInTheCallThatAsked(t *testing.T) {
	t.Parallel()
	client := &filtertest.Rounds{Served: filtertest.Serve(t, nil, filtertest.ShopWith(askAbove50))}
	client.Round(refund60, "", "asks…")
	client.State = nil
	client.Round(refund60, "accept", "asks…")
}

func TestLaterRoundsSpendNothingAgain(t *testing.T) {
	t.Parallel()
	client := &filtertest.Rounds{Served: filtertest.Serve(t, nil, `
tools: [{name: twice, steps: [{name: a, tool: {name: refund}}, {name: b, tool: {name: refund}}]}]
mounts: [{file: shop.yaml}]
filters: [{quota: {tools: twice, max: 1, per: 1h}}, {approval: {message: "${tool}?"}}]`, "shop.yaml", filtertest.Shop)}
	client.Round("call twice", "", "asks: twice?")
	client.Round("call twice", "accept", "asks: refund?")
	client.Round("call twice", "accept", "asks: refund?")
	client.Round("call twice", "accept", "{}")
	if len(client.Sent) != 2 {
		t.Errorf("sent %q, want two requests", client.Sent)
	}
	client.Expect(filtertest.Step{"ann", "call twice", "failed: refused by quota…"})
}

// silent is a legacy client whose user never answers.
type silent struct{ compose.Mute }

func (silent) Ask(ctx context.Context, _ rawjson.Object) (rawjson.Object, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestAnApprovalLastsFiveMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const expired = "failed: refused by approval: the approval was not given within 5m"
		client := &filtertest.Rounds{Served: filtertest.Serve(t, nil, filtertest.ShopWith(askAbove50))}
		client.Round(refund60, "", "asks…")
		time.Sleep(5*time.Minute + time.Second)
		client.Round(refund60, "accept", expired)

		ctx, r := client.Request("ann", refund60)
		r.Client = silent{}
		if got := filtertest.Describe(client.Invoke(ctx, r)); got != expired {
			t.Errorf("got %s", got)
		}
	})
}

func TestApprovalWarnsOfReplicasThatShareNoStore(t *testing.T) {
	t.Parallel()
	s := filtertest.Serve(t, nil, filtertest.Shop+"endpoint: {state: {key: a-key-for-tests}}\nfilters: [approval: {}]")
	if !filtertest.Matches(s.Problems(), "…warning: with state.key but no state.redis…") {
		t.Errorf("problems: %s", s.Problems())
	}
}
