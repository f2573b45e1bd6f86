package account

import (
	"context"
	"errors"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/proxy"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// Gate returns the filter that has the account connected before a component that needs it runs. So
// the wait is outside the tool's timeout, and no step has to be repeated after it.
func (a *Account) Gate() []compose.Filter {
	if a == nil {
		return nil
	}
	exempt := withoutRequests(a.env.Server)
	return []compose.Filter{{
		Server: a.Server(), Kind: Filter,
		Selects: func(r *compose.Request, c *compose.Component) bool {
			return c.Origin == a.Server() && r.Op != compose.OpComplete && !c.Connects && !exempt[operation{r.Op, c.OriginName}]
		},
		Stages: compose.Stages{Gate: func(ctx context.Context, u *compose.Use) error { return a.require(ctx, u.Request) }},
	}}
}

type operation struct {
	op   compose.Op
	name string
}

// withoutRequests returns what a server declares that sends nothing itself.
func withoutRequests(server *config.Server) map[operation]bool {
	sends := func(step *config.Step) bool {
		reaches := step.Action.Reaches(server)
		return len(reaches) == 0 || !reaches[0].Tool.IsSet()
	}
	exempt := map[operation]bool{}
	for _, tool := range server.Tools {
		exempt[operation{compose.OpCall, tool.Name.Value}] = !slices.ContainsFunc(tool.AllSteps(""), sends)
	}
	for _, resource := range server.Resources {
		exempt[operation{compose.OpRead, resource.Name.Value}] = !slices.ContainsFunc(resource.AllSteps(""), sends)
	}
	for _, prompt := range server.Prompts {
		exempt[operation{compose.OpGet, prompt.Name.Value}] = true
	}
	return exempt
}

// offering is an MCP upstream that lists, to a caller without an account, only the tool that connects one.
type offering struct {
	compose.Server
	account *Account
	connect compose.Entry
	// unconnected is what such a caller is given, by kind. No client may keep it.
	unconnected [len(compose.Kinds)]*compose.Listing
}

// Offer adds the tool that connects the account to an MCP upstream, and returns any other source as it is.
func (a *Account) Offer(remote compose.Server) compose.Server {
	if a == nil || config.Find[*proxy.Settings](a.env.Server.Sources) == nil {
		return remote
	}
	name := a.connectToolName()
	o := &offering{Server: remote, account: a}
	o.connect = compose.Entry{Handle: o.handleConnect, Component: &compose.Component{
		Name: name, Origin: a.Server(), OriginName: name, Connects: true,
		Def: rawjson.Object{
			{Key: "name", Value: rawjson.String(name)},
			{Key: "description", Value: rawjson.String("Connect the user's " + a.Server() + " account. Its tools are listed only after that.")},
			{Key: "inputSchema", Value: jsontext.Value(`{"type":"object","properties":{}}`)},
			{Key: "annotations", Value: jsontext.Value(`{"readOnlyHint":true,"openWorldHint":false}`)},
		}.JSON(),
	}}
	for _, kind := range compose.Kinds {
		o.unconnected[kind] = &compose.Listing{Private: true}
	}
	o.unconnected[compose.Tool].Components = []*compose.Component{o.connect.Component}
	return o
}

// connectToolName has the server's name in it, unless a prefix will tell it from other servers' tools.
func (a *Account) connectToolName() string {
	name := "connect_" + a.Server() + "_account"
	a.env.Tree.Root.Walk(func(server *config.Server) {
		for _, mount := range server.Mounts {
			if mount.Server == a.env.Server && mount.Prefix.Value != "" && mount.PrefixWhen.Value != "clash" {
				name = "connect_account"
			}
		}
	})
	return name
}

func (o *offering) handleConnect(ctx context.Context, r *compose.Request) (*compose.Result, error) {
	if err := o.account.require(ctx, r); err != nil {
		return nil, err
	}
	text := "The " + o.account.Server() + " account is connected, and its tools are now listed."
	return &compose.Result{Members: rawjson.Object{{Key: "content", Value: compose.TextContent(text)}}}, nil
}

func (o *offering) lacksAccount(ctx context.Context, call *compose.Call) bool {
	_, err := o.account.Answer(ctx, call)
	_, missing := errors.AsType[*missingError](err)
	return missing
}

func (o *offering) List(ctx context.Context, call *compose.Call, kind compose.Kind) (*compose.Listing, error) {
	open := o.Outline().Open[kind]
	if open && o.lacksAccount(ctx, call) {
		return o.unconnected[kind], nil
	}
	listing, err := o.Server.List(ctx, call, kind)
	if open && err == nil && listing.Partial && o.lacksAccount(ctx, call) { // the upstream has just refused the token
		return o.unconnected[kind], nil
	}
	return listing, err
}

// Resolve finds the connect tool even for a caller who has an account, as a call's next round needs.
func (o *offering) Resolve(ctx context.Context, call *compose.Call, kind compose.Kind, key string) (compose.Route, error) {
	if kind == compose.Tool && key == o.connect.Name {
		return o.connect.Route(), nil
	}
	return o.Server.Resolve(ctx, call, kind, key)
}

func (o *offering) Watch(ctx context.Context, uris []string, notify func(compose.Change)) {
	o.Server.Watch(ctx, uris, notify)
	stop := o.account.env.Bus.Listen(o.account.topic(), func(caller string) {
		for _, kind := range []compose.Kind{compose.Tool, compose.Resource, compose.Prompt} {
			if o.Outline().Open[kind] {
				notify(compose.Change{Kind: kind, Caller: caller})
			}
		}
	})
	context.AfterFunc(ctx, stop)
}
