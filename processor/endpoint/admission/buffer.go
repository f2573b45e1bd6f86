package admission

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/share"
	"github.com/attache-mcp/attache/processor/transport"
)

// Why a body is refused. Each is followed by the limit's value.
var (
	ErrTooLarge = errors.New("the body is larger than the limit request")
	ErrTooSlow  = errors.New("the request took longer to arrive than the limit read_time")
)

// Buffer counts the bytes that one exchange holds as in flight, until Release.
type Buffer struct {
	Load   *Load
	Limits *config.Limits

	caller share.Holder
	held   int64
	// excess is how far the process or the caller was past what it may hold when this exchange last took bytes.
	excess int64
}

// BelongsTo has the bytes count against a caller's share, once it is known who they are.
func (b *Buffer) BelongsTo(caller string) {
	if b.held == 0 {
		b.caller = share.Caller(caller)
	}
}

// Hold counts more bytes.
func (b *Buffer) Hold(bytes int) {
	b.held += int64(bytes)
	b.excess = b.Load.Shares.Bytes.Add(int64(bytes), int64(b.Limits.Buffers), share.Total, b.caller)
}

// Release gives back all that is held.
func (b *Buffer) Release() {
	b.Load.Shares.Bytes.Return(b.held, share.Total, b.caller)
	b.held = 0
}

// Overloaded fails if the bytes held went past limits.buffers, or the caller's share of it.
func (b *Buffer) Overloaded() error {
	if b.excess <= 0 {
		return nil
	}
	return fmt.Errorf("too many bytes are in flight, in all or for this caller: %w", &compose.LimitError{Limit: "buffers", Value: b.Limits.Buffers})
}

// ReadBody reads and holds a body of at most limit bytes. A read cannot be interrupted, so at
// limits.read_time it calls refuse, which must answer the request: Envoy then ends the stream.
func (b *Buffer) ReadBody(head *transport.Head, wire transport.Wire, limit config.Bytes, refuse func(error)) (body []byte, err error) {
	tooLarge := func() error { return fmt.Errorf("%w (%s)", ErrTooLarge, limit) }
	if declared, _ := strconv.ParseInt(head.Header["content-length"], 10, 64); declared > int64(limit) {
		return nil, tooLarge()
	}
	readTime := b.Limits.ReadTime
	tooSlow := func() error { return fmt.Errorf("%w (%s)", ErrTooSlow, readTime) }
	deadline := time.AfterFunc(readTime, func() { refuse(tooSlow()) })
	defer func() {
		inTime := deadline.Stop()
		if !inTime {
			body, err = nil, tooSlow()
		}
	}()
	for {
		chunk, last, err := wire.Read()
		if err != nil {
			return nil, io.ErrUnexpectedEOF
		}
		b.Hold(len(chunk))
		switch {
		case b.held > int64(limit):
			return nil, tooLarge()
		// Only a whole body shows whether it is an answer, which must pass. So there is room past
		// the limit for one more request, and for any whose last chunk is here already.
		case !last && b.excess > int64(b.Limits.Request):
			return nil, b.Overloaded()
		case body == nil:
			body = chunk
		default:
			body = append(body, chunk...)
		}
		if last {
			return body, nil
		}
	}
}
