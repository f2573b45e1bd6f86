package script

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"

	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	workerArgument = "--as-script-worker"
	cachedPrograms = 256
	maxErrorLength = 1000
)

// RunWorkerIfAsked never returns in a process that a Pool started. Call it first in main, and in
// the TestMain of any package whose tests run scripts.
func RunWorkerIfAsked() {
	work := serve
	switch {
	case len(os.Args) == 2 && os.Args[1] == workerArgument:
	case len(os.Args) == 3 && os.Args[1] == sandboxArgument:
		work = serveConfined
	default:
		return
	}
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(300) // each fresh runtime is garbage at once, and the heap is small
	// The jobs end when the parent does, however it ends.
	err := work(bufio.NewReaderSize(os.NewFile(3, "jobs"), 16<<10), os.NewFile(4, "replies"))
	if !errors.Is(err, io.EOF) {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

type worker struct {
	programs *lru.Cache[programKey, program]
	watchdog *watchdog
}

type programKey struct {
	language language
	source   string
}

func serve(jobs io.Reader, replies io.Writer) error {
	programs, err := lru.New[programKey, program](cachedPrograms)
	if err != nil {
		return err
	}
	w := worker{programs: programs, watchdog: newWatchdog()}
	for err = writeReply(replies, statusReady, make([]byte, replyHeadSize)); err == nil; {
		var next job
		if err := binary.Read(jobs, order, &next); err != nil {
			return err
		}
		body := make([]byte, next.SourceSize+next.InputSize)
		if _, err := io.ReadFull(jobs, body); err != nil {
			return err
		}
		kind, frame := w.answer(next, string(body[:next.SourceSize]), body[next.SourceSize:])
		err = writeReply(replies, kind, frame)
		w.watchdog.tidy()
	}
	return err
}

func (w *worker) answer(next job, source string, input []byte) (status, []byte) {
	out := &output{json: make([]byte, replyHeadSize, 1024), limit: replyHeadSize + int(next.Output)}
	switch err := w.run(next, source, input, out); {
	case errors.Is(err, errTooLong) || len(out.json) > out.limit:
		return statusTooLong, out.json[:replyHeadSize]
	case err != nil:
		return statusError, fmt.Appendf(out.json[:replyHeadSize], "%.*s", maxErrorLength, err)
	}
	return statusValue, out.json
}

func (w *worker) run(next job, source string, input []byte, out *output) (err error) {
	w.watchdog.watch(next.Memory)
	defer w.watchdog.rest()
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the engine failed: %v", cause)
		}
	}()
	key := programKey{next.Language, source}
	compiled, ok := w.programs.Get(key)
	if !ok {
		if compiled, err = engines[next.Language].compile(source); err != nil {
			return err
		}
		w.programs.Add(key, compiled)
	}
	run := compiled(input, out)
	w.watchdog.startClock(next.Time)
	return run()
}
