// Package quota limits how often a caller uses each tool, resource or prompt.
package quota

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/filters/rule"
	"github.com/attache-mcp/attache/internal/config"
)

// Settings is the filter's own keys: one rate, or rules, or rules and a rate for what none matches.
type Settings struct {
	Max   config.Int      `key:"max" min:"0" doc:"Uses of each tool by each caller in any one period."`
	Per   config.Duration `key:"per" min:"1ms" doc:"The period."`
	Rules []*Rate         `key:"rules" doc:"The first rule that matches decides; max and per cover the rest."`
}

// Rate is the limit for some callers and names. The first that matches a request decides.
type Rate struct {
	Pos        config.Pos
	Tools      []config.Text    `key:"tools"`
	Principals []rule.Principal `key:"principals"`
	Max        config.Int       `key:"max,required" min:"0"`
	Per        config.Duration  `key:"per,required" min:"1ms"`
}

type quota struct {
	*rule.Rule
	rates []rate
}

type rate struct {
	tools      rule.Globs
	principals rule.Principals
	max        int
	per        time.Duration
}

// Compile returns what the filter does.
func (s *Settings) Compile(r *rule.Rule) rule.Behavior {
	rates := s.Rules
	switch {
	case s.Max.IsSet() && s.Per.IsSet():
		rates = append(slices.Clip(rates), &Rate{Max: s.Max, Per: s.Per})
	case s.Max.IsSet() || s.Per.IsSet() || len(rates) == 0:
		r.Errorf(r.Pos, "quota needs both max and per, such as {max: 30, per: 1m}, or rules")
	}
	q := &quota{Rule: r}
	for _, written := range rates {
		tools := written.Tools
		if tools == nil {
			tools = []config.Text{{Value: "*"}}
		}
		q.rates = append(q.rates, rate{r.Globs(tools, r.Kinds(rule.Using)), r.Principals(written.Principals), written.Max.Value, written.Per.Value})
	}
	// A gate comes after every other filter's say, so what they refuse is never counted.
	return rule.Behavior{Ops: rule.Using, Stages: compose.Stages{Gate: q.spend, Release: q.refund}}
}

func (q *quota) spend(ctx context.Context, u *compose.Use) error {
	rate, key := q.window(u)
	if rate == nil || u.Resumed() {
		return nil
	}
	wait, err := q.Env.Store.Spend(ctx, key, rate.max, rate.per)
	if err != nil {
		return err
	}
	if wait > 0 {
		return rule.Violatef("the limit of %d per %s is reached; retry in %s", rate.max, rule.Short(rate.per), rule.Short((wait + time.Second - 1).Truncate(time.Second)))
	}
	u.Note = key
	return nil
}

// refund gives back only what this round took: an earlier round's use went to a request that was sent.
func (q *quota) refund(ctx context.Context, u *compose.Use) {
	if u.Note != "" {
		_ = q.Env.Store.Refund(ctx, u.Note) // a refund that fails errs on the side of the limit
	}
}

// window returns the rate that governs a request, if any does, and the key that counts it.
func (q *quota) window(u *compose.Use) (*rate, string) {
	caller, name := u.Request.Caller, u.Component.Name
	at := slices.IndexFunc(q.rates, func(r rate) bool { return r.tools.Match(name) && r.principals.Match(caller) })
	if at < 0 {
		return nil, ""
	}
	if u.Component.Unlisted {
		name = "" // the caller made it up, and must not get a new window for each
	}
	rate := &q.rates[at]
	return rate, q.ID + ":" + strconv.FormatInt(rate.per.Milliseconds(), 10) + ":" + u.Request.Op.String() + ":" +
		strconv.Itoa(len(name)) + ":" + name + ":" + caller.ID()
}
