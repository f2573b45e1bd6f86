package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"
	"golang.org/x/net/http/httpguts"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/proxy/transport"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/outbound"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const (
	// childProbeTime and httpProbeTime are how long server/discover may go unanswered before initialize is tried.
	childProbeTime, httpProbeTime = 2 * time.Second, 4 * time.Second
	// startTime is the least that a child gets to start: a launcher may first have to download it.
	startTime = 2 * time.Minute
)

// firstRevision is a draft of 2024-11-05 that the earliest servers still name.
const firstRevision = "2024-10-07"

var (
	clientInfo = jsontext.Value(`{"name":"attache","version":"1"}`)
	// anyClient is declared where one declaration has to serve every client.
	anyClient = jsontext.Value(`{"elicitation":{"form":{},"url":{}},"sampling":{},"roots":{},` +
		`"extensions":{"` + mcp.ExtensionApps + `":{"mimeTypes":["text/html;profile=mcp-app"]}}}`)
)

// declinedError means that the upstream was reached, and would not have one era's handshake.
type declinedError struct{ error }

func (e declinedError) Unwrap() error { return e.error }

// notStreamableError is a declinedError's cause where the POST itself failed, as it does at an HTTP+SSE URL.
type notStreamableError struct{ error }

func (e notStreamableError) Unwrap() error { return e.error }

func isDeclined(err error) bool {
	_, declined := errors.AsType[declinedError](err)
	return declined
}

// open connects, and finds out what the upstream speaks.
func (s *session) open() error {
	u, limit := s.upstream, s.upstream.Timeout
	if u.isStdio() {
		limit = max(limit, startTime)
		if err := s.awaitStart(); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeoutCause(s.ctx, limit, TimeoutError(limit))
	defer cancel()
	peer, err := s.connect()
	switch {
	case err != nil:
		return err
	case u.Protocol.Modern():
		err = s.discover(ctx)
	case u.Protocol != "":
		err = s.initializeOnEitherTransport(ctx, peer)
	default:
		peer, err = s.detect(ctx, peer)
	}
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return peer.adopt()
}

// detect tries the modern era first, unless the last session found the other.
func (s *session) detect(ctx context.Context, peer *peer) (_ *peer, err error) {
	u := s.upstream
	probing := !u.legacy.Load()
	if probing {
		err = s.probe(ctx)
		if !mayBeLegacy(err) || ctx.Err() != nil {
			return peer, err
		}
	}
	err = s.initializeOnEitherTransport(ctx, peer)
	// Some legacy children exit at a method they do not know, and a slow one gets to it only now.
	if probing && u.isStdio() && peer.lost.Load() != nil {
		s.conn.Close(ctx, nil)
		peer, err = s.connect()
		if err != nil {
			return nil, err
		}
		err = s.initialize(ctx)
	}
	// A modern server may only have been slow to start, or have replaced a legacy one.
	if isDeclined(err) && !s.sse {
		again := s.discover(ctx)
		if !isDeclined(again) {
			err = again
		}
	}
	u.legacy.Store(err == nil && !s.revision.Modern())
	return peer, err
}

// mayBeLegacy reports whether initialize is worth trying after a probe that ended so. A legacy server
// may do anything with a method that it does not know: answer 401, drop the connection, or say nothing.
func mayBeLegacy(err error) bool {
	if failure, ok := errors.AsType[*outbound.Error](err); ok {
		return failure.Fault == outbound.FaultReset
	}
	return err != nil && transport.Status(err) != http.StatusTooManyRequests
}

func (s *session) probe(ctx context.Context) error {
	limit := childProbeTime
	if !s.upstream.isStdio() {
		limit = min(httpProbeTime, s.upstream.Timeout/2)
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return s.discover(ctx)
}

// initializeOnEitherTransport falls back to HTTP+SSE where the URL takes no posted initialize.
func (s *session) initializeOnEitherTransport(ctx context.Context, peer *peer) error {
	err := s.initialize(ctx)
	if _, notMCP := errors.AsType[notStreamableError](err); !notMCP || s.upstream.isStdio() {
		return err
	}
	stream, sseErr := transport.OpenSSE(s.ctx, s.client, s.header(nil), peer)
	switch status := transport.Status(sseErr); {
	case sseErr == nil:
		s.conn, s.sse = stream, true
		return s.initialize(ctx)
	case status == http.StatusUnauthorized, status == http.StatusTooManyRequests, errors.Is(sseErr, transport.ErrForeignEndpoint):
		return sseErr
	}
	return err
}

func (s *session) discover(ctx context.Context) error {
	s.revision, s.id = mcp.Revision20260728, ""
	result, _, err := s.handshake(ctx, &request{method: mcp.MethodDiscover})
	if err != nil {
		return err
	}
	for _, version := range rawjson.Elements(rawjson.Get(result, "supportedVersions")) {
		if rawjson.Text(version) == string(s.revision) {
			s.capabilities, s.instructions = rawjson.Get(result, "capabilities"), rawjson.Text(result, "instructions")
			// Every caller shares this session, so a cookie that one's call gets must not go with another's.
			if s.client != nil && s.key == (sessionKey{}) {
				s.client.FreezeCookies()
			}
			return nil
		}
	}
	return declinedError{fmt.Errorf("%s is not among its supportedVersions", s.revision)}
}

func (s *session) initialize(ctx context.Context) error {
	offer := cmp.Or(s.upstream.Protocol, mcp.Revision20251125)
	s.revision, s.id = "", ""
	result, id, err := s.handshake(ctx, &request{method: mcp.MethodInitialize, params: rawjson.Object{
		{Key: "protocolVersion", Value: rawjson.String(string(offer))},
		{Key: "capabilities", Value: anyClient},
		{Key: "clientInfo", Value: clientInfo},
	}})
	if err != nil {
		return err
	}
	if !httpguts.ValidHeaderFieldValue(id) {
		return errors.New("its session id is not valid in a header")
	}
	s.id = id
	revision := mcp.Revision(rawjson.Text(result, "protocolVersion"))
	if revision.Modern() || !slices.Contains(mcp.Revisions, revision) && revision != firstRevision {
		return declinedError{fmt.Errorf("it answered initialize with the protocol version %.40q", revision)}
	}
	s.revision, s.capabilities, s.instructions = revision, rawjson.Get(result, "capabilities"), rawjson.Text(result, "instructions")
	err = s.conn.Send(ctx, s.header(nil), mcp.Message{Method: mcp.NotifyInitialized})
	if transport.Status(err) != 0 { // some servers know no notifications, and serve requests all the same
		return nil
	}
	return err
}

func (s *session) handshake(ctx context.Context, req *request) (result jsontext.Value, sessionID string, err error) {
	wire := s.encode(req, s.upstream.nextID(), nil)
	wire.Receive = func(mcp.Message) {}
	response, err := s.conn.Call(ctx, &wire)
	switch status := transport.Status(err); {
	case status != 0 && status != http.StatusUnauthorized && status != http.StatusTooManyRequests,
		err != nil && wire.Status/100 == 2 && ctx.Err() == nil: // such as an error that has no id
		return nil, "", declinedError{notStreamableError{err}}
	case response.Error != nil && wire.Status/100 == 4:
		return nil, "", declinedError{notStreamableError{refused(req.method, response.Error)}}
	case err != nil:
		return nil, "", err
	case response.Error != nil:
		return nil, "", declinedError{refused(req.method, response.Error)}
	}
	return response.Result, wire.Session, nil
}

// peer stands between a connection and its session, which outlives a child that a probe kills.
type peer struct {
	session *session
	adopted atomic.Bool
	lost    atomic.Pointer[error]
}

func (p *peer) Receive(message mcp.Message) { p.session.receive(message, nil) }

func (p *peer) Lost(cause error) {
	p.lost.Store(&cause)
	if p.adopted.Load() {
		p.session.Lost(cause)
	}
}

func (p *peer) adopt() error {
	p.adopted.Store(true)
	if cause := p.lost.Load(); cause != nil {
		return *cause
	}
	return nil
}

func (s *session) connect() (*peer, error) {
	u, peer := s.upstream, &peer{session: s}
	if !u.isStdio() {
		s.client = transport.NewClient(u.URL, u.Transport, u.Limits)
		s.conn = &transport.HTTP{Client: s.client, Peer: peer}
		return peer, nil
	}
	command := u.Command
	for name, values := range *s.auth.Load() {
		command.Env = append(slices.Clip(command.Env), name+"="+values[0])
	}
	if u.LogStderr {
		command.Stderr = func(line string) { u.Log.Info("upstream stderr", zap.String("line", s.secrets.Hide(line))) }
	}
	child, err := transport.Start(command, u.Limits, peer, func(line string) {
		u.Log.Warn("the upstream wrote a line that is not JSON-RPC", zap.String("line", s.secrets.Hide(line)))
	})
	if err != nil {
		return nil, err
	}
	s.conn = child
	return peer, nil
}

// offers reports whether the upstream declared a capability, or set a flag within one.
func (s *session) offers(path ...string) bool {
	kind := rawjson.Get(s.capabilities, path...).Kind()
	return kind == '{' || kind == 't'
}

// mayOffer reports whether to ask for what the upstream did not declare. Many servers declare too
// little, but some hang or exit at a method that they lack, so one that declares a list is believed about the others.
func (s *session) mayOffer(capability string) bool {
	return capability == "tools" || !s.offers("tools") && !s.offers("resources") && !s.offers("prompts") ||
		capability == "completions" && s.revision < mcp.Revision20250326 // which introduced that capability
}

// Instructions returns what the upstream tells a caller's model about its use.
func (u *Upstream) Instructions(ctx context.Context, call *compose.Call) (string, error) {
	auth, err := u.authFor(ctx, call)
	if err != nil {
		return "", err
	}
	s, err := u.sessionFor(ctx, auth, u.listOwner(call.Caller))
	if err != nil {
		u.forgetIfRefused(auth, err)
		return "", u.unavailable(ctx, call, mcp.MethodInitialize, err)
	}
	defer s.release(true)
	return s.instructions, nil
}
