package endpoint

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/share"
	"github.com/attache-mcp/attache/internal/state"
	"github.com/attache-mcp/attache/processor/endpoint/admission"
	"github.com/attache-mcp/attache/processor/endpoint/era"
	"github.com/attache-mcp/attache/processor/endpoint/identity"
	"github.com/attache-mcp/attache/processor/endpoint/session"
	"github.com/attache-mcp/attache/processor/endpoint/subscription"
	"github.com/attache-mcp/attache/processor/transport"
)

// maxBatch bounds the work that one HTTP request can ask for.
const maxBatch = 100

// exchange is one HTTP request and its response.
type exchange struct {
	endpoint *Endpoint
	gen      *generation
	// connected ends when the client leaves.
	connected context.Context
	head      *transport.Head
	wire      transport.Wire
	out       *transport.Writer
	buffer    admission.Buffer

	caller   *compose.Caller
	callerID string
	// expiry is when the caller's token lapses, if it does.
	expiry time.Time
	// session is nil for a modern client, and for a legacy one that sent no id.
	session *session.Session
	// stream is set by a request that becomes an idle stream.
	stream *subscription.Stream
}

func (x *exchange) serveMCP() {
	head := x.head
	revision := mcp.Revision(head.Header[mcp.HeaderVersion])
	if head.Method != http.MethodOptions {
		x.out.Count(func(s *transport.Stats) { s.Method, s.Era = x.provisionalMethod(), era.Name(revision) })
	}
	if refusal := x.checkOrigin(); refusal != nil {
		x.respond(*refusal)
		return
	}
	if head.Method == http.MethodOptions {
		x.respond(response{status: http.StatusNoContent, header: identity.Preflight(head.Header["access-control-request-headers"]), noBody: true})
		return
	}
	// Before the body is read, so that a stranger can make the process hold nothing.
	if refusal := x.authenticate(); refusal != nil {
		x.respond(*refusal)
		return
	}
	switch modern := revision == mcp.Revision20260728; {
	case head.Method == http.MethodPost:
		x.post()
	case head.Method == http.MethodGet && !modern:
		x.respondUnlessStreaming(x.openSessionStream())
	case head.Method == http.MethodDelete && !modern:
		x.respond(x.endSession())
	default:
		x.respond(methodNotAllowed("send MCP requests with POST"))
	}
}

func (x *exchange) respondUnlessStreaming(r response) {
	if x.stream == nil {
		x.respond(r)
	}
}

func methodNotAllowed(advice string) response {
	r := refuse(http.StatusMethodNotAllowed, mcp.CodeInvalidRequest, "%s", advice)
	r.header = []transport.Field{{Name: "allow", Value: "POST"}}
	return r
}

// provisionalMethod names a request for the stats and the audit log until its body has been read.
func (x *exchange) provisionalMethod() string {
	if method := x.head.Method; method == http.MethodGet || method == http.MethodDelete {
		return method
	}
	return methodTag(x.head.Header[mcp.HeaderMethod])
}

func (x *exchange) checkOrigin() *response {
	origin, fromBrowser := x.head.Header["origin"]
	if !fromBrowser {
		return nil
	}
	if identity.AllowsOrigin(x.gen.Endpoint, origin) {
		x.out.Header = identity.CORS(origin)
		return nil
	}
	return x.refuseCaller(http.StatusForbidden, nil, "origin", "the Origin is not one of endpoint.allowed_origins")
}

func (x *exchange) authenticate() *response {
	caller, expiry, err := x.gen.auth.Identify(x.head)
	if err == nil && x.endpoint.signIns.HasEnded(x.connected, x.gen.Endpoint, x.endpoint.store, caller) {
		err = errors.New("the token has been revoked")
	}
	if err != nil {
		status, header := x.gen.resource.Challenge(x.head, err)
		return x.refuseCaller(status, header, "auth", err.Error())
	}
	caller.Headers = identity.Headers(x.gen.Endpoint, x.head)
	x.caller, x.callerID, x.expiry = caller, caller.ID(), expiry
	x.buffer.BelongsTo(x.callerID)
	return nil
}

// owner is whom a session, a task or a suspended call belongs to: the caller, in this view alone.
func (x *exchange) owner() string {
	if x.gen.toolset == "" {
		return x.callerID
	}
	return "toolset:" + x.gen.toolset + ":" + x.callerID
}

// store is the shared state, in which what the caller makes attache keep counts against their share.
func (x *exchange) store() state.Store { return state.OwnedBy(x.endpoint.store, x.callerID) }

// refuseCaller audits, counts and answers a request that is refused before its caller is known.
func (x *exchange) refuseCaller(status int, header []transport.Field, filter, reason string) *response {
	refusal := &compose.Refusal{Kind: compose.Forbidden, Server: x.gen.outline.Name, Filter: filter, Reason: reason}
	call := x.gen.NewCall(&compose.Caller{Peer: x.head.Peer})
	call.Refused(x.provisionalMethod(), refusal)
	x.out.Count(func(s *transport.Stats) { s.CallID, s.Filter, s.RefusedBy = call.ID, filter, refusal.Server })
	return &response{status: status, header: header, err: mcp.Errorf(mcp.CodeInvalidRequest, "%s", reason)}
}

// readBody answers the request itself where it fails, unless the client has left.
func (x *exchange) readBody(limit config.Bytes) ([]byte, error) {
	body, err := x.buffer.ReadBody(x.head, x.wire, limit, x.refuseBody)
	if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
		x.refuseBody(err)
	}
	return body, err
}

func (x *exchange) refuseBody(err error) {
	switch {
	case errors.Is(err, admission.ErrTooLarge):
		x.respond(refuse(http.StatusRequestEntityTooLarge, mcp.CodeInvalidRequest, "%v", err))
	case errors.Is(err, admission.ErrTooSlow):
		x.respond(refuse(http.StatusRequestTimeout, mcp.CodeInvalidRequest, "%v", err))
	default:
		x.respond(unavailable(err))
	}
}

func (x *exchange) post() {
	mediaType, _, _ := strings.Cut(x.head.Header["content-type"], ";")
	if mediaType != "" && !strings.EqualFold(strings.TrimSpace(mediaType), "application/json") ||
		cmp.Or(x.head.Header["content-encoding"], "identity") != "identity" {
		x.respond(refuse(http.StatusUnsupportedMediaType, mcp.CodeInvalidRequest, "send the header Content-Type: application/json, and do not compress the body"))
		return
	}
	body, err := x.readBody(x.gen.limits.Request)
	if err != nil {
		return
	}
	if err := x.validate(body); err != nil {
		x.respond(badRequest(err))
		return
	}
	body = bytes.TrimSpace(body)
	if body[0] == '[' {
		x.batch(body)
		return
	}
	x.respondUnlessStreaming(x.receive(body, false))
}

// validate checks that a body is JSON. A large one takes turns with other callers' work.
func (x *exchange) validate(body []byte) *mcp.Error {
	if len(body) >= compose.LargeInput {
		done, err := x.endpoint.load.Shares.Compute(x.connected, share.Caller(x.callerID), share.Holder{})
		if err != nil {
			return mcp.Errorf(mcp.CodeInvalidRequest, "%v", err)
		}
		defer done()
	}
	return mcp.Validate(body, x.gen.limits.JSONDepth)
}

// batch answers its messages in order, one at a time, so that it costs no more than one call.
func (x *exchange) batch(body jsontext.Value) {
	x.out.Count(func(s *transport.Stats) { s.Method = "batch" })
	var messages []jsontext.Value
	for _, message := range rawjson.Elements(body) {
		messages = append(messages, message)
		if len(messages) > maxBatch {
			break
		}
	}
	revision, refusal := x.legacyRevision()
	switch {
	case refusal != nil:
		x.respond(*refusal)
		return
	case era.CheckBatch(revision) != nil:
		x.respond(badRequest(era.CheckBatch(revision)))
		return
	case len(messages) == 0 || len(messages) > maxBatch:
		x.respond(badRequest(mcp.Errorf(mcp.CodeInvalidRequest, "a batch must hold 1 to %d messages", maxBatch)))
		return
	}

	responses, limit := []byte{'['}, x.gen.limits.StreamBytes
	for _, message := range messages {
		r := x.receive(message, true)
		if r.noBody {
			continue
		}
		before := len(responses)
		responses = r.appendTo(rawjson.AppendComma(responses))
		if len(responses) > int(limit) {
			r.err = mcp.Errorf(mcp.CodeInternal, "%v", &compose.LimitError{Limit: "stream_bytes", Value: limit})
			responses = r.appendTo(rawjson.AppendComma(responses[:before]))
		}
		x.buffer.Hold(len(responses) - before)
	}
	if len(responses) == 1 {
		x.respond(accepted)
		return
	}
	x.out.Finish(http.StatusOK, nil, append(responses, ']'))
}

// receive handles one message of any kind.
func (x *exchange) receive(data jsontext.Value, batched bool) response {
	message, err := mcp.Parse(data)
	if err != nil {
		return response{status: http.StatusBadRequest, id: message.ID, err: err}
	}
	r := &request{x: x, Message: era.Message{Message: message, Header: x.head.Header, Batched: batched}}
	refusal := r.negotiate()
	x.out.Count(func(s *transport.Stats) {
		s.Era = era.Name(r.Revision)
		switch {
		case batched:
		case message.IsResponse():
			s.Method = "response"
		default:
			s.Method = methodTag(message.Method)
		}
	})
	switch {
	case refusal != nil:
		return r.address(*refusal)
	case message.IsRequest():
		return r.address(r.dispatch())
	}
	return r.deliver(data)
}

func (x *exchange) newCall() *compose.Call { return x.endpoint.newCall(x.gen, x.caller) }

func (e *Endpoint) newCall(g *generation, caller *compose.Caller) *compose.Call {
	call := g.NewCall(caller)
	call.Budget.Shares, call.Budget.Caller, call.Budget.ByServer = &e.load.Shares, share.Caller(caller.ID()), len(g.outline.Servers) > 1
	return call
}
