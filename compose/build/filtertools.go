package build

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/attache-mcp/attache/compose"
)

// noteFilterTools gathers the tools that filters bring. Of several with one name, the first stands for all.
func (o *Options) noteFilterTools(filters []compose.Filter) {
	for _, filter := range filters {
		for _, tool := range filter.Tools {
			if !slices.ContainsFunc(o.filterTools, func(known compose.Entry) bool { return known.Name == tool.Name }) {
				o.filterTools = append(o.filterTools, tool)
			}
		}
	}
}

// withFilterTools returns a server that also has those tools, outside its filters.
func (o *Options) withFilterTools(server compose.Server) compose.Server {
	if o.filterTools == nil {
		return server
	}
	s := &extended{Server: server, added: compose.NewStatic(o.filterTools...), outline: *server.Outline()}
	declared := s.outline.Declared[compose.Tool]
	for _, tool := range declared {
		if s.hides(tool) {
			o.Env.Problems.Errorf(tool.Pos, "a filter adds a tool that is also called %q: rename this one", tool.Name)
		}
	}
	s.outline.Declared[compose.Tool] = s.join(declared)
	return s
}

// extended is a server with some more tools, which hide an upstream's of the same name.
type extended struct {
	compose.Server
	added   *compose.Static
	outline compose.Outline
	latest  atomic.Pointer[extendedListing]
}

type extendedListing struct{ from, listing *compose.Listing }

func (s *extended) Outline() *compose.Outline { return &s.outline }

func (s *extended) hides(tool *compose.Component) bool {
	return slices.ContainsFunc(s.added.Outline().Declared[compose.Tool], func(added *compose.Component) bool { return added.Name == tool.Name })
}

func (s *extended) join(tools []*compose.Component) []*compose.Component {
	return slices.Concat(compose.Where(tools, func(tool *compose.Component) bool { return !s.hides(tool) }), s.added.Outline().Declared[compose.Tool])
}

func (s *extended) List(ctx context.Context, call *compose.Call, kind compose.Kind) (*compose.Listing, error) {
	inner, err := s.Server.List(ctx, call, kind)
	if err != nil || kind != compose.Tool {
		return inner, err
	}
	latest := s.latest.Load()
	if latest == nil || latest.from != inner {
		latest = &extendedListing{inner, inner.With(s.join(inner.Components))}
		s.latest.Store(latest)
	}
	return latest.listing, nil
}

func (s *extended) Resolve(ctx context.Context, call *compose.Call, kind compose.Kind, key string) (compose.Route, error) {
	if route, err := s.added.Resolve(ctx, call, kind, key); err == nil {
		return route, nil
	}
	return s.Server.Resolve(ctx, call, kind, key)
}
