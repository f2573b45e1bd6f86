package declared

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/rest"
	"github.com/attache-mcp/attache/compose/script"
	"github.com/attache-mcp/attache/compose/steps"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const defaultTimeout = 30 * time.Second

// work gets the value of a tool, a resource or a list: it runs the steps, and then shapes.
type work struct {
	plan     *steps.Plan
	hasSteps bool
	static   *template.JSON
	template *template.JSON
	script   *script.Script

	timeout  time.Duration
	timedOut error
}

// value is what work came to.
type value struct {
	rest.Body
	// step is the step whose body it is, or nil where it is static or shaped.
	step *steps.Outcome
	run  *steps.Run
}

// work also returns what a template sees once the steps have run.
func (c *compiler) work(ctx context.Context, owner steps.Owner, scope template.Scope, source *config.Work, longest time.Duration) (*work, template.Scope) {
	plan, after := c.planner.Compile(ctx, owner, scope, source)
	w := &work{plan: plan, hasSteps: after.Steps != nil, static: template.CompileJSON(c.env, scope, source.Static)}
	if response := source.Response; response != nil {
		w.template = template.CompileJSON(c.env, after, response.Template)
		w.script = c.scripts.Compile(c.env, response.JS, response.Lua)
	}
	w.timeout = source.Timeout.Or(min(max(defaultTimeout, w.plan.LongestAttempt()), longest))
	w.timedOut = rest.Timeout(fmt.Sprintf("the call timed out after %s", w.timeout))
	w.plan.CheckBudget(w.timeout)
	return w, after
}

func (w *work) isShaped() bool { return w.template != nil || w.script != nil }

// describe tells a component what its result rests on besides its arguments, given what all its
// templates read.
func (w *work) describe(component *compose.Component, reads *template.Reads) {
	component.PerCaller = reads.PerCaller()
	if w.script != nil {
		component.PerCaller = "its script can read principal"
	}
	readsLabels := func(path []string) bool { return path[0] == "mcp" && (len(path) == 1 || path[1] == "session") }
	component.Indirect = w.plan.CallsTools() || slices.ContainsFunc(reads.Paths, readsLabels)
}

// do returns the value. Even where it fails, that holds the run.
func (w *work) do(ctx context.Context, vars *template.Vars) (v value, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, w.timeout, w.timedOut)
	defer cancel()
	if v.run, err = w.plan.Run(ctx, vars); err != nil {
		return v, err
	}
	var made jsontext.Value
	switch {
	case w.isShaped():
		if made, err = w.shape(ctx, *vars, v.run); err != nil {
			return v, fmt.Errorf("response: %w", err)
		}
	case w.static != nil:
		if made, err = w.static.Eval(ctx, vars); err != nil {
			return v, fmt.Errorf("static: %w", err)
		}
	default:
		v.step = v.run.Last()
		if v.step == nil {
			return v, errors.New("there is no result, since every step was skipped or failed")
		}
		v.Body = v.step.Body
		return v, nil
	}
	if made == nil {
		made = jsontext.Value("null")
	}
	v.Body = rest.BodyOf(made)
	if vars.Request.Path != "" && !w.hasSteps {
		// No response has been charged for this value, and a for_each may keep a thousand of them.
		err = vars.Request.Budget.Take(len(made))
	}
	return v, err
}

func (w *work) shape(ctx context.Context, vars template.Vars, run *steps.Run) (jsontext.Value, error) {
	if w.template != nil {
		vars.Steps = run.Values(w.template.Reads())
		return w.template.Eval(ctx, &vars)
	}
	return w.script.Run(ctx, vars.Request.Caller, rawjson.Object{
		{Key: "args", Value: objectOrEmpty(vars.Request.Args)},
		{Key: "params", Value: objectOrEmpty(vars.Params)},
		{Key: "steps", Value: run.Values(template.Reads{AllSteps: true}).JSON()},
		{Key: "principal", Value: vars.Request.Caller.Principal()},
	}.JSON())
}

func objectOrEmpty(value jsontext.Value) jsontext.Value {
	if len(value) == 0 {
		return jsontext.Value("{}")
	}
	return value
}
