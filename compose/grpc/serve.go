package grpc

import (
	"context"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/mount"
	"github.com/attache-mcp/attache/compose/source"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// Serve implements source.Served.
func (s *Settings) Serve(ctx context.Context, env *compose.Env, options source.Options) compose.Server {
	var reads template.Reads
	tools := newToolMaker(env, s, s.newClient(ctx, env, options.Credentials, template.Scope{Roots: template.Caller, Whole: &reads}, &s.CallKeys))
	switch {
	case s.api != nil:
		server := tools.server(ctx, s.api, s.Pos)
		server.Outline().NotePerCaller(env.Name(), reads.PerCaller())
		return server
	case options.StandIn != nil:
		return s.selectFrom(options.StandIn(env))
	}
	server := &reflected{tools: tools, catalog: s.holdCatalog(ctx, env, options.Credentials)}
	server.outline.Open[compose.Tool] = true
	server.outline.NotePerCaller(env.Name(), reads.PerCaller())
	return server
}

// selectFrom applies only and except to the tools of a lockfile, whose titles are their methods' names.
func (s *Settings) selectFrom(standIn compose.Server) compose.Server {
	var selection mount.Selection
	for _, tool := range standIn.Outline().Declared[compose.Tool] {
		if name := rawjson.Text(tool.Def, "annotations", "title"); methodForm.Fits(name) && !s.selects(name) {
			selection.Except = append(selection.Except, tool.Name)
		}
	}
	return mount.Select(standIn, selection)
}

// reflected serves the tools of whatever api the catalog has.
type reflected struct {
	outline compose.Outline
	tools   *toolMaker
	catalog *catalog
	latest  atomic.Pointer[madeTools]
}

type madeTools struct {
	api *api
	*compose.Static
	listing *compose.Listing
}

var (
	nothing     = &compose.Listing{TTL: compose.Forever}
	unreachable = &compose.Listing{Private: true, Partial: true}
)

func (r *reflected) Outline() *compose.Outline { return &r.outline }

func (r *reflected) current(ctx context.Context, call *compose.Call) (*madeTools, error) {
	api, err := r.catalog.get(ctx, call.Caller, r.tools.env.WaitForUpstreams)
	if err != nil {
		return nil, err
	}
	made := r.latest.Load()
	if made == nil || made.api != api {
		server := r.tools.server(ctx, api, config.Pos{})
		made = &madeTools{api, server, &compose.Listing{Components: server.Outline().Declared[compose.Tool], TTL: maxAge}}
		r.latest.Store(made)
	}
	return made, nil
}

// List does not fail: a server that is down must not take the others' tools with it.
func (r *reflected) List(ctx context.Context, call *compose.Call, kind compose.Kind) (*compose.Listing, error) {
	if kind != compose.Tool {
		return nothing, nil
	}
	made, err := r.current(ctx, call)
	if err != nil {
		r.tools.env.Log.Debug("a list lacks a gRPC server's tools", zap.Error(err)) // health logs the first failure
		return unreachable, nil
	}
	return made.listing, nil
}

func (r *reflected) Resolve(ctx context.Context, call *compose.Call, kind compose.Kind, key string) (compose.Route, error) {
	if kind != compose.Tool {
		return compose.Route{}, compose.ErrNotFound
	}
	made, err := r.current(ctx, call)
	if err != nil {
		return compose.Route{}, err
	}
	return made.Resolve(ctx, call, kind, key)
}

func (r *reflected) Watch(ctx context.Context, _ []string, notify func(compose.Change)) {
	r.catalog.watch(ctx, func() { notify(compose.Change{Kind: compose.Tool}) })
}
