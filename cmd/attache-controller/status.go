package main

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/go-json-experiment/json"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/attache-mcp/attache/cmd/attache/resources"
	"github.com/attache-mcp/attache/internal/display"
)

// The conditions, each of which is also its own reason when it holds.
const (
	accepted   = "Accepted"
	programmed = "Programmed"
)

const (
	reasonPending     = "Pending"
	reasonApplyFailed = "ApplyFailed"

	maxProblems = 20
	maxMessage  = 1000
)

// status is that of either kind.
type status struct {
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	Problems   resources.Faults   `json:"problems,omitempty"`
	Tools      int                `json:"tools"`
	// ServedGeneration is a server's, and Resources a gateway's.
	ServedGeneration int64       `json:"servedGeneration,omitzero"`
	Resources        []reference `json:"resources,omitempty"`
}

// verdict is the state of a condition.
type verdict struct {
	holds           bool
	reason, message string
}

// applied reports whether a gateway that is in this state was given its files.
func (v verdict) applied() bool { return v.holds || v.reason == reasonPending }

func statusOf(o *object) (s status) {
	_ = decode(o.Object["status"], &s) // the CRD has checked its form
	return s
}

// updateStatus writes a status only if it has changed.
func (r *reconciler) updateStatus(ctx context.Context, o *object, change func(*status)) error {
	next := statusOf(o)
	change(&next)
	if reflect.DeepEqual(next, statusOf(o)) {
		return nil
	}
	patch, err := json.Marshal([]map[string]any{{"op": "add", "path": "/status", "value": next}})
	if err != nil {
		return err
	}
	// The answer may have a newer spec than the one that this pass has judged.
	answer := o.DeepCopy()
	if err := r.Status().Patch(ctx, answer, client.RawPatch(types.JSONPatchType, patch)); err != nil {
		return client.IgnoreNotFound(err)
	}
	o.Object["status"] = answer.Object["status"]
	o.SetFinalizers(answer.GetFinalizers())
	o.SetResourceVersion(answer.GetResourceVersion())
	return nil
}

func (s *status) set(of *object, condition string, v verdict) {
	holds := metav1.ConditionFalse
	if v.holds {
		holds = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&s.Conditions, metav1.Condition{
		Type: condition, Status: holds, Reason: v.reason, Message: display.Line(v.message, maxMessage), ObservedGeneration: of.GetGeneration(),
	})
}

// setFaults lists the errors or, where there are none, the warnings, and returns what they make of Accepted.
func (s *status) setFaults(faults resources.Faults) verdict {
	v := verdict{holds: true, reason: accepted}
	if faults.Failed() {
		faults = faults.Errors()
		v = verdict{reason: "Invalid", message: faults[0].String()}
		if len(faults) > 1 {
			v.message += fmt.Sprintf(" (and %d more)", len(faults)-1)
		}
	}
	s.Problems = nil
	for _, fault := range faults[:min(len(faults), maxProblems)] {
		fault.Place, fault.Message = display.Line(fault.Place, maxMessage), display.Line(fault.Message, maxMessage)
		s.Problems = append(s.Problems, fault)
	}
	return v
}

func (r *reconciler) reportGateway(ctx context.Context, gateway *object, assembly *resources.Assembly, state verdict) error {
	return r.updateStatus(ctx, gateway, func(s *status) {
		s.set(gateway, accepted, s.setFaults(assembly.Faults))
		s.set(gateway, programmed, state)
		if state.applied() {
			s.Tools = assembly.Tools
		}
	})
}

// reportServer says nothing of why a gateway fails, since that may quote another team's resource.
func (r *reconciler) reportServer(ctx context.Context, server *object, assembly *resources.Assembly, gateway verdict) error {
	outcome := assembly.Servers[client.ObjectKeyFromObject(server).String()]
	return r.updateStatus(ctx, server, func(s *status) {
		if outcome != nil {
			judged := s.setFaults(outcome.Faults)
			if outcome.NotAllowed {
				judged.reason = "NotAllowed"
			}
			s.set(server, accepted, judged)
		}
		if !gateway.applied() {
			s.set(server, programmed, verdict{reason: "GatewayNotProgrammed", message: "see the ToolGateway " + assembly.Gateway.Key()})
			return
		}
		s.Tools, s.ServedGeneration = outcome.Tools, 0
		if outcome.Served != nil {
			s.ServedGeneration = outcome.Served.Generation
		}
		s.set(server, programmed, stateOf(outcome, gateway))
	})
}

func stateOf(server *resources.Outcome, gateway verdict) verdict {
	switch {
	case server.Served == nil:
		return verdict{reason: "Invalid", message: "no version is served"}
	case server.Faults.Failed():
		return verdict{reason: "LastGoodVersion", message: fmt.Sprintf("generation %d is still served", server.Served.Generation)}
	case gateway.holds && server.Remote:
		gateway.message = "status.tools leaves out the tools that only the upstream knows"
	}
	return gateway
}

// detach reports that nothing serves some resources.
func (r *reconciler) detach(ctx context.Context, objects []*object, reason, message string) error {
	var errs []error
	for _, o := range objects {
		errs = append(errs, r.updateStatus(ctx, o, func(s *status) {
			s.Problems, s.Tools, s.ServedGeneration = nil, 0, 0
			s.set(o, accepted, verdict{reason: reason, message: message})
			s.set(o, programmed, verdict{reason: reason, message: message})
		}))
	}
	return errors.Join(errs...)
}
