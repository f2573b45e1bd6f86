package proxy_test

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/composetest"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/testtool"
)

// TestMain doubles as a legacy child. Its argument says how it takes the probe.
func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != "child" {
		os.Exit(m.Run())
	}
	if os.Args[2] == "exits-late" {
		time.Sleep(2500 * time.Millisecond)
	}
	fmt.Println("starting up")
	fmt.Fprintln(os.Stderr, "my key is", os.Getenv("KEY"))
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		request, _ := mcp.Parse(slices.Clone(lines.Bytes()))
		reply := func(result string) { fmt.Printf(`{"jsonrpc":"2.0","id":%s,"result":%s}`+"\r\n", request.ID, result) }
		switch request.Method {
		case "":
			childAnswers <- string(request.JSON())
		case "tasks/result":
			fmt.Fprintln(os.Stderr, "the task is awaited")
		case mcp.MethodDiscover:
			switch os.Args[2] {
			case "exits", "exits-late":
				os.Exit(1)
			case "answers":
				reply(`{}`)
			}
		case mcp.MethodPing:
			reply(`{}`)
		case mcp.MethodInitialize:
			reply(`{"protocolVersion":"2025-06-18","capabilities":{"tools":{}}}`)
		case mcp.MethodListTools:
			reply(`{"tools":[` + tool("t") + "," + tool("other") + `,{"name":"job","inputSchema":{"type":"object"},"execution":{"taskSupport":"required"}}]}`)
		case mcp.MethodCallTool:
			if rawjson.Get(request.Params, "task") != nil {
				reply(`{"task":{"taskId":"k"}}`)
				continue
			}
			go func() {
				reply(`{"content":` + string(compose.TextContent(childTool(rawjson.Text(request.Params, "arguments", "do")))) + `}`)
			}()
		}
	}
}

var childAnswers = make(chan string)

func childTool(do string) string {
	switch do {
	case "ask":
		fmt.Println(question(mcp.MethodElicit, "?"))
		return <-childAnswers
	case "say so, and wait for another":
		fmt.Fprintln(os.Stderr, "waiting for another")
		return <-childAnswers
	case "wait for another":
		return <-childAnswers
	case "release the other":
		childAnswers <- "released"
		return do
	case "log for the task":
		fmt.Println(`{"jsonrpc":"2.0","method":"notifications/message","params":{"data":"task","_meta":{"io.modelcontextprotocol/related-task":{"taskId":"k"}}}}`)
		return do
	case "environment":
		dir, _ := os.Getwd()
		return strings.Join(append(os.Environ(), dir), "\n")
	case "crash":
		os.Exit(3)
	case "freeze":
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
		select {}
	case "hang":
		select {}
	case "babble":
		for {
			fmt.Println("y")
		}
	case "never end the line":
		for {
			fmt.Print(strings.Repeat("x", 1000))
		}
	case "":
		return fmt.Sprint(os.Getpid())
	}
	fmt.Fprintln(os.Stderr, "working for", do)
	time.Sleep(20 * time.Millisecond)
	fmt.Printf(`{"jsonrpc":"2.0","method":"notifications/message","params":{"data":%q}}`+"\n", do)
	return do
}

func childFixture(t *testing.T, probe, more string) *fixture {
	return newFixture(t, legacy, fmt.Sprintf("name: up\nendpoint: {limits: {response: 64KiB}}\nupstream:\n  command: [%q, child, %s]\n%s", os.Args[0], probe, more))
}

func (f *fixture) do(subject, what string, c compose.Client) string {
	return f.doWith("t", subject, what, c)
}

func (f *fixture) doWith(tool, subject, what string, c compose.Client) string {
	return textOf(f.invoke(subject, func(r *compose.Request) {
		r.Key, r.Client, r.Args = tool, c, fmt.Appendf(nil, "{\r\n  \"do\": %q\n}", what)
	}))
}

func TestAChildIsDetectedHoweverItTakesTheProbe(t *testing.T) {
	t.Parallel()
	for _, probe := range []string{"answers", "exits", "ignores", "exits-late"} {
		t.Run(probe, func(t *testing.T) {
			t.Parallel()
			f := childFixture(t, probe, "")
			testtool.Eventually(t, "it lists", func() bool { return f.keys("", compose.Tool) == "t other job" })
		})
	}
}

func TestAChildsSurroundings(t *testing.T) {
	t.Parallel()
	f := childFixture(t, "answers", "  env: {KEY: hunter22}\n  dir: /\n")
	f.env.Tree.Secrets.Add("hunter22", "${env.KEY}")
	want := fmt.Sprintf("PATH=%s\nHOME=%s\nKEY=hunter22\n/", os.Getenv("PATH"), os.Getenv("HOME"))
	expect(t, "environment", f.do("", "environment", compose.Mute{}), want)
	testtool.Eventually(t, "stderr is logged", func() bool { return strings.Contains(f.logged(), "my key is ${env.KEY}") })
	expectIn(t, f.logged(), "starting up")
}

func TestAFailedChildIsRestarted(t *testing.T) {
	t.Parallel()
	for what, reason := range map[string]string{"crash": "exit status 3", "babble": "1000 lines in a row", "never end the line": "limit response"} {
		f := childFixture(t, "answers", "  stderr: ignore\n")
		before := f.call("")
		expectIn(t, f.do("", what, compose.Mute{}), unavailable)
		expectIn(t, f.logged(), reason, "restart_in:100ms")
		if after := f.call(""); after == before || strings.Contains(after, unavailable) || strings.Contains(f.logged(), "my key") {
			t.Errorf("after %q the child was %s, then %s, and logged:\n%s", what, before, after, f.logged())
		}
	}
}

func TestOnlyAFrozenChildIsReplacedAfterATimeout(t *testing.T) {
	t.Parallel()
	f := childFixture(t, "answers", "  timeout: 3s\n")
	before := f.call("")
	expectIn(t, f.do("", "hang", compose.Mute{}), "did not answer within 3s")
	expect(t, "the child", f.call(""), before)
	expectIn(t, f.do("", "freeze", compose.Mute{}), "did not answer within 3s")
	testtool.Eventually(t, "it is found frozen", func() bool { return strings.Contains(f.logged(), "the child is frozen") })
	expectIn(t, f.env.Health.Status(health.Child, "up").LastError, "frozen")
	if after := f.call(""); after == before || strings.Contains(after, unavailable) {
		t.Errorf("the child was %s, then %s", before, after)
	}
}

func TestACallerWhoCrashesAChildDelaysOnlyThemselves(t *testing.T) {
	t.Parallel()
	f := childFixture(t, "answers", "")
	for !strings.Contains(f.logged(), "its child is restarted in") {
		expectIn(t, f.do("eve", "crash", compose.Mute{}), unavailable)
	}
	expect(t, "another's call", f.do("ann", "work", compose.Mute{}), "work")
	expect(t, "a longer delay for everyone", strings.Contains(f.logged(), "restart_in:200ms"), false)
}

func TestAChildThatCannotStartIsTriedEverMoreSlowly(t *testing.T) {
	t.Parallel()
	f := newFixture(t, legacy, "name: up\nupstream: {command: [no-such-program]}")
	expect(t, "result", f.call(""), unavailable)
	testtool.Eventually(t, "it backs off", func() bool { return strings.Contains(f.logged(), "restart_in:400ms") })
	expectIn(t, f.logged(), "executable file not found")
}

func TestCallersOfOneChildHearOnlyTheirOwn(t *testing.T) {
	t.Parallel()
	f := childFixture(t, "answers", "")

	// This call logs after it has been given up.
	ctx, cancel := context.WithCancel(t.Context())
	f.invoke("", nil)
	go func() {
		for !strings.Contains(f.logged(), "working for gone") && ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
		cancel()
	}()
	call := (&compose.Snapshot{Endpoint: f.env.Tree.Endpoint}).NewCall(&compose.Caller{Subject: "gone"})
	_, _ = compose.Invoke(ctx, f.server, &compose.Request{Call: call, Client: compose.Mute{}, Key: "t", Args: []byte(`{"do":"gone"}`)}, nil)

	var callers sync.WaitGroup
	for i := range 8 {
		callers.Go(func() {
			name, c := fmt.Sprint("caller", i), &client{terms: attentive}
			expect(t, "result", f.do(name, name, c), name)
			expect(t, "logs", fmt.Sprint(c.heard), fmt.Sprintf(`[{"data":%q}]`, name))
		})
	}
	callers.Wait()
}

func TestOthersUseAChildWhileAPersonThinks(t *testing.T) {
	t.Parallel()
	f, asked, decided := childFixture(t, "answers", ""), make(chan struct{}), make(chan struct{})
	alice := &client{terms: attentive, ask: func(_ context.Context, questions rawjson.Object) (rawjson.Object, error) {
		close(asked)
		<-decided
		return answerAll(questions, accept), nil
	}}
	carol := &client{terms: attentive, ask: func(_ context.Context, questions rawjson.Object) (rawjson.Object, error) {
		return answerAll(questions, `{"action":"decline"}`), nil
	}}
	var askers sync.WaitGroup
	askers.Go(func() { expectIn(t, f.do("alice", "ask", alice), accept) })
	<-asked
	// A tool that is known to ask waits until its question can be told from hers.
	askers.Go(func() { expectIn(t, f.do("carol", "ask", carol), "decline") })

	bob := &client{terms: attentive}
	expect(t, "result", f.doWith("other", "bob", "bob", bob), "bob")
	close(decided)
	askers.Wait()
	expect(t, "logs that could be either's", len(alice.heard)+len(bob.heard), 0)
}

func TestOthersUseAChildWhileItRunsATask(t *testing.T) {
	t.Parallel()
	f, alice, bob := childFixture(t, "answers", ""), &client{terms: attentive}, &client{terms: attentive}
	ctx, r := composetest.Request(t, f.env, &compose.Caller{Subject: "alice"}, "job", "{}")
	ctx, cancel := context.WithCancel(ctx)
	r.Client = alice
	var waiting sync.WaitGroup
	waiting.Go(func() { _, _ = compose.Invoke(ctx, f.server, r, nil) })
	testtool.Eventually(t, "the task is awaited", func() bool { return strings.Contains(f.logged(), "the task is awaited") })
	expect(t, "result", f.do("bob", "log for the task", bob), "log for the task")
	cancel()
	waiting.Wait()
	expect(t, "logs", fmt.Sprint(alice.heard, bob.heard), `[{"data":"task"}] []`)
}

func TestCallsThatHearNothingShareAChild(t *testing.T) {
	t.Parallel()
	f := childFixture(t, "answers", "")
	var waiting sync.WaitGroup
	waiting.Go(func() { expect(t, "result", f.do("alice", "wait for another", compose.Mute{}), "released") })
	f.do("bob", "release the other", compose.Mute{})
	waiting.Wait()
}

// stalled is a client that has stopped reading.
type stalled struct {
	compose.Mute
	stuck, freed chan struct{}
}

func (stalled) Terms() compose.Terms { return attentive }
func (c stalled) Log(jsontext.Value) { close(c.stuck); <-c.freed }

func TestAClientThatStopsReadingDoesNotHoldUpAChild(t *testing.T) {
	t.Parallel()
	f, alice := childFixture(t, "answers", ""), stalled{stuck: make(chan struct{}), freed: make(chan struct{})}
	var waiting sync.WaitGroup
	waiting.Go(func() { expect(t, "alice's result", f.do("alice", "alice", alice), "alice") })
	<-alice.stuck
	expect(t, "bob's result", f.do("bob", "bob", compose.Mute{}), "bob")
	close(alice.freed)
	waiting.Wait()
}
