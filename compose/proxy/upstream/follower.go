package upstream

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
)

const (
	// maxFollowed bounds the resources that are subscribed to upstream.
	maxFollowed = 1000
	// subscribeTime is the longest that a request waits for a subscription that was asked for before it.
	subscribeTime = time.Second
)

// follower listens to the upstream once, for everyone, while anyone cares what it announces.
type follower struct {
	upstream    *Upstream
	generations [len(compose.Kinds)]atomic.Uint64
	// wake tells the running loop to look again at what is wanted.
	wake chan struct{}
	// pending is set while the upstream is behind on what is wanted.
	pending atomic.Pointer[pendingSubscription]

	mu       sync.Mutex
	watchers map[*watcher]struct{}
	// uris counts each followed resource's watchers.
	uris map[string]int
	// stop ends the loop, and is nil while there is none.
	stop      context.CancelFunc
	idleTimer *time.Timer
}

type watcher struct {
	uris   []string
	notify func(compose.Change)
}

type pendingSubscription struct {
	ctx    context.Context
	finish context.CancelFunc
}

// Watch calls notify, until ctx ends, for each change to a list or to a resource at uris. Where each
// caller is someone else upstream, the upstream is not followed, and only Announce is heard.
func (u *Upstream) Watch(ctx context.Context, uris []string, notify func(compose.Change)) {
	f := &u.follower
	f.mu.Lock()
	defer f.mu.Unlock()
	w := &watcher{notify: notify}
	if u.Credentials.PerCaller() {
		f.watchers[w] = struct{}{}
	} else {
		w = f.addLocked(uris, notify)
	}
	context.AfterFunc(ctx, func() { f.remove(w) })
}

// Announce tells watchers that a caller's list of a kind is no longer what they may have been given.
func (u *Upstream) Announce(kind compose.Kind, caller *compose.Caller) {
	u.follower.announce(compose.Change{Kind: kind, Caller: u.listOwner(caller)})
}

// followUntilIdle follows the upstream until it has gone unlisted for the idle timeout, so that the lists
// which are kept are forgotten as soon as they change.
func (f *follower) followUntilIdle() {
	f.mu.Lock()
	defer f.mu.Unlock()
	stopped := f.idleTimer != nil && f.idleTimer.Stop()
	if stopped {
		f.idleTimer.Reset(f.upstream.IdleTimeout)
		return
	}
	w := f.addLocked(nil, func(compose.Change) {})
	f.idleTimer = time.AfterFunc(f.upstream.IdleTimeout, func() { f.remove(w) })
}

func (f *follower) stopIdleTimer() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.idleTimer != nil {
		f.idleTimer.Stop()
	}
}

func (f *follower) addLocked(uris []string, notify func(compose.Change)) *watcher {
	w, followed := &watcher{notify: notify}, len(f.uris)
	for _, uri := range uris {
		if f.uris[uri] == 0 && len(f.uris) == maxFollowed {
			f.upstream.Log.Warn("a resource is not followed upstream: too many already are", zap.Int("limit", maxFollowed))
			continue
		}
		f.uris[uri]++
		w.uris = append(w.uris, uri)
	}
	f.watchers[w] = struct{}{}
	if f.stop != nil && len(f.uris) == followed {
		return w
	}
	if pending := f.pending.Load(); pending == nil || pending.ctx.Err() != nil {
		pending = &pendingSubscription{}
		pending.ctx, pending.finish = context.WithTimeout(f.upstream.ctx, subscribeTime)
		f.pending.Store(pending)
	}
	if f.stop != nil {
		f.refresh()
		return w
	}
	var ctx context.Context
	ctx, f.stop = context.WithCancel(f.upstream.ctx)
	f.upstream.Go(func() { f.run(ctx) })
	return w
}

func (f *follower) remove(w *watcher) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.watchers, w)
	for _, uri := range w.uris {
		f.uris[uri]--
		if f.uris[uri] == 0 {
			delete(f.uris, uri)
			f.refresh()
		}
	}
	if len(f.watchers) == 0 && f.stop != nil {
		f.stop()
		f.stop = nil
	}
}

func (f *follower) refresh() {
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

// awaitSubscribed keeps a request from overtaking a subscription, and so causing a change that is missed.
func (f *follower) awaitSubscribed(ctx context.Context) {
	if pending := f.pending.Load(); pending != nil {
		select {
		case <-pending.ctx.Done():
		case <-ctx.Done():
		}
	}
}

func (f *follower) wanted() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Sorted(maps.Keys(f.uris))
}

// markSubscribed lets requests go ahead, unless more is wanted than the uris that have just been seen to.
func (f *follower) markSubscribed(uris []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Equal(uris, slices.Sorted(maps.Keys(f.uris))) {
		return
	}
	pending := f.pending.Swap(nil)
	if pending != nil {
		pending.finish()
	}
}

func (f *follower) listsChanged(kinds ...compose.Kind) {
	if f.upstream.Credentials.PerCaller() {
		return
	}
	for _, kind := range kinds {
		f.generations[kind].Add(1)
	}
	f.announce(compose.Change{Kind: kinds[0]})
}

// missedChanges takes everything to have changed while the upstream was not followed.
func (f *follower) missedChanges() {
	f.listsChanged(compose.Tool)
	f.listsChanged(compose.Prompt)
	f.listsChanged(compose.Resource, compose.Template)
	for _, uri := range f.wanted() {
		f.announce(compose.Change{Kind: compose.Resource, URI: uri})
	}
}

func (f *follower) announce(change compose.Change) {
	f.mu.Lock()
	watchers := slices.Collect(maps.Keys(f.watchers))
	f.mu.Unlock()
	for _, w := range watchers {
		if change.URI == "" {
			w.notify(change)
			continue
		}
		// An update may name a part of what was subscribed to. The watcher is told of the whole, since
		// only that is known to be theirs to read.
		for _, uri := range w.uris {
			if isWithin(change.URI, uri) {
				w.notify(compose.Change{Kind: change.Kind, URI: uri})
			}
		}
	}
}

func isWithin(part, whole string) bool {
	rest, ok := strings.CutPrefix(part, whole)
	return ok && (rest == "" || strings.HasSuffix(whole, "/") || strings.ContainsAny(rest[:1], "/?#"))
}

func (f *follower) run(ctx context.Context) {
	for retry, interrupted := (backoff{}), false; ; interrupted = true {
		err := f.follow(ctx, interrupted)
		if ctx.Err() != nil {
			return
		}
		f.markSubscribed(f.wanted())
		f.upstream.Log.Debug("not following the upstream's changes for now")
		// Only a session that has since opened is reason to try sooner.
		wake := f.wake
		if !errors.Is(err, errNoSession) {
			wake = nil
		}
		select {
		case <-time.After(retry.next()):
		case <-wake:
		case <-ctx.Done():
			return
		}
	}
}

var errNoSession = errors.New("no session could be opened")

// follow keeps the upstream subscribed to what is wanted, for as long as one session allows.
func (f *follower) follow(ctx context.Context, interrupted bool) error {
	u := f.upstream
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	auth, err := u.authFor(ctx, u.sideCall(&compose.Caller{}))
	if err != nil {
		return errNoSession
	}
	s, err := u.sessionFor(ctx, auth, "")
	if err != nil {
		u.forgetIfRefused(auth, err)
		return errNoSession
	}
	defer s.release(false)

	sub := &subscription{session: s, broken: cancel}
	for first := true; ; first = false {
		uris := f.wanted()
		if err := sub.update(ctx, uris); err != nil {
			u.forgetIfRefused(auth, err)
			return err
		}
		if first && interrupted {
			f.missedChanges()
		}
		f.markSubscribed(uris)
		select {
		case <-f.wake:
		case <-s.gone:
			return errClosed
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
