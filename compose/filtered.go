package compose

import (
	"cmp"
	"context"
	"slices"
)

// filtered is a server behind its filters.
type filtered struct {
	Server
	filters   []Filter
	wholeList bool
}

// Filtered returns a server whose lists and requests pass the filters, the first being outermost.
func Filtered(server Server, filters []Filter) Server {
	if len(filters) == 0 {
		return server
	}
	return &filtered{server, filters, slices.ContainsFunc(filters, func(f Filter) bool { return f.WholeList })}
}

func (f *filtered) List(ctx context.Context, call *Call, kind Kind) (*Listing, error) {
	listing, err := f.Server.List(ctx, call, kind)
	if err != nil {
		return nil, err
	}
	visible, err := f.visible(ctx, call, listing.Components, nil)
	if err != nil {
		return nil, err
	}
	return listing.With(visible), nil
}

// visible passes components through the filters from the inside out, as a list travels.
// Where wanted is set, the filter that hides it refuses.
func (f *filtered) visible(ctx context.Context, call *Call, components []*Component, wanted *Component) ([]*Component, error) {
	for i := range slices.Backward(f.filters) {
		filter := &f.filters[i]
		if filter.Visible == nil {
			continue
		}
		var err error
		if components, err = filter.Visible(ctx, call, components); err != nil {
			return nil, err
		}
		if wanted != nil && !slices.ContainsFunc(components, wanted.sameKey) {
			return nil, &Refusal{
				Kind: NotFound, Server: f.Outline().Name, Filter: filter.Kind, Rule: filter.Rule,
				Origin: wanted.Origin, Reason: cmp.Or(filter.explain(ctx, call, wanted), "hidden from this caller"),
			}
		}
	}
	return components, nil
}

func (c *Component) sameKey(other *Component) bool { return c.Key() == other.Key() }

func (f *filtered) Resolve(ctx context.Context, call *Call, kind Kind, key string) (Route, error) {
	route, err := f.Server.Resolve(ctx, call, kind, key)
	if err != nil {
		return Route{}, err
	}
	component := route.Component
	among := []*Component{component}
	if f.wholeList {
		listing, err := f.Server.List(ctx, call, component.Kind)
		if err != nil {
			return Route{}, err
		}
		among = listing.Components
		if component.Unlisted {
			among = append(slices.Clip(among), component)
		}
	}
	if _, err := f.visible(ctx, call, among, component); err != nil {
		return Route{}, err
	}
	route.Hops = append(route.Hops, Hop{Key: key, component: component, filters: f.filters})
	return route, nil
}
