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
	Rules   []*Grant    `key:"rules" doc:"The first rule that matches the caller decides."`
}

// Grant is what some callers may use. The first that matches a caller decides.
type Grant struct {
	Pos        config.Pos
	Principals []rule.Principal `key:"principals" doc:"The callers that the rule is for. Default: everyone."`
	Allow      []config.Text    `key:"allow" doc:"Names or globs. An empty list allows nothing."`
	Deny       []config.Text    `key:"deny" doc:"Exceptions to allow."`
}

type test = func(*compose.Component) string

type grant struct {
	principals rule.Principals
	hides      test
}

// Describe is for rule.Describe.
func (s *Settings) Describe() rule.Info {
	info := rule.Info{OnlyHides: true}
	for _, grant := range s.Rules {
		info.Principals = append(info.Principals, grant.Principals...)
	}
	return info
}

// Compile returns what the filter does.
func (s *Settings) Compile(r *rule.Rule) rule.Behavior {
	var otherwise test
	if s.Default.Value != "allow" {
		otherwise = func(*compose.Component) string { return "no rule matches this caller" }
	}
	kinds := r.Kinds(rule.Using)
	var grants []grant
	for i, written := range s.Rules {
		if i > 0 && len(s.Rules[i-1].Principals) == 0 {
			r.Env.Problems.Warnf(written.Pos, "this rule is never reached: the one before it has no principals, and so matches every caller")
		}
		if written.Allow == nil {
			r.Errorf(written.Pos, `a rule needs allow: names, globs, "*" for everything or [] for nothing`)
		}
		allow, deny := r.Globs(written.Allow, kinds), r.Globs(written.Deny, kinds)
		reason := fmt.Sprintf("rule %d does not allow it", i+1)
		grants = append(grants, grant{r.Principals(written.Principals), decidedAtLoad(r.Outline, func(component *compose.Component) string {
			if allow.Grants(component) && (written.Deny == nil || !deny.Match(component.Name)) {
				return ""
			}
			return reason
		})})
	}
	return rule.Behavior{Ops: rule.Using, Hides: func(caller *compose.Caller) test {
		for _, grant := range grants {
			if grant.principals.Match(caller) {
				return grant.hides
			}
		}
		return otherwise
	}}
}

// decidedAtLoad returns a test that has its answers ready for the declared components, since each
// list asks about them all.
func decidedAtLoad(outline *compose.Outline, hides test) test {
	reasons := map[*compose.Component]string{}
	for _, components := range outline.Declared {
		for _, component := range components {
			reasons[component] = hides(component)
		}
	}
	return func(component *compose.Component) string {
		if reason, declared := reasons[component]; declared {
			return reason
		}
		return hides(component)
	}
}
