package logging

import (
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/attache-mcp/attache/internal/health"
)

// writeTime is how long an entry may hold up whoever logs it.
const writeTime = time.Second

var errUnread = errors.New("the log is not being read, so its entries are dropped")

// output writes entries one at a time. A pipe that nobody reads would block every call that logs, so
// once a write has taken too long, entries are dropped until it ends.
type output struct {
	to io.Writer
	// writing is held, by sending to it, during a write.
	writing chan struct{}
	blocked atomic.Bool
	part    atomic.Pointer[health.Part]
}

func newOutput(to io.Writer) *output { return &output{to: to, writing: make(chan struct{}, 1)} }

func (o *output) write(entry []byte) {
	late := time.NewTimer(writeTime)
	defer late.Stop()
	if !o.begin(late.C) {
		o.blocked.Store(true)
		o.part.Load().Report(errUnread)
		return
	}
	written := make(chan struct{})
	go func() {
		_, _ = o.to.Write(entry) // there is nowhere to report a failure
		o.blocked.Store(false)
		<-o.writing
		close(written)
		o.part.Load().Report(nil)
	}()
	select {
	case <-written:
	case <-late.C:
		o.blocked.Store(true)
	}
}

func (o *output) begin(late <-chan time.Time) bool {
	select {
	case o.writing <- struct{}{}:
		return true
	default:
	}
	if o.blocked.Load() {
		return false
	}
	select {
	case o.writing <- struct{}{}:
		return true
	case <-late:
		return false
	}
}
