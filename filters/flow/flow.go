// Package flow stops a caller who has read untrusted content from sending data out.
package flow

import (
	"context"
	"strconv"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/filters/rule"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/state"
)

// Settings is the filter's own keys.
type Settings struct {
	Rule             config.Text     `key:"rule" enum:"two_of_three,taint_and_outbound" doc:"Default: two_of_three."`
	TrustedServers   []config.Text   `key:"trusted_servers" doc:"Servers whose results do not taint the caller."`
	SensitiveServers []config.Text   `key:"sensitive_servers" doc:"Servers whose results are sensitive."`
	SensitiveTools   []config.Text   `key:"sensitive_tools" doc:"Names or globs whose results are sensitive."`
	OutboundTools    []config.Text   `key:"outbound_tools" doc:"Names or globs of what can send data out."`
	TaintReads       config.Bool     `key:"taint_reads" doc:"Whether a result from an untrusted server taints. Default: true."`
	Per              config.Text     `key:"per" enum:"caller,session" doc:"Whom labels belong to. Default: caller."`
	TTL              config.Duration `key:"ttl" min:"1ms" doc:"Labels lapse after this long without a call. Default: 30m."`
}

const (
	twoOfThree       = "two_of_three"
	taintAndOutbound = "taint_and_outbound"
	defaultTTL       = 30 * time.Minute
)

type flow struct {
	*rule.Rule
	needsSensitive, taints, perSession bool
	ttl                                time.Duration
	trusted, sensitiveServers          map[string]bool
	sensitiveTools, outbound           rule.Globs
}

// Compile returns what the filter does.
func (s *Settings) Compile(r *rule.Rule) rule.Behavior {
	kinds := r.Kinds(rule.Using)
	f := &flow{
		Rule:           r,
		needsSensitive: s.Rule.Or(twoOfThree) == twoOfThree,
		taints:         s.TaintReads.Or(true),
		perSession:     s.Per.Value == "session",
		ttl:            s.TTL.Or(defaultTTL),
		// Trust does not reach the servers that a trusted one mounts, but sensitivity does.
		trusted:          r.Servers(s.TrustedServers),
		sensitiveServers: r.Subtrees(s.SensitiveServers),
		sensitiveTools:   r.Globs(s.SensitiveTools, kinds),
		outbound:         r.Globs(s.OutboundTools, kinds),
	}
	if f.needsSensitive && len(s.OutboundTools) > 0 && len(s.SensitiveServers)+len(s.SensitiveTools) == 0 {
		r.Env.Problems.Warnf(r.Pos, "%s never refuses without sensitive_servers or sensitive_tools: name some, or use rule: %s", twoOfThree, taintAndOutbound)
	}
	return rule.Behavior{Ops: rule.Using, Stages: compose.Stages{Judge: f.judge, Send: f.label, After: f.label, SeesErrors: true}, Nested: true, Labels: f.labels}
}

func (f *flow) judge(ctx context.Context, u *compose.Use) error {
	// A request that was sent in an earlier round is not stopped by the labels that it gave.
	outbound := f.outbound.Match(u.Component.Name) && !u.Resumed()
	labels, err := f.labels(ctx, u.Request.Caller)
	switch {
	case !outbound && f.gives(u.Component) == compose.Labels{}:
		return nil // it needed the store only to keep the labels alive
	case err != nil:
		return err
	case outbound && labels.Tainted && !f.needsSensitive:
		return rule.Violatef("%s: this caller has read untrusted content, so may not send anything out", taintAndOutbound)
	case outbound && labels.Tainted && labels.Sensitive:
		return rule.Violatef("%s: this caller has read both untrusted content and sensitive data, so may not send anything out", twoOfThree)
	}
	return nil
}

// gives returns the labels that come of using a component.
func (f *flow) gives(component *compose.Component) compose.Labels {
	return compose.Labels{
		Tainted:   f.taints && !f.trusted[component.Origin],
		Sensitive: f.sensitiveServers[component.Origin] || f.sensitiveTools.Match(component.Name),
	}
}

// label runs before the component does, since what that takes in has effect before it ends: in its
// progress and its questions, and in a workflow's later steps. It runs again before the caller sees
// the result, which may have taken longer than the ttl.
// Each label has a key of its own that is only ever set, so concurrent calls cannot undo each other's.
func (f *flow) label(ctx context.Context, u *compose.Use) error {
	gained := f.gives(u.Component)
	if gained == (compose.Labels{}) {
		return nil
	}
	ctx = context.WithoutCancel(ctx) // a call that has timed out still tells the caller something
	tainted, sensitive := f.keys(u.Request.Caller)
	store := state.OwnedBy(f.Env.Store, u.Request.Caller.ID()) // a caller can open any number of sessions
	if gained.Tainted {
		if err := store.Set(ctx, tainted, nil, f.ttl); err != nil {
			return err
		}
	}
	if gained.Sensitive {
		return store.Set(ctx, sensitive, nil, f.ttl)
	}
	return nil
}

// labels reads a caller's labels and renews them.
func (f *flow) labels(ctx context.Context, caller *compose.Caller) (labels compose.Labels, err error) {
	tainted, sensitive := f.keys(caller)
	if labels.Tainted, err = f.Env.Store.Touch(ctx, tainted, f.ttl); err != nil {
		return labels, err
	}
	labels.Sensitive, err = f.Env.Store.Touch(ctx, sensitive, f.ttl)
	return labels, err
}

func (f *flow) keys(caller *compose.Caller) (tainted, sensitive string) {
	id, session := caller.ID(), ""
	if f.perSession || id == "" {
		session = caller.Session
	}
	owner := f.ID + ":" + strconv.Itoa(len(id)) + ":" + id + ":" + session
	return owner + ":tainted", owner + ":sensitive"
}
