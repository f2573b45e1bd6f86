package harness

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/oauth2"

	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/testtool"
)

const (
	// OwnURL stands, in a file given to Public, RunPublic or RunCluster, for the URL at which it is served.
	OwnURL = "http://own-url.invalid/mcp"
	// RedirectURI is an OAuthClient's. A Browser does not follow a redirect to it.
	RedirectURI = "https://client.example.com/callback"
	// Verifier is an OAuthClient's for PKCE.
	Verifier = "a-verifier-of-forty-three-characters-or-more-0123456789"
)

// Public returns the setup for a file that holds OwnURL. Running it again is a restart.
func Public(t testing.TB, toolFile string) Setup {
	t.Helper()
	listen := testtool.FreeAddress(t)
	files := Files{ToolFile: strings.ReplaceAll(toolFile, OwnURL, "http://"+listen+"/mcp")}
	return Setup{Command: Command{Dir: files.Write(t)}, Listen: listen}
}

// RunPublic serves a file that holds OwnURL.
func RunPublic(t testing.TB, toolFile string) *Gateway {
	t.Helper()
	return Public(t, toolFile).Run(t)
}

// Origin returns the client's URL without its path.
func (c Client) Origin() string {
	parsed, _ := url.Parse(c.URL) // the URL is the test's own
	return parsed.Scheme + "://" + parsed.Host
}

// OAuthClient is the OAuth half of an MCP client, a step at a time.
type OAuthClient struct {
	Client
	ID string
}

// Register registers a client without a secret.
func (c Client) Register(t testing.TB, name string) OAuthClient {
	t.Helper()
	reply := c.PostOAuth(t, "register", fmt.Sprintf(`{"client_name":%s,"redirect_uris":[%q]}`, rawjson.String(name), RedirectURI))
	if reply.Status != http.StatusCreated {
		t.Fatalf("registering: %s", reply)
	}
	return OAuthClient{c, reply.Field("client_id")}
}

// SignIn returns the client with a token for the browser's user, from a Provider.
func (c Client) SignIn(t testing.TB, browser *Browser) Client {
	t.Helper()
	return c.As(c.Register(t, "Harness").Tokens(t, browser, nil).Field("access_token"))
}

// PostOAuth sends JSON or a form to one of the endpoints under /attache/oauth/.
func (c Client) PostOAuth(t testing.TB, endpoint, body string) Reply {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, c.Origin()+"/attache/oauth/"+endpoint, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if strings.HasPrefix(body, "{") {
		request.Header.Set("Content-Type", "application/json")
	}
	return c.Do(t, request)
}

// Field returns a string member of the body.
func (r Reply) Field(name string) string { return rawjson.Text(r.Body, name) }

// AuthorizeURL returns where the client sends a browser. Here and below, changes replace parameters, and nil removes one.
func (c OAuthClient) AuthorizeURL(changes url.Values) string {
	return c.Origin() + "/attache/oauth/authorize?" + c.encode(changes, url.Values{
		"response_type": {"code"}, "redirect_uri": {RedirectURI}, "state": {"the state"}, "resource": {c.URL},
		"code_challenge": {oauth2.S256ChallengeFromVerifier(Verifier)}, "code_challenge_method": {"S256"},
	})
}

// Code has the browser's user allow the client.
func (c OAuthClient) Code(t testing.TB, browser *Browser, changes url.Values) string {
	t.Helper()
	page := browser.Press(browser.Get(c.AuthorizeURL(changes)), "Allow", nil)
	code := page.Location().Query().Get("code")
	if code == "" {
		t.Fatalf("no code: HTTP %d %s %s", page.Status, page.Location(), page.Text())
	}
	return code
}

// Redeem exchanges a code.
func (c OAuthClient) Redeem(t testing.TB, code string, changes url.Values) Reply {
	t.Helper()
	return c.PostOAuth(t, "token", c.encode(changes, url.Values{
		"grant_type": {"authorization_code"}, "code": {code}, "code_verifier": {Verifier}, "redirect_uri": {RedirectURI}, "resource": {c.URL},
	}))
}

// Tokens is Code and then Redeem, which must succeed.
func (c OAuthClient) Tokens(t testing.TB, browser *Browser, changes url.Values) Reply {
	t.Helper()
	reply := c.Redeem(t, c.Code(t, browser, changes), nil)
	if reply.Status != http.StatusOK {
		t.Fatalf("redeeming the code: %s", reply)
	}
	return reply
}

// Refresh uses the refresh token of an earlier answer.
func (c OAuthClient) Refresh(t testing.TB, earlier Reply, changes url.Values) Reply {
	t.Helper()
	return c.PostOAuth(t, "token", c.encode(changes, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {earlier.Field("refresh_token")}}))
}

func (c OAuthClient) encode(changes, parameters url.Values) string {
	parameters.Set("client_id", c.ID)
	maps.Copy(parameters, changes)
	return parameters.Encode()
}
