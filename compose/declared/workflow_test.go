package declared_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/rawjson"
)

func TestSteps(t *testing.T) {
	t.Parallel()
	const (
		a, b, c  = `{name: a, http: {url: /a}`, `{name: b, http: {url: /b}`, `{name: c, http: {url: /c}`
		failingA = `{name: a, http: {url: "/a?status=500&body=oops"}`
		write    = `{name: w, http: {method: POST, url: /w}}`
	)
	for name, test := range map[string]struct{ steps, more, paths, want string }{
		"the last step gives the value":  {a + `}, ` + b + `}`, ``, "a b", `{"at":"b"}`},
		"ties go in declaration order":   {c + `, depends_on: b}, ` + a + `}, ` + b + `}`, ``, "a b c", `{"at":"c"}`},
		"a step waits for what it reads": {`{name: c, http: {url: "/c${steps.a.body.at}${steps.a.status}"}}, ` + a + `}`, ``, "a ca200", `{"at":"ca200"}`},
		"steps as a whole are those before": {
			a + `}, {name: n, http: {url: "/${size(steps)}"}}, ` + b + `}`, ``, "a 1 b", `{"at":"b"}`,
		},
		"a false condition skips": {a + `}, ` + b + `, condition: "has(mcp.arguments.verbose)"}`, ``, "a", `{"at":"a"}`},
		"a condition sees steps, the caller and mcp": {
			a + `}, ` + b + `, condition: "steps.a.body.at == 'a' && principal.sub == 'ann' && mcp.tool.name == 't' && mcp.server == 'test'"}`, ``, "a b", `{"at":"b"}`,
		},
		"a condition that errs is fatal": {a + `, condition: args.none, continue_on_error: true}, ` + b + `}`, ``, "", `error: step "a": condition: …`},
		"a skipped step is absent":       {a + `, condition: "false"}`, `response: {template: "${steps}"}`, "", `{}`},
		"reading it fails":               {a + `, condition: "false"}, {name: b, http: {url: "/${steps.a.status}"}}`, ``, "", `error: step "b": url: ${steps.a.status}: no such value…`},
		"nothing ran":                    {a + `, condition: "false"}`, ``, "", "error: there is no result…"},
		"a skipped dependency is fatal":  {a + `, condition: "false"}, ` + b + `, depends_on: a}`, ``, "", `error: step "b": it depends on "a", which was skipped`},
		"unless its dependant is skipped too": {
			a + `, condition: "false"}, ` + b + `, depends_on: a, condition: "false"}, ` + c + `}`, ``, "c", `{"at":"c"}`,
		},
		"branches rejoin": {
			a + `, condition: "false"}, ` + b + `}, {name: c, http: {url: "/c${has(steps.a) ? steps.a.body.at : steps.b.body.at}"}}`, ``, "b cb", `{"at":"cb"}`,
		},
		"a failure stops the rest": {failingA + `}, ` + b + `}`, ``, "a", `error: step "a": HTTP 500 Internal Server Error: oops`},
		"a continued failure exposes only error": {
			failingA + `, continue_on_error: true}, ` + b + `}`, `response: {template: "${steps.a}"}`, "a b", `{"error":"HTTP 500 Internal Server Error: oops"}`,
		},
		"it is not the value": {b + `}, ` + failingA + `, continue_on_error: true}`, ``, "b a", `{"at":"b"}`},
		"it satisfies no dependency": {
			failingA + `, continue_on_error: true}, ` + b + `, depends_on: a, continue_on_error: true}`, ``, "a", `error: step "b": it depends on "a", which failed: HTTP 500…`,
		},
		"a missing value can be continued": {`{name: a, http: {url: "/${args.none}"}, continue_on_error: true}, ` + b + `}`, ``, "b", `{"at":"b"}`},
		"a failure names finished writes": {
			write + `, ` + b + `}, ` + failingA + `}`, ``, "w b a", "error: step \"a\": HTTP 500 Internal Server Error: oops\nAlready written, and not undone: w",
		},
		"so does a failure to shape": {
			write, `response: {template: "${steps.w.body.id}"}`, "w", "error: response: ${steps.w.body.id}: no such value\nAlready written, and not undone: w",
		},
		"a read-only tool has none": {write + `, ` + failingA + `}`, `annotations: {readOnlyHint: true}`, "w a", `error: step "a": HTTP 500 Internal Server Error: oops`},
		"for_each":                  {`{name: e, for_each: "${args.list}", concurrency: 1, http: {url: "/${index}${item}"}}`, ``, "0x 1y", `[{"at":"0x"},{"at":"1y"}]`},
		"for_each exposes only body": {
			`{name: e, for_each: [], http: {url: /e}}, {name: f, for_each: "${?args.none}", http: {url: /f}}`, `response: {template: "${steps}"}`, "", `{"e":{"body":[]},"f":{"body":[]}}`,
		},
		"for_each needs an array": {`{name: e, for_each: "${args}", http: {url: /e}}`, ``, "", `error: step "e": for_each: expected an array`},
		"one element fails the step": {
			`{name: e, for_each: [200, 409, 200], concurrency: 1, http: {method: PUT, url: "/e?status=${item}&body="}}`, ``, "e e",
			"error: step \"e\": element 1: HTTP 409 Conflict\nAlready written, and not undone: e (1 of 3 elements)",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := tool(t, "steps: ["+test.steps+"], "+test.more)
			expect(t, f.call(t, `{"list":["x","y"]}`).text(), test.want)
			expect(t, f.paths(), test.paths)
		})
	}
}

func TestTiming(t *testing.T) {
	t.Parallel()
	wait := func(name string, ms int, more string) string {
		return fmt.Sprintf(`{name: %s, http: {url: "/%[1]s?ms=%d"}, %s}`, name, ms, more)
	}
	const each = `steps: [{name: e, for_each: [90, 10, 80, 20], http: {url: "/${item}?ms=${item}&body=${index}"}, `
	diamond := "steps: [" + wait("a", 10, "") + "," + wait("b", 50, "depends_on: a") + "," + wait("c", 20, "depends_on: a") + "]"
	for name, test := range map[string]struct {
		tool    string
		ms      time.Duration
		want    string
		outcome compose.Outcome
	}{
		"one at a time":                {diamond, 80, `{"at":"c"}`, compose.OutcomeOK},
		"parallel has the same value":  {diamond + ", parallel: true", 60, `{"at":"c"}`, compose.OutcomeOK},
		"elements keep their order":    {each + "}]", 90, "[0,1,2,3]", compose.OutcomeOK},
		"concurrency bounds them":      {each + "concurrency: 2}]", 110, "[0,1,2,3]", compose.OutcomeOK},
		"the budget covers every step": {diamond + ", timeout: 70ms", 70, `error: step "c": the call timed out after 70ms`, compose.OutcomeTimeout},
		"and cannot be continued past": {"timeout: 5ms, steps: [" + wait("a", 10, "continue_on_error: true") + "], response: {template: x}", 5, `error: step "a": the call…`, compose.OutcomeTimeout},
		"it is 30s by default":         {"steps: [" + wait("a", 20000, "") + "," + wait("b", 20000, "") + "]", 30000, `error: step "b": the call timed out after 30s`, compose.OutcomeTimeout},
		"and widens to http.timeout":   {`http: {url: "/a?ms=50000", timeout: 1m}`, 50000, `{"at":"a"}`, compose.OutcomeOK},
		"a request has its own":        {`http: {url: "/a?ms=50", timeout: 20ms}`, 20, "error: t: the request timed out after 20ms", compose.OutcomeTimeout},
		"a failure cancels the rest": {
			`parallel: true, steps: [{name: w, http: {method: POST, url: "/w?ms=900"}}, {name: f, http: {url: "/f?ms=10&status=400&body="}}]`,
			10, "error: step \"f\": HTTP 400 Bad Request\nSent but not answered, so perhaps written: w", compose.OutcomeError,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f, began := tool(t, test.tool), time.Now()
				got := f.call(t, "{}")
				expect(t, got.text(), test.want)
				if time.Since(began) != test.ms*time.Millisecond || got.Outcome != test.outcome {
					t.Errorf("%s after %s, want %s after %dms", got.Outcome, time.Since(began), test.outcome, test.ms)
				}
			})
		})
	}
}

func TestDefaultsFollowAnUpstreamOnlyToTheFilesHosts(t *testing.T) {
	t.Parallel()
	for steps, keeps := range map[string]bool{
		`{name: a, http: {url: "/a?body=http://api.test/b"}}, {name: b, http: {url: "${steps.a.body}"}}`:   true,
		`{name: a, http: {url: "/a?body=http://other.test/b"}}, {name: b, http: {url: "${steps.a.body}"}}`: false,
		`{name: a, http: {url: /a}}, {name: b, for_each: "${args.urls}", http: {url: "${item}"}}`:          false,
	} {
		f := serve(t, "tools: [{name: t, steps: ["+steps+"]}]\ndefaults: {base_url: 'http://api.test', headers: {x-key: k}}")
		f.call(t, `{"urls":["http://api.test/b"]}`)
		if sent := f.Sent()[1]; (sent.Header["X-Key"] != nil) != keeps {
			t.Errorf("%s: sent %v", steps, sent.Header)
		}
	}
}

func TestAContinuedErrorHidesSecrets(t *testing.T) {
	t.Parallel()
	f := serve(t, `tools: [{name: t, steps: [{name: a, continue_on_error: true, http: {url: "/a?status=401&body=${file:key}"}}], response: {template: "${steps.a.error}"}}]`,
		"key", "hunter22")
	expect(t, f.call(t, "{}").text(), "HTTP 401 Unauthorized: ${file:key}")
}

// listener is a client that notes progress, and whether it was detached.
type listener struct {
	compose.Mute
	mu       sync.Mutex
	progress []string
	detached bool
}

func (*listener) Terms() compose.Terms { return compose.Terms{Progress: true} }

func (l *listener) Progress(params rawjson.Object) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.progress = append(l.progress, string(params.JSON()))
}

func TestProgress(t *testing.T) {
	t.Parallel()
	for members, want := range map[string]string{
		`steps: [{name: a, http: {url: /a}}, {name: b, condition: "false", http: {url: /b}}]`: `{"progress":1,"message":"a: done","total":2}` +
			`{"progress":2,"message":"b: skipped","total":2}`,
		`http: {url: "/a?body=1", repeat: {while: "response.body < 2", with: {url: "/a?body=2"}}}`: `{"progress":1,"message":"t: response 1, more to come"}` +
			`{"progress":2,"message":"t: done"}`,
		`steps: [{name: e, for_each: [1], http: {url: /e}}]`: `{"progress":1,"message":"e[0]: done"}{"progress":2,"message":"e: done"}`,
		`http: {url: /a}`: "",
	} {
		f, client := tool(t, members), &listener{}
		f.client = client
		f.call(t, "{}")
		expect(t, strings.Join(client.progress, ""), want)
	}
}

func TestTrace(t *testing.T) {
	t.Parallel()
	f := serve(t, `
tools:
  - {name: inner, http: {url: /i}}
  - {name: t, steps: [{name: s, condition: "false", http: {url: /s}}, {name: e, for_each: [1], tool: {name: inner}}]}`)
	var got []string
	f.trace = func(event compose.Event) {
		got = append(got, []string{"decision", "step", "skip", "request"}[event.Kind]+" "+event.Path+" "+event.URL+string(event.Received))
	}
	f.call(t, "{}")
	want := []string{"decision  ", "skip s ", "decision e[0]/ ", `request e[0]/inner http://api.test/i{"at":"i"}`, "step e[0]/inner ", "step e[0] ", "step e "}
	if !slices.Equal(got, want) {
		t.Errorf("trace %q, want %q", got, want)
	}
}
