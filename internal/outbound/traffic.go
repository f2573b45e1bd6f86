package outbound

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// Callers can choose hosts, so Traffic keeps only the first few, and no more of each than a name and a port can be.
const (
	maxHosts      = 32
	maxHostLength = 261
)

// Traffic is the requests that egress has let through under one context. It is safe for concurrent use.
type Traffic struct {
	outer *Traffic

	mu       sync.Mutex
	requests int
	hosts    []string
}

type trafficKey struct{}

// WithTraffic returns a context whose requests are counted, besides wherever those of ctx already are.
func WithTraffic(ctx context.Context) (context.Context, *Traffic) {
	traffic := &Traffic{}
	traffic.outer, _ = ctx.Value(trafficKey{}).(*Traffic)
	return context.WithValue(ctx, trafficKey{}, traffic), traffic
}

// CountTraffic counts a request wherever its context asks for that.
func CountTraffic(request *http.Request) {
	traffic, _ := request.Context().Value(trafficKey{}).(*Traffic)
	for ; traffic != nil; traffic = traffic.outer {
		traffic.add(request.URL.Host)
	}
}

func (t *Traffic) add(host string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.requests++
	if len(t.hosts) < maxHosts && len(host) <= maxHostLength && !slices.Contains(t.hosts, host) {
		t.hosts = append(t.hosts, strings.Clone(host)) // so as not to keep the rest of the URL alive
	}
}

// Sent returns how many requests there have been, and their hosts in the order of first use.
func (t *Traffic) Sent() (requests int, hosts []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.requests, slices.Clone(t.hosts)
}
