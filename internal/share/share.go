// Package share divides a resource among those who use it, so that none can take it all.
//
// A caller may hold half of what the other callers leave, and a server three quarters of what the other
// servers leave. The caller's is less, so that one who has their share leaves room at the same server.
package share

import (
	"context"
	"slices"
	"sync"
)

// Holder is someone whom an amount is counted against. The zero Holder is nobody.
type Holder struct {
	name string
	// times is how many times what is still free they may hold.
	times int64
}

// Total is the holder of everything in a pool. Leave it out for an amount that it has been charged already.
var Total = Holder{times: -1}

// Caller returns a caller as a holder. Anonymous callers cannot be told apart, so they have no share.
func Caller(id string) Holder { return named(id, 1) }

// Server returns a server as a holder.
func Server(name string) Holder { return named(name, 3) }

func named(name string, times int64) Holder {
	if name == "" {
		return Holder{}
	}
	return Holder{name, times}
}

// Pool counts what is held of one resource. Its capacity is given with each use, since a reload may
// change it. The zero value is empty, and safe for concurrent use.
type Pool struct {
	mu    sync.Mutex
	total int64
	// held has no zeros, so that it is no larger than what is in use.
	held    map[Holder]int64
	waiting []*waiter
}

type waiter struct {
	amount, capacity int64
	holders          []Holder
	served           chan struct{}
}

// Take counts an amount against its holders, if there is room and none of them has its share yet.
func (p *Pool) Take(amount, capacity int64, holders ...Holder) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.excess(amount, capacity, holders) > 0 {
		return false
	}
	p.add(amount, holders)
	return true
}

// Add counts an amount that is held already. It returns how far that is past what Take would allow, if it is.
func (p *Pool) Add(amount, capacity int64, holders ...Holder) (excess int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	excess = p.excess(amount, capacity, holders)
	p.add(amount, holders)
	return excess
}

// Wait takes an amount as soon as Take would allow it. Of those who wait, whoever holds least goes first.
func (p *Pool) Wait(ctx context.Context, amount, capacity int64, holders ...Holder) error {
	if p.Take(amount, capacity, holders...) {
		return nil
	}
	w := &waiter{amount, capacity, slices.Clone(holders), make(chan struct{})}
	p.mu.Lock()
	p.waiting = append(p.waiting, w)
	p.serveWaiters() // something may have been returned meanwhile
	p.mu.Unlock()
	select {
	case <-w.served:
		return nil
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if at := slices.Index(p.waiting, w); at >= 0 {
		p.waiting = slices.Delete(p.waiting, at, at+1)
		return context.Cause(ctx)
	}
	return nil // it was served after all
}

// Return gives back an amount that was counted against the same holders.
func (p *Pool) Return(amount int64, holders ...Holder) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.add(-amount, holders)
	p.serveWaiters()
}

// Held returns how much a holder has.
func (p *Pool) Held(holder Holder) int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if holder == Total {
		return p.total
	}
	return p.held[holder]
}

func (p *Pool) excess(amount, capacity int64, holders []Holder) (excess int64) {
	free := capacity - p.total
	if slices.Contains(holders, Total) {
		excess = amount - free
	} else {
		free += amount
	}
	for _, holder := range holders {
		if held := p.held[holder]; held > 0 {
			excess = max(excess, held+1-holder.times*free)
		}
	}
	return excess
}

func (p *Pool) add(amount int64, holders []Holder) {
	for _, holder := range holders {
		switch {
		case holder == Total:
			p.total += amount
		case holder == Holder{}:
		case p.held[holder]+amount == 0:
			delete(p.held, holder)
		case p.held == nil:
			p.held = map[Holder]int64{holder: amount}
		default:
			p.held[holder] += amount
		}
	}
}

func (p *Pool) serveWaiters() {
	for {
		next, least := -1, int64(0)
		for at, w := range p.waiting {
			var held int64
			for _, holder := range w.holders {
				held += p.held[holder]
			}
			if (next < 0 || held < least) && p.excess(w.amount, w.capacity, w.holders) <= 0 {
				next, least = at, held
			}
		}
		if next < 0 {
			return
		}
		p.add(p.waiting[next].amount, p.waiting[next].holders)
		close(p.waiting[next].served)
		p.waiting = slices.Delete(p.waiting, next, next+1)
	}
}
