package endpoint

import (
	"errors"
	"net/http"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/processor/endpoint/admission"
	"github.com/attache-mcp/attache/processor/endpoint/subscription"
	"github.com/attache-mcp/attache/processor/transport"
)

// maxListenID bounds the memory of an idle stream, which keeps its request's id.
const maxListenID = 1 << 10

func (r *request) listen() response {
	filter, err := subscription.ParseFilter(r.Members.Get("notifications"), r.x.gen.described.Offers)
	switch {
	case err != nil:
		return r.x.failure(err)
	case len(r.ID) > maxListenID:
		return refuse(http.StatusBadRequest, mcp.CodeInvalidRequest, "the id of a stream must be at most %d bytes", maxListenID)
	case len(filter.TaskIDs) > 0 && !r.TakesTasks():
		return needsTasks()
	case !r.x.out.CanStream():
		return refuse(http.StatusNotAcceptable, mcp.CodeInvalidRequest, "%v", transport.ErrNoStream)
	}
	return r.x.admitStream(subscription.Listen(r.ID, filter, r.x.taskOwner()))
}

// openSessionStream serves a legacy client's GET, which the filters see as subscriptions/listen.
func (x *exchange) openSessionStream() response {
	if x.head.Header[mcp.HeaderSession] == "" || !x.out.CanStream() {
		return methodNotAllowed("send MCP requests with POST; GET needs a session, and gives text/event-stream")
	}
	if refusal := x.requireSession(); refusal != nil {
		return *refusal
	}
	r := &request{x: x, call: x.newCall()}
	r.Method, r.Revision = mcp.MethodListen, x.session.Revision
	defer r.call.Budget.Release()
	if err := x.gen.Admit(x.connected, r.call, r.Method); err != nil {
		refusal := r.failed(err)
		refusal.status = max(refusal.status, http.StatusForbidden)
		return refusal
	}
	return x.admitStream(subscription.ForSession(x.session))
}

// admitStream makes the exchange an idle stream, if there is room for one.
func (x *exchange) admitStream(stream *subscription.Stream) response {
	select {
	case <-x.endpoint.draining:
		return unavailable(admission.ErrDraining)
	default:
	}
	if err := x.endpoint.load.BeginStream(x.callerID, x.gen.limits); err != nil {
		return unavailable(err)
	}
	x.stream = stream
	return response{noBody: true}
}

func (x *exchange) runStream() {
	defer func() {
		if cause := recover(); cause != nil {
			_ = x.endpoint.logPanic(x.newCall(), cause)
		}
		x.endpoint.load.EndStream(x.callerID) // before the client sees the end, so that it can reconnect at once
		id, result := x.stream.Close()
		x.respond(response{id: id, result: x.gen.described.ModernResult(result), noBody: id == nil})
	}()
	x.head.Header = map[string]string{"authorization": x.head.Header["authorization"]}
	x.stream.Run(x.connected, x, x.out, x.endpoint.draining, x.expiry)
}

// View implements subscription.Host.
func (x *exchange) View() (*compose.Snapshot, *compose.Caller, <-chan struct{}) {
	return x.gen.Snapshot, x.caller, x.gen.replaced
}

// Reload implements subscription.Host. The stream ends if the new snapshot lacks its toolset, or does not accept its caller.
func (x *exchange) Reload(refresh func()) bool {
	old := x.gen
	x.gen = x.endpoint.acquire()
	old.release()
	view := x.gen.views[old.toolset]
	if view == nil {
		return false
	}
	x.gen = view
	caller, _, err := x.gen.auth.Identify(x.head)
	if err != nil || caller.ID() != x.callerID {
		return false
	}
	caller.Session, caller.Headers, x.caller = x.caller.Session, x.caller.Headers, caller

	select {
	case x.endpoint.refreshes <- struct{}{}:
		defer func() { <-x.endpoint.refreshes }()
		refresh()
		return true
	case <-x.connected.Done():
	case <-x.endpoint.draining:
	}
	return false
}

func (r *request) subscribe() response {
	op, err := r.operation()
	if err != nil {
		return invalidParams("%v", err)
	}
	if _, err := r.x.gen.Find(r.ctx, r.call, compose.Resource, op.Key); err != nil {
		if refusal, ok := errors.AsType[*compose.Refusal](err); ok {
			r.call.Refused(r.Method, refusal)
		}
		return r.failed(err)
	}
	return r.setSubscribed(op.Key, true)
}

func (r *request) unsubscribe() response {
	uri := rawjson.Text(r.Members.Get("uri"))
	if uri == "" {
		return invalidParams("uri must be a string that is not empty")
	}
	return r.setSubscribed(uri, false)
}

func (r *request) setSubscribed(uri string, subscribed bool) response {
	if r.x.session == nil {
		return needsSession()
	}
	return r.x.resultOr(nil, subscription.Set(r.x.endpoint.life, r.x.session, uri, subscribed))
}
