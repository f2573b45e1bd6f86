package compose_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/composetest"
	"github.com/attache-mcp/attache/compose/mount"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/outbound"
	"github.com/attache-mcp/attache/internal/secret"
	"github.com/attache-mcp/attache/internal/share"
)

type journal []string

// filter notes each request on its way in and out.
func (j *journal) filter(server, name string, nested bool) compose.Filter {
	return compose.Filter{Server: server, Kind: name, Nested: nested, Stages: compose.Stages{
		Before: func(_ context.Context, u *compose.Use) error { *j = append(*j, name+">"+u.Component.Name); return nil },
		After:  func(context.Context, *compose.Use) error { *j = append(*j, "<"+name); return nil },
	}}
}

// stages notes each stage of a filter, and refuses at one of them.
func (j *journal) stages(name, refuseAt string) compose.Filter {
	stage := func(stage string) compose.Stage {
		return func(_ context.Context, u *compose.Use) error {
			*j = append(*j, name+"."+stage)
			u.Applied = true
			if stage == refuseAt {
				return u.Filter.Refuse("no")
			}
			return nil
		}
	}
	return compose.Filter{Kind: name, ID: name, Stages: compose.Stages{
		Before: stage("before"), Judge: stage("judge"), Gate: stage("gate"), Send: stage("send"), After: stage("after"),
		Release: func(ctx context.Context, u *compose.Use) { _ = stage("release")(ctx, u) },
		Around: func(ctx context.Context, u *compose.Use, next func(context.Context) (*compose.Result, error)) (*compose.Result, error) {
			_ = stage("around")(ctx, u)
			return next(ctx)
		},
	}}
}

func (j *journal) audit(r *compose.Request, decision compose.Decision) error {
	*j = append(*j, fmt.Sprintf("%s:%s%s", decision.Verdict, r.Path, decision.Filter))
	return nil
}

func TestTheOrderOfStages(t *testing.T) {
	const inbound = "a.before a.judge b.before b.judge "
	for refuseAt, want := range map[string]string{
		"":       inbound + "a.gate b.gate a.send b.send allow: a.around b.around b.after a.after",
		"before": "a.before a.judge b.before deny:b",
		"judge":  inbound + "deny:b",
		"gate":   inbound + "a.gate b.gate a.release deny:b",
		"send":   inbound + "a.gate b.gate a.send b.send b.release a.release deny:b",
		"after":  inbound + "a.gate b.gate a.send b.send allow: a.around b.around b.after deny:b",
	} {
		var seen journal
		snapshot := composetest.SnapshotOf(compose.Filtered(compose.NewStatic(composetest.Echo("s", compose.Tool, "pay")), []compose.Filter{seen.stages("a", ""), seen.stages("b", refuseAt)}))
		snapshot.Audit = seen.audit
		composetest.Send(t, snapshot, compose.Tool, "pay", "")
		composetest.Expect(t, strings.Join(seen, " "), want)
	}
}

func TestFiltersRunOutsideInUnderTheirOwnNames(t *testing.T) {
	var seen journal
	var inner compose.Server
	workflow := composetest.Echo("inner", compose.Tool, "flow")
	workflow.Handle = func(ctx context.Context, r *compose.Request) (*compose.Result, error) {
		return r.CallTool(ctx, inner, "step", "pay", nil)
	}
	inner = compose.Filtered(compose.NewStatic(workflow, composetest.Echo("inner", compose.Tool, "pay")), []compose.Filter{seen.filter("inner", "own", true)})
	snapshot := composetest.SnapshotOf(compose.Filtered(
		mount.Merge(mount.Parts{Mounts: []mount.Mount{{
			Server: mount.Select(inner, mount.Selection{Except: []string{"pay"}}), Prefix: mount.Prefix{Name: "b", Separator: "_"},
		}}}, nil),
		[]compose.Filter{seen.filter("root", "plain", false), seen.filter("root", "follower", true)}))
	snapshot.Audit = seen.audit
	snapshot.OnStep = func(step compose.StepCall) { seen = append(seen, step.Tool.Name+"="+string(step.Outcome)) }

	composetest.Expect(t, composetest.Said(composetest.Send(t, snapshot, compose.Tool, "b_flow", "")), "inner pay {}")
	composetest.Expect(t, strings.Join(seen, " "),
		"plain>b_flow follower>b_flow own>flow allow: follower>b_pay own>pay allow:step/ <own <follower b_pay=ok <own <follower <plain")
}

func TestRewrittenArgumentsAreValidatedAndJudgedAgain(t *testing.T) {
	var judged []string
	note := func(who string) compose.Stage {
		return func(_ context.Context, u *compose.Use) error {
			judged = append(judged, who+string(u.Args))
			return nil
		}
	}
	tool := composetest.Echo("s", compose.Tool, "pay")
	tool.Prepare = func(_ context.Context, r *compose.Request) (jsontext.Value, error) {
		judged = append(judged, "schema"+string(r.Args))
		return r.Args, nil
	}
	root := compose.Filtered(compose.NewStatic(tool), []compose.Filter{
		{Stages: compose.Stages{Gate: note("gate"), Judge: note("policy")}},
		{Stages: compose.Stages{Before: func(_ context.Context, u *compose.Use) error { u.Args = []byte(`{"n":2}`); return nil }}},
	})
	composetest.Expect(t, composetest.Said(composetest.Send(t, composetest.SnapshotOf(root), compose.Tool, "pay", `{"n":1}`)), `s pay {"n":2}`)
	composetest.Expect(t, strings.Join(judged, " "), `schema{"n":1} policy{"n":1} schema{"n":2} policy{"n":2} gate{"n":2}`)
}

func TestAStepIsHeldToItsServersShare(t *testing.T) {
	var root compose.Server
	var snapshot *compose.Snapshot
	var shares compose.Shares
	call := func(tool string) compose.Reply {
		r := &compose.Request{Call: snapshot.NewCall(&compose.Caller{}), Client: compose.Mute{}, Key: tool}
		r.Budget.Shares, r.Budget.ByServer = &shares, true
		if err := shares.Begin("", r.Budget.Limits); err != nil {
			t.Fatal(err)
		}
		defer shares.End("")
		return r.Reply(compose.Invoke(t.Context(), root, r, nil))
	}
	slow, workflow := composetest.Echo("slow", compose.Tool, "wait"), composetest.Echo("root", compose.Tool, "flow")
	workflow.Handle = func(ctx context.Context, r *compose.Request) (*compose.Result, error) {
		_, err := r.CallTool(ctx, root, "step", "wait", nil)
		return compose.Failed(err), nil
	}
	inFlight := 0
	slow.Handle = func(context.Context, *compose.Request) (*compose.Result, error) {
		inFlight++
		if inFlight < 6 {
			return call("wait").Result, nil
		}
		const refused = `server "slow" has its share of the limit calls (8)`
		direct, nested := call("wait"), call("flow")
		composetest.Expect(t, fmt.Sprint(direct.Overloaded, " ", composetest.Said(direct)), "true "+refused)
		composetest.Expect(t, fmt.Sprint(nested.Overloaded, " ", composetest.Said(nested)), "false "+refused)
		return call("other").Result, nil
	}
	root = compose.NewStatic(slow, workflow, composetest.Echo("root", compose.Tool, "other"))
	snapshot = composetest.SnapshotOf(root)
	snapshot.Endpoint.Limits.Calls = 8
	composetest.Expect(t, composetest.Said(call("wait")), "root other {}")
	composetest.Expect(t, fmt.Sprint(shares.Calls.Held(share.Total)), "0")
}

func TestAFilterOfWholeListsHidesFromCallsWhatItHidesFromLists(t *testing.T) {
	var seen journal
	snapshot := composetest.SnapshotOf(compose.Filtered(compose.NewStatic(composetest.Echo("s", compose.Tool, "first"), composetest.Echo("s", compose.Tool, "second")), []compose.Filter{{
		Kind: "hook", WholeList: true,
		Visible: func(_ context.Context, _ *compose.Call, all []*compose.Component) ([]*compose.Component, error) {
			return all[:1], nil
		},
	}}))
	snapshot.Audit = seen.audit
	composetest.Expect(t, composetest.Said(composetest.Send(t, snapshot, compose.Tool, "first", "")), "s first {}")
	composetest.Expect(t, composetest.Said(composetest.Send(t, snapshot, compose.Tool, "second", "")), `unknown tool "second"`)
	composetest.Expect(t, strings.Join(seen, " "), "allow: deny:hook")
}

func TestAFailingAuditLogRefuses(t *testing.T) {
	snapshot := composetest.SnapshotOf(compose.NewStatic(composetest.Echo("s", compose.Tool, "pay")))
	snapshot.Audit = func(*compose.Request, compose.Decision) error { return io.ErrShortWrite }
	composetest.Expect(t, composetest.Said(composetest.Send(t, snapshot, compose.Tool, "pay", "")), "refused by audit: the audit log cannot be written")
}

func TestReply(t *testing.T) {
	for name, test := range map[string]struct {
		kind compose.Kind
		err  error
		want string
	}{
		"invalid call": {compose.Tool, compose.Invalidf("id is required"), "invalid result id is required"},
		"invalid get":  {compose.Prompt, compose.Invalidf("id is required"), "invalid -32602 id is required"},
		"denied call":  {compose.Tool, &compose.Refusal{Filter: "policy", Rule: "small", Reason: "no"}, `denied result refused by policy "small": no`},
		"refused host": {compose.Tool, &outbound.Error{Host: "h"}, "denied result host h refused: it is not in this server's egress.hosts"},
		"timeout":      {compose.Tool, context.DeadlineExceeded, "timeout result context deadline exceeded"},
		"cancelled":    {compose.Tool, context.Canceled, "cancelled result context canceled"},
		"secret call":  {compose.Tool, errors.New("bad key hunter22"), "error result bad key ${env.KEY}"},
		"secret read":  {compose.Resource, errors.New("bad key hunter22"), "error -32603 bad key ${env.KEY}"},
	} {
		t.Run(name, func(t *testing.T) {
			entry := composetest.Echo("s", test.kind, "x")
			entry.Handle = func(context.Context, *compose.Request) (*compose.Result, error) { return nil, test.err }
			snapshot := composetest.SnapshotOf(compose.NewStatic(entry))
			snapshot.Secrets = &secret.Set{}
			snapshot.Secrets.Add("hunter22", "${env.KEY}")
			reply, form := composetest.Send(t, snapshot, test.kind, "x", ""), "result"
			if reply.Error != nil {
				form = fmt.Sprint(reply.Error.Code)
			}
			composetest.Expect(t, fmt.Sprintf("%s %s %s", reply.Outcome, form, composetest.Said(reply)), test.want)
		})
	}
}

func TestRacingCallsGetACallersLastPlace(t *testing.T) {
	limits := &config.Limits{Calls: 100, CallsPerCaller: 1}
	for range 2000 {
		var shares compose.Shares
		var calls sync.WaitGroup
		for range 4 {
			calls.Go(func() { _ = shares.Begin("ann", limits) })
		}
		calls.Wait()
		if admitted := shares.Calls.Held(share.Total); admitted != 1 {
			t.Fatalf("%d calls were admitted", admitted)
		}
	}
}

func TestBudgetSharesTheBuffersOfTheProcess(t *testing.T) {
	limits, shares := &config.Limits{CallBytes: 10, Buffers: 15}, &compose.Shares{}
	first, second := &compose.Budget{Limits: limits, Shares: shares}, &compose.Budget{Limits: limits, Shares: shares}
	composetest.Expect(t, fmt.Sprint(first.Take(10), first.Take(1)), "<nil> past the limit call_bytes (10B)")
	composetest.Expect(t, fmt.Sprint(second.Take(5), errors.Is(second.Take(1), compose.ErrOverloaded)), "<nil> true")
	first.Release()
	composetest.Expect(t, fmt.Sprint(shares.Bytes.Held(share.Total)), "5")
	second.Release()
	composetest.Expect(t, fmt.Sprint(second.Take(1), shares.Bytes.Held(share.Total)), "<nil> 0")
}
