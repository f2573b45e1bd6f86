// Package gateway wires the parts together: it loads a tool file, serves it, reloads it and drains.
package gateway

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"go.uber.org/zap"

	"github.com/attache-mcp/attache/cmd/attache/quirks"
	"github.com/attache-mcp/attache/cmd/attache/reach"
	"github.com/attache-mcp/attache/cmd/attache/translate"
	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/audit"
	"github.com/attache-mcp/attache/compose/build"
	"github.com/attache-mcp/attache/compose/script"
	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/filters"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/lease"
	"github.com/attache-mcp/attache/internal/state"
)

// Parse reads a tool file, or a file of any format that translates to one.
func Parse(path string, offline bool) (*config.Tree, *config.Problems) {
	return ParseWith(path, config.Options{Offline: offline})
}

// ParseWith is Parse for files and variables that are not this process's own.
func ParseWith(path string, options config.Options) (*config.Tree, *config.Problems) {
	tree, problems := config.Load(path, translate.Options(options))
	reach.Declare(tree, problems)
	return tree, problems
}

// LoadError is a file that cannot be served.
type LoadError struct{ Problems *config.Problems }

// Error lists every problem, one to a line.
func (e *LoadError) Error() string {
	var lines []string
	for _, problem := range e.Problems.All() {
		lines = append(lines, problem.String())
	}
	return strings.Join(lines, "\n")
}

// Compiler turns parsed files into snapshots, and holds what they share.
type Compiler struct {
	// Options lacks only what belongs to one load: its Env's Tree, Problems and Lease.
	build.Options
	leases  lease.Pool
	console Console
}

// NewCompiler returns an offline compiler with its state in memory, whose snapshots can send nothing.
func NewCompiler(log *zap.Logger) *Compiler {
	store := state.NewMemory()
	return &Compiler{Options: build.Options{
		Env:       compose.Env{Offline: true, Store: store, Bus: state.NewBus(store), Log: log, Sleep: compose.Sleep},
		Transport: func(*config.Server) http.RoundTripper { return noNetwork{} },
		Scripts:   script.NewPool(),
		Filters:   filters.Compile,
	}}
}

// Close ends the script workers and closes the store.
func (c *Compiler) Close() error { return errors.Join(c.Scripts.Close(), c.Env.Store.Close()) }

type noNetwork struct{}

func (noNetwork) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, errors.New("this command works offline")
}

// Loaded is a compiled file. Close it once no request uses it.
type Loaded struct {
	*compose.Snapshot
	Tree *config.Tree
	// Problems holds its warnings.
	Problems *config.Problems
	// Options is what it was built with.
	Options build.Options
}

// Close lets go of the sessions, children and files that no other snapshot uses.
func (l *Loaded) Close() error { return l.Options.Env.Lease.Close() }

// Compile fails with a *LoadError if problems holds an error, whether from parsing or from compiling.
// A file that failed to parse is still compiled, offline, so that one run reports everything.
func (c *Compiler) Compile(ctx context.Context, tree *config.Tree, problems *config.Problems) (*Loaded, error) {
	options := c.Options
	options.Env.Tree, options.Env.Problems, options.Env.Lease = tree, problems, c.leases.New()
	options.Env.Offline = options.Env.Offline || problems.Failed()
	if c.console != nil && tree.Endpoint.HasConsole() {
		c.console.Prepare(&options)
	}
	loaded := &Loaded{Snapshot: build.Snapshot(ctx, options), Tree: tree, Problems: problems, Options: options}
	audit.Attach(options.EnvOf(tree.Root), loaded.Snapshot)
	if problems.Failed() {
		_ = loaded.Close() // nothing has run on it, and the problems are what matters
		return nil, &LoadError{problems}
	}
	return loaded, nil
}

// Offline compiles a file without Envoy or the network, for the length of use. Where adapt is
// set, it may change the compiler first.
func Offline(ctx context.Context, tree *config.Tree, problems *config.Problems, adapt func(*Compiler), use func(*Loaded) error) error {
	compiler := NewCompiler(zap.NewNop())
	defer compiler.Close()
	return compiler.with(ctx, tree, problems, adapt, use)
}

func (c *Compiler) with(ctx context.Context, tree *config.Tree, problems *config.Problems, adapt func(*Compiler), use func(*Loaded) error) error {
	if adapt != nil {
		adapt(c)
	}
	loaded, err := c.Compile(ctx, tree, problems)
	if err != nil {
		return err
	}
	return errors.Join(use(loaded), loaded.Close())
}

// Check parses and compiles a file offline, and returns it with every problem that it has.
func Check(ctx context.Context, path string) (*config.Tree, *config.Problems) {
	tree, problems := Parse(path, true)
	envoy.Check(tree, envoy.Newest, problems)
	checkRedisURL(tree, problems)
	// The only error is one that problems holds.
	_ = Offline(ctx, tree, problems, nil, func(loaded *Loaded) error {
		quirks.Check(loaded.Snapshot, tree.Root.Pos, problems)
		return nil
	})
	return tree, problems
}
