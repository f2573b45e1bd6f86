package integration

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/health"
)

const providersFile = `
name: shop
tools:
  - {name: who, static: "${principal.sub} ${principal.scopes}"}
  - {name: orders, scope: Orders.Read, static: orders}
  - {name: refund, scope: Orders.Write, static: refunded}
mounts:
  - {prefix: hr, tools: {name: pay, static: paid}, override: {pay: {scope: Pay}}}
endpoint:
  auth:
    implied_scopes: {Admin: Orders.Write, Orders.Write: [Orders.Read, Admin]}
    jwt:
      - {issuer: %[1]q, jwks: "%[1]s/keys", audience: %[5]q, scope_prefix: "api://shop/", scope_claim: [scp, roles]}
      - {issuer: %[2]q, jwks: "%[2]s/keys", audience: app, audience_claim: client_id, request_scopes: shop/all}
      - {issuer: %[3]q, jwks: "%[3]s/keys", audience: %[5]q, allow_id_tokens: true}
      - {issuer: opaque, audience: shop, introspection: {url: %[4]q, client_id: attache, client_secret: s3cret}}
`

func TestProvidersTokens(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	entra, cognito, google := harness.NewIssuer(t), harness.NewIssuer(t), harness.NewIssuer(t)
	ownJWT := google.Token(harness.Claims{"iss": "opaque", "sub": "unverified"})
	opaque := harness.NewBackend(t, func(w http.ResponseWriter, r *http.Request) {
		if _, secret, _ := r.BasicAuth(); secret != "s3cret" || down.Load() {
			http.Error(w, `{"error":"server_error","error_description":"the database is down"}`, http.StatusInternalServerError)
			return
		}
		const ada = `{"active":true,"sub":"ada","aud":"shop"`
		fmt.Fprint(w, cmp.Or(map[string]string{
			"good": ada + `,"scope":"Orders.Read"}`, ownJWT: ada + `}`, "old": ada + `,"exp":1}`, "foreign": ada + `,"iss":"else"}`,
			"refresh": ada + `,"token_use":"refresh_token"}`, "bound": ada + `,"token_type":"DPoP"}`, "no-audience": `{"active":true,"sub":"ada"}`,
		}[r.PostFormValue("token")], `{"active":false}`))
	})
	file := fmt.Sprintf(providersFile, entra.URL, cognito.URL, google.URL, opaque.URL, harness.Audience)
	g := harness.Run(t, file)
	ada := func(issuer *harness.Issuer, claims harness.Claims) string {
		claims["sub"] = "ada"
		return issuer.Token(claims)
	}

	t.Run("who a token stands for", func(t *testing.T) {
		for _, row := range [][2]string{
			{ada(entra, harness.Claims{"scp": "Orders.Read", "roles": []string{"Pay"}}), `ada ["Orders.Read","Pay"]`},
			{ada(entra, harness.Claims{"scp": "api://shop/Orders.Read", "nonce": "n"}), `ada ["Orders.Read"]`},
			{ada(entra, harness.Claims{"roles": []string{"Admin"}}), `ada ["Admin","Orders.Write","Orders.Read"]`},
			{ada(cognito, harness.Claims{"aud": nil, "client_id": "app", "token_use": "access"}), `ada []`},
			{ada(google, harness.Claims{"at_hash": "h"}), `ada []`},
			{"good", `ada ["Orders.Read"]`},
			{ownJWT, `ada []`},
		} {
			g.As(row[0]).Call(t, "who", "").ExpectText(t, row[1])
		}
	})
	t.Run("refusals", func(t *testing.T) {
		for _, row := range [][2]string{
			{ada(cognito, harness.Claims{"aud": nil, "client_id": "another"}), "another audience"},
			{ada(cognito, harness.Claims{"aud": "app", "token_use": "id"}), "another audience"},
			{ada(entra, harness.Claims{"aud": nil, "client_id": harness.Audience}), "not valid"},
			{ada(entra, harness.Claims{"nonce": "n", "roles": []string{"Admin"}}), "an ID token"},
			{ada(entra, harness.Claims{"typ": "ID"}), "an ID token"},
			{ada(google, harness.Claims{"cnf": map[string]string{"jkt": "k"}}), "DPoP"},
			{ada(google, harness.Claims{"cnf": map[string]string{"x5t#S256": ""}}), "client certificate"},
			{ada(google, harness.Claims{"iss": "stranger"}), "not valid"},
			{"made-up", "not valid"}, {"old", "expired"}, {"foreign", "another issuer"},
			{"refresh", "not an access token"}, {"bound", "DPoP"}, {"no-audience", "another audience"},
		} {
			if reply := g.As(row[0]).Call(t, "who", ""); reply.Status != http.StatusUnauthorized || !strings.Contains(reply.Header.Get("WWW-Authenticate"), row[1]) {
				t.Errorf("got %s; want 401 and %q", reply, row[1])
			}
		}
		if asked := len(opaque.Received()); asked != 8 {
			t.Errorf("the issuer was asked about %d tokens, want only its own 8", asked)
		}
	})
	t.Run("the scopes that a client is told to ask for", func(t *testing.T) {
		for client, want := range map[*harness.Client]string{
			&g.Client: "api://shop/Orders.Read api://shop/Orders.Write api://shop/Pay",
			new(g.As(ada(entra, harness.Claims{"scp": "Orders.Read Other openid offline_access", "roles": []string{"Clerk"}}))): "api://shop/Pay api://shop/Orders.Read api://shop/Other openid",
			new(g.As(ada(cognito, harness.Claims{"client_id": "app"}))):                                                         "shop/all",
			new(g.As("good")): "Pay Orders.Read",
		} {
			harness.ExpectContains(t, client.Call(t, "hr_pay", "").Header.Get("WWW-Authenticate"), `scope="`+want+`"`)
		}
	})
	t.Run("an outage is not the caller's fault, and answers outlast a reload", func(t *testing.T) {
		down.Store(true)
		if !g.Reload(t, harness.Files{harness.ToolFile: "version: 2.0.0" + file}) {
			t.Fatal("the reload was refused")
		}
		g.As("good").Call(t, "orders", "").ExpectText(t, "orders")
		if reply := g.As("unseen").Call(t, "who", ""); reply.Status != http.StatusServiceUnavailable || strings.Contains(reply.String(), "database") {
			t.Errorf("got %s", reply)
		}
		g.AwaitHealth(t, "issuer opaque introspection", health.Failing, "the database is down")
	})
}
