package code

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/script"
	"github.com/attache-mcp/attache/compose/steps"
)

var errDiverged = errors.New("the code did not make the same calls as before it was suspended")

// run is one round of a piece of code. Only the calls that it starts leave its goroutine.
type run struct {
	request *compose.Request
	tools   Tools
	journal journal
	logs    []string

	// calls are all that the code has made, and digest is of them. Those from next on have yet to be started.
	calls  []script.ToolCall
	digest hash.Hash
	next   int
	// answered holds the calls that ended in an earlier round.
	answered map[int]bool
	running  int
	ended    chan ending
	// unfinished are the calls that were suspended or stopped the run, and may have written all the same.
	unfinished []ending
}

func newRun(request *compose.Request, tools Tools) *run {
	return &run{request: request, tools: tools, digest: sha256.New(), answered: map[int]bool{}, ended: make(chan ending)}
}

// drive answers the code's calls one at a time until it ends, or until all that is left needs the client.
func (r *run) drive(ctx context.Context, execution *script.Execution, code script.Code) (jsontext.Value, error) {
	turn, err := r.replay(ctx, execution, code)
	for err == nil && !turn.Ended {
		r.start(ctx)
		if r.running == 0 {
			return nil, r.suspend()
		}
		ended := <-r.ended
		r.record(ended)
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case ended.err == nil:
			turn, err = r.deliver(ctx, execution, ended.answer)
		case compose.Suspended(ended.err) == nil:
			return nil, ended.err
		}
	}
	return turn.Value, err
}

// replay begins the code, and gives it the answers of earlier rounds in the order that they came.
func (r *run) replay(ctx context.Context, execution *script.Execution, code script.Code) (script.Turn, error) {
	turn, err := execution.Begin(ctx, code)
	r.note(turn)
	for _, answer := range r.journal.Answers {
		if err != nil || turn.Ended {
			break
		}
		r.answered[answer.Call] = true
		turn, err = r.deliver(ctx, execution, answer)
	}
	if err == nil && r.journal.Digest != nil && !bytes.Equal(r.journal.Digest, r.digest.Sum(nil)) {
		err = errDiverged
	}
	return turn, err
}

func (r *run) deliver(ctx context.Context, execution *script.Execution, a answer) (turn script.Turn, err error) {
	if a.Warning != "" && !slices.Contains(r.logs, a.Warning) {
		r.logs = append(r.logs, a.Warning)
	}
	if a.Value == nil {
		turn, err = execution.Reject(ctx, a.Call, a.Error)
	} else {
		turn, err = execution.Resolve(ctx, a.Call, a.Value)
	}
	r.note(turn)
	return turn, err
}

func (r *run) note(turn script.Turn) {
	r.logs, r.calls = append(r.logs, turn.Logs...), append(r.calls, turn.Calls...)
	for _, call := range turn.Calls {
		fmt.Fprintf(r.digest, "%q%s\n", call.Name, []byte(call.Args))
	}
}

// start begins no more calls than may have a request in flight, since the timeouts of the others would be running.
func (r *run) start(ctx context.Context) {
	for ; r.next < len(r.calls) && r.running < r.request.Budget.Limits.CallConcurrency; r.next++ {
		if number, call := r.next, r.calls[r.next]; !r.answered[number] {
			r.running++
			go func() { r.ended <- r.tools.call(ctx, r.request, number, call) }()
		}
	}
}

func (r *run) record(ended ending) {
	r.running--
	if ended.err == nil {
		r.journal.Answers = append(r.journal.Answers, ended.answer)
	} else {
		r.unfinished = append(r.unfinished, ended)
	}
}

// suspend returns the questions of every call that has any.
func (r *run) suspend() error {
	var errs []error
	for _, call := range r.unfinished {
		errs = append(errs, call.err)
	}
	r.journal.Digest = r.digest.Sum(nil)
	if err := compose.JoinSuspensions(errs); err != nil {
		return err
	}
	return errors.New("the code waits for a call that it did not make")
}

// explain adds to a failure which calls had written by then, so that the caller knows what running the code again would repeat.
func (r *run) explain(err error) error {
	answers := slices.Clone(r.journal.Answers)
	for _, call := range r.unfinished {
		answers = append(answers, call.answer)
	}
	slices.SortFunc(answers, func(a, b answer) int { return a.Call - b.Call })
	if done := listWrites(answers, func(w steps.Writes) bool { return w.Done }); done != "" {
		err = fmt.Errorf("%w\nAlready written, and not undone: %s", err, done)
	}
	if possible := listWrites(answers, func(w steps.Writes) bool { return w.Possible }); possible != "" {
		err = fmt.Errorf("%w\nSent but not answered, so perhaps written: %s", err, possible)
	}
	return err
}

// maxListed bounds the calls that a failure spells out. It counts the rest by tool.
const maxListed = 20

func listWrites(answers []answer, wrote func(steps.Writes) bool) string {
	var listed, rest []string
	counts := map[string]int{}
	for _, a := range answers {
		switch {
		case !wrote(a.Writes):
		case len(listed) < maxListed:
			listed = append(listed, a.Tool+"("+a.Excerpt+")")
		default:
			counts[a.Tool]++
			if counts[a.Tool] == 1 {
				rest = append(rest, a.Tool)
			}
		}
	}
	for _, tool := range rest {
		listed = append(listed, fmt.Sprintf("%d more of %s", counts[tool], tool))
	}
	return strings.Join(listed, ", ")
}
