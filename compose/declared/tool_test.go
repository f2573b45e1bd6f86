package declared_test

import (
	"context"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config/configtest"
	"github.com/attache-mcp/attache/internal/rawjson"
)

func TestResults(t *testing.T) {
	t.Parallel()
	text := func(text string) string { return `{"content":` + string(compose.TextContent(text)) }
	failure := func(prefix string) string { return strings.TrimSuffix(text(prefix), `"}]`) + "…" }
	const (
		pr     = `http: {url: '/a?type=application/json&body={"n":7,"user":{"name":"x","id":1},"more":[1]}'}, `
		schema = `output_schema: {type: object, required: [n], properties: {n: {type: integer}, user: {properties: {name: {}}}}}, `
		pruned = `{"n":7,"user":{"name":"x"}}`
		empty  = `http: {url: "/a?status=204&body="}, `
	)
	for name, test := range map[string]struct{ tool, want string }{
		"a static string is as is":     {`static: "a \"b\" $${c}"`, text(`a "b" ${c}`) + "}"},
		"anything else is compact":     {`static: {a: "${args.a}", n: null}`, text(`{"a":[1,9007199254740993],"n":null}`) + "}"},
		"an upstream's text":           {`http: {url: "/a?body=a%0Ab"}`, text("a\nb") + "}"},
		"JSON passes through":          {`http: {url: '/a?type=application/json&body=["a b",1]'}`, text(`["a b",1]`) + "}"},
		"compacted":                    {`http: {url: '/a?type=application/json&body=["a b", 1]'}`, text(`["a b",1]`) + "}"},
		"and parsed for ok":            {`http: {url: '/a?type=application/json&body=[1]', ok: "response.body[0] == 1"}`, text(`[1]`) + "}"},
		"an empty 2xx":                 {empty, text("HTTP 204 No Content") + "}"},
		"an empty 2xx and a schema":    {empty + "output_schema: {type: object}", text("{}") + `,"structuredContent":{}}`},
		"an image":                     {`http: {url: "/a?type=image/png&body=%89P%00"}`, `{"content":[{"type":"image","mimeType":"image/png","data":"iVAA"}]}`},
		"audio":                        {`http: {url: "/a?type=audio/wav&body=R"}`, `{"content":[{"type":"audio","mimeType":"audio/wav","data":"Ug=="}]}`},
		"other binary":                 {`http: {url: "/a?type=application/pdf&body=R"}`, `{"content":[{"type":"resource","resource":{"uri":"urn:uuid:ID","mimeType":"application/pdf","blob":"Ug=="}}]}`},
		"a summary goes with bytes":    {`http: {url: "/a?type=audio/wav&body=R"}, summary: s`, `{"content":[{"type":"text","text":"s"},{"type":"audio","mimeType":"audio/wav","data":"Ug=="}]}`},
		"output is pruned":             {pr + schema, text(pruned) + `,"structuredContent":` + pruned + "}"},
		"output is validated":          {`http: {url: /a}, ` + schema, failure("the result does not match output_schema: ")},
		"a summary sees it pruned":     {pr + schema + `summary: "#${result.n}${?result.more} ${steps.t.status}"`, text("#7 200") + `,"structuredContent":` + pruned + "}"},
		"a summary alone":              {`static: [1], summary: "${size(result)} of ${args.a}"`, text("1 of [1,9007199254740993]") + `,"structuredContent":[1]}`},
		"a summary can fail":           {`static: {}, summary: "${result.n}"`, failure("summary: ${result.n}: no such value")},
		"the call is steps.t":          {pr + `response: {template: {who: "${steps.t.body.user.name}", type: "${steps.t.headers.content-type}"}}`, text(`{"who":"x","type":"application/json"}`) + "}"},
		"a non-2xx is never shaped":    {`http: {url: "/a?status=404"}, response: {template: x}, result: envelope`, failure("t: HTTP 404 Not Found")},
		"js":                           {pr + `response: {js: "[ctx.steps.t.body.more[0], ctx.args.a[1], ctx.principal.sub, ctx.params]"}`, text(`[1,9007199254740993,"ann",{}]`) + "}"},
		"lua":                          {pr + `response: {lua: "return {n = ctx.steps.t.body.more[1]}"}`, text(`{"n":1}`) + "}"},
		"a script that throws":         {pr + `response: {js: "(() => { throw new Error('no') })()"}`, failure("response: ")},
		"an envelope":                  {`http: {url: "/a?type=text/x"}, result: envelope`, text(`{"status":200,"headers":{"content-type":"text/x"},"body":{"at":"a"}}`) + "}"},
		"an envelope on a non-2xx":     {`http: {url: "/a?status=404&body=no"}, result: envelope`, text(`{"status":404,"headers":{},"body":"no"}`) + `,"isError":true}`},
		"but not on a step's":          {`steps: [{name: a, http: {url: "/a?status=404"}}], result: envelope`, failure(`step "a": HTTP 404`)},
		"a shaped one is JSON text":    {pr + `response: {template: hi}, result: envelope`, text(`"hi"`) + "}"},
		"a static one is not":          {`static: hi, result: envelope`, text("hi") + "}"},
		"raw":                          {`result: raw, static: {resultType: task, isError: true, content: [{type: text, text: no}]}`, text("no") + `,"isError":true}`},
		"raw output is pruned":         {`result: raw, static: {structuredContent: {n: 1, x: 2}}, ` + schema, `{"structuredContent":{"n":1},` + text(`{"n":1}`)[1:] + "}"},
		"raw with a summary":           {`result: raw, static: {content: [], structuredContent: {n: 1}}, summary: "n=${result.n}"`, text("n=1") + `,"structuredContent":{"n":1}}`},
		"raw must be a result":         {`result: raw, http: {url: /a}`, failure("result: raw: expected an object with a content array")},
		"and hold real blocks":         {`result: raw, static: {content: [{type: text, text: "${args.a}"}]}`, failure("result: raw: a content block of type text lacks")},
		"defaults fill in arguments":   {`static: "${args.b}", input_schema: {properties: {a: {}, b: {default: 5}}}`, text("5") + "}"},
		"an ignored argument is named": {`static: "${args.b}", input_schema: {properties: {b: {default: 5}}}`, text("5") + `,"_meta":{"attache/ignoredArguments":["a"]}}`},
	} {
		t.Run(name, func(t *testing.T) {
			f := tool(t, test.tool)
			ctx, r := f.request(t, compose.OpCall, compose.Tool, "t", `{"a": [1, 9007199254740993]}`)
			r.ID = "ID"
			expect(t, f.invoke(ctx, r).String(), test.want)
		})
	}
}

func TestBadArgumentsMakeNoRequest(t *testing.T) {
	t.Parallel()
	f := tool(t, `http: {url: /a}, input_schema: {type: object, required: [owner]}`)
	if got := f.call(t, "{}"); got.Outcome != compose.OutcomeInvalid || !strings.Contains(got.text(), "owner") || f.paths() != "" {
		t.Errorf("%s, %s, after requests for %q", got.Outcome, got, f.paths())
	}
}

func (f *fixture) list(t *testing.T, kind compose.Kind) string {
	t.Helper()
	listing, err := f.server.List(t.Context(), (&compose.Snapshot{Endpoint: f.env.Tree.Endpoint}).NewCall(f.caller), kind)
	if err != nil {
		t.Fatal(err)
	}
	defs := []byte{'['}
	for _, component := range listing.Components {
		defs = append(rawjson.AppendComma(defs), component.Def...)
	}
	return string(defs) + "]"
}

func TestToolDefinitions(t *testing.T) {
	t.Parallel()
	f := serve(t, `
tools:
  - {name: bare, static: 1}
  - name: full
    title: T
    description: D
    annotations: {destructiveHint: false}
    meta: {k: v}
    input_schema: {properties: {z: {}, a: {}}}
    output_schema: {type: array}
    static: []`)
	expect(t, f.list(t, compose.Tool), `[{"name":"bare","inputSchema":{"type":"object","properties":{}}},{"name":"full","title":"T","description":"D",`+
		`"inputSchema":{"type":"object","properties":{"z":{},"a":{}}},"outputSchema":{"type":"array"},"annotations":{"destructiveHint":false},"_meta":{"k":"v"}}]`)
}

func (l *listener) Detach(context.Context) error {
	l.detached = true
	return nil
}

func TestOnlyATaskDetaches(t *testing.T) {
	t.Parallel()
	for members, want := range map[string]bool{"static: 1, task: true, timeout: 1h": true, "static: 1": false} {
		f, client := tool(t, members), &listener{}
		f.client = client
		expect(t, f.call(t, "{}").text(), "1")
		if client.detached != want {
			t.Errorf("%s: detached is %v", members, client.detached)
		}
	}
}

func TestLoadErrors(t *testing.T) {
	t.Parallel()
	steps := func(list string) string { return "tools: [{name: t, steps: [" + list + "]}]" }
	for text, want := range map[string]string{
		steps(`{name: a, depends_on: b, http: {url: /a}}, {name: b, http: {url: "/${steps.a.status}"}}`):      "test.yaml:1:27: steps wait for each other in a cycle: a → b → a",
		steps(`{name: a, http: {url: "/${steps.a.status}"}}`):                                                 "cycle: a → a",
		steps(`{name: order, http: {url: /a}}, {name: b, depends_on: ordr, http: {url: /b}}`):                 `"ordr" is not a step: expected one of order, b; did you mean "order"?`,
		steps(`{name: a, http: {url: /a}}, {name: a, http: {url: /a}}`):                                       `already a step called "a"`,
		steps(`{name: a/b, http: {url: /a}}`):                                                                 "expected a step name",
		steps(`{name: a, http: {url: "/${item}"}}`):                                                           `"item" does not exist here`,
		steps(`{name: a, for_each: args.list, http: {url: /a}}`):                                              "for_each: expected a list",
		steps(`{name: a, condition: "1 +", http: {url: /a}}`):                                                 "test.yaml:1:48: ",
		steps(`{name: a, tool: {name: t, arguments: [1]}}`):                                                   "arguments: expected a map",
		steps(`{name: a, tool: {name: t}}`):                                                                   "test.yaml:1:50: tools call each other in a cycle: t → t",
		`tools: [{name: get_it, static: 1}, {name: t, steps: [{name: a, tool: {name: getit}}]}]`:              `"getit" is not a tool of this server or of one that it mounts; did you mean "get_it"?`,
		`tools: [{name: t, static: "${steps.t.body}"}]`:                                                       `"steps" does not exist here`,
		`tools: [{name: t, static: "${params.id}"}]`:                                                          `"params" does not exist here`,
		`tools: [{name: t, http: {url: /a}, response: {js: "("}}]`:                                            "test.yaml:1:51: ",
		`tools: [{name: t, static: 1, input_schema: {type: array}}]`:                                          "expected type: object",
		`tools: [{name: t, static: 1, input_schema: {properties: {a: {x-mcp-header: A}}}}]`:                   "input_schema: ",
		`tools: [{name: t, timeout: 1s, http: {url: /a, retry: {max_attempts: 9}}}]`:                          "warning: attempt 6 of 9 can never begin",
		`resources: [{name: r, uri: "a://{id", static: 1}]`:                                                   "unmatched brace",
		`resources: [{name: r, uri: "a://{id}", static: "${params.idd}"}]`:                                    `did you mean "id"?`,
		`resources: [{name: r, uri: "a://{id}", static: 1, values: {idd: [1]}}]`:                              `"idd" is not a capture`,
		`resources: [{name: r, uri: "a://b", file: test.yaml, response: {template: 1}}]`:                      "have no effect",
		`prompts: [{name: p, messages: [{content: {type: image}}]}]`:                                          "lacks a valid data",
		steps(`{name: a, for_each: [1], http: {url: /a}}, {name: b, http: {url: "/${steps.a.status}"}}`):      `"status" is not a key of steps.a: expected one of body, error`,
		steps(`{name: a-b, http: {url: /a}}, {name: c, condition: "steps.a-b.status == 1", http: {url: /c}}`): `so write steps["a-b"]`,
		`tools: [{name: t, http: {url: /a}, response: {template: "${?steps.t.headers.ETag}"}}]`:               `in lower case: write "etag"`,
		`tools: [{name: t, static: "${?args.orderId}", input_schema: {properties: {order_id: {}}}}]`:          `warning: "orderId" is not a declared argument; did you mean "order_id"?`,
		`prompts: [{name: p, arguments: [{name: tone}], messages: [{text: "${?args.tonne}"}]}]`:               `warning: "tonne" is not a declared argument`,
		// Half-valid trees, which must not panic.
		`tools: [{name: t}, {steps: [{}, {name: a, http: {}, tool: {}}], response: {}}]`:  "missing the required key",
		`resources: [{list: {}}]` + "\n" + `prompts: [{arguments: [{}], messages: [{}]}]`: "missing the required key",
	} {
		if got := configtest.Report(compile(t, text).env.Problems); !strings.Contains(got, want) {
			t.Errorf("%s:\n%s\nwant %q", text, got, want)
		}
	}
}
