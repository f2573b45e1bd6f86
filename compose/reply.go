package compose

import (
	"errors"
	"fmt"

	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// Reply is what a client is told of a request, with secrets hidden in whatever reports a failure.
// Exactly one of Result, Error and Input is set.
type Reply struct {
	Result *Result
	Error  *mcp.Error
	Input  *InputRequired

	Outcome Outcome
	// Refusal is set where the request was refused. Its kind may call for an HTTP status.
	Refusal *Refusal
	// Overloaded asks for a 503: the request failed for want of room, and repeating it would repeat no write.
	Overloaded bool
}

// Reply turns what Invoke returned into what the client is told.
func (r *Request) Reply(result *Result, err error) Reply {
	if err == nil && !result.IsError() {
		return Reply{Result: result, Outcome: OutcomeOK}
	}
	if input := Suspended(err); input != nil {
		return Reply{Input: input, Outcome: OutcomeOK}
	}
	cause := err
	if err == nil {
		cause = result.Cause
	}
	_, busy := errors.AsType[*ShareError](err)
	reply := Reply{Outcome: outcomeOf(cause), Overloaded: (busy || errors.Is(cause, ErrOverloaded)) && (r.Op != OpCall || !r.hasSent())}
	if err != nil {
		reply.Refusal, _ = errors.AsType[*Refusal](err)
		if failure := r.protocolError(err, reply.Refusal); failure != nil {
			reply.Error = &mcp.Error{Code: failure.Code, Message: r.Secrets.Hide(failure.Message), Data: r.Secrets.HideJSON(failure.Data)}
			return reply
		}
		result = Failed(err)
	}
	// Keys are hidden too, and no secret, whoever chose it, may turn a failure into a success.
	hidden := rawjson.Split(r.Secrets.HideJSON(result.Members.JSON())).With("isError", []byte("true"))
	reply.Result = &Result{Members: hidden, Cause: cause}
	return reply
}

// protocolError returns err as a JSON-RPC error, or nil where it belongs in an isError result.
func (r *Request) protocolError(err error, refusal *Refusal) *mcp.Error {
	if relayed, ok := errors.AsType[*mcp.Error](err); ok {
		return relayed
	}
	code := mcp.CodeInternal
	if refusal != nil {
		switch refusal.Kind {
		case NotFound:
			return r.notFound()
		case Forbidden, Rejected:
			return &mcp.Error{Code: mcp.CodeInvalidRequest, Message: refusal.Error()}
		case Invalid:
			code = mcp.CodeInvalidParams
		case Denied:
			code = mcp.CodeInvalidRequest
		}
	}
	if r.Op == OpCall {
		return nil
	}
	return &mcp.Error{Code: code, Message: err.Error()}
}

func (r *Request) notFound() *mcp.Error {
	failure := &mcp.Error{Code: mcp.CodeInvalidParams, Message: fmt.Sprintf("unknown %s %.200q", r.Kind, r.Key)}
	if r.Op == OpRead {
		failure.Data = rawjson.Object{{Key: "uri", Value: rawjson.String(r.Key)}}.JSON()
	}
	return failure
}
