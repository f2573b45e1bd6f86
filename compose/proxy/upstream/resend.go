package upstream

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/attache-mcp/attache/compose/proxy/transport"
	"github.com/attache-mcp/attache/internal/mcp"
)

// staleError means that the upstream turned a request away for a reason that a new session or a
// new credential may cure, and that sending it again repeats no write. Only then is one sent again.
type staleError struct{ error }

func (e staleError) Unwrap() error { return e.error }

// sessionCodes are the errors in which the common SDKs say that they know of no such session.
var sessionCodes = []int{-32000, -32001, mcp.CodeInvalidRequest}

// checkStale retires the session if a request's outcome shows that the upstream has forgotten it.
// It returns a staleError where the request may be sent again, and otherwise err.
func (s *session) checkStale(x *inflight, auth http.Header, status int, failure *mcp.Error, err error) error {
	cause := err
	if failure != nil {
		cause = refused(x.method, failure)
	}
	switch {
	case errors.Is(err, transport.ErrNotSent), transport.Status(err) == http.StatusUnauthorized:
	// A forgotten session should be a 404, but many servers make it a 400. So does a change of era.
	case status != http.StatusNotFound && status != http.StatusBadRequest:
		return err
	case x.needs != "" && !s.offers(x.needs) && x.needs != "tools": // more likely it lacks the method
		return err
	case failure != nil && failure.Code == mcp.CodeUnsupportedVersion:
	case failure != nil && !s.mayBeAboutTheSession(x.method, status, failure.Code):
		return err
	// Either status may also be what a tool, having acted, got from an API behind it.
	case x.method == mcp.MethodCallTool && !s.refusesEverything(x.ctx, auth, status):
		return err
	}
	s.upstream.retire(s)
	return staleError{cause}
}

func (s *session) mayBeAboutTheSession(method string, status, code int) bool {
	switch {
	case code == mcp.CodeInvalidParams && strings.HasSuffix(method, "/list"):
		return !s.revision.Modern() // a list has no params of a client's to be wrong: the server wants modern ones
	case status == http.StatusNotFound:
		return s.id != "" && code != mcp.CodeMethodNotFound && code != mcp.CodeResourceNotFound
	}
	return s.id != "" && slices.Contains(sessionCodes, code)
}

// refusesEverything reports whether a tools/list in this session gets the status that a call just did.
// That proves that requests are turned away before any tool runs, which no wording of a body could.
func (s *session) refusesEverything(ctx context.Context, auth http.Header, status int) bool {
	wire := s.encode(&request{method: mcp.MethodListTools}, s.upstream.nextID(), auth)
	wire.Receive = func(message mcp.Message) { s.receive(message, nil) }
	_, _ = s.conn.Call(ctx, &wire) // only the status matters
	return wire.Status == status
}
