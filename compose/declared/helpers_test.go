package declared_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/composetest"
	"github.com/attache-mcp/attache/compose/declared"
	"github.com/attache-mcp/attache/compose/script"
	"github.com/attache-mcp/attache/internal/config/configtest"
	"github.com/attache-mcp/attache/internal/rawjson"
)

var scripts *script.Pool

func TestMain(m *testing.M) {
	script.RunWorkerIfAsked()
	scripts = script.NewPool()
	status := m.Run()
	scripts.Close()
	os.Exit(status)
}

// fixture is a compiled tool file in front of an upstream that does as each request's query says.
type fixture struct {
	*composetest.Upstream
	env    *compose.Env
	server compose.Server
	client compose.Client
	caller *compose.Caller
	trace  func(compose.Event)
}

// obey waits for ms and answers with status, type and body, which is by default the request's path.
func obey(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	if ms, err := strconv.Atoi(query.Get("ms")); err == nil && compose.Sleep(r.Context(), time.Duration(ms)*time.Millisecond) != nil {
		return
	}
	w.Header().Set("X-Other", "1")
	if query.Has("type") {
		w.Header().Set("Content-Type", query.Get("type"))
	}
	if status, err := strconv.Atoi(query.Get("status")); err == nil {
		w.WriteHeader(status)
	}
	if query.Has("body") {
		io.WriteString(w, query.Get("body"))
	} else {
		fmt.Fprintf(w, `{"at":%q}`, r.URL.Path[1:])
	}
}

func compile(t testing.TB, text string, beside ...string) *fixture {
	t.Helper()
	f := &fixture{Upstream: &composetest.Upstream{Handler: obey}, client: compose.Mute{}, caller: &compose.Caller{Subject: "ann"}}
	// These follow the test's own lines, so as not to move their positions.
	text += "\negress: {hosts: [api.test, other.test]}"
	if !strings.Contains(text, "defaults:") {
		text += "\ndefaults: {base_url: 'http://api.test'}"
	}
	f.env = composetest.Env(t, strings.TrimPrefix(text, "\n"), beside...)
	f.env.Transport = f.Upstream
	var link func()
	f.server, link = declared.Compile(t.Context(), f.env, declared.Options{Scripts: scripts, Self: func() compose.Server { return f.server }})
	link()
	return f
}

func serve(t testing.TB, text string, beside ...string) *fixture {
	t.Helper()
	f := compile(t, text, beside...)
	if f.env.Problems.Failed() {
		t.Fatal(configtest.Report(f.env.Problems))
	}
	return f
}

// tool serves one tool called t, given the members of a flow mapping.
func tool(t testing.TB, members string) *fixture {
	t.Helper()
	return serve(t, "tools: [{name: t, "+members+"}]")
}

func (f *fixture) request(t testing.TB, op compose.Op, kind compose.Kind, key, args string) (context.Context, *compose.Request) {
	ctx, r := composetest.Request(t, f.env, f.caller, key, args)
	r.Op, r.Kind, r.Client, r.Trace = op, kind, f.client, f.trace
	return ctx, r
}

func (f *fixture) invoke(ctx context.Context, r *compose.Request) reply {
	return reply{r.Reply(compose.Invoke(ctx, f.server, r, nil))}
}

// call calls the tool t.
func (f *fixture) call(t testing.TB, args string) reply {
	return f.invoke(f.request(t, compose.OpCall, compose.Tool, "t", args))
}

// paths returns the paths that were requested, in order, with spaces between.
func (f *fixture) paths() string {
	var paths []string
	for _, sent := range f.Sent() {
		path, _, _ := strings.Cut(strings.TrimPrefix(sent.URL, "http://api.test/"), "?")
		paths = append(paths, path)
	}
	return strings.Join(paths, " ")
}

type reply struct{ compose.Reply }

// String returns the result as JSON, or an error as its code and message.
func (r reply) String() string {
	switch {
	case r.Error != nil:
		return fmt.Sprint(r.Error.Code, " ", r.Error.Message)
	case r.Input != nil:
		return "input required: " + string(r.Input.Questions.JSON())
	}
	return string(r.Result.Members.JSON())
}

// text returns a tool's text, after "error: " where it failed.
func (r reply) text() string {
	if r.Result == nil {
		return r.String()
	}
	var texts []string
	for _, block := range rawjson.Elements(r.Result.Members.Get("content")) {
		texts = append(texts, rawjson.Text(block, "text"))
	}
	if r.Result.IsError() {
		texts = slices.Insert(texts, 0, "error: ")
	}
	return strings.Join(texts, "")
}

// expect compares two texts, of which want may end in … to stand for the rest.
func expect(t testing.TB, got, want string) {
	t.Helper()
	if prefix, cut := strings.CutSuffix(want, "…"); got != want && (!cut || !strings.HasPrefix(got, prefix)) {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}
