package endpoint

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/processor/endpoint/session"
)

// operation returns the request as the pipeline sees it, and what is wrong with its params.
// For a method that is no operation, it serves only to put a failure into words.
func (r *request) operation() (*compose.Request, error) {
	op := &compose.Request{Call: r.call, Op: compose.OpGet, Args: jsontext.Value(`{}`), Params: r.Params}
	member, holder := "name", r.Members
	switch r.Method {
	case mcp.MethodCallTool:
		op.Op, op.Kind = compose.OpCall, compose.Tool
	case mcp.MethodGetPrompt:
		op.Kind = compose.Prompt
	case mcp.MethodReadResource, mcp.MethodSubscribe:
		op.Op, op.Kind, member = compose.OpRead, compose.Resource, "uri"
	case mcp.MethodComplete:
		op.Op, op.Kind, holder = compose.OpComplete, compose.Prompt, r.Ref
		switch rawjson.Text(holder.Get("type")) {
		case "ref/prompt":
		case "ref/resource":
			op.Kind, member = compose.Template, "uri"
		default:
			return op, errors.New("ref.type must be ref/prompt or ref/resource")
		}
		if rawjson.Text(r.Members.Get("argument"), "name") == "" {
			return op, errors.New("argument.name must be a string")
		}
	}
	op.Key = rawjson.Text(holder.Get(member))
	if op.Key == "" {
		return op, fmt.Errorf("%s must be a string that is not empty", member)
	}
	switch args := r.Members.Get("arguments"); {
	case op.Op != compose.OpCall && op.Op != compose.OpGet, args == nil, args.Kind() == 'n':
	case args.Kind() == '{':
		op.Args = args
	default:
		return op, errors.New("arguments must be an object")
	}
	return op, nil
}

// operate serves a call, a read, a get or a completion.
func (r *request) operate() response {
	op, err := r.operation()
	if err != nil {
		r.count(op, compose.OutcomeInvalid, nil)
		return invalidParams("%v", err)
	}
	x, c := r.x, newClient(r, op)
	op.Client = c
	if err := c.input.Resume(x.endpoint.life); err != nil {
		r.count(op, compose.OutcomeInvalid, nil)
		return x.failure(err)
	}

	var mismatch *mcp.Error
	result, err := r.invoke(op, func(component *compose.Component) error {
		mismatch = x.gen.described.CheckParamHeaders(&r.Message, op, component)
		if mismatch != nil {
			return compose.Invalidf("%s", mismatch.Message)
		}
		// This stands if the client leaves a stream before its end.
		r.count(op, compose.OutcomeCancelled, nil)
		return nil
	})
	reply := r.record(op, result, err)
	running := c.close()
	switch {
	case mismatch != nil:
		return badRequest(mismatch)
	case running != nil:
		r.finishTask(running, r.present(op, reply), reply.Outcome)
		return response{noBody: true}
	case reply.Input != nil && r.Revision.Modern() && op.Op != compose.OpComplete:
		return r.suspend(c, reply.Input.Questions)
	case !r.Revision.Modern() && x.out.CanStream() && errors.Is(context.Cause(r.ctx), session.ErrCancelled):
		return response{noBody: true} // only a stream can end without a response
	}
	return r.present(op, reply)
}

func (r *request) suspend(c *client, questions rawjson.Object) response {
	result, err := c.input.Suspend(r.x.endpoint.life, questions)
	if err != nil {
		r.record(c.input.Op, nil, err)
		// No 503, which would invite the client to repeat the steps that have run.
		return refuse(http.StatusOK, mcp.CodeInternal, "the state of call %s cannot be kept for its next round", r.call.ID)
	}
	return response{result: result}
}

// invoke turns a panic into an error here, so that a task still gets its ending.
func (r *request) invoke(op *compose.Request, inspect func(*compose.Component) error) (result *compose.Result, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			result, err = nil, r.x.endpoint.logPanic(r.call, cause)
		}
	}()
	result, err = compose.Invoke(r.ctx, r.x.gen.Server, op, inspect)
	if limit, ok := errors.AsType[*compose.LimitError](context.Cause(r.ctx)); ok {
		return nil, limit
	}
	return result, err
}
