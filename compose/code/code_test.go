package code_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/build"
	"github.com/attache-mcp/attache/compose/code"
	"github.com/attache-mcp/attache/compose/composetest"
	"github.com/attache-mcp/attache/compose/search"
	"github.com/attache-mcp/attache/filters"
	"github.com/attache-mcp/attache/filters/filtertest"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/outbound"
	"github.com/attache-mcp/attache/internal/rawjson"
)

func TestMain(m *testing.M) { filtertest.Main(m) }

// endpoint gives code time to spare under the race detector, and is open for more limits.
const endpoint = `
endpoint:
  discovery: code
  auth: {tokens: [{token: a-static-token-for-tests, sub: ci}]}
  limits: {script_time: 10s, code_time: 1m`

func shop(t testing.TB, entries ...string) *filtertest.Served {
	t.Helper()
	return filtertest.Serve(t, nil, filtertest.Shop+endpoint+"}\nfilters: ["+strings.Join(entries, ", ")+"]",
		"tools.lock.yaml", "version: 1\ntools: {}\n")
}

func run(source string) string {
	return `call run_code {"code":` + string(rawjson.String(source)) + "}"
}

// expect compares all the texts of a result, with " | " between them.
func expect(t *testing.T, s *filtertest.Served, source, want string) compose.Reply {
	t.Helper()
	reply := s.Invoke(s.Request("ann", run(source)))
	got := filtertest.Describe(reply)
	if reply.Result != nil {
		for i, block := range rawjson.Elements(reply.Result.Members.Get("content")) {
			if i > 0 {
				got += " | " + rawjson.Text(block, "text")
			}
		}
	}
	if !filtertest.Matches(got, want) {
		t.Errorf("%s\n got %.1000s\nwant %s", source, got, want)
	}
	return reply
}

func TestWhatCodeReturnsAndThrows(t *testing.T) {
	t.Parallel()
	s := shop(t)
	const signature = "\ntools.refund({amount?:number})"
	for _, test := range [][2]string{
		{`return await tools.orders_get()`, "an order"},
		{`const r = await tools.refund({amount: 2}); return {twice: r.amount * 2, none: undefined}`, `{"twice":4}`},
		{`return Promise.all([tools.crm_find(), tools["orders_list"]({})])`, `["a customer","orders"]`},
		{`const r = await tools.refund({amount: 9007199254740993n}); return [typeof r.amount, JSON.stringify(r)]`, `["bigint","{\"amount\":9007199254740993}"]`},
		{`console.log("n", 1, {a: [1]}, new Error("e"), new Set); return ""`, "\"\" | Logged:\nn 1 {\"a\":[1]} Error: e [object Set]"},
		{`console.warn("only")`, "Logged:\nonly"},
		{`1 // a comment`, "The code returned nothing."},
		{`[1].forEach(async () => console.log(await tools.orders_get())); return null`, "null | Logged:\nan order"},
		{`return (await Promise.allSettled([tools.fail()]))[0]`, `{"status":"rejected","reason":"Error: fail: …500…"}`},
		{`try { await tools.fail() } catch (e) { return e instanceof Error && e.message }`, "fail: …500…"},
		{`return {get a() { console.log({b: 1}); return [2] }}`, "{\"a\":[2]} | Logged:\n{\"b\":1}"},
		{`return [typeof require, typeof fetch, typeof process, typeof setTimeout].join()`, "undefined,undefined,undefined,undefined"},
		{`globalThis.left = 1; Object.prototype.spoilt = 1; return 1`, "1"},
		{`return [typeof left, typeof {}.spoilt]`, `["undefined","undefined"]`},

		{"\n\nreturn 1 +* 2", "failed: line 3, column 11: Unexpected token *"},
		{"console.log('before')\nawait tools.orders_get()\nnull.x", "failed: line 3: TypeError: … | Logged:\nbefore"},
		{"const p = tools.fail()\nawait tools.orders_get()\nawait p", "failed: line 1: Error: fail: …500…"},
		{"\ntools.fail(); return 1", "failed: line 2: Error: fail: …"},
		{"\nawait tools.refnd()", `failed: line 2: Error: unknown tool "refnd". The nearest:` + signature},
		{`await tools.run_code({code: "1"})`, `failed: line 1: Error: unknown tool "run_code"…`},
		{`await tools.refund({amount: "many"})`, "failed: line 1: Error: refund: invalid arguments: …" + signature},
		{`await tools.refund(5)`, "failed: line 1: Error: refund: a tool takes one object of arguments" + signature},
		{`await tools.refund({}, 5)`, "failed: line 1: Error: refund: a tool takes one object of arguments" + signature},
		{`await tools.refund({amount: 0 / 0})`, "failed: line 1: TypeError: the arguments of refund: …not finite"},
		{`throw {code: 7}`, `failed: {"code":7}`},
		{`throw "plain"`, "failed: plain"},
		{`return {forgot: tools.orders_get()}`, "failed: the value holds a Promise, which has no JSON form"},
		{`await new Promise(() => {})`, "failed: the code waits for a promise that nothing will settle"},
		{`}), (() => {`, "failed: the code closes a brace that it did not open"},
		{`await 1; (function f() { f() })()`, "failed: …stack…"},

		{`await tools.orders_get(); await tools.refund({amount: 1}); await tools.fail()`,
			"failed: line 1: Error: fail: …\nAlready written, and not undone: refund({\"amount\":1})"},
		{`await Promise.all([tools.absent(), tools.refund({amount: 2})])`, "failed: …\nAlready written, and not undone: refund({\"amount\":2})"},
		{`for (let i = 0; i < 23; i++) await tools.refund({amount: i}); throw 1`, `failed: 1…refund({"amount":19}), 3 more of refund`},
	} {
		expect(t, s, test[0], test[1])
	}
	if reply := expect(t, s, "null.x", "failed: …"); reply.Outcome != compose.OutcomeInvalid {
		t.Errorf("a caller's mistake is counted as %q", reply.Outcome)
	}
}

func TestIgnoredArgumentsAreLoggedAndSecretsHidden(t *testing.T) {
	t.Parallel()
	s := filtertest.Serve(t, nil, `
egress: {hosts: [api.test]}
tools:
  - {name: find, input_schema: {type: object, properties: {q: {type: string}}}, static: found}
  - {name: quote, http: {method: POST, url: "https://api.test/fail", body: {key: hunter2hunter2}}}
  - {name: needs_scope, scope: admin, static: x}`+endpoint+"}")
	s.Secrets.Add("hunter2hunter2", "${env.KEY}")
	expect(t, s, `return tools.find({filter: 1})`, "found | Logged:\nfind ignored the arguments [\"filter\"]. It is:\ntools.find({q?:string})")
	expect(t, s, `return tools.quote().catch(e => e.message)`, "quote: …${env.KEY}…")
	expect(t, s, `return tools.needs_scope()`, "failed: line 1: Error: needs_scope: the token needs these scopes: admin")
}

func TestEachFilterHoldsInsideCode(t *testing.T) {
	t.Parallel()
	const refund = `return tools.refund({amount: 500})`
	for _, test := range []struct {
		filter, code, want string
		sent               int
	}{
		{`rbac: {rules: [{allow: ["orders_*"]}], default: deny}`, refund, `failed: line 1: Error: unknown tool "refund"`, 0},
		{`quota: {max: 2, per: 1h}`, `return (await Promise.allSettled([1, 2, 3].map(() => tools.refund()))).filter(r => r.value).length`, "2", 2},
		{`policy: {name: small, cel: "args.amount <= 100"}`, refund, `failed: …refused by policy "small"…`, 0},
		{`content: {pii: redact}`, `return (await tools.refund({to: "bo@" + "example.com"})).to.includes("@")`, "false", 1},
		{`content: {pii: block}`, `return tools.refund({to: "bo@" + "example.com"})`, "failed: …refused by content…", 0},
		{`flow: {rule: taint_and_outbound, outbound_tools: [refund]}`, `await tools.crm_find(); ` + refund, "failed: …refused by flow…", 0},
		{`versions: {lockfile: tools.lock.yaml, block_unlocked: true}`, refund, `failed: …unknown tool "refund"`, 0},
		{`approval: {tools: refund}`, refund, "failed: …the call needs approval…", 0},
		{filtertest.Double, refund, `{"amount":1000}`, 1},
		{`hook: {event: after_call, js: "({deny: 'no'})"}`, refund, "failed: …refused by hook…\nAlready written, and not undone: refund({\"amount\":500})", 1},
		{`budget: {max_tokens: 200}`, `return (await tools.refund({text: "word ".repeat(2000)})).text.length`, "10000", 1},
		// The service echoes the question, which allows nothing.
		{`webhook: {http: {url: "https://api.test/echo"}}`, refund, "failed: …refused by webhook…", 1},
	} {
		s := shop(t, "{"+test.filter+"}")
		expect(t, s, test.code, test.want)
		if len(s.Sent) != test.sent {
			t.Errorf("%s: sent %q", test.filter, s.Sent)
		}
	}
}

func TestResumingRepeatsNoCall(t *testing.T) {
	t.Parallel()
	s := shop(t, `{approval: {when: "has(args.amount) && args.amount > 50", message: "Refund ${args.amount}?"}}`, `{quota: {max: 3, per: 1h}}`)
	line := run(`
		const mark = [Math.random(), Date.now()].join()
		const order = []
		await Promise.all([tools.refund({amount: 60}), tools.refund({amount: 1, mark}), tools.fail()].map((p, i) => p.catch(() => 0).then(() => order.push(i))))
		const last = await tools.refund({amount: 70, mark, order})
		return [order[2], last.mark == mark]`)
	client := &filtertest.Rounds{Served: s}
	client.Round(line, "", "asks: Refund 60?")
	client.Round(line, "accept", "asks: Refund 70?")
	before := maps.Clone(client.State)
	client.Round(line, "accept", "[0,true]")
	if len(s.Sent) != 4 {
		t.Errorf("sent %q, want each of four calls once", s.Sent)
	}

	client.State = maps.Clone(before)
	client.Round(line, "decline", `failed: line 5: …not approved`+"\n"+`Already written, and not undone: refund({"amount":60}), refund({"amount":1,…`)
	client.State = maps.Clone(before)
	client.Round(strings.Replace(line, "70", "71", 1), "accept", "failed: the code did not make the same calls as before…")
	if len(s.Sent) != 4 {
		t.Errorf("sent %q after a refusal", s.Sent)
	}
}

func TestWhatWaitingRunsKeepIsBounded(t *testing.T) {
	t.Parallel()
	s := shop(t, `{approval: {tools: orders_get, message: "Sure?"}}`)
	reading := func(bytes int) string {
		return run(fmt.Sprintf(`await tools.refund({text: "x".repeat(%d)}); return tools.orders_get()`, bytes))
	}
	begin := func(line, want string) *filtertest.Rounds {
		client := &filtertest.Rounds{Served: s}
		client.Round(line, "", want)
		return client
	}
	const asks, written = "asks: Sure?", "…\nAlready written, and not undone: refund(…"
	begin(reading(7<<19), "failed: …more than a waiting run may keep (4MiB)"+written)
	large := reading(100_000)
	for range 7 {
		begin(large, asks)
	}
	last := begin(large, asks)
	begin(large, "failed: …so do 8 more of your runs"+written)
	begin(reading(10), asks)
	last.Round(large, "accept", "an order")
	begin(large, asks)
}

func TestAProxiedToolAsksAndWrites(t *testing.T) {
	t.Parallel()
	s := filtertest.Serve(t, nil, "mounts: ["+filtertest.Remote+"}]"+endpoint+"}")
	line := run(`throw await tools.remote_pay({n: 1})`)
	client := &filtertest.Rounds{Served: s}
	client.Round(line, "", "asks: bo@example.com")
	client.Round(line, "accept", "failed: {\"action\":\"accept\"}\nAlready written, and not undone: remote_pay({\"n\":1})")
}

func TestACacheServesCode(t *testing.T) {
	t.Parallel()
	s := filtertest.Serve(t, nil, `
egress: {hosts: [api.test]}
tools: [{name: find, annotations: {readOnlyHint: true}, http: {method: POST, url: "https://api.test/echo", body: "${args}"}}]
filters: [{cache: {ttl: 1h}}]`+endpoint+"}")
	expect(t, s, `return [await tools.find({q: 1}), await tools.find({q: 1})]`, `[{"q":1},{"q":1}]`)
	if len(s.Sent) != 1 {
		t.Errorf("sent %q", s.Sent)
	}
}

// proxying serves code whose only tool, pay, stands for an upstream's.
func proxying(t *testing.T, handle compose.Handler) *filtertest.Served {
	s := shop(t)
	pay := &compose.Component{Name: "pay", Def: jsontext.Value(`{"inputSchema":{"properties":{"n":{"type":"number"}}}}`)}
	s.Server = compose.NewStatic(compose.Entry{Component: pay, Handle: handle})
	s.Server = search.New(s.Snapshot, s.Env.Server, search.Options{Discovery: config.DiscoveryCode, Runner: code.NewRunner(s.Env, filtertest.Scripts)})
	return s
}

func TestHowAnUpstreamFails(t *testing.T) {
	t.Parallel()
	const signature = "\ntools.pay({n?:number})"
	for _, test := range []struct {
		err  error
		want string
	}{
		{nil, "pay: bad" + signature},
		{mcp.InvalidParams("bad"), "pay: …bad" + signature},
		{mcp.Errorf(mcp.CodeInternal, "broken"), "pay: …broken"},
		{&outbound.Error{Fault: outbound.FaultConnect, Host: "h"}, "pay: could not connect to h"},
		{context.DeadlineExceeded, "pay: …\nSent but not answered, so perhaps written: pay({})"},
	} {
		expect(t, proxying(t, func(context.Context, *compose.Request) (*compose.Result, error) {
			return &compose.Result{Members: compose.Failed(errors.New("bad")).Members}, test.err
		}), "await tools.pay()", "failed: line 1: Error: "+test.want)
	}
}

// linkTaker is a modern client that takes links.
type linkTaker struct{ compose.Mute }

func (linkTaker) Terms() compose.Terms {
	return compose.Terms{Revision: mcp.Revision20260728, Capabilities: jsontext.Value(`{"elicitation":{"url":{}}}`)}
}

func (linkTaker) Ask(_ context.Context, questions rawjson.Object) (rawjson.Object, error) {
	return nil, &compose.InputRequired{Questions: questions}
}

func TestAMissingAccountSuspendsOnce(t *testing.T) {
	t.Parallel()
	var connected atomic.Bool
	s := proxying(t, func(ctx context.Context, r *compose.Request) (*compose.Result, error) {
		if connected.Load() {
			return &compose.Result{Members: rawjson.Object{{Key: "structuredContent", Value: r.Args}}}, nil
		}
		return nil, r.FollowLink(ctx, compose.Link{Key: "bank", Message: "Connect.", Within: time.Minute})
	})
	line := run(`return Promise.all([1, 2].map(n => tools.pay({n})))`)
	ctx, first := s.Request("ann", line)
	first.Client = linkTaker{}
	if reply := s.Invoke(ctx, first); reply.Input == nil || len(reply.Input.Questions) != 1 {
		t.Fatalf("got %+v", reply)
	}
	connected.Store(true)
	_, second := s.Request("ann", line)
	second.Client = linkTaker{}
	second.Memory.Restore(first.Memory.Notes())
	if got := filtertest.Describe(s.Invoke(ctx, second)); got != `[{"n":1},{"n":2}]` {
		t.Errorf("got %s", got)
	}
}

func TestLimits(t *testing.T) {
	t.Parallel()
	for _, test := range [][3]string{
		{"code_time: 300ms", `console.log("began"); for (;;) {}`, "failed: past the limit code_time (300ms) | Logged:\nbegan"},
		{"code_time: 300ms", `for (;;) await null`, "failed: past the limit code_time (300ms)"},
		{"code_time: 300ms, code_calls: 1000000", `for (;;) await tools.orders_get()`, "failed: past the limit code_time (300ms)"},
		{"code_time: 1m, code_memory: 16MiB", `const all = []; for (;;) all.push("x".repeat(1e6) + all.length)`, "failed: past the limit code_memory (16MiB)"},
		{"code_time: 1m, code_calls: 2", `for (;;) try { await tools.refund() } catch {}`, "failed: past the limit code_calls (2)\nAlready written, and not undone: refund({}), refund({})"},
		{"code_time: 1m, call_requests: 1", `for (;;) try { await tools.refund() } catch {}`, "failed: …past the limit call_requests (1)…"},
		{"code_time: 1m, response: 1KiB", `for (;;) console.log()`, "failed: past the limit response (1KiB)…"},
		{"code_time: 1m, response: 1KiB", `return "x".repeat(2000)`, "failed: past the limit response (1KiB)"},
		{"code_time: 1m, json_depth: 4", `await tools.refund({a: [[[[1]]]]})`, "failed: past the limit json_depth (4)"},
	} {
		s := filtertest.Serve(t, nil, filtertest.Shop+"endpoint: {discovery: code, limits: {"+test[0]+"}}")
		expect(t, s, test[1], test[2])
		expect(t, s, "return 1", "1")
	}
	s := filtertest.Serve(t, nil, filtertest.Shop+endpoint+", code_timeout: 300ms}")
	if reply := expect(t, s, `for (;;) {}`, "failed: past the limit code_timeout (300ms)…"); reply.Outcome != compose.OutcomeTimeout {
		t.Errorf("the outcome is %q", reply.Outcome)
	}
}

// served builds a file whose requests are real.
func served(t testing.TB, handler http.HandlerFunc, rest string) *filtertest.Served {
	backend := httptest.NewServer(handler)
	t.Cleanup(backend.Close)
	env := composetest.Env(t, fmt.Sprintf("egress: {hosts: [%q], allow_private: true}\ndefaults: {base_url: %q}\n%s", backend.Listener.Addr(), backend.URL, rest))
	snapshot := build.Snapshot(t.Context(), build.Options{
		Env: *env, Scripts: filtertest.Scripts, Filters: filters.Compile, Transport: func(*config.Server) http.RoundTripper { return env.Transport },
	})
	if env.Problems.Failed() {
		t.Fatal(env.Problems.All())
	}
	return &filtertest.Served{Snapshot: snapshot, T: t, Env: env}
}

func TestCallsRunAtOnceAndACancelledWriteIsReported(t *testing.T) {
	t.Parallel()
	arrived := make(chan struct{})
	s := served(t, func(_ http.ResponseWriter, r *http.Request) {
		io.Copy(io.Discard, r.Body)
		arrived <- struct{}{}
		<-r.Context().Done()
	}, `tools: [{name: pay, http: {method: POST, url: /, body: "${args}"}}]`+endpoint+"}")
	_, request := s.Request("ann", run(`await Promise.all([1, 2, 3].map(n => tools.pay({n})))`))
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		for range 3 {
			<-arrived
		}
		cancel()
	}()
	const want = "failed: context canceled\n" + `Sent but not answered, so perhaps written: pay({"n":1}), pay({"n":2}), pay({"n":3})`
	if got := filtertest.Describe(s.Invoke(ctx, request)); got != want {
		t.Errorf("got %s", got)
	}
}

func TestRunsThatWaitOrSpinHoldUpNobodyElse(t *testing.T) {
	t.Parallel()
	arrived := make(chan struct{}, 8)
	s := served(t, func(_ http.ResponseWriter, r *http.Request) {
		arrived <- struct{}{}
		if r.URL.Path == "/wait" {
			<-r.Context().Done()
		}
	}, `
tools:
  - {name: wait, http: {url: /wait}}
  - {name: ping, http: {url: /ping}}
  - {name: scripted, static: x}
filters: [{hook: {event: after_call, tools: scripted, js: "null"}}]`+endpoint+"}")
	ctx, cancel := context.WithCancel(t.Context())
	var greedy sync.WaitGroup
	for _, source := range slices.Concat(slices.Repeat([]string{"await tools.wait()"}, 3), []string{"await tools.ping(); for (;;) {}"}) {
		_, request := s.Request("greedy", run(source))
		greedy.Go(func() { s.Invoke(ctx, request) })
		<-arrived
	}
	expect(t, s, "return tools.scripted()", "x")
	cancel()
	greedy.Wait()
}

// BenchmarkRunCode's two cases differ by what run_code adds to a call.
func BenchmarkRunCode(b *testing.B) {
	rows := "[" + strings.Repeat(`{"id":12345,"name":"A name of a usual length","price":19.9},`, 16) + "{}]"
	s := served(b, func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, rows) }, "tools: [{name: rows, http: {url: /}}]"+endpoint+"}")
	for _, test := range []struct {
		name, line string
		newCaller  bool
	}{
		{name: "direct", line: "call rows {}"},
		{name: "code", line: run("return await tools.rows()")},
		{name: "code without calls", line: run("return 1")},
		{name: "code with ten calls", line: run("let n = 0; for (let i = 0; i < 10; i++) n += (await tools.rows()).length; return n")},
		{name: "a caller's first code", line: run("return await tools.rows()"), newCaller: true},
	} {
		b.Run(test.name, func(b *testing.B) {
			s.Do("ann", test.line)
			for i := 0; b.Loop(); i++ {
				ctx, request := s.Request("ann", test.line)
				if test.newCaller {
					request.Caller.Headers = rawjson.Object{{Key: "n", Value: jsontext.Value(fmt.Sprint(i))}}
				}
				if reply := s.Invoke(ctx, request); reply.Outcome != compose.OutcomeOK {
					b.Fatal(filtertest.Describe(reply))
				}
			}
		})
	}
}
