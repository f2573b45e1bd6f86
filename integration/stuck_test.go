package integration

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

func TestFaultsOfAFrozenChild(t *testing.T) {
	t.Parallel()
	g := harness.Run(t, fmt.Sprintf("name: up\nupstream: {command: [%q], timeout: 2s, list_ttl: 1h}", harness.Build(t, "./integration/sdkserver")))
	child := func() (pid int) {
		g.Await(t, "a child answers", func() bool {
			_, err := fmt.Sscan(g.Call(t, "spawn", "").Text(), &pid)
			return err == nil
		})
		return pid
	}
	frozen := child()
	if err := syscall.Kill(frozen, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	g.Await(t, "a call times out", func() bool { return g.Call(t, "was_cancelled", "").IsError() })
	g.Await(t, "health says why", func() bool { return strings.Contains(g.Health(t)["child up"].LastError, "frozen") })
	if child() == frozen {
		t.Error("the frozen child answered")
	}
	g.AwaitHealth(t, "child up", health.OK)
	g.Await(t, "the frozen child is gone", func() bool { return syscall.Kill(frozen, 0) != nil })
}

func TestFaultsOfACallerWhoCrashesAChild(t *testing.T) {
	t.Parallel()
	g := harness.Run(t, fmt.Sprintf(`
mounts:
  - {prefix: shared, upstream: {command: [%q]}}
  - {prefix: own, upstream: {command: [%[1]q], env: {CALLER: "${principal.sub}"}}}
endpoint: {auth: {tokens: [{token: the-token-of-ann, sub: ann}, {token: the-token-of-eve, sub: eve}]}}`, harness.Build(t, "./integration/sdkserver")))
	ann, eve := g.As("the-token-of-ann"), g.As("the-token-of-eve")
	for _, caller := range []harness.Client{ann, eve} {
		for _, tool := range []string{"shared_was_cancelled", "own_was_cancelled"} {
			g.Await(t, tool+" works", func() bool { return caller.Call(t, tool, "").Text() == "false" })
		}
	}

	t.Run("a child of one's own lives on", func(t *testing.T) {
		ann.Call(t, "own_grow", `{"text":"remembered"}`).ExpectText(t, "grown")
		eve.Call(t, "own_crash", "").ExpectFailure(t, "is unavailable")
		g.Await(t, "the child remembers", func() bool { return slices.Contains(ann.Tools(t), "own_remembered") })
	})

	t.Run("a call in flight at a shared child is told the truth", func(t *testing.T) {
		crash := sync.OnceFunc(func() { eve.Call(t, "shared_crash", "").ExpectFailure(t, "perhaps written") })
		reply, err := ann.Stream(ann.NewRequest(t.Context(), "1", mcp.MethodCallTool, `{"name":"shared_hang","_meta":{"progressToken":1}}`),
			func(jsontext.Value) error { crash(); return nil })
		if err != nil {
			t.Fatal(err)
		}
		reply.ExpectFailure(t, "is unavailable", "perhaps written")
	})

	t.Run("only that caller is held back", func(t *testing.T) {
		g.Await(t, "a call of theirs is not sent", func() bool {
			crash := eve.Call(t, "shared_crash", "")
			crash.ExpectFailure(t, "is unavailable")
			ann.Call(t, "shared_was_cancelled", "").ExpectText(t, "false")
			return !strings.Contains(crash.Text(), "perhaps written")
		})
		g.AwaitLog(t, "its child is restarted in")
		g.AwaitHealth(t, "child shared", health.OK, "the child")
	})
}

func TestFaultsOfASlowList(t *testing.T) {
	t.Parallel()
	var mended atomic.Bool
	upstream := harness.NewBackend(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // it is in memory
		name := "new"
		if rawjson.Text(body, "method") == mcp.MethodListTools && !mended.Load() {
			name = "old"
			time.Sleep(1100 * time.Millisecond)
		}
		harness.JSON(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"resultType":"complete","supportedVersions":[%q],"capabilities":{"tools":{}},`+
			`"tools":[{"name":%q,"inputSchema":{"type":"object"}}],"ttlMs":0}}`, rawjson.Get(body, "id"), harness.Modern, name))(w, r)
	})
	g := harness.Run(t, fmt.Sprintf("name: up\negress: {hosts: [%q], allow_private: true}\nupstream: {url: %q}", upstream.Host, upstream.URL))
	g.Request(t, mcp.MethodListTools, "")
	g.AwaitHealth(t, "upstream up list", health.Failing, "listing its tools took")

	mended.Store(true)
	time.Sleep(300 * time.Millisecond) // any list is reused for less than that
	if tools := g.Tools(t); !slices.Equal(tools, []string{"old"}) {
		t.Errorf("got %v, so the list waited for the upstream", tools)
	}
	g.Await(t, "the list catches up, and is healthy", func() bool {
		return slices.Equal(g.Tools(t), []string{"new"}) && g.Health(t)["upstream up list"].State == health.OK
	})
}

func TestFaultsOfAnUnreadLog(t *testing.T) {
	t.Parallel()
	backend := harness.NewBackend(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, strings.Repeat("a long reason ", 100), http.StatusConflict)
	})
	g := harness.Run(t, backend.Keys()+"tools: [{name: fail, http: {url: /}}, {name: quick, static: done}]")
	untilTheLogIs := func(state health.State) {
		g.Await(t, "the log's part is "+string(state), func() bool {
			for range 20 {
				g.Call(t, "fail", "").ExpectFailure(t, "409")
			}
			g.Call(t, "quick", "").ExpectText(t, "done")
			return g.Health(t)["log stderr"].State == state
		})
	}
	resume := g.StopReading()
	defer resume()
	untilTheLogIs(health.Failing)
	resume()
	untilTheLogIs(health.OK)
}
