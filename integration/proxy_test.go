package integration

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/testtool"
)

func proxyHTTPMount(prefix, host string) string {
	return fmt.Sprintf("  - {prefix: %s, egress: {hosts: [%q], allow_private: true}, upstream: {url: \"http://%[2]s/mcp\"}}\n", prefix, host)
}

// proxyPairing is one client in front of one upstream.
type proxyPairing struct {
	harness.Client
	prefix, era string
}

func (p proxyPairing) tool(name string) string { return p.prefix + "_" + name }

func (p proxyPairing) call(t *testing.T, tool, text string) harness.Reply {
	t.Helper()
	return p.Call(t, p.tool(tool), fmt.Sprintf(`{"text":%q}`, text))
}

func proxyReceive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(time.Minute):
		t.Fatal("nothing came")
	}
	return value
}

func TestProxyForwardsInEveryPairing(t *testing.T) {
	t.Parallel()
	server, toolFile := harness.Build(t, "./integration/sdkserver"), "mounts:\n"
	for name, revision := range map[string]string{"modern": harness.Modern, "legacy": harness.Legacy} {
		address := testtool.FreeAddress(t)
		harness.StartProcess(t, exec.Command(server, "-http", address, "-revision", revision)).AwaitListening(t, address)
		toolFile += proxyHTTPMount(name+"http", address)
		toolFile += fmt.Sprintf("  - {prefix: %sstdio, upstream: {command: [%q, -revision, %q]}}\n", name, server, revision)
	}
	gateway := harness.Run(t, toolFile)

	for _, prefix := range []string{"modernhttp", "legacyhttp", "modernstdio", "legacystdio"} {
		for _, era := range harness.Eras {
			for feature, test := range map[string]func(*testing.T, proxyPairing){
				"tools": proxyTools, "resources": proxyResources, "prompts": proxyPrompts, "questions": proxyQuestions,
				"progress and cancellation": proxyCancellation, "logs": proxyLogs, "changes": proxyChanges,
			} {
				t.Run(prefix+"/"+era+"/"+feature, func(t *testing.T) { test(t, proxyPairing{gateway.In(t, era), prefix, era}) })
			}
		}
	}
	gateway.ExpectStat(t, 2, "envoy_attache_calls", "server=legacystdio", "tool=legacystdio_refuse", "outcome=error")
}

func proxyTools(t *testing.T, p proxyPairing) {
	listed := p.Request(t, "tools/list", "")
	harness.ExpectContains(t, string(listed.Body), `"name":"`+p.tool("echo")+`"`, `"resourceUri":"ui://`+p.prefix+`/chart"`)

	// The upstream insists on the header that a modern client mirrors, and a legacy one knows nothing of.
	mirroring := p
	if p.era == harness.Modern {
		mirroring.Client = p.With("Mcp-Param-Text", "=?base64?R3LDvMOfZQ==?=")
	}
	mirroring.call(t, "echo", "Grüße").ExpectText(t, "Grüße")
	if reply := p.call(t, "refuse", ""); reply.Get("error", "code") != "4711" || reply.Text() != "not today" {
		t.Errorf("got %s, want the upstream's own error", reply)
	}
	if reply := p.call(t, "absent", ""); reply.Get("error", "code") != "-32602" {
		t.Errorf("got %s, want an unknown tool", reply)
	}
}

func proxyResources(t *testing.T, p proxyPairing) {
	base := "note://" + p.prefix
	harness.ExpectContains(t, string(p.Request(t, "resources/list", "").Body), base+"/motd")
	harness.ExpectContains(t, string(p.Request(t, "resources/templates/list", "").Body), base+"/pages/{id}")
	for uri, want := range map[string]string{base + "/motd": "note://motd", base + "/pages/7": "note://pages/7", "ui://" + p.prefix + "/chart": "ui://chart"} {
		reply := p.Request(t, "resources/read", fmt.Sprintf(`{"uri":%q}`, uri))
		reply.ExpectText(t, "read "+want)
		harness.ExpectContains(t, reply.Get("result", "contents"), fmt.Sprintf(`"uri":%q`, uri))
	}
	want := map[string]string{harness.Modern: "-32602", harness.Legacy: "-32002"}[p.era]
	if reply := p.Request(t, "resources/read", `{"uri":"`+base+`/absent"}`); reply.Get("error", "code") != want {
		t.Errorf("got %s, want error %s", reply, want)
	}
	completed := p.Request(t, "completion/complete", `{"ref":{"type":"ref/resource","uri":"`+base+`/pages/{id}"},"argument":{"name":"id","value":"4"}}`)
	harness.ExpectContains(t, completed.Get("result", "completion", "values"), "note://pages/{id} 4")
}

func proxyPrompts(t *testing.T, p proxyPairing) {
	name := p.tool("greet")
	harness.ExpectContains(t, string(p.Request(t, "prompts/list", "").Body), name)
	harness.ExpectContains(t, p.Request(t, "prompts/get", `{"name":"`+name+`","arguments":{"who":"Ada"}}`).Get("result", "messages"), "Greet Ada")
	completed := p.Request(t, "completion/complete", `{"ref":{"type":"ref/prompt","name":"`+name+`"},"argument":{"name":"who","value":"A"}}`)
	harness.ExpectContains(t, completed.Get("result", "completion", "values"), `"greet A"`)
}

//nolint:staticcheck // sampling and roots are deprecated, and still forwarded
func proxyQuestions(t *testing.T, p proxyPairing) {
	asked := make(chan string, 10)
	client := sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, &sdk.ClientOptions{
		ElicitationHandler: func(_ context.Context, r *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
			asked <- r.Params.Message
			return &sdk.ElicitResult{Action: "accept", Content: map[string]any{"name": "Ada"}}, nil
		},
		CreateMessageHandler: func(context.Context, *sdk.CreateMessageRequest) (*sdk.CreateMessageResult, error) {
			asked <- "a poem"
			return &sdk.CreateMessageResult{Model: "m", Role: "assistant", Content: &sdk.TextContent{Text: "roses"}}, nil
		},
	})
	client.AddRoots(&sdk.Root{URI: "file:///project"})
	session, err := client.Connect(t.Context(), &sdk.StreamableClientTransport{Endpoint: p.URL}, &sdk.ClientSessionOptions{ProtocolVersion: p.era})
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	result, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: p.tool("interview")})
	if err != nil {
		t.Fatal(err)
	}
	if text, _ := result.Content[0].(*sdk.TextContent); text.Text != "accept Ada, roses, file:///project" || len(asked) != 2 {
		t.Errorf("got %q after %d questions, want every answer, each asked for once", text.Text, len(asked))
	}
}

func proxyCancellation(t *testing.T, p proxyPairing) {
	progress := make(chan *sdk.ProgressNotificationParams, 1)
	session := harness.Client{URL: p.URL}.Connect(t, p.era, &sdk.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, r *sdk.ProgressNotificationClientRequest) { progress <- r.Params },
	})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() {
		_, _ = session.CallTool(ctx, &sdk.CallToolParams{Name: p.tool("hang"), Arguments: map[string]any{"text": p.era}, Meta: sdk.Meta{"progressToken": "mine"}})
	}()
	if got := proxyReceive(t, progress); got.ProgressToken != "mine" || got.Message != p.era {
		t.Errorf("progress = %+v", got)
	}
	cancel()
	testtool.Eventually(t, "the upstream's call is cancelled", func() bool { return p.call(t, "was_cancelled", p.era).Text() == "true" })
}

func proxyLogs(t *testing.T, p proxyPairing) {
	params := fmt.Sprintf(`{"name":%q,"_meta":{"io.modelcontextprotocol/logLevel":"warning"}}`, p.tool("log"))
	if p.era == harness.Legacy {
		p.Request(t, "logging/setLevel", `{"level":"warning"}`)
		params = fmt.Sprintf(`{"name":%q}`, p.tool("log"))
	}
	reply := p.Request(t, "tools/call", params)
	reply.ExpectText(t, "logged")
	if len(reply.Events) != 2 || rawjson.Text(reply.Events[0], "params", "data") != "at error" {
		t.Errorf("events = %s, want the one message at or above the client's level", reply.Events)
	}
}

func proxyChanges(t *testing.T, p proxyPairing) {
	changed, updated := make(chan struct{}, 1000), make(chan string, 1000)
	session := harness.Client{URL: p.URL}.Connect(t, p.era, &sdk.ClientOptions{
		ToolListChangedHandler: func(context.Context, *sdk.ToolListChangedRequest) { changed <- struct{}{} },
		ResourceUpdatedHandler: func(_ context.Context, r *sdk.ResourceUpdatedNotificationRequest) { updated <- r.Params.URI },
	})
	uri := "note://" + p.prefix + "/motd"
	if err := session.Subscribe(t.Context(), &sdk.SubscribeParams{URI: uri}); err != nil {
		t.Fatal(err)
	}
	// The SDK does not wait for its stream to open.
	testtool.Eventually(t, "an update arrives", func() bool {
		p.call(t, "touch", "note://pages/1").ExpectText(t, "touched")
		p.call(t, "touch", "note://motd").ExpectText(t, "touched")
		return len(updated) > 0
	})
	if got := <-updated; got != uri {
		t.Errorf("updated %s, want %s", got, uri)
	}

	p.Tools(t)
	p.call(t, "grow", "new-"+p.era).ExpectText(t, "grown")
	proxyReceive(t, changed)
	if !slices.Contains(p.Tools(t), p.tool("new-"+p.era)) {
		t.Error("the list that was kept outlived the change")
	}
}

func TestProxyTasks(t *testing.T) {
	t.Parallel()
	upstream := harness.NewTaskUpstream(t)
	gateway := harness.Run(t, `
endpoint: {auth: {tokens: [{token: alice-token, sub: alice}, {token: bob-token, sub: bob}]}}
filters: [{content: {pii: redact}}]
mounts:
`+proxyHTTPMount("jobs", upstream.Host))
	gateway.Capabilities = `{"elicitation":{},"extensions":{"io.modelcontextprotocol/tasks":{}}}`
	alice, bob := gateway.As("alice-token"), gateway.As("bob-token")
	start := func(tool, args string) string {
		return `"taskId":` + alice.Call(t, "jobs_"+tool, args).Get("result", "taskId")
	}
	await := func(task, what, value string) (reply harness.Reply) {
		testtool.Eventually(t, what+" is "+value, func() bool {
			reply = alice.Request(t, "tasks/get", "{"+task+"}")
			return reply.Get("result", what) == `"`+value+`"`
		})
		return reply
	}

	task := start("confirm_delete", "")
	key := rawjson.Split([]byte(await(task, "status", "input_required").Get("result", "inputRequests")))[0].Key
	if reply := bob.Request(t, "tasks/get", "{"+task+"}"); reply.Get("error") == "" {
		t.Errorf("another caller got %s", reply)
	}
	alice.Request(t, "tasks/update", fmt.Sprintf(`{%s,"inputResponses":{%q:{"action":"accept","content":{"confirm":"ada@example.com"}}}}`, task, key))
	if result := await(task, "status", "completed").Get("result", "result"); !strings.Contains(result, "answered") || strings.Contains(result, "ada@example.com") {
		t.Errorf("result = %s, want it to have passed the filters", result)
	}

	task = start("slow_compute", `{"seconds":600}`)
	await(task, "statusMessage", "computing")
	alice.Request(t, "tasks/cancel", "{"+task+"}")
	testtool.Eventually(t, "the upstream's task is cancelled", func() bool {
		return slices.ContainsFunc(upstream.Received(), func(r harness.Received) bool { return r.Header.Get("Mcp-Method") == "tasks/cancel" })
	})

	alice.In(t, harness.Legacy).Call(t, "jobs_slow_compute", `{"label":"in line"}`).ExpectText(t, "computed in line")
}

func TestProxyChildrenDoNotOutliveAttache(t *testing.T) {
	t.Parallel()
	server := harness.Build(t, "./integration/sdkserver")
	signals := []syscall.Signal{syscall.SIGTERM}
	if runtime.GOOS == "linux" {
		signals = append(signals, syscall.SIGKILL)
	}
	for _, signal := range signals {
		t.Run(signal.String(), func(t *testing.T) {
			toolFile := fmt.Sprintf("upstream:\n  command: [%q]\n", server)
			gateway := harness.Run(t, toolFile)
			spawn := func() (child, grandchild int) {
				if _, err := fmt.Sscan(gateway.Call(t, "spawn", "").Text(), &child, &grandchild); err != nil {
					t.Fatal(err)
				}
				return child, grandchild
			}
			awaitEnd := func(pids ...int) {
				testtool.Eventually(t, "the processes have ended", func() bool {
					return !slices.ContainsFunc(pids, func(pid int) bool {
						stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // an orphan may go unreaped
						return syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ")
					})
				})
			}

			first, firstGrandchild := spawn()
			gateway.Reload(t, harness.Files{harness.ToolFile: toolFile + "  prompts: false\n"})
			if same, _ := spawn(); same != first {
				t.Error("a reload that left the command alone restarted it")
			}
			gateway.Reload(t, harness.Files{harness.ToolFile: toolFile + "  env: {MODE: other}\n"})
			awaitEnd(first, firstGrandchild)

			second, secondGrandchild := spawn()
			gateway.Signal(signal)
			awaitEnd(second, secondGrandchild)
		})
	}
}

// TestProxyServerEverything serves the example, with npx pointed at a copy that is already installed.
func TestProxyServerEverything(t *testing.T) {
	t.Parallel()
	installed := testtool.Install(t, "get-npm-package", "@modelcontextprotocol/server-everything", "2026.8.31")
	example, err := os.ReadFile(testtool.Path("examples", "proxy.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	if err := os.Symlink(filepath.Join(installed, "..", ".."), filepath.Join(dir, "node_modules")); err != nil {
		t.Fatal(err)
	}
	path := "PATH=" + filepath.Dir(testtool.Install(t, "get-node")) + ":" + os.Getenv("PATH")
	gateway := harness.Setup{Command: harness.Command{Dir: dir, Env: []string{path}}, Files: harness.Files{harness.ToolFile: string(example)}}.Run(t)
	testtool.Eventually(t, "the child has started", func() bool { return slices.Contains(gateway.Tools(t), "demo_echo") })
	if slices.Contains(gateway.Tools(t), "demo_get-env") {
		t.Error("a tool in except is listed")
	}

	for _, era := range harness.Eras {
		gateway.In(t, era).Call(t, "demo_add", `{"a":2,"b":3}`).ExpectText(t, "The sum of 2 and 3 is 5.")
		session := gateway.Connect(t, era, &sdk.ClientOptions{
			ElicitationHandler: func(context.Context, *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
				return &sdk.ElicitResult{Action: "accept", Content: map[string]any{"name": "Ada"}}, nil
			},
		})
		result, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: "demo_trigger-elicitation-request"})
		if err != nil {
			t.Fatal(err)
		}
		encoded, _ := result.MarshalJSON()
		harness.ExpectContains(t, string(encoded), "Name: Ada")
	}

	// This tool runs only as a 2025-11-25 task: a modern client polls attache's, while a legacy one waits.
	const research, topic = "demo_simulate-research-query", `{"topic":"tides"}`
	polling := gateway.Client
	polling.Capabilities = `{"extensions":{"io.modelcontextprotocol/tasks":{}}}`
	task := `{"taskId":` + polling.Call(t, research, topic).Get("result", "taskId") + `}`
	harness.ExpectContains(t, gateway.In(t, harness.Legacy).Call(t, research, topic).Text(), "Research Report: tides")
	testtool.Eventually(t, "the task has the report", func() bool {
		return strings.Contains(polling.Request(t, "tasks/get", task).Get("result", "result"), "Research Report: tides")
	})
}

func TestProxyHTTPWithSSE(t *testing.T) {
	t.Parallel()
	installed := testtool.Install(t, "get-npm-package", "@modelcontextprotocol/server-everything", "2026.8.31")
	_, port, _ := strings.Cut(testtool.FreeAddress(t), ":")
	// The server has no setting for its address.
	const onLoopback = `data:text/javascript,import {Server} from "node:net"; const listen = Server.prototype.listen;` +
		`Server.prototype.listen = function (port, then) { return listen.call(this, port, "127.0.0.1", then) }`
	server := exec.Command(testtool.Install(t, "get-node"), "--import", onLoopback, filepath.Join(installed, "dist", "index.js"), "sse")
	server.Env = []string{"PORT=" + port}
	harness.StartProcess(t, server).AwaitListening(t, "127.0.0.1:"+port)
	gateway := harness.Run(t, fmt.Sprintf(`
instructions: Be brief.
mounts:
  - prefix: old
    egress: {hosts: ["127.0.0.1:%s"], allow_private: true}
    upstream: {url: "http://127.0.0.1:%[1]s/sse", instructions: true}
`, port))
	gateway.Await(t, "it lists", func() bool { return slices.Contains(gateway.Tools(t), "old_echo") })

	for _, era := range harness.Eras {
		session := gateway.Connect(t, era, &sdk.ClientOptions{
			ElicitationHandler: func(context.Context, *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
				return &sdk.ElicitResult{Action: "accept", Content: map[string]any{"name": "Ada"}}, nil
			},
		})
		harness.ExpectContains(t, session.InitializeResult().Instructions, "Be brief.\n\n## old\n\n# Everything")
		result, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: "old_trigger-elicitation-request"})
		if err != nil {
			t.Fatal(err)
		}
		encoded, _ := result.MarshalJSON()
		harness.ExpectContains(t, string(encoded), "Name: Ada")

		failed := gateway.In(t, era).Call(t, "old_get-sum", `{"a":"one"}`)
		harness.ExpectContains(t, failed.Get("result", "_meta"), "attache/callId")
	}
	gateway.AwaitLog(t, "the upstream's tool failed")
}

func TestListFailsWhenACommandIsMissing(t *testing.T) {
	t.Parallel()
	dir := harness.Files{harness.ToolFile: "tools: {name: here, static: 1}\nupstream: {command: [no-such-program]}"}.Write(t)
	out := harness.Attache(t, dir, "list", harness.ToolFile)
	if out.Status != 1 {
		t.Errorf("exit code = %d, want 1", out.Status)
	}
	harness.ExpectContains(t, out.Stdout, "here")
	harness.ExpectContains(t, out.Stderr, "executable file not found", "the list is incomplete")
}
