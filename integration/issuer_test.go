package integration

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/testtool"
)

// privateIssuer publishes its metadata and its keys on two hosts, both under a private authority.
type privateIssuer struct {
	*harness.Issuer
	down atomic.Bool
	// fetches counts the requests for its keys.
	fetches atomic.Int64
	ca      *testtool.Certificate
}

func newPrivateIssuer(t *testing.T) *privateIssuer {
	t.Helper()
	i := &privateIssuer{Issuer: harness.NewIssuer(t), ca: testtool.NewAuthority(t)}
	serve := func(path string, document func() string) string {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if text := document(); i.down.Load() || r.URL.Path != path {
				w.WriteHeader(http.StatusBadGateway)
			} else {
				fmt.Fprint(w, text)
			}
		}))
		server.TLS = &tls.Config{Certificates: []tls.Certificate{i.ca.Issue(t, "127.0.0.1").TLS}}
		server.StartTLS()
		t.Cleanup(server.Close)
		return server.URL
	}
	keys := serve("/certs", func() string { i.fetches.Add(1); return i.JWKS() })
	i.URL = serve("/acme/.well-known/openid-configuration", func() string {
		return fmt.Sprintf(`{"issuer": %q, "jwks_uri": "%s/certs"}`, i.URL, keys)
	}) + "/acme"
	return i
}

func (i *privateIssuer) files(answer, more string) harness.Files {
	return harness.Files{"ca.pem": i.ca.CertPEM, harness.ToolFile: fmt.Sprintf(`
tools: {name: hi, static: %s}
endpoint: {auth: {tokens: {token: a-static-token, sub: ci}, jwt: {issuer: %q, audience: %q, %s}}}`, answer, i.URL, harness.Audience, more)}
}

func expectTryAgainLater(t *testing.T, reply harness.Reply) {
	t.Helper()
	if reply.Status != http.StatusServiceUnavailable || reply.Header.Get("Retry-After") == "" || reply.Header.Get("WWW-Authenticate") != "" {
		t.Errorf("want 503 with Retry-After and no challenge, got %v with %v", reply, reply.Header)
	}
}

func TestKeysAreDiscoveredAndAnOutageIsNotTheCallersFault(t *testing.T) {
	t.Parallel()
	for _, version := range harness.Envoys {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			issuer := newPrivateIssuer(t)
			issuer.down.Store(true)
			g := harness.Setup{Command: harness.Command{Envoy: version, Args: []string{"--jwks-refresh", "1s"}}, Files: issuer.files("hello", "ca: ca.pem")}.Run(t)
			part, ana := "issuer "+issuer.URL, g.As(issuer.Token(harness.Claims{"sub": "ana"}))
			expectTryAgainLater(t, ana.Call(t, "hi", ""))
			g.AwaitHealth(t, part, health.Failing, "HTTP 502")
			g.Await(t, "Envoy counts the error", func() bool { return g.Stat(t, "envoy_attache_health_errors", "kind=issuer") > 0 })
			g.As("a-static-token").Call(t, "hi", "").ExpectText(t, "hello")
			for _, token := range []string{"", "no.such.token", issuer.Token(harness.Claims{"sub": "ana", "exp": 1}), issuer.Token(harness.Claims{"sub": "ana", "iss": "other"})} {
				if reply := g.As(token).Call(t, "hi", ""); reply.Status != http.StatusUnauthorized {
					t.Errorf("a token that no key could mend got %v", reply)
				}
			}

			issuer.down.Store(false)
			g.AwaitHealth(t, part, health.OK)
			ana.Call(t, "hi", "").ExpectText(t, "hello")
			stranger := g.As(harness.NewIssuer(t).Token(harness.Claims{"sub": "eve", "iss": issuer.URL}))
			if reply := stranger.Call(t, "hi", ""); reply.Status != http.StatusUnauthorized {
				t.Errorf("a token under another key got %v", reply)
			}
			awaitFetches := func() {
				before := issuer.fetches.Load()
				g.Await(t, "the keys are asked for again", func() bool { return issuer.fetches.Load() > before+4 })
			}
			awaitFetches()

			issuer.down.Store(true)
			g.AwaitHealth(t, part, health.Failing)
			awaitFetches()
			g.Reload(t, issuer.files("again", "ca: ca.pem"))
			ana.Call(t, "hi", "").ExpectText(t, "again")
			expectTryAgainLater(t, stranger.Call(t, "hi", "")) // its key may be one that the issuer has added since
			if denied := g.Stat(t, "envoy_attache_egress", "verdict=denied"); denied > 0 {
				t.Errorf("%v requests were denied", denied)
			}
		})
	}
}

func TestKeysUnderAnUnknownAuthorityAreNotFetched(t *testing.T) {
	t.Parallel()
	issuer := newPrivateIssuer(t)
	g := harness.Setup{Files: issuer.files("hello", fmt.Sprintf("jwks: %q", issuer.URL))}.Run(t)
	expectTryAgainLater(t, g.As(issuer.Token(harness.Claims{"sub": "ana"})).Call(t, "hi", ""))
	g.AwaitHealth(t, "issuer "+issuer.URL, health.Failing, "TLS with")
}

func TestAPrintedConfigurationHasTheDiscoveredKeysAndShowsARefusedReload(t *testing.T) {
	t.Parallel()
	s, issuer, status := newEnvoySetup(t), newPrivateIssuer(t), testtool.FreeAddress(t)
	files := issuer.files("hello", "ca: ca.pem")
	files.WriteTo(t, s.dir)
	harness.StartEnvoy(t, harness.NewestEnvoy, s.print(t, "--listen", s.listen, "--admin", s.admin), s.listen)
	serve := harness.Command{Dir: s.dir, Args: slices.Concat([]string{"serve", harness.ToolFile, "--status", status}, s.hops)}.Start(t)
	serve.AwaitLog(t, "serving ext_proc")
	g := harness.Gateway{Process: serve, Dir: s.dir, Status: "http://" + status, Admin: "http://" + s.admin, Client: harness.Client{URL: "http://" + s.listen + "/mcp"}}
	g.AwaitHealth(t, "issuer "+issuer.URL, health.OK)
	g.Await(t, "Envoy reaches the processor", func() bool {
		return g.As(issuer.Token(harness.Claims{"sub": "ana"})).Call(t, "hi", "").Text() == "hello"
	})

	issuer.down.Store(true)
	harness.ExpectContains(t, harness.Attache(t, s.dir, "envoy", harness.ToolFile).Stderr, "could not be discovered", "give it as jwks")
	if out := harness.Attache(t, s.dir, "envoy", harness.ToolFile, "--for", "istio"); out.Status != 0 || strings.Contains(out.Stdout, "jwksUri") {
		t.Errorf("Istio discovers the keys itself, but: %+v", out)
	}

	g.Reload(t, harness.Files{harness.ToolFile: harness.NewBackend(t, harness.JSON("1")).Keys() + "tools: {name: get, http: {url: /}}"})
	g.AwaitHealth(t, "reload tools.yaml", health.Failing, "the egress rules are not in Envoy's configuration")
	g.ExpectStat(t, 1, "envoy_attache_health_failing", "kind=reload")
}
