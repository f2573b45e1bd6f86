//go:build real

package real

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jwk"
	"github.com/lestrrat-go/jwx/v3/jws"
	"github.com/tidwall/gjson"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/testtool"
)

// People get their tokens as the client app. Even its ID tokens name attache's two clients as an audience.
const keycloakClients = `{"clients": [
  {"clientId": "asks", "secret": "SECRET"},
  {"clientId": "signs", "clientAuthenticatorType": "client-jwt", "serviceAccountsEnabled": true,
   "attributes": {"jwt.credential.certificate": "CERT", "standard.token.exchange.enabled": "true"}},
  {"clientId": "app", "publicClient": true, "directAccessGrantsEnabled": true, "protocolMappers": [
    {"name": "asks", MAPPER "asks"}}, {"name": "signs", MAPPER "signs"}}]}
]}`

const audienceMapper = `"protocol": "openid-connect", "protocolMapper": "oidc-audience-mapper", "config": {
  "access.token.claim": "true", "id.token.claim": "true", "introspection.token.claim": "true", "included.client.audience":`

const keycloakTools = `
tools: {name: who, static: "${principal.claims.preferred_username}"}
mounts:
  - &server
    prefix: own
    egress: {hosts: ["127.0.0.1:*"], allow_private: true}
    tools: {name: user, http: {url: "ISSUER/protocol/openid-connect/userinfo"}}
    credentials:
      client_credentials: &client
        token_url: ISSUER/protocol/openid-connect/token
        client_id: signs
        private_key_jwt: {key: key.pem}
        scopes: openid
  - {<<: *server, prefix: callers, credentials: {token_exchange: *client}}
  - {<<: *server, prefix: wrong, credentials: {client_credentials: {<<: *client, scopes: no-such-scope}}}
`

func TestKeycloaksTokensAndTokenEndpoint(t *testing.T) {
	t.Parallel()
	r, key := newRealm(t), testtool.NewAuthority(t)
	fill := strings.NewReplacer("ISSUER", r.Issuer, "SECRET", keycloakPassword, "MAPPER", audienceMapper, "CERT", base64.StdEncoding.EncodeToString(key.TLS.Certificate[0])).Replace
	for _, client := range gjson.Get(fill(keycloakClients), "clients").Array() {
		r.admin(t, http.MethodPost, "/clients", client.Raw)
	}
	sub := r.addUser(t, "ada")
	tokenURL := r.Issuer + "/protocol/openid-connect/token"
	tokens, bound := passwordGrant(t, harness.Client{}, tokenURL), passwordGrant(t, harness.Client{}.With("DPoP", dpopProof(t, key, tokenURL)), tokenURL)

	g := harness.Setup{Files: harness.Files{
		harness.ToolFile: fill(keycloakTools + `endpoint: {auth: {jwt: {issuer: "ISSUER", audience: asks}}}`), "key.pem": key.KeyPEM,
	}}.Run(t)
	ada := g.As(tokens.Get("access_token").Str)
	onlyTheAccessTokenWorks := func(t *testing.T) {
		g.Await(t, "the access token works", func() bool { return ada.Call(t, "who", "").Text() == "ada" })
		for name, token := range map[string]gjson.Result{"ID": tokens.Get("id_token"), "refresh": tokens.Get("refresh_token"), "DPoP": bound.Get("access_token")} {
			if reply := g.As(token.Str).Call(t, "who", ""); token.Str == "" || reply.Status != http.StatusUnauthorized {
				t.Errorf("the %s token got %s", name, reply)
			}
		}
	}

	t.Run("verified by Envoy", func(t *testing.T) {
		onlyTheAccessTokenWorks(t)
		harness.ExpectContains(t, g.As(tokens.Get("id_token").Str).Call(t, "who", "").String(), "an ID token")
		harness.ExpectContains(t, g.As(bound.Get("access_token").Str).Call(t, "who", "").String(), "DPoP")
	})
	t.Run("private_key_jwt", func(t *testing.T) {
		harness.ExpectContains(t, ada.Call(t, "own_user", "").Text(), `"preferred_username":"service-account-signs"`)
		harness.ExpectContains(t, ada.Call(t, "callers_user", "").Text(), `"preferred_username":"ada"`)
		ada.Call(t, "wrong_user", "").ExpectFailure(t, "invalid_scope")
		g.AwaitLog(t, "no-such-scope")
	})
	t.Run("introspected", func(t *testing.T) {
		const endpoint = `endpoint: {auth: {jwt: {issuer: "ISSUER", audience: asks,
  introspection: {url: "ISSUER/protocol/openid-connect/token/introspect", client_id: asks, client_secret: SECRET, ttl: 100ms}}}}`
		if !g.Reload(t, harness.Files{harness.ToolFile: fill(keycloakTools + endpoint)}) {
			t.Fatal("the reload was refused")
		}
		onlyTheAccessTokenWorks(t)
		r.admin(t, http.MethodPost, "/users/"+sub+"/logout", "")
		g.Await(t, "the revoked token is refused", func() bool { return ada.Call(t, "who", "").Status == http.StatusUnauthorized })
	})
}

func passwordGrant(t *testing.T, client harness.Client, tokenURL string) gjson.Result {
	t.Helper()
	form := url.Values{"grant_type": {"password"}, "client_id": {"app"}, "username": {"ada"}, "password": {keycloakPassword}, "scope": {"openid"}}
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, tokenURL, strings.NewReader(form.Encode()))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	reply := client.Do(t, request)
	if reply.Status != http.StatusOK {
		t.Fatalf("asking Keycloak for tokens: %s", reply)
	}
	return gjson.ParseBytes(reply.Body)
}

func dpopProof(t *testing.T, key *testtool.Certificate, tokenURL string) string {
	t.Helper()
	header := jws.NewHeaders()
	public, err := jwk.PublicKeyOf(key.TLS.PrivateKey)
	if err != nil || header.Set(jws.JWKKey, public) != nil || header.Set(jws.TypeKey, "dpop+jwt") != nil {
		t.Fatalf("the proof's header: %v", err)
	}
	claims := fmt.Appendf(nil, `{"jti":%q,"htm":"POST","htu":%q,"iat":%d}`, rand.Text(), tokenURL, time.Now().Unix())
	proof, err := jws.Sign(claims, jws.WithKey(jwa.ES256(), key.TLS.PrivateKey, jws.WithProtectedHeaders(header)))
	if err != nil {
		t.Fatal(err)
	}
	return string(proof)
}
