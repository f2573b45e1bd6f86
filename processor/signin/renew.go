package signin

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/attache-mcp/attache/compose"
)

// renewalTime bounds the requests to the provider that one renewal makes.
const renewalTime = 20 * time.Second

// renew asks the provider about a grant's user, and returns the grant's next generation. Requests
// that overlap, on any replicas, share one answer: the provider may take its refresh token only once.
func (s *server) renew(ctx context.Context, seen *grant) (*grant, error) {
	lock := grantKey(seen.ID) + ":renewing"
	if err := s.awaitLock(ctx, lock); err != nil {
		return nil, err
	}
	// A client that leaves must not make attache lose what the provider has answered.
	ctx = context.WithoutCancel(ctx)
	defer func() { _ = s.site.Store.Delete(ctx, lock) }() // or else it expires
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

func (s *server) awaitLock(ctx context.Context, key string) error {
	ctx, cancel := context.WithTimeout(ctx, renewalTime)
	defer cancel()
	for {
		claimed, err := s.site.Store.Claim(ctx, key, []byte{1}, renewalTime+5*time.Second)
		if claimed || err != nil {
			return err
		}
		if err := compose.Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
}
