package web

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"strings"
	"time"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/outbound"
)

const (
	// browserCookie holds a random value, to which the tokens in this browser's forms are bound.
	browserCookie = "browser"
	formLifetime  = 24 * time.Hour
)

// cookie returns a cookie with no value. The prefix __Host- keeps other hosts of the same domain from setting it.
func (s *Site) cookie(name string) *http.Cookie {
	cookie := &http.Cookie{Name: "attache-" + name, Path: config.PagesPath, HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if strings.HasPrefix(s.Snapshot.Endpoint.Origin(), "https:") {
		cookie.Name, cookie.Path, cookie.Secure = "__Host-"+cookie.Name, "/", true
	}
	return cookie
}

// SetCookie sets a cookie that no script can read. A lifetime of 0 deletes it.
func (v *Visit) SetCookie(name, value string, lifetime time.Duration) {
	cookie := v.site.cookie(name)
	cookie.Value, cookie.MaxAge = value, cmp.Or(int(lifetime.Seconds()), -1)
	http.SetCookie(v.Writer, cookie)
}

// CookieValue returns what SetCookie set, or "".
func (v *Visit) CookieValue(name string) string {
	cookie, err := v.Cookie(v.site.cookie(name).Name)
	if err != nil {
		return ""
	}
	return cookie.Value
}

// CookieNames returns the names, as SetCookie takes them, of the browser's cookies that begin with prefix, oldest first.
func (v *Visit) CookieNames(prefix string) (names []string) {
	for _, cookie := range v.Cookies() {
		if rest, found := strings.CutPrefix(cookie.Name, v.site.cookie(prefix).Name); found {
			names = append(names, prefix+rest)
		}
	}
	return names
}

// formToken returns what a form must send back to show that this browser got it from this site.
func (v *Visit) formToken() string {
	if v.browser == "" {
		v.browser = cmp.Or(v.CookieValue(browserCookie), rand.Text())
		v.SetCookie(browserCookie, v.browser, formLifetime)
	}
	return v.site.Keys.Seal(nil, time.Now().Add(formLifetime), "form", v.browser)
}

// checkForm refuses a request that may change something, unless it comes from one of this site's own forms.
func (v *Visit) checkForm() error {
	if outbound.IsSafeMethod(v.Method) {
		return nil
	}
	if v.site.origins.Check(v.Request) != nil {
		return v.Refuse("csrf", http.StatusForbidden, "This form was sent from another site, so nothing was done.")
	}
	if _, err := v.site.Keys.Open(v.PostFormValue("csrf"), "form", v.CookieValue(browserCookie)); err != nil {
		return v.Refuse("csrf", http.StatusForbidden, "This form is too old, or this browser keeps no cookies. Go back, load the page again and retry.")
	}
	return nil
}
