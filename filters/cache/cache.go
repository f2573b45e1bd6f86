// Package cache keeps the successful results of read-only tools and of resources.
//
// Entries are in each replica's memory. What replicas share is a stamp for each server, which every
// write replaces: an entry counts only while the stamp is the one that was read before its request.
package cache

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/filters/rule"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/state"
)

// Settings is the filter's own keys.
type Settings struct {
	TTL      config.Duration `key:"ttl,required" min:"1ms" doc:"How long a result is kept."`
	Shared   config.Bool     `key:"shared" doc:"Keep one result for all callers. Default: one for each."`
	MaxBytes config.Size     `key:"max_bytes" min:"1" doc:"The most that one replica keeps. Default: 64MiB."`
}

const (
	defaultMaxBytes = 64 << 20
	// longestCall is added to a stamp's life, which must outlast every entry begun under the one before.
	longestCall = time.Hour
)

type cache struct {
	*rule.Rule
	ttl     time.Duration
	shared  bool
	entries *entries
	backoff state.Backoff
}

type next = func(context.Context) (*compose.Result, error)

var ops = []compose.Op{compose.OpCall, compose.OpRead}

// Compile returns what the filter does.
func (s *Settings) Compile(r *rule.Rule) rule.Behavior {
	c := &cache{Rule: r, ttl: s.TTL.Value, shared: s.Shared.Value, entries: newEntries(s.TTL.Value, int(s.MaxBytes.Or(defaultMaxBytes)))}
	c.check(s)
	return rule.Behavior{
		Ops: ops, Nested: true, Stages: compose.Stages{Around: c.serve},
		Unselected: &compose.Filter{
			Server: r.Env.Name(), Kind: r.Kind, ID: r.ID + ":writes", Nested: true,
			Selects: func(r *compose.Request, tool *compose.Component) bool {
				return r.Op == compose.OpCall && !tool.ReadOnly()
			},
			Stages: compose.Stages{Around: c.write},
		},
	}
}

// keeps leaves out a component whose result filters have a part in, since they would not run on a
// hit. The calls of its steps are kept in its place.
func keeps(component *compose.Component) bool {
	return (component.Kind.HasURI() || component.ReadOnly()) && !component.Indirect && !component.Task && !component.Connects
}

func (c *cache) serve(ctx context.Context, u *compose.Use, run next) (*compose.Result, error) {
	// A later round goes on from answers that the key knows nothing of.
	if !keeps(u.Component) || u.Request.Recall(c.ID) != nil {
		return run(ctx)
	}
	stamp, err := c.backoff.Get(ctx, c.Env.Store, c.stampKey(u))
	if err != nil {
		return run(ctx) // the store has reported it, and without it a write could go unseen
	}
	id := entryID{c.key(u), string(stamp)}
	result, flight, leads := c.entries.find(id)
	if result == nil && !leads {
		select {
		case <-flight.done:
			result = flight.result
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		// Without a result, each caller tries alone: a failure or a question may be the first one's own.
		flight = newFlight()
	}
	if result == nil {
		return c.fill(ctx, u, id, flight, run)
	}
	if err := u.Request.Budget.Take(result.Members.Size()); err != nil {
		return nil, err
	}
	return result, nil
}

// fill makes the request, and keeps its result unless it failed or the client had a part in it.
func (c *cache) fill(ctx context.Context, u *compose.Use, id entryID, flight *flight, run next) (*compose.Result, error) {
	client := &watchedClient{Client: u.Client, release: func() { c.entries.land(id, flight, nil) }}
	defer client.release()
	u.Client, u.Params = client, nil // an upstream must not answer by what the key leaves out
	result, err := run(ctx)
	switch {
	case compose.Suspended(err) != nil:
		u.Request.Remember(c.ID, jsontext.Value("1"))
	case err == nil && !result.IsError() && !client.involved.Load():
		// A copy, since the members may be slices of something much larger.
		kept := &compose.Result{Members: rawjson.Split(result.Members.JSON())}
		c.entries.put(id, u.Request.Caller.Owner(), kept)
		c.entries.land(id, flight, kept)
	}
	return result, err
}

// write replaces the stamp however the call ended, since one that failed may have written too.
func (c *cache) write(ctx context.Context, u *compose.Use, run next) (*compose.Result, error) {
	result, err := run(ctx)
	if failure := c.Env.Store.Set(context.WithoutCancel(ctx), c.stampKey(u), []byte(rand.Text()), c.ttl+longestCall); failure != nil {
		c.entries.clear()
		c.Env.Log.Warn("other replicas' caches were not told of a write", zap.String("call_id", u.Request.ID), zap.Error(failure))
	}
	return result, err
}

func (c *cache) stampKey(u *compose.Use) string { return c.ID + ":" + u.Component.Origin }

// key covers everything that the result can depend on. The arguments are the final ones, so whatever
// a hook or an override put there is in it.
func (c *cache) key(u *compose.Use) [sha256.Size]byte {
	component, caller := u.Component, u.Request.Caller
	name := component.OriginName
	if u.Request.Op == compose.OpRead {
		name = u.Request.Key
	}
	parts := []jsontext.Value{rawjson.Strings([]string{u.Request.Op.String(), component.Origin, name}), rawjson.Sorted(u.Args)}
	if component.Pos == (config.Pos{}) { // an upstream is told what the client can do
		parts = append(parts, u.Client.Terms().Capabilities)
	}
	switch {
	case component.PerCaller != "" || c.Outline.PerCaller[component.Origin] != "":
		parts = append(parts, rawjson.Strings([]string{caller.Owner(), caller.Token}), caller.Principal(), caller.Headers.JSON())
	case !c.shared:
		parts = append(parts, rawjson.String(caller.Owner()))
	}
	return sha256.Sum256(rawjson.Array(parts...))
}

// watchedClient notes that a call has turned to its client, and lets those who wait for the call go.
type watchedClient struct {
	compose.Client
	release  func()
	involved atomic.Bool
}

func (w *watchedClient) Ask(ctx context.Context, questions rawjson.Object) (rawjson.Object, error) {
	w.involved.Store(true)
	w.release()
	return w.Client.Ask(ctx, questions)
}

func (w *watchedClient) Detach(ctx context.Context) error {
	w.involved.Store(true)
	w.release()
	return w.Client.Detach(ctx)
}
