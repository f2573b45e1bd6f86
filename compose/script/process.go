package script

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
)

const (
	startTimeout = 30 * time.Second
	// A worker keeps its own time. One that has not answered this long after its limit is stuck.
	stuckAfter = 10 * time.Second
)

// errGone means that a worker ended before it was given the script.
var errGone = errors.New("the worker had ended")

// process is a worker as its parent sees it. One call uses it at a time.
type process struct {
	cmd           *exec.Cmd
	jobs, replies *os.File
	writer        *bufio.Writer
	reader        *bufio.Reader
	stderr        head
	exited        chan struct{}
	stopped       bool
}

func startProcess(ctx context.Context, args ...string) (*process, error) {
	p, err := spawn(args)
	if err != nil {
		return nil, fmt.Errorf("starting a worker: %w", err)
	}
	release := p.limit(ctx, startTimeout)
	kind, said, err := readReply(p.reader, maxErrorLength)
	release()
	if err == nil && kind == statusReady && !p.stopped {
		return p, nil
	}
	p.stop()
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err == nil && kind == statusError:
		return nil, errors.New(string(said))
	}
	return nil, fmt.Errorf("starting a worker: %s", p.cmd.ProcessState)
}

func spawn(args []string) (*process, error) {
	self, err := executable()
	if err != nil {
		return nil, err
	}
	theirJobs, jobs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirJobs.Close()
	replies, theirReplies, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, jobs.Close())
	}
	defer theirReplies.Close()

	p := &process{
		jobs: jobs, replies: replies, exited: make(chan struct{}),
		writer: bufio.NewWriterSize(jobs, 16<<10), reader: bufio.NewReaderSize(replies, 16<<10),
	}
	p.cmd = &exec.Cmd{
		Path: self, Args: append([]string{os.Args[0]}, args...), Env: []string{}, Dir: "/",
		ExtraFiles: []*os.File{theirJobs, theirReplies}, Stderr: &p.stderr,
		// In a group of its own, a worker misses the terminal's Ctrl-C and can serve calls that are draining.
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	if err := p.cmd.Start(); err != nil {
		return nil, errors.Join(err, jobs.Close(), replies.Close())
	}
	go func() {
		_ = p.cmd.Wait() // ProcessState tells how it ended
		close(p.exited)
	}()
	return p, nil
}

// limit kills the worker if ctx ends or the time passes before release is called.
func (p *process) limit(ctx context.Context, d time.Duration) (release func()) {
	kill := func() { _ = p.cmd.Process.Kill() }
	timer, spare := time.AfterFunc(d, kill), context.AfterFunc(ctx, kill)
	return func() {
		if inTime, wanted := timer.Stop(), spare(); !inTime || !wanted {
			p.stop()
		}
	}
}

func (p *process) stop() {
	if p.stopped {
		return
	}
	p.stopped = true
	_ = p.cmd.Process.Kill() // it may have ended already
	<-p.exited
	p.jobs.Close()
	p.replies.Close()
}

func (p *process) run(ctx context.Context, script *Script, input jsontext.Value) (jsontext.Value, error) {
	limits := script.limits
	release := p.limit(ctx, limits.ScriptTime+stuckAfter)
	kind, body, err := p.exchange(script, input)
	release()
	switch {
	case err != nil:
		return nil, p.postMortem(ctx, err,
			&compose.LimitError{Limit: "script_time", Value: limits.ScriptTime}, &compose.LimitError{Limit: "script_memory", Value: limits.ScriptMemory})
	case kind == statusError:
		return nil, errors.New(string(body))
	case kind == statusTooLong:
		return nil, &compose.LimitError{Limit: "response", Value: limits.Response}
	case len(body) == 0:
		return nil, nil
	}
	return body, nil
}

func (p *process) exchange(script *Script, input jsontext.Value) (status, []byte, error) {
	// The writer keeps its first error for Flush.
	_ = binary.Write(p.writer, order, job{
		Language: script.language, Time: script.limits.ScriptTime,
		Memory: script.limits.ScriptMemory, Output: script.limits.Response,
		SourceSize: uint32(len(script.source)), InputSize: uint32(len(input)),
	})
	_, _ = p.writer.WriteString(script.source)
	_, _ = p.writer.Write(input)
	if p.writer.Flush() != nil {
		return 0, nil, errGone
	}
	return readReply(p.reader, math.MaxUint32)
}

// postMortem says why the worker gave no reply.
func (p *process) postMortem(ctx context.Context, err, pastTime, pastMemory error) error {
	p.stop()
	code, said := p.cmd.ProcessState.ExitCode(), p.stderr.says
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case code == exitTime:
		return pastTime
	case code == exitMemory || said("out of memory") || said("allocate") || said("address space") || said("stack exceeds"):
		return pastMemory
	case errors.Is(err, errGone):
		return err
	}
	return fmt.Errorf("its worker ended (%s)", p.cmd.ProcessState)
}

// head keeps the start of a worker's standard error, where the Go runtime says why it gave up.
type head struct{ text []byte }

func (h *head) Write(data []byte) (int, error) {
	h.text = append(h.text, data[:min(len(data), 256-len(h.text))]...)
	return len(data), nil
}

func (h *head) says(words string) bool { return bytes.Contains(h.text, []byte(words)) }
