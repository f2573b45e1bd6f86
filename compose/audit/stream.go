package audit

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// streamPatience is how long a record waits for a reader that has fallen behind.
	streamPatience = time.Second
	// pipeBuffer is how much a pipe that polls as writable takes without blocking.
	pipeBuffer = 4096
)

var errUnread = errors.New("nothing is reading it")

// stream is a pipe, socket or terminal, whose reader may stop. It polls, because a write deadline
// needs a non-blocking descriptor, and a standard stream's mode is shared with other processes.
type stream struct {
	*os.File
	patience time.Duration
	// stalled is set from a wait that ran out until the reader is back. Meanwhile nothing waits.
	stalled bool
}

func (s *stream) Write(p []byte) (written int, err error) {
	deadline := time.Now()
	if !s.stalled {
		deadline = deadline.Add(s.patience)
	}
	for written < len(p) && err == nil {
		s.stalled = !s.writable(deadline)
		if s.stalled {
			return written, &os.PathError{Op: "write", Path: s.Name(), Err: errUnread}
		}
		var count int
		count, err = s.File.Write(p[written:min(len(p), written+pipeBuffer)])
		written += count
	}
	return written, err
}

// writable also holds for a stream that has failed, so that the write can say how.
func (s *stream) writable(deadline time.Time) bool {
	ready := true
	if raw, err := s.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			for {
				wait := max(time.Until(deadline).Milliseconds(), 0)
				count, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, int(wait))
				ready = count != 0
				if !errors.Is(err, unix.EINTR) {
					return
				}
			}
		})
	}
	return ready
}
