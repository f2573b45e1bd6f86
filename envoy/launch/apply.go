package launch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/internal/config"
)

const (
	bootstrapFile = "bootstrap.json"
	pollInterval  = 10 * time.Millisecond
	// acceptTimeout is generous, since a refusal or an exit ends the wait at once.
	acceptTimeout = time.Minute
)

// Apply returns once Envoy serves the first tree's ingress and the egress rules of all the trees.
// Live streams and calls go on. If Envoy refuses any of it, it is left with what it had before.
func (e *Envoy) Apply(ctx context.Context, trees ...*config.Tree) error {
	next, err := e.configure(trees...)
	if err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.move(ctx, e.applied, next); err != nil {
		if stuck := e.move(context.WithoutCancel(ctx), nil, e.applied); stuck != nil {
			e.options.Log.Error("could not restore Envoy's configuration", zap.Error(stuck))
		}
		return err
	}
	e.applied = next
	return nil
}

func (e *Envoy) configure(trees ...*config.Tree) (*envoy.Dynamic, error) {
	// Without this check, a server's private-address guard would only be refused as an unknown field.
	var problems config.Problems
	envoy.Check(trees[0], e.options.Version, &problems)
	if problems.Failed() {
		var faults []error
		for _, problem := range problems.All() {
			faults = append(faults, errors.New(problem.String()))
		}
		return nil, errors.Join(faults...)
	}
	configuration, err := envoy.New(e.options.Options, trees...)
	if err != nil {
		return nil, err
	}
	return configuration.Dynamic(e.dir)
}

// move adds the new clusters, then changes what refers to them, and only then drops the old ones.
func (e *Envoy) move(ctx context.Context, from, to *envoy.Dynamic) error {
	final, err := envoy.ClustersFile(to.Clusters)
	if err != nil {
		return err
	}
	interim := final
	if from != nil {
		if interim, err = envoy.ClustersFile(to.Clusters, from.Clusters); err != nil {
			return err
		}
	}
	for _, files := range [][]envoy.File{{interim}, to.Rest, {final}} {
		e.log.forgetRefusal()
		if err := e.write(files); err != nil {
			return err
		}
		if err := e.await(ctx, files); err != nil {
			return err
		}
	}
	return nil
}

// write renames each changed file into place, which is the only event that Envoy watches for.
func (e *Envoy) write(files []envoy.File) error {
	for _, file := range files {
		if e.written[file.Name] == file.Version {
			continue
		}
		draft := filepath.Join(e.dir, "draft")
		if err := os.WriteFile(draft, file.Data, 0o600); err != nil {
			return err
		}
		if err := os.Rename(draft, filepath.Join(e.dir, file.Name)); err != nil {
			return err
		}
		e.written[file.Name] = file.Version
	}
	return nil
}

// await returns once Envoy has accepted the files, and has nothing left warming.
func (e *Envoy) await(ctx context.Context, files []envoy.File) error {
	ctx, cancel := context.WithTimeoutCause(ctx, acceptTimeout, fmt.Errorf("gave up after %v", acceptTimeout))
	defer cancel()
	var lacking error
	for {
		err := e.serves(ctx, files)
		if ctx.Err() == nil {
			lacking = err
		}
		if refusal := e.log.refusal(); refusal != "" {
			return fmt.Errorf("the configuration was refused by Envoy: %s", refusal)
		}
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for Envoy to accept its configuration: %w", errors.Join(context.Cause(ctx), lacking))
		case <-e.done:
			return e.err
		case <-time.After(pollInterval):
		}
	}
}

// serves says what Envoy has yet to do, if anything.
func (e *Envoy) serves(ctx context.Context, files []envoy.File) error {
	stats, err := e.stats(ctx, `\.version_text$|^cluster_manager\.warming_clusters$|^listener_manager\.`)
	if err != nil {
		return err
	}
	for _, file := range files {
		if !bytes.Contains(stats, []byte(file.Version)) {
			return fmt.Errorf("it has not read %s", file.Name)
		}
	}
	for _, want := range []string{"workers_started: 1", "warming_clusters: 0", "total_listeners_warming: 0"} {
		if !bytes.Contains(stats, []byte(want)) {
			return fmt.Errorf("its stats do not show %s", want)
		}
	}
	return nil
}
