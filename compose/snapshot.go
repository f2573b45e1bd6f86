package compose

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/secret"
)

// Snapshot is a compiled tool file. It is immutable, and a request keeps the one it began with.
type Snapshot struct {
	Server Server
	// Toolsets holds, by name, what is served in Server's place at each toolset's path.
	Toolsets map[string]Server
	Endpoint *config.Endpoint
	// Secrets are all of the file's. RootSecrets, where set, are those of them that every call hides.
	Secrets, RootSecrets *secret.Set
	// Filters are the served file's own.
	Filters []Filter
	// Audit, where set, records a decision. An error from it refuses the request.
	Audit func(*Request, Decision) error
	// OnStep, where set, is told of each call that a step has made. It must not block.
	OnStep func(StepCall)
	// Introspect is set where an issuer has introspection. It returns an active token's claims, or nil.
	Introspect func(token string) (jsontext.Value, error)
	// Parking is set where a call can end while it waits for a page.
	Parking Parking
	// OnEnd are each told of every request that has ended, a client's or a step's, before it is answered.
	OnEnd []func(*Request, Ending)
	// OnCall, where set, is given each new call, which it may trace.
	OnCall func(*Call)

	toolset string
}

// Toolset returns the snapshot as a toolset serves it, or for "" as it is.
func (s *Snapshot) Toolset(name string) (*Snapshot, error) {
	if name == "" {
		return s, nil
	}
	view := *s
	view.Server, view.toolset = s.Toolsets[name], name
	if view.Server == nil {
		return nil, fmt.Errorf("endpoint.toolsets has no %q%s", name, config.Suggest(name, s.Endpoint.ToolsetNames()))
	}
	return &view, nil
}

// NewCall begins one request of a caller's.
func (s *Snapshot) NewCall(caller *Caller) *Call {
	call := &Call{ID: uuid.NewString(), Caller: caller, Toolset: s.toolset, audit: s.Audit, onStep: s.OnStep, onEnd: s.OnEnd, parking: s.Parking}
	call.Budget.Limits = &s.Endpoint.Limits
	call.Secrets.Parent = cmp.Or(s.RootSecrets, s.Secrets)
	call.Secrets.Add(caller.Token, "${principal.token}")
	if s.OnCall != nil {
		s.OnCall(call)
	}
	return call
}

// Admit runs the filters that come before a request of any method. It refuses with a *Refusal.
func (s *Snapshot) Admit(ctx context.Context, call *Call, method string) error {
	for i := range s.Filters {
		admit := s.Filters[i].Admit
		if admit == nil {
			continue
		}
		if err := admit(ctx, call, method); err != nil {
			if refusal, ok := errors.AsType[*Refusal](err); ok {
				call.Refused(method, refusal)
			}
			return err
		}
	}
	return nil
}

// List returns what a caller sees of one kind: nothing that needs a scope they lack.
func (s *Snapshot) List(ctx context.Context, call *Call, kind Kind) (*Listing, error) {
	listing, err := s.Server.List(ctx, call, kind)
	if err != nil || s.Endpoint.ListUnscoped.Value {
		return listing, err
	}
	return listing.With(Where(listing.Components, func(c *Component) bool { return call.Caller.Holds(c.Scopes) })), nil
}

// Find returns a component that the caller may use, without using it, as a subscription needs.
func (s *Snapshot) Find(ctx context.Context, call *Call, kind Kind, key string) (*Component, error) {
	route, err := s.Server.Resolve(ctx, call, kind, key)
	if err != nil {
		return nil, err
	}
	if err := checkScopes(call.Caller, route.Component); err != nil {
		return nil, err
	}
	if route.Component.Unwatched {
		return nil, Invalidf("the resource takes no subscriptions")
	}
	return route.Component, nil
}
