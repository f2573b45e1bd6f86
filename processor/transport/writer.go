package transport

import (
	"bytes"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/metadata"
)

// KeepAliveEvery is well inside the idle timeouts of common proxies and load balancers.
const KeepAliveEvery = 15 * time.Second

var (
	// ErrNoStream is why nothing can be sent ahead of a result.
	ErrNoStream = errors.New("the client does not accept text/event-stream")
	errEnded    = errors.New("the response has ended")

	keepAliveComment = []byte(": keep-alive\n\n")
	streamHeader     = []Field{{"content-type", "text/event-stream"}, {"cache-control", "no-cache"}, {"x-accel-buffering", "no"}}

	buffers = sync.Pool{New: func() any { return new([]byte) }}
)

// withBuffer lends use an empty buffer, and takes back whatever it grew into.
func withBuffer(use func([]byte) []byte) {
	const largestKept = 1 << 20
	buffer, _ := buffers.Get().(*[]byte)
	if grown := use((*buffer)[:0]); cap(grown) <= largestKept {
		*buffer = grown
	}
	buffers.Put(buffer)
}

// Stats is what Envoy counts a request under. No value comes from the caller's text.
type Stats struct{ Method, Era, Outcome, Server, Tool, CallID, Filter, RefusedBy string }

func (s *Stats) fields() []Field {
	all := []Field{
		{metadata.Method, s.Method}, {metadata.Era, s.Era},
		{metadata.Outcome, s.Outcome}, {metadata.Server, s.Server}, {metadata.Tool, s.Tool}, {metadata.CallID, s.CallID},
		{metadata.Filter, s.Filter}, {metadata.RefusedBy, s.RefusedBy},
	}
	set := all[:0]
	for _, field := range all {
		if field.Value != "" {
			set = append(set, field)
		}
	}
	return set
}

// Writer writes the response to one exchange. It is a single body unless something has to be sent
// before the result, which turns it into an SSE stream. It is safe for concurrent use, and drops
// whatever comes after its end.
type Writer struct {
	wire Wire
	// Header is sent with either kind of response.
	Header                 []Field
	acceptsSSE, prefersSSE bool
	limit                  config.Bytes

	mu               sync.Mutex
	stats            Stats
	streaming, ended bool
	sent             int
	keepAlive        *time.Timer
}

// NewWriter returns the writer of a request's response. A stream may carry up to limit bytes.
func NewWriter(head *Head, wire Wire, limit config.Bytes) *Writer {
	w := &Writer{wire: wire, limit: limit}
	w.acceptsSSE, w.prefersSSE = accepts(head.Header["accept"])
	return w
}

// CanStream reports whether the client accepts SSE.
func (w *Writer) CanStream() bool { return w.acceptsSSE }

// Count changes the stats that the next part of the response carries.
func (w *Writer) Count(change func(*Stats)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.stats)
}

// KeepOpen sends a comment at intervals until the response ends.
func (w *Writer) KeepOpen() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.keepAlive != nil || !w.acceptsSSE {
		return
	}
	w.keepAlive = time.AfterFunc(KeepAliveEvery, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.write(keepAliveComment) == nil {
			w.keepAlive.Reset(KeepAliveEvery)
		}
	})
}

// Comment begins the stream where there is no event to begin it with: some proxies hold back
// headers until a body follows.
func (w *Writer) Comment() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.write(keepAliveComment)
}

// Event sends a message ahead of the result.
func (w *Writer) Event(message []byte) (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	withBuffer(func(buffer []byte) []byte {
		buffer = appendEvent(buffer, message)
		if err = w.fits(len(buffer)); err == nil {
			err = w.write(buffer)
		}
		return buffer
	})
	return err
}

func (w *Writer) fits(size int) error {
	if w.sent+size > int(w.limit) {
		return &compose.LimitError{Limit: "stream_bytes", Value: w.limit}
	}
	return nil
}

func (w *Writer) write(data []byte) error {
	if err := w.open(); err != nil {
		return err
	}
	w.sent += len(data)
	return w.wire.Write(data)
}

func (w *Writer) open() error {
	switch {
	case w.ended:
		return errEnded
	case w.streaming:
		return nil
	case !w.acceptsSSE:
		return ErrNoStream
	}
	w.streaming = true
	return w.wire.Open(http.StatusOK, append(w.Header, streamHeader...), w.stats.fields())
}

// Finish ends the response with a message, or with none. A stream has already sent its status
// and headers. Errors are dropped, since they mean that nobody is left to tell.
func (w *Writer) Finish(status int, header []Field, message []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended {
		return
	}
	if status == http.StatusOK && message == nil && !w.streaming {
		w.Header, header = append(w.Header, header...), nil
		_ = w.open()
	}
	w.ended = true
	if w.keepAlive != nil {
		w.keepAlive.Stop()
	}
	if w.streaming {
		withBuffer(func(buffer []byte) []byte {
			if message != nil {
				buffer = appendEvent(buffer, message)
			}
			_ = w.wire.Close(buffer, w.stats.fields())
			return buffer
		})
		return
	}
	header = append(w.Header, header...)
	if status == http.StatusOK && message != nil && w.prefersSSE {
		withBuffer(func(buffer []byte) []byte { // in one piece, which costs no more than JSON
			buffer = appendEvent(buffer, message)
			_ = w.wire.Reply(status, append(header, streamHeader...), buffer, w.stats.fields())
			return buffer
		})
		return
	}
	if message != nil {
		header = append(header, Field{"content-type", "application/json"})
	}
	_ = w.wire.Reply(status, header, message, w.stats.fields())
}

// FinishWith ends the response with the message that encode appends to a borrowed buffer. Where
// that would take a stream past its limit, it sends an error for the request's id.
func (w *Writer) FinishWith(status int, header []Field, id jsontext.Value, encode func([]byte) []byte) {
	withBuffer(func(buffer []byte) []byte {
		buffer = encode(buffer)
		if err := w.overflows(buffer); err != nil {
			buffer = (&mcp.Message{ID: id, Error: mcp.Errorf(mcp.CodeInternal, "%v", err)}).Append(buffer[:0])
		}
		w.Finish(status, header, buffer)
		return buffer
	})
}

func (w *Writer) overflows(message []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.streaming {
		return nil
	}
	return w.fits(len(eventPrefix) + len(message) + len(eventSuffix))
}

const eventPrefix, eventSuffix = "event: message\ndata: ", "\n\n"

// appendEvent puts a message on one line. In valid JSON, a line break can only be white space.
func appendEvent(out, message []byte) []byte {
	out = append(append(out, eventPrefix...), message...)
	for _, lineBreak := range []byte("\r\n") {
		for rest := out[len(out)-len(message):]; ; {
			at := bytes.IndexByte(rest, lineBreak)
			if at < 0 {
				break
			}
			rest[at], rest = ' ', rest[at:]
		}
	}
	return append(out, eventSuffix...)
}
