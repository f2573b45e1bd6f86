package script

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/confine"
)

// sandboxArgument is followed by the memory limit, in bytes.
const sandboxArgument = "--as-code-worker"

// confinedWorker runs one caller's code, one run at a time.
type confinedWorker struct {
	replies  *bufio.Writer
	watchdog *watchdog
	memory   config.Bytes

	run *codeRun
	// timeLeft is the CPU time that the run may still take.
	timeLeft time.Duration
}

func serveConfined(jobs io.Reader, replies io.Writer) error {
	memory, err := strconv.ParseInt(os.Args[2], 10, 64)
	if err != nil {
		return err
	}
	w := &confinedWorker{replies: bufio.NewWriterSize(replies, 16<<10), watchdog: newWatchdog(), memory: config.Bytes(memory)}
	time.Local = time.UTC
	// The kernel's limit on memory is set now, since it cannot be changed afterwards.
	w.watchdog.watch(w.memory)
	w.watchdog.rest()
	if err := confine.Process(); err != nil {
		w.send(statusError, fmt.Appendf(nil, "code is not run where its worker cannot be confined: %.500s", err))
		return errors.Join(err, w.replies.Flush())
	}
	for w.send(statusReady, nil); ; {
		if err := w.replies.Flush(); err != nil {
			return err
		}
		if w.run == nil {
			w.watchdog.tidy()
		}
		var head turnHead
		if err := binary.Read(jobs, order, &head); err != nil {
			return err
		}
		body := make([]byte, head.Size)
		if _, err := io.ReadFull(jobs, body); err != nil {
			return err
		}
		w.answer(head, body)
	}
}

// send leaves an error to the next Flush. A log goes at once, so that it outlasts a limit.
func (w *confinedWorker) send(kind status, body []byte) {
	_ = writeReply(w.replies, kind, append(make([]byte, replyHeadSize, replyHeadSize+len(body)), body...))
	if kind == statusLog {
		_ = w.replies.Flush()
	}
}

func (w *confinedWorker) answer(head turnHead, body []byte) {
	value, ended, err := w.advance(head, body)
	switch {
	case errors.Is(err, errTooLong):
		w.send(statusTooLong, nil)
	case err != nil:
		w.send(statusError, fmt.Appendf(nil, "%.*s", maxThrownLength, err))
	case ended:
		w.send(statusValue, value)
	default:
		w.send(statusWaiting, nil)
		return
	}
	w.run = nil
}

// advance takes one turn, under the watchdog.
func (w *confinedWorker) advance(head turnHead, body []byte) (value jsontext.Value, ended bool, err error) {
	if head.Call == beginRun {
		if w.run != nil { // it was given up
			w.run = nil
			w.watchdog.tidy()
		}
		w.timeLeft = head.Time
	}
	w.watchdog.watch(w.memory)
	w.watchdog.startClock(w.timeLeft)
	defer func(began time.Duration) {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the engine failed: %v", cause)
		}
		w.watchdog.rest()
		// Many turns may each be too short for the watchdog to see.
		w.timeLeft -= cpuTime() - began
		if w.timeLeft < 0 {
			os.Exit(exitTime)
		}
	}(cpuTime())

	if head.Call == beginRun {
		w.run = newCodeRun(head, w.send)
		err = w.run.begin(string(body))
	} else {
		err = w.run.answer(int(head.Call), head.Failed, body)
	}
	if err == nil {
		value, ended, err = w.run.outcome()
	}
	return value, ended, describeJS(err)
}
