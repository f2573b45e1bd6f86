package upstream

import (
	"context"
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/proxy/transport"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const (
	// streamTime is the longest wait for a stream to open: some servers send no headers until its first event.
	streamTime = 250 * time.Millisecond
	// rootsTime is how soon after the handshake the servers that ask for roots unprompted do so.
	rootsTime = 500 * time.Millisecond
)

// prepareToRelay makes sure that a legacy session will bring what a client is waiting for.
func (s *session) prepareToRelay(ctx context.Context, terms compose.Terms) {
	if s.id != "" { // many servers ask and log outside the call's own stream
		s.listen(ctx)
	}
	// Taken for a call's own, that question would give one client's roots to a child that serves
	// everyone, and would end a modern client's round and so run the tool twice.
	if (s.upstream.isStdio() || (s.sse || s.id != "") && terms.Revision.Modern()) && time.Since(s.opened) < rootsTime &&
		rawjson.Get(terms.Capabilities, "roots") != nil {
		select {
		case <-s.rootsRequested:
		case <-time.After(rootsTime - time.Since(s.opened)):
		case <-ctx.Done():
		}
	}
	if terms.LogLevel == "" || !s.offers("logging") {
		return
	}
	// The session serves clients that want different levels, and each one's is applied on the way out.
	s.logging.Do(func() {
		everything := rawjson.Object{{Key: "level", Value: jsontext.Value(`"debug"`)}}
		_, _ = s.ask(s.ctx, &request{method: mcp.MethodSetLevel, params: everything}) // a call can do without its logs
	})
}

// listen keeps a legacy session's standalone stream open from now on, and waits for it to begin.
func (s *session) listen(ctx context.Context) {
	s.listening.Do(func() {
		var markReady context.CancelFunc
		s.streamReady, markReady = context.WithTimeout(s.ctx, streamTime)
		s.upstream.Go(func() { s.keepListening(markReady) })
	})
	select {
	case <-s.streamReady.Done():
	case <-ctx.Done():
	}
}

func (s *session) keepListening(markReady func()) {
	defer markReady()
	wasOpen, place := false, mcp.EventPlace{}
	for retry := (backoff{}); ; {
		err := s.conn.Listen(s.ctx, s.header(nil), &place, func() {
			if wasOpen && s.key == (sessionKey{}) {
				s.upstream.follower.missedChanges()
			}
			wasOpen = true
			markReady()
		})
		markReady()
		if status := transport.Status(err); status != 0 && status < 500 && status != http.StatusConflict && status != http.StatusTooManyRequests {
			if wasOpen { // so it is the session that has gone, rather than that there is no such stream
				s.upstream.retire(s)
			}
			return
		}
		if err := compose.Sleep(s.ctx, max(retry.next(), place.Retry)); err != nil {
			return
		}
	}
}

// backoff spaces out attempts at something that should last, and starts afresh after one that did.
type backoff struct {
	wait time.Duration
	last time.Time
}

func (b *backoff) next() time.Duration {
	if time.Since(b.last) > b.wait+stableAfter {
		b.wait = 0
	}
	b.wait, b.last = min(max(2*b.wait, firstRestart), maxRestart), time.Now()
	return b.wait
}
