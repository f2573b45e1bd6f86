package declared_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/attache-mcp/attache/compose"
)

func TestReads(t *testing.T) {
	t.Parallel()
	f := serve(t, `
resources:
  - {name: text, uri: "doc://text", static: hello}
  - {name: json, uri: "doc://json", static: {a: 1}}
  - {name: inline, uri: "doc://inline", mime_type: image/png, static: iVAA}
  - {name: file, uri: "doc://file", file: a.json}
  - {name: pruned, uri: "doc://pruned", file: a.json, output_schema: {properties: {b: {}}}}
  - {name: image, uri: "doc://image", file: a.png}
  - {name: first, uri: "doc://{id}", static: "first ${params.id}"}
  - {name: second, uri: "doc://{+rest}", static: "second ${params.rest}"}
  - {name: order, uri: "order://{id}", http: {url: "/orders/${params.id}?type=application/x.order"}}
  - {name: typed, uri: "typed://{n}", mime_type: a/b, http: {url: '/a?body={"n":${params.n},"x":1}'}, output_schema: {properties: {n: {maximum: 5}}}}
  - {name: status, uri: "status://{code}", http: {url: "/a?status=${params.code}&type=audio/wav&body=R"}}
  - {name: flow, uri: "flow://{id}", steps: [{name: a, http: {url: /a}}], response: {js: "ctx.params.id + ctx.steps.a.body.at"}}`,
		"a.json", "{\n  \"a\": 1, \"b\": 2\n}\n", "a.png", "\x89P\x00")
	for uri, want := range map[string]string{
		"doc://text":     `"text/plain","text":"hello"`,
		"doc://json":     `"application/json","text":"{\"a\":1}"`,
		"doc://inline":   `"image/png","blob":"iVAA"`,
		"doc://file":     `"application/json","text":"{\n  \"a\": 1, \"b\": 2\n}\n"`,
		"doc://pruned":   `"application/json","text":"{\"b\":2}"`,
		"doc://image":    `"image/png","blob":"iVAA"`,
		"doc://a%20b":    `"text/plain","text":"first a b"`,
		"doc://a/b":      `"text/plain","text":"second a/b"`,
		"order://7":      `"application/x.order","text":"{\"at\":\"orders/7\"}"`,
		"typed://5":      `"a/b","text":"{\"n\":5}"`,
		"status://200":   `"audio/wav","blob":"Ug=="`,
		"flow://x":       `"text/plain","text":"xa"`,
		"typed://6":      "-32603 the result does not match output_schema…",
		"status://500":   "-32603 status: HTTP 500…",
		"status://404":   `-32602 unknown resource "status://404"`,
		"order://7/x":    `-32602 unknown resource "order://7/x"`,
		"order://%2E%2E": "-32603 order: url: ${params.id}: a segment…",
	} {
		if want[0] == '"' {
			want = fmt.Sprintf(`{"contents":[{"uri":%q,"mimeType":%s}]}`, uri, want)
		}
		expect(t, f.invoke(f.request(t, compose.OpRead, compose.Resource, uri, "")).String(), want)
	}
}

func TestResourceLists(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := serve(t, `
endpoint: {auth: {tokens: [{token: not-used-here, sub: ann}]}}
resources:
  - {name: terms, uri: "order://terms", description: D, static: x}
  - name: order
    uri: "order://{id}"
    mime_type: a/b
    static: x
    list:
      http: {url: '/orders?body=["7","terms","no/match"]'}
      response: {template: '${steps.list.body.map(id, {"uri": "order://" + id, "name": id, "title": null})}'}
  - {name: broken, uri: "broken://{id}", static: x, list: {http: {url: "/broken?ms=1&status=500"}}}
  - {name: slow, uri: "slow://{id}", static: x, list: {http: {url: '/slow?ms=5001&body=[{"uri":"slow://1"}]'}}}
  - {name: scoped, uri: "scoped://{id}", scope: admin, static: x, list: {http: {url: /scoped}}}`)
		expect(t, f.list(t, compose.Resource), `[{"name":"terms","description":"D","uri":"order://terms"},{"uri":"order://7","name":"7","mimeType":"a/b"}]`)
		expect(t, f.list(t, compose.Template), `[{"name":"order","uriTemplate":"order://{id}","mimeType":"a/b"},…`)
		listing, _ := f.server.List(t.Context(), (&compose.Snapshot{Endpoint: f.env.Tree.Endpoint}).NewCall(f.caller), compose.Resource)
		if listed := listing.Components[1]; listed.Name != "order" || listed.InstanceOf != "order://{id}" || !listing.Private || listing.TTL != 0 {
			t.Errorf("listed %+v in %+v", listed, listing)
		}
		if !f.server.Outline().Open[compose.Resource] || strings.Contains(f.paths(), "scoped") {
			t.Errorf("outline %+v, after requests for %s", f.server.Outline(), f.paths())
		}
	})
}

func TestDigestFollowsContent(t *testing.T) {
	t.Parallel()
	digest := func(before, members, file string) string {
		return serve(t, before+`resources: [{name: r, uri: "a://b", `+members+`}]`, "f", file).server.Outline().Declared[compose.Resource][0].Digest
	}
	if digest("", "file: f", "1") != digest("# moved\n", "file: f", "1") {
		t.Error("moving a resource changed its digest")
	}
	seen := map[string]bool{}
	for _, d := range []string{
		digest("", "file: f", "1"), digest("", "file: f", "2"), digest("", "static: 1", ""), digest("", "static: 2", ""),
		digest("", "http: {url: /a}", ""), digest("defaults: {base_url: 'http://other.test'}\n", "http: {url: /a}", ""),
	} {
		seen[d] = true
	}
	if len(seen) != 6 {
		t.Errorf("6 resources have %d digests", len(seen))
	}
}

const remind = `
prompts:
  - name: remind
    description: D
    arguments: [{name: customer, required: true, values: [Acme, globex, ajax]}, {name: tone, description: How}]
    messages:
      - {text: "Write to ${args.customer}."}
      - {text: "${?args.tone}"}
      - {role: assistant, content: {type: resource_link, name: c, uri: "crm://${args.customer}"}}
`

func TestPrompts(t *testing.T) {
	t.Parallel()
	f := serve(t, remind)
	expect(t, f.list(t, compose.Prompt), `[{"name":"remind","description":"D","arguments":[{"name":"customer","required":true},{"name":"tone","description":"How","required":false}]}]`)
	for args, want := range map[string]string{
		`{"customer":"${x}"}`: `{"messages":[{"role":"user","content":{"type":"text","text":"Write to ${x}."}},` +
			`{"role":"assistant","content":{"type":"resource_link","name":"c","uri":"crm://${x}"}}],"description":"D"}`,
		`{}`:             `-32602 invalid arguments: "customer" is required`,
		`{"customer":1}`: `-32602 invalid arguments: "customer" must be a string`,
	} {
		expect(t, f.invoke(f.request(t, compose.OpGet, compose.Prompt, "remind", args)).String(), want)
	}
}

func TestCompletion(t *testing.T) {
	t.Parallel()
	f := serve(t, remind+`resources: [{name: r, uri: "a://{id}", http: {url: /a}, values: {id: [`+strings.Repeat("7, ", 101)+`]}}]`)
	complete := func(kind compose.Kind, key, name, typed string) string {
		ctx, r := f.request(t, compose.OpComplete, kind, key, "")
		r.Params = fmt.Appendf(nil, `{"argument":{"name":%q,"value":%q}}`, name, typed)
		return f.invoke(ctx, r).String()
	}
	expect(t, complete(compose.Prompt, "remind", "customer", "a"), `{"completion":{"values":["Acme","ajax"],"total":2,"hasMore":false}}`)
	expect(t, complete(compose.Prompt, "remind", "tone", ""), `{"completion":{"values":[],"total":0,"hasMore":false}}`)
	expect(t, complete(compose.Template, "a://{id}", "id", ""), `{"completion":{"values":[`+strings.Repeat(`"7",`, 99)+`"7"],"total":101,"hasMore":true}}`)
	expect(t, f.paths(), "")
}
