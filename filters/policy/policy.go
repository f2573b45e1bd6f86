// Package policy passes or refuses a tool call, or its result, by a rule in CEL or Rego.
package policy

import (
	"context"
	"errors"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/filters/rule"
	"github.com/attache-mcp/attache/internal/config"
)

// Settings is the filter's own keys. It takes exactly one of CEL, Rego and RegoSource.
type Settings struct {
	Event      config.Text     `key:"event" enum:"before_call,after_call" doc:"Default: before_call."`
	CEL        config.Code     `key:"cel" doc:"True passes."`
	Rego       config.File     `key:"rego" doc:"A Rego file, whose package's allow decides."`
	RegoSource config.Code     `key:"rego_source" doc:"A Rego module written inline."`
	Message    config.Template `key:"message" doc:"What a refused caller is told."`
}

var ops = []compose.Op{compose.OpCall}

// test reports whether a request complies.
type test func(context.Context, *template.Vars) (bool, error)

func unread(context.Context, *template.Vars) (bool, error) {
	return false, errors.New("the Rego file could not be read")
}

// Describe is for rule.Describe.
func (s *Settings) Describe() rule.Info { return rule.Info{File: s.Rego.Data} }

// Compile returns what the filter does.
func (s *Settings) Compile(r *rule.Rule) rule.Behavior {
	after := s.Event.Value == "after_call"
	roots, subject := rule.BeforeCall, "the call"
	if after {
		roots, subject = rule.AfterCall, "the result"
	}
	var tests []test
	if s.CEL.IsSet() {
		tests = append(tests, r.Condition(s.CEL, roots).Eval)
	}
	if s.Rego.IsSet() && s.Rego.Data == nil { // the loader has said why, though offline it may only have warned
		tests = append(tests, unread)
	} else if s.Rego.IsSet() {
		tests = append(tests, compileRego(r, module{string(s.Rego.Data), s.Rego.Pos, s.Rego.Name}, roots))
	}
	if s.RegoSource.IsSet() {
		tests = append(tests, compileRego(r, module{source: s.RegoSource.Source, pos: s.RegoSource.Pos}, roots))
	}
	if len(tests) != 1 {
		r.Errorf(r.Pos, "policy needs exactly one of cel, rego and rego_source")
	}
	message := r.Text(s.Message, roots)

	judge := func(ctx context.Context, u *compose.Use) error {
		vars := rule.Vars(u)
		if complies, err := tests[0](ctx, vars); complies || err != nil {
			return err
		}
		if message != nil {
			if text, err := message.Eval(ctx, vars); err == nil {
				return &rule.Violation{Reason: text}
			}
		}
		return rule.Violatef("%s is not allowed", subject)
	}
	if after {
		return rule.Behavior{Ops: ops, Stages: compose.Stages{After: judge}}
	}
	return rule.Behavior{Ops: ops, Stages: compose.Stages{Judge: judge}}
}
