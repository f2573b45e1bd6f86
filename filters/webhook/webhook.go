// Package webhook asks an outside service, such as a guardrail or a policy server, about a call.
package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/rest"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/filters/rule"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// Settings is the filter's own keys.
type Settings struct {
	Event   config.Text     `key:"event" enum:"before_call,after_call" doc:"Default: before_call."`
	HTTP    *rest.HTTP      `key:"http,required" doc:"The request to the service. Default: a POST that describes the call, with a timeout of 5s."`
	Allow   config.Code     `key:"allow" doc:"CEL over response: may the call pass? Default: response.body.allow."`
	Message config.Template `key:"message" doc:"What a refused caller is told. Default: the answer's reason."`
	Rewrite config.Shape    `key:"rewrite" doc:"The new arguments or result, as a template. Default: the answer's arguments or result, if it has any."`
}

const beforeCall = "before_call"

type webhook struct {
	call    *rest.Call
	allow   *template.Condition
	message *template.Text
	rewrite *template.JSON
}

// Describe is for rule.Describe.
func (s *Settings) Describe() rule.Info {
	return rule.Info{Reaches: rule.ServiceReaches(s.HTTP), Rewrites: s.Event.Or(beforeCall) == beforeCall}
}

// description is the default body.
func (s *Settings) description() [][2]string {
	event := s.Event.Or(beforeCall)
	members := [][2]string{
		{"event", event}, {"call_id", "${call.id}"}, {"server", "${server}"}, {"tool", "${tool}"},
		{"principal", "${principal}"}, {"arguments", "${args}"},
	}
	if event != beforeCall {
		members = append(members, [2]string{"result", "${result}"})
	}
	return members
}

// Compile returns what the filter does.
func (s *Settings) Compile(r *rule.Rule) rule.Behavior {
	before := s.Event.Or(beforeCall) == beforeCall
	roots, rewritten := rule.AfterCall, "result"
	if before {
		roots, rewritten = rule.BeforeCall, "arguments"
	}
	at := s.HTTP.Pos
	if !s.Rewrite.IsSet() {
		s.Rewrite.Data = config.Data{Kind: config.String, Text: "${?response.body." + rewritten + "}", Pos: at}
	}
	r.Reads(at, [][]string{{"args"}}, roots) // the service may read any of them
	answered := roots | template.Response
	w := &webhook{
		call:    r.Service(s.HTTP, roots, s.description()),
		allow:   r.Condition(cmp.Or(s.Allow, config.Code{Source: "response.body.allow", Pos: at}), answered),
		message: r.Text(cmp.Or(s.Message, config.Template{Source: "${response.body.reason}", Pos: at}), answered),
		rewrite: template.CompileJSON(r.Env, template.Scope{Roots: answered}, s.Rewrite),
	}
	behavior := rule.Behavior{Ops: []compose.Op{compose.OpCall}}
	if before {
		behavior.Before, behavior.Judge = w.before, w.judgeChanged
	} else {
		behavior.After = w.after
	}
	return behavior
}

// ask returns what the service would have in place of the arguments or the result, or nil.
func (w *webhook) ask(ctx context.Context, u *compose.Use) (jsontext.Value, error) {
	vars := rule.Vars(u)
	// An override or a hook may have put a secret in the arguments, and an upstream may echo one.
	vars.Args, vars.Result = u.Request.Secrets.HideJSON(vars.Args), u.Request.Secrets.HideJSON(vars.Result)
	response, err := w.call.Do(ctx, vars, &rest.Use{Step: "webhook"})
	if refused, answered := errors.AsType[*rest.StatusError](err); answered {
		return nil, fmt.Errorf("the service answered %s", rest.StatusLine(refused.Response.Status))
	}
	if err != nil {
		return nil, fmt.Errorf("the service gave no answer: %w", err)
	}
	vars.Response = response.Members()
	allowed, err := w.allow.Eval(ctx, vars)
	if err != nil {
		return nil, fmt.Errorf("the service's answer has no verdict: %w", err)
	}
	if !allowed {
		reason, _ := w.message.Eval(ctx, vars) // a refusal needs no reason
		return nil, rule.Violatef("%.1000s", cmp.Or(reason, "the service does not allow it"))
	}
	rewritten, err := w.rewrite.Eval(ctx, vars)
	if rewritten.Kind() == 'n' {
		return nil, err
	}
	return rewritten, err
}

func (w *webhook) before(ctx context.Context, u *compose.Use) error {
	u.Note = string(u.Args)
	args, err := w.ask(ctx, u)
	switch {
	case args == nil:
		return err
	case args.Kind() != '{':
		return errors.New("the service's arguments must be an object")
	}
	args = withSecrets(args, u.Args, &u.Request.Secrets)
	if hasStrayPlaceholder(args, u.Args, &u.Request.Secrets) {
		return errors.New("the service changed or moved a text that holds a secret")
	}
	// Validation may yet add defaults to them, so the Judge that follows at once asks nothing.
	u.Args, u.Note = args, ""
	return rule.CheckDistinct(args)
}

// judgeChanged asks again about arguments that a later filter wrote. The turn to change them has passed.
func (w *webhook) judgeChanged(ctx context.Context, u *compose.Use) error {
	asked := u.Note
	u.Note = string(u.Args)
	if asked == "" || asked == u.Note {
		return nil
	}
	args, err := w.ask(ctx, u)
	if err == nil && args != nil && !sameJSON(withSecrets(args, u.Args, &u.Request.Secrets), u.Args) {
		return errors.New("it would change arguments that a later filter wrote; list it after that filter")
	}
	return err
}

func sameJSON(a, b jsontext.Value) bool {
	a, b = a.Clone(), b.Clone()
	return a.Format(jsontext.ReorderRawObjects(true)) == nil && b.Format(jsontext.ReorderRawObjects(true)) == nil && string(a) == string(b)
}

func (w *webhook) after(ctx context.Context, u *compose.Use) error {
	result, err := w.ask(ctx, u)
	switch {
	case result == nil:
		return err
	case rawjson.Get(result, "content").Kind() != '[':
		return errors.New(`the service's result must be a whole MCP result, with a list under "content"`)
	}
	result = withSecrets(result, rule.Vars(u).Result, &u.Request.Secrets)
	u.Result = &compose.Result{Members: rawjson.Split(result).With("resultType", nil), Cause: u.Result.Cause}
	return nil
}
