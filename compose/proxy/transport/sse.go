package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/attache-mcp/attache/internal/mcp"
)

const (
	endpointEvent = "endpoint"
	// endpointTime is how long a stream may take to name its endpoint. A Streamable HTTP server's never does.
	endpointTime = 5 * time.Second
)

// SSE is the HTTP+SSE transport of 2024-11-05. A session is one event stream, which brings every
// message of the server's and begins by naming the URL to post the client's to.
type SSE struct {
	*mux
	client   *Client
	endpoint *url.URL
	stop     context.CancelFunc
}

// OpenSSE opens the stream, which lasts until ctx ends or the connection is closed.
func OpenSSE(ctx context.Context, client *Client, header http.Header, peer Peer) (_ *SSE, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	s := &SSE{mux: newMux(client.limits, peer), client: client, stop: func() { cancel(nil) }}
	timer := time.AfterFunc(endpointTime, func() { cancel(errors.New("its event stream named no endpoint")) })
	defer func() {
		timer.Stop()
		if err != nil {
			err = cmp.Or(context.Cause(ctx), err)
			s.stop()
		}
	}()
	response, err := client.openStream(ctx, header, "")
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { response.Body.Close() })
	events := mcp.NewEventReader(response.Body, int(s.limits.Response))
	for s.endpoint == nil {
		name, data, err := events.NextEvent()
		if err != nil {
			return nil, fmt.Errorf("its event stream named no endpoint: %w", err)
		}
		if name != endpointEvent {
			continue
		}
		s.endpoint, err = response.Request.URL.Parse(strings.TrimSpace(string(data)))
		if err != nil || !sameOrigin(response.Request.URL, s.endpoint) {
			return nil, ErrForeignEndpoint
		}
	}
	go s.run(func() error { return s.read(events) })
	return s, nil
}

// ErrForeignEndpoint means that an HTTP+SSE server wants its messages, and so the credentials, sent elsewhere.
var ErrForeignEndpoint = errors.New("its HTTP+SSE stream names an endpoint that is not on the origin of upstream.url")

func (s *SSE) read(events *mcp.EventReader) error {
	for {
		data, err := events.Next()
		if errors.Is(err, mcp.ErrEventTooLarge) {
			return tooLarge(s.limits)
		}
		if err != nil {
			return fmt.Errorf("its event stream ended: %w", err)
		}
		_ = s.deliver(data) // an event that is no message, such as a keepalive, is passed over
	}
}

// Call implements Conn.
func (s *SSE) Call(ctx context.Context, req *Request) (mcp.Message, error) {
	return s.call(ctx, req, func() error { return accepted(s.client.post(ctx, s.endpoint, req)) })
}

// Send implements Conn.
func (s *SSE) Send(ctx context.Context, header http.Header, message mcp.Message) error {
	return accepted(s.client.do(ctx, http.MethodPost, s.endpoint, header, message.JSON()))
}

// Close implements Conn.
func (s *SSE) Close(context.Context, http.Header) { s.stop() }
