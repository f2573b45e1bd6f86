package filters_test

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/build"
	"github.com/attache-mcp/attache/compose/composetest"
	"github.com/attache-mcp/attache/compose/script"
	"github.com/attache-mcp/attache/filters"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/config/configtest"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/state"
)

var scripts *script.Pool

func TestMain(m *testing.M) {
	script.RunWorkerIfAsked()
	scripts = script.NewPool()
	status := m.Run()
	_ = scripts.Close()
	os.Exit(status)
}

// endpoint gives scripts time to spare on a busy machine.
const endpoint = `
endpoint:
  auth: {tokens: [{token: a-static-token-for-tests, sub: ci}]}
  limits: {script_time: 10s}
`

// shop is what most tests filter. Its http tools answer with the body that they sent.
const shop = `
name: shop
egress: {hosts: [api.test]}
defaults: {base_url: "https://api.test"}
tools:
  - {name: orders_get, static: an order}
  - {name: orders_list, static: orders}
  - name: refund
    input_schema: {type: object, properties: {amount: {type: number}}}
    http: {method: POST, url: /echo, body: "${args}"}
  - {name: fail, http: {method: POST, url: /fail, body: "${args}"}}
resources:
  - {name: terms, uri: "doc://terms", static: the terms}
  - {name: order, uri: "order://{id}", static: "order ${params.id}", values: {id: ["7"]}}
  - {name: broken, uri: "broken://{text}", http: {method: POST, url: /fail, body: {text: "${params.text}"}}}
prompts:
  - {name: remind, arguments: [{name: who}], messages: [{role: user, text: "Remind ${args.who}."}]}
mounts:
  - prefix: crm
    tools: [{name: find, static: a customer}]
    mounts: [{prefix: notes, tools: [{name: read, static: a note}]}]
`

var callers = map[string]struct{ claims, scope, peer string }{
	"ann": {claims: `{"role":"support","team":"blue","level":3,"realm":{"roles":["auditor"]}}`, scope: "orders:read"},
	"bob": {claims: `{"roles":["admin","billing"],"team":"red"}`, peer: "spiffe://shop/ns/billing"},
}

// caller returns who is named by "sub" or "sub/session". An empty sub is anonymous.
func caller(who string) *compose.Caller {
	sub, session, _ := strings.Cut(who, "/")
	known := callers[sub]
	return &compose.Caller{Subject: sub, Session: session, Claims: jsontext.Value(known.claims), Scopes: strings.Fields(known.scope), Peer: known.peer}
}

// served is a compiled tool file, with what it has sent upstream and recorded.
type served struct {
	*compose.Snapshot
	t   testing.TB
	env *compose.Env

	mu       sync.Mutex
	sent     []string
	warnings []string
}

func compile(t testing.TB, store state.Store, text string, beside ...string) *served {
	t.Helper()
	s := &served{t: t, env: composetest.Env(t, text, beside...)}
	if store != nil {
		s.env.Store = store
	}
	s.Snapshot = build.Snapshot(t.Context(), build.Options{
		Env: *s.env, Scripts: scripts, Filters: filters.Compile,
		Transport: func(*config.Server) http.RoundTripper { return s },
		StandIn:   func(env *compose.Env) compose.Server { return &upstream{served: s, origin: env.Name()} },
	})
	s.Audit = func(_ *compose.Request, decision compose.Decision) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if decision.Verdict == compose.Warn {
			s.warnings = append(s.warnings, decision.Filter+": "+decision.Reason)
		}
		return nil
	}
	return s
}

func serve(t testing.TB, store state.Store, text string, beside ...string) *served {
	t.Helper()
	s := compile(t, store, text, beside...)
	if s.env.Problems.Failed() {
		t.Fatalf("%s\nin:\n%s", s.problems(), text)
	}
	return s
}

// shopWith returns the shop behind filters, each written on one line.
func shopWith(filters ...string) string {
	return shop + endpoint + "filters:\n  - " + strings.Join(filters, "\n  - ") + "\n"
}

func (s *served) problems() string {
	dir := filepath.Dir(s.env.Server.Pos.File) + string(filepath.Separator)
	return strings.ReplaceAll(configtest.Report(s.env.Problems), dir, "")
}

func (s *served) RoundTrip(request *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(request.Body)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sent = append(s.sent, string(body))
	status := http.StatusOK
	if request.URL.Path == "/fail" {
		status = http.StatusInternalServerError
	}
	return &http.Response{
		StatusCode: status, Header: http.Header{"Content-Type": {"application/json"}}, Request: request,
		Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
	}, err
}

// request reads "VERB KEY ARGS", where the verb is call, read or get.
func (s *served) request(who, line string) (context.Context, *compose.Request) {
	verb, rest, _ := strings.Cut(line, " ")
	key, args, _ := strings.Cut(rest, " ")
	r := &compose.Request{Call: s.NewCall(caller(who)), Client: compose.Mute{}, Key: key, Args: jsontext.Value(args)}
	switch verb {
	case "read":
		r.Op, r.Kind = compose.OpRead, compose.Resource
	case "get":
		r.Op, r.Kind = compose.OpGet, compose.Prompt
	}
	return compose.WithCall(s.t.Context(), r.Call), r
}

func (s *served) invoke(ctx context.Context, r *compose.Request) compose.Reply {
	if err := s.Admit(ctx, r.Call, r.Method()); err != nil {
		return r.Reply(nil, err)
	}
	return r.Reply(compose.Invoke(ctx, s.Server, r, nil))
}

// do makes one request, or for "list" lists everything, and describes what the caller is told.
func (s *served) do(who, line string) string {
	if line != "list" {
		return describe(s.invoke(s.request(who, line)))
	}
	var names []string
	for _, kind := range compose.Kinds {
		listing, err := s.List(s.t.Context(), s.NewCall(caller(who)), kind)
		if err != nil {
			return "error: " + err.Error()
		}
		for _, component := range listing.Components {
			names = append(names, component.Name)
		}
	}
	return strings.Join(names, " ")
}

func describe(reply compose.Reply) string {
	switch {
	case reply.Input != nil:
		return "asks: " + rawjson.Text(reply.Input.Questions[0].Value, "params", "message")
	case reply.Error != nil:
		return fmt.Sprintf("%d: %s", reply.Error.Code, reply.Error.Message)
	}
	members := reply.Result.Members
	for _, block := range rawjson.Elements(slices.Concat(members.Get("content"), members.Get("contents"), members.Get("messages"))) {
		text := cmp.Or(rawjson.Text(block, "text"), rawjson.Text(block, "content", "text"))
		if reply.Result.IsError() {
			return "failed: " + text
		}
		return text
	}
	return string(members.JSON())
}

// step is a request and what its caller is told, where … stands for any text.
type step struct{ who, line, want string }

func (s *served) expect(steps ...step) {
	s.t.Helper()
	for i, step := range steps {
		if got := s.do(step.who, step.line); !matches(got, step.want) {
			s.t.Errorf("step %d, %s: %s\n got %s\nwant %s", i+1, step.who, step.line, got, step.want)
		}
	}
}

func matches(got, want string) bool {
	parts := strings.Split(want, "…")
	got, ok := strings.CutPrefix(got, parts[0])
	if len(parts) == 1 {
		return ok && got == ""
	}
	for _, part := range parts[1 : len(parts)-1] {
		var found bool
		_, got, found = strings.Cut(got, part)
		ok = ok && found
	}
	return ok && strings.HasSuffix(got, parts[len(parts)-1])
}

// scenario is steps against the shop behind some filters.
type scenario struct {
	filters, beside []string
	steps           []step
	// warnings are all that are recorded, and sent, unless nil, all that goes upstream.
	warnings, sent []string
}

func run(t *testing.T, scenarios map[string]scenario) {
	t.Parallel()
	for name, scenario := range scenarios {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := serve(t, nil, shopWith(scenario.filters...), scenario.beside...)
			s.expect(scenario.steps...)
			if !slices.EqualFunc(s.warnings, scenario.warnings, matches) {
				t.Errorf("warnings = %q, want %q", s.warnings, scenario.warnings)
			}
			if scenario.sent != nil && !slices.Equal(s.sent, scenario.sent) {
				t.Errorf("sent %q, want %q", s.sent, scenario.sent)
			}
		})
	}
}

const (
	everything = "orders_get orders_list refund fail crm_find crm_notes_read terms order broken remind"
	// double rewrites the arguments after the filters listed before it have seen them.
	double = `hook: {event: before_call, tools: refund, js: "({arguments: {amount: ctx.args.amount * 2}})"}`
)

func unknown(tool string) string { return fmt.Sprintf("-32602: unknown tool %q", tool) }
