package integration

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/testtool"
)

// overseenAPI is a shop, its token endpoint, a policy service and an MCP server.
func overseenAPI(t *testing.T) *harness.Backend {
	server := sdk.NewServer(&sdk.Implementation{Name: "notes"}, nil)
	sdk.AddTool(server, &sdk.Tool{Name: "read"}, func(context.Context, *sdk.CallToolRequest, struct{}) (*sdk.CallToolResult, any, error) {
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: "a note"}}}, nil, nil
	})
	mux := http.NewServeMux()
	mux.Handle("/mcp", sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, nil))
	mux.Handle("/", harness.JSON(`{"allow":true,"access_token":"the-upstream-token","token_type":"Bearer"}`))
	mux.Handle("/orders/moved", http.RedirectHandler("/users", http.StatusFound))
	mux.Handle("/orders/renamed", http.RedirectHandler("/orders/7", http.StatusFound))
	mux.HandleFunc("/pages", func(w http.ResponseWriter, r *http.Request) {
		if next := r.URL.Query().Get("next"); next != "" {
			w.Header().Set("Link", "<"+next+`>; rel="next"`)
		}
		harness.JSON("[1]")(w, r)
	})
	return harness.NewBackend(t, mux.ServeHTTP)
}

const overseenFile = `
name: shop
egress: &egress {hosts: [HOST], allow_private: true, requests: declared}
defaults: {base_url: "http://HOST"}
credentials: {client_credentials: {token_url: "http://HOST/token", client_id: shop}}
tools:
  - {name: order, http: {url: "/orders/${args.id}", follow_redirects: true}}
  - {name: refund, http: {method: POST, url: /orders/7/refunds}}
  - {name: close, steps: [{name: look, tool: {name: order, arguments: {id: "7"}}}]}
  - name: pages
    http:
      url: /pages?next=${args.next}
      repeat: {while: has(response.links.next), with: {url: "${response.links.next}"}, collect: "${response.body}"}
resources: [{name: hours, uri: "shop://hours", http: {url: /hours}}]
mounts:
  - {prefix: notes, egress: *egress, upstream: {url: "http://HOST/mcp"}}
  - {prefix: pets, egress: *egress, openapi: {spec: pets.yaml, base_url: "http://HOST/v2"}}
filters:
  - webhook: {tools: [refund], http: {url: "http://HOST/judge"}}
  - approval: {tools: [refund]}
endpoint:
  auth: {tokens: [{token: the-token-of-ann, sub: ann, claims: {email: ann@example.com, azp: desk, role: clerk}}]}
  audit: {file: audit.ndjson, outcomes: true, claims: [email]}
`

const overseenPets = `
openapi: 3.0.0
info: {title: Pets, version: "1"}
paths:
  /pets/{id}:
    delete: {operationId: remove, parameters: [{name: id, in: path, required: true, schema: {type: string}}], responses: {"200": {description: Done.}}}
`

func TestDeclaredRequestsAndTheirAuditTrail(t *testing.T) {
	t.Parallel()
	api := overseenAPI(t)
	g := harness.Setup{Files: harness.Files{harness.ToolFile: strings.ReplaceAll(overseenFile, "HOST", api.Host), "pets.yaml": overseenPets}}.Run(t)
	ann := g.As("the-token-of-ann")

	for _, c := range [][2]string{
		{"order", `{"id":"renamed"}`}, {"close", "{}"}, {"pages", `{"next":"/pages?page=2"}`}, {"notes_read", "{}"}, {"pets_remove", `{"id":"7"}`},
	} {
		if reply := ann.Call(t, c[0], c[1]); reply.IsError() || reply.Get("result") == "" {
			t.Errorf("%s: %s", c, reply)
		}
	}
	harness.ExpectContains(t, ann.Request(t, "resources/read", `{"uri":"shop://hours"}`).Get("result"), "contents")
	for _, action := range []string{"accept", "decline"} {
		answer := func(context.Context, *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
			return &sdk.ElicitResult{Action: action}, nil
		}
		result, err := ann.Connect(t, harness.Modern, &sdk.ClientOptions{ElicitationHandler: answer}).CallTool(t.Context(), &sdk.CallToolParams{Name: "refund"})
		if err != nil || result.IsError != (action == "decline") {
			t.Fatalf("%s: %v, %v", action, result, err)
		}
	}
	for _, c := range [][2]string{
		{"order", `{"id":"moved"}`}, {"order", `{"id":"../users"}`}, {"order", `{"id":["7","users"]}`}, {"pages", `{"next":"/users"}`},
	} {
		ann.Call(t, c[0], c[1]).ExpectFailure(t, "refused by this server's egress.requests")
	}
	for _, received := range api.Received() {
		if strings.HasSuffix(received.URI, "users") && !strings.Contains(received.URI, "?") {
			t.Errorf("the API received %s", received.URI)
		}
	}
	g.ExpectStat(t, 4, "envoy_attache_egress", "verdict=denied")
	_, inventory := harness.Get(t, g.Status+"/api/egress")
	harness.ExpectContains(t, inventory, `"last_reason":"unlisted_request"`, `"denied_count":4`)
	if _, health := harness.Get(t, g.Status+"/api/health"); strings.Contains(health, "egress.requests") {
		t.Errorf("a refusal counts against the API's health: %s", health)
	}

	hosts := fmt.Sprintf("[%q]", api.Host)
	for _, c := range []struct{ flags, path, want string }{
		{"", "gaps", "[]"},
		{"--tool close", "records.0.caller", `{"sub":"ann","client_id":"desk","claims":{"email":"ann@example.com"}}`},
		{"--tool close", "records.#.[verdict,outcome,upstream_requests,upstream_hosts]", `[["allow","ok",1,` + hosts + "]]"},
		{"--tool order --outcome ok", "records.#.[step]", `[[],["look"]]`},
		{"--tool notes_* --caller ann@example.com", "records.#.upstream_hosts", "[" + hosts + "]"},
		{"--tool refund --since 1h", "records.#.[verdict,outcome,deciders.0.sub]", `[["allow","ok","ann"],["deny","denied","ann"]]`},
		{"--tool hours", "records.#.[method,outcome]", `[["resources/read","ok"]]`},
		{"--verdict allow --outcome denied", "records.#.[tool,upstream_requests]", `[["order",1],["order"],["order"],["pages",1]]`},
		{"--tool pets_remove", "records.#(result_bytes>50)#.arguments_bytes", "[10]"},
		{"--until 1h", "records", "[]"},
	} {
		out := harness.Attache(t, g.Dir, append([]string{"audit", "audit.ndjson", "--json", "--fail-on-gaps"}, strings.Fields(c.flags)...)...)
		if got := gjson.Get(out.Stdout, c.path+"|@ugly").Raw; out.Status != 0 || got != c.want {
			t.Errorf("%s %s: got %s, want %s\n%s", c.flags, c.path, got, c.want, out.Stderr)
		}
	}
}

func TestAuditReadsTheReleasesRecordsAndFindsOneRemoved(t *testing.T) {
	t.Parallel()
	lines := strings.SplitAfter(contentOf(t, testtool.Path("integration", "release", "testdata", "written", "audit.jsonl")), "\n")
	dir := harness.Files{"whole": strings.Join(lines, ""), "cut": lines[0] + strings.Join(lines[2:], "")}.Write(t)
	harness.ExpectContains(t, harness.Attache(t, dir, "audit", "whole").Stdout, "ana", fmt.Sprintf("Records: %d. Gaps: 0.", len(lines)-1))
	cut := harness.Attache(t, "", "audit", filepath.Join(dir, "cut"), "--fail-on-gaps")
	harness.ExpectContains(t, fmt.Sprint(cut.Stdout, "exit ", cut.Status), "seq 2 missing", "exit 1")
}

func TestCheckPointsToRequestsWithoutAWarning(t *testing.T) {
	t.Parallel()
	for keys, wantNote := range map[string]bool{"": true, ", requests: declared": false} {
		dir := harness.Files{"a.yaml": "egress: {hosts: [a.example]" + keys + "}\ntools: [{name: a, http: {url: 'https://a.example/'}}]"}.Write(t)
		if out := harness.Attache(t, dir, "check", "a.yaml"); out.Stdout != "a.yaml: ok\n" || strings.Contains(out.Stderr, "requests: declared") != wantNote {
			t.Errorf("%q: %s%s", keys, out.Stdout, out.Stderr)
		}
	}
}

// Each server has one tool, so that no other's entry can let it through.
func TestNoToolIsRefusedByItsOwnDeclaredList(t *testing.T) {
	t.Parallel()
	const servers, callsEach = 80, 4
	random := rand.New(rand.NewPCG(18, 18))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	repeat := func(most int, part func() string) (text string) {
		for range 1 + random.IntN(most) {
			text += part()
		}
		return text
	}
	literal := func() string {
		return pick("a", "v1", "x.json", "-", "~", ":", "@", "*", "$$", "(x)", "+", "=", ",", "!", "é", " ", "[x]", "|", "%20", "%2F", "%7e", "%c3%a9")
	}
	segment := func() string {
		return "/" + repeat(3, func() string {
			return pick(literal(), literal(), "${args.text}", "${+args.text}", "${args.number}", "x${?args.absent}", "${args.list}", `${args.path.split("/")}`, `${args.number > 5 ? "}" : "b"}`)
		})
	}
	text := func() string {
		return "t" + repeat(4, func() string {
			return pick("a", "7", " ", "..", "é", "?", "#", "&", ";", "*", ":", "+", "\"", "\n", "日本", "_method=")
		})
	}

	api := harness.NewBackend(t, harness.JSON("{}"))
	_, port, _ := strings.Cut(api.Host, ":")
	file, urls := "mounts:\n", make([]string, servers)
	for i := range servers {
		base := pick("http://"+api.Host, "http://API.localhost:"+port, "http://${principal.sub}a.localhost:"+port) + pick("", "/", "/v2", "/v2/")
		urls[i] = pick("", "", "http://"+api.Host) + "/r" + repeat(4, segment) + pick("", "", "/", "?q=${args.path}", "#top")
		file += fmt.Sprintf(`  - prefix: s%d
    egress: {hosts: [%q, "*.localhost:%s"], allow_private: true, requests: declared}
    defaults: {base_url: %q}
    tools:
      - name: t
        input_schema: {type: object, properties: {list: {type: array, items: {type: string}}}}
        http: {method: %q, url: %s}
`, i, api.Host, port, base, pick("GET", "post", "DELETE", "${args.method}"), rawjson.String(urls[i]))
	}
	g := harness.Run(t, file)
	for i := range servers * callsEach {
		args := fmt.Sprintf(`{"text":%s,"number":%d,"list":%s,"path":%s,"method":%q}`, rawjson.String(text()), random.IntN(10),
			rawjson.Strings([]string{text(), text()}), rawjson.String(text()+repeat(3, func() string { return "/" + text() })), pick("put", "PATCH"))
		if reply := g.Call(t, fmt.Sprintf("s%d_t", i%servers), args); reply.IsError() {
			t.Errorf("%s with %s: %s", urls[i%servers], args, reply.Text())
		}
	}
	if got := len(api.Received()); got != servers*callsEach {
		t.Errorf("the API received %d requests", got)
	}
}
