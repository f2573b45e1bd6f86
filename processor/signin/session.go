package signin

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/processor/web"
)

const (
	sealedSession   = "browser session 1"
	sessionCookie   = "session"
	sessionLifetime = 12 * time.Hour
	// maxReturnBytes keeps a pending sign-in within a cookie.
	maxReturnBytes = 2 << 10
)

var signedOutPage = web.Template(`<div class="card"><p>This browser is signed out. Your clients, and your session at the identity provider, are as they were.</p>
<a class="button" href="/attache/">Sign in again</a></div>`)

// identify finds who uses a browser, or sends it to the provider. A session is checked with the provider as often as a client's token is.
func (s *server) identify(v *web.Visit) error {
	g, _, err := s.grants.open(v.Context(), v.CookieValue(sessionCookie), sealedSession)
	if err == nil && time.Since(g.Checked) >= s.tokenLifetime {
		g, err = s.renew(v.Context(), g)
	}
	if _, refused := errors.AsType[providerRefusal](err); refused || errors.Is(err, errEnded) {
		return s.visitProvider(v, pending{Page: returnPath(v.Request)})
	} else if err != nil {
		return err
	}
	claims := g.User.Claims
	v.Caller = s.caller(g)
	v.UserName = cmp.Or(rawjson.Text(claims, "email"), rawjson.Text(claims, "preferred_username"), rawjson.Text(claims, "name"), g.User.Subject)
	return nil
}

// returnPath is the page to show after sign-in, always one of attache's own. For a form, it is the page that had the form.
func returnPath(r *http.Request) string {
	page := r.URL
	if r.Method != http.MethodGet {
		page, _ = url.Parse(r.Referer())
	}
	if page == nil || !strings.HasPrefix(page.RequestURI(), config.PagesPath) || len(page.RequestURI()) > maxReturnBytes {
		return config.PagesPath
	}
	return page.RequestURI()
}

func (s *server) signOut(v *web.Visit) error {
	g, _, err := s.grants.open(v.Context(), v.CookieValue(sessionCookie), sealedSession)
	if err == nil {
		err = s.grants.end(v.Context(), g)
	}
	if err != nil && !errors.Is(err, errEnded) {
		return err
	}
	v.SetCookie(sessionCookie, "", 0)
	return v.Render(http.StatusOK, signedOutPage, "Signed out", nil)
}
