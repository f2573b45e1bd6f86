package gateway

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/logging"
	"github.com/attache-mcp/attache/internal/requests"
	"github.com/attache-mcp/attache/internal/state"
)

// checkTime bounds the checks of parts that have no timeout of their own.
const checkTime = 2 * time.Minute

// Doctor tries once, for a caller and behind an Envoy that no client can reach, each part that a file depends on.
func Doctor(ctx context.Context, log *logging.Log, envoyFlag string, tree *config.Tree, problems *config.Problems, caller *compose.Caller) (findings []health.Finding, err error) {
	tree.Root.Walk(func(server *config.Server) {
		if requests.Limited(server.Egress) { // no tool is called, and this is how an API is tried
			server.Egress.Requests = append(server.Egress.Requests, config.Text{Value: "HEAD /"})
		}
	})
	settings := tree.Endpoint.State
	g := &gateway{Options: Options{Log: log}, health: health.New(zap.NewNop(), log.Redact)}
	err = g.runPrivately(ctx, envoyFlag, tree, problems, nil, func(loaded *Loaded) error {
		if settings.File.IsSet() || settings.Redis.IsSet() {
			_ = g.compiler.Env.Store.Close() // so that the store in memory is not listed
		}
		if settings.File.IsSet() {
			addStateFile(g.health, settings.File.Value)
		} else if settings.Redis.IsSet() {
			store, err := openStore(settings, g.health)
			if err != nil {
				return err
			}
			defer store.Close()
		}
		g.watchIssuers(ctx, loaded)
		checking, cancel := context.WithTimeout(compose.CheckAs(ctx, caller), checkTime)
		defer cancel()
		findings = g.health.CheckAll(checking)
		return context.Cause(ctx)
	})
	return findings, err
}

// addStateFile lists a state file without creating it, which could give it the wrong owner.
func addStateFile(registry *health.Registry, path string) {
	var part *health.Part
	part = registry.Add(health.Store, "file", func(context.Context) error {
		err := tryStateFile(path)
		if errors.Is(err, state.ErrInUse) {
			return errors.New("a running attache has it open; ask that one's /api/health")
		}
		part.Report(err)
		return nil
	})
}

func tryStateFile(path string) error {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		trial, err := os.CreateTemp(filepath.Dir(path), "attache-doctor-")
		if err != nil {
			return err
		}
		path = trial.Name()
		defer os.Remove(path)
		trial.Close()
	}
	store, err := state.OpenFile(path, state.Options{})
	if err != nil {
		return err
	}
	return store.Close()
}
