package script

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/share"
)

// Pool runs scripts in worker processes, which it starts as they are needed: up to two for each CPU, so
// that one caller's share of them can use every CPU. One pool serves every snapshot.
type Pool struct {
	busy share.Pool
	// sandboxes are the workers for callers' code, which share nothing with those for scripts.
	sandboxes sandboxes

	mu sync.Mutex
	// idle has the one that was used last at its start.
	idle   []idleWorker
	closed bool
}

type idleWorker struct {
	*process
	// caller is whose script it ran last.
	caller string
}

// NewPool returns a pool with no workers yet. The program must call RunWorkerIfAsked.
func NewPool() *Pool { return &Pool{} }

// Close ends the idle workers now, and the others as their scripts end.
func (p *Pool) Close() error {
	p.sandboxes.close()
	p.mu.Lock()
	idle := p.idle
	p.idle, p.closed = nil, true
	p.mu.Unlock()
	for _, worker := range idle {
		worker.stop()
	}
	return nil
}

func (p *Pool) run(ctx context.Context, script *Script, caller string, input jsontext.Value) (jsontext.Value, error) {
	holders := []share.Holder{share.Total, share.Caller(caller), share.Server(script.server)}
	if err := p.busy.Wait(ctx, 1, int64(2*runtime.GOMAXPROCS(0)), holders...); err != nil {
		return nil, err
	}
	for {
		worker, reused, err := p.take(ctx, caller)
		if err != nil {
			p.busy.Return(1, holders...)
			return nil, err
		}
		value, err := worker.run(ctx, script, input)
		switch {
		case reused && errors.Is(err, errGone):
			continue
		case worker.stopped:
			go p.replace(caller, holders)
		default:
			p.put(worker, caller)
			p.busy.Return(1, holders...)
		}
		return value, err
	}
}

// replace starts a worker in the turn of the script that ended one, so that nobody else has to wait for it.
func (p *Pool) replace(caller string, holders []share.Holder) {
	defer p.busy.Return(1, holders...)
	if worker, err := startProcess(context.Background(), workerArgument); err == nil { // or else the next script tries
		p.put(worker, caller)
	}
}

// take returns the worker that the caller used last, whose caches are the warmest for them, or else any, or a new one.
func (p *Pool) take(ctx context.Context, caller string) (worker *process, reused bool, err error) {
	if ctx.Err() != nil {
		return nil, false, context.Cause(ctx)
	}
	p.mu.Lock()
	if len(p.idle) > 0 {
		at := max(0, slices.IndexFunc(p.idle, func(idle idleWorker) bool { return idle.caller == caller }))
		worker = p.idle[at].process
		p.idle = slices.Delete(p.idle, at, at+1)
	}
	p.mu.Unlock()
	if worker != nil {
		return worker, true, nil
	}
	worker, err = startProcess(ctx, workerArgument)
	return worker, false, err
}

func (p *Pool) put(worker *process, caller string) {
	p.mu.Lock()
	keep := !p.closed
	if keep {
		p.idle = slices.Insert(p.idle, 0, idleWorker{worker, caller})
	}
	p.mu.Unlock()
	if !keep {
		worker.stop()
	}
}
