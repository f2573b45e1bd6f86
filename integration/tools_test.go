package integration

import (
	"bytes"
	"compress/gzip"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const toolsFile = `
egress: {hosts: [BACKEND, CLOSED, UNTRUSTED], allow_private: true}
defaults: {base_url: "http://BACKEND"}
tools:
  - name: item
    input_schema: {type: object, required: [id], properties: {id: {type: [string, integer]}}}
    http: {url: "/echo/${args.id}/info", query: {lang: "${?args.lang}"}}
  - {name: store, http: {method: POST, url: /body, body: {id: "${args.id}"}}}
  - {name: get, http: {url: "/${args.path}", follow_redirects: true}}
  - {name: fetch, http: {url: "${args.url}"}}
  - {name: impatient, http: {url: /slow, timeout: 200ms}}
  - {name: write_once, http: {method: POST, url: /broken, body: {}, retry: {max_attempts: 3}}}
  - name: chain
    steps: [{name: a, http: {url: /echo/a}}, {name: b, http: {url: /echo/b}}]
    response: {js: "ctx.steps.a.body + ctx.steps.b.body"}
resources:
  - {name: terms, uri: "shop://terms", file: terms.txt}
  - {name: logo, uri: "shop://logo", http: {url: /image}}
  - name: order
    uri: "order://{id}"
    http: {url: "/echo/${params.id}"}
    values: {id: ["17", "18", "27"]}
    list: {static: [{uri: "order://17", name: Order 17}]}
prompts:
  - name: remind
    arguments: [{name: customer, required: true, values: [acme, globex]}]
    messages: [{text: "Write to ${args.customer}."}]
`

// toolsGateway serves toolsFile, with the upstreams that it may and may not reach.
type toolsGateway struct {
	*harness.Gateway
	backend, unlisted *harness.Backend
	closed, untrusted *httptest.Server
	image             []byte
}

func toolsRun(t *testing.T) *toolsGateway {
	g := &toolsGateway{image: make([]byte, 200<<10), unlisted: harness.NewBackend(t, harness.JSON("{}"))}
	if _, err := rand.NewChaCha8([32]byte{}).Read(g.image); err != nil {
		t.Fatal(err)
	}
	g.backend = harness.NewBackend(t, g.serve)
	g.closed, g.untrusted = httptest.NewServer(nil), httptest.NewTLSServer(nil)
	t.Cleanup(g.untrusted.Close)
	hosts := strings.NewReplacer("BACKEND", g.backend.Host, "CLOSED", g.closed.Listener.Addr().String(), "UNTRUSTED", g.untrusted.Listener.Addr().String())
	g.Gateway = harness.Setup{Files: harness.Files{harness.ToolFile: hosts.Replace(toolsFile), "terms.txt": "No refunds.\n"}}.Run(t)
	t.Cleanup(g.closed.Close)
	return g
}

func (g *toolsGateway) serve(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/body":
		io.Copy(w, r.Body)
	case "/empty":
		w.WriteHeader(http.StatusNoContent)
	case "/busy":
		http.Error(w, "<h1>Come back later</h1>", http.StatusServiceUnavailable)
	case "/broken":
		panic(http.ErrAbortHandler)
	case "/away":
		http.Redirect(w, r, g.unlisted.URL, http.StatusFound)
	case "/image":
		w.Header().Set("Content-Type", "image/png")
		w.Write(g.image)
	case "/bomb":
		w.Header().Set("Content-Encoding", "gzip")
		zipped := gzip.NewWriter(w)
		zipped.Write(make([]byte, 8<<20+1))
		zipped.Close()
	case "/slow":
		select {
		case <-time.After(16 * time.Second):
			io.WriteString(w, "worth the wait")
		case <-r.Context().Done():
		}
	default:
		io.WriteString(w, r.RequestURI)
	}
}

func (g *toolsGateway) requestsFor(uri string) int {
	return len(slices.DeleteFunc(g.backend.Received(), func(r harness.Received) bool { return !strings.HasPrefix(r.URI, uri) }))
}

func TestDeclaredTools(t *testing.T) {
	t.Parallel()
	g := toolsRun(t)
	// This call waits while the others run.
	slow := make(chan harness.Reply, 1)
	go func() {
		reply, _ := g.Try(g.NewRequest(t.Context(), "1", "tools/call", `{"name":"get","arguments":{"path":"slow"}}`))
		slow <- reply
	}()
	t.Run("arguments", g.testArguments)
	t.Run("failures", g.testFailures)
	for _, era := range harness.Eras {
		t.Run("progress/"+era, func(t *testing.T) { g.testProgress(t, era) })
		t.Run("resources/"+era, func(t *testing.T) { g.testResources(t, g.Connect(t, era, nil)) })
		t.Run("prompts/"+era, func(t *testing.T) { g.testPrompts(t, g.Connect(t, era, nil)) })
	}
	t.Run("a call may outlast Envoy's default 15s", func(t *testing.T) { (<-slow).ExpectText(t, "worth the wait") })
}

func (g *toolsGateway) testArguments(t *testing.T) {
	g.Call(t, "item", `{}`).ExpectFailure(t, "invalid arguments", "id")
	for _, id := range []string{`".."`, `"."`, `""`} {
		g.Call(t, "item", `{"id":`+id+`}`).ExpectFailure(t, "${args.id}", "segment")
	}
	if count := g.requestsFor("/echo") + g.requestsFor("/info"); count > 0 {
		t.Errorf("bad arguments made %d requests", count)
	}
	g.Call(t, "item", `{"id":"../a/b?c=d#e"}`).ExpectText(t, "/echo/..%2Fa%2Fb%3Fc%3Dd%23e/info")
	g.Call(t, "item", `{"id":"%2e%2e","lang":"a&b"}`).ExpectText(t, "/echo/%252e%252e/info?lang=a%26b")
	g.Call(t, "item", `{"id":9007199254740993}`).ExpectText(t, "/echo/9007199254740993/info")
	g.Call(t, "store", `{"id":9007199254740993}`).ExpectText(t, `{"id":9007199254740993}`)
	g.Call(t, "get", `{"path":"empty"}`).ExpectText(t, "HTTP 204 No Content")
}

func (g *toolsGateway) testFailures(t *testing.T) {
	g.closed.Close() // only now, so that nothing else has had time to take its port
	for address, want := range map[string]string{g.closed.URL: "could not connect", g.unlisted.URL: "not in this server's egress.hosts", g.untrusted.URL: "TLS"} {
		reply := g.Call(t, "fetch", `{"url":"`+address+`/private?key=1"}`)
		reply.ExpectFailure(t, want)
		if strings.Contains(reply.Text(), "private") {
			t.Errorf("the failure holds the URL: %s", reply)
		}
	}
	g.Call(t, "get", `{"path":"away"}`).ExpectFailure(t, "not in this server's egress.hosts")
	if count := g.unlisted.Connections(); count > 0 {
		t.Errorf("a host that is not listed got %d connections", count)
	}
	g.Call(t, "impatient", `{}`).ExpectFailure(t, "timed out after 200ms")
	g.Call(t, "get", `{"path":"busy"}`).ExpectFailure(t, "HTTP 503", "<h1>Come back later</h1>")
	g.Call(t, "get", `{"path":"bomb"}`).ExpectFailure(t, "limit response (8MiB)")
	g.Call(t, "write_once", `{}`).ExpectFailure(t, "broke", "perhaps written")
	if count := g.requestsFor("/broken"); count != 1 {
		t.Errorf("a write was sent %d times", count)
	}
	g.ExpectStat(t, 1, "envoy_attache_calls", "tool=impatient", "outcome=timeout")
	g.ExpectStat(t, 1, "envoy_attache_calls", "tool=fetch", "outcome=denied")
}

func (g *toolsGateway) testProgress(t *testing.T, era string) {
	reply := g.In(t, era).Request(t, "tools/call", `{"name":"chain","_meta":{"progressToken":"p"}}`)
	reply.ExpectText(t, "/echo/a/echo/b")
	var got []string
	for _, event := range reply.Events {
		if params := rawjson.Get(event, "params"); rawjson.Text(params, "progressToken") == "p" {
			got = append(got, string(rawjson.Get(params, "progress"))+"/"+string(rawjson.Get(params, "total")))
		}
	}
	if !slices.Equal(got, []string{"1/2", "2/2"}) {
		t.Errorf("progress %q in %s", got, reply.Events)
	}
}

// toolsMust returns what an SDK call returned, once the test has been given to it.
func toolsMust[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func (g *toolsGateway) testResources(t *testing.T, session *sdk.ClientSession) {
	var uris []string
	for _, resource := range toolsMust(session.ListResources(t.Context(), nil))(t).Resources {
		uris = append(uris, resource.URI)
	}
	for _, template := range toolsMust(session.ListResourceTemplates(t.Context(), nil))(t).ResourceTemplates {
		uris = append(uris, template.URITemplate)
	}
	if !slices.Equal(uris, []string{"shop://terms", "shop://logo", "order://17", "order://{id}"}) {
		t.Errorf("listed %q", uris)
	}
	read := func(uri string) *sdk.ResourceContents {
		return toolsMust(session.ReadResource(t.Context(), &sdk.ReadResourceParams{URI: uri}))(t).Contents[0]
	}
	if terms, order := read("shop://terms"), read("order://a%2Fb"); terms.Text != "No refunds.\n" || order.Text != "/echo/a%2Fb" {
		t.Errorf("read %+v and %+v", terms, order)
	}
	called := toolsMust(session.CallTool(t.Context(), &sdk.CallToolParams{Name: "get", Arguments: map[string]any{"path": "image"}}))(t)
	if image, ok := called.Content[0].(*sdk.ImageContent); !ok || !bytes.Equal(image.Data, g.image) || !bytes.Equal(read("shop://logo").Blob, g.image) {
		t.Error("the image did not arrive byte for byte")
	}
	if _, err := session.ReadResource(t.Context(), &sdk.ReadResourceParams{URI: "order://a/b"}); err == nil {
		t.Error("a URI that matches nothing was read")
	}
	toolsExpectCompletion(t, session, &sdk.CompleteReference{Type: "ref/resource", URI: "order://{id}"}, "id", "1", "17", "18")
}

func (*toolsGateway) testPrompts(t *testing.T, session *sdk.ClientSession) {
	if prompts := toolsMust(session.ListPrompts(t.Context(), nil))(t).Prompts; len(prompts) != 1 || !prompts[0].Arguments[0].Required {
		t.Errorf("listed %+v", prompts)
	}
	got := toolsMust(session.GetPrompt(t.Context(), &sdk.GetPromptParams{Name: "remind", Arguments: map[string]string{"customer": "acme"}}))(t)
	if text, ok := got.Messages[0].Content.(*sdk.TextContent); !ok || text.Text != "Write to acme." {
		t.Errorf("got %+v", got.Messages[0])
	}
	if _, err := session.GetPrompt(t.Context(), &sdk.GetPromptParams{Name: "remind"}); err == nil || !strings.Contains(err.Error(), "customer") {
		t.Errorf("without its argument: %v", err)
	}
	toolsExpectCompletion(t, session, &sdk.CompleteReference{Type: "ref/prompt", Name: "remind"}, "customer", "g", "globex")
}

func toolsExpectCompletion(t *testing.T, session *sdk.ClientSession, ref *sdk.CompleteReference, name, typed string, want ...string) {
	t.Helper()
	params := &sdk.CompleteParams{Ref: ref, Argument: sdk.CompleteParamsArgument{Name: name, Value: typed}}
	if got := toolsMust(session.Complete(t.Context(), params))(t).Completion.Values; !slices.Equal(got, want) {
		t.Errorf("completed %q to %q, want %q", typed, got, want)
	}
}
