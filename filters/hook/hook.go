// Package hook runs a script before or after a request.
package hook

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/script"
	"github.com/attache-mcp/attache/filters/rule"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// Settings is the filter's own keys. It takes exactly one of JS and Lua.
type Settings struct {
	Event config.Text `key:"event,required" enum:"before_request,after_list,before_call,after_call,before_read,after_read,before_get,after_get"`
	JS    config.Code `key:"js" doc:"One JavaScript expression over ctx."`
	Lua   config.Code `key:"lua" doc:"A Lua chunk over ctx."`
}

var ops = map[string]compose.Op{"call": compose.OpCall, "read": compose.OpRead, "get": compose.OpGet}

type hook struct {
	*rule.Rule
	event  string
	script *script.Script
}

// Describe is for rule.Describe.
func (s *Settings) Describe() rule.Info {
	return rule.Info{Rewrites: strings.HasPrefix(s.Event.Value, "before_")}
}

// Compile returns what the filter does.
func (s *Settings) Compile(r *rule.Rule) rule.Behavior {
	h := &hook{Rule: r, event: s.Event.Value}
	if s.JS.IsSet() == s.Lua.IsSet() {
		r.Errorf(r.Pos, "hook needs exactly one of js and lua")
	} else {
		h.script = r.Scripts.Compile(r.Env, s.JS, s.Lua)
	}
	switch side, subject, _ := strings.Cut(h.event, "_"); {
	case subject == "request":
		if r.Env.Server != r.Env.Tree.Root {
			r.Env.Problems.Warnf(s.Event.Pos, "before_request runs only in the file being served, so it is ignored in mounted server %q", r.Env.Name())
		}
		return rule.Behavior{Admit: h.admit}
	case subject == "list":
		return rule.Behavior{Ops: rule.Using, List: h.list}
	case side == "before":
		r.Reads(r.Pos, [][]string{{"args"}}, rule.BeforeCall)
		return rule.Behavior{Ops: []compose.Op{ops[subject]}, Stages: compose.Stages{Before: h.before}}
	default:
		return rule.Behavior{Ops: []compose.Op{ops[subject]}, Stages: compose.Stages{After: h.after}}
	}
}

func (h *hook) admit(ctx context.Context, caller *compose.Caller, method string) error {
	_, err := h.run(ctx, caller, h.Env.Name(), rawjson.Object{{Key: "method", Value: rawjson.String(method)}}, "")
	return err
}

func (h *hook) before(ctx context.Context, u *compose.Use) error {
	changes := "arguments"
	if u.Request.Op == compose.OpRead {
		changes = ""
	}
	args, err := h.run(ctx, u.Request.Caller, u.Component.Origin, describe(u), changes)
	if args == nil {
		return err
	}
	if args.Kind() != '{' {
		return errors.New("the hook's arguments must be an object")
	}
	// The caller's TENANT would otherwise travel beside the tenant that the hook wrote.
	if clash := rule.CheckDistinct(args); clash != nil {
		return clash
	}
	u.Args = args
	return err
}

func (h *hook) after(ctx context.Context, u *compose.Use) error {
	result, err := h.run(ctx, u.Request.Caller, u.Component.Origin, describe(u).With("result", u.Result.Members.JSON()), "result")
	if result == nil {
		return err
	}
	needed := [...]string{compose.OpCall: "content", compose.OpRead: "contents", compose.OpGet: "messages"}[u.Request.Op]
	if rawjson.Get(result, needed).Kind() != '[' {
		return fmt.Errorf("the hook's result must be a whole MCP result, with a list under %q", needed)
	}
	u.Result = &compose.Result{Members: rawjson.Split(result).With("resultType", nil), Cause: u.Result.Cause}
	return err
}

func describe(u *compose.Use) rawjson.Object {
	event := rawjson.Object{
		{Key: "method", Value: rawjson.String(u.Request.Method())},
		{Key: "name", Value: rawjson.String(u.Component.Name)},
	}
	if u.Request.Op == compose.OpRead {
		return event.With("uri", rawjson.String(u.Request.Key))
	}
	return event.With("args", u.Args)
}

// run runs the script and acts on its assigns and its deny. It returns the value under changes,
// the one other key that this event lets it return.
func (h *hook) run(ctx context.Context, caller *compose.Caller, server string, event rawjson.Object, changes string) (changed jsontext.Value, err error) {
	returned, err := h.script.Run(ctx, caller, append(event,
		rawjson.Member{Key: "principal", Value: caller.Principal()},
		rawjson.Member{Key: "server", Value: rawjson.String(server)},
		rawjson.Member{Key: "assigns", Value: caller.Assigns()},
	).JSON())
	if err != nil || len(returned) == 0 || returned.Kind() == 'n' {
		return nil, err
	}
	allowed := slices.DeleteFunc([]string{changes, "assigns", "deny"}, func(key string) bool { return key == "" })
	if returned.Kind() != '{' {
		return nil, fmt.Errorf("a %s hook returns nothing, or an object with any of %s", h.event, strings.Join(allowed, ", "))
	}
	var denial error
	for key, value := range rawjson.Members(returned) {
		switch {
		case !slices.Contains(allowed, key):
			return nil, fmt.Errorf("a %s hook cannot return %.100q: expected any of %s", h.event, key, strings.Join(allowed, ", "))
		case value.Kind() == 'n':
		case key == "deny":
			denial = h.deny(value)
		case key == changes:
			changed = value
		case value.Kind() != '{':
			return nil, errors.New("the hook's assigns must be an object")
		default:
			caller.Assign(value)
		}
	}
	return changed, denial
}
