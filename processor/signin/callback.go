package signin

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"time"

	"golang.org/x/oauth2"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/seal"
	"github.com/attache-mcp/attache/processor/web"
)

const (
	sealedPending = "pending sign-in 1"
	// pendingCookie, followed by the state, names the cookie of one pending sign-in.
	pendingCookie   = "sign-in-"
	pendingLifetime = 15 * time.Minute
	// maxPending bounds one browser's pending sign-ins, whose cookies go with each of its requests.
	maxPending = 4
	// maxSealedRequest leaves room for the rest of a pending sign-in, in the 4,096 bytes of a cookie.
	maxSealedRequest = 3700
)

// pending is a sign-in whose user is at the provider. Only the browser that began it has it.
type pending struct {
	Nonce    string `json:"nonce"`
	Verifier string `json:"verifier"`
	// Authorization is set where a client asked, and Page where one of attache's own pages did.
	Authorization *authorization `json:"client,omitempty"`
	Page          string         `json:"page,omitempty"`
}

func (s *server) visitProvider(v *web.Visit, p pending) error {
	state := rand.Text()
	p.Nonce, p.Verifier = rand.Text(), oauth2.GenerateVerifier()
	location, err := s.provider.authorizeURL(v.Context(), state, p.Nonce, p.Verifier)
	if err != nil {
		return err
	}
	earlier := v.CookieNames(pendingCookie)
	for _, name := range earlier[:max(len(earlier)+1-maxPending, 0)] {
		v.SetCookie(name, "", 0)
	}
	v.SetCookie(pendingCookie+state, sealJSON(s.site.Keys, p, pendingLifetime, sealedPending, state), pendingLifetime)
	return v.Redirect(location)
}

// callback is where the provider sends the browser back.
func (s *server) callback(v *web.Visit) error {
	query := v.URL.Query()
	state := query.Get("state")
	p, err := seal.OpenJSON[pending](s.site.Keys, v.CookieValue(pendingCookie+state), sealedPending, state)
	if err != nil {
		return refuse(v, "invalid_request", "This sign-in has ended, or its state belongs to another browser. Start it again.")
	}
	v.SetCookie(pendingCookie+state, "", 0)
	// An error counts only from the provider too.
	sent, err := s.provider.sent(v.Context(), query)
	if err != nil {
		return err
	}
	if !sent {
		return refuse(v, "access_denied", "You were not signed in, because the answer came from another issuer than the identity provider. Start again.")
	}
	if query.Has("error") {
		reason := fmt.Sprintf("The identity provider did not sign you in: %.100s %.300s", query.Get("error"), query.Get("error_description"))
		if p.Authorization != nil {
			return v.Redirect(s.errorURL(v, p.Authorization, "access_denied", reason))
		}
		return refuse(v, "access_denied", reason)
	}
	signedIn, err := s.provider.signIn(v.Context(), query.Get("code"), p.Nonce, p.Verifier)
	if refusal, refused := errors.AsType[providerRefusal](err); refused {
		return refuse(v, "access_denied", fmt.Sprintf("You were not signed in, because %v. Start again.", refusal))
	} else if err != nil {
		return err
	}
	if signedIn.RefreshToken == "" {
		s.site.Log.Warn("the provider gave no refresh token, so this user must sign in again when their token expires; see sign_in.scopes and sign_in.parameters")
	}

	g := &grant{ID: rand.Text(), User: *signedIn, Authorization: p.Authorization, Created: time.Now(), Checked: time.Now()}
	v.Caller = s.caller(g)
	if err := v.Record(compose.Decision{Verdict: compose.Allow, Filter: auditName, Reason: "signed in: " + g.describe()}); err != nil {
		return err
	}
	if err := s.grants.add(v.Context(), g); err != nil {
		return err
	}
	if p.Authorization == nil {
		v.SetCookie(sessionCookie, s.grants.ticket(g, sealedSession, sessionLifetime), sessionLifetime)
		return v.Redirect(p.Page)
	}
	return v.Redirect(s.answerURL(p.Authorization, url.Values{"code": {s.grants.ticket(g, sealedCode, codeLifetime)}}))
}
