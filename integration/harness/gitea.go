package harness

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/attache-mcp/attache/internal/testtool"
)

const giteaVersion = "1.25.5"

// Every Gitea has the administrator GiteaAdmin, and every account has the password GiteaPassword.
const (
	GiteaAdmin    = "keeper"
	GiteaPassword = "only-for-these-tests"
)

// giteaSettings keep it on loopback, and from making any request of its own.
const giteaSettings = `
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %s
ROOT_URL = %s/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
`

// Gitea is a real Gitea on loopback, with no repository.
type Gitea struct {
	*Process
	// URL is http://Host, and Host is host:port.
	URL, Host string
	// Token is GiteaAdmin's, with every scope.
	Token string

	dir, path string
	account   *syscall.Credential
}

// StartGitea installs Gitea if need be, and runs it until the test ends. Settings are further lines of its app.ini.
func StartGitea(t testing.TB, settings ...string) *Gitea {
	t.Helper()
	installed := testtool.Install(t, "get-conda", "gitea", "gitea="+giteaVersion)
	host := testtool.FreeAddress(t)
	g := &Gitea{URL: "http://" + host, Host: host, path: filepath.Dir(installed) + ":" + os.Getenv("PATH")}
	g.prepareFolder(t, installed, fmt.Sprintf(giteaSettings, port(host), g.URL)+strings.Join(settings, "\n"))
	g.Run(t, "migrate")
	g.Token = g.AddUser(t, GiteaAdmin, "--admin")
	g.Process = StartProcess(t, g.command("web"))
	g.AwaitListening(t, host)
	return g
}

// prepareFolder gives Gitea a folder of its own. Gitea does not run as root, so root runs it as nobody,
// and from a copy, since nobody may be unable to reach the checkout.
func (g *Gitea) prepareFolder(t testing.TB, installed, settings string) {
	t.Helper()
	account, err := user.Current()
	if os.Getuid() == 0 {
		account, err = user.Lookup("nobody")
	}
	if err != nil {
		t.Fatal(err)
	}
	g.dir, err = os.MkdirTemp("", "gitea") //nolint:usetesting // only its owner can enter the parent of t.TempDir
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(g.dir) })
	program, err := os.ReadFile(installed)
	err = errors.Join(err, os.WriteFile(filepath.Join(g.dir, "gitea"), program, 0o755),
		os.WriteFile(filepath.Join(g.dir, "app.ini"), []byte("RUN_USER = "+account.Username+settings), 0o600))
	if os.Getuid() == 0 {
		uid, _ := strconv.Atoi(account.Uid) // both are numbers wherever there is a root
		gid, _ := strconv.Atoi(account.Gid)
		g.account = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
		err = errors.Join(err, os.Chown(g.dir, uid, gid), os.Chown(filepath.Join(g.dir, "app.ini"), uid, gid))
	}
	if err != nil {
		t.Fatal(err)
	}
}

func (g *Gitea) command(args ...string) *exec.Cmd {
	command := exec.Command(filepath.Join(g.dir, "gitea"), append([]string{"--work-path", g.dir, "--config", filepath.Join(g.dir, "app.ini")}, args...)...)
	command.Dir, command.Env = g.dir, []string{"HOME=" + g.dir, "PATH=" + g.path}
	command.SysProcAttr = &syscall.SysProcAttr{Credential: g.account}
	return command
}

// Run runs a command of the gitea program on this instance, and returns what it printed.
func (g *Gitea) Run(t testing.TB, args ...string) string {
	t.Helper()
	out, err := g.command(args...).CombinedOutput()
	if err != nil {
		t.Fatalf("gitea %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return string(out)
}

var giteaToken = regexp.MustCompile(`\b[0-9a-f]{40}\b`)

// AddUser makes an account, and returns a token of it with every scope. Flags go to `gitea admin user create`.
func (g *Gitea) AddUser(t testing.TB, name string, flags ...string) string {
	t.Helper()
	out := g.Run(t, append([]string{
		"admin", "user", "create", "--username", name, "--password", GiteaPassword, "--email", name + "@example.com",
		"--must-change-password=false", "--access-token",
	}, flags...)...)
	token := giteaToken.FindString(out)
	if token == "" {
		t.Fatalf("gitea printed no token:\n%s", out)
	}
	return token
}

// API sends a request straight to a path under /api/v1, as GiteaAdmin, with a JSON body if one is given.
func (g *Gitea) API(t testing.TB, method, path, body string) Reply {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, g.URL+"/api/v1"+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Authorization", "token "+g.Token)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	reply := Reply{Status: response.StatusCode, Header: response.Header}
	if reply.Body, err = io.ReadAll(response.Body); err != nil {
		t.Fatal(err)
	}
	return reply
}

// Seed is API for a request that must succeed.
func (g *Gitea) Seed(t testing.TB, method, path, body string) Reply {
	t.Helper()
	reply := g.API(t, method, path, body)
	if reply.Status >= http.StatusMultipleChoices {
		t.Fatalf("%s %s: %s", method, path, reply)
	}
	return reply
}

// Keys returns the top-level lines of a tool file that calls the API as GiteaAdmin.
func (g *Gitea) Keys() string {
	return fmt.Sprintf("egress: {hosts: [%q], allow_private: true}\ncredentials: {headers: {authorization: %q}}\n", g.Host, "token "+g.Token)
}
