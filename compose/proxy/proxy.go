// Package proxy serves another MCP server's tools, resources and prompts as a compose.Server.
package proxy

import (
	"context"
	"errors"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/credentials"
	"github.com/attache-mcp/attache/compose/proxy/upstream"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/lease"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// proxy is what the caller's upstream lists, as far as the file exposes it.
type proxy struct {
	outline compose.Outline
	*catalog
}

// New returns the proxy of the upstream of env.Server, and reports to env.Problems. Nothing is reached or
// started until the proxy is first used.
func New(env *compose.Env, creds *credentials.Credentials) compose.Server {
	file := settingsOf(env.Server)
	options := compileOptions(env, creds)

	// Two keys, so that a reload which only changes what is exposed does not restart a child.
	reach := config.Fingerprint(env.Name(), file.URL, file.Command, file.Env, file.MaxChildren, file.Dir, file.Stderr, file.Protocol,
		file.Timeout, file.IdleTimeout, env.Server.Egress, env.Server.Credentials, env.Server.Defaults, env.Limits())
	if endpoint := env.Tree.Endpoint; creds.Stored() != nil { // these say whose account it is, open it and make its link
		reach = config.Fingerprint(reach, endpoint.Auth, endpoint.State.Key, endpoint.PublicURL)
	}
	source, _ := lease.Hold(env.Lease, "upstream "+reach, func() (*upstream.Upstream, error) { return upstream.New(options), nil })
	prefix := prefixLength(env.Tree.Root, env.Server)
	lists, _ := lease.Hold(env.Lease, "catalog "+config.Fingerprint(reach, file, prefix, env.Server.StrictArguments), func() (*catalog, error) {
		lists := newCatalog(source, file, env.WaitForUpstreams, prefix)
		lists.strict = env.Server.StrictArguments.Value
		return lists, nil
	})

	p := &proxy{catalog: lists}
	for _, kind := range compose.Kinds {
		p.outline.Open[kind] = !lists.exposure(kind).Off
	}
	if p.outline.Open[compose.Tool] {
		p.outline.Extensions = p.outline.Extensions.With(mcp.ExtensionTasks, jsontext.Value("{}"))
	}
	if p.outline.Open[compose.Tool] && p.outline.Open[compose.Resource] {
		p.outline.Extensions = p.outline.Extensions.With(mcp.ExtensionApps, jsontext.Value("{}"))
	}
	switch {
	case options.Credentials.PerCaller():
		p.outline.NotePerCaller(env.Name(), "its upstream gets each caller's own credentials")
	case file.Command == nil && (options.Protocol == "" || !options.Protocol.Modern()):
		p.outline.NotePerCaller(env.Name(), "its upstream may keep a session for each caller, unless protocol is "+string(mcp.Revision20260728))
	}
	if file.callerVariables() != nil {
		p.outline.NotePerCaller(env.Name(), "each caller has a child of their own")
	}
	if file.Instructions.Value {
		p.outline.LiveInstructions = p.instructions
	}
	for _, entry := range file.Scopes {
		for _, scope := range entry.Value {
			p.outline.Publish(compose.Scope{Name: scope.Value})
		}
	}
	return p
}

func (p *proxy) Outline() *compose.Outline { return &p.outline }

// instructions leaves out those of an upstream that is down or slow, which must not keep a client from the others.
func (p *proxy) instructions(ctx context.Context, call *compose.Call) string {
	ctx, cancel := context.WithTimeout(ctx, listWait)
	defer cancel()
	defer p.source.LogPanic()
	text, _ := p.source.Instructions(ctx, call) // the reason has been logged
	return text
}

// List does not fail: an upstream that cannot be listed must not take the others' components with it.
func (p *proxy) List(ctx context.Context, call *compose.Call, kind compose.Kind) (*compose.Listing, error) {
	if !p.outline.Open[kind] {
		return unexposed, nil
	}
	list, err := p.list(ctx, call.Caller, kind, minAgeToList)
	if err != nil {
		return unreachable, nil //nolint:nilerr // the reason has been logged
	}
	return list.listing, nil
}

var (
	unexposed   = &compose.Listing{TTL: compose.Forever}
	unreachable = &compose.Listing{Private: true, Partial: true}
)

func (p *proxy) Resolve(ctx context.Context, call *compose.Call, kind compose.Kind, key string) (compose.Route, error) {
	// The settings may know a tool whose name was made up by the upstream's, which only the list tells.
	if !p.exposes(kind, key) && (kind != compose.Tool || !p.outline.Open[kind] || !derivedName.MatchString(key)) {
		return compose.Route{}, compose.ErrNotFound
	}
	list, err := p.list(ctx, call.Caller, kind, minAgeToResolve)
	if failure, ok := errors.AsType[*upstream.UnavailableError](err); ok {
		p.source.Log.Warn("a call found no list of the upstream's", zap.String("call_id", call.ID), zap.String("reason", failure.Reason()))
	}
	if err != nil {
		return compose.Route{}, err
	}
	if entry, ok := list.byKey[key]; ok {
		return entry.Route(), nil
	}
	if kind != compose.Resource {
		return compose.Route{}, compose.ErrNotFound
	}

	// Without the templates, a URI could not be judged under the name that filters know it by.
	templates, err := p.list(ctx, call.Caller, compose.Template, minAgeToResolve)
	if err != nil {
		return compose.Route{}, err
	}
	all := templates.listing.Components
	if at := slices.IndexFunc(all, func(template *compose.Component) bool { return template.Matches(key) }); at >= 0 {
		return compose.Route{Component: all[at], Handle: templates.byKey[all[at].URI].Handle}, nil
	}
	if !list.offered && !templates.offered {
		return compose.Route{}, compose.ErrNotFound
	}
	return compose.Route{Handle: p.handler(upstream.Target{}), Component: &compose.Component{
		Kind: kind, Name: key, URI: key, Origin: p.source.Server, OriginName: key, Unlisted: true, Untagged: true,
		Unwatched: p.source.Credentials.PerCaller(),
		Def:       rawjson.Object{{Key: "uri", Value: rawjson.String(key)}, {Key: "name", Value: rawjson.String(key)}}.JSON(),
	}}, nil
}

func (p *proxy) Watch(ctx context.Context, uris []string, notify func(compose.Change)) {
	if !p.outline.Open[compose.Resource] {
		uris = nil
	}
	p.source.Watch(ctx, uris, func(change compose.Change) {
		if p.outline.Open[change.Kind] {
			notify(change)
		}
	})
}
