// Package filtertest serves a small shop behind filters, for their tests.
package filtertest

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

// Scripts runs the hooks of every test.
var Scripts *script.Pool

// Main is the TestMain of a package that uses this one.
func Main(m *testing.M) {
	script.RunWorkerIfAsked()
	Scripts = script.NewPool()
	status := m.Run()
	_ = Scripts.Close()
	os.Exit(status)
}

// Endpoint gives scripts time to spare on a busy machine.
const Endpoint = `
endpoint:
  auth: {tokens: [{token: a-static-token-for-tests, sub: ci}]}
  limits: {script_time: 10s}
`

// Shop is what most tests filter. Its http tools answer with the body that they sent.
const Shop = `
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

// Caller returns who is named by "sub" or "sub/session". An empty sub is anonymous.
func Caller(who string) *compose.Caller {
	sub, session, _ := strings.Cut(who, "/")
	known := callers[sub]
	return &compose.Caller{Subject: sub, Session: session, Claims: jsontext.Value(known.claims), Scopes: strings.Fields(known.scope), Peer: known.peer}
}

// Served is a compiled tool file, with what it has sent upstream and recorded.
type Served struct {
	*compose.Snapshot
	T   testing.TB
	Env *compose.Env

	mu       sync.Mutex
	Sent     []string
	Warnings []string
}

// Compile loads a tool file that may have faults. A nil store is a new one in memory.
func Compile(t testing.TB, store state.Store, text string, beside ...string) *Served {
	t.Helper()
	s := &Served{T: t, Env: composetest.Env(t, text, beside...)}
	if store != nil {
		s.Env.Store = store
	}
	s.Snapshot = build.Snapshot(t.Context(), build.Options{
		Env: *s.Env, Scripts: Scripts, Filters: filters.Compile,
		Transport: func(*config.Server) http.RoundTripper { return s },
		StandIn:   func(env *compose.Env) compose.Server { return &upstream{Served: s, origin: env.Name()} },
	})
	s.Audit = func(_ *compose.Request, decision compose.Decision) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if decision.Verdict == compose.Warn {
			s.Warnings = append(s.Warnings, decision.Filter+": "+decision.Reason)
		}
		return nil
	}
	return s
}

// Serve loads a tool file that must have no fault.
func Serve(t testing.TB, store state.Store, text string, beside ...string) *Served {
	t.Helper()
	s := Compile(t, store, text, beside...)
	if s.Env.Problems.Failed() {
		t.Fatalf("%s\nin:\n%s", s.Problems(), text)
	}
	return s
}

// ShopWith returns the shop behind filters, each written on one line.
func ShopWith(filters ...string) string {
	return Shop + Endpoint + "filters:\n  - " + strings.Join(filters, "\n  - ") + "\n"
}

// Problems returns the faults and warnings of the load.
func (s *Served) Problems() string {
	dir := filepath.Dir(s.Env.Server.Pos.File) + string(filepath.Separator)
	return strings.ReplaceAll(configtest.Report(s.Env.Problems), dir, "")
}

// RoundTrip echoes the body, with a 500 for /fail.
func (s *Served) RoundTrip(request *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(request.Body)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Sent = append(s.Sent, string(body))
	status := http.StatusOK
	if request.URL.Path == "/fail" {
		status = http.StatusInternalServerError
	}
	return &http.Response{
		StatusCode: status, Header: http.Header{"Content-Type": {"application/json"}}, Request: request,
		Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
	}, err
}

// Request reads "VERB KEY ARGS", where the verb is call, read or get.
func (s *Served) Request(who, line string) (context.Context, *compose.Request) {
	verb, rest, _ := strings.Cut(line, " ")
	key, args, _ := strings.Cut(rest, " ")
	r := &compose.Request{Call: s.NewCall(Caller(who)), Client: compose.Mute{}, Key: key, Args: jsontext.Value(args)}
	switch verb {
	case "read":
		r.Op, r.Kind = compose.OpRead, compose.Resource
	case "get":
		r.Op, r.Kind = compose.OpGet, compose.Prompt
	}
	return s.T.Context(), r
}

// Invoke admits and runs a request, as the endpoint does.
func (s *Served) Invoke(ctx context.Context, r *compose.Request) compose.Reply {
	if err := s.Admit(ctx, r.Call, r.Method()); err != nil {
		return r.Reply(nil, err)
	}
	return r.Reply(compose.Invoke(ctx, s.Server, r, nil))
}

// Do makes one request, or for "list" lists everything, and describes what the caller is told.
func (s *Served) Do(who, line string) string {
	if line != "list" {
		return Describe(s.Invoke(s.Request(who, line)))
	}
	var names []string
	for _, kind := range compose.Kinds {
		listing, err := s.List(s.T.Context(), s.NewCall(Caller(who)), kind)
		if err != nil {
			return "error: " + err.Error()
		}
		for _, component := range listing.Components {
			names = append(names, component.Name)
		}
	}
	return strings.Join(names, " ")
}

// Describe puts a reply in one line.
func Describe(reply compose.Reply) string {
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

// Step is who makes a request, the request, and what they are told, where … stands for any text.
type Step [3]string

// Expect runs the steps in order.
func (s *Served) Expect(steps ...Step) {
	s.T.Helper()
	for i, each := range steps {
		who, line, want := each[0], each[1], each[2]
		if got := s.Do(who, line); !Matches(got, want) {
			s.T.Errorf("step %d, %s: %s\n got %s\nwant %s", i+1, who, line, got, want)
		}
	}
}

// Matches compares texts, where … in want stands for any text.
func Matches(got, want string) bool {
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

// Scenario is steps against the shop behind some filters.
type Scenario struct {
	Filters, Beside []string
	Steps           []Step
	// Warnings are all that are recorded, and Sent, unless nil, all that goes upstream.
	Warnings, Sent []string
}

// Run runs the scenarios side by side.
func Run(t *testing.T, scenarios map[string]Scenario) {
	t.Parallel()
	for name, test := range scenarios {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := Serve(t, nil, ShopWith(test.Filters...), test.Beside...)
			s.Expect(test.Steps...)
			if !slices.EqualFunc(s.Warnings, test.Warnings, Matches) {
				t.Errorf("warnings = %q, want %q", s.Warnings, test.Warnings)
			}
			if test.Sent != nil && !slices.Equal(s.Sent, test.Sent) {
				t.Errorf("sent %q, want %q", s.Sent, test.Sent)
			}
		})
	}
}

const (
	// Everything is the names that the shop lists.
	Everything = "orders_get orders_list refund fail crm_find crm_notes_read terms order broken remind"
	// Double rewrites the arguments after the filters listed before it have seen them.
	Double = `hook: {event: before_call, tools: refund, js: "({arguments: {amount: ctx.args.amount * 2}})"}`
)

// Unknown is what a caller is told of a tool that is absent or hidden.
func Unknown(tool string) string { return fmt.Sprintf("-32602: unknown tool %q", tool) }
