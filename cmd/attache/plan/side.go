package plan

import (
	"context"
	"slices"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/cmd/attache/resources"
	"github.com/attache-mcp/attache/cmd/attache/standin"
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
	// listed is the tools that clients are given, for a caller who may see all of them.
	listed []*compose.Component
	works  []work
	// lockedOut is the tools that a lockfile hides.
	lockedOut []fact
	// unlocked names the servers whose upstream's tools no lockfile records.
	unlocked []string
}

// open compiles a file offline for the length of use, with its lockfiles standing in for its upstreams.
func open(ctx context.Context, path string, use func(*side) error) error {
	tree, problems, err := resources.Parse(ctx, path)
	if err != nil {
		return err
	}
	s := &side{}
	locked := standin.Locked(tree, problems)
	return gateway.Offline(ctx, tree, problems, func(compiler *gateway.Compiler) {
		compiler.Filters = s.withoutLocks
		compiler.StandIn = func(env *compose.Env) compose.Server {
			if len(locked[env.Server]) == 0 {
				s.unlocked = append(s.unlocked, env.Name())
			}
			return standin.New(env.Server, locked[env.Server], nil)
		}
	}, func(loaded *gateway.Loaded) error {
		s.Loaded, s.listed = loaded, search.Listed(loaded.Server)
		s.Snapshot = search.InMode(loaded.Snapshot, tree.Root, config.DiscoveryList)
		s.works = s.work()
		return use(s)
	})
}

// withoutLocks leaves out each filter that keeps a lockfile. It would hide a changed tool, and so
// make it look removed.
func (s *side) withoutLocks(ctx context.Context, env *compose.Env, scripts *script.Pool, outline *compose.Outline) []compose.Filter {
	locks := map[string]bool{}
	for _, entry := range env.Server.Filters {
		_, own := filters.Decode(entry, env.Problems)
		locks[entry.Kind.Value] = rule.Describe(own).Lockfile.IsSet()
	}
	return slices.DeleteFunc(filters.Compile(ctx, env, scripts, outline), func(filter compose.Filter) bool {
		if locks[filter.Kind] {
			s.noteLockedOut(ctx, env, filter, outline.Declared[compose.Tool])
		}
		return locks[filter.Kind]
	})
}

func (s *side) noteLockedOut(ctx context.Context, env *compose.Env, lock compose.Filter, tools []*compose.Component) {
	if lock.Visible == nil {
		return
	}
	call := (&compose.Snapshot{Endpoint: env.Tree.Endpoint}).NewCall(&compose.Caller{})
	visible, _ := lock.Visible(ctx, call, tools) // if it fails, it hides them all
	shown := byKey(visible)
	for _, tool := range tools {
		if shown[tool.Name] == nil {
			s.lockedOut = append(s.lockedOut, newFact("", "the lockfile's refusal of "+tool.Name, restricts))
		}
	}
}

func (s *side) components(kind compose.Kind) []*compose.Component {
	return s.Server.Outline().Declared[kind]
}

func (s *side) servers() (all []*config.Server) {
	s.Tree.Root.Walk(func(server *config.Server) { all = append(all, server) })
	return all
}

// server returns the one that has a label, or nil.
func (s *side) server(label string) (found *config.Server) {
	s.Tree.Root.Walk(func(server *config.Server) {
		if s.label(server) == label {
			found = server
		}
	})
	return found
}

// label names a server in the plan. The served file's is left out, since its default is the file's
// name, and the two files of a plan need not have the same one.
func (s *side) label(server *config.Server) string {
	if server == s.Tree.Root {
		return ""
	}
	return server.Name.Value
}
