package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/filters"
	"github.com/attache-mcp/attache/filters/rule"
	"github.com/attache-mcp/attache/filters/versions"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/logging"
)

type lockCommand struct {
	fileArgument
	Check bool `help:"Write nothing, and fail if a lockfile is out of date."`
	callerFlags
	envoyFlag
	jsonFlag
}

func (*lockCommand) Help() string {
	return "It records every tool that a versions filter governs, whoever may see it. It works offline, unless there is an upstream " +
		"or a schema registry to ask.\n\n" + example("attache lock tools.yaml", "attache lock tools.yaml --check")
}

// versionsFilter is a versions entry and the server that it stands on.
type versionsFilter struct {
	server *config.Server
	shared rule.Settings
	*versions.Settings
}

// lock is one lockfile, and what it should hold.
type lock struct {
	Lockfile string           `json:"lockfile"`
	Drift    []versions.Drift `json:"drift"`

	path, server string
	tools        []*compose.Component
	old, updated *versions.Lockfile
	written      bool
}

func (c *lockCommand) Run(ctx context.Context, log *logging.Log) error {
	locks, err := c.findLocks(ctx, log)
	if err != nil {
		return err
	}
	current := true
	for _, lock := range locks {
		lock.updated, lock.Drift = versions.Update(cmp.Or(lock.old, &versions.Lockfile{GeneratedFor: lock.server}), lock.tools)
		current = current && lock.current()
		// A former form passes the check, but covers nothing that only the present one lists.
		lock.written = !c.Check && (!lock.current() || lock.old.HoldsFormer(lock.tools))
		if lock.written {
			if err := lock.write(); err != nil {
				return err
			}
		}
	}
	if c.JSON {
		err = printJSON(map[string]any{"current": current, "lockfiles": locks})
	} else {
		for _, lock := range locks {
			lock.print()
		}
	}
	if err == nil && c.Check && !current {
		return errReported
	}
	return err
}

// findLocks returns each lockfile that the tree names, with the tools that it governs.
func (c *lockCommand) findLocks(ctx context.Context, log *logging.Log) ([]*lock, error) {
	tree, problems := gateway.Parse(c.File, true)
	entries := takeFilters(tree, problems)
	online := slices.ContainsFunc(entries, func(entry versionsFilter) bool { return entry.server.Any(definesAtRunTime) })
	if online {
		tree, problems = gateway.Parse(c.File, false)
		entries = takeFilters(tree, problems)
	}
	var locks []*lock
	for _, entry := range entries {
		at := slices.IndexFunc(locks, func(l *lock) bool { return l.path == entry.Lockfile.Value })
		if at < 0 {
			at, locks = len(locks), append(locks, openLock(tree, entry, problems))
		}
		collect := func(loaded *gateway.Loaded) error {
			tools, err := c.governed(ctx, loaded, entry)
			locks[at].tools = append(locks[at].tools, tools...)
			return err
		}
		// The entry's server is compiled alone, since the lockfile uses the names that it lists.
		subtree := *tree
		subtree.Root = entry.server
		var err error
		if online {
			err = gateway.Private(ctx, log, c.Envoy, &subtree, problems, nil, collect)
		} else {
			err = gateway.Offline(ctx, &subtree, problems, nil, collect)
		}
		if err != nil {
			return nil, err
		}
	}
	switch {
	case problems.Failed():
		return nil, &gateway.LoadError{Problems: problems}
	case locks == nil:
		return nil, fmt.Errorf("%s has no versions filter; add one under filters, such as: - versions: {lockfile: tools.lock.yaml}", c.File)
	}
	return locks, nil
}

// takeFilters strips the tree of all that could hide a tool, and returns its versions entries.
func takeFilters(tree *config.Tree, problems *config.Problems) (entries []versionsFilter) {
	tree.Root.Walk(func(server *config.Server) {
		for _, entry := range server.Filters {
			shared, own := filters.Decode(entry, problems)
			if settings, ok := own.(*versions.Settings); ok {
				entries = append(entries, versionsFilter{server, shared, settings})
			}
		}
		server.Filters, server.Status = nil, config.Text{}
	})
	return entries
}

func definesAtRunTime(server *config.Server) bool {
	inRegistry := func(schema *config.Schema) bool { return schema != nil && schema.Registry != nil }
	return server.HasRemoteSource() || slices.ContainsFunc(server.Tools, func(tool *config.Tool) bool {
		return inRegistry(tool.InputSchema) || inRegistry(tool.OutputSchema)
	})
}

func (c *lockCommand) governed(ctx context.Context, loaded *gateway.Loaded, entry versionsFilter) ([]*compose.Component, error) {
	call := loaded.NewCall(c.caller(loaded.Tree))
	listing, err := loaded.Server.List(ctx, call, compose.Tool)
	if err != nil {
		return nil, err
	}
	if listing.Partial {
		return nil, fmt.Errorf("an upstream of server %q could not be listed, so its tools would look removed", entry.server.Name.Value)
	}
	if listing.NeedsAccount() {
		return nil, fmt.Errorf("an upstream of server %q lists its tools only to an account; give a token with --account SERVER=TOKEN", entry.server.Name.Value)
	}
	env := &compose.Env{Tree: loaded.Tree, Server: entry.server, Problems: loaded.Problems}
	tools := entry.Select(&rule.Rule{Env: env, Outline: loaded.Server.Outline(), Shared: entry.shared}, listing.Components)
	for _, tool := range tools {
		if loaded.Tree.Unresolved(string(tool.Def)) {
			return nil, fmt.Errorf("%s: the definition of tool %q needs an env or file value that is not set", tool.Pos, tool.Name)
		}
	}
	return tools, nil
}

func openLock(tree *config.Tree, entry versionsFilter, problems *config.Problems) *lock {
	opened := &lock{Lockfile: entry.Lockfile.Name, path: entry.Lockfile.Value, server: entry.server.Name.Value}
	if tree.Unresolved(opened.path) {
		problems.Errorf(entry.Lockfile.Pos, "the lockfile's path needs an env or file value that is not set")
	} else if _, err := os.Stat(opened.path); !errors.Is(err, fs.ErrNotExist) {
		opened.old = versions.Parse(tree.ReadFile(entry.Lockfile), problems)
	}
	return opened
}

func (l *lock) current() bool { return l.old != nil && len(l.Drift) == 0 }

// write replaces the file in one step, since a running gateway may be watching it.
func (l *lock) write() error {
	text, err := l.updated.Encode()
	if err != nil {
		return err
	}
	if err := os.WriteFile(l.path+".new", text, 0o644); err != nil {
		return err
	}
	return os.Rename(l.path+".new", l.path)
}

func (l *lock) print() {
	for _, drift := range l.Drift {
		switch {
		case drift.From == "":
			fmt.Printf("+ %s %s\n", drift.Tool, drift.To)
		case drift.To == "":
			fmt.Printf("- %s %s\n", drift.Tool, drift.From)
		default:
			fmt.Printf("~ %s %s -> %s\n", drift.Tool, drift.From, drift.To)
		}
		for _, change := range drift.Changes {
			fmt.Printf("    %s: %s\n", change.Grade, change.What)
		}
		if drift.Needs != "" {
			fmt.Printf("    its version should be at least %s\n", drift.Needs)
		}
	}
	switch {
	case l.written:
		fmt.Printf("%s: written\n", l.Lockfile)
	case l.current():
		fmt.Printf("%s: up to date\n", l.Lockfile)
	default:
		fmt.Printf("%s: out of date; review the changes, then run attache lock\n", l.Lockfile)
	}
}
