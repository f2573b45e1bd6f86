//go:build real

package real

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/testtool"
)

const (
	keycloakVersion = "26.7.3"
	// keycloakPassword is every user's, and the secret of the client keycloakAdmin in the master realm.
	keycloakAdmin, keycloakPassword = "tests", "only-for-these-tests"
	keycloakStartTime               = 6 * time.Minute
)

// stopKeycloak is set once a test has started it.
var stopKeycloak = func() {}

func TestMain(m *testing.M) {
	defer func() { stopKeycloak() }()
	m.Run()
}

// keycloakURL starts Keycloak once for the package, unless ATTACHE_KEYCLOAK is the URL of one that was started the same way.
var keycloakURL = sync.OnceValues(func() (string, error) {
	if running := os.Getenv("ATTACHE_KEYCLOAK"); running != "" {
		return running, nil
	}
	folder, err := testtool.Script("get-keycloak", keycloakVersion)
	if err != nil {
		return "", err
	}
	address, err := testtool.PickAddress()
	if err != nil {
		return "", err
	}
	host, port, _ := strings.Cut(address, ":")
	var output strings.Builder
	ctx, cancel := context.WithCancel(context.Background())
	command := exec.CommandContext(ctx, filepath.Join(folder, "bin", "kc.sh"), "start-dev", "--db=dev-mem", "--cache=local", "--http-host="+host, "--http-port="+port)
	command.Env = append(os.Environ(), "KC_BOOTSTRAP_ADMIN_CLIENT_ID="+keycloakAdmin, "KC_BOOTSTRAP_ADMIN_CLIENT_SECRET="+keycloakPassword,
		"JAVA_OPTS=-Xmx768m -XX:+UseSerialGC -XX:TieredStopAtLevel=1") // which halves the work of starting
	command.Stdout, command.Stderr, command.WaitDelay = &output, &output, 20*time.Second
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) } // the script passes it on to Java
	exited := make(chan struct{})
	go func() {
		err = command.Run()
		cancel()
		close(exited)
	}()
	stopKeycloak = func() { cancel(); <-exited }
	for deadline := time.Now().Add(keycloakStartTime); ctx.Err() == nil && time.Now().Before(deadline); time.Sleep(500 * time.Millisecond) {
		if _, err := keycloakAdminClient("http://" + address).Token(ctx); err == nil {
			return "http://" + address, nil
		}
	}
	stopKeycloak()
	return "", fmt.Errorf("starting Keycloak: %w\n%s", err, &output)
})

func keycloakAdminClient(base string) *clientcredentials.Config {
	return &clientcredentials.Config{ClientID: keycloakAdmin, ClientSecret: keycloakPassword, TokenURL: base + "/realms/master/protocol/openid-connect/token"}
}

// realm is one test's own realm in Keycloak. It has attache as a client, and lets no other register.
type realm struct {
	// Issuer is its URL.
	Issuer string

	base, name string
}

// realmSettings hashes passwords cheaply. Keycloak allows a loopback redirect URI on any port.
const realmSettings = `{
  "realm": %q, "enabled": true, "registrationAllowed": false, "passwordPolicy": "hashAlgorithm(pbkdf2-sha256) and hashIterations(1000)",
  "clients": [{
    "clientId": %q, "secret": %q, "redirectUris": ["http://127.0.0.1/attache/oauth/callback"], "attributes": {"pkce.code.challenge.method": "S256"},
    "protocolMappers": [{
      "name": "groups", "protocol": "openid-connect", "protocolMapper": "oidc-group-membership-mapper",
      "config": {"claim.name": "groups", "full.path": "false", "id.token.claim": "true"}
    }]
  }],
  "revokeRefreshToken": true
}`

func newRealm(t *testing.T) *realm {
	t.Helper()
	base, err := keycloakURL()
	if err != nil {
		t.Fatal(err)
	}
	name := strings.ToLower(rand.Text())
	r := &realm{Issuer: base + "/realms/" + name, base: base, name: name}
	r.send(t, http.MethodPost, "", fmt.Sprintf(realmSettings, name, harness.ProviderClientID, harness.ProviderClientSecret))
	t.Cleanup(func() { r.admin(t, http.MethodDelete, "", "") })
	return r
}

// signIn returns, as one line of YAML, the value of auth.sign_in for the realm, with further keys.
func (r *realm) signIn(keys ...string) string { return harness.SignInKeys(r.Issuer, keys...) }

// addUser adds NAME@example.com to groups, which the claim groups lists, and returns their sub.
func (r *realm) addUser(t *testing.T, name string, groups ...string) string {
	t.Helper()
	for _, group := range groups {
		r.admin(t, http.MethodPost, "/partialImport", fmt.Sprintf(`{"ifResourceExists":"SKIP","groups":[{"name":%q,"path":"/%[1]s"}]}`, group))
	}
	r.admin(t, http.MethodPost, "/users", fmt.Sprintf(
		`{"username":%q,"email":"%[1]s@example.com","firstName":%[1]q,"lastName":"Test","enabled":true,"groups":%s,"credentials":[{"type":"password","value":%q}]}`,
		name, rawjson.Strings(groups), keycloakPassword))
	return r.admin(t, http.MethodGet, "/users?exact=true&username="+name, "").Get("0.id").Str
}

func (r *realm) disable(t *testing.T, sub string) {
	t.Helper()
	r.admin(t, http.MethodPut, "/users/"+sub, `{"enabled":false}`)
}

// admin sends a request to a path under the realm in the admin API. It must succeed.
func (r *realm) admin(t *testing.T, method, path, body string) gjson.Result {
	t.Helper()
	return r.send(t, method, "/"+r.name+path, body)
}

func (r *realm) send(t *testing.T, method, path, body string) gjson.Result {
	t.Helper()
	ctx := context.WithoutCancel(t.Context()) // a cleanup sends one too
	request, err := http.NewRequestWithContext(ctx, method, r.base+"/admin/realms"+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/json")
	reply := harness.Client{Transport: keycloakAdminClient(r.base).Client(ctx).Transport}.Do(t, request)
	if reply.Status/100 != 2 {
		t.Fatalf("%s %s in Keycloak: %s", method, path, reply)
	}
	return gjson.ParseBytes(reply.Body)
}
