package transport

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/outbound"
)

const (
	// maxResumes bounds the streams in a row that may end with nothing new.
	maxResumes    = 100
	defaultResume = time.Second
)

var errCutOff = errors.New("its stream ended before the response")

// HTTP is the Streamable HTTP transport. It takes over the headers that it is given.
type HTTP struct {
	*Client
	Peer Peer
}

// Call implements Conn.
func (h *HTTP) Call(ctx context.Context, req *Request) (mcp.Message, error) {
	req.Sent = req.Message.JSON()
	response, err := h.post(ctx, h.url, req)
	if err != nil {
		return mcp.Message{}, err
	}
	defer response.Body.Close()
	req.Session = response.Header.Get("Mcp-Session-Id")
	succeeded := req.Status/100 == 2
	if succeeded && isEventStream(response) {
		return h.follow(ctx, req, response.Body)
	}
	req.Received, err = h.readBody(response, req)
	if err != nil {
		return mcp.Message{}, err
	}
	message, found, err := h.receive(req, req.Received)
	switch {
	case succeeded && found, succeeded && err != nil:
		return message, err
	case succeeded:
		return mcp.Message{}, errors.New("its answer is not a response to the request")
	}
	if message.Error == nil || req.Status == http.StatusUnauthorized || req.Status == http.StatusTooManyRequests {
		return mcp.Message{}, newStatusError(response, req.Received)
	}
	return message, nil
}

// receive hands on the messages in a body or an event, up to the response to req. Where it finds
// none, the error says why some message could not be used.
func (h *HTTP) receive(req *Request, data []byte) (_ mcp.Message, found bool, fault error) {
	for _, in := range decode(data, h.limits) {
		switch {
		case in.answers(req):
			req.Received = in.data
			return in.Message, true, in.fault
		case !in.IsResponse():
			req.Receive(in.Message)
		}
		fault = cmp.Or(in.fault, fault)
	}
	return mcp.Message{}, false, fault
}

// follow reads a request's stream up to the response. A legacy server may end the stream early,
// and have the rest fetched by its last event's id; that does not send the request again.
func (h *HTTP) follow(ctx context.Context, req *Request, body io.ReadCloser) (mcp.Message, error) {
	var place mcp.EventPlace
	message, err := h.awaitResponse(req, body, &place)
	for idle := 0; errors.Is(err, errCutOff) && place.LastID != "" && req.Resumable && idle < maxResumes; idle++ {
		if err := compose.Sleep(ctx, cmp.Or(place.Retry, defaultResume)); err != nil {
			return mcp.Message{}, err
		}
		header, from := req.Header.Clone(), place.LastID
		header.Del("Content-Type")
		if req.Session != "" { // the request may be the one that began it
			header.Set("Mcp-Session-Id", req.Session)
		}
		response, failure := h.openStream(ctx, header, from)
		if failure != nil {
			// Not wrapped: a status here must not pass for a refusal of the request, which was taken.
			return mcp.Message{}, fmt.Errorf("%w, and could not be resumed: %s", errCutOff, failure.Error())
		}
		message, err = h.awaitResponse(req, response.Body, &place)
		response.Body.Close()
		if place.LastID != from {
			idle = 0
		}
	}
	return message, err
}

// awaitResponse passes over events that are no messages, such as keepalives, as the official clients do.
func (h *HTTP) awaitResponse(req *Request, body io.ReadCloser, place *mcp.EventPlace) (mcp.Message, error) {
	source := &counted{source: body, request: req}
	events := mcp.NewEventReader(source, int(h.limits.Response))
	events.EventPlace = *place
	var lastFault error
	for {
		name, data, err := events.NextEvent()
		*place = events.EventPlace
		switch {
		case source.refused != nil:
			return mcp.Message{}, source.refused
		case errors.Is(err, mcp.ErrEventTooLarge):
			return mcp.Message{}, tooLarge(h.limits)
		case err != nil:
			return mcp.Message{}, fmt.Errorf("%w: %w", errCutOff, cmp.Or(lastFault, err))
		case name == endpointEvent: // some HTTP+SSE servers open a stream whatever the method
			return mcp.Message{}, errors.New("it answered as an HTTP+SSE server does")
		case name != mcp.MessageEvent:
			continue
		}
		message, found, fault := h.receive(req, data)
		if found {
			drain(body)
			return message, fault
		}
		lastFault = cmp.Or(fault, lastFault)
	}
}

// Send implements Conn.
func (h *HTTP) Send(ctx context.Context, header http.Header, message mcp.Message) error {
	return accepted(h.do(ctx, http.MethodPost, h.url, header, message.JSON()))
}

// Listen implements Conn.
func (h *HTTP) Listen(ctx context.Context, header http.Header, from *mcp.EventPlace, opened func()) error {
	response, err := h.openStream(ctx, header.Clone(), from.LastID)
	if err != nil && from.LastID != "" { // a server may number its events without keeping them
		response, err = h.openStream(ctx, header, "")
		if err == nil {
			from.LastID = ""
		}
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	opened()
	events := mcp.NewEventReader(response.Body, int(h.limits.Response))
	events.EventPlace = *from
	for {
		data, err := events.Next()
		*from = events.EventPlace
		if errors.Is(err, mcp.ErrEventTooLarge) {
			from.LastID = "" // or it would only come again
		}
		if err != nil {
			return err
		}
		for _, in := range decode(data, h.limits) {
			if !in.IsResponse() {
				h.Peer.Receive(in.Message)
			}
		}
	}
}

// Close implements Conn. A server that misses it expires the session by itself.
func (h *HTTP) Close(ctx context.Context, header http.Header) {
	if header.Get("Mcp-Session-Id") == "" {
		return
	}
	_ = accepted(h.do(ctx, http.MethodDelete, h.url, header, nil))
}

func (h *HTTP) readBody(response *http.Response, req *Request) ([]byte, error) {
	limit := int64(h.limits.Response)
	if response.ContentLength > limit {
		return nil, tooLarge(h.limits)
	}
	body := bytes.NewBuffer(make([]byte, 0, min(max(response.ContentLength, 0), outbound.TrustedLength)+bytes.MinRead))
	if _, err := body.ReadFrom(io.LimitReader(&counted{source: response.Body, request: req}, limit+1)); err != nil {
		return nil, err
	}
	if int64(body.Len()) > limit {
		return nil, tooLarge(h.limits)
	}
	return body.Bytes(), nil
}

// counted takes bytes from a request's budget as they arrive, so that replies still on their way count too.
type counted struct {
	source  io.Reader
	request *Request
	refused error
}

func (c *counted) Read(p []byte) (int, error) {
	n, err := c.source.Read(p)
	if c.refused = c.request.take(n); c.refused != nil {
		return 0, c.refused
	}
	return n, err
}
