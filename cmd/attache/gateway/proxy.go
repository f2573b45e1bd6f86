package gateway

import (
	"context"
	"strings"
	"sync"

	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/envoy/egress"
	"github.com/attache-mcp/attache/envoy/launch"
	"github.com/attache-mcp/attache/internal/config"
)

// proxy is the Envoy in front of the processor, whoever runs it.
type proxy interface {
	// Check reports what a file asks for that this Envoy cannot do.
	Check(*config.Tree, *config.Problems)
	// Holds fails if Envoy lacks a file's egress rules, and Start or Admit cannot give it them.
	Holds(context.Context, *config.Tree) error
	// Start returns once Envoy has the first file's egress rules.
	Start(context.Context, *config.Tree) (*egress.Client, error)
	// Admit returns once Envoy has the next file's egress rules beside those of the live ones.
	Admit(ctx context.Context, next *config.Tree, live []*config.Tree) error
	// Apply leaves Envoy with the first file's ingress, and the egress rules of them all.
	Apply(ctx context.Context, live []*config.Tree) error
	// UseKeys returns once Envoy fetches an issuer's keys from a URL that was discovered, if it can be told to.
	UseKeys(ctx context.Context, issuer, keysURL string) error
	// Died delivers the reason if Envoy is known to have ended.
	Died() <-chan error
	// Flush waits for Envoy to pass on the replies that Stop would cut short.
	Flush(context.Context)
	Stop()
}

// ownEnvoy is an Envoy that attache runs.
type ownEnvoy struct {
	options launch.Options
	running *launch.Envoy
	// ingress is whether it takes clients, and listenFlag is where, if the command line says.
	ingress    bool
	listenFlag envoy.Address

	mu sync.Mutex // held while applying
	// applied holds the files that Envoy was last given.
	applied []*config.Tree
}

func (e *ownEnvoy) Check(tree *config.Tree, problems *config.Problems) {
	envoy.Check(tree, e.options.Binary.Version, problems)
	if e.running != nil && ListenAddress(e.listenFlag, tree) != e.options.Listen {
		problems.Errorf(tree.Endpoint.Pos, "endpoint.listen has changed, which takes a restart")
	}
	if listen := ListenAddress(e.listenFlag, tree); tree.Endpoint.LocalConsole && !listen.Local() {
		problems.Errorf(tree.Root.Pos, "--console has no sign-in, and %s is open to the network: listen on loopback, or use endpoint.console", listen)
	}
	if path := tree.Endpoint.Path; tree.Endpoint.LocalConsole && strings.HasPrefix(path.Value+"/", config.PagesPath) {
		problems.Errorf(path.Pos, "path: %s is where --console has its pages", config.PagesPath)
	}
}

func (*ownEnvoy) Holds(context.Context, *config.Tree) error { return nil }

func (e *ownEnvoy) Start(ctx context.Context, tree *config.Tree) (_ *egress.Client, err error) {
	if e.ingress {
		e.options.Listen = ListenAddress(e.listenFlag, tree)
	}
	e.options.Discovered, e.applied = new(envoy.Discovered), []*config.Tree{tree}
	if e.running, err = launch.Start(ctx, e.options, tree); err != nil {
		return nil, err
	}
	return egress.New(e.running.Egress()), nil
}

func (e *ownEnvoy) Admit(ctx context.Context, next *config.Tree, live []*config.Tree) error {
	return e.Apply(ctx, append(live, next))
}

func (e *ownEnvoy) Apply(ctx context.Context, live []*config.Tree) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.running.Apply(ctx, live...); err != nil {
		return err
	}
	e.applied = live
	return nil
}

func (e *ownEnvoy) UseKeys(ctx context.Context, issuer, keysURL string) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	before := e.options.Discovered.Get(issuer)
	e.options.Discovered.Set(issuer, keysURL)
	err := e.running.Apply(ctx, e.applied...)
	if err != nil {
		e.options.Discovered.Set(issuer, before) // or every later reload would be refused too
	}
	return err
}

func (e *ownEnvoy) Died() <-chan error {
	died := make(chan error, 1)
	go func() { died <- e.running.Err() }()
	return died
}

func (e *ownEnvoy) Flush(ctx context.Context) { e.running.Flush(ctx) }

func (e *ownEnvoy) Stop() {
	if e.running != nil {
		e.running.Stop()
	}
}

// foreignEnvoy is an Envoy that someone else runs and configures, which attache can only ask.
type foreignEnvoy struct {
	client *egress.Client
}

func (*foreignEnvoy) Check(*config.Tree, *config.Problems) {}

func (e *foreignEnvoy) Holds(ctx context.Context, tree *config.Tree) error {
	return e.client.Holds(ctx, tree)
}

func (e *foreignEnvoy) Start(ctx context.Context, _ *config.Tree) (*egress.Client, error) {
	return e.client, ctx.Err() // the wait for the rules also ends when ctx does
}

func (*foreignEnvoy) Admit(context.Context, *config.Tree, []*config.Tree) error { return nil }

func (*foreignEnvoy) Apply(context.Context, []*config.Tree) error { return nil }

func (*foreignEnvoy) UseKeys(context.Context, string, string) error { return nil }

func (*foreignEnvoy) Died() <-chan error { return nil }

func (*foreignEnvoy) Flush(context.Context) {}

func (*foreignEnvoy) Stop() {}
