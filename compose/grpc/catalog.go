package grpc

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/singleflight"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/credentials"
	"github.com/attache-mcp/attache/compose/rest"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/lease"
)

const (
	// maxAge is how old the descriptors may be before a use has them read again, in the background.
	maxAge = time.Minute
	// listWait is how long a list waits for the first descriptors, and shortListWait that once it has failed to get them.
	listWait      = 2 * time.Second
	shortListWait = 250 * time.Millisecond
	// retryTime is when a first reading that failed is tried again unasked: many clients list only when told of a change.
	retryTime = 5 * time.Second
)

// catalog keeps what a server's reflection has told, for all callers and across reloads.
type catalog struct {
	settings    *Settings
	env         *compose.Env
	client      *client
	credentials *credentials.Credentials
	health      *health.Part
	ctx         context.Context
	cancel      context.CancelFunc
	readings    singleflight.Group

	mu sync.Mutex
	// api is the last good one, made from source.
	api    *api
	source *reflector
	// tried is when the last reading began, and missed is whether anyone has gone without an api.
	tried    time.Time
	missed   bool
	retry    *time.Timer
	watchers map[*func()]bool
}

// holdCatalog returns the catalog of env.Server, which its tools and its steps share. It reaches nothing.
func (s *Settings) holdCatalog(ctx context.Context, env *compose.Env, given rest.Credentials) *catalog {
	client := s.newClient(ctx, env, given, template.Scope{Roots: template.Caller}, &s.CallKeys)
	// The catalog keeps the first load's credentials, so the key covers all that they may depend on.
	key := config.Fingerprint(env.Name(), s, env.Server.Egress, env.Server.Credentials, env.Server.Defaults, env.Tree.Endpoint)
	held, _ := lease.Hold(env.Lease, "grpc "+key, func() (*catalog, error) {
		c := &catalog{settings: s, env: env, client: client, watchers: map[*func()]bool{}}
		c.credentials, _ = given.(*credentials.Credentials)
		c.ctx, c.cancel = context.WithCancel(context.Background())
		c.health = env.Health.Add(health.API, env.Name()+" reflection", func(ctx context.Context) error {
			_ = c.read(ctx, compose.CheckedAs(ctx)) // it reports to the part itself
			return nil
		})
		return c, nil
	})
	return held
}

// Close implements io.Closer.
func (c *catalog) Close() error {
	c.cancel()
	return c.health.Close()
}

// known returns the last good api, or nil.
func (c *catalog) known() *api {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.api
}

// get returns the last good api. Where there is none yet it waits for a reading: to its end, or briefly.
func (c *catalog) get(ctx context.Context, caller *compose.Caller, toEnd bool) (*api, error) {
	c.mu.Lock()
	known, wait := c.api, listWait
	if c.missed {
		wait = shortListWait
	}
	isDue := known == nil || time.Since(c.tried) > maxAge
	if isDue {
		c.tried = time.Now()
	}
	c.mu.Unlock()
	if !isDue {
		return known, nil
	}
	done := c.start(caller)
	if known != nil {
		return known, nil
	}
	var late <-chan time.Time
	if !toEnd {
		late = time.After(wait)
	}
	var err error
	select {
	case result := <-done:
		err = result.Err
	case <-late:
		err = rest.Timeout("it has not answered yet")
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.api == nil {
		c.missed = true
		return nil, fmt.Errorf("the methods of server %q are not known: %w", c.env.Name(), err)
	}
	return c.api, nil
}

// start begins a reading, or joins one that has the same credentials, so that no caller fails for another's.
func (c *catalog) start(caller *compose.Caller) <-chan singleflight.Result {
	return c.readings.DoChan(c.credentials.Identity(caller), func() (_ any, err error) {
		defer func() {
			if cause := recover(); cause != nil { // a stranger's descriptors must not end the process
				err = fmt.Errorf("reading them panicked: %v", cause)
			}
		}()
		return nil, c.read(c.ctx, caller)
	})
}

func (c *catalog) read(ctx context.Context, caller *compose.Caller) error {
	call := (&compose.Snapshot{Endpoint: c.env.Tree.Endpoint, Secrets: c.env.Secrets()}).NewCall(caller)
	call.ID = "" // it is no client's call, so no recording repeats it
	source := &reflector{client: c.client, request: &compose.Request{Call: call}}
	err := source.read(ctx)
	if err == nil {
		err = c.keep(source)
	}
	if _, ownFault := errors.AsType[*credentials.MissingError](err); !ownFault && ctx.Err() == nil {
		c.health.Report(err, &call.Secrets)
	}
	if err == nil {
		return nil
	}
	c.retryLater()
	if hidden := call.Secrets.Hide(err.Error()); hidden != err.Error() {
		return errors.New(hidden) // the calls that wait for this one do not know its secrets
	}
	return err
}

// keep makes an api of a reading, unless nothing has changed, and tells the watchers.
func (c *catalog) keep(source *reflector) error {
	c.mu.Lock()
	previous := c.source
	c.mu.Unlock()
	if previous != nil && source.equal(previous) {
		return nil
	}
	made, err := c.settings.newAPI(source.files, source.offers)
	if err != nil {
		return fmt.Errorf("its descriptors are not valid: %s", plainly(err))
	}
	for _, warning := range slices.Concat(made.warnings, c.absences(made, source.services)) {
		c.env.Log.Warn("a gRPC method is not served", zap.String("reason", warning))
	}
	c.mu.Lock()
	changed, watchers := c.api != nil || c.missed, slices.Collect(maps.Keys(c.watchers))
	c.api, c.source = made, source
	c.mu.Unlock()
	if changed {
		for _, notify := range watchers {
			(*notify)()
		}
	}
	return nil
}

// absences names what the file or the server's list led one to expect, and the descriptors lack.
func (c *catalog) absences(made *api, services []string) (all []string) {
	for _, pattern := range config.Values(slices.Concat(c.settings.Only, c.settings.Except)) {
		if !made.has(pattern) {
			all = append(all, fmt.Sprintf("no method matches %q%s", pattern, config.Suggest(pattern, made.names)))
		}
	}
	for _, service := range services {
		if !slices.ContainsFunc(made.names, func(name string) bool { return strings.HasPrefix(name, service+"/") }) {
			all = append(all, fmt.Sprintf("the server lists %.200q, but describes no method of it", service))
		}
	}
	return all
}

// retryLater keeps trying for the first descriptors, unless only a caller has the credentials for that.
func (c *catalog) retryLater() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.api != nil || c.credentials.PerCaller() || c.ctx.Err() != nil {
		return
	}
	if c.retry != nil {
		c.retry.Stop()
	}
	c.retry = time.AfterFunc(retryTime, func() { c.start(&compose.Caller{}) })
}

// watch calls notify for each change of the api, until ctx ends.
func (c *catalog) watch(ctx context.Context, notify func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watchers[&notify] = true
	context.AfterFunc(ctx, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.watchers, &notify)
	})
}
