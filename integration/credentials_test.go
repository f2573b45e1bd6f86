package integration

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/attache-mcp/attache/integration/harness"
)

const credentialsFile = `
x-server: &server
  egress: {hosts: [API_HOST, ID_HOST], allow_private: true}
  tools:
    - {name: who, http: {url: "http://API_HOST/who"}}
    - {name: fail, http: {url: "http://API_HOST/fail"}}
mounts:
  - <<: *server
    prefix: shared
    credentials: {client_credentials: {token_url: "http://ID_HOST/token", client_id: app, client_secret: "${env.SECRET}"}}
  - <<: *server
    prefix: exchanged
    credentials: {token_exchange: {token_url: "http://ID_HOST/token", client_id: app, client_secret: "${env.SECRET}", audience: api}}
  - <<: *server
    prefix: own
    credentials:
      lookup: {http: {url: "http://ID_HOST/keys/${principal.sub}"}, missing: Connect your account first.}
      headers: {authorization: "Key ${result.key}"}
  - <<: *server
    prefix: wrong
    credentials: {client_credentials: {token_url: "http://ID_HOST/token", client_id: app, client_secret: mistaken}}
endpoint:
  auth: {tokens: [{token: adas-own-token, sub: ada}, {token: bobs-own-token, sub: bob}]}
`

func TestCredentials(t *testing.T) {
	t.Parallel()
	var issued atomic.Int32
	var revoked sync.Map
	identity := harness.NewBackend(t, func(w http.ResponseWriter, r *http.Request) {
		_, secret, _ := r.BasicAuth()
		switch subject := r.PostFormValue("subject_token"); {
		case r.URL.Path == "/keys/ada":
			fmt.Fprint(w, `{"key":"planted-key"}`)
		case r.URL.Path != "/token":
			http.NotFound(w, r)
		case secret != "planted-secret":
			http.Error(w, `{"error":"invalid_client","error_description":"no client has the secret mistaken"}`, http.StatusUnauthorized)
		case subject != "":
			fmt.Fprintf(w, `{"access_token":"planted-for-%s"}`, subject[:3])
		default:
			fmt.Fprintf(w, `{"access_token":"planted-%d","expires_in":3600}`, issued.Add(1))
		}
	})
	api := harness.NewBackend(t, func(w http.ResponseWriter, r *http.Request) {
		sent := r.Header.Get("Authorization")
		if _, refused := revoked.Load(sent); refused {
			w.WriteHeader(http.StatusUnauthorized)
		} else if r.URL.Path == "/fail" {
			w.WriteHeader(http.StatusForbidden)
		}
		fmt.Fprint(w, sent)
	})
	file := strings.NewReplacer("API_HOST", api.Host, "ID_HOST", identity.Host).Replace(credentialsFile)
	gateway := harness.Setup{Files: harness.Files{harness.ToolFile: file}, Command: harness.Command{Env: []string{"SECRET=planted-secret"}}}.Run(t)
	ada, bob := gateway.As("adas-own-token"), gateway.As("bobs-own-token").In(t, harness.Legacy)

	t.Run("one token serves everyone, across a reload, until it is refused", func(t *testing.T) {
		ada.Call(t, "shared_who", "{}").ExpectText(t, "Bearer planted-1")
		if !gateway.Reload(t, harness.Files{harness.ToolFile: "version: 2.0.0" + file}) {
			t.Fatal("the reload was refused")
		}
		bob.Call(t, "shared_who", "{}").ExpectText(t, "Bearer planted-1")
		revoked.Store("Bearer planted-1", true)
		bob.Call(t, "shared_who", "{}").ExpectText(t, "Bearer planted-2")
	})
	t.Run("each caller has their own", func(t *testing.T) {
		ada.Call(t, "exchanged_who", "{}").ExpectText(t, "Bearer planted-for-ada")
		bob.Call(t, "exchanged_who", "{}").ExpectText(t, "Bearer planted-for-bob")
		ada.Call(t, "own_who", "{}").ExpectText(t, "Key planted-key")
		bob.Call(t, "own_who", "{}").ExpectFailure(t, "Connect your account first.")
	})
	t.Run("failures hold no secret", func(t *testing.T) {
		var seen string
		for tool, want := range map[string]string{
			"shared_fail": "Bearer ${credentials}", "exchanged_fail": "Bearer ${credentials}", "own_fail": "Key ${credentials}", "wrong_who": "invalid_client",
		} {
			reply := ada.Call(t, tool, "{}")
			reply.ExpectFailure(t, want)
			seen += reply.String()
		}
		gateway.AwaitLog(t, "invalid_client: no client has the secret ${credentials}")
		if strings.Contains(seen, "no client") {
			t.Error("a caller was told the token endpoint's own words")
		}
		seen += gateway.Logs() + gateway.Scrape(t)
		if strings.Contains(seen, "planted") || strings.Contains(seen, "own-token") {
			t.Error("a secret is in a result, the log or the stats")
		}
	})
}
