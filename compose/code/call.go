package code

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/schema"
	"github.com/attache-mcp/attache/compose/script"
	"github.com/attache-mcp/attache/compose/steps"
	"github.com/attache-mcp/attache/compose/steps/toolstep"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/outbound"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// maxExcerpt is how much of a call's arguments tells it from the others, in characters.
const maxExcerpt = 120

// ending is a call's answer, or else err: a suspension, or a failure that the code may not catch.
type ending struct {
	answer
	err error
}

// call makes one of the code's calls, as a step of its request.
func (t Tools) call(ctx context.Context, r *compose.Request, number int, call script.ToolCall) (ended ending) {
	ended.Call = number
	defer func() {
		if cause := recover(); cause != nil {
			ended.err = fmt.Errorf("internal error: %v", cause)
		}
		if ended.Writes != (steps.Writes{}) {
			ended.Tool, ended.Excerpt = call.Name, cut(r.Secrets.Hide(string(call.Args)), maxExcerpt)
		}
	}()
	server := &watched{Server: t.Server, args: call.Args, writes: &ended.Writes}
	if call.Args.Kind() != '{' {
		call.Args = nil // watched refuses it, once the tool is known
	}
	result, err := r.CallTool(steps.WithWrites(ctx, &ended.Writes), server, "code["+strconv.Itoa(number)+"]", call.Name, call.Args)
	refusal, refused := errors.AsType[*compose.Refusal](err)
	if err == nil {
		body, failure := toolstep.Value(result, &r.Secrets)
		ended.Value, err = body.JSON, failure
		if ignored := rawjson.Get(result.Members.Get("_meta"), schema.MetaIgnored); ignored != nil {
			ended.Warning = fmt.Sprintf("%s ignored the arguments %s. It is:\n%s", call.Name, ignored, Arguments(server.tool))
		}
	}
	_, isLimit := errors.AsType[*compose.LimitError](err)
	switch {
	case err == nil:
	case isLimit || errors.Is(err, compose.ErrOverloaded) || compose.Suspended(err) != nil:
		ended.err = err
	case refused && refusal.Kind == compose.NotFound:
		ended.Error = fmt.Sprintf("unknown tool %.200q", call.Name)
		for i, similar := range t.Similar(ctx, r.Call, call.Name) {
			if i == 0 {
				ended.Error += ". The nearest:"
			}
			ended.Error += "\n" + Arguments(similar)
		}
	case refused && refusal.Kind == compose.Invalid && server.tool != nil, server.rejected:
		ended.Error = fmt.Sprintf("%s: %v\n%s", call.Name, err, Arguments(server.tool))
	default:
		ended.Error = fmt.Sprintf("%.200s: %v", call.Name, err)
	}
	// The code may catch this and return it, in a result where nothing else hides secrets.
	ended.Error = r.Secrets.Hide(ended.Error)
	return ended
}

// watched is the server for one call. It notes which tool that reaches, and whether a proxied one
// writes, which the steps of a declared one report themselves.
type watched struct {
	compose.Server
	args   jsontext.Value
	tool   *compose.Component
	writes *steps.Writes
	// rejected is set where an upstream answered with a failure. It checks its own arguments, so they may be why.
	rejected bool
}

func (w *watched) Resolve(ctx context.Context, call *compose.Call, kind compose.Kind, key string) (compose.Route, error) {
	route, err := w.Server.Resolve(ctx, call, kind, key)
	if err != nil {
		return route, err
	}
	w.tool = route.Component
	if w.args.Kind() != '{' {
		refusing := *route.Component
		refusing.Prepare = func(context.Context, *compose.Request) (jsontext.Value, error) {
			return nil, compose.Invalidf("a tool takes one object of arguments")
		}
		route.Component = &refusing
	}
	if w.tool.Pos == (config.Pos{}) {
		route.Handle = w.watchProxied(route.Handle)
	}
	return route, nil
}

func (w *watched) watchProxied(handle compose.Handler) compose.Handler {
	return func(ctx context.Context, r *compose.Request) (*compose.Result, error) {
		result, err := handle(ctx, r)
		cause, failed := err, err != nil || result.IsError()
		if err == nil {
			cause = result.Cause
		}
		relayed, isRelayed := errors.AsType[*mcp.Error](cause)
		w.rejected = failed && cause == nil || isRelayed && relayed.Code == mcp.CodeInvalidParams
		if !w.tool.ReadOnly() {
			*w.writes = steps.Writes{Done: !failed, Possible: !isRelayed && unanswered(cause)}
		}
		return result, err
	}
}

// unanswered reports whether an upstream may have acted on a call that failed.
func unanswered(err error) bool {
	if egress, ok := errors.AsType[*outbound.Error](err); ok {
		return egress.Fault == outbound.FaultReset
	}
	_, refused := errors.AsType[*compose.Refusal](err)
	return err != nil && !refused && compose.Suspended(err) == nil
}
