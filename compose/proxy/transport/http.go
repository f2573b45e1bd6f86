package transport

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/mcp"
)

const (
	// maxDetail is the longest body of a failure that the log quotes.
	maxDetail = 1024
	// maxResumes bounds the streams in a row that may end with nothing new.
	maxResumes    = 100
	defaultResume = time.Second
	// drainTime is how long a stream may take to end after its response, before it is cut off.
	drainTime = 20 * time.Millisecond
)

var (
	acceptBoth   = []string{"application/json, text/event-stream"}
	acceptEvents = []string{"text/event-stream"}
	contentJSON  = []string{"application/json"}

	errCutOff = errors.New("its stream ended before the response")
)

// HTTP is the Streamable HTTP transport. It takes over the headers that it is given.
type HTTP struct {
	URL       *url.URL
	Transport http.RoundTripper
	Limits    *config.Limits
	Peer      Peer
}

// Call implements Conn.
func (h *HTTP) Call(ctx context.Context, req *Request) (mcp.Message, error) {
	req.Sent = req.Message.JSON()
	response, err := h.roundTrip(ctx, http.MethodPost, req.Header, req.Sent)
	if err != nil {
		return mcp.Message{}, err
	}
	defer response.Body.Close()
	req.Status, req.Session = response.StatusCode, response.Header.Get("Mcp-Session-Id")
	if req.Status == http.StatusOK && isEventStream(response) {
		return h.follow(ctx, req, response.Body)
	}
	if req.Received, err = h.readBody(response, req); err != nil {
		return mcp.Message{}, err
	}
	message, err := parse(req.Received, h.Limits)
	addressed := err == nil && message.IsResponse() && bytes.Equal(message.ID, req.Message.ID)
	switch {
	case req.Status == http.StatusUnauthorized, req.Status/100 != 2 && (!addressed || message.Error == nil):
		return mcp.Message{}, statusError(req.Status, req.Received)
	case err != nil:
		return mcp.Message{}, err
	case !addressed:
		return mcp.Message{}, errors.New("its answer is not a response to the request")
	}
	return message, nil
}

// follow reads a request's stream up to the response. A legacy server may end the stream early,
// and have the rest fetched by its last event's id; that does not send the request again.
func (h *HTTP) follow(ctx context.Context, req *Request, body io.ReadCloser) (mcp.Message, error) {
	events := mcp.NewEventReader(body, int(h.Limits.Response))
	message, broken, err := h.awaitResponse(req, events, body)
	for idle := 0; broken && events.LastID != "" && req.Resumable && idle < maxResumes; idle++ {
		from := events.EventPlace
		if err := compose.Sleep(ctx, cmp.Or(from.Retry, defaultResume)); err != nil {
			return mcp.Message{}, err
		}
		header := req.Header.Clone()
		if req.Session != "" { // the request may be the one that began it
			header.Set("Mcp-Session-Id", req.Session)
		}
		if body, err = h.openStream(ctx, header, from.LastID); err != nil {
			// Not wrapped: a status here must not pass for a refusal of the request, which was taken.
			return mcp.Message{}, fmt.Errorf("%w, and could not be resumed: %s", errCutOff, err.Error())
		}
		events = mcp.NewEventReader(body, int(h.Limits.Response))
		events.EventPlace = from
		message, broken, err = h.awaitResponse(req, events, body)
		body.Close()
		if events.LastID != from.LastID {
			idle = 0
		}
	}
	return message, err
}

// awaitResponse reports as broken a stream that stopped, as against one that went wrong.
func (h *HTTP) awaitResponse(req *Request, events *mcp.EventReader, body io.ReadCloser) (_ mcp.Message, broken bool, _ error) {
	for {
		data, err := events.Next()
		if errors.Is(err, mcp.ErrEventTooLarge) {
			return mcp.Message{}, false, tooLarge(h.Limits)
		}
		if err != nil {
			return mcp.Message{}, true, fmt.Errorf("%w: %w", errCutOff, err)
		}
		if err := req.take(len(data)); err != nil {
			return mcp.Message{}, false, err
		}
		message, err := parse(data, h.Limits)
		switch {
		case err != nil:
			return mcp.Message{}, false, err
		case !message.IsResponse():
			req.Receive(message)
		case bytes.Equal(message.ID, req.Message.ID):
			req.Received = data
			drain(body)
			return message, false, nil
		}
	}
}

// drain lets a stream end by itself, since cutting it off costs an HTTP/1.1 upstream its connection.
func drain(body io.ReadCloser) {
	timer := time.AfterFunc(drainTime, func() { body.Close() })
	defer timer.Stop()
	_, _ = io.CopyN(io.Discard, body, 4096)
}

// Send implements Conn.
func (h *HTTP) Send(ctx context.Context, header http.Header, message mcp.Message) error {
	response, err := h.roundTrip(ctx, http.MethodPost, header, message.JSON())
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return refusal(response)
	}
	drain(response.Body)
	return nil
}

// Listen implements Conn.
func (h *HTTP) Listen(ctx context.Context, header http.Header, from *mcp.EventPlace, opened func()) error {
	body, err := h.openStream(ctx, header.Clone(), from.LastID)
	if err != nil && from.LastID != "" { // a server may number its events without keeping them
		if body, err = h.openStream(ctx, header, ""); err == nil {
			from.LastID = ""
		}
	}
	if err != nil {
		return err
	}
	defer body.Close()
	opened()
	events := mcp.NewEventReader(body, int(h.Limits.Response))
	events.EventPlace = *from
	for {
		data, err := events.Next()
		if *from = events.EventPlace; errors.Is(err, mcp.ErrEventTooLarge) {
			from.LastID = "" // or it would only come again
		}
		if err != nil {
			return err
		}
		message, err := parse(data, h.Limits)
		if err != nil {
			return err
		}
		if !message.IsResponse() {
			h.Peer.Receive(message)
		}
	}
}

// Close implements Conn. A server that misses it expires the session by itself.
func (h *HTTP) Close(ctx context.Context, header http.Header) {
	if header.Get("Mcp-Session-Id") == "" {
		return
	}
	if response, err := h.roundTrip(ctx, http.MethodDelete, header, nil); err == nil {
		response.Body.Close()
	}
}

func (h *HTTP) openStream(ctx context.Context, header http.Header, lastID string) (io.ReadCloser, error) {
	if lastID != "" {
		header.Set("Last-Event-Id", lastID)
	}
	response, err := h.roundTrip(ctx, http.MethodGet, header, nil)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK || !isEventStream(response) {
		defer response.Body.Close()
		return nil, refusal(response)
	}
	return response.Body, nil
}

func (h *HTTP) roundTrip(ctx context.Context, method string, header http.Header, body []byte) (*http.Response, error) {
	target := *h.URL
	request := http.Request{Method: method, URL: &target, Host: target.Host, Header: header}
	if header["Accept"] = acceptBoth; method == http.MethodGet {
		header["Accept"] = acceptEvents
	}
	if body != nil {
		// Without GetBody, no transport below can send it a second time.
		request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		header["Content-Type"] = contentJSON
	}
	return h.Transport.RoundTrip(request.WithContext(ctx))
}

func (h *HTTP) readBody(response *http.Response, req *Request) ([]byte, error) {
	limit := int64(h.Limits.Response)
	if response.ContentLength > limit {
		return nil, tooLarge(h.Limits)
	}
	body := bytes.NewBuffer(make([]byte, 0, max(response.ContentLength, 0)+bytes.MinRead))
	if _, err := body.ReadFrom(io.LimitReader(response.Body, limit+1)); err != nil {
		return nil, err
	}
	if int64(body.Len()) > limit {
		return nil, tooLarge(h.Limits)
	}
	return body.Bytes(), req.take(body.Len())
}

func refusal(response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxDetail+1)) // the status says enough without it
	return statusError(response.StatusCode, body)
}

// statusError quotes a body whole or not at all: half of a secret in it could no longer be hidden.
func statusError(status int, body []byte) error {
	if len(body) > maxDetail {
		body = nil
	}
	return &StatusError{Status: status, Detail: string(bytes.TrimSpace(body))}
}

func isEventStream(response *http.Response) bool {
	mediaType, _, _ := strings.Cut(response.Header.Get("Content-Type"), ";")
	return strings.EqualFold(strings.TrimSpace(mediaType), "text/event-stream")
}
