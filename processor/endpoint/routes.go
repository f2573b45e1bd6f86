package endpoint

import (
	"net/http"
	"strings"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/processor/endpoint/admission"
	"github.com/attache-mcp/attache/processor/endpoint/identity"
)

// maxHandlerBody is small, because a handler may read a body before it knows who sent it.
const maxHandlerBody = 64 << 10

// route serves a path, with or without a final slash. With prefix, it also serves all that begin with it.
type route struct {
	path   string
	prefix bool
	serve  func(*exchange)
}

// routes lists what the endpoint serves. The first match wins. On a listener that is shared with
// other services, only the paths in envoy.Config.Paths come here.
func routes(g *generation) []route {
	return append(toolsetRoutes(g), []route{
		{path: identity.MetadataPath, prefix: true, serve: handler(g.resource)},
		{path: g.Endpoint.Path.Or("/mcp"), serve: (*exchange).serveMCP},
	}...)
}

// toolsetRoutes serves each toolset, and its metadata.
func toolsetRoutes(g *generation) (all []route) {
	for _, name := range g.Endpoint.ToolsetNames() {
		view := g.views[name]
		for _, path := range view.resource.MetadataPaths() {
			all = append(all, route{path: path, serve: handler(view.resource)})
		}
		all = append(all, route{path: config.ToolsetAt(g.Endpoint.Path.Or("/mcp"), name), serve: func(x *exchange) {
			x.gen = view
			x.serveMCP()
		}})
	}
	return all
}

func (r route) matches(path string) bool {
	return strings.TrimSuffix(path, "/") == strings.TrimSuffix(r.path, "/") || r.prefix && strings.HasPrefix(path, r.path)
}

func (x *exchange) route() {
	x.buffer = admission.Buffer{Load: &x.endpoint.load, Limits: x.gen.limits}
	defer func() {
		x.buffer.Release()
		x.buffer.Limits = nil // an idle stream must not keep its first snapshot alive
	}()
	for _, route := range x.gen.routes {
		if route.matches(x.head.Path) {
			route.serve(x)
			return
		}
	}
	x.respond(refuse(http.StatusNotFound, mcp.CodeInvalidRequest, "the MCP endpoint is at %s", x.gen.Endpoint.Path.Or("/mcp")))
}

// handler serves a route with an ordinary http.Handler, which makes its own checks of origin and caller.
func handler(h http.Handler) func(*exchange) {
	return func(x *exchange) {
		x.out.ServeHTTP(x.connected, h, x.head, func() ([]byte, error) { return x.readBody(min(x.gen.limits.Request, maxHandlerBody)) })
	}
}
