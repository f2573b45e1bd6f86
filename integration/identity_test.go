package integration

import (
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/testtool"
)

const (
	identityStaticToken = "ci-token-0123456789abcdef"

	identityTools = `
name: shop
scopes: {"orders:write": Refund orders}
tools:
  - {name: who, static: "${principal.sub} ${principal.scopes}"}
  - {name: tenant, static: "${principal.claims.tenant}"}
  - {name: refund, scope: "orders:write", http: {url: /refund}}
endpoint:
  auth:
    jwt:
      - {issuer: %[1]q, audience: %[3]q, jwks: "%[1]s/jwks.json"}
      - {issuer: %[2]q, audience: %[3]q, jwks: keys.json, scope_claim: roles, subject_claim: email}
    tokens: [{token: %[4]s, sub: ci, scopes: ["orders:write"]}]
`
)

type identityShop struct {
	*harness.Gateway
	backend *harness.Backend
	// The first issuer's keys are at a URL, and the second's in a file.
	issuer, sso *harness.Issuer
}

func TestIdentity(t *testing.T) {
	t.Parallel()
	for _, envoy := range harness.Envoys {
		t.Run(envoy, func(t *testing.T) {
			t.Parallel()
			s := &identityShop{backend: harness.NewBackend(t, harness.JSON(`"refunded"`)), issuer: harness.NewIssuer(t), sso: harness.NewIssuer(t)}
			s.Gateway = harness.Setup{Command: harness.Command{Envoy: envoy}, Files: harness.Files{
				harness.ToolFile: s.backend.Keys() + fmt.Sprintf(identityTools, s.issuer.URL, s.sso.URL, harness.Audience, identityStaticToken),
				"keys.json":      s.sso.JWKS(),
			}}.Run(t)
			t.Run("bad tokens", s.badTokens)
			t.Run("good tokens", s.goodTokens)
			t.Run("scopes", s.scopes)
			t.Run("metadata", s.metadata)
		})
	}
}

func TestASoleIssuerWithLocalKeysHasItsTokensCached(t *testing.T) {
	// The start of this name depends on the version of Envoy.
	cacheHits := regexp.MustCompile(`jwt_cache_hit\{.*\} [1-9]`)
	t.Parallel()
	for _, envoy := range harness.Envoys {
		s := &identityShop{issuer: harness.NewIssuer(t), sso: harness.NewIssuer(t)}
		s.Gateway = harness.Setup{Command: harness.Command{Envoy: envoy}, Files: harness.Files{
			"keys.json": s.issuer.JWKS(),
			harness.ToolFile: fmt.Sprintf(`
name: shop
tools: {name: who, static: "${principal.sub}"}
endpoint: {auth: {jwt: {issuer: %q, audience: %q, jwks: keys.json}, tokens: {token: %s, sub: ci}}}`, s.issuer.URL, harness.Audience, identityStaticToken),
		}}.Run(t)
		ada := s.As(s.issuer.Token(harness.Claims{"sub": "ada"}))
		// Each of Envoy's workers has a cache of its own.
		s.Await(t, "a token is found in the cache", func() bool {
			ada.Call(t, "who", "").ExpectText(t, "ada")
			return cacheHits.MatchString(s.Scrape(t))
		})
		s.As(identityStaticToken).Call(t, "who", "").ExpectText(t, "ci")
		s.badTokens(t)
	}
}

func encodeSegment(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }

func (s *identityShop) badTokens(t *testing.T) {
	good := s.issuer.Token(harness.Claims{"sub": "ada"})
	payload := strings.Split(good, ".")[1]
	inQuery := s.Client
	inQuery.URL += "?access_token=" + good
	clients := map[string]harness.Client{
		"none":             s.Client,
		"no JWT":           s.As("nonsense"),
		"expired":          s.As(s.issuer.Token(harness.Claims{"sub": "ada", "exp": time.Now().Add(-time.Hour).Unix()})),
		"just expired":     s.As(s.issuer.Token(harness.Claims{"sub": "ada", "exp": time.Now().Unix() - 5})),
		"not yet valid":    s.As(s.issuer.Token(harness.Claims{"sub": "ada", "nbf": time.Now().Add(time.Hour).Unix()})),
		"no exp":           s.As(s.issuer.Token(harness.Claims{"sub": "ada", "exp": nil})),
		"no sub":           s.As(s.issuer.Token(nil)),
		"unsigned":         s.As(encodeSegment(`{"alg":"none"}`) + "." + payload + "."),
		"wrong issuer":     s.As(s.issuer.Token(harness.Claims{"sub": "ada", "iss": "https://else.example.com"})),
		"no issuer":        s.As(s.issuer.Token(harness.Claims{"sub": "ada", "iss": nil})),
		"another's key":    s.As(s.sso.Token(harness.Claims{"sub": "ada", "iss": s.issuer.URL})),
		"wrong audience":   s.As(s.issuer.Token(harness.Claims{"sub": "ada", "aud": "https://else.example.com"})),
		"in the query":     inQuery,
		"two in a header":  s.As(identityStaticToken + ",Bearer " + good),
		"claims in header": s.With("X-Jwt-Payload", payload).With("Payload", payload).With("X-Forwarded-Client-Cert", "URI=spiffe://shop/admin"),
	}
	for name, client := range clients {
		reply, want := client.Call(t, "who", ""), http.StatusUnauthorized
		if name == "two in a header" {
			want = http.StatusBadRequest
		}
		if reply.Status != want || !strings.Contains(reply.Header.Get("WWW-Authenticate"), "resource_metadata=") {
			t.Errorf("%s: got %s, %v", name, reply, reply.Header)
		}
	}
	s.ExpectStat(t, float64(len(clients)), "envoy_attache_refusals", "server=shop", "filter=auth")
}

func (s *identityShop) goodTokens(t *testing.T) {
	for want, token := range map[string]string{
		`ada ["a","b"]`:         s.issuer.Token(harness.Claims{"sub": "ada", "scope": "a b", "aud": []string{"other", harness.Audience}}),
		`ada@example.com ["c"]`: s.sso.Token(harness.Claims{"email": "ada@example.com", "roles": []string{"c"}, "scope": "a"}),
		`ci ["orders:write"]`:   identityStaticToken,
	} {
		for _, revision := range harness.Eras {
			s.As(token).In(t, revision).Call(t, "who", "").ExpectText(t, want)
		}
	}
	s.As(s.issuer.Token(harness.Claims{"sub": "ada", "tenant": 9007199254740993})).Call(t, "tenant", "").ExpectText(t, "9007199254740993")
}

func (s *identityShop) scopes(t *testing.T) {
	reader := s.As(s.issuer.Token(harness.Claims{"sub": "ada"}))
	writer := s.As(s.issuer.Token(harness.Claims{"sub": "ada", "scope": "orders:write"}))
	for _, revision := range harness.Eras {
		client := reader.In(t, revision)
		if tools := client.Tools(t); !slices.Equal(tools, []string{"who", "tenant"}) {
			t.Errorf("without the scope, the list is %v", tools)
		}
		reply := client.Call(t, "refund", "")
		if reply.Status != http.StatusForbidden {
			t.Errorf("without the scope: %s", reply)
		}
		harness.ExpectContains(t, reply.Header.Get("WWW-Authenticate"), `error="insufficient_scope"`, `scope="orders:write"`, "resource_metadata=")
		if result, err := writer.Connect(t, revision, nil).CallTool(t.Context(), &sdk.CallToolParams{Name: "refund"}); err != nil || result.IsError {
			t.Errorf("with the scope: %+v, %v", result, err)
		}
	}
	s.ExpectStat(t, 2, "envoy_attache_refusals", "filter=scope")
	s.ExpectStat(t, 2, "envoy_attache_calls", "tool=refund", "outcome=denied")
	received := s.backend.Received()
	if len(received) != 2 || slices.ContainsFunc(received, func(r harness.Received) bool { return r.Header.Get("Authorization") != "" }) {
		t.Errorf("the backend received %v, want two requests without a token", received)
	}
}

// metadata follows the challenge, as a client does to find where to get a token.
func (s *identityShop) metadata(t *testing.T) {
	_, location, _ := strings.Cut(s.Call(t, "who", "").Header.Get("WWW-Authenticate"), `resource_metadata="`)
	location, _, _ = strings.Cut(location, `"`)
	if want := strings.TrimSuffix(s.URL, "/mcp") + "/.well-known/oauth-protected-resource/mcp"; location != want {
		t.Fatalf("the challenge names %s, want %s", location, want)
	}
	for _, location := range []string{location, strings.TrimSuffix(location, "/mcp")} {
		status, document := harness.Get(t, location)
		if status != http.StatusOK || rawjson.Text([]byte(document), "resource") != s.URL {
			t.Errorf("%s: got %d %s", location, status, document)
		}
		harness.ExpectContains(t, document, fmt.Sprintf(`"authorization_servers":[%q,%q]`, s.issuer.URL, s.sso.URL), `"scopes_supported":["orders:write"]`)
	}
}

func TestIdentityOfThePeer(t *testing.T) {
	t.Parallel()
	const peer = "spiffe://cluster.local/agent"
	authority := testtool.NewAuthority(t)
	server, agent, issuer := authority.Issue(t, "127.0.0.1"), authority.Issue(t, peer), harness.NewIssuer(t)
	digest := sha256.Sum256(agent.TLS.Certificate[0])
	plain := issuer.Token(harness.Claims{"sub": "ada"})
	bound := issuer.Token(harness.Claims{"sub": "ada", "cnf": map[string]string{"x5t#S256": base64.RawURLEncoding.EncodeToString(digest[:])}})
	for _, envoy := range harness.Envoys {
		gateway := harness.Setup{Command: harness.Command{Envoy: envoy}, Files: harness.Files{
			"cert.pem": server.CertPEM, "key.pem": server.KeyPEM, "ca.pem": authority.CertPEM,
			harness.ToolFile: `{tools: [{name: who, static: "${principal.peer}"}], endpoint: {tls: {cert: cert.pem, key: key.pem, client_ca: ca.pem}}}`,
		}}.Run(t)
		presenting := func(certificate *testtool.Certificate) harness.Client {
			client := gateway.With("X-Forwarded-Client-Cert", "URI=spiffe://cluster.local/admin")
			client.Transport = &http.Transport{ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{
				RootCAs: authority.Pool(), GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate.TLS, nil },
			}}
			return client
		}
		presenting(agent).Call(t, "who", "").ExpectText(t, peer)
		stranger := presenting(testtool.NewAuthority(t).Issue(t, "spiffe://cluster.local/admin"))
		if reply, err := stranger.Try(stranger.NewRequest(t.Context(), "1", "tools/list", "")); err == nil {
			t.Errorf("Envoy %s: a certificate from another authority got %s", envoy, reply)
		}

		file := strings.Replace(contentOf(t, filepath.Join(gateway.Dir, harness.ToolFile)), "endpoint: {", "endpoint: {auth: "+issuer.Auth()+", ", 1)
		if !gateway.Reload(t, harness.Files{harness.ToolFile: file}) {
			t.Fatal("the reload was refused")
		}
		other := func(token string) harness.Reply {
			return presenting(authority.Issue(t, peer)).As(token).Call(t, "who", "")
		}
		gateway.Await(t, "a token that is not bound is taken", func() bool { return other(plain).Status == http.StatusOK })
		presenting(agent).As(bound).Call(t, "who", "").ExpectText(t, peer)
		harness.ExpectContains(t, other(bound).Header.Get("WWW-Authenticate"), "bound to a client certificate")
	}
}
