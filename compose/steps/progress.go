package steps

import (
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// progress tells a client of each step and element that ends, and of each page or poll. A nil
// progress tells nobody.
type progress struct {
	client compose.Client
	// total is nil where the number of things to tell of is not known in advance.
	total jsontext.Value

	mu   sync.Mutex
	told int64
}

func newProgress(plan *Plan, client compose.Client) *progress {
	if len(plan.steps) == 0 || client == nil || !client.Terms().Progress {
		return nil
	}
	if slices.ContainsFunc(plan.steps, (*step).repeats) {
		return &progress{client: client}
	}
	if len(plan.steps) == 1 {
		return nil // the result says as much, and without it the reply needs no stream
	}
	return &progress{client: client, total: strconv.AppendInt(nil, int64(len(plan.steps)), 10)}
}

func (s *step) repeats() bool {
	timed, ok := s.action.(Timed)
	return s.forEach != nil || ok && timed.Repeats()
}

func (p *progress) ended(name string, how state) {
	if p != nil {
		p.tell(name + [...]string{succeeded: ": done", skipped: ": skipped", failed: ": failed"}[how])
	}
}

func (p *progress) repeating(name string) func(responses int) {
	if p == nil {
		return nil
	}
	return func(responses int) { p.tell(fmt.Sprintf("%s: response %d, more to come", name, responses)) }
}

// tell sends under the lock, since the numbers that a client gets must only rise.
func (p *progress) tell(message string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.told++
	p.client.Progress(rawjson.Object{
		{Key: "progress", Value: strconv.AppendInt(nil, p.told, 10)},
		{Key: "message", Value: rawjson.String(message)},
	}.With("total", p.total))
}
