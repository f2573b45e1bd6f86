package compose

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/outbound"
	"github.com/attache-mcp/attache/internal/secret"
)

type journal []string

func (j *journal) filter(name string, nested bool) Filter {
	return Filter{Kind: name, Nested: nested, Wrap: func(component *Component, next Handler) Handler {
		return func(ctx context.Context, r *Request) (*Result, error) {
			*j = append(*j, name+">"+component.Name)
			defer func() { *j = append(*j, "<"+name) }()
			return next(ctx, r)
		}
	}}
}

func (j *journal) audit(r *Request, decision Decision) error {
	*j = append(*j, fmt.Sprintf("%s:%s%s", decision.Verdict, r.Path, decision.Filter))
	return nil
}

func TestFiltersRunOutsideInUnderTheirOwnNames(t *testing.T) {
	var seen journal
	var inner Server
	workflow := echo("inner", Tool, "flow")
	workflow.Handle = func(ctx context.Context, r *Request) (*Result, error) {
		return r.CallTool(ctx, inner, "step", "pay", nil)
	}
	inner = Filtered(merge(t, "inner", NewStatic(workflow, echo("inner", Tool, "pay"))), []Filter{seen.filter("own", true)})
	snapshot := snapshotOf(Filtered(
		merge(t, "root", NewStatic(), under("b", Select(inner, Selection{Except: []string{"pay"}}))),
		[]Filter{seen.filter("plain", false), seen.filter("follower", true)}))
	snapshot.Audit = seen.audit

	expect(t, said(send(t, snapshot, Tool, "b_flow", "")), "inner pay {}")
	expect(t, strings.Join(seen, " "),
		"plain>b_flow follower>b_flow own>flow allow: follower>b_pay own>pay allow:step/ <own <follower <own <follower <plain")
}

func TestRewrittenArgumentsAreValidatedAndJudgedAgain(t *testing.T) {
	var judged []string
	note := func(who string) Judge {
		return func(_ context.Context, args jsontext.Value) error {
			judged = append(judged, who+string(args))
			return nil
		}
	}
	tool := echo("s", Tool, "pay")
	tool.Prepare = func(ctx context.Context, r *Request) (jsontext.Value, error) {
		return r.Args, note("schema")(ctx, r.Args)
	}
	root := Filtered(merge(t, "s", NewStatic(tool)), []Filter{{Wrap: func(component *Component, next Handler) Handler {
		return func(ctx context.Context, r *Request) (*Result, error) {
			r, err := r.Gated(note("gate")).Rejudged(note("policy")).Rewrite(ctx, component, []byte(`{"n":2}`))
			if err != nil {
				return nil, err
			}
			return next(ctx, r)
		}
	}}})
	send(t, snapshotOf(root), Tool, "pay", `{"n":1}`)
	expect(t, strings.Join(judged, " "), `schema{"n":1} schema{"n":2} policy{"n":2} gate{"n":2}`)
}

func TestAFilterOfWholeListsHidesFromCallsWhatItHidesFromLists(t *testing.T) {
	var seen journal
	snapshot := snapshotOf(Filtered(merge(t, "s", NewStatic(echo("s", Tool, "first"), echo("s", Tool, "second"))), []Filter{{
		Kind: "hook", WholeList: true,
		Visible: func(_ context.Context, _ *Caller, all []*Component) ([]*Component, error) { return all[:1], nil },
	}}))
	snapshot.Audit = seen.audit
	expect(t, said(send(t, snapshot, Tool, "first", "")), "s first {}")
	expect(t, said(send(t, snapshot, Tool, "second", "")), `unknown tool "second"`)
	expect(t, strings.Join(seen, " "), "allow: deny:hook")
}

func TestAFailingAuditLogRefuses(t *testing.T) {
	snapshot := snapshotOf(merge(t, "s", NewStatic(echo("s", Tool, "pay"))))
	snapshot.Audit = func(*Request, Decision) error { return io.ErrShortWrite }
	expect(t, said(send(t, snapshot, Tool, "pay", "")), "refused by audit: the audit log cannot be written")
}

func TestReply(t *testing.T) {
	for name, test := range map[string]struct {
		kind Kind
		err  error
		want string
	}{
		"invalid call": {Tool, Invalidf("id is required"), "invalid result id is required"},
		"invalid get":  {Prompt, Invalidf("id is required"), "invalid -32602 id is required"},
		"denied call":  {Tool, &Refusal{Filter: "policy", Rule: "small", Reason: "no"}, `denied result refused by policy "small": no`},
		"refused host": {Tool, &outbound.Error{Host: "h"}, "denied result host h refused: it is not in this server's egress.hosts"},
		"timeout":      {Tool, context.DeadlineExceeded, "timeout result context deadline exceeded"},
		"cancelled":    {Tool, context.Canceled, "cancelled result context canceled"},
		"secret call":  {Tool, errors.New("bad key hunter22"), "error result bad key ${env.KEY}"},
		"secret read":  {Resource, errors.New("bad key hunter22"), "error -32603 bad key ${env.KEY}"},
	} {
		t.Run(name, func(t *testing.T) {
			entry := echo("s", test.kind, "x")
			entry.Handle = func(context.Context, *Request) (*Result, error) { return nil, test.err }
			snapshot := snapshotOf(NewStatic(entry))
			snapshot.Secrets = &secret.Set{}
			snapshot.Secrets.Add("hunter22", "${env.KEY}")
			reply, form := send(t, snapshot, test.kind, "x", ""), "result"
			if reply.Error != nil {
				form = fmt.Sprint(reply.Error.Code)
			}
			expect(t, fmt.Sprintf("%s %s %s", reply.Outcome, form, said(reply)), test.want)
		})
	}
}

func TestBudgetSharesTheBuffersOfTheProcess(t *testing.T) {
	limits, inFlight := &config.Limits{CallBytes: 10, Buffers: 15}, &atomic.Int64{}
	first, second := &Budget{Limits: limits, InFlight: inFlight}, &Budget{Limits: limits, InFlight: inFlight}
	expect(t, fmt.Sprint(first.Take(10), first.Take(1)), "<nil> past the limit call_bytes (10B)")
	expect(t, fmt.Sprint(second.Take(5), errors.Is(second.Take(1), ErrOverloaded)), "<nil> true")
	first.Release()
	expect(t, fmt.Sprint(inFlight.Load()), "5")
	second.Release()
	expect(t, fmt.Sprint(second.Take(1), inFlight.Load()), "<nil> 0")
}

type closer struct{ closed bool }

func (c *closer) Close() error { c.closed = true; return nil }

func TestAReloadKeepsWhatBothSnapshotsHold(t *testing.T) {
	var keeper Keeper
	hold := func(lease *Lease, key string) *closer {
		held, _ := Hold(lease, key, func() (*closer, error) { return &closer{}, nil })
		return held
	}
	old, fresh := keeper.NewLease(), keeper.NewLease()
	kept, dropped := hold(old, "kept"), hold(old, "dropped")
	if hold(fresh, "kept") != kept {
		t.Error("the same key was opened twice")
	}
	expect(t, fmt.Sprint(old.Close(), kept.closed, dropped.closed), "<nil> false true")
	expect(t, fmt.Sprint(fresh.Close(), kept.closed), "<nil> true")
}
