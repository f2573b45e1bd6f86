package script

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/composetest"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson/rawjsontest"
	"github.com/attache-mcp/attache/internal/share"
	"github.com/attache-mcp/attache/internal/testtool"
)

func TestMain(m *testing.M) {
	RunWorkerIfAsked()
	os.Exit(m.Run())
}

type fixture struct {
	*Pool
	env *compose.Env
}

func newFixture(t testing.TB) fixture {
	f := fixture{NewPool(), composetest.Env(t, "tools: [{name: t, static: 1}]")}
	f.env.Limits().ScriptTime = time.Minute // tests of time lower it; the race detector slows the rest
	t.Cleanup(func() { f.Close() })
	return f
}

// script compiles "js SOURCE" or "lua SOURCE".
func (f fixture) script(text string) *Script {
	name, source, _ := strings.Cut(text, " ")
	code := map[string]config.Code{name: {Source: source, Pos: config.Pos{File: "f.yaml", Line: 4, Column: 7}}}
	return f.Compile(f.env, code["js"], code["lua"])
}

func TestValues(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	input := jsontext.Value(`{"z":null,"list":[],"map":{},"id":9007199254740993,"price":19.90,"one":1.0,"rows":[{"n":1},null,{"n":2}]}`)
	for text, want := range map[string]string{
		`js {b: ctx.z, a: ctx.list};`:                                                    `{"b":null,"a":[]}`,
		`js (() => { return ctx.rows[2].n + 1 })()`:                                      `3`,
		`js const n = ctx.price; [n, n * 2, ctx.one, ctx.id, ctx.id + 1n, "#" + ctx.id]`: `[19.90,39.8,1,9007199254740993,9007199254740994,"#9007199254740993"]`,
		`js JSON.stringify([ctx.id])`:                                                    `"[9007199254740993]"`,
		`js ({gone: undefined, at: new Date(0), l: [, 1]})`:                              `{"at":"1970-01-01T00:00:00.000Z","l":[null,1]}`,
		`js new (class Row { n = true })`:                                                `{"n":true}`,
		`js json_encode([ctx.id, json_decode('{"a":[null]}')])`:                          `"[9007199254740993,{\"a\":[null]}]"`,
		`lua return {json_encode({ctx.id, ctx.list}), json_decode('{"a":[null,1.50]}')}`: `["[9007199254740993,[]]",{"a":[null,1.50]}]`,
		`lua pcall(json_encode, {{type}}) return json_encode(nil)`:                       `"null"`,
		`lua return json_decode("{")`:                                                    `!line 1: json_decode: the text is not valid JSON`,
		`js undefined`:                                                                   ``,
		`js [typeof require, typeof fetch, typeof process]`:                              `["undefined","undefined","undefined"]`,
		"js 1\n//# sourceMappingURL=file:///no/such/file":                                `1`,
		"js \nctx.absent.x":                                                              `!js script: line 2: TypeError`,
		`js (() => { throw new Error("x".repeat(1e5)) })()`:                              `!Error: xxx`,
		`js ({get a() { throw "late" }})`:                                                `!late`,
		`js ctx.self = ctx`:                                                              `!holds itself`,
		`js 0 / 0`:                                                                       `!not finite`,
		`js (async () => 1)()`:                                                           `!a Promise`,
		`js [new Set([1])]`:                                                              `!a Set`,
		`js () => 1`:                                                                     `!a Function`,
		`js (function f() { f() })()`:                                                    `!stack overflow`,

		`lua return {b = ctx.z, a = ctx.list, m = ctx.map, e = {}, l = array()}`: `{"b":null,"a":[],"m":{},"e":{},"l":[]}`,
		`lua return {#ctx.rows, ctx.rows[3].n, ctx.z == null, ctx.price, 1e15}`:  `[3,2,true,19.90,1000000000000000]`,
		`lua return {ctx.id, "#" .. ctx.id, tostring(ctx.id), ("a"):upper()}`:    `[9007199254740993,"#9007199254740993","9007199254740993","A"]`,
		`lua return {[2] = "b", x = 1}`:                                          `{"2":"b","x":1}`,
		`lua local x = 1`:                                                        ``,
		`lua return {io, os, require, dofile, loadfile, print, package, debug}`:  `{}`,
		"lua \nerror('no')":                                    `!lua script: line 2: no`,
		`lua return ctx.z.name`:                                `!line 1: attempt to index null with key 'name'`,
		`lua ctx.self = ctx return ctx`:                        `!holds itself`,
		`lua return {f = type}`:                                `!a function`,
		`lua return {"a", ["1"] = "b"}`:                        `!no JSON form`,
		`lua local function f() return 1 + f() end return f()`: `!overflow`,
	} {
		got, err := f.script(text).Run(t.Context(), &compose.Caller{}, input)
		if fragment, fails := strings.CutPrefix(want, "!"); fails {
			if err == nil || !strings.Contains(err.Error(), fragment) || len(err.Error()) > 2*maxErrorLength {
				t.Errorf("%s = %s, %.200v; want an error with %q", text, got, err, fragment)
			}
		} else if err != nil || string(got) != want {
			t.Errorf("%s = %s, %v; want %s", text, got, err, want)
		}
	}
}

func TestAnyValuePassesThroughUnchanged(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	var group sync.WaitGroup
	for seed, text := range []string{"js ctx", "lua return ctx", "js [ctx][0]", "lua return ({ctx})[1]"} {
		group.Go(func() {
			script, random := f.script(text), rand.New(rand.NewPCG(uint64(seed), 5))
			for range 150 {
				value := rawjsontest.Value(random, 4)
				if got, err := script.Run(t.Context(), &compose.Caller{}, value); string(got) != string(value) {
					t.Errorf("%s of %s = %s, %v", text, value, got, err)
				}
			}
		})
	}
	group.Wait()
}

func TestSyntaxErrorsAreLoadErrors(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for text, want := range map[string]string{
		"js {a: 1 b}":              "f.yaml:4:7: bad js script: line 1, column 7:",
		"js (1 +\n* 2)":            "line 2, column 1:",
		"js return 1":              "Illegal return",
		"lua x = 1\nreturn x +* 2": "f.yaml:4:7: bad lua script: line 2, column 11:",
		"lua if x then":            "at its end",
	} {
		f.env.Problems = &config.Problems{}
		f.script(text)
		if got := fmt.Sprint(f.env.Problems.All()); !strings.Contains(got, want) {
			t.Errorf("%q: got %s; want %s", text, got, want)
		}
	}
}

func TestNothingOutlastsACall(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for _, text := range []string{
		`js Object.prototype.n = globalThis.n = ({}.n || globalThis.n || 0) + 1`,
		`lua n = (n or string.n or 0) + 1 string.n = n return n`,
	} {
		for range 2 {
			if got, err := f.script(text).Run(t.Context(), &compose.Caller{}, jsontext.Value("{}")); string(got) != "1" {
				t.Errorf("%s = %s, %v", text, got, err)
			}
		}
	}
}

func TestLimitsFailOnlyTheirOwnCall(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		`js for (;;) try { for (;;); } catch {}`:                        "script_time",
		`js /^(a+)+\1$/.test("a".repeat(60) + "!")`:                     "script_time",
		`js Array.prototype.indexOf.call({length: 2 ** 50}, 1)`:         "script_time",
		`lua while true do pcall(function() while true do end end) end`: "script_time",
		`js new ArrayBuffer(8 * 2 ** 30).byteLength`:                    "script_memory",
		`js new ArrayBuffer(64 * 2 ** 20).byteLength`:                   "script_memory",
		`js const all = []; for (;;) all.push(new ArrayBuffer(1e6))`:    "script_memory",
		`js const a = []; a.push(a); a.flat(Infinity)`:                  "script_memory",
		`lua return #string.rep("x", 8 * 2 ^ 30)`:                       "script_memory",
		`lua local s = "x" while true do s = s .. s end`:                "script_memory",
		`js Array(1e3).fill("x".repeat(1e3))`:                           "response",
	} {
		f := newFixture(t)
		limits := f.env.Limits()
		limits.ScriptMemory, limits.Response = 32<<20, 100_000
		if want == "script_time" {
			limits.ScriptTime = 50 * time.Millisecond
		}
		_, err := f.script(text).Run(t.Context(), &compose.Caller{}, jsontext.Value("{}"))
		if limit, ok := errors.AsType[*compose.LimitError](err); !ok || limit.Limit != want {
			t.Errorf("%s: got %v; want the limit %s", text, err, want)
		}
		f.mustWork(t)
	}
}

func (f fixture) mustWork(t *testing.T) {
	t.Helper()
	if got, err := f.script("js ctx + 1").Run(t.Context(), &compose.Caller{}, jsontext.Value("1")); string(got) != "2" {
		t.Fatalf("the next call gave %s, %v", got, err)
	}
}

func TestAWorkerEnds(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	endless := f.script("js for (;;);")
	for name, end := range map[string]func(*process){
		"killed while idle":                        func(p *process) { _ = p.cmd.Process.Kill() },
		"when its parent's end of the pipe closes": func(p *process) { p.jobs.Close() },
		"with a cancelled call": func(*process) {
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			defer cancel()
			if _, err := endless.Run(ctx, &compose.Caller{}, nil); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("the call gave %v", err)
			}
		},
	} {
		t.Log(name)
		f.mustWork(t)
		worker := f.nextWorker(t)
		end(worker)
		<-worker.exited
		f.mustWork(t)
	}
	worker := f.nextWorker(t)
	f.Close()
	<-worker.exited
}

// nextWorker waits for any replacement, and returns the worker that is first in line.
func (f fixture) nextWorker(t *testing.T) *process {
	t.Helper()
	testtool.Eventually(t, "every turn has ended", func() bool { return f.busy.Held(share.Total) == 0 })
	return f.idle[0].process
}

func TestAScriptThatEndsItsWorkerCostsOthersNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.env.Limits().ScriptTime = 10 * time.Millisecond
	for _, caller := range []string{"", "ann"} {
		worker, err := startProcess(t.Context(), workerArgument)
		if err != nil {
			t.Fatal(err)
		}
		f.put(worker, caller)
	}
	anns := f.nextWorker(t)
	if _, err := f.script("js for (;;);").Run(t.Context(), &compose.Caller{}, jsontext.Value("1")); err == nil {
		t.Fatal("the script ended")
	}
	if replacement := f.nextWorker(t); replacement == anns || anns.stopped {
		t.Errorf("the idle workers are %v", f.idle)
	}
}

func BenchmarkShape1KB(b *testing.B) {
	f := newFixture(b)
	input := jsontext.Value(`{"args":{"id":"7"},"steps":{"order":{"status":200,"headers":{"content-type":"application/json"},"body":{"id":7,"lines":[` +
		strings.Repeat(`{"sku":"ABC-1234","name":"A product with a name","quantity":2,"price":19.90,"tags":["a","b"]},`, 10) + `{"sku":"Z"}]}}}}`)
	for _, text := range []string{
		`js ({id: ctx.args.id, skus: ctx.steps.order.body.lines.map(l => l.sku)})`,
		`lua local skus = {} for i, l in ipairs(ctx.steps.order.body.lines) do skus[i] = l.sku end return {id = ctx.args.id, skus = skus}`,
	} {
		script := f.script(text)
		b.Run(engines[script.language].name, func(b *testing.B) {
			for b.Loop() {
				if _, err := script.Run(b.Context(), &compose.Caller{}, input); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestJustWithinTheLimits(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.env.Limits().ScriptMemory, f.env.Limits().Response = 64<<20, 1000
	const nested = `js let a = []; for (let i = 1; i < %d; i++) a = [a]; a`
	for text, want := range map[string]string{
		fmt.Sprintf(nested, 500): "", fmt.Sprintf(nested, 501): "500",
		`js "x".repeat(998)`: "", `js "x".repeat(999)`: "limit response",
		`js new ArrayBuffer(48 * 2 ** 20).byteLength`: "", `js new ArrayBuffer(72 * 2 ** 20).byteLength`: "limit script_memory",
	} {
		_, err := f.script(text).Run(t.Context(), &compose.Caller{}, jsontext.Value("{}"))
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
