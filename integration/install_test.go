package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/testtool"
)

const demoOrder = `{"id":"1001","status":"paid","total":42.5,"customer":"Acme Ltd"}`

func mustRun(t *testing.T, dir string, env []string, args ...string) {
	t.Helper()
	command := exec.Command(args[0], args[1:]...)
	command.Dir, command.Env = dir, append(os.Environ(), env...)
	if out, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", strings.Join(args, " "), err, out)
	}
}

// TestAFreshCloneRunsAndInstalls tries what is committed, as a newcomer would get it.
func TestAFreshCloneRunsAndInstalls(t *testing.T) {
	t.Parallel()
	clone := t.TempDir()
	mustRun(t, clone, nil, "git", "clone", "-q", "file://"+testtool.Path(), ".")
	// The clone shares the Envoy that is already here, rather than fetch it again.
	env := []string{"ATTACHE_TOOLS=" + filepath.Dir(filepath.Dir(harness.Envoy(t, harness.NewestEnvoy)))}

	t.Run("make demo", func(t *testing.T) {
		command := exec.Command("make", "demo")
		command.Dir, command.Env = clone, append(os.Environ(), env...)
		for _, name := range []string{"LISTEN", "ADMIN", "STATUS", "SHOP_HOST"} {
			command.Env = append(command.Env, name+"="+testtool.FreeAddress(t))
		}
		mustRun(t, clone, env, "make", "build") // apart, since a cold build outlasts any wait for a log line
		demo := harness.StartProcess(t, command)
		demo.AwaitLog(t, "claude mcp add --transport http shop http://127.0.0.1:")
		demo.AwaitLog(t, "Ctrl-C stops it")
		_, page := harness.Get(t, regexp.MustCompile(`http://\S+/attache/`).FindString(demo.Logs())+"tools")
		harness.ExpectContains(t, page, "refund_order")
		out, err := exec.Command("sh", "-c", regexp.MustCompile(`curl .*`).FindString(demo.Logs())).Output()
		if err != nil {
			t.Fatal(err)
		}
		harness.Reply{Body: out}.ExpectText(t, demoOrder)
	})

	shop := "SHOP_HOST=" + startShop(t)
	serves := func(t *testing.T, binary, file string, env ...string) {
		harness.Setup{Command: harness.Command{Binary: binary, Env: append(env, shop)}, File: file}.Run(t).
			Call(t, "get_order", `{"id":"1001"}`).ExpectText(t, demoOrder)
	}
	t.Run("make dist", func(t *testing.T) {
		dir := t.TempDir()
		mustRun(t, clone, env, "make", "dist")
		mustRun(t, dir, nil, "sh", "-c", `tar -xzf "$0"/dist/*.tar.gz --strip-components 1`, clone)
		serves(t, filepath.Join(dir, "attache"), filepath.Join(dir, "examples", "demo", "tools.yaml"), "ENVOY_BIN=")
	})
	t.Run("go install", func(t *testing.T) {
		dir := t.TempDir()
		mustRun(t, clone, []string{"GOBIN=" + dir, "CGO_ENABLED=0"}, "go", "install", "./cmd/attache")
		serves(t, filepath.Join(dir, "attache"), filepath.Join(clone, "examples", "demo", "tools.yaml"))
	})
}
