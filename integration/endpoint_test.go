package integration

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/testtool"
)

const endpointTools = `
name: shop
tools:
  - name: order
    input_schema: {type: object, required: [id], properties: {id: {type: integer}}}
    http: {url: "/echo", method: POST, body: {id: "${args.id}"}}
  - {name: echo, http: {url: /echo, method: POST, body: "${args}"}}
  - {name: ids, output_schema: {type: array, items: {type: integer}}, static: [1, 2]}
  - {name: wait, http: {url: "/wait/${args.name}"}}
  - {name: job, task: true, http: {url: "/wait/${args.name}"}}
  - name: twice
    steps: [{name: a, http: {url: /echo}}, {name: b, http: {url: /echo}}]
resources:
  - {name: menu, uri: "shop://menu", static: soup}
endpoint:
  limits: {read_time: 3s}
`

// endpointShop is a gateway whose backend echoes, or holds a request until the test lets it go.
type endpointShop struct {
	*harness.Gateway
	backend *harness.Backend
	// waits gets each held request: closing release answers it, and its context shows a cancellation.
	waits chan endpointWait
}

type endpointWait struct {
	context.Context
	release chan struct{}
}

func newEndpointShop(t *testing.T, envoy string) *endpointShop {
	shop := &endpointShop{waits: make(chan endpointWait, 1)}
	shop.backend = harness.NewBackend(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Path == "/echo" {
			_, _ = io.Copy(w, r.Body)
			return
		}
		wait := endpointWait{r.Context(), make(chan struct{})}
		shop.waits <- wait
		select {
		case <-wait.release:
			_, _ = io.WriteString(w, `"done"`)
		case <-wait.Done():
		}
	})
	shop.Gateway = harness.Setup{
		Command: harness.Command{Envoy: envoy},
		Files:   harness.Files{harness.ToolFile: shop.backend.Keys() + endpointTools},
	}.Run(t)
	return shop
}

// hold starts a call of the tool wait, and returns once it has reached the backend.
func (s *endpointShop) hold(ctx context.Context, t *testing.T, client harness.Client) (endpointWait, <-chan harness.Reply) {
	replies := make(chan harness.Reply, 1)
	go func() {
		reply, _ := client.Try(client.NewRequest(ctx, `"held"`, "tools/call", `{"name":"wait","arguments":{"name":"a"}}`))
		replies <- reply
	}()
	return awaitValue(t, s.waits), replies
}

func awaitValue[T any](t *testing.T, channel <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-channel:
	case <-time.After(30 * time.Second):
		t.Fatal("nothing came in 30 s")
	}
	return value
}

func TestEndpoint(t *testing.T) {
	t.Parallel()
	for _, envoy := range harness.Envoys {
		t.Run(envoy, func(t *testing.T) {
			t.Parallel()
			shop := newEndpointShop(t, envoy)
			t.Run("SDK clients", shop.sdkClients) // first, since it reads the counts from zero
			t.Run("bad input", shop.badInput)
			t.Run("sizes", shop.sizes)
			t.Run("batch", shop.batch)
			t.Run("cancellation", shop.cancellation)
			t.Run("task", shop.task)
			t.Run("slow client and slow call", shop.slowness)
			t.Run("reload", shop.reload)
		})
	}
}

func (s *endpointShop) sdkClients(t *testing.T) {
	for revision, wantIDs := range map[string]string{
		harness.Modern: "[1 2]", harness.Legacy: "map[result:[1 2]]", "2025-06-18": "map[result:[1 2]]", "2025-03-26": "<nil>",
	} {
		progress := make(chan struct{}, 8)
		session := s.Connect(t, revision, &sdk.ClientOptions{
			ProgressNotificationHandler: func(context.Context, *sdk.ProgressNotificationClientRequest) { progress <- struct{}{} },
		})
		if got := session.InitializeResult(); got.ProtocolVersion != revision || got.ServerInfo.Name != "shop" {
			t.Errorf("%s: connected with %+v", revision, got)
		}
		if list, err := session.ListTools(t.Context(), nil); err != nil || len(list.Tools) != 6 {
			t.Fatalf("%s: listed %v, %v", revision, list, err)
		}
		order, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: "order", Arguments: map[string]any{"id": 7}})
		if err != nil || order.IsError {
			t.Fatalf("%s: order gave %+v, %v", revision, order, err)
		}
		if text, _ := order.Content[0].(*sdk.TextContent); text.Text != `{"id":7}` {
			t.Errorf("%s: order gave %s", revision, text.Text)
		}
		invalid, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: "order"})
		if asResult := revision >= harness.Legacy; asResult && (err != nil || !invalid.IsError) || !asResult && err == nil {
			t.Errorf("%s: bad arguments gave %+v, %v", revision, invalid, err)
		}
		if ids, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: "ids"}); err != nil || fmt.Sprint(ids.StructuredContent) != wantIDs {
			t.Errorf("%s: ids gave %+v, %v", revision, ids, err)
		}
		if _, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: "twice", Meta: sdk.Meta{"progressToken": "p"}}); err != nil {
			t.Errorf("%s: twice gave %v", revision, err)
		}
		awaitValue(t, progress)
		if _, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: "made-up"}); err == nil {
			t.Errorf("%s: an unknown tool was called", revision)
		}
		if err := session.Close(); err != nil {
			t.Errorf("%s: closing: %v", revision, err)
		}
	}
	s.ExpectStat(t, 5, "envoy_attache_requests", "method=tools/call", "era=modern")
	s.ExpectStat(t, 15, "envoy_attache_requests", "method=tools/call", "era=legacy")
	s.ExpectStat(t, 3, "envoy_attache_requests", "method=initialize")
	s.ExpectStat(t, 4, "envoy_attache_calls", "server=shop", "tool=order", "outcome=ok")
	s.ExpectStat(t, 4, "envoy_attache_calls", "server=shop", "tool=order", "outcome=invalid")
	s.ExpectStat(t, 4, "envoy_attache_calls", "tool=twice", "outcome=ok")
	s.ExpectStat(t, 4, "envoy_attache_calls", "tool=(unknown)", "outcome=invalid")
	s.ExpectStat(t, 20, "envoy_attache_calls")
	if strings.Contains(s.Scrape(t), "made-up") {
		t.Error("a caller's text names a stat")
	}
}

func endpointEcho(args string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":` + args + `}}`
}

func (s *endpointShop) badInput(t *testing.T) {
	before := len(s.backend.Received())
	for want, body := range map[string]string{
		"unexpected EOF": endpointEcho(`{"a":"`),
		"invalid JSON":   "",
		"duplicate":      endpointEcho(`{"a":1,"a":2}`),
		"invalid UTF-8":  endpointEcho("{\"a\":\"\xff\"}"),
		"json_depth":     endpointEcho(`{"a":` + strings.Repeat("[", 126) + strings.Repeat("]", 126) + `}`),
		"spelled":        endpointEcho(`{},"Name":"order"`),
	} {
		if reply := s.Post(t, body); reply.Status != http.StatusBadRequest || !strings.Contains(reply.Text(), want) {
			t.Errorf("got %s, want 400 with %q", reply, want)
		}
	}
	if reply := s.With("Mcp-Name", "order").Call(t, "echo", "{}"); reply.Status != http.StatusBadRequest || reply.Get("error", "code") != "-32020" {
		t.Errorf("a header that contradicts the body: %s", reply)
	}
	if reply := s.With("Origin", "http://evil.example.com").Call(t, "echo", "{}"); reply.Status != http.StatusForbidden {
		t.Errorf("a foreign origin: %s", reply)
	}
	s.Call(t, "order", "{}").ExpectFailure(t, "id")
	if got := s.backend.Received()[before:]; len(got) > 0 {
		t.Errorf("the backend received %v", got)
	}

	preflight := s.NewPost(t.Context(), "")
	preflight.Method = http.MethodOptions
	if reply := s.With("Origin", "http://localhost:6274").Do(t, preflight); reply.Status != http.StatusNoContent ||
		reply.Header.Get("Access-Control-Allow-Origin") != "http://localhost:6274" {
		t.Errorf("a preflight: %s %v", reply, reply.Header)
	}
	const long = "9007199254740993"
	reply := s.Do(t, s.NewRequest(t.Context(), long, "tools/call", `{"name":"order","arguments":{"id":`+long+`}}`))
	reply.ExpectText(t, `{"id":`+long+`}`)
	if reply.Get("id") != long {
		t.Errorf("the id came back as %s", reply.Get("id"))
	}
}

func (s *endpointShop) sizes(t *testing.T) {
	const limit = 4 << 20
	argsOf := func(size int) string {
		return `{"a":"` + strings.Repeat("x", size-len(endpointEcho(`{"a":""}`))) + `"}`
	}
	for _, size := range []int{32<<10 + 1, 1<<20 + 1, limit} {
		s.Post(t, endpointEcho(argsOf(size))).ExpectText(t, argsOf(size))
	}
	chunked := s.NewPost(t.Context(), endpointEcho(argsOf(limit+1)))
	chunked.ContentLength = -1
	if reply := s.Do(t, chunked); reply.Status != http.StatusRequestEntityTooLarge || !strings.Contains(reply.Text(), "request (4MiB)") {
		t.Errorf("a body past the limit: %s", reply)
	}
	if status := awaitValue(t, s.sendHeadOnly(t, limit+1)); status != http.StatusRequestEntityTooLarge {
		t.Errorf("a length past the limit: got %d", status)
	}
}

// sendHeadOnly promises a body that never comes, and yields the response's status.
func (s *endpointShop) sendHeadOnly(t *testing.T, length int) <-chan int {
	address, _ := url.Parse(s.URL)
	connection, err := net.Dial("tcp", address.Host)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = connection.Close() })
	_, _ = fmt.Fprintf(connection, "POST /mcp HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n", address.Host, length)
	statuses := make(chan int, 1)
	go func() {
		defer close(statuses)
		if response, err := http.ReadResponse(bufio.NewReader(connection), nil); err == nil {
			defer response.Body.Close()
			statuses <- response.StatusCode
		}
	}()
	return statuses
}

func (s *endpointShop) batch(t *testing.T) {
	const batch = `[{"jsonrpc":"2.0","id":1,"method":"ping"},{"jsonrpc":"2.0","method":"notifications/initialized"},{"jsonrpc":"2.0","id":2,"method":"ping"}]`
	if reply := s.In(t, "2025-03-26").Post(t, batch); string(reply.Body) != `[{"jsonrpc":"2.0","id":1,"result":{}},{"jsonrpc":"2.0","id":2,"result":{}}]` {
		t.Errorf("got %s", reply)
	}
	if reply := s.In(t, harness.Legacy).Post(t, batch); reply.Status != http.StatusBadRequest {
		t.Errorf("a batch in a later revision: %s", reply)
	}
}

func (s *endpointShop) cancellation(t *testing.T) {
	ctx, leave := context.WithCancel(t.Context())
	wait, _ := s.hold(ctx, t, s.Client)
	leave()
	awaitValue(t, wait.Done())
	s.ExpectStat(t, 1, "envoy_attache_calls", "tool=(unknown)", "outcome=cancelled")

	legacy := s.In(t, harness.Legacy)
	ctx, leave = context.WithCancel(t.Context())
	wait, replies := s.hold(ctx, t, legacy)
	leave()
	awaitValue(t, replies)
	legacy.Call(t, "echo", "{}").ExpectText(t, "{}") // by now Envoy has seen the client leave
	if wait.Err() != nil {
		t.Error("a legacy client's leaving cancelled its call")
	}
	const cancel = `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"held"}}`
	legacy.Post(t, cancel)
	awaitValue(t, wait.Done())

	_, replies = s.hold(t.Context(), t, legacy)
	legacy.Post(t, cancel)
	if reply := awaitValue(t, replies); reply.Status != http.StatusOK || len(reply.Events) > 0 {
		t.Errorf("a cancelled call got %s", reply)
	}
	s.ExpectStat(t, 1, "envoy_attache_calls", "tool=wait", "outcome=cancelled")

	end := legacy.NewPost(t.Context(), "")
	end.Method = http.MethodDelete
	if ended, after := legacy.Do(t, end), legacy.Request(t, "ping", ""); ended.Status != http.StatusNoContent || after.Status != http.StatusNotFound {
		t.Errorf("DELETE got %s, and then ping got %s", ended, after)
	}
}

func (s *endpointShop) task(t *testing.T) {
	client := s.Client
	client.Capabilities = `{"extensions":{"io.modelcontextprotocol/tasks":{}}}`
	id := `{"taskId":` + client.Call(t, "job", `{"name":"a"}`).Get("result", "taskId") + `}`
	wait := awaitValue(t, s.waits)
	if reply := client.Request(t, "tasks/get", id); reply.Get("result", "status") != `"working"` {
		t.Errorf("got %s", reply)
	}
	close(wait.release)
	testtool.Eventually(t, "the task completes", func() bool {
		return client.Request(t, "tasks/get", id).Get("result", "result", "content") == `[{"type":"text","text":"done"}]`
	})
}

// slowness waits out Envoy's default route timeout, which is also when the first keep-alive is due.
func (s *endpointShop) slowness(t *testing.T) {
	stalled := s.sendHeadOnly(t, 10)
	response, err := s.RoundTrip(s.NewRequest(t.Context(), "1", "tools/call", `{"name":"wait","arguments":{"name":"a"}}`))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	wait := awaitValue(t, s.waits)
	time.AfterFunc(500*time.Millisecond, func() { close(wait.release) })
	body, _ := io.ReadAll(response.Body)
	harness.ExpectContains(t, string(body), ": keep-alive\n\n", `"text":"done"`)
	if status := awaitValue(t, stalled); status != http.StatusRequestTimeout {
		t.Errorf("a body that never came got %d", status)
	}
}

func (s *endpointShop) reload(t *testing.T) {
	var streams []chan string
	for _, revision := range harness.Eras {
		client := s.In(t, revision)
		request := client.NewRequest(t.Context(), "1", "subscriptions/listen", `{"notifications":{"toolsListChanged":true,"resourceSubscriptions":["shop://menu"]}}`)
		if revision == harness.Legacy {
			client.Request(t, "resources/subscribe", `{"uri":"shop://menu"}`)
			request = client.NewPost(t.Context(), "")
			request.Method = http.MethodGet
		}
		response, err := client.RoundTrip(request) //nolint:bodyclose // deferred below; the linter loses it in the goroutine
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		methods := make(chan string, 8)
		streams = append(streams, methods)
		go func() {
			for lines := bufio.NewScanner(response.Body); lines.Scan(); {
				if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok && !strings.Contains(data, "acknowledged") {
					methods <- rawjson.Text([]byte(data), "method")
				}
			}
		}()
	}
	changed := strings.NewReplacer("soup", "stew", "name: ids", "name: numbers").Replace(endpointTools)
	if !s.Reload(t, harness.Files{harness.ToolFile: s.backend.Keys() + changed}) {
		t.Fatal("the reload was refused")
	}
	for _, methods := range streams {
		if got := awaitValue(t, methods) + " " + awaitValue(t, methods); got != "notifications/tools/list_changed notifications/resources/updated" {
			t.Errorf("a stream heard %s", got)
		}
	}
}
