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

	"github.com/attache-mcp/attache/compose/proxy/transport"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const (
	// probeTime is how long a child may ignore server/discover before it is taken for legacy.
	probeTime = 2 * time.Second
	// startTime is the least that a child gets to start: a launcher may first have to download it.
	startTime = 2 * time.Minute
)

// Revisions lists the revisions that an upstream may speak, newest first. Many a child still speaks
// the oldest, which differs from the next in nothing that a proxy forwards.
var Revisions = append(slices.Clone(mcp.Revisions), "2024-11-05")

var (
	clientInfo = jsontext.Value(`{"name":"attache","version":"1"}`)
	// anyClient is declared where one declaration has to serve every client.
	anyClient = jsontext.Value(`{"elicitation":{"form":{},"url":{}},"sampling":{},"roots":{},` +
		`"extensions":{"` + mcp.ExtensionApps + `":{"mimeTypes":["text/html;profile=mcp-app"]}}}`)
)

// declinedError means that the upstream was reached, and would not have one era's handshake.
type declinedError struct{ error }

func (e declinedError) Unwrap() error { return e.error }

func isDeclined(err error) bool {
	_, declined := errors.AsType[declinedError](err)
	return declined
}

// open connects, and finds out what the upstream speaks.
func (s *session) open() error {
	u, limit := s.upstream, s.upstream.Timeout
	if u.isStdio() {
		limit = max(limit, startTime)
		if err := u.awaitRestart(s.ctx); err != nil {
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
		err = s.initialize(ctx, u.Protocol)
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
		if err = s.probe(ctx); peer.lost.Load() == nil && !isDeclined(err) {
			return peer, err
		}
	}
	err = s.initialize(ctx, mcp.Revision20251125)
	// Some legacy children exit at a method they do not know, and a slow one gets to it only now.
	if probing && peer.lost.Load() != nil {
		s.conn.Close(ctx, nil)
		if peer, err = s.connect(); err != nil {
			return nil, err
		}
		err = s.initialize(ctx, mcp.Revision20251125)
	}
	// A modern child may only have been slow to start, and a server may have been replaced.
	if isDeclined(err) && s.discover(ctx) == nil {
		err = nil
	}
	u.legacy.Store(err == nil && !s.revision.Modern())
	return peer, err
}

func (s *session) probe(ctx context.Context) error {
	if !s.upstream.isStdio() {
		return s.discover(ctx)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, probeTime, declinedError{TimeoutError(probeTime)})
	defer cancel()
	return s.discover(ctx)
}

func (s *session) discover(ctx context.Context) error {
	s.revision, s.id = mcp.Revision20260728, ""
	result, _, err := s.handshake(ctx, &request{method: mcp.MethodDiscover})
	if err != nil {
		return err
	}
	for _, version := range rawjson.Elements(rawjson.Get(result, "supportedVersions")) {
		if rawjson.Text(version) == string(s.revision) {
			s.capabilities = rawjson.Get(result, "capabilities")
			return nil
		}
	}
	return declinedError{fmt.Errorf("%s is not among its supportedVersions", s.revision)}
}

func (s *session) initialize(ctx context.Context, offer mcp.Revision) error {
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
	if revision.Modern() || !slices.Contains(Revisions, revision) {
		return declinedError{fmt.Errorf("it answered initialize with the protocol version %.40q", revision)}
	}
	s.revision, s.capabilities = revision, rawjson.Get(result, "capabilities")
	return s.conn.Send(ctx, s.header(nil), mcp.Message{Method: mcp.NotifyInitialized})
}

func (s *session) handshake(ctx context.Context, req *request) (result jsontext.Value, sessionID string, err error) {
	wire := s.encode(req, s.upstream.nextID(), nil)
	wire.Receive = func(mcp.Message) {}
	response, err := s.conn.Call(ctx, &wire)
	switch status := transport.Status(err); {
	case status != 0 && status != http.StatusUnauthorized && status != http.StatusTooManyRequests:
		return nil, "", declinedError{err}
	case err != nil && wire.Status/100 == 2 && ctx.Err() == nil: // such as an error that has no id
		return nil, "", declinedError{err}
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

func (l *peer) Receive(message mcp.Message) { l.session.receive(message, nil) }

func (l *peer) Lost(cause error) {
	if l.lost.Store(&cause); l.adopted.Load() {
		l.session.Lost(cause)
	}
}

func (l *peer) adopt() error {
	l.adopted.Store(true)
	if cause := l.lost.Load(); cause != nil {
		return *cause
	}
	return nil
}

func (s *session) connect() (*peer, error) {
	u, peer := s.upstream, &peer{session: s}
	if !u.isStdio() {
		s.conn = &transport.HTTP{URL: u.URL, Transport: u.Transport, Limits: u.Limits, Peer: peer}
		return peer, nil
	}
	command := u.Command
	if u.LogStderr {
		command.Stderr = func(line string) { u.Log.Info("upstream stderr", zap.String("line", u.Secrets.Hide(line))) }
	}
	child, err := transport.Start(command, u.Limits, peer, func(line string) {
		u.Log.Warn("the upstream wrote a line that is not JSON-RPC", zap.String("line", u.Secrets.Hide(line)))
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
