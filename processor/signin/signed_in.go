package signin

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/state"
	"github.com/attache-mcp/attache/processor/web"
)

// Client is an MCP client that a user has signed in.
type Client struct {
	// ID is what Revoke takes. Destination is where the client's codes were sent.
	ID, Name, Destination string
	// LastUsed is when it last got a token.
	SignedIn, LastUsed time.Time
}

// Clients returns a signed-in user's clients, the most lately used first.
func Clients(ctx context.Context, site *web.Site, caller *compose.Caller) ([]Client, error) {
	s := grants{site}
	ids, err := s.index(caller.Subject, false).Members(ctx)
	if err != nil {
		return nil, err
	}
	var clients []Client
	for _, id := range slices.Backward(ids) {
		g, err := s.load(ctx, id)
		if errors.Is(err, errEnded) {
			continue
		} else if err != nil {
			return nil, err
		}
		where, _ := destination(g.Authorization.RedirectURI)
		clients = append(clients, Client{g.ID, g.Authorization.ClientName, where, g.Created, g.Checked})
	}
	return clients, nil
}

// Revoke signs one of a signed-in user's clients out.
func Revoke(ctx context.Context, site *web.Site, caller *compose.Caller, id string) error {
	s := grants{site}
	index := s.index(caller.Subject, false)
	ids, err := index.Members(ctx)
	if err != nil || !slices.Contains(ids, id) {
		return err
	}
	return s.remove(ctx, index, id)
}

// Endings tells which sign-ins have ended. The zero value is ready.
type Endings struct{ backoff state.Backoff }

// HasEnded reports whether a caller's token is of a sign-in that has ended since. While the store is
// down it says no: the token is verified and short-lived, and calls that need no store are to go on.
func (e *Endings) HasEnded(ctx context.Context, endpoint *config.Endpoint, store state.Store, caller *compose.Caller) bool {
	if endpoint.SignIn() == nil || rawjson.Text(caller.Claims, "iss") != endpoint.Origin() {
		return false
	}
	stored, err := e.backoff.Get(ctx, store, grantKey(rawjson.Text(caller.Claims, "sid")))
	return err == nil && stored == nil
}
