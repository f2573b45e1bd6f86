package integration

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/state/redistest"
	"github.com/attache-mcp/attache/internal/testtool"
)

const replicatedTools = `
name: shop
tools:
  - {name: hello, static: Hello}
  - {name: refund, http: {url: /refund, method: POST}}
  - {name: export, static: exported}
  - {name: send, static: sent}
  - {name: wait, http: {url: /wait}}
  - {name: job, task: true, http: {url: /wait}}
mounts:
  - {prefix: web, egress: {hosts: [%q], allow_private: true}, upstream: {url: %q}}
filters:
  - approval: {tools: [refund]}
  - quota: {tools: [export], max: 3, per: 1h}
  - flow: {trusted_servers: [shop], outbound_tools: [send], rule: taint_and_outbound}
endpoint:
  auth: %s
  state: {redis: %q, timeout: 10s, key: a-key-that-both-replicas-share-0123456789}
`

// replicas is two gateways that share a Redis, behind an Envoy that sends each request to the
// other one than the request before.
type replicas struct {
	harness.Client
	each   []*harness.Gateway
	redis  *redistest.Server
	issuer *harness.Issuer
	shop   *harness.Backend
	// waits gets each request to /wait, which is answered once it can send on release.
	waits   chan context.Context
	release chan struct{}
}

func newReplicas(t *testing.T) *replicas {
	r := &replicas{redis: redistest.Start(t), issuer: harness.NewIssuer(t), waits: make(chan context.Context, 1), release: make(chan struct{})}
	r.shop = harness.NewBackend(t, func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/wait" {
			r.waits <- request.Context()
			select {
			case <-r.release:
			case <-request.Context().Done():
			}
		}
		fmt.Fprint(w, "done")
	})
	web := newGreeter(t)
	files := harness.Files{harness.ToolFile: r.shop.Keys() + fmt.Sprintf(replicatedTools, web.Host, web.URL, r.issuer.Auth(), r.redis.URL)}
	listen := func() string {
		address := testtool.FreeAddress(t)
		r.each = append(r.each, harness.Setup{Files: files, Listen: address}.Run(t))
		return address
	}
	port := func(address string) string { return strings.TrimPrefix(address, "127.0.0.1:") }
	front := testtool.FreeAddress(t)
	ports := strings.NewReplacer("10000", port(front), "8001", port(listen()), "8002", port(listen()))
	harness.StartEnvoy(t, harness.NewestEnvoy, ports.Replace(contentOf(t, "testdata/bootstraps/balancer.yaml")), front)
	r.URL = "http://" + front + "/mcp"
	return r
}

// newGreeter serves an MCP tool, greet, that asks the user's name.
func newGreeter(t *testing.T) *harness.Backend {
	server := sdk.NewServer(&sdk.Implementation{Name: "web", Version: "1"}, nil)
	server.AddTool(&sdk.Tool{Name: "greet", InputSchema: map[string]any{"type": "object"}}, func(_ context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		if answer, ok := r.Params.InputResponses["name"].(*sdk.ElicitResult); ok {
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: fmt.Sprint("Hello, ", answer.Content["name"])}}}, nil
		}
		return &sdk.CallToolResult{InputRequests: sdk.InputRequestMap{"name": &sdk.ElicitParams{
			Message:         "Your name?",
			RequestedSchema: map[string]any{"type": "object", "properties": map[string]any{"name": map[string]any{"type": "string"}}},
		}}}, nil
	})
	return harness.NewBackend(t, sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{Stateless: true}).ServeHTTP)
}

// caller returns a client whose state no other test shares.
func (r *replicas) caller(t *testing.T) harness.Client {
	return r.As(r.issuer.Token(harness.Claims{"sub": t.Name()}))
}

// It is not parallel, because other tests' load could make Redis miss its deadline.
func TestReplicas(t *testing.T) {
	r := newReplicas(t)
	if first, second := r.caller(t).Call(t, "hello", ""), r.caller(t).Call(t, "hello", ""); first.Header.Get("replica") == second.Header.Get("replica") {
		t.Fatalf("two requests in a row went to replica %q", first.Header.Get("replica"))
	}
	for _, era := range harness.Eras {
		t.Run("questions and labels in "+era, func(t *testing.T) { r.questions(t, era) })
	}
	t.Run("an approval works once", r.approval)
	t.Run("quota", r.quota)
	t.Run("task", r.task)
	t.Run("legacy cancellation", r.cancellation)
	t.Run("Redis restarts", r.outage)
}

func (r *replicas) questions(t *testing.T, era string) {
	client := r.caller(t)
	session := client.Connect(t, era, &sdk.ClientOptions{ElicitationHandler: func(_ context.Context, asked *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
		if asked.Params.Message == "Your name?" {
			return &sdk.ElicitResult{Action: "accept", Content: map[string]any{"name": "Ada"}}, nil
		}
		return &sdk.ElicitResult{Action: "accept"}, nil
	}})
	client.Call(t, "send", "").ExpectText(t, "sent")
	for tool, want := range map[string]string{"refund": "done", "web_greet": "Hello, Ada"} {
		result, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: tool})
		if err != nil {
			t.Fatalf("%s: %v", tool, err)
		}
		if text, _ := result.Content[0].(*sdk.TextContent); text.Text != want {
			t.Errorf("%s gave %q, want %q", tool, text.Text, want)
		}
	}
	for range 2 { // web's answer has tainted the caller
		client.Call(t, "send", "").ExpectFailure(t, "flow", "taint_and_outbound")
	}
}

func (r *replicas) approval(t *testing.T) {
	client, before := r.caller(t), len(r.shop.Received())
	client.Capabilities = `{"elicitation":{}}`
	asked := client.Call(t, "refund", "")
	var retry string
	for key := range rawjson.Members([]byte(asked.Get("result", "inputRequests"))) {
		retry = fmt.Sprintf(`{"name":"refund","arguments":{},"inputResponses":{%q:{"action":"accept"}},"requestState":%s}`, key, asked.Get("result", "requestState"))
	}
	client.Request(t, "tools/call", retry).ExpectText(t, "done")
	for range 2 {
		if again := client.Request(t, "tools/call", retry); again.Get("error", "code") != "-32602" {
			t.Errorf("a repeated answer got %s", again)
		}
	}
	if sent := r.shop.Received()[before:]; len(sent) != 1 {
		t.Errorf("the shop got %v", sent)
	}
}

func (r *replicas) quota(t *testing.T) {
	for range 3 {
		r.caller(t).Call(t, "export", "").ExpectText(t, "exported")
	}
	for range 2 {
		r.caller(t).Call(t, "export", "").ExpectFailure(t, "3 per 1h")
	}
}

func (r *replicas) task(t *testing.T) {
	client := r.caller(t)
	client.Capabilities = `{"extensions":{"io.modelcontextprotocol/tasks":{}}}`
	start := func() (id string, upstream context.Context) {
		created := client.Call(t, "job", "")
		if created.Get("result", "taskId") == "" {
			t.Fatalf("no task: %s", created)
		}
		return `{"taskId":` + created.Get("result", "taskId") + `}`, <-r.waits
	}
	expectOnBoth := func(id string, parts ...string) {
		for range 2 {
			harness.ExpectContains(t, client.Request(t, "tasks/get", id).String(), parts...)
		}
	}

	id, _ := start()
	expectOnBoth(id, `"working"`)
	r.release <- struct{}{}
	testtool.Eventually(t, "the task ends", func() bool { return client.Request(t, "tasks/get", id).Get("result", "status") != `"working"` })
	expectOnBoth(id, `"completed"`, `"text":"done"`)

	id, upstream := start()
	client.Request(t, "tasks/cancel", id)
	testtool.Eventually(t, "the task's request is cancelled", func() bool { return upstream.Err() != nil })
	expectOnBoth(id, `"cancelled"`)
}

func (r *replicas) cancellation(t *testing.T) {
	client := r.caller(t).In(t, harness.Legacy)
	reply := callLater(t, client, r.shop, "wait")
	upstream := <-r.waits
	cancelled := client.Post(t, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`)
	testtool.Eventually(t, "the call's request is cancelled", func() bool { return upstream.Err() != nil })
	if got := <-reply; got.Status != http.StatusOK || len(got.Events) > 0 || got.Header.Get("replica") == cancelled.Header.Get("replica") {
		t.Errorf("the call got %s from %s, and was cancelled at %s", got, got.Header.Get("replica"), cancelled.Header.Get("replica"))
	}
}

func (r *replicas) outage(t *testing.T) {
	client := r.caller(t)
	r.redis.Stop()
	for range 2 {
		client.Call(t, "hello", "").ExpectText(t, "Hello")
	}
	for range 2 {
		harness.ExpectContains(t, client.Call(t, "export", "").Text(), "unavailable")
	}
	r.redis.Restart()
	served := map[string]bool{}
	testtool.Eventually(t, "both replicas use Redis again", func() bool {
		if reply := client.Call(t, "send", ""); reply.Text() == "sent" {
			served[reply.Header.Get("replica")] = true
		}
		return len(served) == 2
	})
	for _, replica := range r.each {
		if strings.Contains(replica.Logs(), strings.TrimPrefix(r.redis.URL, "redis://")) {
			t.Error("a log names Redis's address, which may be a secret")
		}
	}
}
