package mcp

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"strconv"
	"time"
)

// ErrEventTooLarge means that one server-sent event is past the reader's limit.
var ErrEventTooLarge = errors.New("the event is too large")

// fieldRoom lets a line hold its field's name as well as data that is just within the limit.
const fieldRoom = len("\ufeffdata: ")

// EventPlace is the id to resume a stream from, and the wait that the stream asked for before that.
type EventPlace struct {
	LastID string
	Retry  time.Duration
}

// EventReader reads the messages of a text/event-stream, in memory that a limit bounds.
type EventReader struct {
	EventPlace

	source  *bufio.Reader
	limit   int
	line    []byte
	started bool
	// afterCR is set when a line ended in CR, so that an LF which follows is part of that ending.
	afterCR bool
}

// NewEventReader returns a reader that refuses any event with more than limit bytes of data.
func NewEventReader(source io.Reader, limit int) *EventReader {
	return &EventReader{source: bufio.NewReader(source), limit: limit}
}

// MessageEvent is the type of an event that names none.
const MessageEvent = "message"

// Next returns the data of the next message event, and passes over events of other types.
func (r *EventReader) Next() ([]byte, error) {
	for {
		name, data, err := r.NextEvent()
		if err != nil || name == MessageEvent {
			return data, err
		}
	}
}

// NextEvent returns the type and data of the next event, which the caller may keep. It passes over
// comments and blank events. An event that the stream's end cuts off is dropped.
func (r *EventReader) NextEvent() (name string, data []byte, err error) {
	id := r.LastID
	for {
		if err := r.readLine(); err != nil {
			return "", nil, err
		}
		if len(r.line) == 0 {
			r.LastID = id
			if len(bytes.TrimSpace(data)) > 0 {
				return cmp.Or(name, MessageEvent), data, nil
			}
			name, data = "", nil
			continue
		}
		field, value, _ := bytes.Cut(r.line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "data":
			switch {
			case data != nil:
				data = append(append(data, '\n'), value...)
			case value == nil:
				data = []byte{}
			default:
				data, r.line = value, nil // the usual single line is not copied
			}
			if len(data) > r.limit {
				return "", nil, ErrEventTooLarge
			}
		case "event":
			name = string(value)
		case "id":
			if bytes.IndexByte(value, 0) < 0 {
				id = string(value)
			}
		case "retry":
			if milliseconds, err := strconv.ParseUint(string(value), 10, 32); err == nil {
				r.Retry = time.Duration(milliseconds) * time.Millisecond
			}
		}
	}
}

// readLine fills r.line. It never reads past the line's end, which would hold an event back until
// the next one came.
func (r *EventReader) readLine() error {
	r.line = r.line[:0]
	for {
		if _, err := r.source.Peek(1); err != nil {
			return err
		}
		chunk, _ := r.source.Peek(r.source.Buffered())
		if r.afterCR {
			r.afterCR = false
			if chunk[0] == '\n' {
				_, _ = r.source.Discard(1)
				continue
			}
		}
		end := lineEnd(chunk)
		if len(r.line)+end > r.limit+fieldRoom {
			return ErrEventTooLarge
		}
		r.line = append(r.line, chunk[:end]...)
		if end == len(chunk) {
			_, _ = r.source.Discard(end)
			continue
		}
		r.afterCR = chunk[end] == '\r'
		_, _ = r.source.Discard(end + 1)
		if !r.started {
			r.started, r.line = true, bytes.TrimPrefix(r.line, []byte("\ufeff"))
		}
		return nil
	}
}

// lineEnd returns the offset of the first CR or LF, or else the length.
func lineEnd(chunk []byte) int {
	for _, ending := range []byte("\n\r") {
		if at := bytes.IndexByte(chunk, ending); at >= 0 {
			chunk = chunk[:at]
		}
	}
	return len(chunk)
}
