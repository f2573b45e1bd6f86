package compose

import (
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/attache-mcp/attache/internal/secret"
)

// Call is what one client request shares with every tool that it calls in turn.
// Snapshot.NewCall makes one.
type Call struct {
	// ID names the call in errors, logs and the audit log. It stays the same across rounds.
	ID     string
	Caller *Caller
	// Toolset is the one that the client called, or "" for the endpoint itself.
	Toolset string
	// Secrets holds the file's secrets that the call may have come across, and whatever credentials it has used.
	Secrets secret.Set
	Budget  Budget
	Memory  Memory
	Clock   Clock
	// TraceContext is the trace headers that each upstream request carries.
	TraceContext http.Header
	// Trace, where set, is told of everything that the call does. It must be safe for concurrent use.
	Trace func(Event)
	// OmitBodies spares Trace the copying of what upstreams answer.
	OmitBodies bool
	// Observer is for Snapshot.OnCall to leave what its OnEnd will need.
	Observer any
	// Target is the component that the client's request reached, once it has been found.
	Target *Component
	// StandIn, where a command sets it, decides at once what would wait for an approver.
	StandIn *StandIn

	parking     Parking
	audit       func(*Request, Decision) error
	onStep      func(StepCall)
	onEnd       []func(*Request, Ending)
	lastRefusal atomic.Pointer[Refusal]
	// explaining has a filter that hides a component say why.
	explaining bool
	// offering is held while the client is shown a link.
	offering sync.Mutex
}

// hasSent reports whether an upstream may have had a request of the call's, in this round or an earlier one.
func (c *Call) hasSent() bool { return c.Budget.requests.Load() > 0 || len(c.Memory.Notes()) > 0 }

// StandIn is an approver's answer, as a command or a test case gives it.
type StandIn struct {
	Approves bool
	// Approver is who gives it. Nil stands for someone who may.
	Approver *Caller
}
