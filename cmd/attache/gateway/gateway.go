package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/attache-mcp/attache/compose/build"
	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/envoy/egress"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/heap"
	"github.com/attache-mcp/attache/internal/logging"
	"github.com/attache-mcp/attache/internal/state"
	"github.com/attache-mcp/attache/processor"
	"github.com/attache-mcp/attache/processor/endpoint"
	"github.com/attache-mcp/attache/processor/web"
)

// drainTime fits within the 30 s that Kubernetes allows between SIGTERM and SIGKILL.
const drainTime = 25 * time.Second

// gateway is one process's serving of one file.
type gateway struct {
	Options
	proxy    proxy
	egress   *egress.Client
	compiler *Compiler
	endpoint *endpoint.Endpoint
	health   *health.Registry
	// lastLoad is how the latest attempt to load the file went.
	lastLoad *health.Part
	// rules is whether an Envoy that someone else configures has the rules of the latest file.
	rules       *health.Part
	healthStats healthStats
	steps       *stepStats
	// jwksRefresh is how often Envoy fetches keys, where attache knows it.
	jwksRefresh time.Duration

	// live is the served snapshot, then those that requests still use. idle delivers each of those
	// once its last request has ended.
	live    []*Loaded
	idle    chan *Loaded
	watcher watcher
}

// Options is what every way of serving takes.
type Options struct {
	File    string
	Version string
	Log     *logging.Log
	// Status is the address of /healthz, /readyz and /api/, and Pprof adds Go's profiles there.
	Status envoy.Address
	Pprof  bool
	// Console serves a file that has one, and with LocalConsole every file.
	Console      Console
	LocalConsole bool
}

// Console is the web console, which draws on commands that are built on this package.
type Console interface {
	// Prepare changes how a file is compiled.
	Prepare(*build.Options)
	// Attach watches the calls of a file that is about to be served, and returns its pages.
	Attach(loaded *Loaded, reached func() []egress.Reached) func(*web.Site)
}

// start brings up Envoy, the store and the compiler. Whether or not it fails, close must follow.
func (g *gateway) start(ctx context.Context, tree *config.Tree, problems *config.Problems) (err error) {
	g.compiler = NewCompiler(g.Log.Logger)
	g.compiler.Env.Health, g.compiler.console = g.health, g.Console
	g.proxy.Check(tree, problems)
	if settings := tree.Endpoint.State; !problems.Failed() {
		store, err := openStore(settings, g.health)
		if err != nil {
			problems.Errorf(cmp.Or(settings.Redis.Pos, settings.File.Pos), "%v", err)
		} else {
			g.compiler.Env.Store, g.compiler.Env.Bus = store, state.NewBus(store)
		}
	}
	if problems.Failed() {
		return nil // compiling will report them, with its own
	}
	if g.egress, err = g.proxy.Start(ctx, tree); err != nil {
		return err
	}
	g.compiler.Transport, g.compiler.Env.Offline = g.egress.Transport, false
	return nil
}

// close stops Envoy last, since closing an upstream's session goes through it.
func (g *gateway) close() error {
	var errs []error
	for _, loaded := range g.live {
		errs = append(errs, loaded.Close())
	}
	errs = append(errs, g.compiler.Close())
	if g.egress != nil {
		g.egress.Close()
	}
	g.proxy.Stop()
	return errors.Join(errs...)
}

// serve returns nil once ctx has ended and the calls have drained.
func (g *gateway) serve(ctx context.Context, listener net.Listener, mutualTLS *tls.Config, ready func(*config.Tree)) (err error) {
	heap.Pace()
	reloads := make(chan os.Signal, 1)
	signal.Notify(reloads, syscall.SIGHUP)
	defer signal.Stop(reloads)
	g.health = health.New(g.Log.Logger, g.Log.Redact)
	g.Log.ReportTo(g.health)
	g.healthStats = healthStats{registry: g.health, egress: g.egress, sent: map[partName]sentStatus{}}
	g.lastLoad = g.health.Add(health.Reload, filepath.Base(g.File), nil)
	if _, foreign := g.proxy.(*foreignEnvoy); foreign {
		g.rules = g.health.Add(rulesKind, "egress", nil)
	}
	status, err := listenStatus(g.Status, g.Pprof, g.health)
	if err != nil {
		return err
	}
	defer status.Close()

	tree, problems, compiled := g.parseFirst(ctx)
	defer func() { err = errors.Join(err, g.close()) }()
	var loaded *Loaded
	if err = g.start(ctx, tree, problems); err == nil {
		// A reload is not packed, since the calls that are served meanwhile would pay for it.
		heap.Pack(func() { loaded, err = g.compiler.Compile(ctx, tree, problems) })
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return nil // it was told to stop while it started
	case err != nil:
		return err
	}
	compiled()
	g.lastLoad.Report(nil)
	g.watchIssuers(ctx, loaded)
	g.endpoint = endpoint.New(endpoint.Options{Store: g.compiler.Env.Store, Log: g.Log.Logger, Health: g.health, Version: g.Version, Transport: g.egress.Transport})
	g.steps, g.healthStats.egress = newStepStats(), g.egress
	g.swap(loaded)
	heap.Release()
	server := processor.NewServer(g.endpoint, processor.Options{TLS: mutualTLS, Log: g.Log.Logger})
	defer server.Stop()
	stopped := make(chan error, 1)
	go func() { stopped <- server.Serve(listener) }()

	serving, stopServing := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer stopServing()
	g.idle = make(chan *Loaded)
	background.Go(func() { g.keepLoaded(serving, reloads) })
	background.Go(func() { g.healthStats.run(serving) })
	background.Go(func() { g.steps.run(serving, g.egress, g.Log.Logger) })
	status.ready(g.egress.Inventory())
	ready(tree)

	select {
	case err := <-g.proxy.Died():
		return err
	case err := <-stopped:
		return fmt.Errorf("the processor stopped: %w", err)
	case <-ctx.Done():
	}
	g.Log.Info("draining")
	status.draining()
	server.SetServing(false)
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTime)
	defer cancel()
	g.endpoint.Drain(draining)
	server.GracefulStop()
	g.proxy.Flush(draining)
	return nil
}
