// Package compose defines the one shape that every server has, whether it is declared, proxied,
// mounted, merged or filtered, and the one pipeline that every call takes through it.
package compose

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"
)

// Server is a set of components as one caller sees it. It is safe for concurrent use.
// Scopes are not its business: List and Find apply them at the edge.
type Server interface {
	// Outline returns what is known at load. The caller must not change it.
	Outline() *Outline
	// List returns the components of one kind. While they stay the same it should return the same
	// *Listing, which lets every server above it reuse its own.
	List(ctx context.Context, call *Call, kind Kind) (*Listing, error)
	// Resolve finds a component by its key. Asked for a Resource, it may answer with the Template
	// that matches the URI. What List hides is refused as NotFound.
	Resolve(ctx context.Context, call *Call, kind Kind, key string) (Route, error)
	// Watch returns at once, and until ctx ends calls notify, which must not block, for each change
	// to a list or to one of the resources at uris.
	Watch(ctx context.Context, uris []string, notify func(Change))
}

// Handler answers one call, read, get or completion.
type Handler func(context.Context, *Request) (*Result, error)

// Forever is the TTL of a listing that sets no bound of its own.
const Forever = time.Duration(math.MaxInt64)

// Listing is the components of one kind, in a stable order. It is immutable.
type Listing struct {
	Components []*Component
	// TTL is how long a client may keep the list.
	TTL time.Duration
	// Private is whether the list may depend on who asks, apart from scopes and filters.
	Private bool
	// Partial is set where an upstream that could not be listed was left out.
	Partial bool

	// Encodings holds the listing's wire forms, so that one which is reused is encoded once.
	Encodings sync.Map
}

// With returns a listing of other components under the same caching terms, or l itself where
// they are the same ones.
func (l *Listing) With(components []*Component) *Listing {
	if slices.Equal(l.Components, components) {
		return l
	}
	return &Listing{Components: components, TTL: l.TTL, Private: l.Private, Partial: l.Partial}
}

// NeedsAccount reports whether an upstream's tools are missing because the caller has connected no account.
func (l *Listing) NeedsAccount() bool {
	return slices.ContainsFunc(l.Components, func(c *Component) bool { return c.Connects })
}

// Where returns the components that pass the test. It copies only if one fails.
func Where(components []*Component, passes func(*Component) bool) []*Component {
	for i, component := range components {
		if passes(component) {
			continue
		}
		kept := append(make([]*Component, 0, len(components)-1), components[:i]...)
		for _, component := range components[i+1:] {
			if passes(component) {
				kept = append(kept, component)
			}
		}
		return kept
	}
	return components
}

// Change is an update to the resource at URI or, without one, to the list of Kind.
type Change struct {
	Kind Kind
	URI  string
	// Caller, where set, is the ID of the only caller whose list has changed.
	Caller string
}
