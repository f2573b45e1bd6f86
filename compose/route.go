package compose

import "slices"

// Route is the way from a server to one of its components. It is only data: the pipeline follows it.
type Route struct {
	// Component is as that server lists it.
	Component *Component
	// Handle is the component's own handler, which only the pipeline may call.
	Handle Handler
	// Hops are the servers on the way, innermost first.
	Hops []Hop
}

// Hop is one server on a route: either a filtered one, or one that renames what is inside it.
type Hop struct {
	// Key is the key that the server passes inward.
	Key string
	// Outward, where set, returns a component of the server inside as this one lists it.
	Outward func(*Component) *Component
	// Rename, where set, gives the URIs in a result the names that this server lists them under.
	Rename func(*Result) *Result

	// component is the routed component as the filters know it.
	component *Component
	filters   []Filter
}

func renameResult(hops []Hop, result *Result) *Result {
	for _, hop := range hops {
		if hop.Rename != nil && result != nil {
			result = hop.Rename(result)
		}
	}
	return result
}

// selectFilters lists the filters that apply to the request, outermost first, and leaves the
// request as the component's own server knows it.
func (p *pipeline) selectFilters() {
	hops, outer := p.route.Hops, p.request.entered
	entered := hops
	if len(outer) > 0 {
		p.selectNestedFilters(outer)
		entered = slices.Concat(hops, outer)
	}
	for at, hop := range slices.Backward(hops) {
		p.request.Key, p.request.entered = hop.Key, entered[at:]
		if hop.filters == nil {
			continue
		}
		here := p.request
		p.uses = slices.Grow(p.uses, len(hop.filters))
		for i := range hop.filters {
			f := &hop.filters[i]
			if f.Timeout > 0 && (p.timeout == nil || f.Timeout < p.timeout.Timeout) {
				p.timeout = f
			}
			if f.selects(&here, hop.component) {
				p.uses = append(p.uses, Use{Filter: f, Request: &here, Component: hop.component, hop: at})
			}
		}
	}
}

// selectNestedFilters lists the filters of the servers above a workflow that also see its steps' calls.
func (p *pipeline) selectNestedFilters(outer []Hop) {
	component, here := p.route.Component, p.request
	for _, hop := range outer {
		if hop.Outward != nil {
			component = hop.Outward(component)
		}
		for i := range slices.Backward(hop.filters) {
			// A step of a server's own tool meets that server's filters on its own route.
			if f := &hop.filters[i]; f.Nested && f.Server != hop.component.Origin && f.selects(&here, component) {
				p.uses = append(p.uses, Use{Filter: f, Request: &here, Component: component, Nested: true, hop: len(p.route.Hops)})
			}
		}
	}
	slices.Reverse(p.uses)
}
