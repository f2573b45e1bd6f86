package build

import (
	"context"
	"slices"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/credentials"
	"github.com/attache-mcp/attache/compose/credentials/account"
	"github.com/attache-mcp/attache/compose/declared"
	"github.com/attache-mcp/attache/compose/mount"
	"github.com/attache-mcp/attache/compose/source"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// server builds one file's server: its parts merged, under its scope, behind its filters.
func (o *Options) server(ctx context.Context, file *config.Server) (compose.Server, []compose.Filter) {
	env := o.EnvOf(file)
	var whole compose.Server
	creds := credentials.New(ctx, env)
	own, link := declared.Compile(ctx, env, declared.Options{Scripts: o.Scripts, Credentials: creds, Self: func() compose.Server { return whole }})
	parts := mount.Parts{Outline: outline(file, own.Outline()), TTL: file.TTL.Or(compose.Forever), Own: []compose.Server{own}}
	if creds.PerCaller() {
		parts.Outline.NotePerCaller(env.Name(), "its credentials differ by caller")
	}
	if slices.ContainsFunc(file.DescribeSources(), func(source config.SourceInfo) bool { return !source.Shareable }) {
		parts.Outline.NotePerCaller(env.Name(), "its source does not say otherwise")
	}
	accounts := account.Of(creds)
	if accounts != nil {
		parts.Outline.Accounts = []compose.Account{accounts}
	}
	declare := func(tools []*config.Tool) compose.Server { return declareOnly(ctx, *env, creds, tools) }
	for _, block := range file.Sources {
		if served, ok := block.Value.(source.Served); ok {
			server := served.Serve(ctx, env, source.Options{Credentials: creds, StandIn: o.StandIn, Declare: declare})
			if o.WrapSource != nil {
				server = o.WrapSource(server)
			}
			parts.Own = append(parts.Own, accounts.Offer(server))
		}
	}
	for _, mounted := range file.Mounts {
		inner, _ := o.server(ctx, mounted.Server)
		if mounted.HideSecrets.Value == config.HideInside {
			inner = withSecrets{inner, env.Tree.SecretsAt(mounted.Server)}
		}
		parts.Mounts = append(parts.Mounts, compileMount(env, mounted, shapeResults(env, o.Scripts, mounted, inner)))
	}
	scoped := mount.Select(mount.Merge(parts, env.Problems), mount.Selection{Scopes: config.Values(file.Scope)})
	checkApps(env, scoped.Outline(), parts)
	if file.Status.Value == config.StatusDraft {
		scoped = newDraft(scoped.Outline())
	}

	filters := slices.Concat(statusFilter(env), accounts.Gate(), o.Filters(ctx, env, o.Scripts, scoped.Outline()), timeoutFilter(env))
	whole = compose.Filtered(scoped, filters)
	o.noteFilterTools(filters)
	link()
	return whole, filters
}

// declareOnly serves tools in place of all that env's server declares.
func declareOnly(ctx context.Context, env compose.Env, creds *credentials.Credentials, tools []*config.Tool) compose.Server {
	file := *env.Server
	file.Tools, file.Resources, file.Prompts = tools, nil, nil
	env.Server = &file
	server, _ := declared.Compile(ctx, &env, declared.Options{Credentials: creds})
	return server
}

func outline(file *config.Server, own *compose.Outline) compose.Outline {
	outline := compose.Outline{
		Name: file.Name.Value, Version: file.Version.Value, Instructions: file.Instructions.Value,
		Extensions: rawjson.Split(file.Extensions.JSON()),
	}
	for _, scope := range file.Scopes {
		outline.Publish(compose.Scope{Name: scope.Key.Value, Description: scope.Value.Value})
	}
	required := config.Values(file.Scope)
	for _, component := range slices.Concat(own.Declared[:]...) {
		required = append(required, component.Scopes...)
	}
	for _, mounted := range file.Mounts {
		required = append(required, config.Values(mounted.Scope)...)
		for _, override := range mounted.Override {
			if override.Value != nil {
				required = append(required, config.Values(override.Value.Scope)...)
			}
		}
	}
	for _, scope := range required {
		outline.Publish(compose.Scope{Name: scope})
	}
	return outline
}

// checkApps reports each tool whose MCP App a client would not be able to read.
func checkApps(env *compose.Env, outline *compose.Outline, parts mount.Parts) {
	for _, tool := range outline.Declared[compose.Tool] {
		uri := tool.AppURI()
		serves := func(c *compose.Component) bool { return c.URI == uri || c.Matches != nil && c.Matches(uri) }
		if uri == "" || slices.ContainsFunc(outline.Declared[compose.Resource], serves) || slices.ContainsFunc(outline.Declared[compose.Template], serves) {
			continue
		}
		switch may, byPrefix := parts.MayProxy(uri); {
		case byPrefix:
		case may:
			env.Problems.Warnf(tool.Pos, "tool %q shows the MCP App %q, which server %q does not list as a resource unless its upstream does", tool.Name, uri, env.Name())
		default:
			env.Problems.Errorf(tool.Pos, "tool %q shows the MCP App %q, which server %q does not list as a resource", tool.Name, uri, env.Name())
		}
	}
}

// timeoutFilter caps each call to a server that has a timeout.
func timeoutFilter(env *compose.Env) []compose.Filter {
	if !env.Server.Timeout.IsSet() {
		return nil
	}
	return []compose.Filter{{Server: env.Name(), Kind: "timeout", Timeout: env.Server.Timeout.Value}}
}
