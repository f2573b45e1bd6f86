package compose

import "time"

// Verdict is what was decided about a request.
type Verdict string

// The verdicts.
const (
	Allow Verdict = "allow"
	Warn  Verdict = "warn"
	Deny  Verdict = "deny"
)

// Decision is one verdict on a request, for the audit log. The pipeline itself records each
// Allow and Deny; a filter records only its warnings.
type Decision struct {
	Verdict Verdict
	// Server, Filter, Rule, Reason and Origin are as in a Refusal.
	Server, Filter, Rule, Reason, Origin string
	// Deciders are the people who were asked, and whose answers led to the verdict.
	Deciders []*Caller
}

// Record writes a decision to the audit log and the trace. It fails, with a refusal, only where
// the log is fail_closed and cannot be written.
func (r *Request) Record(decision Decision) error {
	if r.Previewed {
		return nil
	}
	if r.Trace != nil {
		r.Trace(Event{Kind: EventDecision, Path: r.Path, Time: time.Now(), Decision: decision})
	}
	if r.audit == nil || r.audit(r, decision) == nil {
		return nil
	}
	return &Refusal{Server: decision.Server, Filter: "audit", Reason: "the audit log cannot be written"}
}

// EventKind is a kind of thing that happens during a call.
type EventKind uint8

// The kinds of event.
const (
	EventDecision EventKind = iota // a verdict, or with Verdict Allow and a Filter, that filter's pass
	EventStep                      // a step, or one element of a for_each, that has ended
	EventSkip                      // a step whose condition was false
	EventRequest                   // one upstream request that has ended
	EventRetry                     // a wait before a request is sent again
)

// Event is one thing that happened during a call. Whoever shows it must hide the call's secrets.
type Event struct {
	Kind EventKind
	// Path is the Request.Path of a decision, and otherwise that followed by the step's name.
	Path string
	// Time is when it began, and Took how long it lasted.
	Time time.Time
	Took time.Duration
	// Err is why a step or a request failed, or why a request is retried.
	Err      error
	Decision Decision

	// An EventRequest's request and response.
	Method, URL    string
	Status         int
	Sent, Received []byte
}

// Refused records the refusal of a request that named no component, such as one without a valid token.
func (c *Call) Refused(method string, refusal *Refusal) {
	(&Request{Call: c, method: method}).recordRefusal(refusal)
}

// Warned records a warning about a request that named no component. It fails as Record does.
func (c *Call) Warned(method string, warning Decision) error {
	return (&Request{Call: c, method: method}).Record(warning)
}

func (r *Request) recordRefusal(refusal *Refusal) {
	// The request is refused either way, so a log that fails has nothing left to stop.
	_ = r.Record(Decision{Deny, refusal.Server, refusal.Filter, refusal.Rule, refusal.Reason, refusal.Origin, refusal.Deciders})
}
