package console

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/attache-mcp/attache/cmd/attache/trial"
	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/secret"
)

const (
	// keptCalls bounds each of the rings.
	keptCalls = 500
	// maxEvents bounds a call's waterfall. Past it there is room for maxLateFailures more, of failures alone.
	maxEvents       = 100
	maxLateFailures = 20

	maxLabel  = 300
	maxReason = 2 << 10
	maxValue  = 16 << 10
)

// capture says to whom a call's arguments, result and URLs may be shown.
type capture uint8

const (
	toNobody capture = iota
	toCaller
	toOperators
)

// record is one call that has ended, with its secrets hidden. In its events' steps and hosts that waits
// until they are shown, so that a call which succeeds does not pay for it.
type record struct {
	ID, Method, Name, Server string
	Began                    time.Time
	Took                     duration
	Outcome                  outcome
	// Reason says why it failed, and RefusedBy which filter refused it, if one did.
	Reason, RefusedBy string

	issuer, subject, peer, email, client string
	capture                              capture
	arguments, result                    string
	events                               []compose.Event
	dropped                              int
	fileSecrets                          *secret.Set
}

// recent holds the latest calls of one process. It has three rings, so that failures are not flushed by
// a busy hour, nor by strangers who are turned away.
type recent struct {
	mu                            sync.Mutex
	succeeded, failed, turnedAway ring
	totals                        totals
}

type ring struct {
	records [keptCalls]*record
	next    int
}

// watch keeps the calls of a snapshot that is not served yet.
func (r *recent) watch(snapshot *compose.Snapshot) {
	shown := toNobody
	if audit := snapshot.Endpoint.Audit; audit != nil && audit.CaptureArguments.Value {
		shown = toOperators
	}
	snapshot.OnCall = func(call *compose.Call) {
		t := &tracer{recent: r, call: call, capture: shown, fileSecrets: snapshot.Secrets}
		call.Trace, call.OmitBodies, call.Observer = t.add, true, t
	}
	snapshot.OnEnd = append(snapshot.OnEnd, func(request *compose.Request, ending compose.Ending) { tracerOf(request.Call).end(request, ending) })
	audit := snapshot.Audit
	snapshot.Audit = func(request *compose.Request, decision compose.Decision) error {
		// A call that is refused before it names a tool, as for its token, has no other ending.
		if decision.Verdict == compose.Deny && request.Key == "" && request.Method() == mcp.MethodCallTool {
			refusal := &compose.Refusal{Server: decision.Server, Filter: decision.Filter, Rule: decision.Rule, Reason: decision.Reason}
			tracerOf(request.Call).end(request, compose.Ending{Outcome: compose.OutcomeDenied, Began: time.Now(), Err: refusal})
		}
		if audit == nil {
			return nil
		}
		return audit(request, decision)
	}
}

func (r *recent) add(call *record, tool bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	into := &r.failed
	if compose.Outcome(call.Outcome) == compose.OutcomeOK {
		into = &r.succeeded
	} else if call.Name == "" {
		into = &r.turnedAway
	}
	into.records[into.next], into.next = call, (into.next+1)%keptCalls
	if tool {
		r.totals.add(call)
	}
}

// all returns the calls, newest first.
func (r *recent) all() []*record {
	r.mu.Lock()
	calls := slices.Concat(r.succeeded.records[:], r.failed.records[:], r.turnedAway.records[:])
	r.mu.Unlock()
	calls = slices.DeleteFunc(calls, func(call *record) bool { return call == nil })
	slices.SortFunc(calls, func(a, b *record) int { return b.Began.Compare(a.Began) })
	return calls
}

func (r *recent) find(id string) *record {
	for _, call := range r.all() {
		if call.ID == id {
			return call
		}
	}
	return nil
}

// tracer gathers one call's events until it ends.
type tracer struct {
	recent      *recent
	call        *compose.Call
	capture     capture
	fileSecrets *secret.Set

	mu      sync.Mutex
	events  []compose.Event
	dropped int
}

// tracerOf returns nil for a call that was begun before the snapshot was watched.
func tracerOf(call *compose.Call) *tracer {
	t, _ := call.Observer.(*tracer)
	return t
}

func (t *tracer) hidden(text string, limit int) string {
	if text == "" {
		return ""
	}
	return clip(t.call.Secrets.Hide(text), limit)
}

// add keeps no body, and no error, which could hold one.
func (t *tracer) add(event compose.Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	failed := event.Err != nil || event.Decision.Verdict == compose.Deny
	if len(t.events) >= maxEvents+maxLateFailures || len(t.events) >= maxEvents && !failed {
		t.dropped++
		return
	}
	event.Sent, event.Received, event.Decision.Deciders = nil, nil, nil
	event.Path, event.Decision.Reason = clip(event.Path, maxLabel), t.hidden(event.Decision.Reason, maxLabel)
	if event.Err != nil {
		event.Err = errors.New(t.hidden(event.Err.Error(), maxLabel))
	}
	if t.capture == toNobody {
		event.URL = strings.Clone(clip(hostOf(event.URL), maxLabel)) // the path and the query hold arguments
	} else {
		event.URL = t.hidden(event.URL, maxLabel)
	}
	if t.events == nil {
		t.events = make([]compose.Event, 0, 3) // a plain call's verdict, step and request
	}
	t.events = append(t.events, event)
}

func hostOf(address string) string {
	_, rest, isURL := strings.Cut(address, "://")
	if !isURL {
		return address
	}
	if end := strings.IndexAny(rest, "/?#"); end >= 0 {
		rest = rest[:end]
	}
	return rest[strings.LastIndexByte(rest, '@')+1:]
}

func (t *tracer) end(r *compose.Request, ending compose.Ending) {
	if t == nil || r.Path != "" || r.Op == compose.OpComplete {
		return
	}
	caller := r.Caller
	call := &record{
		ID: r.ID, Method: r.Method(), Began: ending.Began, Took: duration(ending.Took), Outcome: outcome(ending.Outcome),
		issuer: caller.Issuer, subject: clip(caller.Subject, maxLabel), peer: caller.Peer, capture: t.capture, fileSecrets: t.fileSecrets,
	}
	if caller.Claims != nil {
		call.email, call.client = clip(rawjson.Text(caller.Claims, "email"), maxLabel), clip(caller.ClientID(), maxLabel)
	}
	if entry := r.Entry(); entry != nil {
		call.Name, call.Server = clip(entry.Name, maxLabel), entry.Origin
	} else if !r.Kind.HasURI() {
		call.Name = t.hidden(r.Key, maxLabel)
	}
	if ending.Outcome != compose.OutcomeOK {
		t.explain(call, ending)
	}
	if t.capture != toNobody {
		call.arguments = t.hidden(string(r.Args), maxValue)
		if ending.Result != nil {
			call.result = t.hidden(string(trial.Value(ending.Result)), maxValue)
		}
	}
	t.mu.Lock()
	call.events, call.dropped = slices.Clip(t.events), t.dropped
	t.mu.Unlock()
	t.recent.add(call, r.Op == compose.OpCall)
}

// explain gives the cause as the log does. A tool's own error result is a result, and is kept only as one.
func (t *tracer) explain(call *record, ending compose.Ending) {
	cause := ending.Err
	if cause == nil {
		cause = ending.Result.Cause
	}
	if cause == nil {
		call.Reason = "The upstream's tool answered with an error."
		return
	}
	call.Reason = t.hidden(cause.Error(), maxReason)
	if refusal, ok := errors.AsType[*compose.Refusal](cause); ok && refusal.Filter != "" {
		call.RefusedBy = ruleName(refusal.Server, refusal.Filter, refusal.Rule)
	}
}

// ruleName names a filter so that it can be found in the files.
func ruleName(server, kind, rule string) string {
	if rule != "" {
		kind += " “" + rule + "”"
	}
	return kind + " in " + cmp.Or(server, "the endpoint")
}
