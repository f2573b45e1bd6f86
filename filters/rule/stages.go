package rule

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/template"
)

// Vars returns what expressions see of a request.
func Vars(u *compose.Use) *template.Vars {
	vars := &template.Vars{Request: u.Request, Args: u.Args, Tool: u.Component.Name, Server: u.Component.Origin}
	if u.Result != nil {
		vars.Result = u.Result.Members.JSON()
	}
	return vars
}

func (f *filter) selectsRequest(r *compose.Request, component *compose.Component) bool {
	return f.selects(component) && slices.Contains(f.Ops, r.Op) && f.principals.Match(r.Caller)
}

// requestStages returns the kind's stages, each under the rule's condition and mode.
func (f *filter) requestStages() compose.Stages {
	stages := compose.Stages{
		Before: f.conditional(f.Before), Judge: f.conditional(f.Judge), Gate: f.conditional(f.Gate),
		Release: f.Release, SeesErrors: f.SeesErrors, Fit: f.Fit,
	}
	if f.Send != nil {
		stages.Send = func(ctx context.Context, u *compose.Use) error {
			if !u.Applied {
				return nil
			}
			return f.enforce(ctx, f.Send(ctx, u), u.Warn)
		}
	}
	if f.Around != nil {
		stages.Around = func(ctx context.Context, u *compose.Use, next func(context.Context) (*compose.Result, error)) (*compose.Result, error) {
			applies, err := f.applies(ctx, u, u.Applied)
			switch {
			case err != nil:
				return nil, err
			case !applies:
				return next(ctx)
			}
			return f.Around(ctx, u, next)
		}
	}
	if f.After != nil {
		// A filter that acted on the way in finishes the job, whatever became of the arguments.
		stages.After = func(ctx context.Context, u *compose.Use) error { return f.run(ctx, u, f.After, u.Applied) }
	}
	return stages
}

func (f *filter) conditional(stage compose.Stage) compose.Stage {
	if stage == nil {
		return nil
	}
	return func(ctx context.Context, u *compose.Use) error { return f.run(ctx, u, stage, false) }
}

// applies reports whether when holds for the request as it now stands. If forced, it is taken to.
func (f *filter) applies(ctx context.Context, u *compose.Use, forced bool) (bool, error) {
	for _, path := range f.argumentsRead {
		if err := checkCase(u.Args, path); err != nil {
			return false, f.undecided(ctx, err)
		}
	}
	if f.when != nil && !forced {
		holds, err := f.when.Eval(ctx, Vars(u))
		if err != nil && !f.AppliesWhenUnsure {
			return false, f.undecided(ctx, err)
		}
		u.Unsure = err != nil
		if !holds && !u.Unsure {
			return false, nil
		}
	}
	u.Applied = true
	return true, nil
}

// run runs one stage if it applies, and traces a pass.
func (f *filter) run(ctx context.Context, u *compose.Use, stage compose.Stage, forced bool) error {
	if applies, err := f.applies(ctx, u, forced); !applies {
		return err
	}
	trace := u.Request.Trace
	if trace == nil {
		return f.enforce(ctx, stage(ctx, u), u.Warn)
	}
	began, warnings := time.Now(), u.Warnings
	err := f.enforce(ctx, stage(ctx, u), u.Warn)
	if err == nil && u.Warnings == warnings {
		trace(compose.Event{
			Kind: compose.EventDecision, Path: u.Request.Path, Time: began, Took: time.Since(began),
			Decision: u.Filter.Decision(compose.Allow, ""),
		})
	}
	return err
}

func (f *filter) admit(ctx context.Context, call *compose.Call, method string) error {
	if !f.principals.Match(call.Caller) {
		return nil
	}
	if f.when != nil {
		applies, err := f.when.Eval(ctx, &template.Vars{Request: &compose.Request{Call: call}})
		if err != nil {
			return f.undecided(ctx, err)
		}
		if !applies {
			return nil
		}
	}
	return f.enforce(ctx, f.Admit(ctx, call.Caller, method), func(reason string) error {
		return call.Warned(method, f.compiled.Decision(compose.Warn, reason))
	})
}

// enforce applies the rule's mode to what a stage returned.
func (f *filter) enforce(ctx context.Context, err error, warn func(reason string) error) error {
	if err == nil {
		return nil
	}
	violation, violated := errors.AsType[*Violation](err)
	switch {
	case !violated:
		return f.undecided(ctx, err)
	case f.Warns():
		return warn(violation.Reason)
	}
	return f.Refuse(violation)
}

// undecided refuses, unless err is no failure of the filter's own.
func (f *filter) undecided(ctx context.Context, err error) error {
	_, refused := errors.AsType[*compose.Refusal](err)
	switch {
	case refused || compose.Suspended(err) != nil:
		return err
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return f.Refuse(&Violation{Reason: "cannot decide: " + err.Error()})
}
