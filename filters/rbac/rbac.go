// Package rbac decides, by who the caller is, what they may list and use.
package rbac

import (
	"fmt"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/filters/rule"
	"github.com/attache-mcp/attache/internal/config"
)

// Settings is the filter's own keys.
type Settings struct {
	Default config.Text `key:"default" enum:"deny,allow" doc:"For a caller whom no rule matches. Default: deny."`
	Combine config.Text `key:"combine" enum:"first,all" doc:"first: the first rule that matches the caller decides. all: the caller gets what any matching rule allows, less what any denies. Default: first."`
	Rules   []*Grant    `key:"rules" doc:"Who may use what."`
}

// Grant is what some callers may use.
type Grant struct {
	Pos        config.Pos
	Principals []rule.Principal `key:"principals" doc:"The callers that the rule is for. Default: everyone."`
	Allow      []config.Text    `key:"allow" doc:"Names or globs. An empty list allows nothing."`
	Deny       []config.Text    `key:"deny" doc:"Exceptions to allow."`
}

type test = func(*compose.Component) string

// grant is a compiled rule. Each test gives its reason to hide a component, and is nil if the rule lacks its key.
type grant struct {
	principals       rule.Principals
	unlisted, denied test
}

// Describe is for rule.Describe.
func (s *Settings) Describe() rule.Info {
	info := rule.Info{OnlyHides: true}
	rest := []any{s.Default.Or("deny"), s.Combine.Or("first")}
	for i, grant := range s.Rules {
		info.Principals = append(info.Principals, grant.Principals...)
		rest = append(rest, grant.Principals, grant.Allow == nil)
		for _, allowed := range grant.Allow {
			info.Allows = append(info.Allows, fmt.Sprint(i, " ", allowed.Value))
		}
		for _, denied := range grant.Deny {
			info.Denies = append(info.Denies, fmt.Sprint(i, " ", denied.Value))
		}
	}
	info.Rest = rest
	return info
}

// Compile returns what the filter does.
func (s *Settings) Compile(r *rule.Rule) rule.Behavior {
	var otherwise test
	if s.Default.Value != "allow" {
		otherwise = func(*compose.Component) string { return "no rule matches this caller" }
	}
	all, kinds := s.Combine.Value == "all", r.Kinds(rule.Using)
	var grants []grant
	for i, written := range s.Rules {
		if !all && i > 0 && len(s.Rules[i-1].Principals) == 0 {
			r.Env.Problems.Warnf(written.Pos, "this rule is never reached: the one before it has no principals, and so matches every caller; combine: all makes rules add up")
		}
		if written.Allow == nil && (!all || written.Deny == nil) {
			r.Errorf(written.Pos, `a rule needs allow: names, globs, "*" for everything or [] for nothing`)
		}
		compiled := grant{principals: r.Principals(written.Principals)}
		reason := fmt.Sprintf("rule %d does not allow it", i+1)
		if written.Allow != nil {
			allow := r.Globs(written.Allow, kinds)
			compiled.unlisted = decidedAtLoad(r.Outline, reason, func(c *compose.Component) bool { return !allow.Grants(c) })
		}
		if written.Deny != nil {
			deny := r.Globs(written.Deny, kinds)
			compiled.denied = decidedAtLoad(r.Outline, reason, func(c *compose.Component) bool { return deny.Match(c.Name) })
		}
		grants = append(grants, compiled)
	}
	return rule.Behavior{Ops: rule.Using, Allows: allowedBy(grants), Hides: func(caller *compose.Caller) test {
		var unlisted, denied []test
		for _, grant := range grants {
			if !grant.principals.Match(caller) {
				continue
			}
			unlisted, denied = appendSet(unlisted, grant.unlisted), appendSet(denied, grant.denied)
			if !all {
				break
			}
		}
		if unlisted == nil {
			unlisted = appendSet(nil, otherwise)
		}
		return combine(unlisted, denied)
	}}
}

func allowedBy(grants []grant) func(*compose.Caller, *compose.Component) string {
	return func(caller *compose.Caller, component *compose.Component) string {
		for i, grant := range grants {
			if grant.principals.Match(caller) && grant.unlisted != nil && grant.unlisted(component) == "" {
				return fmt.Sprintf("rule %d allows it", i+1)
			}
		}
		return "the default allows it"
	}
}

func appendSet(tests []test, t test) []test {
	if t == nil {
		return tests
	}
	return append(tests, t)
}

// combine returns the test that hides what any of denied hides, and what all of unlisted do.
func combine(unlisted, denied []test) test {
	if unlisted == nil && denied == nil {
		return nil
	}
	return func(component *compose.Component) (reason string) {
		for _, hides := range denied {
			reason = hides(component)
			if reason != "" {
				return reason
			}
		}
		for _, hides := range unlisted {
			reason = hides(component)
			if reason == "" {
				break
			}
		}
		return reason
	}
}

// decidedAtLoad returns a test that has its answers ready for the declared components, since each
// list asks about them all.
func decidedAtLoad(outline *compose.Outline, reason string, hides func(*compose.Component) bool) test {
	answers := map[*compose.Component]bool{}
	for _, components := range outline.Declared {
		for _, component := range components {
			answers[component] = hides(component)
		}
	}
	return func(component *compose.Component) string {
		if hidden, declared := answers[component]; hidden || !declared && hides(component) {
			return reason
		}
		return ""
	}
}
