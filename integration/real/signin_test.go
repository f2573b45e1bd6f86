//go:build real

package real

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/testtool"
)

// tokenLifetime is short enough to wait for, and long enough for a client on a busy machine to use its token.
const tokenLifetime = 12 * time.Second

// officialClient is signin.mts or signin.py, which know only the endpoint's URL.
type officialClient struct {
	name  string
	input io.Writer
	lines *bufio.Scanner
}

func startOfficialClients(t *testing.T, address string) (clients []*officialClient) {
	folder, node := testtool.Install(t, "get-mcp-clients", t.TempDir()), testtool.Install(t, "get-node")
	for name, argv := range map[string][]string{
		"TypeScript 1": {node, "--experimental-strip-types", "--no-warnings", "signin.mts", address, "1"},
		"TypeScript 2": {node, "--experimental-strip-types", "--no-warnings", "signin.mts", address, "2"},
		"Python":       {filepath.Join(folder, "venv", "bin", "python"), "signin.py", address},
	} {
		command := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
		command.Dir, command.Env, command.Stderr = folder, append(os.Environ(), "NO_PROXY=*"), t.Output()
		input, _ := command.StdinPipe() // both fail only once it has started
		output, _ := command.StdoutPipe()
		if err := command.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = command.Wait() }) // it reports the kill
		clients = append(clients, &officialClient{name, input, bufio.NewScanner(output)})
	}
	return clients
}

func (c *officialClient) call(tool string) { fmt.Fprintln(c.input, tool) }

// expect returns the rest of the client's next line.
func (c *officialClient) expect(t *testing.T, start string) string {
	t.Helper()
	c.lines.Scan()
	rest, found := strings.CutPrefix(c.lines.Text(), start)
	if !found {
		t.Fatalf("%s said %q, and not %q", c.name, c.lines.Text(), start)
	}
	return rest
}

func signInFile(t *testing.T, r *realm, state string) string {
	return harness.NewBackend(t, harness.JSON(`{}`)).Keys() + fmt.Sprintf(`
name: shop
tools:
  - {name: who, scope: "orders:write", http: {url: /}, response: {template: "${principal.claims.email}"}}
endpoint: {public_url: %q, state: %s, auth: {sign_in: %s}}
`, harness.OwnURL, state, r.signIn("claims: [email, groups]", `grants: [{principals: [{groups: finance}], scopes: ["orders:write"]}]`, "token_lifetime: "+tokenLifetime.String()))
}

func TestSignIn(t *testing.T) {
	t.Parallel()
	r := newRealm(t)
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, r.Issuer+"/clients-registrations/openid-connect", strings.NewReader(`{"redirect_uris":["http://127.0.0.1/"]}`))
	if reply := (harness.Client{}).With("Content-Type", "application/json").Do(t, request); reply.Status != http.StatusForbidden {
		t.Fatalf("Keycloak must not let clients register: %s", reply)
	}
	t.Run("one replica with a file", func(t *testing.T) {
		t.Parallel()
		setup := harness.Public(t, signInFile(t, r, "{file: state.db, key: "+harness.StateKey+"}"))
		gateway := setup.Run(t)
		signInAndLeave(t, r, "ana", gateway.Client, func() {
			gateway.Stop()
			setup.Run(t)
		})
	})
	t.Run("two replicas with Redis", func(t *testing.T) {
		t.Parallel()
		cluster := harness.RunCluster(t, signInFile(t, r, harness.SharedState))
		signInAndLeave(t, r, "ben", cluster.Client, func() {
			cluster.Restart(t, 0)
			cluster.Restart(t, 1)
		})
	})
}

// signInAndLeave signs in each official client and a browser, restarts attache, and then disables the user.
func signInAndLeave(t *testing.T, r *realm, user string, endpoint harness.Client, restart func()) {
	sub, email, home := r.addUser(t, user, "finance"), user+"@example.com", endpoint.Origin()+"/attache/"
	browser, clients := newChromium(t), startOfficialClients(t, endpoint.URL)
	for _, client := range clients {
		client.call("who")
		browser.open(client.expect(t, "open "))
		browser.expect("Allow “"+client.name+"” to use shop?", "orders:write")
		browser.review("consent")
		browser.press("Allow")
		browser.logIn(user)
		client.expect(t, "result "+email)
	}
	browser.signIn(endpoint, user).Call(t, "who", "{}").ExpectText(t, email)
	browser.open(home)
	browser.expect(email, endpoint.URL)
	browser.review("home")
	browser.press("Sign out")
	browser.review("signed-out")
	browser.press("Sign in again")
	if errs := browser.consoleErrors(); len(errs) > 0 {
		t.Errorf("the pages had errors: %v", errs)
	}

	expiry := time.Now().Add(tokenLifetime)
	restart()
	time.Sleep(time.Until(expiry))
	for _, client := range clients {
		client.call("who")
		client.expect(t, "result "+email)
	}
	browser.open(home)
	browser.expect(email)

	r.disable(t, sub)
	time.Sleep(tokenLifetime)
	browser.open(home)
	browser.expect("Sign in to your account")
	for _, client := range clients {
		client.call("who")
		browser.open(client.expect(t, "open "))
	}
	browser.press("Allow")
	browser.logIn(user)
	browser.expect("disabled")
	browser.open(endpoint.Origin() + "/attache/oauth/authorize?client_id=unknown")
	browser.review("error")
}
