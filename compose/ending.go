package compose

import (
	"errors"
	"time"

	"github.com/attache-mcp/attache/internal/outbound"
)

// Ending is how a request ended. One that is suspended for input has not, and when it does, this
// describes its last round. Whoever shows it must hide the call's secrets.
type Ending struct {
	Outcome Outcome
	Began   time.Time
	Took    time.Duration
	// One of Result and Err is set, as Invoke returns them.
	Result *Result
	Err    error
	// Traffic is its upstream requests, with those of its filters and of the tools that it called.
	Traffic *outbound.Traffic
}

// ResultBytes returns the size of the result as JSON, or 0 where there is none.
func (e Ending) ResultBytes() int {
	if e.Result == nil {
		return 0
	}
	size := len("{")
	for _, member := range e.Result.Members {
		size += len(`"":,`) + len(member.Key) + len(member.Value)
	}
	return max(size, len("{}"))
}

func outcomeOfRun(result *Result, err error) Outcome {
	switch {
	case err != nil:
		return outcomeOf(err)
	case result != nil && result.IsError():
		return outcomeOf(result.Cause)
	}
	return OutcomeOK
}

// reportEnd leaves out a tool that forwards its call, since the other tool's ending is the call's.
func (r *Request) reportEnd(ending Ending) {
	if r.entry != nil && r.entry.Forwards {
		return
	}
	for _, report := range r.onEnd {
		report(r, ending)
	}
}

// StepCall is a tool call that a step made, once it has ended. No reply to a client tells Envoy of it.
type StepCall struct {
	// Tool is the tool as the endpoint would list it, or nil if none was found.
	Tool    *Component
	Outcome Outcome
	Refusal *Refusal
	Took    time.Duration
}

func (r *Request) reportStep(outer []Hop, ending Ending) {
	if r.onStep == nil || r.Path == "" {
		return
	}
	step := StepCall{Tool: r.entry, Outcome: ending.Outcome, Took: ending.Took}
	step.Refusal, _ = errors.AsType[*Refusal](ending.Err)
	for _, hop := range outer {
		if hop.Outward != nil && step.Tool != nil {
			step.Tool = hop.Outward(step.Tool)
		}
	}
	r.onStep(step)
}
