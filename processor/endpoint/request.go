package endpoint

import (
	"context"
	"net/http"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/processor/endpoint/era"
	"github.com/attache-mcp/attache/processor/endpoint/session"
)

// request is one JSON-RPC message of an exchange.
type request struct {
	era.Message
	x *exchange

	call   *compose.Call
	ctx    context.Context
	cancel context.CancelCauseFunc
	// ignoreCancel stops the client's leaving, or its cancellation, from ending ctx.
	ignoreCancel func()
}

// negotiate works out the client's terms, from the message or its session, or refuses the message.
func (r *request) negotiate() *response {
	if err := r.Negotiate(); err != nil {
		return new(badRequest(err))
	}
	if r.Revision == "" {
		revision, refusal := r.x.legacyRevision()
		if refusal != nil {
			return refusal
		}
		r.Revision = revision
		if s := r.x.session; s != nil {
			r.Capabilities, r.LogLevel = s.Capabilities, s.LogLevel
		}
	}
	if err := r.CheckMirrors(); err != nil {
		return new(badRequest(err))
	}
	return nil
}

// dispatch admits a request and has its method serve it.
func (r *request) dispatch() (served response) {
	x, e := r.x, r.x.endpoint
	m, modern := methods[r.Method], r.Revision.Modern()
	if modern && !m.modern || !modern && !m.legacy {
		return r.methodNotFound()
	}
	if m.limited {
		if err := x.buffer.Overloaded(); err != nil {
			return unavailable(err)
		}
		if err := e.load.BeginCall(x.callerID, x.gen.limits); err != nil {
			return unavailable(err)
		}
		defer e.load.EndCall(x.callerID)
		x.out.KeepOpen()
	}

	r.call = x.newCall()
	defer r.call.Budget.Release()
	r.call.TraceContext = r.traceContext()
	ctx, cancel := context.WithCancelCause(e.life)
	defer cancel(nil)
	r.ctx, r.cancel = ctx, cancel
	r.ignoreCancel = r.watchCancel()
	defer r.ignoreCancel()
	defer func() {
		if cause := recover(); cause != nil {
			served = response{err: e.logPanic(r.call, cause)}
		}
	}()

	if err := x.gen.Admit(r.ctx, r.call, r.Method); err != nil {
		return r.failed(err)
	}
	return m.serve(r)
}

// methodNotFound is no 404 for a legacy client, which would take that for the end of its session.
func (r *request) methodNotFound() response {
	status := http.StatusOK
	if r.Revision.Modern() {
		status = http.StatusNotFound
	}
	return refuse(status, mcp.CodeMethodNotFound, "unknown method %.100q", r.Method)
}

// watchCancel lets the client cancel: a modern one by leaving, a legacy one by saying so.
func (r *request) watchCancel() (stop func()) {
	switch {
	case r.Revision.Modern():
		stop := context.AfterFunc(r.x.connected, func() { r.cancel(session.ErrCancelled) })
		return func() { stop() }
	case r.x.session == nil:
		return func() {}
	}
	return r.x.session.OnCancel(r.ID, r.cancel)
}

// address gives a response this request's id, and the form of its era.
func (r *request) address(to response) response {
	if r.IsRequest() {
		to.id = r.ID
	}
	if r.Revision.Modern() && to.err == nil && !to.noBody {
		to.result = r.x.gen.described.ModernResult(to.result)
	}
	return to
}
