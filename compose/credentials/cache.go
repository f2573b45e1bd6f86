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
	"golang.org/x/sync/singleflight"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/outbound"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const (
	// FetchTimeout is how long a source has to answer.
	FetchTimeout = 30 * time.Second
	// DefaultLife is how long to keep an answer that does not say.
	DefaultLife = 5 * time.Minute

	maxGrants = 10_000
	// retryRefresh is the pause after a refresh that failed while the old token was still good.
	retryRefresh = 5 * time.Second
)

// Source is a compiled credential source. It has one of Fixed, Stored and Fetch.
type Source struct {
	// Fixed is the answer of a source that asks nobody.
	Fixed *Grant
	// Stored is a source that keeps each caller's answer itself.
	Stored StoredSource
	// Fetch returns a service's answer and how long it holds. Its errors must quote no response.
	Fetch func(ctx context.Context, r *compose.Request) (answer jsontext.Value, life time.Duration, err error)
	// PerCaller gives Fetch the caller, and keeps an answer for each. An anonymous caller gets Missing.
	PerCaller bool
	Missing   *MissingError
}

// StoredSource is a source whose answers are not cached here, so that a change holds at once on every replica.
type StoredSource interface {
	// Answer returns the caller's. It may fail with a *MissingError.
	Answer(ctx context.Context, call *compose.Call) (jsontext.Value, error)
	// Forget drops the caller's answer if it is the one that an upstream has refused, and reports
	// whether Answer may now give another.
	Forget(caller *compose.Caller, refused func(answer jsontext.Value) bool) bool
}

// service is a Source that fetches.
type service struct {
	Source
	env *compose.Env
	// name is its key in the file.
	name string
}

// Grant is one answer of a source.
type Grant struct {
	// Answer is what headers read as result.
	Answer jsontext.Value
	// Texts are the strings in the answer that may be the credential. Those that reach a header are secrets.
	Texts []string
	// Password is a secret even where no header shows it plainly.
	Password string

	// refresh is guarded by the cache's lock.
	refresh, expiry time.Time
}

// cache holds a source's answers by caller, across reloads.
type cache struct {
	ctx    context.Context
	stop   context.CancelFunc
	health *health.Part

	mu       sync.Mutex
	grants   *simplelru.LRU[string, *Grant]
	failures *simplelru.LRU[string, failure]
	fetches  singleflight.Group
}

func newCache(part *health.Part) *cache {
	c := &cache{health: part}
	c.ctx, c.stop = context.WithCancel(context.Background())
	c.grants, _ = simplelru.NewLRU[string, *Grant](maxGrants, nil) // only a size below 1 fails
	c.failures, _ = simplelru.NewLRU[string, failure](maxGrants, nil)
	return c
}

// Close ends the fetches that are under way.
func (c *cache) Close() error {
	c.stop()
	return c.health.Close()
}

// get returns the grant under key. One that is near its end is returned at once, and refreshed in the background.
func (c *cache) get(ctx context.Context, key string, call *compose.Call, from *service) (*Grant, error) {
	now := time.Now()
	c.mu.Lock()
	cached, valid := c.grants.Get(key)
	if valid && !now.Before(cached.expiry) {
		c.grants.Remove(key)
		valid = false
	}
	if valid && now.Before(cached.refresh) {
		c.mu.Unlock()
		return cached, nil
	}
	if failed, _ := c.failures.Peek(key); !valid && now.Before(failed.retry) {
		c.mu.Unlock()
		return nil, failed.err
	}
	if valid {
		cached.refresh = cached.expiry // so that later calls do not all join the fetch
	}
	r := from.request(call)
	fetched := c.fetches.DoChan(key, func() (any, error) { return c.fetch(key, from, r) })
	c.mu.Unlock()
	if valid {
		return cached, nil
	}
	select {
	case result := <-fetched:
		grant, _ := result.Val.(*Grant)
		return grant, result.Err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// fetch runs under the cache's own context, since the call that began it may end before the others that wait.
func (c *cache) fetch(key string, from *service, r *compose.Request) (*Grant, error) {
	grant, err := from.grant(c.ctx, r)
	c.report(from, r, err)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.fetches.Forget(key) // under the lock, so that no call joins a fetch whose answer is already stored
	_, missing := errors.AsType[*MissingError](err)
	switch old, cached := c.grants.Peek(key); {
	case err == nil:
		c.grants.Add(key, grant)
		c.failures.Remove(key)
	case missing:
		c.grants.Remove(key)
		c.failures.Remove(key)
	case cached:
		old.refresh = time.Now().Add(max(retryRefresh, retryAfter(err)))
		from.env.Log.Warn("could not refresh a credential that is still valid", zap.Error(err))
	default:
		earlier, _ := c.failures.Peek(key)
		c.failures.Add(key, earlier.again(err))
	}
	return grant, err
}

func (c *cache) forget(key string, refused func(*Grant) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cached, ok := c.grants.Peek(key); ok && refused(cached) {
		c.grants.Remove(key)
	}
}

// request returns a request for one fetch. It has a budget of its own and no trace, so that no
// recording holds what the source answered.
func (s *service) request(first *compose.Call) *compose.Request {
	call := &compose.Call{ID: first.ID, Caller: &compose.Caller{}, TraceContext: first.TraceContext}
	if s.PerCaller {
		call.Caller = first.Caller
		call.Secrets.Add(first.Caller.Token, "${principal.token}")
	}
	call.Budget.Limits, call.Secrets.Parent = s.env.Limits(), s.env.Secrets()
	return &compose.Request{Call: call, Client: compose.Mute{}}
}

func (s *service) grant(ctx context.Context, r *compose.Request) (_ *Grant, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			s.env.Log.Error("panic while fetching a credential", zap.String("cause", r.Secrets.Hide(fmt.Sprint(cause))), zap.Stack("stack"))
			err = errors.New("credentials: internal error")
		}
	}()
	ctx, cancel := context.WithTimeout(outbound.WithCallID(ctx, r.ID), FetchTimeout)
	defer cancel()
	asked := time.Now()
	answer, life, err := s.Fetch(ctx, r)
	if missing, ok := errors.AsType[*MissingError](err); ok {
		return nil, missing
	} else if err != nil {
		return nil, fmt.Errorf("credentials.%s: %w", s.name, err)
	}
	// A token is dropped a little before its end, so that it does not lapse on the way to the upstream.
	g := &Grant{Answer: answer, refresh: asked.Add(life - life/5), expiry: asked.Add(life - min(life/20, 10*time.Second))}
	g.Texts = appendTexts(nil, answer)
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
