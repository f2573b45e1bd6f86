package declared_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/share"
)

func TestToolSteps(t *testing.T) {
	t.Parallel()
	const after = `, {name: z, http: {url: "/z?status=500&body="}}`
	for name, test := range map[string]struct{ inner, steps, want string }{
		"text is parsed where it is JSON": {`static: {n: "${args.n}"}`, ``, `{"n":9007199254740993}`},
		"other text is a string":          {`static: "hi ${principal.sub}"`, ``, `hi ann`},
		"structured content wins":         {`static: [1], summary: one`, ``, `[1]`},
		"arguments are validated": {
			`static: 1, input_schema: {properties: {n: {type: string}}}`, ``, `error: step "s": tool "inner": invalid arguments: …`,
		},
		"scopes apply":          {`static: 1, scope: admin`, ``, `error: step "s": tool "inner": the token needs these scopes: admin`},
		"its failure is quoted": {`http: {url: "/i?status=404&body=gone"}`, ``, `error: step "s": tool "inner": inner: HTTP 404 Not Found: gone`},
		"its writes are named":  {`http: {url: /i, method: POST}`, after, "error: step \"z\": HTTP 500 Internal Server Error\nAlready written, and not undone: s"},
		"and its reads are not": {`http: {url: /i}`, after, `error: step "z": HTTP 500 Internal Server Error`},
	} {
		t.Run(name, func(t *testing.T) {
			f := serve(t, `
endpoint: {auth: {tokens: [{token: not-used-here, sub: ann}]}}
tools:
  - {name: inner, `+test.inner+`}
  - {name: t, steps: [{name: s, tool: {name: inner, arguments: {n: 9007199254740993}}}`+test.steps+`]}`)
			expect(t, f.call(t, "{}").text(), test.want)
		})
	}
	f := serve(t, `tools: [{name: i, http: {url: "/i?type=image/png&body=%00"}}, {name: t, steps: [{name: s, tool: {name: i}}]}]`)
	expect(t, f.call(t, "{}").String(), `{"content":[{"type":"image","mimeType":"image/png","data":"AA=="}]}`)
}

// nested is a tool that calls another for each of args.outer, which gets 100 bytes, in 10ms, for
// each of args.inner. Both continue on error, which no limit may let them do.
var nested = `
tools:
  - name: t
    steps: [{name: o, for_each: "${args.outer}", continue_on_error: true, tool: {name: inner, arguments: "${args}"}}]
    response: {template: done}
  - name: inner
    steps: [{name: i, for_each: "${args.inner}", continue_on_error: true, http: {url: "/i?ms=10&body=` + strings.Repeat("x", 100) + `"}}]
    response: {template: done}
`

func TestLimitsHoldAcrossNestedTools(t *testing.T) {
	t.Parallel()
	for limits, want := range map[string]string{
		"for_each: 3": "", "for_each: 2": "for_each (2)",
		"call_requests: 6": "", "call_requests: 5": "call_requests (5)",
		"call_bytes: 600B": "", "call_bytes: 599B": "call_bytes (599B)",
		"response: 100B": "", "response: 99B": "response (99B)",
	} {
		synctest.Test(t, func(t *testing.T) {
			got := serve(t, nested+"endpoint: {limits: {"+limits+"}}").call(t, `{"outer":[1,2],"inner":[1,2,3]}`).text()
			if want == "" && got != "done" || want != "" && !strings.HasSuffix(got, "past the limit "+want) {
				t.Errorf("%s: %s", limits, got)
			}
		})
	}
	for limit, want := range map[int]time.Duration{6: 10 * time.Millisecond, 5: 20 * time.Millisecond, 1: 60 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			f, began := serve(t, nested+fmt.Sprintf("endpoint: {limits: {call_concurrency: %d}}", limit)), time.Now()
			expect(t, f.call(t, `{"outer":[1,2],"inner":[1,2,3]}`).text(), "done")
			if time.Since(began) != want {
				t.Errorf("call_concurrency %d took %s, want %s", limit, time.Since(began), want)
			}
		})
	}
}

func TestStaticValuesCountTowardCallBytes(t *testing.T) {
	t.Parallel()
	f := serve(t, `
endpoint: {limits: {call_bytes: 10B}}
tools: [{name: five, static: 12345}, {name: t, steps: [{name: e, for_each: "${args.list}", tool: {name: five}}]}]`)
	expect(t, f.call(t, `{"list":[1,2]}`).text(), "[12345,12345]")
	if got := f.call(t, `{"list":[1,2,3]}`).text(); !strings.Contains(got, "call_bytes") {
		t.Error(got)
	}
}

func TestFullBuffersAreNotContinuedPast(t *testing.T) {
	t.Parallel()
	f := serve(t, nested+"endpoint: {limits: {buffers: 64MiB}}")
	ctx, r := f.request(t, compose.OpCall, compose.Tool, "t", `{"outer":[1],"inner":[1]}`)
	r.Budget.Shares = new(compose.Shares)
	r.Budget.Shares.Bytes.Add(64<<20, 0, share.Total)
	if got := f.invoke(ctx, r); got.Overloaded || !strings.Contains(got.text(), "limits.buffers") {
		t.Error(got)
	}
}

// asked is a modern client in one round: it has some answers, and ends the round for any other question.
type asked struct {
	compose.Mute
	mu      sync.Mutex
	answers rawjson.Object
}

func (a *asked) Ask(_ context.Context, questions rawjson.Object) (rawjson.Object, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if key := questions[0].Key; a.answers.Get(key) != nil {
		a.answers = a.answers.With(key, nil)
		return questions, nil
	}
	return nil, &compose.InputRequired{Questions: questions}
}

// rounds calls t until it ends, answering whichever questions pick returns, with a filter that
// asks before each call of the tool "guarded". It returns each round's questions.
func (f *fixture) rounds(t *testing.T, pick func(rawjson.Object) rawjson.Object) (last reply, questions string) {
	f.server = compose.Filtered(f.server, []compose.Filter{{Kind: "ask", Stages: compose.Stages{Gate: func(ctx context.Context, u *compose.Use) (err error) {
		if u.Component.Name == "guarded" {
			_, err = u.Request.Client.Ask(ctx, rawjson.Object{{Key: "ok", Value: []byte("1")}})
		}
		return err
	}}}})
	client, memory := &asked{}, new(compose.Memory)
	for f.client = client; len(questions) < 1000; {
		ctx, r := f.request(t, compose.OpCall, compose.Tool, "t", "{}")
		r.Memory.Restore(memory.Notes())
		last = f.invoke(ctx, r)
		if last.Input == nil {
			break
		}
		questions += string(last.Input.Questions.JSON())
		client.answers, memory = pick(last.Input.Questions), &r.Memory
	}
	return last, questions
}

func TestRoundsRepeatNothing(t *testing.T) {
	t.Parallel()
	const file = `
tools:
  - {name: guarded, http: {method: POST, url: "/g${args.n}"}}
  - name: middle
    steps: [{name: before, http: {url: /m}}, {name: g, tool: {name: guarded, arguments: {n: 9}}}]
  - name: t
    parallel: true
    steps:
      - {name: slow, http: {method: POST, url: "/slow?ms=50&type=text/x-a"}}
      - {name: broken, continue_on_error: true, http: {url: "/broken?status=500&body="}}
      - {name: never, condition: "false", http: {url: /never}}
      - {name: each, for_each: [1, 2], tool: {name: guarded, arguments: {n: "${item}"}}}
      - {name: deep, tool: {name: middle}}
      - {name: last, depends_on: [each, deep, slow], http: {url: /last}}
    response:
      template: ["${steps.slow.headers.content-type}", "${steps.broken.error}", "${has(steps.never)}", "${steps.each.body}", "${steps.deep.body}"]`
	const all = `{"each[0]/ok":1,"each[1]/ok":1,"deep/g/ok":1}`
	for want, pick := range map[string]func(rawjson.Object) rawjson.Object{
		all: func(questions rawjson.Object) rawjson.Object { return questions },
		all + `{"each[1]/ok":1,"deep/g/ok":1}{"deep/g/ok":1}`: func(questions rawjson.Object) rawjson.Object { return questions[:1] },
	} {
		synctest.Test(t, func(t *testing.T) {
			f := serve(t, file)
			last, questions := f.rounds(t, pick)
			expect(t, questions, want)
			expect(t, last.text(), `["text/x-a","HTTP 500 Internal Server Error",false,[{"at":"g1"},{"at":"g2"}],{"at":"g9"}]`)
			expect(t, strings.Join(slices.Sorted(strings.FieldsSeq(f.paths())), " "), "broken g1 g2 g9 last m slow")
		})
	}
}

func TestAFailureNamesTheWritesOfEarlierRounds(t *testing.T) {
	t.Parallel()
	f := serve(t, `
tools:
  - {name: guarded, http: {url: "/g?status=500&body="}}
  - {name: t, steps: [{name: w, http: {method: POST, url: /w}}, {name: g, tool: {name: guarded}}]}`)
	last, _ := f.rounds(t, func(questions rawjson.Object) rawjson.Object { return questions })
	expect(t, last.text(), "error: step \"g\": tool \"guarded\": guarded: HTTP 500 Internal Server Error\nAlready written, and not undone: w")
	expect(t, f.paths(), "w g")
}

func TestEachNestedToolHasItsOwnCallID(t *testing.T) {
	t.Parallel()
	f := serve(t, `
tools:
  - {name: id, static: "${call.id}"}
  - name: t
    steps: [{name: a, tool: {name: id}}, {name: b, for_each: [1, 2], tool: {name: id}}]
    response: {template: '${([call.id, steps.a.body] + steps.b.body).join(" ")}'}`)
	const outer = "01234567-89ab-4def-8123-456789abcdef"
	round := func() string {
		ctx, r := f.request(t, compose.OpCall, compose.Tool, "t", "{}")
		r.ID = outer
		return f.invoke(ctx, r).text()
	}
	ids := round()
	expect(t, round(), ids)
	distinct := map[string]bool{}
	for id := range strings.FieldsSeq(ids) {
		distinct[id] = true
		if len(id) != len(outer) || id[:24] != outer[:24] {
			t.Errorf("%s is not a UUID that begins as %s does", id, outer)
		}
	}
	if len(distinct) != 4 || !distinct[outer] {
		t.Errorf("ids %s, want the call's and three others", ids)
	}
}
