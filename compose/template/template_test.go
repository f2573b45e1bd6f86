package template

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const (
	emptyFile  = "tools: [{name: t, static: 1}]"
	sampleArgs = `{"id":"a/b c","n":7,"price":19.90,"one":1.0,"big":123456789012345678901234567890,"u":18446744073709551615,
		"odd.key":1,"with-dash":2,"nil":null,"yes":true,"empty":"","dots":"..","segments":["x y","z"],"none":[],
		"object":{"z": 1, "a": [1.50, 2]},"prices":[3.50,1.10,2],"rows":[{"sku":"b","cost":2.50},{"sku":"a","cost":1e2}]}`
)

var (
	here       = config.Pos{File: "f.yaml", Line: 3, Column: 9}
	everything = Scope{
		Roots: Args | Params | Steps | Element | Response | Result | Caller | Rule,
		Steps: []string{"order", "get-user", "skipped"}, Params: []string{"orderId"},
	}
)

func source(text string) config.Template { return config.Template{Source: text, Pos: here} }

func sample(t testing.TB) (*compose.Env, *Vars) {
	env := loadEnv(t, emptyFile)
	caller := &compose.Caller{Subject: "ada", Token: "callers-token", Scopes: []string{"read"}, Claims: jsontext.Value(`{"team":"pay"}`)}
	call := (&compose.Snapshot{Endpoint: env.Tree.Endpoint, Secrets: env.Tree.Secrets}).NewCall(caller)
	request := &compose.Request{Call: call, Client: compose.Mute{}, Key: "t", Args: jsontext.Value(sampleArgs)}
	request.ID = "call-1"
	request.Clock.Set(time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC))
	order := rawjson.Split([]byte(`{"status":200,"headers":{"content-type":"a/b"},"body":{"id":9007199254740993,"lines":[{"sku":"s"}]}}`))
	return env, &Vars{
		Request: request, Params: jsontext.Value(`{"orderId":"7"}`), Item: jsontext.Value(`{"sku":"k"}`), Index: 2,
		Steps:    StepValues{{"order", order}, {"get-user", rawjson.Split([]byte(`{"error":"HTTP 500"}`))}, {"skipped", nil}},
		Response: order, Result: jsontext.Value(`[1]`), Tool: "refund", Server: "shop",
	}
}

// expect checks a value, or where want begins with "!", that the error holds the rest of it.
func expect(t *testing.T, env *compose.Env, input, got string, err error, want string) {
	t.Helper()
	for _, problem := range env.Problems.All() {
		t.Errorf("%s: %s", input, problem)
	}
	env.Problems = &config.Problems{}
	if fragment, fails := strings.CutPrefix(want, "!"); fails {
		if err == nil || !strings.Contains(err.Error(), fragment) {
			t.Errorf("%s = %s, %v; want an error with %q", input, got, err, fragment)
		}
	} else if err != nil || got != want {
		t.Errorf("%s = %s, %v; want %s", input, got, err, want)
	}
}

func TestValues(t *testing.T) {
	t.Parallel()
	env, vars := sample(t)
	for input, want := range map[string]string{
		// Time and hashes. The signature is RFC 4231's second test case.
		`${now}`: `"2026-03-01T12:00:00Z"`, `${int(now)}`: `1772366400`, `${string(now - duration("24h")).substring(0, 10)}`: `"2026-02-28"`,
		`${sha256("abc")}`: `"ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"`, `${sha256(args.n)}`: `!no such overload`,
		`${hmac_sha256("Jefe", b"what do ya want for nothing?")}`: `"5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"`,
		`${base64.encode(hex.decode("6869"))}`:                    `"aGk="`, `${hex.decode(args.id)}`: `!pairs of hex digits`,
		// Plain paths.
		`${args.n}`: `7`, `${ args.price }`: `19.90`, `${args["odd.key"]}`: `1`, `${args['odd.key']}`: `1`, `${args.with-dash}`: `2`,
		`${args.rows[1].sku}`: `"a"`, `${args.nil}`: `null`, `${params.orderId}`: `"7"`, `${item.sku}`: `"k"`, `${index}`: `2`,
		`${steps.order.body.id}`: `9007199254740993`, `${steps.get-user.error}`: `"HTTP 500"`, `${steps.get-user}`: `{"error":"HTTP 500"}`,
		`${response.headers.content-type}`: `"a/b"`, `${result[0]}`: `1`, `${principal.claims.team}`: `"pay"`, `${call.id}`: `"call-1"`,
		`${principal}`:   `{"sub":"ada","scopes":["read"],"claims":{"team":"pay"},"peer":""}`,
		`${args.absent}`: `!${args.absent}: no such value`, `${args.rows[2]}`: `!no such value: args.rows is too short`, `${args.n.x}`: `!args.n is a number`,
		`${args.nil.x}`: `!args.nil is null`, `${args.rows[0].a.b}`: `!args.rows[0].a is absent`, `${steps.order.body.lines.sku}`: `!steps.order.body.lines is an array`,
		`${steps.skipped.body}`: `!did not run`, `${steps.get-user.body}`: `!no such value: the step failed`,

		// Text and escapes.
		`n=${args.n} ${args.yes} [${args.nil}] ${args.object}`: `"n=7 true [] {\"z\":1,\"a\":[1.50,2]}"`,
		`$${args.n} $$ $5 $`:     `"${args.n} $ $5 $"`,
		`$$${args.n}`:            `"$7"`,
		`${"}" + '{' + """}"""}`: `"}{}"`,
		`${r"\" + "\"}"}`:        `"\\\"}"`,

		// Optional values.
		`${?args.absent}`: ``, `${?args.nil}`: ``, `${?args.empty}`: `""`, `a${?args.absent}b`: `"ab"`, `${?steps.skipped.body}`: ``,
		`${?args.absent + 1}`: ``, `${?args.rows[1 + 1]}`: ``, `${?args.?absent}`: ``, `${?args.yes ? null : 1}`: ``,
		`${?args.n / 0}`: `!division by zero`, `${args.?absent}`: `!no such value`, `${args.?absent.orValue(args.price)}`: `19.90`,

		// Numbers that pass through CEL keep their digits.
		`${args.yes ? args.big : 0}`:                                                 `123456789012345678901234567890`,
		`${[args.u, args.one, steps.order.body.id]}`:                                 `[18446744073709551615,1.0,9007199254740993]`,
		`${args.prices.filter(p, p > 1.5)}`:                                          `[3.50,2]`,
		`${args.rows.map(r, {"sku": r.sku, "cost": r.cost})}`:                        `[{"sku":"b","cost":2.50},{"sku":"a","cost":1e2}]`,
		`${args.rows.sortBy(r, -r.cost).map(r, r.cost)}`:                             `[1e2,2.50]`,
		`${args.prices.slice(0, 1) + args.object.a.reverse()}`:                       `[3.50,2,1.50]`,
		`${"#" + string(args.big) + string(args.n)}`:                                 `"#1234567890123456789012345678907"`,
		`${json.encode(args.object)}`:                                                `"{\"z\":1,\"a\":[1.50,2]}"`,
		`${urlencode("a b/é") + urlencode(args.price)}`:                              `"a%20b%2F%C3%A919.90"`,
		`${[urlencode(null), scalar(args.object), scalar([1]), scalar(args.price)]}`: `[null,null,null,19.90]`,
		`${cel.bind(p, args.price, [p, p * 2])}`:                                     `[19.90,39.8]`,
		`${args.object.transformMap(k, v, v)}`:                                       `{"a":[1.50, 2],"z":1}`,

		`${(args.prices + args.rows + [args.nil]).slice(1, 6).reverse()}`: `[null,{"sku":"a","cost":1e2},{"sku":"b","cost":2.50},2,1.10]`,
		`${[args.prices, args.none].flatten()}`:                           `[3.50,1.10,2]`, `${optional.ofNonZeroValue(args.none).hasValue()}`: `false`,

		// Ints and doubles mix.
		`${args.n * 1.5}`: `10.5`, `${args.one + 1}`: `2`, `${args.n / 2}`: `3`, `${args.n / 2.0}`: `3.5`, `${args.n % 4}`: `3`,
		`${size(args.rows) - 0.5}`: `1.5`, `${int(args.price)}`: `19`, `${math.round(args.price)}`: `20`, `${index-1}`: `1`,
		`${[1 == args.one, args.one == 1, 19 < args.price, 1 in [args.one], 1.1 in args.prices, size(args.rows) == 2.0]}`: `[true,true,true,true,true,true]`,
		`${[args.object == {"a": [1.5, 2], "z": 1.0}, args.prices == [3.5, 1.1, 2], args.object != {}]}`:                  `[true,true,true]`,
		`${math.greatest(args.prices)}`: `3.5`, `${"%.1f".format([args.price])}`: `"19.9"`, `${type(args.price) == double}`: `true`,
		`${args.n + "x"}`: `!no such operator for int and string`, `${1.0 / 0.0}`: `!not a finite number`,

		// Objects keep their order.
		`${{"z": 1, "m": {"y": 1, "b": 2}, ?"gone": args.?absent, ?"a": args.?n}}`: `{"z":1,"m":{"y":1,"b":2},"a":7}`,
		`${args.object.map(k, k)}`: `["z","a"]`, `${{2: "b", 1: "a"}}`: `{"1":"a","2":"b"}`, `${{200: "ok"}[response.status]}`: `"ok"`,
		`${{"a": 1, "a": 2}}`: `!repeats the key`, `${args.yes ? "text" : 1}`: `"text"`,

		// The extensions, and the other roots.
		`${args.id.upperAscii().split("/")}`: `["A","B C"]`, `${args.segments.join(",")}`: `"x y,z"`,
		`${base64.encode(bytes(args.id))}`: `"YS9iIGM="`, `${args.rows.map(r, r.sku).sort()}`: `["a","b"]`,
		`${timestamp("2026-01-01T00:00:00Z") + duration("1h")}`:                       `"2026-01-01T01:00:00Z"`,
		`${has(steps.skipped) ? steps.skipped.body.id : steps.order.body.id}`:         `9007199254740993`,
		`${steps.map(name, name)}`:                                                    `["order","get-user"]`,
		`${args.segments.map(args, args + "!")}`:                                      `["x y!","z!"]`,
		`${[tool, server, mcp.tool.name, mcp.principal.team, mcp.session.integrity]}`: `["refund","shop","refund","pay","trusted"]`,
		`${principal["to" + "ken"]}`:                                                  `!no such key`,
	} {
		compiled := CompileValue(env, everything, source(input))
		var got jsontext.Value
		var err error
		if !env.Problems.Failed() {
			got, err = compiled.Eval(t.Context(), vars)
		}
		expect(t, env, input, string(got), err, want)
	}
}

func TestShapesDropWhatIsMissing(t *testing.T) {
	t.Parallel()
	env := loadEnv(t, `
tools:
  - name: t
    static:
      gone: "${?args.absent}"
      "${key}": ["${?args.nil}", "${args.n}", "n ${?args.absent}", 1.50, null]
      inner: {only: "${?args.absent}"}
      fixed: {a: [$$1]}
      last: "${?args.absent}"
`)
	_, vars := sample(t)
	got, err := CompileJSON(env, everything, env.Server.Tools[0].Static).Eval(t.Context(), vars)
	expect(t, env, "the shape", string(got), err, `{"${key}":[7,1.50,null],"inner":{},"fixed":{"a":["$1"]}}`)
}

func TestTextSaysWhenItIsIncomplete(t *testing.T) {
	t.Parallel()
	env, vars := sample(t)
	for input, want := range map[string]bool{"a ${?args.absent}": false, "${?args.nil}": false, "${?args.empty}": true, "${args.nil}": true, "a": true} {
		if _, complete, err := CompileText(env, everything, source(input)).EvalOptional(t.Context(), vars); err != nil || complete != want {
			t.Errorf("%s: complete = %v, %v; want %v", input, complete, err, want)
		}
	}
}

func TestURLs(t *testing.T) {
	t.Parallel()
	env, vars := sample(t)
	for input, want := range map[string]string{
		`https://h/o/${args.id}/x`:                        `https://h/o/a%2Fb%20c/x`,
		`/f/${args.segments}.txt`:                         `/f/x%20y/z.txt`,
		`f/${args.n}/`:                                    `f/7/`,
		`/a//b/../${args.n}`:                              `/a//b/../7`,
		`/v${?args.absent}/${"é&=?#+"}`:                   `/v/%C3%A9%26%3D%3F%23%2B`,
		`https://${args.id}.h:${args.n}`:                  `https://a%2Fb%20c.h:7`,
		`${args.id}`:                                      `a/b c`,
		`${args.id}/x`:                                    `a%2Fb%20c/x`,
		`/s?q=${args.id}&d=${args.dots}#${args.id}`:       `/s?q=a%2Fb%20c&d=..#a%2Fb%20c`,
		`/s?a=${?args.absent}&b=${args.n}&c=${?args.nil}`: `/s?b=7`,
		`/s?a=1&b=x${?args.absent}&flag`:                  `/s?a=1&flag`,
		`https://h?a=${?args.absent}`:                     `https://h`,
		`/s?next=/a/${args.empty}?b`:                      `/s?next=/a/?b`,
		`/o/${args.dots}`:                                 `!${args.dots}: a segment`,
		`/o/.${"."}/x`:                                    `!a segment`,
		`/o/${args.empty}/x`:                              `!a segment`,
		`/o/${?args.absent}`:                              `!a segment`,
		`/o/${args.none}`:                                 `!a segment`,
		`/o/${["a", "..", "b"]}`:                          `!a segment`,
		`/o/${["", "b"]}`:                                 `!a segment`,
		`/o/${+"a,b;c=%2C/?#%z "}`:                        `/o/a,b;c=%2C%2F%3F%23%25z%20`,
		`/o?a=${+"/b,c:%2C&d=+#;%"}&e=${?+args.absent}`:   `/o?a=/b,c:%2C%26d%3D%2B%23%3B%25`,
		`/o/${"%2e%2e"}/${"..;x"}`:                        `/o/%252e%252e/..%3Bx`,
		`/o/${+"%2e%2E"}`:                                 `!a segment`,
		`/o/${+"..;x"}`:                                   `!a segment`,
		`/o?a=${args.absent}`:                             `!no such value`,
	} {
		got, err := CompileURL(env, everything, source(input)).Eval(t.Context(), vars)
		expect(t, env, input, got, err, want)
	}
}

func TestURLOrigins(t *testing.T) {
	t.Parallel()
	env, _ := sample(t)
	for input, want := range map[string]string{
		"https://h:8/${args.n}": "https://h:8", "http://h?a=${args.n}": "http://h", "https://h": "https://h",
		"https://h${args.n}/": "", "https://${args.n}.h/": "", "${args.id}": "", "/p?to=https://h/": "",
	} {
		if origin, fixed := CompileURL(env, everything, source(input)).Origin(); origin != want || fixed != (want != "") {
			t.Errorf("%s: origin %q, %v; want %q", input, origin, fixed, want)
		}
	}
}

func TestAHostKeepsNoDelimiter(t *testing.T) {
	t.Parallel()
	env, _ := sample(t)
	CompileURL(env, everything, source("https://${+args.id}.h/"))
	if !env.Problems.Failed() {
		t.Error("it compiled")
	}
}

func TestLoadErrors(t *testing.T) {
	t.Parallel()
	env, _ := sample(t)
	scope := Scope{Roots: Args | Steps | Params | Caller | MCP, Steps: []string{"order"}, Params: []string{"orderId"}}
	for input, want := range map[string]string{
		`${args.id`:                  `never closed`,
		`${"open}`:                   `never closed`,
		`${+args.id}`:                `only in a url`,
		`${ ? }`:                     `is empty`,
		`${arg.id}`:                  `unknown name "arg": expected one of args, params, steps, principal, call, mcp, now, request; did you mean "args"?`,
		`${item.sku}`:                `"item" does not exist here`,
		`${size(response.body)}`:     `"response" does not exist here`,
		`${steps.ordr.body}`:         `did you mean "order"?`,
		`${has(steps.ordr)}`:         `did you mean "order"?`,
		`${steps.?ordr}`:             `did you mean "order"?`,
		`${"ordr" in steps}`:         `did you mean "order"?`,
		`${steps["order"].bdy + 1}`:  `not a key of steps.order`,
		`${params.orderid}`:          `did you mean "orderId"?`,
		`${principal.subject}`:       `not a key of principal`,
		`${mcp.session.tainted}`:     `not a key of mcp.session`,
		`${principal.token}`:         `only in a header`,
		`${"" + principal["token"]}`: `only in a header`,
		`${"" + env.HOME}`:           `env cannot be read in an expression`,
		`${args.n +}`:                `character 9: Syntax error`,
		`${args.id.startWith("a")}`:  `unknown function 'startWith'; did you mean "startsWith"?`,
		`${args.id.matches("(")}`:    `invalid matches argument`,
		`${size(1)}`:                 `no matching overload`,
	} {
		env.Problems = &config.Problems{}
		CompileText(env, scope, source(input))
		if all := env.Problems.All(); len(all) != 1 || all[0].Pos != here || all[0].Warning || !strings.Contains(all[0].Message, want) {
			t.Errorf("%s: got %v; want one error with %q", input, all, want)
		}
	}
}

func TestTheTokenNeedsItsScopeAndWarns(t *testing.T) {
	t.Parallel()
	env, vars := sample(t)
	got, err := CompileText(env, everything.With(Token), source(`${principal.token} ${"" + principal.token} ${"token" in principal}`)).Eval(t.Context(), vars)
	if all := env.Problems.All(); got != "callers-token callers-token false" || err != nil || len(all) != 1 || !all[0].Warning {
		t.Errorf("got %q, %v, %v", got, err, all)
	}
	_, err = CompileText(env, everything.With(Token), source(`${args[principal.token]}`)).Eval(t.Context(), vars)
	if err == nil || strings.Contains(err.Error(), "callers-token") {
		t.Errorf("got %v; want an error without the token", err)
	}
}

func TestReads(t *testing.T) {
	t.Parallel()
	env, _ := sample(t)
	for input, want := range map[string]Reads{
		`${args.n} ${steps.order.body}`:                    {Roots: Args | Steps, Steps: []string{"order"}, Paths: [][]string{{"args", "n"}}},
		`${has(steps.skipped) && "order" in steps}`:        {Roots: Steps, Steps: []string{"skipped", "order"}},
		`${size(steps["get-user"].error)}`:                 {Roots: Steps, Steps: []string{"get-user"}},
		`${steps}`:                                         {Roots: Steps, AllSteps: true},
		`${steps[item].body}`:                              {Roots: Steps | Item, AllSteps: true},
		`${args.rows.map(steps, steps.sku)}`:               {Roots: Args, Paths: [][]string{{"args", "rows"}}},
		`${steps.order.body.lines.map(l, {l.sku: index})}`: {Roots: Steps | Index, Steps: []string{"order"}},
	} {
		scope := everything
		scope.Reads = &Reads{}
		got := CompileText(env, scope, source(input)).Reads()
		if diff := cmp.Diff([]Reads{want, want}, []Reads{got, *scope.Reads}); diff != "" {
			t.Errorf("%s: %s", input, diff)
		}
	}
}

func TestConditions(t *testing.T) {
	t.Parallel()
	env, vars := sample(t)
	for input, want := range map[string]string{
		`args.price <= 100`: `true`, `response.status in [404]`: `false`, `args.yes`: `true`,
		`has(mcp.arguments.verbose) && mcp.arguments.verbose == true`: `false`,
		`mcp.arguments.verbose == true`:                               `!no such key: verbose`,
		`args.n`:                                                      `!expected true or false`,
		`args.id > 3`:                                                 `!no such overload`,
	} {
		holds, err := CompileCondition(env, everything, config.Code{Source: input, Pos: here}).Eval(t.Context(), vars)
		expect(t, env, input, map[bool]string{true: "true", false: "false"}[holds], err, want)
	}
	for input, want := range map[string]string{`size(args)`: "of type int", `${args.yes}`: "without ${", `args.n = 1`: "character 8"} {
		env.Problems = &config.Problems{}
		CompileCondition(env, everything, config.Code{Source: input, Pos: here})
		if !slices.ContainsFunc(env.Problems.All(), func(p config.Problem) bool { return strings.Contains(p.Message, want) }) {
			t.Errorf("%s: got %v; want %q", input, env.Problems.All(), want)
		}
	}
}

func TestLabelsAreReadOnlyWhereNamed(t *testing.T) {
	t.Parallel()
	env, vars := sample(t)
	down := errors.New("the store is down")
	server := compose.Filtered(compose.NewStatic(compose.Entry{
		Component: &compose.Component{Name: "t"},
		Handle: func(ctx context.Context, r *compose.Request) (*compose.Result, error) {
			for input, want := range map[string]error{`mcp.server == ""`: nil, `mcp.session.sensitive_touched || true`: down} {
				if _, err := CompileCondition(env, everything, config.Code{Source: input, Pos: here}).Eval(ctx, &Vars{Request: r}); !errors.Is(err, want) {
					t.Errorf("%s: got %v; want %v", input, err, want)
				}
			}
			return &compose.Result{}, nil
		},
	}), []compose.Filter{{Labels: func(context.Context, *compose.Caller) (compose.Labels, error) { return compose.Labels{}, down }}})
	if _, err := compose.Invoke(t.Context(), server, vars.Request, nil); err != nil {
		t.Fatal(err)
	}
}

func TestLimits(t *testing.T) {
	t.Parallel()
	env, vars := sample(t)
	const busy = `${?lists.range(300).map(a, lists.range(300).map(b, a * b)).size()}`
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := CompileText(env, everything, source(busy)).Eval(cancelled, vars); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: got %v", err)
	}
	env.Limits().CELCost, env.Limits().CallBytes = 5000, 10_000
	for input, want := range map[string]string{
		busy: "cel_cost", `${lists.range(100).exists(i, json.encode(args) + json.encode(args) == "")}`: "cel_cost",
		`${lists.range(100).map(i, args)}`: "call_bytes",
	} {
		_, err := CompileText(env, everything, source(input)).Eval(t.Context(), vars)
		if limit, ok := errors.AsType[*compose.LimitError](err); !ok || limit.Limit != want {
			t.Errorf("%s: got %v; want the limit %s", input, err, want)
		}
	}
}

func BenchmarkEval(b *testing.B) {
	env, vars := sample(b)
	url := CompileURL(env, everything, source("https://h/orders/${args.id}?n=${args.n}"))
	condition := CompileCondition(env, everything, config.Code{Source: "args.price <= 100", Pos: here})
	vars.Args = jsontext.Value(`{"id":"7","n":3,"price":40}`)
	b.Run("url", func(b *testing.B) {
		for b.Loop() {
			if _, err := url.Eval(b.Context(), vars); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("condition", func(b *testing.B) {
		for b.Loop() {
			if holds, err := condition.Eval(b.Context(), vars); !holds {
				b.Fatal(err)
			}
		}
	})
	b.Run("compile", func(b *testing.B) {
		for b.Loop() {
			CompileCondition(env, everything, config.Code{Source: "args.price <= 100", Pos: here})
		}
	})
}
