package integration

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/state/redistest"
	"github.com/attache-mcp/attache/internal/testtool"
)

const healthSecret = "s3cret-of-the-client"

// fallibleParts returns a file with a part of each kind that requests reach, all of which fail while
// down is set, and the name of each in /api/health with what it then says.
func fallibleParts(t *testing.T, down *atomic.Bool) (file string, parts map[string]string) {
	t.Helper()
	backend := harness.NewBackend(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case down.Load() && r.URL.Path == "/token":
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, `{"error": "invalid_client"}`)
		case down.Load():
			http.Error(w, healthSecret, http.StatusServiceUnavailable)
		default:
			fmt.Fprint(w, `{"access_token": "a-token"}`)
		}
	})
	upstream := harness.Run(t, "tools: {name: hi, static: hello}")
	target, _ := url.Parse(strings.TrimSuffix(upstream.URL, "/mcp"))
	forward := httputil.NewSingleHostReverseProxy(target)
	front := harness.NewBackend(t, func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			http.Error(w, healthSecret, http.StatusBadGateway)
			return
		}
		forward.ServeHTTP(w, r)
	})
	host, frontHost := strings.TrimPrefix(backend.URL, "http://"), strings.TrimPrefix(front.URL, "http://")
	return fmt.Sprintf(`
name: root
mounts:
  - prefix: rest
    egress: {hosts: [%[1]q], allow_private: true}
    tools: {name: get, http: {url: "http://%[1]s/"}}
  - prefix: oauth
    egress: {hosts: [%[1]q], allow_private: true}
    credentials: {client_credentials: {token_url: "http://%[1]s/token", client_id: attache, client_secret: "${env.SECRET}"}}
    tools: {name: get, http: {url: "http://%[1]s/"}}
  - prefix: remote
    egress: {hosts: [%[2]q], allow_private: true}
    upstream: {url: "http://%[2]s/mcp"}
`, host, frontHost), map[string]string{"api rest " + host: "503", "credentials oauth": "invalid_client", "upstream remote": "502"}
}

func TestHealthFollowsEachPartAndEnvoyHasTheSame(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	down.Store(true)
	file, parts := fallibleParts(t, &down)
	const child = `  - {prefix: local, upstream: {command: [sh, -c, "exit 3"]}}` + "\n"
	g := harness.Setup{
		Command: harness.Command{Env: []string{"SECRET=" + healthSecret}},
		Files:   harness.Files{harness.ToolFile: file + child},
	}.Run(t)
	use := func() {
		for _, tool := range []string{"rest_get", "oauth_get", "remote_hi", "local_any"} {
			g.Call(t, tool, "")
		}
	}
	expectFailing := func(part string, want float64) {
		kind, name, _ := strings.Cut(part, " ")
		g.Await(t, fmt.Sprint("the gauge of ", part, " is ", want), func() bool {
			return g.Stat(t, "envoy_attache_health_failing", "kind="+kind, "name="+name) == want
		})
	}
	g.AwaitHealth(t, "store memory", health.OK)
	g.AwaitHealth(t, "reload tools.yaml", health.OK)
	for part := range parts {
		g.AwaitHealth(t, part, health.Unknown)
	}

	use()
	g.AwaitHealth(t, "child local", health.Failing)
	expectFailing("child local", 1)
	for part, reason := range parts {
		g.AwaitHealth(t, part, health.Failing, reason)
		expectFailing(part, 1)
	}
	g.ExpectStat(t, 1, "envoy_attache_health_errors", "kind=credentials")
	g.ExpectStat(t, float64(g.Health(t)["credentials oauth"].Since.Unix()), "envoy_attache_health_since", "kind=credentials")
	if _, body := harness.Get(t, g.Status+"/api/health"); strings.Contains(body, healthSecret) || !strings.HasPrefix(body, `{"schema_version":1,"state":"failing"`) {
		t.Errorf("/api/health: %s", body)
	}

	if g.Reload(t, harness.Files{harness.ToolFile: file + "toosl: []"}) {
		t.Fatal("a bad file was loaded")
	}
	g.AwaitHealth(t, "reload tools.yaml", health.Failing, "tools.yaml:", "toosl")
	g.Reload(t, harness.Files{harness.ToolFile: file})
	g.AwaitHealth(t, "reload tools.yaml", health.OK)
	expectFailing("child local", 0)
	down.Store(false)
	for part, reason := range parts {
		g.AwaitHealth(t, part, health.Failing) // a reload forgets nothing
		defer expectFailing(part, 0)
		defer g.AwaitHealth(t, part, health.OK, reason)
	}
	g.Await(t, "the upstream is asked again", func() bool { return g.Call(t, "remote_hi", "").Text() == "hello" })
	use()
}

func TestDoctorSaysWhatToFix(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	file, parts := fallibleParts(t, &down)
	issuer, store, closed := harness.NewIssuer(t), redistest.Start(t), testtool.FreeAddress(t)
	doctor := func(file string, flags ...string) harness.Output {
		dir := harness.Files{harness.ToolFile: file}.Write(t)
		out := harness.Command{Dir: dir, Args: append([]string{"doctor", harness.ToolFile}, flags...), Env: []string{"SECRET=" + healthSecret}}.Run(t)
		if left, _ := os.ReadDir(dir); len(left) != 1 || strings.Contains(out.Stdout+out.Stderr, healthSecret) {
			t.Errorf("it left %v, or showed a secret: %+v", left, out)
		}
		return out
	}

	out := doctor(file + fmt.Sprintf("endpoint: {auth: %s, state: {redis: %q, timeout: 10s, key: %s}}", issuer.Auth(), store.URL, stateKey))
	harness.ExpectContains(t, out.Stdout, "ok       issuer "+issuer.URL, "ok       store redis\n", "ok       store redis subscription")
	for part := range parts {
		harness.ExpectContains(t, out.Stdout, "ok       "+part)
	}
	if out.Status != 0 || strings.Contains(out.Stdout, "memory") {
		t.Errorf("%+v", out)
	}

	down.Store(true)
	out = doctor(file + fmt.Sprintf(`
  - {prefix: absent, upstream: {command: [no-such-command]}}
  - {prefix: guarded, egress: {hosts: [%[1]q]}, upstream: {url: "http://%[1]s/mcp"}}
  - prefix: each
    egress: {hosts: [%[1]q], allow_private: true}
    credentials: {token_exchange: {token_url: "http://%[1]s/token", client_id: attache}}
    tools: {name: get, http: {url: "http://%[1]s/"}}
endpoint: {auth: {jwt: {issuer: "http://%[1]s", audience: a}}, state: {file: state.db, key: %s}}`, closed, stateKey))
	for part, reason := range parts {
		harness.ExpectContains(t, out.Stdout, "FAILING  "+part, reason)
	}
	harness.ExpectContains(t, out.Stdout, "FAILING  child absent", "Install the command", "FAILING  upstream guarded", "set egress.allow_private",
		"FAILING  issuer", "connection refused", "skipped  credentials each", "--token", "ok       store file")
	if out.Status != 1 {
		t.Errorf("%+v", out)
	}
	harness.ExpectContains(t, doctor(file, "--json").Stdout, `"ok": false`, `"state": "failing"`, `"fix": "Check the source`)
}

const stateKey = "a-key-that-only-these-tests-ever-use"

func TestAWrongRedisPasswordIsNotReady(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	admin := redis.NewClient(&redis.Options{Addr: strings.TrimPrefix(server.URL, "redis://")})
	defer admin.Close()
	setPassword := func(password string) {
		if err := admin.Do(t.Context(), "ACL", "SETUSER", "attache", "reset", "on", ">"+password, "~*", "&*", "+@all").Err(); err != nil {
			t.Fatal(err)
		}
		admin.Do(t.Context(), "CLIENT", "KILL", "USER", "attache")
	}
	setPassword("another")
	g := harness.Run(t, fmt.Sprintf("tools: {name: hi, static: hello}\nendpoint: {state: {redis: %q, timeout: 5s, key: %s}}",
		strings.Replace(server.URL, "//", "//attache:"+healthSecret+"@", 1), stateKey))
	expectReady := func(want int) {
		t.Helper()
		if status, body := harness.Get(t, g.Status+"/readyz"); status != want {
			t.Errorf("/readyz: %d %s", status, body)
		}
	}
	expectReady(http.StatusServiceUnavailable)
	for _, step := range []struct {
		password string
		state    health.State
	}{{healthSecret, health.OK}, {"rotated", health.Failing}} {
		setPassword(step.password)
		g.AwaitHealth(t, "store redis", step.state)
		g.AwaitHealth(t, "store redis subscription", step.state)
		expectReady(http.StatusOK)
	}
	harness.ExpectContains(t, g.Logs(), "a part is failing", "WRONGPASS", "a part has recovered")
}

func TestAStateFileKeepsAQuotaThroughKill(t *testing.T) {
	t.Parallel()
	file := "tools: {name: hi, static: hello}\nfilters: [quota: {max: 2, per: 1h}]\nendpoint: {state: {file: state.db, timeout: 1m, key: " + stateKey + "}}"
	first := harness.Run(t, file)
	first.Call(t, "hi", "").ExpectText(t, "hello")
	first.AwaitHealth(t, "store file", health.OK)
	if info, err := os.Stat(filepath.Join(first.Dir, "state.db")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the state file: %v, %v", info, err)
	}
	second := harness.Attache(t, first.Dir, "run", harness.ToolFile, "--listen=127.0.0.1:0", "--admin=127.0.0.1:0", "--status=127.0.0.1:0")
	harness.ExpectContains(t, second.Stderr, "tools.yaml:3:", "another process has this state file open")
	harness.ExpectContains(t, harness.Attache(t, first.Dir, "call", harness.ToolFile, "hi").Stdout, "hello")
	if first.Reload(t, harness.Files{harness.ToolFile: strings.Replace(file, "state.db", "other.db", 1)}) {
		t.Error("the file was changed by a reload")
	}

	first.Signal(syscall.SIGKILL)
	first.Wait()
	again := harness.Setup{Command: harness.Command{Dir: first.Dir}, Files: harness.Files{harness.ToolFile: file}}.Run(t)
	again.Call(t, "hi", "").ExpectText(t, "hello")
	again.Call(t, "hi", "").ExpectFailure(t, "quota")
}
