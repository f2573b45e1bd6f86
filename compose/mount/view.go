package mount

import (
	"context"
	"sync/atomic"

	"github.com/attache-mcp/attache/compose"
)

// mapping is how a view changes the components of the server inside it.
type mapping interface {
	// shows reports whether an inner component is part of the view.
	shows(*compose.Component) bool
	// outward returns an inner component as the view has it, whether or not it shows it.
	outward(*compose.Component) *compose.Component
	// inward returns the inner key for one of the view's, if it can be one.
	inward(kind compose.Kind, key string) (string, bool)
}

// view is a server seen through a mapping. Each of a mount's options is one.
type view struct {
	inner   compose.Server
	mapping mapping
	outline compose.Outline
	// declared holds the outward form of everything known at load.
	declared map[*compose.Component]*compose.Component
	latest   [len(compose.Kinds)]atomic.Pointer[derivedListing]
}

// derivedListing is a listing with those it was made from, which tell whether it still holds.
type derivedListing struct {
	from    []*compose.Listing
	listing *compose.Listing
}

func newView(inner compose.Server, mapping mapping) *view {
	v := &view{inner: inner, mapping: mapping, outline: *inner.Outline(), declared: map[*compose.Component]*compose.Component{}}
	for kind, components := range inner.Outline().Declared {
		for _, component := range components {
			v.declared[component] = mapping.outward(component)
		}
		v.outline.Declared[kind] = v.project(components)
	}
	return v
}

func (v *view) outward(component *compose.Component) *compose.Component {
	if known, ok := v.declared[component]; ok {
		return known
	}
	return v.mapping.outward(component)
}

func (v *view) project(components []*compose.Component) []*compose.Component {
	shown := make([]*compose.Component, 0, len(components))
	for _, component := range components {
		if v.mapping.shows(component) {
			shown = append(shown, v.outward(component))
		}
	}
	return shown
}

func (v *view) Outline() *compose.Outline { return &v.outline }

func (v *view) List(ctx context.Context, call *compose.Call, kind compose.Kind) (*compose.Listing, error) {
	inner, err := v.inner.List(ctx, call, kind)
	if err != nil {
		return nil, err
	}
	if latest := v.latest[kind].Load(); latest != nil && latest.from[0] == inner {
		return latest.listing, nil
	}
	listing := inner.With(v.project(inner.Components))
	v.latest[kind].Store(&derivedListing{[]*compose.Listing{inner}, listing})
	return listing, nil
}

func (v *view) Resolve(ctx context.Context, call *compose.Call, kind compose.Kind, key string) (compose.Route, error) {
	innerKey, ok := v.mapping.inward(kind, key)
	if !ok {
		return compose.Route{}, compose.ErrNotFound
	}
	route, err := v.inner.Resolve(ctx, call, kind, innerKey)
	if err != nil {
		return compose.Route{}, err
	}
	if !v.mapping.shows(route.Component) {
		return compose.Route{}, compose.ErrNotFound
	}
	route.Component = v.outward(route.Component)
	route.Hops = append(route.Hops, compose.Hop{Key: innerKey, Outward: v.outward})
	return route, nil
}

func (v *view) Watch(ctx context.Context, uris []string, notify func(compose.Change)) {
	var innerURIs []string
	outerURIs := map[string]string{"": ""} // a change to a list has no URI
	for _, uri := range uris {
		if inner, ok := v.mapping.inward(compose.Resource, uri); ok {
			innerURIs, outerURIs[inner] = append(innerURIs, inner), uri
		}
	}
	v.inner.Watch(ctx, innerURIs, func(change compose.Change) {
		if uri, ok := outerURIs[change.URI]; ok {
			change.URI = uri
			notify(change)
		}
	})
}
