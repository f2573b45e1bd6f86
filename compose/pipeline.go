package compose

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// pipeline is one request on its way through the stages.
type pipeline struct {
	// request is as its sender named it, with the arguments as they stand.
	request Request
	route   Route
	// uses are the filters that apply to the request, outermost first.
	uses []Use
	// timeout is the filter with the shortest timeout on the route, if any has one.
	timeout *Filter
}

// run is what happens to every request, whether it comes from a client, a step or a command.
func (p *pipeline) run(ctx context.Context, server Server) (*Result, error) {
	if err := p.resolve(ctx, server); err != nil {
		return nil, err
	}
	if err := checkScopes(p.request.Caller, p.route.Component); err != nil {
		return nil, err
	}
	if err := p.inspect(); err != nil {
		return nil, err
	}
	if err := p.takeShare(); err != nil {
		return nil, err
	}
	defer p.returnShare()
	p.resumeParked(ctx)
	if err := p.prepareArguments(ctx, &p.request, p.route.Component); err != nil {
		return nil, err
	}
	if err := p.filterInbound(ctx); err != nil {
		return nil, err
	}
	timed, cancel := p.startTimeout(ctx)
	defer cancel()
	if err := p.passGates(timed); err != nil {
		return nil, p.releaseGates(ctx, err)
	}
	if err := p.announceSend(timed); err != nil {
		return nil, p.releaseGates(ctx, err)
	}
	if err := p.recordAllowed(); err != nil {
		return nil, p.releaseGates(ctx, err)
	}
	result, err := p.runComponent(timed)
	if Suspended(err) != nil {
		p.rememberSent()
		return nil, err
	}
	if result, err = p.filterOutbound(ctx, result, err); err != nil {
		return nil, err
	}
	return p.fit(ctx, result), nil
}

// resolve finds the component. One that a filter hides from the caller is not found.
func (p *pipeline) resolve(ctx context.Context, server Server) (err error) {
	r := &p.request
	p.route, err = server.Resolve(ctx, r.Call, r.Kind, r.Key)
	if obstacle, ok := errors.AsType[Remediable](err); ok && r.Op != OpComplete {
		if err = obstacle.Remedy(ctx, r); err == nil {
			p.route, err = server.Resolve(ctx, r.Call, r.Kind, r.Key)
		}
	}
	if err != nil {
		return err
	}
	r.entry = p.route.Component
	if r.Path == "" {
		r.Target = r.entry
	}
	return nil
}

func checkScopes(caller *Caller, component *Component) error {
	if caller.Holds(component.Scopes) {
		return nil
	}
	return &Refusal{
		Kind: Forbidden, Server: component.Origin, Filter: "scope", Scopes: component.Scopes,
		Reason: "the token needs these scopes: " + strings.Join(component.Scopes, " "),
	}
}

func (p *pipeline) inspect() error {
	if p.request.inspect == nil {
		return nil
	}
	return p.request.inspect(p.route.Component)
}

// takeShare counts the call against the component's server, so that a slow one cannot hold every call or byte.
func (p *pipeline) takeShare() error {
	if p.route.Component.Forwards {
		return nil
	}
	return p.request.Budget.enter(p.route.Component.Origin, len(p.request.Args))
}

func (p *pipeline) returnShare() {
	if !p.route.Component.Forwards {
		p.request.Budget.leave(p.route.Component.Origin)
	}
}

// prepareArguments applies overrides and defaults to r's arguments and validates them. They become
// the arguments of the request.
func (p *pipeline) prepareArguments(ctx context.Context, r *Request, component *Component) (err error) {
	r.Args = objectOrEmpty(r.Args)
	args := r.Args
	if component.Prepare != nil && r.Op != OpComplete {
		if args, err = component.Prepare(ctx, r); err != nil {
			return err
		}
	}
	p.request.Args = args
	return nil
}

// filterInbound runs each filter's Before and Judge, outermost first.
func (p *pipeline) filterInbound(ctx context.Context) error {
	p.selectFilters()
	for i := range p.uses {
		u := &p.uses[i]
		u.Args = p.request.Args
		if err := u.Filter.Before.run(ctx, u); err != nil {
			return err
		}
		u.skippedBefore = !u.Applied
		if !bytes.Equal(u.Args, p.request.Args) {
			if err := p.rewriteArguments(ctx, u, p.uses[:i]); err != nil {
				return err
			}
		}
		if err := u.Filter.Judge.run(ctx, u); err != nil {
			return err
		}
	}
	return nil
}

// rewriteArguments validates the arguments that a filter wrote, and has the earlier filters judge them.
func (p *pipeline) rewriteArguments(ctx context.Context, by *Use, earlier []Use) error {
	written := *by.Request
	written.Args = by.Args
	if err := p.prepareArguments(ctx, &written, by.Component); err != nil {
		return err
	}
	args := p.request.Args
	by.Args = args
	for i := range earlier {
		u := &earlier[i]
		if bytes.Equal(u.Args, args) {
			continue
		}
		u.Args = args
		// A filter that selects only the new arguments can still refuse them, but not change them.
		if u.skippedBefore {
			if err := u.Filter.Before.run(ctx, u); err != nil {
				return err
			}
			if !bytes.Equal(u.Args, args) {
				return u.Filter.Refuse("cannot decide: it would change arguments that a later filter wrote; list it after that filter")
			}
		}
		if err := u.Filter.Judge.run(ctx, u); err != nil {
			return err
		}
	}
	return nil
}

func (p *pipeline) startTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if p.timeout == nil {
		return ctx, func() {}
	}
	cause := fmt.Errorf("timed out: server %q allows a call %v: %w", p.timeout.Server, p.timeout.Timeout, context.DeadlineExceeded)
	return context.WithTimeoutCause(ctx, p.timeout.Timeout, cause)
}

// passGates runs each filter's Gate. They come after every Judge, so that a person is asked once
// and about what will really be sent, and a quota counts nothing that another filter refuses.
func (p *pipeline) passGates(ctx context.Context) error {
	for i := range p.uses {
		u := &p.uses[i]
		u.Args = p.request.Args
		if err := u.Filter.Gate.run(ctx, u); err != nil {
			if refusal, ok := errors.AsType[*Refusal](err); ok && u.Decider != nil {
				refusal.Deciders = []*Caller{u.Decider}
			}
			return err
		}
		u.passedGate = true
	}
	return nil
}

// releaseGates gives back what the gates took for a request that cause has stopped, and returns cause.
func (p *pipeline) releaseGates(ctx context.Context, cause error) error {
	for i := range slices.Backward(p.uses) {
		if u := &p.uses[i]; u.passedGate && u.Filter.Release != nil {
			u.Filter.Release(context.WithoutCancel(ctx), u)
		}
	}
	return cause
}

// announceSend runs each filter's Send, which may stand between the component and the client.
func (p *pipeline) announceSend(ctx context.Context) error {
	for i := range p.uses {
		u := &p.uses[i]
		u.Client = p.request.Client
		if err := u.Filter.Send.run(ctx, u); err != nil {
			return err
		}
		p.request.Client = u.Client
	}
	return nil
}

// recordAllowed writes to the audit log, which may refuse a request that it cannot record.
func (p *pipeline) recordAllowed() error {
	if p.route.Component.Forwards {
		return nil
	}
	decision := Decision{Verdict: Allow, Server: p.route.Component.Origin}
	for i := range p.uses {
		if decider := p.uses[i].Decider; decider != nil {
			decision.Deciders = append(decision.Deciders, decider)
		}
	}
	return p.request.Record(decision)
}

// runComponent runs the handler, inside the Around of each filter that has one.
func (p *pipeline) runComponent(ctx context.Context) (*Result, error) {
	handle := p.route.Handle
	for i := range slices.Backward(p.uses) {
		if u := &p.uses[i]; u.Filter.Around != nil {
			next := handle
			handle = func(ctx context.Context, r *Request) (*Result, error) {
				u.Client, u.Params = r.Client, r.Params
				return u.Filter.Around(ctx, u, func(ctx context.Context) (*Result, error) {
					inner := *r
					inner.Client, inner.Params = u.Client, u.Params
					return next(ctx, &inner)
				})
			}
		}
	}
	return handle(ctx, &p.request)
}

// filterOutbound runs each filter's After, innermost first. Each sees the result with its URIs as
// its own server names them.
func (p *pipeline) filterOutbound(ctx context.Context, result *Result, err error) (*Result, error) {
	renamed := 0 // the hops that the result has come out through
	for i := range slices.Backward(p.uses) {
		u := &p.uses[i]
		if u.Filter.After == nil || err != nil && !u.Filter.SeesErrors {
			continue
		}
		result, renamed = renameResult(p.route.Hops[renamed:u.hop], result), u.hop
		u.Result, u.Err = result, err
		if refusal := u.Filter.After(ctx, u); refusal != nil {
			u.Result, u.Err = nil, p.explainWithheld(refusal)
		}
		result, err = u.Result, u.Err
	}
	if err != nil {
		return nil, err
	}
	return renameResult(p.route.Hops[renamed:], result), nil
}

// explainWithheld keeps a caller from taking a refusal on the way out to mean that nothing was done.
func (p *pipeline) explainWithheld(refusal error) error {
	if r := &p.request; r.Op != OpCall || p.route.Component.ReadOnly() || r.Budget.requests.Load() == 0 {
		return refusal
	}
	return fmt.Errorf("%w\nThe call was made and only its result is withheld, so perhaps written: %s", refusal, p.route.Component.Name)
}

// fit has the tightest budget shorten the result. It comes after every filter, wherever it stands
// among them, so that they judge the whole result and it keeps nothing that they would have removed.
func (p *pipeline) fit(ctx context.Context, result *Result) *Result {
	var tightest *Use
	for i := range p.uses {
		if u := &p.uses[i]; u.MaxTokens > 0 && (tightest == nil || u.MaxTokens < tightest.MaxTokens) {
			tightest = u
		}
	}
	if tightest == nil {
		return result
	}
	tightest.Result = result
	tightest.Filter.Fit(ctx, tightest)
	return tightest.Result
}
