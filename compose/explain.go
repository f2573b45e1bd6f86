package compose

import (
	"context"
	"errors"
	"slices"
)

// Access is what decides whether one caller may use one tool.
type Access struct {
	// Refusal is nil where the caller may try. Its Reason says why not, even of a hidden tool.
	Refusal *Refusal
	// Grants are the rules that allow it by name.
	Grants []Decision
	// Checks are the filters that each call then passes, outermost first.
	Checks []*Filter
}

// Explain tells an operator how a caller would fare with a tool. It calls and records nothing.
func (s *Snapshot) Explain(ctx context.Context, caller *Caller, tool string) (Access, error) {
	call := s.NewCall(caller)
	call.explaining = true
	p := &pipeline{request: Request{Call: call, Client: Mute{}, Key: tool}}
	route, err := s.Server.Resolve(ctx, call, Tool, tool)
	if err == nil {
		err = checkScopes(caller, route.Component)
	}
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return Access{Refusal: refusal}, nil
	} else if err != nil {
		return Access{}, err
	}

	var access Access
	for _, hop := range slices.Backward(route.Hops) {
		for i := range hop.filters {
			if reason := hop.filters[i].explain(ctx, call, hop.component); reason != "" {
				access.Grants = append(access.Grants, hop.filters[i].Decision(Allow, reason))
			}
		}
	}
	p.route = route
	p.selectFilters()
	for _, use := range p.uses {
		if use.Filter.Kind != "" {
			access.Checks = append(access.Checks, use.Filter)
		}
	}
	return access, nil
}

func (f *Filter) explain(ctx context.Context, call *Call, component *Component) string {
	if !call.explaining || f.Explain == nil {
		return ""
	}
	return f.Explain(ctx, call, component)
}
