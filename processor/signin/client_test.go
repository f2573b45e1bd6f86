package signin

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/attache-mcp/attache/internal/config"
)

func FuzzRedirectsGoOnlyWhereRegistered(f *testing.F) {
	f.Add("http://127.0.0.1/callback", "http://127.0.0.1:8/callback")
	f.Add("http://localhost/callback", "http://localhost:80@evil.test/callback")
	f.Add("https://a.test/callback", "https://a.test:8/callback")
	f.Add("editor://a/b", "editor://a/b")
	f.Fuzz(func(t *testing.T, registered, asked string) {
		if c := (client{RedirectURIs: []string{registered}}); !c.allowsRedirect(asked) {
			return
		}
		destination(asked)
		want, _ := url.Parse(registered)
		got, _ := url.Parse(asked)
		onlyPortDiffers := got.Scheme == "http" && config.IsLoopbackHost(got.Hostname()) && got.Hostname() == want.Hostname() && got.RequestURI() == want.RequestURI()
		if asked != registered && !onlyPortDiffers {
			t.Errorf("%q allows %q", registered, asked)
		}
	})
}

func FuzzDocumentsGiveClientsWithoutSecrets(f *testing.F) {
	f.Add(`{"client_id":"https://a.test/c","client_name":"A\u202e\n","redirect_uris":["http://localhost/"]}`)
	f.Add(`{"client_id":"https://a.test/c","client_name":"A","redirect_uris":["x"],"token_endpoint_auth_method":"client_secret_post"}`)
	f.Fuzz(func(t *testing.T, document string) {
		c, err := readDocument(strings.NewReader(document), "https://a.test/c")
		if err == nil && (c.hasSecret() || len(c.RedirectURIs) == 0 || strings.ContainsAny(c.shownName(), "\u202e\n")) {
			t.Errorf("got %+v", c)
		}
	})
}

func TestDocumentsAreKeptNoLongerThanTheyAllow(t *testing.T) {
	t.Parallel()
	for header, want := range map[string]time.Duration{
		"": maxDocumentAge, "public, Max-Age=60": time.Minute, "max-age=31536000": maxDocumentAge, "no-store": 0, "max-age=60, no-cache": 0, "max-age=-1": 0,
	} {
		if got := freshFor(http.Header{"Cache-Control": {header}}); got != want {
			t.Errorf("%q: got %v, want %v", header, got, want)
		}
	}
}

func TestSignInReturnsOnlyToOwnPages(t *testing.T) {
	t.Parallel()
	for referer, want := range map[string]string{
		"https://tools.test/attache/accounts?a=1": "/attache/accounts?a=1",
		"https://evil.test/attache/accounts":      "/attache/accounts",
		"https://tools.test//evil.test/attache/":  "/attache/",
		"":                                        "/attache/",
		"%":                                       "/attache/",
	} {
		if got := returnPath(&http.Request{Method: http.MethodPost, Header: http.Header{"Referer": {referer}}}); got != want {
			t.Errorf("%q: got %q, want %q", referer, got, want)
		}
	}
}
