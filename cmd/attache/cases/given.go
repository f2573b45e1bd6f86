package cases

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
)

// preparing is a source whose tools have prepare in place of their own Prepare.
type preparing struct {
	compose.Server
	prepare func(ctx context.Context, r *compose.Request, tool *compose.Component) (jsontext.Value, error)
}

func (p *preparing) Resolve(ctx context.Context, call *compose.Call, kind compose.Kind, key string) (compose.Route, error) {
	route, err := p.Server.Resolve(ctx, call, kind, key)
	if tool := route.Component; err == nil && kind == compose.Tool && tool.Prepare != nil {
		route.Component = new(*tool)
		route.Component.Prepare = func(ctx context.Context, r *compose.Request) (jsontext.Value, error) { return p.prepare(ctx, r, tool) }
	}
	return route, err
}

// preparedCall is a call of a source's tool, with its arguments as the source has rewritten them.
type preparedCall struct{ server, tool, arguments string }

// noteGiven keeps the arguments that a source rewrites. A case cannot rewrite them itself, since that
// takes what only the other side has, such as a gRPC server's descriptors.
func noteGiven(ctx context.Context, request *compose.Request, tool *compose.Component) (jsontext.Value, error) {
	args, err := tool.Prepare(ctx, request)
	asIs := func(text string) string { return text }
	if r, recorded := ctx.Value(recorderKey{}).(*Recorder); recorded && err == nil && pretty(args, asIs) != pretty(request.Args, asIs) {
		r.given.Store(preparedCall{tool.Origin, tool.Name, string(args)}, request.Args)
	}
	return args, err
}

// givenFor returns what a call's arguments were rewritten from, or nil.
func (r *Recorder) givenFor(u *compose.Use) jsontext.Value {
	stored, _ := r.given.Load(preparedCall{u.Component.Origin, u.Component.Name, string(u.Args)})
	given, _ := stored.(jsontext.Value)
	return given
}

// rewriteGiven turns arguments that a mock has as given into that mock's arguments.
func (m *mocks) rewriteGiven(ctx context.Context, r *compose.Request, tool *compose.Component) (jsontext.Value, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, mock := range m.waiting {
		call := mock.Tool
		if call != nil && call.Given.IsSet() && call.Server.Value == tool.Origin && call.Name.Value == tool.Name && pretty(call.Given.JSON(), m.hide) == pretty(r.Args, m.hide) {
			return call.Arguments.JSON(), nil
		}
	}
	return tool.Prepare(ctx, r)
}
