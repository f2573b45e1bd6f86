package gateway

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/heap"
	"github.com/attache-mcp/attache/internal/secret"
)

const (
	lookEvery = 500 * time.Millisecond
	// retryEvery paces reloads that failed through no fault of the file, as when a mesh has yet to
	// give Envoy the new egress rules.
	retryEvery = 5 * time.Second
	applyTime  = 30 * time.Second
)

// keepLoaded reloads on each change to the files and on each signal, until ctx ends. It is the
// only goroutine that changes what is loaded or what Envoy holds.
func (g *gateway) keepLoaded(ctx context.Context, signals <-chan os.Signal) {
	look := time.NewTicker(lookEvery)
	defer look.Stop()
	verify := time.NewTicker(retryEvery)
	defer verify.Stop()
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case old := <-g.idle:
			g.retire(ctx, old)
			heap.Release()
			continue
		case <-verify.C:
			if retry == nil { // else a newer file is waiting, and its rules are the ones that matter
				_ = g.checkRules(ctx, g.live[0].Tree) // it reports them
			}
			continue
		case <-look.C:
			if !g.watcher.changed() {
				continue
			}
		case <-signals:
		case <-retry:
		}
		retry = nil
		err := g.reload(ctx)
		if ctx.Err() != nil {
			return
		}
		g.lastLoad.Report(err)
		if err == nil {
			g.Log.Info("reloaded", zap.String("file", g.File))
			continue
		}
		g.Log.Error("reload refused; the previous configuration is still served", zap.Error(err))
		if _, badFile := errors.AsType[*LoadError](err); !badFile {
			retry = time.After(retryEvery)
		}
		g.trimEnvoy(ctx)
		heap.Release()
	}
}

// parse reads the files, and from then on watches them and hides their secrets.
func (g *gateway) parse() (tree *config.Tree, problems *config.Problems, compiled func()) {
	earlier := g.watcher.loaded.now()
	earlier.add(g.File)
	tree, problems = Parse(g.File, false)
	tree.Endpoint.LocalConsole = g.LocalConsole
	earlier.add(tree.Files()...) // now, since the wait for Envoy may be long
	g.hideSecrets(tree)
	// Compiling reads files too, such as a lockfile.
	return tree, problems, func() { g.watcher.watch(tree.Files(), earlier) }
}

// reload gives Envoy the new egress rules beside the old, so that no call finds its own missing.
func (g *gateway) reload(ctx context.Context) error {
	tree, problems, compiled := g.parse()
	defer compiled()
	if !problems.Failed() {
		checkSameStore(g.live[0].Endpoint.State, tree.Endpoint, problems)
	}
	g.proxy.Check(tree, problems)
	if !problems.Failed() {
		if err := g.checkRules(ctx, tree); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, applyTime)
		defer cancel()
		if err := g.proxy.Admit(ctx, tree, g.trees()); err != nil {
			return err
		}
	}
	loaded, err := g.compiler.Compile(ctx, tree, problems)
	if err != nil {
		return err
	}
	g.watchIssuers(ctx, loaded)
	old := g.live[0] // before swap puts the new one there
	idle := g.swap(loaded)
	go func() {
		select {
		case <-idle:
		case <-ctx.Done():
			return
		}
		select {
		case g.idle <- old:
		case <-ctx.Done():
		}
	}()
	g.trimEnvoy(ctx)
	return nil
}

func (g *gateway) swap(loaded *Loaded) (oldIdle <-chan struct{}) {
	for _, warning := range loaded.Problems.All() {
		g.Log.Warn(warning.Message, zap.Stringer("at", warning.Pos))
	}
	loaded.OnStep = func(step compose.StepCall) { g.steps.add(loaded.Tree.Root.Name.Value, step) }
	g.live = slices.Insert(g.live, 0, loaded)
	if g.Console != nil && loaded.Endpoint.HasConsole() {
		return g.endpoint.Swap(loaded.Snapshot, g.Console.Attach(loaded, g.egress.Reached))
	}
	loaded.Tree.Shrink() // only the console reads the tools as they were written
	return g.endpoint.Swap(loaded.Snapshot)
}

// retire lets go of a snapshot whose last request has ended.
func (g *gateway) retire(ctx context.Context, old *Loaded) {
	g.live = slices.DeleteFunc(g.live, func(loaded *Loaded) bool { return loaded == old })
	if err := old.Close(); err != nil {
		g.Log.Warn("closing the previous configuration", zap.Error(err))
	}
	g.trimEnvoy(ctx)
}

// trimEnvoy leaves Envoy with what the live snapshots need, and no more.
func (g *gateway) trimEnvoy(ctx context.Context) {
	applying, cancel := context.WithTimeout(ctx, applyTime)
	defer cancel()
	if err := g.proxy.Apply(applying, g.trees()); err != nil && ctx.Err() == nil {
		g.Log.Error("Envoy did not take its configuration", zap.Error(err))
		g.lastLoad.Report(err)
	}
}

// trees returns the file of each live snapshot, the served one first.
func (g *gateway) trees() []*config.Tree {
	var trees []*config.Tree
	for _, loaded := range g.live {
		trees = append(trees, loaded.Tree)
	}
	return trees
}

func (g *gateway) hideSecrets(next *config.Tree) {
	secrets := []*secret.Set{next.Secrets}
	for _, tree := range g.trees() {
		secrets = append(secrets, tree.Secrets)
	}
	g.Log.Hide(secrets...)
}
