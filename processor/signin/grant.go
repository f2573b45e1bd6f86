package signin

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/attache-mcp/attache/internal/seal"
	"github.com/attache-mcp/attache/internal/state"
	"github.com/attache-mcp/attache/processor/web"
)

const (
	sealedGrant = "grant 1"

	codeLifetime = 2 * time.Minute
	// idleLifetime is how long a client stays signed in without a refresh.
	idleLifetime = 30 * 24 * time.Hour
	// maxGrants bounds one user's clients, and again their browsers. One more ends the one that was used least lately.
	maxGrants = 100
)

// errEnded is a grant that has expired or was revoked.
var errEnded = errors.New("the sign-in has ended")

// grant is one user's sign-in, for one client or one browser.
type grant struct {
	ID   string `json:"id"`
	User user   `json:"user"`
	// Authorization is nil for a browser.
	Authorization *authorization `json:"client,omitempty"`
	// Generation counts renewals. A code or a refresh token is good for one generation.
	Generation int       `json:"generation"`
	Created    time.Time `json:"created"`
	// Checked is when the provider last vouched for the user.
	Checked time.Time `json:"checked"`

	// stored is the value that this was read from.
	stored []byte
}

// ticket is what a code, a refresh token or a session cookie holds.
type ticket struct {
	Grant      string `json:"grant"`
	Generation int    `json:"generation"`
}

func (g *grant) describe() string {
	if g.Authorization == nil {
		return "a browser"
	}
	where, _ := destination(g.Authorization.RedirectURI)
	return fmt.Sprintf("the client %q at %s", g.Authorization.ClientName, where)
}

func (g *grant) lifetime() time.Duration {
	switch {
	case g.Authorization == nil:
		return sessionLifetime
	case g.Generation == 0:
		return codeLifetime
	}
	return idleLifetime
}

// grants keeps grants in the store, sealed, since they hold the provider's tokens.
type grants struct{ site *web.Site }

func grantKey(id string) string { return "signin:1:grant:" + id }

func (s grants) provider() string { return s.site.Snapshot.Endpoint.SignIn().Issuer.Value }

func (s grants) index(subject string, browsers bool) state.Index {
	key := fmt.Sprintf("signin:1:user:%x:%t", sha256.Sum256([]byte(s.provider()+" "+subject)), browsers)
	return state.Index{Store: s.site.Store, Key: key, Limit: maxGrants, TTL: idleLifetime}
}

func (s grants) indexOf(g *grant) state.Index { return s.index(g.User.Subject, g.Authorization == nil) }

func (s grants) ticket(g *grant, kind string, lifetime time.Duration) string {
	return sealJSON(s.site.Keys, ticket{g.ID, g.Generation}, lifetime, kind)
}

// open returns the grant of a ticket, and the generation that the ticket is for.
func (s grants) open(ctx context.Context, sealed, kind string) (g *grant, generation int, err error) {
	t, err := seal.OpenJSON[ticket](s.site.Keys, sealed, kind)
	if err != nil {
		return nil, 0, errEnded
	}
	g, err = s.load(ctx, t.Grant)
	return g, t.Generation, err
}

func (s grants) load(ctx context.Context, id string) (*grant, error) {
	stored, err := s.site.Store.Get(ctx, grantKey(id))
	if err != nil {
		return nil, err
	}
	g, err := seal.OpenJSON[grant](s.site.Keys, string(stored), sealedGrant, s.provider(), id)
	if err != nil {
		return nil, errEnded
	}
	g.stored = stored
	return g, nil
}

func (s grants) add(ctx context.Context, g *grant) error {
	ids, err := s.indexOf(g).Members(ctx)
	if err == nil && len(ids) >= maxGrants {
		err = s.remove(ctx, s.indexOf(g), ids[0])
	}
	if err != nil {
		return err
	}
	return s.save(ctx, g)
}

// save fails with errEnded if the grant has changed since it was read, so that nothing undoes a revocation.
func (s grants) save(ctx context.Context, g *grant) error {
	// The index comes first, so that no grant exists which its user cannot see.
	if err := s.indexOf(g).Add(ctx, g.ID, g.lifetime()); err != nil {
		return err
	}
	value := []byte(sealJSON(s.site.Keys, g, g.lifetime(), sealedGrant, s.provider(), g.ID))
	saved, err := s.site.Store.Swap(ctx, grantKey(g.ID), g.stored, value, g.lifetime())
	if err == nil && !saved {
		return errEnded
	}
	return err
}

func (s grants) end(ctx context.Context, g *grant) error { return s.remove(ctx, s.indexOf(g), g.ID) }

func (s grants) remove(ctx context.Context, index state.Index, id string) error {
	if err := s.site.Store.Delete(ctx, grantKey(id)); err != nil {
		return err
	}
	return index.Remove(ctx, id)
}
