package build

import (
	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/code"
	"github.com/attache-mcp/attache/compose/search"
	"github.com/attache-mcp/attache/internal/config"
)

// addViews gives a snapshot of the whole tree what clients meet: at the endpoint's path, and at each toolset's.
func (o *Options) addViews(snapshot *compose.Snapshot) {
	env, endpoint := o.EnvOf(o.Env.Tree.Root), snapshot.Endpoint
	var runner *code.Runner
	if endpoint.UsesDiscovery(config.DiscoveryCode) {
		runner = code.NewRunner(env, o.Scripts)
	}
	whole := checkPinned(env, endpoint.Pinned, snapshot.Server)
	snapshot.Toolsets = map[string]compose.Server{}
	for _, entry := range endpoint.Toolsets {
		name, toolset := entry.Key.Value, entry.Value
		if toolset == nil {
			toolset = &config.Toolset{} // the file has been refused
		}
		server := compileSelection(env, &config.Mount{Server: env.Server, Only: toolset.Only, Except: toolset.Except}, whole)
		server = withInstructions(checkPinned(env, toolset.Pinned, server), toolset.Instructions)
		pinned := toolset.Pinned
		if pinned == nil {
			pinned = endpoint.Pinned
		}
		snapshot.Toolsets[name] = o.view(*snapshot, server, search.Options{Discovery: endpoint.DiscoveryOf(name), Pinned: config.Values(pinned), Runner: runner})
	}
	snapshot.Server = o.view(*snapshot, whole, search.Options{Discovery: endpoint.DiscoveryOf(""), Pinned: config.Values(endpoint.Pinned), Runner: runner})
}

// view returns a server as its clients discover it.
func (o *Options) view(snapshot compose.Snapshot, server compose.Server, options search.Options) compose.Server {
	snapshot.Server = o.withFilterTools(server)
	return search.New(&snapshot, o.Env.Tree.Root, options)
}

func checkPinned(env *compose.Env, pinned []config.Text, server compose.Server) compose.Server {
	var references []reference
	for _, name := range pinned {
		references = append(references, reference{name, "pinned", []compose.Kind{compose.Tool}})
	}
	return checkReferences(env, env.Server, references, server)
}

// instructed is a server with other instructions.
type instructed struct {
	compose.Server
	outline compose.Outline
}

func withInstructions(server compose.Server, instructions config.Text) compose.Server {
	if !instructions.IsSet() {
		return server
	}
	outline := *server.Outline()
	outline.Instructions, outline.LiveInstructions = instructions.Value, nil
	return &instructed{server, outline}
}

func (s *instructed) Outline() *compose.Outline { return &s.outline }
