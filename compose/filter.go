package compose

import (
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// Filter is one entry of a server's filters: the stages that it has, which the pipeline runs in the
// order below. It sees components of every origin, under the names that its own server lists.
// Each function may be nil, and must be safe for concurrent use.
type Filter struct {
	// Server is whose filter it is, Kind its key in YAML, and Rule the name that the file gave it, if any.
	Server, Kind, Rule string
	// ID tells it from every other in the tree, and is equal across replicas and reloads.
	ID string

	// Admit runs before every request of any method, and only in the served file.
	Admit func(ctx context.Context, call *Call, method string) error
	// Visible returns the components that the caller may know of, without changing the slice that it
	// is given. Whatever it leaves out cannot be used either, and if it fails, nothing can.
	Visible func(ctx context.Context, call *Call, components []*Component) ([]*Component, error)
	// Explain names the rule by which Visible hides or shows a component, if one does.
	Explain func(ctx context.Context, call *Call, component *Component) string
	// WholeList is set where Visible's verdict on one component may depend on the others, so that
	// a call must show it the whole list and not just the component called.
	WholeList bool

	// Selects reports whether the stages below apply to a request. Without it they apply to all.
	Selects func(*Request, *Component) bool
	// Nested is set where they also apply to the calls that the steps of mounted servers make.
	Nested bool
	Stages
	// Timeout, where set, bounds the gates and the component together.
	Timeout time.Duration
	// Tools are served by the endpoint beside the others, wherever the filter stands. No filter sees them.
	Tools []Entry

	// Labels reports what the filter knows of a caller, for Request.Labels.
	Labels func(ctx context.Context, caller *Caller) (Labels, error)
}

// Stages is what a filter does to a request for a component.
type Stages struct {
	// Before runs on the way in, and may change Args.
	Before Stage
	// Judge runs on the way in, and again whenever a later filter changes the arguments.
	Judge Stage
	// Gate runs once, on the final arguments, when every filter has let the request in. Release
	// follows it if the request is then stopped after all.
	Gate    Stage
	Release func(context.Context, *Use)
	// Send runs on a request that no filter has refused, and may change Client.
	Send Stage
	// Around runs in place of the component, which it may run by calling next. It may first change Client and Params.
	Around func(ctx context.Context, u *Use, next func(context.Context) (*Result, error)) (*Result, error)
	// After runs on the way out of a request that was sent, and may change Result. With SeesErrors
	// it also runs on one that failed, and may change Err.
	After      Stage
	SeesErrors bool
	// Fit runs last, on what has passed every After, and only for the filter whose After set the
	// lowest MaxTokens. It may change Result.
	Fit func(context.Context, *Use)
}

// Stage is one thing that a filter does to a request. An error stops the request.
type Stage func(context.Context, *Use) error

func (s Stage) run(ctx context.Context, u *Use) error {
	if s == nil {
		return nil
	}
	return s(ctx, u)
}

func (f *Filter) selects(r *Request, component *Component) bool {
	hasStage := f.Before != nil || f.Judge != nil || f.Gate != nil || f.Send != nil || f.Around != nil || f.After != nil
	return hasStage && (f.Selects == nil || f.Selects(r, component))
}

// Decision returns a verdict of the filter's.
func (f *Filter) Decision(verdict Verdict, reason string) Decision {
	return Decision{Verdict: verdict, Server: f.Server, Filter: f.Kind, Rule: f.Rule, Reason: reason}
}

// Refuse returns a refusal of the filter's.
func (f *Filter) Refuse(reason string) *Refusal {
	return &Refusal{Server: f.Server, Filter: f.Kind, Rule: f.Rule, Reason: reason}
}

// Use is one request on its way through one filter.
type Use struct {
	Filter *Filter
	// Request and Component are as the filter's server knows them.
	Request   *Request
	Component *Component
	// Nested is set where the request is a step of a mounted workflow, which that server did not route.
	Nested bool
	// Args is the arguments as they stand at this stage.
	Args jsontext.Value
	// Client is, in Send and Around, whom the component will talk to.
	Client Client
	// Params is, in Around, the request's Params as the component will get them.
	Params jsontext.Value
	// Result and Err are, in After, how the request ended.
	Result *Result
	Err    error
	// MaxTokens is set by an After that wants its Fit to run.
	MaxTokens int

	// Applied is set by the filter once its condition has held, and Unsure where that could not be told.
	Applied, Unsure bool
	// Warnings counts the warnings recorded.
	Warnings int
	// Note is for one stage to leave for a later one, such as what Release should give back.
	Note string
	// Decider is set by a Gate to the person whose answer lets the request pass, or stops it.
	Decider *Caller

	// hop is the place on the route of the filter's server.
	hop                       int
	skippedBefore, passedGate bool
}

// Warn records a warning. It fails only where the audit log is fail_closed and cannot be written.
func (u *Use) Warn(reason string) error {
	u.Warnings++
	judged := *u.Request
	judged.Args = u.Args
	return judged.Record(u.Filter.Decision(Warn, reason))
}
