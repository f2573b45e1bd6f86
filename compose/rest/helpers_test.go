package rest_test

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/composetest"
	"github.com/attache-mcp/attache/compose/rest"
	"github.com/attache-mcp/attache/compose/steps/httpstep"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/config/configtest"
	"github.com/attache-mcp/attache/internal/outbound"
)

// use is one http block, with what it is compiled beside and called with.
type use struct {
	http string
	// defaults and limits are the members of a flow mapping.
	defaults, limits string
	args             string
	credentials      rest.Credentials
	handler          http.HandlerFunc
}

type outcome struct {
	*composetest.Upstream
	rest.Use
	response *rest.Response
	err      error
	waits    []time.Duration
	events   []compose.Event
}

const secretValue = "s3cr3t/value+1"

func (u use) compile(t *testing.T) (*compose.Env, *rest.Call) {
	t.Helper()
	env := composetest.Env(t, `
egress: {hosts: ["api.test:*", other.test]}
endpoint: {limits: {`+u.limits+`}}
defaults: {`+cmp.Or(u.defaults, `base_url: "https://api.test/v1"`)+`}
tools:
  - name: t
    http: `+u.http, "secret", secretValue, "base", "https://hidden.test/v1")
	client := rest.NewClient(env, rest.DefaultsOf(env.Server), u.credentials)
	call := client.Compile(t.Context(), template.Scope{Roots: template.Args | template.Caller}, &config.Find[*httpstep.Settings](env.Server.Tools[0].Action).HTTP)
	call.CheckBudget(30 * time.Second)
	return env, call
}

func (u use) run(t *testing.T) *outcome {
	t.Helper()
	env, call := u.compile(t)
	if env.Problems.Failed() {
		t.Fatal(configtest.Report(env.Problems))
	}
	if u.handler == nil {
		u.handler = answer(http.StatusOK, "{}")
	}
	o := &outcome{Upstream: &composetest.Upstream{Handler: u.handler}}
	env.Transport = o.Upstream
	env.Sleep = func(_ context.Context, wait time.Duration) error {
		o.waits = append(o.waits, wait)
		return nil
	}
	ctx, request := composetest.Request(t, env, &compose.Caller{Subject: "ann"}, "t", cmp.Or(u.args, "{}"))
	request.TraceContext = http.Header{"traceparent": {"00-trace"}}
	request.Trace = func(event compose.Event) { o.events = append(o.events, event) }
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	o.response, o.err = call.Do(ctx, &template.Vars{Request: request}, &o.Use)
	return o
}

func (o *outcome) expectSent(t *testing.T, want ...string) {
	t.Helper()
	if got := o.Lines(); !slices.Equal(got, want) {
		t.Errorf("sent %q, want %q; error %v", got, want, o.err)
	}
}

func (o *outcome) expectBody(t *testing.T, want string) {
	t.Helper()
	if o.err != nil {
		t.Fatalf("error %v, want %s", o.err, want)
	}
	if got := string(o.response.Body.JSON); got != want {
		t.Errorf("body %s, want %s", got, want)
	}
}

func (o *outcome) expectError(t *testing.T, want string) {
	t.Helper()
	if o.err == nil || !strings.Contains(o.err.Error(), want) {
		t.Fatalf("error %v, want %q", o.err, want)
	}
	if strings.Contains(o.err.Error(), "/v1") {
		t.Errorf("error %q holds the URL", o.err)
	}
}

// answer returns a handler that gives one response. headers are names and values in turn.
func answer(status int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		w.WriteHeader(status)
		io.WriteString(w, body)
	}
}

// inTurn returns a handler that uses each of the handlers once, and then keeps to the last.
func inTurn(handlers ...http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		handler := handlers[0]
		if len(handlers) > 1 {
			handlers = handlers[1:]
		}
		handler(w, r)
	}
}

func fault(kind outbound.Fault) http.HandlerFunc {
	return func(http.ResponseWriter, *http.Request) { panic(&outbound.Error{Fault: kind, Host: "api.test"}) }
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// tokens is credentials that move on to the next token when one is refused.
type tokens []string

func (c *tokens) Headers(context.Context, *compose.Call) (http.Header, error) {
	return http.Header{"Authorization": {(*c)[0]}}, nil
}

func (c *tokens) Forget(*compose.Caller, http.Header) bool {
	if len(*c) == 1 {
		return false
	}
	*c = (*c)[1:]
	return true
}
