package proxy_test

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/composetest"
	"github.com/attache-mcp/attache/internal/testtool"
)

func awaitExit(t *testing.T, pid string) {
	t.Helper()
	number, err := strconv.Atoi(pid)
	if err != nil || number <= 0 {
		t.Fatalf("%q is no process", pid)
	}
	testtool.Eventually(t, "the child is stopped", func() bool { return syscall.Kill(number, 0) != nil })
}

func (f *fixture) awaitChildOf(subject string) {
	testtool.Eventually(f.t, "the child lists", func() bool { return f.keys(subject, compose.Tool) != "" })
}

func TestEachCallerHasAChildIfItsEnvReadsThem(t *testing.T) {
	t.Parallel()
	f := childFixture(t, "answers", `  max_children: 2
  env: {WHO: "is ${principal.sub}", KEY: "${result.password}", KEPT: "pa$$word ${HOME} $${principal.sub}"}
credentials: {basic: {username: u, password: hunter22}}`)
	pids := map[string]string{}
	for _, who := range []string{"ann", "bob", "cy"} {
		f.awaitChildOf(who)
		expectIn(t, f.do(who, "environment", compose.Mute{}), "WHO=is "+who+"\n", "KEY=hunter22\n", "KEPT=pa$$word ${HOME} ${principal.sub}\n")
		pids[who] = f.call(who)
	}
	awaitExit(t, pids["ann"])
	expectIn(t, f.do("cy", "crash", compose.Mute{}), unavailable)
	expect(t, "bob's child", f.call("bob"), pids["bob"])
	testtool.Eventually(t, "stderr is logged", func() bool { return strings.Contains(f.logged(), "my key is ${credentials}") })
}

func TestABusyChildIsNotStoppedForAnotherCaller(t *testing.T) {
	t.Parallel()
	f := childFixture(t, "answers", "  max_children: 1\n  env: {WHO: '${principal.sub}'}\n")
	f.awaitChildOf("bob")
	f.awaitChildOf("ann")
	waited := make(chan string)
	go func() { waited <- f.do("ann", "say so, and wait for another", compose.Mute{}) }()
	testtool.Eventually(t, "ann's child is busy", func() bool { return strings.Contains(f.logged(), "waiting for another") })
	expectIn(t, f.call("bob"), "max_children: 1")
	f.do("ann", "release the other", compose.Mute{})
	expect(t, "ann's call", <-waited, "released")
}

func TestACallersChildIsStoppedWhenIdleOrOutOfDate(t *testing.T) {
	t.Parallel()
	f := childFixture(t, "answers", "  idle_timeout: 2s\n  env: {TEAM: '${?principal.claims.team}'}\n")
	inTeam := func(team string) (pid string) {
		testtool.Eventually(t, "the child answers", func() bool {
			pid = textOf(f.invoke("ann", func(r *compose.Request) { r.Caller.Claims = fmt.Appendf(nil, `{"team":%q}`, team) }))
			return !strings.Contains(pid, unavailable)
		})
		return pid
	}
	first, second := inTeam("red"), inTeam("blue")
	if first == second {
		t.Errorf("child %s served with the old variables", first)
	}
	awaitExit(t, first)
	awaitExit(t, second)
}

func TestChildSettingsThatWouldDoNothing(t *testing.T) {
	composetest.OneProblem(t, [][2]string{
		{"upstream: {command: [x], max_children: 2, env: {A: '${env.result:-x} ${result_dir}'}}", "max_children has no effect"},
		{"upstream: {command: [x], env: {A: '${principal.sub}'}}\ncredentials: {basic: {username: u, password: p}}", "credentials has no effect"},
		{"upstream: {command: [x], env: {A: '${result.encoded}'}}\ncredentials: {basic: {username: u, password: p}, headers: {a: b}}", "headers has no effect"},
	})
}

func TestABusyChildThatIsOutOfDateCountsTowardsTheLimit(t *testing.T) {
	t.Parallel()
	f := childFixture(t, "answers", "  max_children: 1\n  env: {TEAM: '${?principal.claims.team}'}\n")
	f.awaitChildOf("ann")
	waited := make(chan string)
	go func() { waited <- f.do("ann", "say so, and wait for another", compose.Mute{}) }()
	testtool.Eventually(t, "ann's child is busy", func() bool { return strings.Contains(f.logged(), "waiting for another") })
	expectIn(t, textOf(f.invoke("ann", func(r *compose.Request) { r.Caller.Claims = []byte(`{"team":"red"}`) })), "max_children: 1")
	f.do("ann", "release the other", compose.Mute{})
	expect(t, "ann's call", <-waited, "released")
}
