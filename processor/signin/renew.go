package signin

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/attache-mcp/attache/internal/state"
)

// renewalTime bounds the requests to the provider that one renewal makes.
const renewalTime = 20 * time.Second

var renewing = state.Lock{Lease: renewalTime + 5*time.Second, Wait: renewalTime, Retry: 50 * time.Millisecond}

// renew asks the provider about a grant's user, and returns the grant's next generation. Requests
// that overlap, on any replicas, share one answer: the provider may take its refresh token only once.
func (s *server) renew(ctx context.Context, seen *grant) (*grant, error) {
	release, err := renewing.Hold(ctx, s.site.Store, grantKey(seen.ID)+":renewing")
	if err != nil {
		return nil, err
	}
	defer release()
	// A client that leaves must not make attache lose what the provider has answered.
	ctx = context.WithoutCancel(ctx)
	g, err := s.grants.load(ctx, seen.ID)
	if err != nil || g.Generation != seen.Generation {
		return g, err
	}
	asking, cancel := context.WithTimeout(ctx, renewalTime)
	defer cancel()
	err = s.provider.refresh(asking, &g.User)
	if _, refused := errors.AsType[providerRefusal](err); refused {
		return nil, cmp.Or(s.grants.end(ctx, g), err)
	}
	if err == nil {
		g.Generation, g.Checked = g.Generation+1, time.Now()
	}
	return g, cmp.Or(s.grants.save(ctx, g), err)
}
