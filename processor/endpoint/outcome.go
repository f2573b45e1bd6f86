package endpoint

import (
	"errors"
	"fmt"
	"net/http"

	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/metadata"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/processor/endpoint/era"
	"github.com/attache-mcp/attache/processor/transport"
)

// metaCallID names, in a failure's _meta, the call to look for in the logs.
const metaCallID = "attache/callId"

// failed answers a request that failed outside the pipeline.
func (r *request) failed(err error) response {
	op, _ := r.operation()
	reply := r.record(op, nil, err)
	if op.Key == "" && reply.Refusal != nil && reply.Refusal.Kind == compose.NotFound {
		return invalidParams("not found")
	}
	return r.present(op, reply)
}

// record counts an outcome, logs a failure, and returns what the client is told. Nothing below logs one.
func (r *request) record(op *compose.Request, result *compose.Result, err error) compose.Reply {
	reply := op.Reply(result, err)
	r.count(op, reply.Outcome, reply.Refusal)
	if reply.Outcome == compose.OutcomeOK {
		return reply
	}
	level := zap.InfoLevel
	if reply.Outcome == compose.OutcomeError || reply.Outcome == compose.OutcomeTimeout {
		level = zap.WarnLevel
	}
	entry := r.x.endpoint.log.Check(level, "call failed")
	if entry == nil {
		return reply
	}
	fields := []zap.Field{zap.String("call_id", r.call.ID), zap.String("method", r.Method), zap.String("outcome", string(reply.Outcome))}
	if target := r.call.Target; target != nil {
		fields = append(fields, zap.String("server", target.Origin), zap.String("name", target.Name))
	}
	if err == nil {
		err = result.Cause
	}
	if err != nil {
		fields = append(fields, zap.String("error", fmt.Sprintf("%.1000s", r.call.Secrets.Hide(err.Error()))))
	}
	entry.Write(fields...)
	return reply
}

func (r *request) count(op *compose.Request, outcome compose.Outcome, refusal *compose.Refusal) {
	r.x.out.Count(func(s *transport.Stats) {
		s.CallID = r.call.ID
		if refusal != nil && refusal.Filter != "" {
			s.Filter, s.RefusedBy = refusal.Filter, refusal.Server
		}
		if op.Op != compose.OpCall {
			return
		}
		s.Outcome, s.Server, s.Tool = string(outcome), r.x.gen.outline.Name, metadata.Unknown
		if target := r.call.Target; target != nil {
			s.Server, s.Tool = target.Origin, target.Name
			if target.Untagged || target.Unlisted {
				s.Tool = "(other)"
			}
		}
	})
}

// present puts a reply in the form that the client's revision expects.
func (r *request) present(op *compose.Request, reply compose.Reply) response {
	refusal := reply.Refusal
	switch {
	case reply.Overloaded:
		if reply.Error != nil {
			return unavailable(reply.Error)
		}
		return unavailable(errors.New(r.call.Secrets.Hide(reply.Result.Cause.Error())))
	case refusal != nil && refusal.Kind == compose.Forbidden && reply.Error != nil:
		forbidden := response{status: http.StatusForbidden, err: reply.Error}
		if len(refusal.Scopes) > 0 {
			forbidden.header = r.x.gen.resource.ScopeChallenge(r.x.head, r.x.caller, refusal.Scopes)
		}
		return forbidden
	case reply.Error != nil:
		status, err := era.TranslateError(*reply.Error, op.Op, r.Revision)
		return response{status: status, err: err}
	case reply.Result == nil:
		return refuse(http.StatusOK, mcp.CodeInternal, "the call needs input that this client cannot give")
	case refusal != nil && refusal.Kind == compose.Invalid && r.Revision < mcp.Revision20251125:
		return invalidParams("%s", r.call.Secrets.Hide(refusal.Error()))
	}
	result := reply.Result.Members.With("resultType", nil)
	if reply.Result.Cause != nil {
		result = result.With("_meta", rawjson.Set(result.Get("_meta"), rawjson.String(r.call.ID), metaCallID))
	}
	switch {
	case !r.Revision.Modern():
		result = era.LegacyResult(result, op, r.Revision)
	case op.Op == compose.OpRead:
		result = r.readHints(result)
	}
	return response{result: result}
}
