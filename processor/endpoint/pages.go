package endpoint

import (
	"context"
	"net/http"
	"slices"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/processor/accounts"
	"github.com/attache-mcp/attache/processor/approvals"
	"github.com/attache-mcp/attache/processor/signin"
	"github.com/attache-mcp/attache/processor/transport"
	"github.com/attache-mcp/attache/processor/web"
)

// features lists what has pages, in the order of the navigation. Each adds nothing for a file that does not use it.
var features = []func(*web.Site){
	signin.Add,
	accounts.Add,
	approvals.Add,
}

func (e *Endpoint) pageRoutes(g *generation, more []func(*web.Site)) []route {
	if !g.Endpoint.HasPages() {
		return nil
	}
	site := &web.Site{Snapshot: g.Snapshot, Name: g.outline.Name, Store: e.store, Keys: g.keys, Log: e.log, Health: e.health, Transport: e.transport}
	site.Call = func(v *web.Visit, run func(context.Context, *compose.Call)) error { return e.callFromPage(g, v, run) }
	serve := handler(site.Assemble(slices.Concat(more, features)))
	servePages := func(x *exchange) {
		x.connected = web.WithRefusalCounter(web.WithBearer(x.connected, x.bearer), x.countRefusal)
		serve(x)
	}
	return []route{{path: config.PagesPath, prefix: true, serve: servePages}, {path: config.AuthorizationMetadataPath, serve: servePages}}
}

func (e *Endpoint) callFromPage(g *generation, v *web.Visit, run func(context.Context, *compose.Call)) (err error) {
	if err := e.load.BeginCall(v.Caller.ID(), g.limits); err != nil {
		return web.Errorf(http.StatusServiceUnavailable, "The call was not made: %v. Try again in a moment.", err)
	}
	defer e.load.EndCall(v.Caller.ID())
	call := e.newCall(g, v.Caller)
	defer call.Budget.Release()
	ctx, cancel := context.WithCancel(e.life)
	defer cancel()
	defer context.AfterFunc(v.Context(), cancel)()
	defer func() {
		if cause := recover(); cause != nil {
			err = e.logPanic(call, cause)
		}
	}()
	run(ctx, call)
	return nil
}

// bearer returns the caller whose token the request has. Without one it answers the request, and returns nil.
func (x *exchange) bearer() *compose.Caller {
	if refusal := x.authenticate(); refusal != nil {
		x.respond(*refusal)
		return nil
	}
	return x.caller
}

func (x *exchange) countRefusal(server, filter string) {
	x.out.Count(func(s *transport.Stats) { s.RefusedBy, s.Filter = server, filter })
}
