//go:build soak

package soak

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/attache-mcp/attache/integration/harness"
)

// user has signed in, and has the client and the tokens of that.
type user struct {
	name   string
	client harness.OAuthClient
	tokens harness.Reply
}

// keepSigningIn signs in one user after another, and each time renews the tokens of the one before.
// So some grant is used after each restart, and after the failover, that was made before it.
func (s *soak) keepSigningIn(running context.Context, t *testing.T) {
	for {
		s.signInNext(t)
		if running.Err() != nil {
			return
		}
		time.Sleep(4 * pace)
	}
}

func (s *soak) signInNext(t *testing.T) {
	s.outage.RLock()
	defer s.outage.RUnlock()
	s.signIns++
	next := user{name: fmt.Sprint("user", s.signIns), client: s.Register(t, "Soak")}
	next.tokens = next.client.Tokens(t, harness.NewBrowser(t, next.name), nil)
	s.expectSignedIn(t, next)
	if last := s.lastUser; last.name != "" {
		last.tokens = last.client.Refresh(t, last.tokens, nil)
		s.expectSignedIn(t, last)
	}
	s.lastUser = next
}

func (s *soak) expectSignedIn(t *testing.T, u user) {
	if u.tokens.Status != http.StatusOK {
		t.Errorf("%s's tokens: %s", u.name, u.tokens)
	}
	s.As(u.tokens.Field("access_token")).Call(t, "read", `{"mark":"`+u.name+`"}`).ExpectText(t, u.name+"/"+u.name)
}
