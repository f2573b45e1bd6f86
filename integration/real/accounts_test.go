//go:build real

package real

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/attache-mcp/attache/integration/harness"
)

// giteaTokenLife is short, so that tokens are refreshed during the test. Gitea then takes each refresh token once.
const giteaTokenLife = 4 * time.Second

const accountsFile = `
name: acme
endpoint: {public_url: %q, state: %s, auth: {sign_in: %s}}
mounts:
  - prefix: gitea
    egress: {hosts: [%q], allow_private: true}
    credentials:
      account: {authorize_url: "%[5]s/login/oauth/authorize", token_url: "%[5]s/login/oauth/access_token", %[6]s, scopes: ["read:user", "read:repository"]}
    tools: &repos
      - name: repos
        steps: [{name: found, http: {url: "%[5]s/api/v1/repos/search"}}]
        response: {template: "${steps.found.body.data.map(r, r.full_name)}"}
  - prefix: typed
    egress: {hosts: [%[4]q], allow_private: true}
    credentials: {account: {ask: Your Gitea access token}, headers: {authorization: "token ${result.token}"}}
    tools: *repos
`

var accountLink = regexp.MustCompile(`http://\S+\?for=[\w-]+`)

// giteaUser has the same name in Keycloak and in Gitea, where they have one private repository.
type giteaUser struct {
	*chromium
	name, giteaToken string
	client           harness.Client
}

func TestAccounts(t *testing.T) {
	t.Parallel()
	gitea := harness.StartGitea(t, "[oauth2]", fmt.Sprint("ACCESS_TOKEN_EXPIRATION_TIME = ", giteaTokenLife.Seconds()), "INVALIDATE_REFRESH_TOKENS = true")
	r := newRealm(t)
	var users [2]*giteaUser
	for i, name := range []string{"ana", "ben"} {
		r.addUser(t, name)
		users[i] = &giteaUser{chromium: newChromium(t), name: name, giteaToken: gitea.AddUser(t, name)}
		gitea.Seed(t, http.MethodPost, "/admin/users/"+name+"/repos", `{"name":"diary","private":true}`)
	}
	file := func(state, origin string, confidential bool) string {
		app := gitea.Seed(t, http.MethodPost, "/user/applications/oauth2", fmt.Sprintf(
			`{"name":"attache","confidential_client":%t,"redirect_uris":["%s/attache/accounts/gitea/callback"]}`, confidential, origin))
		client := "client_id: " + app.Field("client_id")
		if confidential {
			client += ", client_secret: " + app.Field("client_secret")
		}
		return fmt.Sprintf(accountsFile, harness.OwnURL, state, r.signIn("claims: [email]"), gitea.Host, gitea.URL, client)
	}

	setup := harness.Public(t, "")
	origin := "http://" + setup.Listen
	setup.Files = harness.Files{harness.ToolFile: strings.Replace(file("{file: state.db, key: "+harness.StateKey+"}", origin, true), harness.OwnURL, origin+"/mcp", 1)}
	gateway := setup.Run(t)
	useOwnAccounts(t, gitea, users, gateway.Client, func() {
		gateway.Stop()
		gateway = setup.Run(t)
	})
	gateway.Stop()

	// Gitea lets a client without a secret come back to any port of loopback.
	cluster := harness.RunCluster(t, file(harness.SharedState, "http://127.0.0.1", false))
	useOwnAccounts(t, gitea, users, cluster.Client, func() {
		cluster.Restart(t, 0)
		cluster.Restart(t, 1)
	})
}

func useOwnAccounts(t *testing.T, gitea *harness.Gitea, users [2]*giteaUser, endpoint harness.Client, restart func()) {
	ana, ben := users[0], users[1]
	for _, u := range users {
		u.client = u.signIn(endpoint, u.name)
	}
	ben.open(ana.link("gitea_repos"))
	ben.expect("This link was not made for you")
	ben.review("link-of-another")
	for _, u := range users {
		u.connectGitea(gitea)
		u.expectOwnRepository("gitea_repos")
	}
	ana.open(ana.link("typed_repos"))
	ana.review("account-key")
	ana.fill("#key", ana.giteaToken)
	ana.press("Connect")

	expiry := time.Now().Add(giteaTokenLife)
	restart()
	for range 2 { // the second refresh works only if the first was made once, and kept
		time.Sleep(time.Until(expiry))
		var calls sync.WaitGroup
		for i := range 12 {
			calls.Go(func() { users[i/6].expectOwnRepository("gitea_repos") })
		}
		calls.Wait()
		expiry = time.Now().Add(giteaTokenLife)
	}
	ana.expectOwnRepository("typed_repos")

	ben.revokeAtGitea(gitea)
	ben.link("gitea_repos")
	ana.open(endpoint.Origin() + "/attache/accounts")
	ana.press("Disconnect")
	ana.expect("gitea Not connected", "typed Connected", "Editor")
	ana.review("accounts")
	ana.link("gitea_repos")
	if errs := ana.consoleErrors(); len(errs) > 0 {
		t.Errorf("the pages had errors: %v", errs)
	}
}

// link calls a tool whose account must not be connected.
func (u *giteaUser) link(tool string) string {
	u.t.Helper()
	reply := u.client.Call(u.t, tool, "")
	link := accountLink.FindString(reply.Text())
	if !reply.IsError() || link == "" {
		u.t.Fatalf("%s got no link from %s: %s", u.name, tool, reply)
	}
	return link
}

func (u *giteaUser) connectGitea(gitea *harness.Gitea) {
	u.open(u.link("gitea_repos"))
	u.logIn(u.name)
	u.review("account-oauth")
	u.press("Connect")
	if strings.HasPrefix(u.location(), gitea.URL+"/user/login") {
		u.fill("#user_name", u.name)
		u.fill("#password", harness.GiteaPassword)
		u.navigate(chromedp.Click(chromedp.CSS("form button.primary")))
	}
	u.navigate(chromedp.Click(chromedp.CSS("#authorize-app")))
	u.expect("Your gitea account", "Connected on")
	u.review("account-connected")
}

// revokeAtGitea sends what the button on the user's settings page does, once they have confirmed it.
func (u *giteaUser) revokeAtGitea(gitea *harness.Gitea) {
	u.open(gitea.URL + "/user/settings/applications")
	status := inChromium(u.chromium, chromedp.Evaluate[int](`{
		const request = new XMLHttpRequest();
		request.open("POST", document.querySelector("[data-url*='/revoke/']").dataset.url, false);
		request.setRequestHeader("x-csrf-token", window.config.csrfToken);
		request.send();
		request.status;
	}`))
	if status != http.StatusOK {
		u.t.Fatalf("revoking the grant: HTTP %d", status)
	}
}

// expectOwnRepository may be called from any goroutine.
func (u *giteaUser) expectOwnRepository(tool string) {
	reply, err := u.client.Try(u.client.NewRequest(u.t.Context(), "1", "tools/call", fmt.Sprintf(`{"name":%q}`, tool)))
	if want := fmt.Sprintf(`["%s/diary"]`, u.name); err != nil || reply.Text() != want {
		u.t.Errorf("%s sees %s (%v), and should see %s", u.name, reply, err, want)
	}
}
