package upstream

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose/proxy/transport"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/secret"
)

const (
	// maxSessions bounds one upstream's sessions. Past it, the one unused for longest is closed.
	maxSessions = 1024
	// closeTimeout bounds a message that nobody waits for: a cancellation, or a session's end.
	closeTimeout = 2 * time.Second
)

var errClosed = errors.New("the session was closed")

type sessionKey struct{ identity, caller string }

// session is one conversation with the upstream: a legacy session, a child's lifetime, or for a
// modern HTTP upstream just what discovery said of it.
type session struct {
	upstream *Upstream
	key      sessionKey
	// ctx ends when the session does.
	ctx context.Context
	end context.CancelCauseFunc
	// gone is closed once no new request will be given the session.
	gone chan struct{}
	// auth is the latest that was presented, for the messages that no request sends.
	auth atomic.Pointer[http.Header]
	// secrets are those that a child may write.
	secrets *secret.Set

	// ready is closed once the handshake is over. Until then it alone uses the fields below.
	ready        chan struct{}
	err          error
	conn         transport.Conn
	client       *transport.Client // nil for a child
	sse          bool
	instructions string
	revision     mcp.Revision
	id           string
	capabilities jsontext.Value
	opened       time.Time

	// These are guarded by the upstream's mutex.
	users    int
	lastUsed time.Time
	idle     *time.Timer
	retired  bool
	restarts *restarts // only where the upstream is a child

	childLock   *childLock // only where the upstream is a child
	listening   sync.Once
	streamReady context.Context // ends once the standalone stream is open, or is not going to be
	logging     sync.Once
	replying    atomic.Int32
	pinging     atomic.Bool
	// rootsRequested is closed, by markRootsRequested, once the upstream has asked for roots.
	rootsRequested     chan struct{}
	markRootsRequested func()

	mu       sync.Mutex
	inflight map[string]*inflight
}

// sessionFor returns the open session for a caller, or for nobody in particular. It must be released.
func (u *Upstream) sessionFor(ctx context.Context, auth auth, caller string) (*session, error) {
	if u.Credentials.PerCaller() {
		return u.acquire(ctx, sessionKey{auth.identity, caller}, auth)
	}
	// A child is one for everyone, and a modern server keeps nothing between requests.
	shared, err := u.acquire(ctx, sessionKey{}, auth)
	if err != nil || caller == "" || u.isStdio() || shared.revision.Modern() {
		return shared, err
	}
	shared.release(true)
	return u.acquire(ctx, sessionKey{caller: caller}, auth)
}

func (u *Upstream) acquire(ctx context.Context, key sessionKey, auth auth) (*session, error) {
	u.mu.Lock()
	if u.ctx.Err() != nil {
		u.mu.Unlock()
		return nil, errClosed
	}
	s, found := u.sessions.Get(key)
	if !found {
		if err := u.makeRoomLocked(key.caller); err != nil {
			u.mu.Unlock()
			return nil, err
		}
		s = u.newSession(key, auth)
		u.sessions.Add(key, s)
	}
	s.users++
	u.mu.Unlock()

	s.auth.Store(&auth.header)
	if !found {
		u.Go(s.openAndClose)
	}
	select {
	case <-s.ready:
		if s.err == nil {
			return s, nil
		}
		s.release(false)
		return nil, s.err
	case <-ctx.Done():
		s.release(true)
		return nil, context.Cause(ctx)
	}
}

func (u *Upstream) newSession(key sessionKey, auth auth) *session {
	s := &session{upstream: u, key: key, ready: make(chan struct{}), gone: make(chan struct{}), lastUsed: time.Now(), inflight: map[string]*inflight{}}
	s.ctx, s.end = context.WithCancelCause(u.ctx)
	s.auth.Store(new(http.Header))
	s.rootsRequested = make(chan struct{})
	s.markRootsRequested = sync.OnceFunc(func() { close(s.rootsRequested) })
	s.idle = time.AfterFunc(u.IdleTimeout, s.expire)
	if u.isStdio() {
		s.childLock, s.restarts, s.secrets = newChildLock(), u.restartsLocked(key), auth.secrets
	}
	u.unclosed.Add(1)
	return s
}

// openAndClose opens the session, and closes it when it has ended.
func (s *session) openAndClose() {
	u := s.upstream
	defer u.unclosed.Done()
	func() {
		defer close(s.ready)
		defer func() {
			if s.err != nil {
				s.Lost(s.err)
			}
		}()
		s.err = errors.New("the handshake panicked")
		s.err = s.open()
		s.opened = time.Now()
	}()
	if s.err == nil {
		u.Log.Debug("opened an upstream session", zap.String("revision", string(s.revision)))
		u.follower.refresh()
	}
	<-s.ctx.Done()
	if s.conn != nil {
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		s.conn.Close(ctx, s.header(nil))
	}
}

// release lets go of the session. Unless it was used, that does not put off its idle timeout.
func (s *session) release(used bool) {
	s.upstream.mu.Lock()
	defer s.upstream.mu.Unlock()
	s.users--
	if used {
		s.lastUsed = time.Now()
	} else if !s.retired {
		s.idle.Reset(0)
	}
	if s.retired && s.users == 0 {
		s.end(errClosed)
	}
}

func (s *session) expire() {
	u := s.upstream
	u.mu.Lock()
	defer u.mu.Unlock()
	switch left := u.IdleTimeout - time.Since(s.lastUsed); {
	case s.retired:
	case left > 0:
		s.idle.Reset(left)
	case s.users > 0:
		s.idle.Reset(u.IdleTimeout)
	default:
		u.sessions.Remove(s.key)
	}
}

// retireLocked ends a session that has left the table, as soon as nobody is using it.
func (s *session) retireLocked() {
	s.retired = true
	close(s.gone)
	s.idle.Stop()
	if s.users == 0 {
		s.end(errClosed)
	}
}

// Lost ends a session that is of no more use, so that the next request opens another.
func (s *session) Lost(cause error) {
	u, callers := s.upstream, s.callers()
	u.mu.Lock()
	defer u.mu.Unlock()
	s.end(cause)
	if s.retired {
		return
	}
	u.sessions.Remove(s.key)
	if u.isStdio() && !s.restarts.started.IsZero() {
		s.delayRestartLocked(cause, callers)
		u.health.Report(cause, s.secrets)
		u.Log.Warn("the upstream's child failed", zap.String("reason", s.secrets.Hide(cause.Error())), zap.Duration("restart_in", s.restarts.wait))
	}
}

// header returns the headers of any message of the session, with these credentials or else the latest.
func (s *session) header(auth http.Header) http.Header {
	if s.upstream.isStdio() {
		return nil
	}
	if auth == nil {
		auth = *s.auth.Load()
	}
	header := make(http.Header, len(auth)+8)
	for name, values := range auth {
		header[http.CanonicalHeaderKey(name)] = values
	}
	if s.revision != "" {
		header["Mcp-Protocol-Version"] = []string{string(s.revision)}
	}
	if s.id != "" {
		header["Mcp-Session-Id"] = []string{s.id}
	}
	return header
}

// sendOneWay sends a message that has no response. Nothing can be done about one that is lost.
func (s *session) sendOneWay(message mcp.Message) {
	ctx, cancel := context.WithTimeout(s.ctx, s.upstream.Timeout)
	defer cancel()
	if err := s.conn.Send(ctx, s.header(nil), message); err != nil {
		s.upstream.Log.Debug("a message did not reach the upstream", zap.String("method", message.Method), zap.Int("status", transport.Status(err)))
	}
}
