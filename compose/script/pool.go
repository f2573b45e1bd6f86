package script

import (
	"context"
	"errors"
	"runtime"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// Pool runs scripts in worker processes, which it starts as they are needed: one for each CPU,
// and at least two. One pool serves every snapshot.
type Pool struct {
	slots chan struct{}
	// sandboxes are the workers for callers' code, which share nothing with those for scripts.
	sandboxes sandboxes

	mu     sync.Mutex
	idle   []*process
	closed bool
}

// NewPool returns a pool with no workers yet. The program must call RunWorkerIfAsked.
func NewPool() *Pool {
	return &Pool{slots: make(chan struct{}, max(2, runtime.GOMAXPROCS(0)))}
}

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

func (p *Pool) run(ctx context.Context, script *Script, input jsontext.Value) (jsontext.Value, error) {
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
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
