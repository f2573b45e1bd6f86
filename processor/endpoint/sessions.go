package endpoint

import (
	"cmp"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/processor/endpoint/era"
	"github.com/attache-mcp/attache/processor/endpoint/session"
	"github.com/attache-mcp/attache/processor/transport"
)

func (r *request) initialize() response {
	if r.Batched {
		return refuse(http.StatusOK, mcp.CodeInvalidRequest, "initialize cannot be part of a batch")
	}
	if r.Members.Get("protocolVersion").Kind() != '"' {
		return invalidParams("protocolVersion must be a string")
	}
	return response{
		header: []transport.Field{{Name: mcp.HeaderSession, Value: session.NewID(r.Revision, r.Members.Get("capabilities"))}},
		result: r.x.gen.described.InitializeResult(r.Revision, r.x.gen.Server.Outline().InstructionsFor(r.ctx, r.call)),
	}
}

// legacyRevision opens the session, if the client named one, and returns the revision in use.
func (x *exchange) legacyRevision() (mcp.Revision, *response) {
	header, id := mcp.Revision(x.head.Header[mcp.HeaderVersion]), x.head.Header[mcp.HeaderSession]
	if err := era.CheckVersion(string(header)); err != nil {
		return "", new(badRequest(err))
	}
	if id == "" || header.Modern() {
		return cmp.Or(header, mcp.Revision20250326), nil
	}
	if x.session == nil {
		x.session, x.caller.Session = x.endpoint.sessions.Open(x.endpoint.life, x.store(), x.owner(), id), id
	}
	if x.session == nil {
		return "", new(refuse(http.StatusNotFound, mcp.CodeInvalidRequest, "the session is unknown or has ended: send initialize again"))
	}
	return cmp.Or(header, x.session.Revision), nil
}

func needsSession() response {
	return badRequest(mcp.Errorf(mcp.CodeInvalidRequest, "this needs the Mcp-Session-Id header that initialize returned"))
}

// requireSession opens the session of a request that has no body.
func (x *exchange) requireSession() *response {
	if _, refusal := x.legacyRevision(); refusal != nil {
		return refusal
	}
	if x.session == nil {
		return new(needsSession())
	}
	return nil
}

func (r *request) setLevel() response {
	level := rawjson.Text(r.Members.Get("level"))
	if err := era.CheckLogLevel(level); err != nil {
		return response{err: err}
	}
	if r.x.session == nil {
		return needsSession()
	}
	return r.x.resultOr(nil, r.x.session.SetLogLevel(r.x.endpoint.life, level))
}

func (x *exchange) endSession() response {
	if refusal := x.requireSession(); refusal != nil {
		return *refusal
	}
	if err := x.session.End(x.endpoint.life); err != nil {
		return x.failure(err)
	}
	return response{status: http.StatusNoContent, noBody: true}
}

// deliver passes a notification or an answer to the call that it concerns.
func (r *request) deliver(data jsontext.Value) response {
	switch s, id := r.x.session, r.Members.Get("requestId"); {
	case s == nil:
	case r.IsResponse():
		if err := s.Answer(r.x.endpoint.life, r.ID, data); err != nil {
			return r.x.failure(err)
		}
	case r.Method == mcp.NotifyCancelled && id != nil:
		s.Cancel(r.x.endpoint.life, id)
	}
	return accepted
}
