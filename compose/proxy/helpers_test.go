package proxy_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/composetest"
	"github.com/attache-mcp/attache/compose/credentials"
	"github.com/attache-mcp/attache/compose/proxy"
	"github.com/attache-mcp/attache/internal/config/configtest"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const (
	modern = mcp.Revision20260728
	legacy = mcp.Revision20251125

	httpFile       = "name: up\negress: {hosts: [up.test]}\nupstream:\n  url: http://up.test/mcp\n"
	unavailable    = `the upstream of server "up" is unavailable`
	refusedWith    = `the upstream of server "up" refused the request with HTTP `
	perhapsWritten = "\nSent but not answered, so perhaps written: t"
)

// fake is an HTTP upstream on in-memory connections, so that tests can run on synctest's clock.
type fake struct {
	revision mcp.Revision

	mu       sync.Mutex
	handlers map[string]func(*hit)
	hits     []*hit
	sessions int
	answers  chan mcp.Message
}

// hit is one request to a fake. One without a JSON-RPC method goes by its HTTP method, or as "response".
type hit struct {
	mcp.Message
	*http.Request
	name string
	w    http.ResponseWriter
}

func (h *hit) session() string { return h.Header.Get("Mcp-Session-Id") }

func (h *hit) reply(member, value string) {
	message := fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,%q:%s}`, h.ID, member, value)
	if h.w.Header().Get("Content-Type") == "text/event-stream" {
		h.event(message)
		return
	}
	fmt.Fprint(h.w, message)
}

func (h *hit) result(format string, args ...any) { h.reply("result", fmt.Sprintf(format, args...)) }

func (h *hit) say(text string) {
	h.result(`{"content":[{"type":"text","text":%s}]}`, rawjson.String(text))
}

func (h *hit) stream(text string) {
	h.w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprint(h.w, text)
	_ = http.NewResponseController(h.w).Flush()
}

func (h *hit) event(message string) { h.stream("data: " + message + "\n\n") }

func (h *hit) hang() { <-h.Context().Done() }

func status(code int) func(*hit) { return func(h *hit) { h.w.WriteHeader(code) } }

func tool(name string) string { return `{"name":"` + name + `","inputSchema":{"type":"object"}}` }

func (f *fake) on(name string, handle func(*hit)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.handlers[name] = handle
}

func (f *fake) got(name string) []*hit {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.hits), func(h *hit) bool { return h.name != name })
}

func (f *fake) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	h := &hit{Request: r, name: r.Method, w: w}
	if r.Method == http.MethodPost {
		h.Message, _ = mcp.Parse(body)
		if h.IsResponse() {
			h.name = "response"
			f.answers <- h.Message
		} else {
			h.name = h.Message.Method
		}
	}
	f.mu.Lock()
	f.hits = append(f.hits, h)
	handle, revision := f.handlers[h.name], f.revision
	if h.name == mcp.MethodInitialize {
		f.sessions++
		w.Header().Set("Mcp-Session-Id", fmt.Sprint("s", f.sessions))
	}
	f.mu.Unlock()

	const capabilities = `{"tools":{},"resources":{"subscribe":true},"prompts":{}}`
	switch {
	case handle != nil:
		handle(h)
	case h.name == http.MethodGet:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case !h.IsRequest():
		w.WriteHeader(http.StatusAccepted)
	case h.name == mcp.MethodDiscover && revision.Modern():
		h.result(`{"supportedVersions":[%q],"capabilities":%s}`, revision, capabilities)
	case h.name == mcp.MethodDiscover:
		http.Error(w, "no session", http.StatusBadRequest)
	case h.name == mcp.MethodInitialize && !revision.Modern():
		h.result(`{"protocolVersion":%q,"capabilities":%s}`, revision, capabilities)
	case h.name == mcp.MethodListTools:
		h.result(`{"tools":[%s]}`, tool("t"))
	case h.name == mcp.MethodCallTool:
		h.say("ok")
	default:
		h.reply("error", `{"code":-32601,"message":"no such method"}`)
	}
}

type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (l pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}
func (l pipeListener) Close() error { close(l.closed); return nil }
func (pipeListener) Addr() net.Addr { return &net.UnixAddr{} }

// fixture is a proxy with what it logs.
type fixture struct {
	*fake
	t      testing.TB
	env    *compose.Env
	server compose.Server
	logs   *observer.ObservedLogs
}

func newFixture(t testing.TB, revision mcp.Revision, toolFile string) *fixture {
	t.Helper()
	f := &fixture{t: t, fake: &fake{revision: revision, handlers: map[string]func(*hit){}, answers: make(chan mcp.Message, 1000)}}
	listener, upstream := pipeListener{make(chan net.Conn), make(chan struct{})}, &http.Server{Handler: f.fake}
	go func() { _ = upstream.Serve(listener) }()
	t.Cleanup(func() { _ = upstream.Close() })

	core, logs := observer.New(zap.InfoLevel)
	f.env, f.logs = composetest.Env(t, toolFile), logs
	f.env.Log, f.env.Transport = zap.New(core), &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		select {
		case listener.conns <- far:
			return near, nil
		case <-listener.closed:
			return nil, net.ErrClosed
		}
	}}
	f.env.Health = health.New(zap.NewNop(), strings.Clone)
	f.server = proxy.New(f.env, credentials.New(t.Context(), f.env))
	if f.env.Problems.Failed() {
		t.Fatal(configtest.Report(f.env.Problems))
	}
	return f
}

func (f *fixture) logged() string {
	var text strings.Builder
	for _, entry := range f.logs.All() {
		fmt.Fprintln(&text, entry.Message, entry.ContextMap())
	}
	return text.String()
}

func (f *fixture) list(subject string, kind compose.Kind) *compose.Listing {
	f.t.Helper()
	listing, err := f.server.List(f.t.Context(), &compose.Call{Caller: &compose.Caller{Subject: subject}}, kind)
	if err != nil {
		f.t.Fatal(err)
	}
	return listing
}

func (f *fixture) keys(subject string, kind compose.Kind) string {
	var keys []string
	for _, component := range f.list(subject, kind).Components {
		keys = append(keys, component.Key())
	}
	return strings.Join(keys, " ")
}

// invoke calls the tool t, unless change makes the request something else.
func (f *fixture) invoke(subject string, change func(*compose.Request)) compose.Reply {
	ctx, r := composetest.Request(f.t, f.env, &compose.Caller{Subject: subject}, "t", "{}")
	if change != nil {
		change(r)
	}
	return r.Reply(compose.Invoke(ctx, f.server, r, nil))
}

func (f *fixture) call(subject string) string { return textOf(f.invoke(subject, nil)) }

func (f *fixture) callAs(subject string, c *client) compose.Reply {
	var call *compose.Call
	reply := f.invoke(subject, func(r *compose.Request) {
		r.Client, call = c, r.Call
		r.Memory.Restore(c.memory)
	})
	c.memory = call.Memory.Notes()
	return reply
}

func textOf(reply compose.Reply) string {
	switch {
	case reply.Error != nil:
		return fmt.Sprint(reply.Error.Code, " ", reply.Error.Message)
	case reply.Input != nil:
		return "input required"
	}
	for _, block := range rawjson.Elements(reply.Result.Members.Get("content")) {
		return rawjson.Text(block, "text")
	}
	return string(reply.Result.Members.JSON())
}

// client answers through ask, and keeps its call's memory from round to round.
type client struct {
	compose.Mute
	terms  compose.Terms
	ask    func(context.Context, rawjson.Object) (rawjson.Object, error)
	memory map[string]jsontext.Value
	heard  []string
}

func (c *client) Terms() compose.Terms      { return c.terms }
func (c *client) Log(params jsontext.Value) { c.heard = append(c.heard, string(params)) }
func (c *client) Ask(ctx context.Context, questions rawjson.Object) (rawjson.Object, error) {
	return c.ask(ctx, questions)
}

func (c *client) Progress(params rawjson.Object) { c.heard = append(c.heard, string(params.JSON())) }

// attentive are the terms of a client that takes a child's logs and questions.
var attentive = compose.Terms{LogLevel: "debug", Capabilities: []byte(`{"elicitation":{}}`)}

func answerAll(questions rawjson.Object, answer string) rawjson.Object {
	var answers rawjson.Object
	for _, question := range questions {
		answers = answers.With(question.Key, jsontext.Value(answer))
	}
	return answers
}

// modernClient ends the round at each question, and has the answer ready in the next.
func modernClient(answer string) *client {
	var seen rawjson.Object
	return &client{terms: compose.Terms{Revision: modern}, ask: func(_ context.Context, questions rawjson.Object) (rawjson.Object, error) {
		if seen.Get(questions[0].Key) == nil {
			seen = questions
			return nil, &compose.InputRequired{Questions: questions}
		}
		seen = nil
		return answerAll(questions, answer), nil
	}}
}

func expect[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func expectIn(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%.2000s", part, text)
		}
	}
}
