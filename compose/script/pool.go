package script

import (
	"context"
	"errors"
	"runtime"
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

	mu     sync.Mutex
	idle   []*process
	closed bool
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
	defer p.busy.Return(1, holders...)
	for {
		worker, reused, err := p.take(ctx)
		if err != nil {
			return nil, err
		}
		value, err := worker.run(ctx, script, input)
		p.put(worker)
		if !reused || !errors.Is(err, errGone) {
			return value, err
		}
	}
}

// take returns the worker that was used last, whose caches are the warmest, or else a new one.
func (p *Pool) take(ctx context.Context) (worker *process, reused bool, err error) {
	if ctx.Err() != nil {
		return nil, false, context.Cause(ctx)
	}
	p.mu.Lock()
	if last := len(p.idle) - 1; last >= 0 {
		worker, p.idle = p.idle[last], p.idle[:last]
	}
	p.mu.Unlock()
	if worker != nil {
		return worker, true, nil
	}
	worker, err = startProcess(ctx, workerArgument)
	return worker, false, err
}

func (p *Pool) put(worker *process) {
	p.mu.Lock()
	keep := !p.closed && !worker.stopped
	if keep {
		p.idle = append(p.idle, worker)
	}
	p.mu.Unlock()
	if !keep {
		worker.stop()
	}
}
