// Package health records whether each part that a gateway depends on works. A part adds itself to
// the Registry and reports how each use of it went. The status API, the stats and `attache doctor`
// read the Registry, and know no part by name.
package health

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/attache-mcp/attache/internal/secret"
)

// Kind is a sort of part. It labels stats, so it is one lower-case word.
type Kind string

// The kinds of part.
const (
	API         Kind = "api"
	Child       Kind = "child"
	Code        Kind = "code"
	Credentials Kind = "credentials"
	Issuer      Kind = "issuer"
	Log         Kind = "log"
	Reload      Kind = "reload"
	Store       Kind = "store"
	Upstream    Kind = "upstream"
)

// State is how the latest use of a part went.
type State string

// The states.
const (
	Unknown State = "unknown" // it has not been used yet
	OK      State = "ok"
	Failing State = "failing"
)

// maxErrorLength bounds a message, which may quote an upstream.
const maxErrorLength = 4 << 10

// Status is what is known of one part.
type Status struct {
	Kind  Kind      `json:"kind"`
	Name  string    `json:"name"`
	State State     `json:"state"`
	Since time.Time `json:"since"`
	// Errors counts the failures. LastError is the latest, with secrets hidden, and outlasts a recovery.
	Errors      uint64    `json:"errors"`
	LastError   string    `json:"last_error,omitempty"`
	LastErrorAt time.Time `json:"last_error_at,omitzero"`
	// Cause is that error itself, to be matched and never shown.
	Cause error `json:"-"`
	// Worked is whether the part has ever been OK.
	Worked bool `json:"-"`
}

// Registry holds the parts of one process. It is safe for concurrent use, and a nil one records nothing.
type Registry struct {
	log    *zap.Logger
	redact func(string) string

	mu    sync.Mutex
	parts []*Part
}

// New returns a registry that passes every error's text through redact, and logs each change of state.
func New(log *zap.Logger, redact func(string) string) *Registry {
	return &Registry{log: log, redact: redact}
}

// Check uses a part once, in a way that changes nothing, so that the part reports. It returns an
// error only to say why it could not try. Its context carries a compose.Call with the caller to act for.
type Check func(context.Context) error

// Part is one thing that can fail. A nil Part records nothing.
type Part struct {
	registry *Registry
	check    Check
	// quiet keeps it off the list until it has failed.
	quiet bool
	// ok mirrors the state, so that a success after a success takes no lock.
	ok     atomic.Bool
	status Status // guarded by the registry's mutex
}

// Add lists a part until it is closed. check may be nil.
func (r *Registry) Add(kind Kind, name string, check Check) *Part {
	return r.add(kind, name, &Part{check: check})
}

// AddQuiet is Add for a part that is of no interest, and not listed, until it has failed.
func (r *Registry) AddQuiet(kind Kind, name string) *Part {
	return r.add(kind, name, &Part{quiet: true})
}

func (r *Registry) add(kind Kind, name string, part *Part) *Part {
	if r == nil {
		return nil
	}
	part.registry, part.status = r, Status{Kind: kind, Name: r.redact(name), State: Unknown, Since: time.Now()}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.parts = append(r.parts, part)
	return part
}

// Close takes the part off the list.
func (p *Part) Close() error {
	if p == nil {
		return nil
	}
	p.registry.mu.Lock()
	defer p.registry.mu.Unlock()
	p.registry.parts = slices.DeleteFunc(p.registry.parts, func(other *Part) bool { return other == p })
	return nil
}

// Report records how one use of the part went. The tool file's secrets are always hidden; give
// those of a call if err could quote them.
func (p *Part) Report(err error, secrets ...*secret.Set) {
	if p == nil || err == nil && p.ok.Load() {
		return
	}
	state, message, now := OK, "", time.Now()
	if err != nil {
		state, message = Failing, p.registry.describe(err, secrets)
	}

	p.registry.mu.Lock()
	status := &p.status
	before := status.State
	if state != before {
		status.State, status.Since = state, now
	}
	if err != nil {
		status.Errors, status.LastError, status.LastErrorAt, status.Cause = status.Errors+1, message, now, err
	}
	status.Worked = status.Worked || err == nil
	p.ok.Store(err == nil)
	p.registry.mu.Unlock()

	kind, name := zap.String("kind", string(status.Kind)), zap.String("name", status.Name)
	switch {
	case state == Failing && before != Failing:
		p.registry.log.Warn("a part is failing", kind, name, zap.String("reason", message))
	case state == OK && before == Failing:
		p.registry.log.Info("a part has recovered", kind, name)
	}
}

func (r *Registry) describe(err error, secrets []*secret.Set) string {
	message := err.Error()
	for _, set := range secrets {
		message = set.Hide(message)
	}
	// Cut last, since half a secret would not be recognized.
	message = r.redact(message)
	if len(message) > maxErrorLength {
		message = message[:maxErrorLength] + "…"
	}
	return strings.ToValidUTF8(message, "\uFFFD")
}

// Status returns what is known of the part.
func (p *Part) Status() Status {
	if p == nil {
		return Status{State: Unknown}
	}
	p.registry.mu.Lock()
	defer p.registry.mu.Unlock()
	return p.status
}

// Statuses lists the parts by kind and name. Of two that share both, as during a reload, it gives
// the one that fails, and otherwise the newer.
func (r *Registry) Statuses() []Status {
	var statuses []Status
	for _, part := range slices.Backward(r.list()) {
		statuses = append(statuses, part.Status())
	}
	failingFirst := map[State]int{Failing: -1}
	slices.SortStableFunc(statuses, func(a, b Status) int {
		return cmp.Or(compareParts(a, b), failingFirst[a.State]-failingFirst[b.State])
	})
	return slices.CompactFunc(statuses, func(a, b Status) bool { return compareParts(a, b) == 0 })
}

// Status returns what Statuses has for one part, which is Unknown if there is none.
func (r *Registry) Status(kind Kind, name string) Status {
	for _, status := range r.Statuses() {
		if status.Kind == kind && status.Name == r.redact(name) {
			return status
		}
	}
	return Status{State: Unknown}
}

func compareParts(a, b Status) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
}

func (r *Registry) list() []*Part {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.parts), func(p *Part) bool { return p.quiet && p.status.Errors == 0 })
}

// Finding is a part's status after its check.
type Finding struct {
	Status
	// Skipped says why a part that is still Unknown could not be tried.
	Skipped string `json:"skipped,omitempty"`
}

// CheckAll runs every part's check, all at once.
func (r *Registry) CheckAll(ctx context.Context) []Finding {
	parts := r.list()
	findings := make([]Finding, len(parts))
	var checks sync.WaitGroup
	for i, part := range parts {
		checks.Go(func() {
			var err error
			if part.check != nil {
				err = part.check(ctx)
			}
			findings[i].Status = part.Status()
			if err != nil && findings[i].State == Unknown {
				findings[i].Skipped = r.describe(err, nil)
			}
		})
	}
	checks.Wait()
	slices.SortStableFunc(findings, func(a, b Finding) int { return compareParts(a.Status, b.Status) })
	return findings
}
