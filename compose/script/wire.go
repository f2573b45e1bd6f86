package script

import (
	"encoding/binary"
	"io"
	"time"

	"github.com/attache-mcp/attache/internal/config"
)

// job heads a request to a worker. The source and the input follow it.
type job struct {
	Language       language
	Time           time.Duration
	Memory, Output config.Bytes
	SourceSize     uint32
	InputSize      uint32
}

// status is the first byte of a worker's reply, which goes on with a length and that many bytes.
type status uint8

const (
	statusReady status = iota
	statusValue
	statusError
	statusTooLong
	// A sandbox sends any number of statusCall and statusLog, and then one of the others.
	statusCall
	statusLog
	statusWaiting
)

const replyHeadSize = 5

// The exit codes of a worker that ends itself. The Go runtime uses 2.
const (
	exitTime   = 3
	exitMemory = 4
)

var order = binary.LittleEndian

// writeReply sends frame, whose first replyHeadSize bytes are left free for the head.
func writeReply(w io.Writer, kind status, frame []byte) error {
	frame[0] = byte(kind)
	order.PutUint32(frame[1:], uint32(len(frame)-replyHeadSize))
	_, err := w.Write(frame)
	return err
}

func readReply(r io.Reader, limit config.Bytes) (status, []byte, error) {
	var head [replyHeadSize]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return 0, nil, err
	}
	size := order.Uint32(head[1:])
	if config.Bytes(size) > limit {
		return 0, nil, errTooLong
	}
	body := make([]byte, size)
	_, err := io.ReadFull(r, body)
	return status(head[0]), body, err
}
