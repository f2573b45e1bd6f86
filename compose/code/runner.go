// Package code runs a caller's JavaScript, which calls tools as that caller, and describes tools to
// whoever writes it.
package code

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/script"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/lease"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/state"
)

// Runner runs code in confined workers.
type Runner struct {
	scripts *script.Pool
	store   state.Store
	health  *health.Part
}

// NewRunner returns a runner that reports to env.Health whether its workers start.
func NewRunner(env *compose.Env, scripts *script.Pool) *Runner {
	runner := &Runner{scripts: scripts, store: env.Store}
	endpoint := env.Tree.Endpoint
	runner.health, _ = lease.Hold(env.Lease, "code workers", func() (*health.Part, error) {
		return env.Health.Add(health.Code, "workers", func(ctx context.Context) error {
			execution, err := runner.sandbox(ctx, (&compose.Snapshot{Endpoint: endpoint}).NewCall(&compose.Caller{}))
			if err == nil {
				execution.Close()
			}
			return nil
		}), nil
	})
	return runner
}

func (x *Runner) sandbox(ctx context.Context, call *compose.Call) (*script.Execution, error) {
	execution, err := x.scripts.Sandbox(ctx, call)
	if ctx.Err() == nil {
		x.health.Report(err)
	}
	return execution, err
}

// Tools is what code may call.
type Tools struct {
	Server compose.Server
	// Similar returns those that the caller may have meant by a name that is none of them.
	Similar func(ctx context.Context, call *compose.Call, name string) []*compose.Component
}

// Run runs source for a request. A failure is an isError result, which says what had been written.
func (x *Runner) Run(ctx context.Context, request *compose.Request, tools Tools, source string) (*compose.Result, error) {
	timeout := request.Budget.Limits.CodeTimeout
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("past the limit code_timeout (%v): %w", timeout, context.DeadlineExceeded))
	defer cancel()

	r := newRun(request, tools)
	value, err := x.execute(ctx, r, source)
	if input := compose.Suspended(err); input != nil {
		if err = r.journal.remember(ctx, request, x.store); err == nil {
			return nil, input
		}
	}
	r.journal.forget(ctx, request, x.store)
	if thrown, ok := errors.AsType[script.Thrown](err); ok {
		err = compose.Invalidf("%s", thrown) // the caller's fault, and no error of the gateway's
	}
	result := &compose.Result{}
	var texts []string
	switch {
	case err != nil:
		result = compose.Failed(r.explain(err))
		texts = append(texts, result.Cause.Error())
	case value.Kind() == '"' && len(value) > len(`""`):
		texts = append(texts, rawjson.Text(value))
	case value != nil:
		texts = append(texts, string(value))
	case r.logs == nil:
		texts = append(texts, "The code returned nothing.")
	}
	if r.logs != nil {
		texts = append(texts, "Logged:\n"+strings.Join(r.logs, "\n"))
	}
	return result.With("content", textBlocks(texts)), nil
}

func (x *Runner) execute(ctx context.Context, r *run, source string) (jsontext.Value, error) {
	if err := r.journal.recall(r.request); err != nil {
		return nil, err
	}
	execution, err := x.sandbox(ctx, r.request.Call)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	value, err := r.drive(ctx, execution, script.Code{Source: source, Now: r.journal.Now, Seed: uint64(r.journal.Seed)})
	execution.Close()
	// Calls that are under way when the code throws are left to end, so that what they wrote is known.
	if _, threw := errors.AsType[script.Thrown](err); !threw {
		cancel(errAbandoned)
	}
	for r.running > 0 {
		r.record(<-r.ended)
	}
	return value, err
}

var errAbandoned = fmt.Errorf("the code has failed: %w", context.Canceled)

func textBlocks(texts []string) jsontext.Value {
	var blocks []jsontext.Value
	for _, text := range texts {
		blocks = append(blocks, rawjson.Object{{Key: "type", Value: rawjson.String("text")}, {Key: "text", Value: rawjson.String(text)}}.JSON())
	}
	return rawjson.Array(blocks...)
}
