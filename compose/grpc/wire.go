package grpc

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/outbound"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const (
	contentType = "application/grpc"
	// prefixLength is a frame's flag for compression, and the length of its message.
	prefixLength = 5
)

// appendFrame appends a message as gRPC frames it.
func appendFrame(out []byte, message proto.Message) ([]byte, error) {
	start := len(out)
	out, err := proto.MarshalOptions{}.MarshalAppend(append(out, make([]byte, prefixLength)...), message)
	if err != nil {
		return nil, err
	}
	binary.BigEndian.PutUint32(out[start+1:], uint32(len(out)-start-prefixLength))
	return out, nil
}

// wireCall is one call as gRPC over HTTP/2. It implements outbound.Protocol.
type wireCall struct {
	*method
	// frames are the request's messages.
	frames []byte
	budget *compose.Budget
	// maxMessages is where a stream is ended, and received, if set, is told the count after each other message.
	maxMessages int
	received    func(messages int)
	// hasReplied is set once a message has come, whatever the status after it.
	hasReplied bool
}

var callHeader = http.Header{"Content-Type": {contentType}, "Te": {"trailers"}, "Grpc-Accept-Encoding": {"identity"}}

func (c *wireCall) Send(request *http.Request, next http.RoundTripper) (*http.Response, error) {
	answer, err := next.RoundTrip(c.request(request))
	if err != nil {
		return nil, err
	}
	if err := overdue(request.Context()); err != nil {
		answer.Body.Close()
		return nil, err
	}
	metadata, isGRPC := answer.Header, strings.HasPrefix(answer.Header.Get("Content-Type"), contentType)
	hasStatus := func() bool { return metadata.Get("Grpc-Status") != "" }
	if answer.StatusCode/100 != 2 && !hasStatus() {
		return answer, nil // a proxy on the way has answered
	}
	defer answer.Body.Close() // which also cancels a stream that has not ended
	var body []byte
	var messages int
	if isGRPC {
		if body, messages, err = c.readMessages(answer.Body); err != nil {
			return nil, err
		}
	}
	c.hasReplied = c.hasReplied || messages > 0
	maps.Copy(metadata, answer.Trailer)
	truncated, status := c.IsStreamingServer() && messages == c.maxMessages, http.StatusOK
	switch {
	case messages > 1 && !c.IsStreamingServer():
		return nil, malformed("it has more than one message, where the descriptors have no stream")
	case !truncated && !hasStatus():
		return nil, malformed("it has no grpc-status, and its content type is %.80q", metadata.Get("Content-Type"))
	case !truncated && metadata.Get("Grpc-Status") != "0":
		status, body = c.failure(metadata)
	case c.IsStreamingServer():
		body = fmt.Appendf(nil, `{"messages":[%s],"truncated":%t}`, body, truncated)
	case messages == 0:
		return nil, malformed("it has no message")
	}
	maps.DeleteFunc(metadata, func(name string, _ []string) bool {
		return strings.HasPrefix(name, "Grpc-") || strings.HasPrefix(name, "Content-")
	})
	metadata.Set("Content-Type", "application/json")
	return &http.Response{StatusCode: status, Header: metadata, Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)), Request: request}, nil
}

// overdue returns the error of a deadline that has passed, even if its timer has yet to fire. On a busy
// machine the server's answer to the same deadline can come first, and would not count as a timeout.
func overdue(ctx context.Context) error {
	if deadline, bounded := ctx.Deadline(); !bounded || time.Now().Before(deadline) {
		return nil
	}
	<-ctx.Done()
	return context.Cause(ctx)
}

func (c *wireCall) request(asJSON *http.Request) *http.Request {
	request := *asJSON
	request.Header = maps.Clone(request.Header)
	maps.Copy(request.Header, callHeader)
	if deadline, bounded := request.Context().Deadline(); bounded {
		// It is rounded up, so that the call's own timer comes first. An hour fits the eight digits allowed.
		request.Header["Grpc-Timeout"] = []string{strconv.FormatInt(max(time.Until(deadline).Milliseconds(), 0)+1, 10) + "m"}
	}
	request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(c.frames)), nil }
	request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(c.frames)), int64(len(c.frames))
	return &request
}

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w as gRPC: %s", outbound.ErrMalformed, fmt.Sprintf(format, args...))
}

// readMessages returns the reply's messages as JSON, with commas between.
func (c *wireCall) readMessages(body io.Reader) (out []byte, messages int, err error) {
	most := 2 // one more than a unary call may have
	if c.IsStreamingServer() {
		most = c.maxMessages
	}
	var frame bytes.Buffer
	for ; messages < most; messages++ {
		if messages > 0 && c.IsStreamingServer() && c.received != nil {
			c.received(messages)
		}
		if err := c.readFrame(body, &frame); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, 0, err
		}
		if out == nil {
			out = make([]byte, 0, 2*frame.Len())
		} else {
			out = rawjson.AppendComma(out)
		}
		if out, err = c.appendJSON(out, frame.Bytes()); err != nil {
			return nil, 0, malformed("it is not a %s: %.300s", c.Output().FullName(), plainly(err))
		}
		if limit := c.budget.Limits.Response; len(out) > int(limit) {
			return nil, 0, &compose.LimitError{Limit: "response", Value: limit}
		}
	}
	return out, messages, nil
}

// readFrame reads the next message into frame. It returns io.EOF where there is none.
func (c *wireCall) readFrame(body io.Reader, frame *bytes.Buffer) error {
	var prefix [prefixLength]byte
	if _, err := io.ReadFull(body, prefix[:]); err != nil {
		return err
	}
	length := int64(binary.BigEndian.Uint32(prefix[1:]))
	if prefix[0] != 0 {
		return malformed("a message is compressed, which the call did not accept")
	}
	if limit := c.budget.Limits.Response; length > int64(limit) {
		return &compose.LimitError{Limit: "response", Value: limit}
	}
	if err := c.budget.Take(int(length)); err != nil {
		return err
	}
	frame.Reset()
	frame.Grow(int(length) + bytes.MinRead)
	_, err := io.CopyN(frame, body, length)
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
