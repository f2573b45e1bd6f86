package steps

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// Run is one execution of a plan.
type Run struct {
	plan *Plan
	vars *template.Vars
	// outcomes needs no lock: a step writes only its own, and reads only those that it waited for.
	outcomes []Outcome
	progress *progress
}

// Run runs the steps for vars.Request. Even where it fails, what it returns can Explain that.
func (p *Plan) Run(ctx context.Context, vars *template.Vars) (*Run, error) {
	run := &Run{plan: p, vars: vars, outcomes: make([]Outcome, len(p.steps)), progress: newProgress(p, vars.Request.Client)}
	err := p.schedule.run(ctx, run.step)
	if vars.Request.Path != "" {
		run.reportWrites(ctx)
	}
	if compose.Suspended(err) != nil {
		run.remember()
	}
	return run, err
}

// Last returns the outcome of the last step that succeeded, in sequential order, or nil.
func (r *Run) Last() *Outcome {
	for i := range slices.Backward(r.outcomes) {
		if r.outcomes[i].state == succeeded {
			return &r.outcomes[i]
		}
	}
	return nil
}

// Values returns the steps root for something that makes these reads.
func (r *Run) Values(reads template.Reads) template.StepValues {
	var values template.StepValues
	for i, s := range r.plan.steps {
		if reads.AllSteps || slices.Contains(reads.Steps, s.name) {
			values = append(values, template.StepValue{Name: s.name, Value: r.outcomes[i].Members()})
		}
	}
	return values
}

// step runs one step. It fails only where the call cannot go on.
func (r *Run) step(ctx context.Context, i int) error {
	s, out := r.plan.steps[i], &r.outcomes[i]
	if r.recall(s.name, out) {
		return nil
	}
	vars := r.vars
	if len(s.reads) > 0 {
		vars = new(*r.vars)
		for _, read := range s.reads {
			vars.Steps = append(vars.Steps, template.StepValue{Name: r.plan.steps[read].name, Value: r.outcomes[read].Members()})
		}
	}
	runs, err := r.shouldRun(ctx, s, vars)
	switch {
	case err != nil:
		return r.stepError(s, err)
	case !runs:
		out.state = skipped
		r.trace(compose.EventSkip, s.name, time.Now(), nil)
	default:
		err = r.perform(ctx, s, Input{Name: s.name, Vars: vars}, out)
		if err == nil {
			break
		}
		if !s.continueOnError || isFatal(ctx, err) {
			return r.stepError(s, err)
		}
		// The text may become part of a successful result, in which nothing else hides secrets.
		out.state, out.members = failed, rawjson.Object{{Key: "error", Value: rawjson.String(vars.Request.Secrets.Hide(err.Error()))}}
	}
	r.progress.ended(s.name, out.state)
	return nil
}

// shouldRun reports whether a step is to run, and fails if it should but has nothing to run against.
func (r *Run) shouldRun(ctx context.Context, s *step, vars *template.Vars) (bool, error) {
	if s.condition != nil {
		holds, err := s.condition.Eval(ctx, vars)
		if err != nil {
			return false, fmt.Errorf("condition: %w", err)
		}
		if !holds {
			return false, nil
		}
	}
	for _, need := range s.needs {
		switch name, out := r.plan.steps[need].name, &r.outcomes[need]; out.state {
		case skipped:
			return false, fmt.Errorf("it depends on %q, which was skipped", name)
		case failed:
			return false, fmt.Errorf("it depends on %q, which failed: %s", name, rawjson.Text(out.members.Get("error")))
		}
	}
	return true, nil
}

func (r *Run) stepError(s *step, err error) error {
	if r.plan.implicit {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	return fmt.Errorf("step %q: %w", s.name, err)
}

// isFatal reports whether an error is the whole call's, which continue_on_error cannot absorb.
func isFatal(ctx context.Context, err error) bool {
	_, isLimit := errors.AsType[*compose.LimitError](err)
	return isLimit || ctx.Err() != nil || errors.Is(err, compose.ErrOverloaded) || compose.Suspended(err) != nil
}

// perform does the work of a step or, under another name, of one of its elements.
func (r *Run) perform(ctx context.Context, s *step, in Input, out *Outcome) (err error) {
	name, vars := in.Name, in.Vars
	if vars.Request.Trace != nil {
		defer func(began time.Time) { r.trace(compose.EventStep, name, began, err) }(time.Now())
	}
	switch {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case s.forEach != nil && name == s.name:
		err = r.forEach(ctx, s, vars, out)
	default:
		in.TextOnly, in.Repeating = r.plan.implicit && r.plan.owner.TextOnly, r.progress.repeating(name)
		err = s.action.Do(ctx, in, out)
	}
	if err == nil {
		out.state = succeeded
	}
	return err
}

func (r *Run) forEach(ctx context.Context, s *step, vars *template.Vars, out *Outcome) error {
	items, err := s.items(ctx, vars)
	if err != nil {
		return fmt.Errorf("for_each: %w", err)
	}
	out.elements = make([]Outcome, len(items))
	// Each is recalled before any runs, so that a failure can count those of earlier rounds.
	inputs := make([]Input, len(items))
	for i, item := range items {
		inputs[i] = Input{Name: elementName(s.name, i), Vars: new(*vars)}
		inputs[i].Vars.Item, inputs[i].Vars.Index = item, i
		r.recall(inputs[i].Name, &out.elements[i])
	}
	var group *compose.Group
	if grouper, ok := s.action.(Grouper); ok {
		group = grouper.Group(vars.Request, s.name, inputs)
	}
	err = schedule{waits: make([][]int, len(items)), width: s.concurrency}.run(ctx, func(ctx context.Context, i int) error {
		if out.elements[i].state == succeeded {
			return nil
		}
		in := inputs[i]
		in.Group = group
		if err := r.perform(ctx, s, in, &out.elements[i]); err != nil {
			return fmt.Errorf("element %d: %w", i, err)
		}
		r.progress.ended(in.Name, succeeded)
		return nil
	})
	bodies := make([]jsontext.Value, len(items))
	for i := range out.elements {
		out.Writes.add(out.elements[i].Writes)
		bodies[i] = out.elements[i].Body.JSON
	}
	if err == nil {
		out.Body.JSON = rawjson.Array(bodies...)
	}
	return err
}

func (s *step) items(ctx context.Context, vars *template.Vars) (items []jsontext.Value, err error) {
	list, err := s.forEach.Eval(ctx, vars)
	if err != nil {
		return nil, err
	}
	if list != nil && list.Kind() != '[' {
		return nil, errors.New("expected an array")
	}
	limit := vars.Request.Budget.Limits.ForEach
	for i, item := range rawjson.Elements(list) {
		if i == limit {
			return nil, &compose.LimitError{Limit: "for_each", Value: limit}
		}
		items = append(items, item)
	}
	return items, nil
}

func elementName(step string, index int) string { return step + "[" + strconv.Itoa(index) + "]" }

func (r *Run) trace(kind compose.EventKind, name string, began time.Time, err error) {
	if request := r.vars.Request; request.Trace != nil {
		request.Trace(compose.Event{Kind: kind, Path: request.Path + name, Time: began, Took: time.Since(began), Err: err})
	}
}
