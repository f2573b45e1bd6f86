package proxy

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sync/singleflight"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/proxy/upstream"
	"github.com/attache-mcp/attache/internal/health"
)

const (
	// A list is used for at least this long whatever the upstream's ttlMs, unless it announces a change.
	// Many say 0, which would otherwise put a whole list in front of every call.
	minAgeToList    = 250 * time.Millisecond
	minAgeToResolve = 2 * time.Second

	// listWait is how long a fetch is waited for, and shortListWait that after one was too slow.
	listWait      = 5 * time.Second
	shortListWait = 100 * time.Millisecond
	// lagTime is how long a fetch may take before callers get the last list while the next is fetched.
	lagTime = time.Second
	// failureTime is how long a failed fetch stands for the next.
	failureTime = 500 * time.Millisecond
	// retryTime is when a failed fetch is tried again unasked: many clients list only when told of a change.
	retryTime = 30 * time.Second

	maxIdentities = 1024
	// identityTime is how long the lists of a caller who has gone are kept.
	identityTime = time.Hour
)

// catalog keeps an upstream's lists, for each identity that it is asked under.
type catalog struct {
	source *upstream.Upstream
	file   *Settings
	// waitToEnd is whether a fetch is waited for to its end.
	waitToEnd bool
	// strict is the server's strict_arguments.
	strict bool
	// prefixLength is how much the mounts above add to a name.
	prefixLength int
	closed       atomic.Bool
	// shared serves where every caller is the same upstream.
	shared identityLists
	sweep  *time.Timer
	// speed fails while the upstream is slow to list its tools.
	speed *health.Part

	mu         sync.Mutex
	identities *simplelru.LRU[string, *identityLists]
	// latest is the last list made of each kind. Whoever is next sent the same one shares it.
	latest [len(compose.Kinds)]*list
	// tagged holds the names of the tools that may name a stat.
	tagged map[string]bool
}

type identityLists struct {
	byKind   [len(compose.Kinds)]cacheEntry
	lastUsed time.Time
}

// cacheEntry holds one identity's list of one kind.
type cacheEntry struct {
	mu sync.Mutex
	// list is the last good one. It was fetched at fetched, in the upstream's generation.
	list       *list
	fetched    time.Time
	generation uint64

	fetches singleflight.Group
	// waitUntil is set during a fetch, to when callers stop waiting for it. It goes on without them.
	waitUntil time.Time
	// err is why the last fetch, which ended at failed, did.
	err    error
	failed time.Time
	// slow is whether the last fetch failed after more than listWait.
	slow bool
	// lags is whether the last good one took more than lagTime.
	lags bool
	// fellBack is whether anyone has been given an older list, or none, since the last good fetch.
	fellBack bool
	// asked is when the list was last waited for, and retry is set once a fetch has failed.
	asked time.Time
	retry *time.Timer
}

func newCatalog(source *upstream.Upstream, file *Settings, waitToEnd bool, prefixLength int) *catalog {
	c := &catalog{source: source, file: file, waitToEnd: waitToEnd, prefixLength: prefixLength, tagged: map[string]bool{}}
	c.identities, _ = simplelru.NewLRU[string, *identityLists](maxIdentities, nil) // the size is valid
	c.speed = source.Health.AddQuiet(health.Upstream, source.Server+" list")
	c.sweep = time.AfterFunc(identityTime, c.forgetIdle)
	return c
}

// Close implements io.Closer.
func (c *catalog) Close() error {
	c.closed.Store(true)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.identities.Purge()
	c.sweep.Stop()
	return c.speed.Close()
}

func (c *catalog) forgetIdle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		_, oldest, found := c.identities.GetOldest()
		if !found {
			return
		}
		if left := identityTime - time.Since(oldest.lastUsed); left > 0 {
			c.sweep.Reset(left)
			return
		}
		c.identities.RemoveOldest()
	}
}

func (c *catalog) entryFor(identity string, kind compose.Kind) *cacheEntry {
	if identity == "" {
		return &c.shared.byKind[kind]
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	own, ok := c.identities.Get(identity)
	if !ok {
		own = &identityLists{}
		c.identities.Add(identity, own)
		if c.identities.Len() == 1 {
			c.sweep.Reset(identityTime)
		}
	}
	own.lastUsed = time.Now()
	return &own.byKind[kind]
}

// list returns a caller's list: a fresh one if it can be had in time, else the last good one.
func (c *catalog) list(ctx context.Context, caller *compose.Caller, kind compose.Kind, minAge time.Duration) (*list, error) {
	identity, err := c.identity(ctx, caller)
	if err != nil {
		return nil, err
	}
	s, generation := c.entryFor(identity, kind), c.source.Generation(kind)
	s.mu.Lock()
	defer s.mu.Unlock()
	for waited := false; ; waited = true {
		current := s.list != nil && s.generation >= generation
		if current && (waited && s.err == nil || time.Since(s.fetched) < max(s.list.listing.TTL, min(minAge, c.file.ListTTL.Or(minAge)))) {
			return s.list, nil
		}
		fetching := !s.waitUntil.IsZero()
		if s.err != nil && !fetching && (waited || time.Since(s.failed) < failureTime) {
			return s.fallBack(s.err)
		}
		s.asked = time.Now()
		if fetching && current && minAge == minAgeToResolve { // one call's wait for the new list is enough
			return s.list, nil
		}
		done := c.fetchLocked(s, caller, kind)
		if current && s.lags && !c.waitToEnd {
			return s.fallBack(nil)
		}
		var late <-chan time.Time
		if !c.waitToEnd {
			late = time.After(time.Until(s.waitUntil))
		}
		s.mu.Unlock()
		select {
		case <-done:
		case <-late:
			err = c.tooSlow()
		case <-ctx.Done():
		}
		s.mu.Lock()
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if err != nil {
			return s.fallBack(err)
		}
	}
}

func (c *catalog) tooSlow() error {
	return &upstream.UnavailableError{Server: c.source.Server, Cause: upstream.TimeoutError(listWait), Secrets: c.source.Secrets}
}

// identity gives a source of credentials no longer than it would the upstream.
func (c *catalog) identity(ctx context.Context, caller *compose.Caller) (string, error) {
	if !c.source.Credentials.PerCaller() {
		return "", nil
	}
	if c.waitToEnd {
		return c.source.Identity(ctx, caller)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, listWait, c.tooSlow())
	defer cancel()
	return c.source.Identity(ctx, caller)
}

func (s *cacheEntry) fallBack(err error) (*list, error) {
	s.fellBack = true
	if s.list == nil {
		return nil, err
	}
	return s.list, nil
}

// fetchLocked joins the entry's fetch, or starts one.
func (c *catalog) fetchLocked(s *cacheEntry, caller *compose.Caller, kind compose.Kind) <-chan singleflight.Result {
	if s.waitUntil.IsZero() {
		s.waitUntil = time.Now().Add(listWait)
		if s.slow {
			s.waitUntil = time.Now().Add(shortListWait)
		}
	}
	return s.fetches.DoChan("", func() (any, error) {
		late := time.AfterFunc(listWait, func() { c.source.Log.Warn("the upstream is slow to list") })
		made, read, err := c.read(caller, kind)
		slow := !late.Stop()

		s.mu.Lock()
		s.fetches.Forget("") // under the mutex, so that nobody joins a fetch that has ended
		outdated := err == nil && s.fellBack && made != s.list
		s.waitUntil, s.err, s.slow = time.Time{}, err, slow && err != nil
		if err != nil {
			s.failed = time.Now()
			c.retryLater(s, kind)
		} else {
			s.list, s.fetched, s.generation, s.fellBack = made, time.Now(), read.Generation, false
			s.lags = read.Took > lagTime
		}
		s.mu.Unlock()
		if outdated {
			c.source.Announce(kind, caller)
		}
		return made, err
	})
}

func (c *catalog) read(caller *compose.Caller, kind compose.Kind) (_ *list, _ upstream.List, err error) {
	err = errors.New("listing the upstream panicked")
	defer c.source.LogPanic()
	read, failure := c.source.List(c.source.Context(), caller, kind)
	if failure != nil {
		return nil, read, failure
	}
	if kind == compose.Tool && !c.waitToEnd {
		var lag error
		if read.Took > lagTime {
			lag = fmt.Errorf("listing its tools took %s, so clients get the last list while the next is fetched", read.Took.Round(100*time.Millisecond))
		}
		c.speed.Report(lag)
	}
	return c.compile(kind, read), read, nil
}

// retryLater keeps trying for a list that everyone shares, so that those who went without are told
// when it is back. It needs the entry's mutex.
func (c *catalog) retryLater(s *cacheEntry, kind compose.Kind) {
	switch {
	case c.source.Credentials.PerCaller():
	case s.retry != nil:
		s.retry.Reset(retryTime)
	default:
		s.retry = time.AfterFunc(retryTime, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			if s.err != nil && time.Since(s.asked) < identityTime && !c.closed.Load() {
				c.fetchLocked(s, &compose.Caller{}, kind)
			}
		})
	}
}
