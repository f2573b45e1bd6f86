package credentials

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/hashicorp/golang-lru/v2/simplelru"
	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const (
	maxGrants    = 10_000
	fetchTimeout = 30 * time.Second
	// retryRefresh is the pause after a refresh that failed while the old token was still good.
	retryRefresh = 5 * time.Second
)

// source is a service that gives out credentials.
type source struct {
	env *compose.Env
	// name is its key in the file.
	name string
	// fetch returns the service's answer and how long it holds. Its errors quote no response.
	fetch     func(ctx context.Context, r *compose.Request) (answer jsontext.Value, life time.Duration, err error)
	perCaller bool
	missing   *MissingError
}

// grant is one answer of a source.
type grant struct {
	answer jsontext.Value
	// texts are the strings in the answer, any of which may be the credential.
	texts []string
	// password is a secret even where no header shows it plainly.
	password string
	// refresh is guarded by the cache's lock.
	refresh, expiry time.Time
}

// cache holds a source's answers by caller, across reloads.
type cache struct {
	ctx  context.Context
	stop context.CancelFunc

	mu      sync.Mutex
	grants  *simplelru.LRU[string, *grant]
	flights map[string]*flight
}

// flight is a fetch that any number of calls wait for.
type flight struct {
	done  chan struct{}
	grant *grant
	err   error
}

func newCache() *cache {
	c := &cache{flights: map[string]*flight{}}
	c.ctx, c.stop = context.WithCancel(context.Background())
	c.grants, _ = simplelru.NewLRU[string, *grant](maxGrants, nil) // only a size below 1 fails
	return c
}

// Close ends the fetches that are under way.
func (c *cache) Close() error {
	c.stop()
	return nil
}

// get returns the grant under key. One that is near its end is returned at once, and refreshed behind the call.
func (c *cache) get(ctx context.Context, key string, call *compose.Call, from *source) (*grant, error) {
	now := time.Now()
	c.mu.Lock()
	cached, valid := c.grants.Get(key)
	if valid && !now.Before(cached.expiry) {
		c.grants.Remove(key)
		valid = false
	}
	fetching := c.flights[key]
	if fetching == nil && (!valid || !now.Before(cached.refresh)) {
		fetching = &flight{done: make(chan struct{})}
		c.flights[key] = fetching
		go c.fly(fetching, key, from, from.request(call))
	}
	c.mu.Unlock()
	if valid {
		return cached, nil
	}
	select {
	case <-fetching.done:
		return fetching.grant, fetching.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// fly fetches under the cache's own context, since the call that began it may end before the others that wait.
func (c *cache) fly(f *flight, key string, from *source, r *compose.Request) {
	defer close(f.done)
	f.grant, f.err = from.grant(c.ctx, r)

	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.flights, key)
	_, missing := errors.AsType[*MissingError](f.err)
	switch old, cached := c.grants.Peek(key); {
	case f.err == nil:
		c.grants.Add(key, f.grant)
	case missing:
		c.grants.Remove(key)
	case cached:
		old.refresh = time.Now().Add(retryRefresh)
		from.env.Log.Warn("could not refresh a credential that is still valid", zap.Error(f.err))
	}
}

func (c *cache) forget(key string, refused func(*grant) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cached, ok := c.grants.Peek(key); ok && refused(cached) {
		c.grants.Remove(key)
	}
}

// request returns a request for one fetch. It has a budget of its own and no trace, so that no
// recording holds what the source answered.
func (s *source) request(first *compose.Call) *compose.Request {
	call := &compose.Call{ID: first.ID, Caller: &compose.Caller{}, TraceContext: first.TraceContext}
	if s.perCaller {
		call.Caller = first.Caller
		call.Secrets.Add(first.Caller.Token, "${principal.token}")
	}
	call.Budget.Limits, call.Secrets.Parent = s.env.Limits(), s.env.Tree.Secrets
	return &compose.Request{Call: call, Client: compose.Mute{}}
}

func (s *source) grant(ctx context.Context, r *compose.Request) (_ *grant, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			s.env.Log.Error("panic while fetching a credential", zap.String("cause", r.Secrets.Hide(fmt.Sprint(cause))), zap.Stack("stack"))
			err = errors.New("credentials: internal error")
		}
	}()
	ctx, cancel := context.WithTimeout(compose.WithCall(ctx, r.Call), fetchTimeout)
	defer cancel()
	asked := time.Now()
	answer, life, err := s.fetch(ctx, r)
	if missing, ok := errors.AsType[*MissingError](err); ok {
		return nil, missing
	} else if err != nil {
		return nil, fmt.Errorf("credentials.%s: %w", s.name, err)
	}
	// A token is dropped a little before its end, so that it does not lapse on the way to the upstream.
	g := &grant{answer: answer, refresh: asked.Add(life - life/5), expiry: asked.Add(life - min(life/20, 10*time.Second))}
	g.texts = appendTexts(nil, answer)
	return g, nil
}

func appendTexts(texts []string, value jsontext.Value) []string {
	for _, member := range rawjson.Members(value) {
		texts = appendTexts(texts, member)
	}
	for _, element := range rawjson.Elements(value) {
		texts = appendTexts(texts, element)
	}
	if text := rawjson.Text(value); text != "" {
		texts = append(texts, text)
	}
	return texts
}
