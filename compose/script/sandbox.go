package script

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// Code is a caller's JavaScript: the body of an async function, which may call tools. Given the
// same answers in the same order, it does the same again.
type Code struct {
	Source string
	// Now is what its clock always says, and Seed decides Math.random.
	Now  time.Time
	Seed uint64
}

// Turn is what code did before it had to wait, or ended.
type Turn struct {
	// Calls are numbered from 0, across turns.
	Calls []ToolCall
	Logs  []string
	// Ended is set once the function has returned and no call is open. Value is then nil for undefined.
	Ended bool
	Value jsontext.Value
}

// ToolCall is a call that code has made. Args is valid JSON, and an object unless the code gave something else.
type ToolCall struct {
	Name string
	Args jsontext.Value
}

// Thrown is an error of the code's own making.
type Thrown string

func (t Thrown) Error() string { return string(t) }

// turnHead begins each message to a sandbox, and Size bytes follow: the source, or a call's answer.
type turnHead struct {
	// Call is the call that is answered, or beginRun.
	Call   int32
	Failed bool
	Size   uint32

	// These are for beginRun.
	Time   time.Duration
	Output config.Bytes
	Now    int64
	Seed   uint64
}

const beginRun = -1

// Execution is one run of code in a sandbox. The code runs only during Begin, Resolve and Reject.
// Once one of them has failed or has ended the code, only Close may follow.
type Execution struct {
	pool    *sandboxes
	sandbox *sandbox
	call    *compose.Call
	// spare stops the end of the run's context from killing the sandbox, and reports whether it was in time.
	spare         func() bool
	calls, logged int
}

// Sandbox returns a confined worker for a call's code, when the caller's turn comes. The worker
// is killed if ctx ends before Close.
func (p *Pool) Sandbox(ctx context.Context, call *compose.Call) (*Execution, error) {
	limits := call.Budget.Limits
	if err := p.sandboxes.enter(ctx, call.Caller.ID(), limits.CodeWorkers); err != nil {
		return nil, err
	}
	worker, err := p.sandboxes.take(ctx, ownerOf(call.Caller, limits), limits)
	if err != nil {
		p.sandboxes.leave(call.Caller.ID(), nil)
		return nil, err
	}
	spare := context.AfterFunc(ctx, func() { _ = worker.cmd.Process.Kill() })
	return &Execution{pool: &p.sandboxes, sandbox: worker, call: call, spare: spare}, nil
}

// Close gives up the sandbox, and whatever the code was waiting for.
func (e *Execution) Close() {
	if !e.spare() {
		e.sandbox.stop()
	}
	e.pool.leave(e.call.Caller.ID(), e.sandbox)
}

// Begin runs the code until it first waits. Even a turn that fails has its logs.
func (e *Execution) Begin(ctx context.Context, code Code) (Turn, error) {
	limits := e.call.Budget.Limits
	head := turnHead{Call: beginRun, Time: limits.CodeTime, Output: limits.Response, Now: code.Now.UnixMilli(), Seed: code.Seed}
	return e.turn(ctx, head, []byte(code.Source))
}

// Resolve gives a call its value, which must be valid JSON, and runs the code until it waits again.
func (e *Execution) Resolve(ctx context.Context, call int, value jsontext.Value) (Turn, error) {
	return e.turn(ctx, turnHead{Call: int32(call)}, value)
}

// Reject is Resolve for a call that throws.
func (e *Execution) Reject(ctx context.Context, call int, message string) (Turn, error) {
	return e.turn(ctx, turnHead{Call: int32(call), Failed: true}, []byte(message))
}

func (e *Execution) turn(ctx context.Context, head turnHead, body []byte) (turn Turn, err error) {
	worker, limits := e.sandbox, e.call.Budget.Limits
	head.Size = uint32(len(body))
	// If the worker has ended, reading will tell.
	_ = binary.Write(worker.writer, order, head)
	_, _ = worker.writer.Write(body)
	_ = worker.writer.Flush()
	for {
		kind, reply, err := readReply(worker.reader, max(limits.Response, utf8.UTFMax*maxThrownLength))
		switch {
		case errors.Is(err, errTooLong):
			kind = statusTooLong
		case err != nil:
			return turn, worker.postMortem(ctx, err,
				&compose.LimitError{Limit: "code_time", Value: limits.CodeTime}, &compose.LimitError{Limit: "code_memory", Value: limits.CodeMemory})
		case kind == statusError:
			return turn, Thrown(strings.ToValidUTF8(string(reply), "\uFFFD"))
		case kind == statusWaiting:
			return turn, nil
		}
		if err := e.add(&turn, kind, reply); err != nil {
			worker.stop() // it may have more to say
			return turn, err
		}
		if turn.Ended {
			return turn, nil
		}
	}
}

// add takes one of a worker's messages on no more trust than the code that it runs.
func (e *Execution) add(turn *Turn, kind status, reply jsontext.Value) error {
	limits := e.call.Budget.Limits
	if kind == statusLog || kind == statusValue {
		e.logged += len(reply) + 1
	}
	switch {
	case kind == statusTooLong || e.logged > int(limits.Response):
		return &compose.LimitError{Limit: "response", Value: limits.Response}
	case kind == statusLog:
		turn.Logs = append(turn.Logs, strings.ToValidUTF8(string(reply), "\uFFFD"))
	case kind == statusValue && len(reply) == 0:
		turn.Ended = true
	case !reply.IsValid():
		return Thrown("a value has no JSON form")
	case kind == statusValue:
		turn.Ended, turn.Value = true, reply
	case kind != statusCall:
		return fmt.Errorf("its worker sent a message of the unknown kind %d", kind)
	case rawjson.Depth(reply) > limits.JSONDepth:
		return &compose.LimitError{Limit: "json_depth", Value: limits.JSONDepth}
	case len(reply) > int(limits.Request):
		return &compose.LimitError{Limit: "request", Value: limits.Request}
	case e.calls == limits.CodeCalls:
		return &compose.LimitError{Limit: "code_calls", Value: limits.CodeCalls}
	default:
		e.calls++
		turn.Calls = append(turn.Calls, ToolCall{rawjson.Text(reply, "name"), rawjson.Get(reply, "args")})
		return e.call.Budget.Take(len(reply))
	}
	return nil
}
