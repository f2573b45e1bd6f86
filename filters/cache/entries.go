package cache

import (
	"container/list"
	"crypto/sha256"
	"sync"
	"time"

	"github.com/attache-mcp/attache/compose"
)

const (
	// entryOverhead is roughly what an entry takes besides its result.
	entryOverhead = 512
	// ownerShare is the part of the whole, as a divisor, that one caller's entries may take.
	ownerShare = 4
)

// entryID is a request, and its server's stamp when it began.
type entryID struct {
	key   [sha256.Size]byte
	stamp string
}

type entry struct {
	entryID
	result  *compose.Result
	size    int
	expires time.Time
	owner   string
	// inAll and inOwned are its places in the two queues.
	inAll, inOwned *list.Element
}

// queue holds entries, the oldest first. All have one ttl, so that is also the order in which they expire.
type queue struct {
	list.List
	bytes int
}

func (q *queue) oldest() *entry { return q.Front().Value.(*entry) } //nolint:forcetypeassert // it holds nothing else

// flight is a request that identical ones may wait for.
type flight struct {
	done chan struct{}
	once sync.Once
	// result is nil where there is none to share.
	result *compose.Result
}

func newFlight() *flight { return &flight{done: make(chan struct{})} }

// entries is the kept results and the requests in flight. It is safe for concurrent use.
type entries struct {
	ttl      time.Duration
	maxBytes int

	mu      sync.Mutex
	byKey   map[[sha256.Size]byte]*entry
	all     queue
	owned   map[string]*queue
	flights map[entryID]*flight
}

func newEntries(ttl time.Duration, maxBytes int) *entries {
	return &entries{ttl: ttl, maxBytes: maxBytes, byKey: map[[sha256.Size]byte]*entry{}, owned: map[string]*queue{}, flights: map[entryID]*flight{}}
}

// find returns a kept result, or else a flight. If that is new, the caller leads it and must land it.
func (e *entries) find(id entryID) (_ *compose.Result, _ *flight, leads bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for now := time.Now(); e.all.Len() > 0 && !e.all.oldest().expires.After(now); {
		e.remove(e.all.oldest())
	}
	if found := e.byKey[id.key]; found != nil && found.stamp == id.stamp {
		return found.result, nil, false
	}
	leads = e.flights[id] == nil
	if leads {
		e.flights[id] = newFlight()
	}
	return nil, e.flights[id], leads
}

// land ends a flight. Only the first call counts.
func (e *entries) land(id entryID, f *flight, result *compose.Result) {
	f.once.Do(func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.flights[id] == f {
			delete(e.flights, id)
		}
		f.result = result
		close(f.done)
	})
}

// put makes room among the owner's entries first, so that one caller cannot push out all the others'.
func (e *entries) put(id entryID, owner string, result *compose.Result) {
	size, share := result.Members.Size()+entryOverhead, e.maxBytes/ownerShare
	if size > share {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if old := e.byKey[id.key]; old != nil {
		e.remove(old)
	}
	for e.owned[owner] != nil && e.owned[owner].bytes+size > share {
		e.remove(e.owned[owner].oldest())
	}
	for e.all.bytes+size > e.maxBytes {
		e.remove(e.all.oldest())
	}
	if e.owned[owner] == nil {
		e.owned[owner] = &queue{}
	}
	fresh, owned := &entry{entryID: id, result: result, size: size, expires: time.Now().Add(e.ttl), owner: owner}, e.owned[owner]
	e.byKey[id.key], fresh.inAll, fresh.inOwned = fresh, e.all.PushBack(fresh), owned.PushBack(fresh)
	e.all.bytes += size
	owned.bytes += size
}

func (e *entries) remove(old *entry) {
	owned := e.owned[old.owner]
	delete(e.byKey, old.key)
	e.all.Remove(old.inAll)
	owned.Remove(old.inOwned)
	e.all.bytes -= old.size
	owned.bytes -= old.size
	if owned.Len() == 0 {
		delete(e.owned, old.owner)
	}
}

func (e *entries) clear() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for e.all.Len() > 0 {
		e.remove(e.all.oldest())
	}
}
