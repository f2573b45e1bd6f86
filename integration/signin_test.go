package integration

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/tidwall/gjson"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/testtool"
)

// signInRig is a gateway in front of a mock provider.
type signInRig struct {
	*harness.Gateway
	provider *harness.Provider
	client   harness.OAuthClient
	// issuer is trusted under jwt, beside sign_in.
	issuer *harness.Issuer
	// documents is the URL of a server of clients' metadata documents, and fetches counts its requests.
	documents string
	fetches   atomic.Int64
	caFile    string
}

func newSignInRig(t *testing.T) *signInRig {
	r, ca := &signInRig{provider: harness.NewProvider(t), issuer: harness.NewIssuer(t)}, testtool.NewAuthority(t)
	server := httptest.NewUnstartedServer(http.HandlerFunc(r.serveDocument))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Issue(t, "documents.example.com").TLS}}
	server.StartTLS()
	t.Cleanup(server.Close)
	r.documents, r.caFile = server.URL, filepath.Join(harness.Files{"ca.pem": ca.CertPEM}.Write(t), "ca.pem")
	return r
}

const documentHost = "https://documents.example.com"

func (r *signInRig) serveDocument(w http.ResponseWriter, request *http.Request) {
	r.fetches.Add(1)
	id, padding := documentHost+request.URL.Path, ""
	switch request.URL.Path {
	case "/moved.json":
		http.Redirect(w, request, "/client.json", http.StatusFound)
		return
	case "/other.json":
		id = documentHost + "/client.json"
	case "/huge.json":
		padding = strings.Repeat(" ", 20_000)
	}
	fmt.Fprintf(w, `{%s"client_id":%q,"client_name":"Published","redirect_uris":[%q]}`, padding, id, harness.RedirectURI)
}

// file is a tool file whose sign_in has further keys.
func (r *signInRig) file(t *testing.T, state string, keys ...string) string {
	keys = append(keys, "claims: [email, groups]", `grants: [{scopes: "orders:read"}, {principals: {groups: finance}, scopes: "orders:write"}, {principals: {sub: boss}, scopes: boss}]`)
	return harness.NewBackend(t, harness.JSON(`{}`)).Keys() + fmt.Sprintf(`
name: shop
scopes: {"orders:read": Read orders, "orders:write": Change orders}
tools:
  - {name: who, http: {url: /}, response: {template: "${principal.sub}"}}
  - {name: email, http: {url: /}, response: {template: "${principal.claims.email}"}}
  - {name: refund, scope: "orders:write", http: {url: /}}
endpoint:
  public_url: %s
  state: %s
  audit: {file: audit.jsonl}
  toolsets: {support: {only: who}}
  auth:
    sign_in: %s
    jwt: {issuer: %q, audience: %q, jwks: %s}
    tokens: {token: a-static-token, sub: robot}
`, harness.OwnURL, state, r.provider.SignIn(keys...), r.issuer.URL, harness.Audience, r.issuer.JWKS())
}

const stateInMemory = "{key: " + harness.StateKey + "}"

func (r *signInRig) audit(t *testing.T) string {
	t.Helper()
	return contentOf(t, filepath.Join(r.Dir, "audit.jsonl"))
}

func (r *signInRig) expectAudited(t *testing.T, reason string) {
	t.Helper()
	r.Await(t, "the audit log has the refusal "+reason, func() bool {
		return slices.ContainsFunc(strings.Split(r.audit(t), "\n"), func(record string) bool {
			return gjson.Get(record, "verdict").Str == "deny" && strings.Contains(gjson.Get(record, "reason").Str, reason)
		})
	})
}

// expectPageRefuses wants an error page that leads nowhere, and its audit record.
func (r *signInRig) expectPageRefuses(t *testing.T, page harness.Page, reason string) {
	t.Helper()
	if page.Status/100 != 4 || page.Header.Get("Location") != "" || !strings.Contains(page.Text(), reason) {
		t.Fatalf("want a refusal with %q, got HTTP %d %s: %s", reason, page.Status, page.Location(), page.Text())
	}
	r.expectAudited(t, reason)
}

// expectRefuses wants an OAuth error, and its audit record.
func (r *signInRig) expectRefuses(t *testing.T, reply harness.Reply, code, reason string) {
	t.Helper()
	if reply.Status/100 != 4 || reply.Field("error") != code || !strings.Contains(reply.Field("error_description"), reason) {
		t.Fatalf("want %s with %q, got %s", code, reason, reply)
	}
	r.expectAudited(t, reason)
}

// expectEnded wants neither of a sign-in's tokens to work.
func (r *signInRig) expectEnded(t *testing.T, tokens harness.Reply) {
	t.Helper()
	r.expectRefuses(t, r.client.Refresh(t, tokens, nil), "invalid_grant", "was revoked")
	harness.ExpectContains(t, r.As(tokens.Field("access_token")).Call(t, "who", "{}").Header.Get("WWW-Authenticate"), "invalid_token", "revoked")
}

func expectStatus(t *testing.T, reply harness.Reply, want int) harness.Reply {
	t.Helper()
	if reply.Status != want {
		t.Fatalf("want HTTP %d, got %s", want, reply)
	}
	return reply
}

func tokenClaims(tokens harness.Reply) gjson.Result {
	payload, _ := base64.RawURLEncoding.DecodeString(strings.Split(tokens.Field("access_token")+".", ".")[1])
	return gjson.ParseBytes(payload)
}

// answerOfProvider allows the client, and returns the URL to which the provider sends the browser back.
func (r *signInRig) answerOfProvider(browser *harness.Browser) *url.URL {
	browser.StopAt = "/oauth/callback?"
	return browser.Press(browser.Get(r.client.AuthorizeURL(nil)), "Allow", nil).Location()
}

func withParameter(address *url.URL, name string, values ...string) string {
	changed, query := *address, address.Query()
	query[name] = values
	changed.RawQuery = query.Encode()
	return changed.String()
}

func TestSignIn(t *testing.T) {
	t.Parallel()
	r := newSignInRig(t)
	egress := fmt.Sprintf(`egress: {hosts: documents.example.com, allow_private: true, tls: {ca: %q}, connect_to: {"documents.example.com:443": %q}}`,
		r.caFile, strings.TrimPrefix(r.documents, "https://"))
	r.Gateway = harness.RunPublic(t, r.file(t, stateInMemory, egress))
	r.client = r.Register(t, "Editor")
	t.Run("the first refusals are counted", r.stats)
	// The numbers are the sections of RFC 9700.
	for name, test := range map[string]func(*testing.T){
		"discovery": r.discovery, "claims and scopes": r.claimsAndScopes, "refresh": r.refresh, "revocation": r.revocation,
		"metadata documents": r.metadataDocuments, "client secrets": r.clientSecrets, "pages": r.pages, "floods": r.floods,
		"2.1, 2.4, 4.6 and 4.8 weaker flows": r.weakerFlows,
		"4.1 redirect URIs":                  r.redirectURIs,
		"4.2, 4.3, 4.12 and 4.16 leaks":      r.leaks,
		"4.4 and 4.7 mix-up and CSRF":        r.forgedAnswers,
		"4.5 code injection":                 r.codeInjection,
		"4.5.3.2 ID tokens":                  r.idTokens,
		"4.9 and 4.10 misplaced tokens":      r.misplacedTokens,
		"4.11 open redirection":              r.openRedirection,
		"4.15 and the confused deputy":       r.strangersClients,
		"2.6 and 4.17 other origins":         r.otherOrigins,
		"4.13 forwarded headers":             r.forwardedHeaders,
		"4.14 refresh tokens":                r.refreshTokens,
	} {
		t.Run(name, test)
	}
	t.Run("a new key", r.newKey)
	for _, secret := range []string{harness.ProviderClientSecret, harness.StateKey, harness.Verifier, "refresh-", "access-of-", "eyJhbGci"} {
		if strings.Contains(r.Logs()+r.audit(t), secret) {
			t.Errorf("%q is in a log", secret)
		}
	}
}

func (r *signInRig) stats(t *testing.T) {
	browser := harness.NewBrowser(t, "ana")
	r.client.Redeem(t, r.client.Code(t, browser, nil), url.Values{"code_verifier": nil})
	browser.Post(r.Origin()+"/attache/sign-out", nil)
	for _, filter := range []string{"sign_in", "csrf"} {
		r.ExpectStat(t, 1, "envoy_attache_refusals", "server=shop", "filter="+filter)
	}
}

func (r *signInRig) discovery(t *testing.T) {
	harness.ExpectContains(t, expectStatus(t, r.Call(t, "who", "{}"), http.StatusUnauthorized).Header.Get("WWW-Authenticate"), "resource_metadata")
	_, resource := harness.Get(t, r.Origin()+"/.well-known/oauth-protected-resource/mcp")
	harness.ExpectContains(t, resource, `"scopes_supported":["orders:read","orders:write","boss"]`)
	issuer := gjson.Get(resource, "authorization_servers.0").Str
	_, metadata := harness.Get(t, issuer+"/.well-known/oauth-authorization-server")
	harness.ExpectContains(t, metadata, `"issuer":"`+r.Origin()+`"`, `"code_challenge_methods_supported":["S256"]`,
		`"client_id_metadata_document_supported":true`, `"authorization_response_iss_parameter_supported":true`)
	_, keys := harness.Get(t, gjson.Get(metadata, "jwks_uri").Str)
	if gjson.Get(keys, "keys.0.kty").Str != "EC" || gjson.Get(keys, "keys.0.d").Exists() {
		t.Errorf("the keys are %s", keys)
	}
	r.As("a-static-token").Call(t, "who", "{}").ExpectText(t, "robot")
	r.As(r.issuer.Token(harness.Claims{"sub": "service"})).Call(t, "who", "{}").ExpectText(t, "service")
	r.AwaitHealth(t, "issuer "+r.provider.URL, health.OK)
}

func (r *signInRig) claimsAndScopes(t *testing.T) {
	finance := harness.Claims{"groups": []string{"finance"}, "email": "a@example.com", "salary": 7}
	for i, c := range []struct {
		user        harness.User
		asked, want string
	}{
		{harness.User{Claims: finance}, "", "orders:read orders:write"},
		{harness.User{UserInfo: finance}, "openid offline_access", "orders:read orders:write"},
		{harness.User{Claims: finance}, "orders:read admin", "orders:read"},
		{harness.User{Claims: harness.Claims{"email": "a@example.com", "scope": "orders:write"}}, "orders:read orders:write", "orders:read"},
	} {
		sub := fmt.Sprint("claims-", i)
		r.provider.Set(sub, c.user)
		tokens := r.client.Tokens(t, harness.NewBrowser(t, sub), url.Values{"scope": {c.asked}})
		if claims := tokenClaims(tokens); tokens.Field("scope") != c.want || claims.Get("scope").Str != c.want || claims.Get("salary").Exists() {
			t.Errorf("asking for %q gave %s", c.asked, claims)
		}
		user := r.As(tokens.Field("access_token"))
		user.Call(t, "email", "{}").ExpectText(t, "a@example.com")
		if reply := user.Call(t, "refund", "{}"); (reply.Status == http.StatusOK) != strings.Contains(c.want, "write") {
			t.Errorf("with %q: %s", c.want, reply)
		}
		// A refresh cannot widen what the user allowed.
		if again := r.client.Refresh(t, tokens, url.Values{"scope": {"orders:read orders:write"}}); again.Field("scope") != c.want {
			t.Errorf("with %q, a refresh gave %s", c.want, again)
		}
	}
}

func (r *signInRig) refresh(t *testing.T) {
	r.provider.Set("leaver", harness.User{Claims: harness.Claims{"groups": "finance"}})
	tokens := r.client.Tokens(t, harness.NewBrowser(t, "leaver"), nil)
	r.provider.Set("leaver", harness.User{Outage: true})
	expectStatus(t, r.client.Refresh(t, tokens, nil), http.StatusServiceUnavailable)
	r.provider.Set("leaver", harness.User{})
	tokens = r.client.Refresh(t, tokens, nil)
	if tokens.Field("scope") != "orders:read" {
		t.Errorf("after an outage, and out of the group: %s", tokens)
	}
	r.provider.Set("leaver", harness.User{Disabled: true})
	r.expectRefuses(t, r.client.Refresh(t, tokens, nil), "invalid_grant", "the identity provider refused")
	browser := harness.NewBrowser(t, "leaver")
	if answer := browser.Press(browser.Get(r.client.AuthorizeURL(nil)), "Allow", nil).Location().Query(); answer.Get("error") != "access_denied" || answer.Has("code") {
		t.Errorf("the client of a disabled user was told %v", answer)
	}

	r.provider.Set("brief", harness.User{NoRefreshToken: true})
	if tokens := r.client.Tokens(t, harness.NewBrowser(t, "brief"), nil); tokens.Field("refresh_token") != "" {
		t.Error("a refresh token was issued, though the provider cannot be asked again")
	}
}

func (r *signInRig) revocation(t *testing.T) {
	revoke := func(token, client string) harness.Reply {
		return r.PostOAuth(t, "revoke", url.Values{"token": {token}, "client_id": {client}}.Encode())
	}
	for _, kind := range []string{"refresh_token", "access_token"} {
		tokens := r.client.Tokens(t, harness.NewBrowser(t, "ana"), nil)
		r.expectRefuses(t, revoke(tokens.Field(kind), "another"), "invalid_grant", "another client_id")
		r.As(tokens.Field("access_token")).Call(t, "who", "{}").ExpectText(t, "ana")
		expectStatus(t, revoke(tokens.Field(kind), r.client.ID), http.StatusOK)
		r.expectEnded(t, tokens)
	}
	// On the accounts page, only the client's own user can end it.
	owner, other := harness.NewBrowser(t, "owner"), harness.NewBrowser(t, "other")
	tokens, page := r.client.Tokens(t, owner, nil), r.Origin()+"/attache/accounts"
	r.client.Tokens(t, other, nil)
	other.Press(other.Get(page), "Disconnect", url.Values{"client": {tokenClaims(tokens).Get("sid").Str}})
	r.As(tokens.Field("access_token")).Call(t, "who", "{}").ExpectText(t, "owner")
	owner.Press(owner.Get(page), "Disconnect", nil)
	r.expectEnded(t, tokens)
	expectStatus(t, revoke("unknown", r.client.ID), http.StatusOK)
}

func (r *signInRig) metadataDocuments(t *testing.T) {
	browser, published := harness.NewBrowser(t, "ana"), harness.OAuthClient{Client: r.Client, ID: documentHost + "/client.json"}
	harness.ExpectContains(t, browser.Get(published.AuthorizeURL(nil)).Text(), "Published by documents.example.com")
	tokens := published.Refresh(t, published.Tokens(t, browser, nil), nil)
	if got := tokenClaims(tokens).Get("client_id").Str; got != published.ID || r.fetches.Load() != 1 {
		t.Errorf("after %d fetches, the token is for %q", r.fetches.Load(), got)
	}
	r.expectPageRefuses(t, browser.Get(published.AuthorizeURL(url.Values{"redirect_uri": {"https://evil.example.com/"}})), "redirect_uri")
	for id, reason := range map[string]string{
		documentHost + "/other.json":               "its own URL as its client_id",
		documentHost + "/moved.json":               "no redirect is followed",
		documentHost + "/huge.json":                "up to 16KiB",
		documentHost + "/a/../client.json":         "dot segment",
		documentHost:                               "with a path",
		"http://documents.example.com/client.json": "an https URL",
	} {
		r.expectPageRefuses(t, browser.Get(published.AuthorizeURL(url.Values{"client_id": {id}})), reason)
	}
}

func (r *signInRig) clientSecrets(t *testing.T) {
	registered := r.PostOAuth(t, "register", `{"redirect_uris":["`+harness.RedirectURI+`"],"token_endpoint_auth_method":"client_secret_post"}`)
	client, secret := harness.OAuthClient{Client: r.Client, ID: registered.Field("client_id")}, registered.Field("client_secret")
	code := client.Code(t, harness.NewBrowser(t, "ana"), nil)
	r.expectRefuses(t, client.Redeem(t, code, nil), "invalid_client", "client_secret is missing or wrong")
	tokens := expectStatus(t, client.Redeem(t, code, url.Values{"client_secret": {secret}}), http.StatusOK)
	client.Client = client.With("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(client.ID+":"+secret)))
	expectStatus(t, client.Refresh(t, tokens, url.Values{"client_id": nil}), http.StatusOK)

	r.expectRefuses(t, r.client.Refresh(t, harness.Reply{}, url.Values{"client_id": {"forgotten"}}), "invalid_client", "Register again")
}

func (r *signInRig) pages(t *testing.T) {
	r.provider.Set("reader", harness.User{Claims: harness.Claims{"email": "<b>@example.com"}})
	browser, address := harness.NewBrowser(t, "reader"), r.Origin()+"/attache/?tab=2"
	home := browser.Get(address)
	if home.URL.String() != address || !strings.Contains(home.HTML, "&lt;b&gt;@example.com") {
		t.Fatalf("sign-in led to %s: %s", home.URL, home.HTML)
	}
	browser.StopAt = r.provider.URL
	if page := browser.Get(address); page.Status != http.StatusOK {
		t.Errorf("the session was not kept: HTTP %d", page.Status)
	}
	harness.ExpectContains(t, browser.Press(home, "Sign out", nil).Text(), "Signed out")
	if page := browser.Get(address); page.Status != http.StatusSeeOther {
		t.Errorf("after signing out: HTTP %d", page.Status)
	}
	if page := browser.Get(r.Origin() + "/attache/nothing"); page.Status != http.StatusNotFound {
		t.Errorf("a page that does not exist: HTTP %d", page.Status)
	}
}

func (r *signInRig) floods(t *testing.T) {
	tokens := r.client.Tokens(t, harness.NewBrowser(t, "bystander"), nil)
	stranger := harness.NewBrowser(t, "stranger")
	first := r.answerOfProvider(stranger)
	for range 30 {
		r.Register(t, "Flood")
		r.answerOfProvider(stranger)
	}
	r.expectPageRefuses(t, stranger.Get(first.String()), "This sign-in has ended")

	greedy := harness.NewBrowser(t, "greedy")
	oldest := r.client.Tokens(t, greedy, nil)
	for range 100 {
		r.client.Tokens(t, greedy, nil)
	}
	r.expectRefuses(t, r.client.Refresh(t, oldest, nil), "invalid_grant", "was revoked")
	expectStatus(t, r.client.Refresh(t, tokens, nil), http.StatusOK)
	r.expectRefuses(t, r.PostOAuth(t, "register", `{"redirect_uris":["https://a.example.com/`+strings.Repeat("x", 2000)+`"]}`), "invalid_redirect_uri", "bytes in all")
	expectStatus(t, r.PostOAuth(t, "register", `{"client_name":"`+strings.Repeat("x", 100_000)+`"}`), http.StatusRequestEntityTooLarge)
}

func (r *signInRig) weakerFlows(t *testing.T) {
	for _, c := range []struct {
		changes url.Values
		reason  string
	}{
		{url.Values{"code_challenge": nil, "code_challenge_method": nil}, "must use PKCE"},
		{url.Values{"code_challenge_method": {"plain"}}, "must use PKCE"},
		{url.Values{"code_challenge_method": nil}, "must use PKCE"},
		{url.Values{"response_type": {"token"}}, "response_type=code"},
		{url.Values{"response_type": {"code token"}}, "response_type=code"},
		{url.Values{"redirect_uri": {harness.RedirectURI, "https://evil.example.com/"}}, "given twice"},
		{url.Values{"state": {strings.Repeat("x", 4000)}}, "too long"},
		{url.Values{"client_id": {r.client.ID[1:]}}, "not registered here"},
	} {
		r.expectPageRefuses(t, harness.NewBrowser(t, "ana").Get(r.client.AuthorizeURL(c.changes)), c.reason)
	}
	for _, grant := range []string{"password", "client_credentials"} {
		r.expectRefuses(t, r.client.Redeem(t, "", url.Values{"grant_type": {grant}}), "unsupported_grant_type", "grant_type must be")
	}
	// The longest state that is promised must fit a browser's cookie.
	browser := harness.NewBrowser(t, "ana")
	browser.StopAt = r.provider.URL
	allowed := browser.Press(browser.Get(r.client.AuthorizeURL(url.Values{"state": {strings.Repeat("x", 2200)}})), "Allow", nil)
	if cookie, _, _ := strings.Cut(allowed.Header.Get("Set-Cookie"), ";"); len(cookie) < 2200 || len(cookie) > 4096 {
		t.Errorf("the cookie has %d bytes", len(cookie))
	}
}

func (r *signInRig) redirectURIs(t *testing.T) {
	register := func(uri string) harness.Reply {
		return r.PostOAuth(t, "register", fmt.Sprintf(`{"redirect_uris":[%q]}`, uri))
	}
	for _, uri := range []string{
		"http://client.example.com/", "http://localhost.example.com/", "javascript://x/%0aalert(1)", "JavaScript:alert(1)", "data:text/html,x", "file:///etc/passwd",
		"https://*.example.com/", "https://good.example.com@evil.example.com/", "https://client.example.com/#x", "/callback", "https:///x", "https://ехample.com/",
	} {
		r.expectRefuses(t, register(uri), "invalid_redirect_uri", "A redirect URI must")
	}
	for _, c := range []struct {
		registered, asked string
		allowed           bool
	}{
		{harness.RedirectURI, harness.RedirectURI + "/../x", false},
		{harness.RedirectURI, harness.RedirectURI + "?next=x", false},
		{harness.RedirectURI, "https://client.example.com.evil.example.com/callback", false},
		{harness.RedirectURI, "https://client.example.com:8443/callback", false},
		{"http://localhost:1/callback", "http://localhost:2/other", false},
		{"http://localhost/callback", "http://[::1]/callback", false},
		{"http://localhost/callback", "http://localhost:50123/callback", true},
		{"http://[::1]:1/callback", "http://[::1]:2/callback", true},
		{"editor://mcp/callback?window=1", "editor://mcp/callback?window=1", true},
		{"com.example.app:/callback", "com.example.app:/callback", true},
	} {
		browser := harness.NewBrowser(t, "ana")
		page := browser.Get(r.client.AuthorizeURL(url.Values{"client_id": {register(c.registered).Field("client_id")}, "redirect_uri": {c.asked}}))
		if !c.allowed {
			r.expectPageRefuses(t, page, "redirect_uri is not one that it has registered")
			continue
		}
		harness.ExpectContains(t, page.Text(), c.asked, "a program on your own device")
		if to := browser.Press(page, "Allow", nil).Location(); !strings.HasPrefix(to.String(), c.asked) || !to.Query().Has("code") {
			t.Errorf("%s led to %s", c.asked, to)
		}
	}
}

func (r *signInRig) leaks(t *testing.T) {
	browser := harness.NewBrowser(t, "ana")
	consent := browser.Get(r.client.AuthorizeURL(nil))
	harness.ExpectContains(t, fmt.Sprint(consent.Header), "frame-ancestors 'none'", "default-src 'none'", "X-Frame-Options:[DENY]",
		"Referrer-Policy:[same-origin]", "Cache-Control:[no-store]", "HttpOnly; SameSite=Lax")
	browser.StopAt = r.provider.URL
	toProvider := browser.Press(consent, "Allow", nil)
	if toProvider.Status != http.StatusSeeOther || toProvider.Location().Query().Get("state") == "the state" {
		t.Errorf("consent led with HTTP %d to %s", toProvider.Status, toProvider.Location())
	}
	browser.StopAt = ""
	answer := browser.Get(toProvider.Location().String()).Location().Query()
	if len(answer) != 3 || answer.Get("state") != "the state" || answer.Get("iss") != r.Origin() {
		t.Errorf("the client was told %v", answer)
	}
	tokens := r.client.Redeem(t, answer.Get("code"), nil)
	if tokens.Header.Get("Cache-Control") != "no-store" || strings.Contains(string(tokens.Body)+tokenClaims(tokens).Raw, "access-of-") {
		t.Errorf("the tokens came as %v %s", tokens.Header, tokens)
	}
	inURL := harness.Client{URL: r.URL + "?access_token=" + tokens.Field("access_token")}
	expectStatus(t, inURL.Call(t, "who", "{}"), http.StatusUnauthorized)
}

func (r *signInRig) forgedAnswers(t *testing.T) {
	attacker, victim := harness.NewBrowser(t, "mallory"), harness.NewBrowser(t, "ana")
	r.expectPageRefuses(t, victim.Get(r.answerOfProvider(attacker).String()), "belongs to another browser")
	r.expectPageRefuses(t, victim.Get(withParameter(r.answerOfProvider(victim), "state", "wrong")), "belongs to another browser")
	r.expectPageRefuses(t, victim.Get(withParameter(r.answerOfProvider(victim), "iss", r.issuer.URL)), "another issuer")
	r.expectPageRefuses(t, victim.Get(withParameter(r.answerOfProvider(victim), "iss")), "another issuer")
	r.expectPageRefuses(t, victim.Get(withParameter(r.answerOfProvider(victim), "iss", r.issuer.URL)+"&error=access_denied"), "another issuer")
	answer := r.answerOfProvider(victim).String()
	victim.Get(answer)
	r.expectPageRefuses(t, victim.Get(answer), "This sign-in has ended")

	action, attackersForm := attacker.Get(r.client.AuthorizeURL(nil)).Form(t, "Allow")
	r.expectPageRefuses(t, victim.Post(action, attackersForm), "This form is too old")
	r.expectPageRefuses(t, harness.NewBrowser(t, "ana").Post(action, attackersForm), "This form is too old")
	for name, value := range map[string]string{"Origin": "https://evil.example.com", "Sec-Fetch-Site": "same-site"} {
		attacker.Header = http.Header{name: {value}}
		r.expectPageRefuses(t, attacker.Post(action, attackersForm), "sent from another site")
	}
}

func (r *signInRig) codeInjection(t *testing.T) {
	attacker, victim := harness.NewBrowser(t, "mallory"), harness.NewBrowser(t, "ana")
	stolen := r.answerOfProvider(victim).Query().Get("code")
	r.expectPageRefuses(t, attacker.Get(withParameter(r.answerOfProvider(attacker), "code", stolen)), "the identity provider refused")

	code := r.client.Code(t, harness.NewBrowser(t, "ana"), nil)
	for _, c := range []struct {
		changes url.Values
		reason  string
	}{
		{url.Values{"code_verifier": {strings.Repeat("x", 43)}}, "code_verifier does not match"},
		{url.Values{"code_verifier": nil}, "code_verifier does not match"},
		{url.Values{"redirect_uri": {harness.RedirectURI + "2"}}, "redirect_uri is not the one"},
		{url.Values{"client_id": {r.Register(t, "Editor").ID}}, "another client_id"},
		{url.Values{"grant_type": {"refresh_token"}, "refresh_token": {code}}, "is unknown"},
	} {
		r.expectRefuses(t, r.client.Redeem(t, code, c.changes), "invalid_grant", c.reason)
	}
	tokens := expectStatus(t, r.client.Redeem(t, code, nil), http.StatusOK)
	r.expectRefuses(t, r.client.Redeem(t, code, nil), "invalid_grant", "code was already used")
	r.expectEnded(t, tokens)
}

func (r *signInRig) idTokens(t *testing.T) {
	for _, c := range []struct {
		user   harness.User
		reason string
	}{
		{harness.User{Claims: harness.Claims{"nonce": "another"}}, "nonce is not that of this sign-in"},
		{harness.User{Claims: harness.Claims{"nonce": nil}}, "nonce is not that of this sign-in"},
		{harness.User{Claims: harness.Claims{"aud": "another"}}, "expected audience"},
		{harness.User{Claims: harness.Claims{"aud": []string{harness.ProviderClientID, "another"}, "azp": "another"}}, "issued to another client"},
		{harness.User{Claims: harness.Claims{"iss": r.issuer.URL}}, "issued by a different provider"},
		{harness.User{Claims: harness.Claims{"exp": 1}}, "token is expired"},
		{harness.User{Signer: r.issuer}, "failed to verify signature"},
		{harness.User{UserInfo: harness.Claims{"sub": "ana"}}, "answered for another user"},
	} {
		r.provider.Set("odd", c.user)
		browser := harness.NewBrowser(t, "odd")
		r.expectPageRefuses(t, browser.Get(r.answerOfProvider(browser).String()), c.reason)
	}
	tokens := r.client.Tokens(t, harness.NewBrowser(t, "changeling"), nil)
	r.provider.Set("changeling", harness.User{Claims: harness.Claims{"sub": "ana"}})
	r.expectRefuses(t, r.client.Refresh(t, tokens, nil), "invalid_grant", "answered for another user")
}

func (r *signInRig) misplacedTokens(t *testing.T) {
	browser := harness.NewBrowser(t, "ana")
	for _, resource := range []string{"https://evil.example.com/mcp", r.URL + "x", r.URL + "/unknown", r.URL + "/../other", r.Origin()} {
		r.expectPageRefuses(t, browser.Get(r.client.AuthorizeURL(url.Values{"resource": {resource}})), "another resource")
		r.expectRefuses(t, r.client.Redeem(t, "", url.Values{"resource": {resource}}), "invalid_target", "another resource")
	}
	for _, resource := range [][]string{nil, {r.URL + "/"}, {r.URL + "/support", r.URL}, {strings.Replace(r.URL, "http", "HTTP", 1)}} {
		if claims := tokenClaims(r.client.Tokens(t, browser, url.Values{"resource": resource})); claims.Get("aud").Str != r.URL {
			t.Errorf("for %v the token is %s", resource, claims)
		}
	}
	tokens, support := r.client.Tokens(t, browser, nil), harness.Client{URL: r.URL + "/support"}
	support.As(tokens.Field("access_token")).Call(t, "who", "{}").ExpectText(t, "ana")
	narrow := r.client.Refresh(t, harness.OAuthClient{Client: support, ID: r.client.ID}.Tokens(t, browser, nil), url.Values{"resource": {r.URL}})
	support.As(narrow.Field("access_token")).Call(t, "who", "{}").ExpectText(t, "ana")
	expectStatus(t, r.As(narrow.Field("access_token")).Call(t, "who", "{}"), http.StatusUnauthorized)

	parts, own := strings.Split(tokens.Field("access_token"), "."), harness.Claims{"iss": r.Origin(), "aud": r.URL, "sub": "ana"}
	for _, token := range []string{
		tokens.Field("refresh_token"), r.issuer.Token(own), r.provider.Token(harness.Claims{"sub": "ana", "aud": harness.ProviderClientID}),
		base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + parts[1] + ".",
		parts[0] + "." + strings.Split(r.issuer.Token(own), ".")[1] + "." + parts[2],
	} {
		expectStatus(t, r.As(token).Call(t, "who", "{}"), http.StatusUnauthorized)
	}
}

var linkBack = regexp.MustCompile(`href="([^"]*)">go back`)

func (r *signInRig) openRedirection(t *testing.T) {
	browser := harness.NewBrowser(t, "ana")
	for uri, atOnce := range map[string]bool{harness.RedirectURI: false, "editor://mcp/callback": false, "http://localhost:1/callback": true} {
		id := r.PostOAuth(t, "register", fmt.Sprintf(`{"redirect_uris":[%q]}`, uri)).Field("client_id")
		open := func(name, value string) harness.Page {
			return browser.Get(r.client.AuthorizeURL(url.Values{"client_id": {id}, "redirect_uri": {uri}, name: {value}}))
		}
		for code, page := range map[string]harness.Page{
			"invalid_request": open("code_challenge_method", "plain"), "unsupported_response_type": open("response_type", "token"),
			"invalid_target": open("resource", "https://evil.example.com/"), "access_denied": browser.Press(open("prompt", "none"), "Deny", nil),
		} {
			answer := page.Header.Get("Location")
			if (answer != "") != atOnce {
				t.Errorf("%s, %s: HTTP %d to %q", uri, code, page.Status, answer)
			}
			if link := linkBack.FindStringSubmatch(page.HTML); link != nil {
				answer = html.UnescapeString(link[1])
			}
			harness.ExpectContains(t, answer, uri+"?error="+code+"&", "iss="+url.QueryEscape(r.Origin()), "state=the+state")
		}
	}
	unregistered := browser.Get(r.client.AuthorizeURL(url.Values{"redirect_uri": {"http://localhost:1/"}, "response_type": {"token"}}))
	r.expectPageRefuses(t, unregistered, "redirect_uri is not one")
	if linkBack.MatchString(unregistered.HTML) {
		t.Error("the page links to a URI that is not registered")
	}

	// A form that finds its user signed out leads back to the page that it was on, if that is attache's.
	_, form := browser.Get(r.client.AuthorizeURL(nil)).Form(t, "Allow")
	browser.Header.Set("Referer", "https://evil.example.com//evil.example.com/")
	if page := browser.Post(r.Origin()+"/attache/accounts", form); page.URL.String() != r.Origin()+"/attache/" {
		t.Errorf("sign-in led to %s and on to %s", page.URL, page.Location())
	}
}

func (r *signInRig) otherOrigins(t *testing.T) {
	browser := harness.NewBrowser(t, "ana")
	browser.Header.Set("Origin", "https://evil.example.com")
	for address, want := range map[string]string{
		r.client.AuthorizeURL(nil): "", r.Origin() + "/attache/accounts": "", r.Origin() + "/attache/oauth/jwks": "*",
	} {
		if header := browser.Get(address).Header; header.Get("Access-Control-Allow-Origin") != want || header.Get("Access-Control-Allow-Credentials") != "" {
			t.Errorf("%s has the headers %v", address, header)
		}
	}
	// Whatever way a client asks to be answered, its code goes only to its redirect URI.
	r.client.Code(t, harness.NewBrowser(t, "ana"), url.Values{"response_mode": {"web_message"}})
}

func (r *signInRig) strangersClients(t *testing.T) {
	// A user who is signed in, and has allowed a client of the same name, is still asked.
	browser, name := harness.NewBrowser(t, "ana"), `<script>alert("Editor")</script>`
	browser.Get(r.Origin() + "/attache/")
	r.Register(t, name).Tokens(t, browser, nil)
	stranger := r.Register(t, name+"\u202e\n")
	consent := browser.Get(stranger.AuthorizeURL(nil))
	harness.ExpectContains(t, consent.HTML, "<bdi>"+html.EscapeString(name)+"</bdi>", "client.example.com", "nobody has checked it")
	if strings.Contains(consent.HTML, "<script") {
		t.Errorf("the name became markup: %s", consent.HTML)
	}
	if cookies := fmt.Sprint(consent.Header.Values("Set-Cookie")); strings.Contains(cookies, "sign-in") {
		t.Errorf("a sign-in began before consent: %s", cookies)
	}
	if chosen := r.PostOAuth(t, "register", `{"client_id":"ana","redirect_uris":["`+harness.RedirectURI+`"]}`); len(chosen.Field("client_id")) < 40 {
		t.Errorf("a client chose its id: %s", chosen)
	}
}

func (r *signInRig) forwardedHeaders(t *testing.T) {
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, r.Origin()+"/.well-known/oauth-authorization-server", nil)
	request.Host = "evil.example.com"
	reply := expectStatus(t, r.With("X-Forwarded-Host", request.Host).With("X-Forwarded-Proto", "https").Do(t, request), http.StatusOK)
	if reply.Field("token_endpoint") != r.Origin()+"/attache/oauth/token" {
		t.Errorf("the headers changed the metadata: %s", reply)
	}
}

func (r *signInRig) refreshTokens(t *testing.T) {
	first := r.client.Tokens(t, harness.NewBrowser(t, "ana"), nil)
	r.expectRefuses(t, r.Register(t, "Editor").Refresh(t, first, nil), "invalid_grant", "another client_id")
	second := expectStatus(t, r.client.Refresh(t, first, nil), http.StatusOK)
	r.As(second.Field("access_token")).Call(t, "who", "{}").ExpectText(t, "ana")
	r.expectRefuses(t, r.client.Refresh(t, first, nil), "invalid_grant", "refresh token was already used")
	r.expectEnded(t, second)
}

func (r *signInRig) newKey(t *testing.T) {
	file, before := contentOf(t, filepath.Join(r.Dir, harness.ToolFile)), r.client.Tokens(t, harness.NewBrowser(t, "ana"), nil)
	useKeys := func(keys string) {
		if !r.Reload(t, harness.Files{harness.ToolFile: strings.Replace(file, harness.StateKey, keys, 1)}) {
			t.Fatal("the reload was refused")
		}
	}
	useKeys("[new-" + harness.StateKey + ", " + harness.StateKey + "]")
	after := expectStatus(t, r.client.Refresh(t, before, nil), http.StatusOK)
	for _, tokens := range []harness.Reply{before, after} {
		r.As(tokens.Field("access_token")).Call(t, "who", "{}").ExpectText(t, "ana")
	}
	useKeys("new-" + harness.StateKey)
	r.Await(t, "the old key's token is refused", func() bool {
		return r.As(before.Field("access_token")).Call(t, "who", "{}").Status == http.StatusUnauthorized
	})
	r.As(r.client.Refresh(t, after, nil).Field("access_token")).Call(t, "who", "{}").ExpectText(t, "ana")
}

func TestSignInOnTwoReplicas(t *testing.T) {
	t.Parallel()
	r := newSignInRig(t)
	cluster := harness.RunCluster(t, r.file(t, harness.SharedState))
	client, browser := cluster.Register(t, "Editor"), harness.NewBrowser(t, "ana")

	var racing sync.WaitGroup
	var redeemed atomic.Int64
	code := client.Code(t, browser, nil)
	for range 6 {
		racing.Go(func() {
			if client.Redeem(t, code, nil).Status == http.StatusOK {
				redeemed.Add(1)
			}
		})
	}
	racing.Wait()
	if redeemed.Load() != 1 {
		t.Errorf("a code was redeemed %d times", redeemed.Load())
	}

	// Both replicas have read the grant before the provider, which takes its refresh token once, answers either.
	tokens, answers := client.Tokens(t, browser, nil), make([]harness.Reply, 2)
	options, _ := redis.ParseURL(cluster.Redis.URL)
	store := redis.NewClient(options)
	defer store.Close()
	store.ConfigResetStat(t.Context())
	release := r.provider.Hold()
	defer release()
	for i, replica := range cluster.Replicas {
		racing.Go(func() {
			answers[i] = harness.OAuthClient{Client: replica.Client, ID: client.ID}.Refresh(t, tokens, nil)
		})
	}
	testtool.Eventually(t, "one replica waits for the other's lock", func() bool {
		return regexp.MustCompile(`cmdstat_set:calls=\d\d`).MatchString(store.Info(t.Context(), "commandstats").Val())
	})
	release()
	racing.Wait()
	expectStatus(t, answers[0], http.StatusOK)
	tokens = expectStatus(t, client.Refresh(t, expectStatus(t, answers[1], http.StatusOK), nil), http.StatusOK)
	for _, replica := range cluster.Replicas {
		replica.As(tokens.Field("access_token")).Call(t, "who", "{}").ExpectText(t, "ana")
	}

	revoked := client.Tokens(t, browser, nil).Field("access_token")
	cluster.PostOAuth(t, "revoke", url.Values{"token": {revoked}, "client_id": {client.ID}}.Encode())
	for _, replica := range cluster.Replicas {
		expectStatus(t, replica.As(revoked).Call(t, "who", "{}"), http.StatusUnauthorized)
	}
	cluster.Redis.Stop()
	cluster.As(tokens.Field("access_token")).Call(t, "who", "{}").ExpectText(t, "ana")
}

// TestSignInBehindAnotherEnvoy also has the default egress rules, and a short token_lifetime.
func TestSignInBehindAnotherEnvoy(t *testing.T) {
	t.Parallel()
	r, s := newSignInRig(t), newEnvoySetup(t)
	written := contentOf(t, filepath.Join("testdata", "bootstraps", "simple.yaml"))
	port := func(address string) string { return strings.TrimPrefix(address, "127.0.0.1:") }
	ports := strings.NewReplacer("10000", port(s.listen), "9901", port(s.admin), "8000", port(s.backend.Host))
	address := "http://" + s.listen + "/mcp"
	file := strings.ReplaceAll(r.file(t, stateInMemory), harness.OwnURL, address)
	harness.Files{"envoy.yaml": ports.Replace(written), harness.ToolFile: file}.WriteTo(t, s.dir)
	bootstrap := s.print(t, "--into", "envoy.yaml")
	if strings.Contains(bootstrap, harness.StateKey) || strings.Contains(bootstrap, harness.ProviderClientSecret) {
		t.Error("a secret was printed")
	}
	harness.StartEnvoy(t, harness.NewestEnvoy, bootstrap, s.listen)
	serve := harness.Command{Dir: s.dir, Args: slices.Concat([]string{"serve", harness.ToolFile, "--status", "127.0.0.1:0"}, s.hops)}.Start(t)
	serve.AwaitLog(t, "serving ext_proc")
	r.Gateway = &harness.Gateway{Process: serve, Dir: s.dir, Client: harness.Client{URL: address}}
	r.Await(t, "Envoy reaches the processor", func() bool { return r.Call(t, "who", "{}").Status == http.StatusUnauthorized })
	browser := harness.NewBrowser(t, "ana")
	user := r.SignIn(t, browser)
	user.Call(t, "who", "{}").ExpectText(t, "ana")
	s.expectGet(t, s.listen, "/.well-known/oauth-authorization-server", "token_endpoint")
	s.expectGet(t, s.listen, "/attached", `{"id":7}`)

	private := browser.Get(harness.OAuthClient{Client: r.Client, ID: r.documents + "/client.json"}.AuthorizeURL(nil))
	r.expectAudited(t, "it has a private address")
	if private.Status != http.StatusBadRequest || r.fetches.Load() != 0 {
		t.Errorf("a document on loopback was fetched %d times: %s", r.fetches.Load(), private.Text())
	}

	browser.Get(r.Origin() + "/attache/")
	file = strings.Replace(file, "claims: [", "token_lifetime: 1s, claims: [", 1)
	if !r.Reload(t, harness.Files{harness.ToolFile: file}) {
		t.Fatal("the reload was refused")
	}
	r.provider.Set("ana", harness.User{Disabled: true})
	r.Await(t, "the browser of a disabled user is out", func() bool {
		return strings.Contains(browser.Get(r.Origin()+"/attache/").Text(), "did not sign you in")
	})
}

func TestDoctorSaysWhatToFixOfAProvider(t *testing.T) {
	t.Parallel()
	file := fmt.Sprintf("endpoint: {public_url: 'http://localhost/mcp', state: %s, auth: {sign_in: %s}}", stateInMemory, harness.SignInKeys(harness.NewProvider(t).URL+"/"))
	out := harness.Attache(t, harness.Files{harness.ToolFile: file}.Write(t), "doctor", harness.ToolFile)
	harness.ExpectContains(t, out.Stdout, "FAILING  issuer", "Check that sign_in.issuer")
}
