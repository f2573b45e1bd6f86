package plan

import (
	"context"
	"slices"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/cmd/attache/standin"
	"github.com/attache-mcp/attache/cmd/attache/trial"
	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/script"
	"github.com/attache-mcp/attache/compose/search"
	"github.com/attache-mcp/attache/filters"
	"github.com/attache-mcp/attache/filters/rule"
	"github.com/attache-mcp/attache/internal/config"
)

// side is one of the two files, compiled so that every tool can be seen.
type side struct {
	*gateway.Loaded
	// searches is whether clients get the search tools in place of the list.
	searches bool
	// unlocked names the servers whose upstream's tools no lockfile records.
	unlocked []string
}

// open compiles a file offline for the length of use, with its lockfiles standing in for its upstreams.
func open(ctx context.Context, path string, use func(*side) error) error {
	tree, problems := gateway.Parse(path, true)
	s := &side{searches: tree.Endpoint.Discovery.Value == "search"}
	tree.Endpoint.Discovery = config.Text{}
	locked := standin.Locked(tree, problems)
	return gateway.Offline(ctx, tree, problems, func(compiler *gateway.Compiler) {
		compiler.Filters = withoutLocks
		compiler.StandIn = func(env *compose.Env) compose.Server {
			if len(locked[env.Server]) == 0 {
				s.unlocked = append(s.unlocked, env.Name())
			}
			return standin.New(env.Server, locked[env.Server], nil)
		}
	}, func(loaded *gateway.Loaded) error {
		s.Loaded = loaded
		return use(s)
	})
}

// withoutLocks leaves out each filter that keeps a lockfile. It would hide a changed tool, and so
// make it look removed.
func withoutLocks(ctx context.Context, env *compose.Env, scripts *script.Pool, outline *compose.Outline) []compose.Filter {
	locks := map[string]bool{}
	for _, entry := range env.Server.Filters {
		_, own := filters.Decode(entry, env.Problems)
		locks[entry.Kind.Value] = rule.Describe(own).Lockfile.IsSet()
	}
	return slices.DeleteFunc(filters.Compile(ctx, env, scripts, outline), func(filter compose.Filter) bool { return locks[filter.Kind] })
}

func (s *side) tools() []*compose.Component { return s.Server.Outline().Declared[compose.Tool] }

// tokens is the size of the list for a caller who may see all of it.
func (s *side) tokens(ctx context.Context) (int, error) {
	if !s.searches {
		return trial.Tokens(s.tools()...), nil
	}
	listing, err := search.New(s.Snapshot, s.Tree.Root).List(ctx, s.NewCall(&compose.Caller{}), compose.Tool)
	if err != nil {
		return 0, err
	}
	return trial.Tokens(listing.Components...), nil
}

func (s *side) servers() (all []*config.Server) {
	s.Tree.Root.Walk(func(server *config.Server) { all = append(all, server) })
	return all
}

// label names a server in the plan. The served file's is left out, since its default is the file's
// name, and the two files of a plan need not have the same one.
func (s *side) label(server *config.Server) string {
	if server == s.Tree.Root {
		return ""
	}
	return server.Name.Value
}

// origin is a tool as its own server knows it.
type origin struct{ server, name string }

// work returns a digest of what each declared tool does, which its definition does not show.
func (s *side) work() map[origin]string {
	digests := map[origin]string{}
	for _, server := range s.servers() {
		for _, tool := range server.Tools {
			defaults := server.Defaults
			if tool.Reaches(server) == nil {
				defaults = nil
			}
			digests[origin{server.Name.Value, tool.Name.Value}] = config.Fingerprint(tool.Work, tool.Summary, tool.Result, tool.Task, defaults)
		}
	}
	return digests
}
