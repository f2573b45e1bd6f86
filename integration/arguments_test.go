package integration

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/attache-mcp/attache/integration/harness"
)

const argumentsFile = `
egress: {hosts: [BACKEND], allow_private: true}
defaults: {base_url: "http://BACKEND"}
filters:
  - policy: {name: small, tools: ["*fill"], cel: "args.tank.litres <= 50"}
tools:
  - name: fill
    input_schema: &fill
      required: [tank]
      properties:
        tank: {type: object, properties: {litres: {type: integer}}}
        dry_run: {type: boolean}
    http: {method: POST, url: /fill, query: {dry_run: "${?args.dry_run}"}, body: {tank: "${args.tank}"}}
  - name: tag
    http: {method: POST, url: /tag, headers: {content-type: text/xml}, body: "<tag>${args.tag}</tag>"}
  - name: signed
    http: {url: /signed, headers: {x-date: "${now}", x-signature: "${hmac_sha256(env.SIGNING_KEY, string(now))}"}}
mounts:
  - prefix: strict
    strict_arguments: true
    tools: [{name: fill, input_schema: *fill, static: filled}]
  - prefix: imported
    egress: {hosts: [BACKEND], allow_private: true}
    defaults: {base_url: "http://BACKEND"}
    openapi: {spec: api.yaml}
  - {prefix: proxied, egress: {hosts: [UPSTREAM], allow_private: true}, upstream: {url: "http://UPSTREAM/mcp"}}
  - {prefix: proxied-strict, strict_arguments: true, egress: {hosts: [UPSTREAM], allow_private: true}, upstream: {url: "http://UPSTREAM/mcp"}}
`

const argumentsDocument = `
openapi: 3.0.3
info: {title: Tanks, version: "1"}
paths:
  /fill:
    post:
      operationId: fill
      parameters: [{name: dry_run, in: query, schema: {type: boolean}}]
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [tank], properties: {tank: {type: object, properties: {litres: {type: integer}}}}}
      responses: {"200": {description: Filled.}}
`

// argumentsUpstream is the SDK's server, which validates arguments against the schema that it infers.
func argumentsUpstream(t *testing.T) *harness.Backend {
	type fill struct {
		Tank struct {
			Litres int `json:"litres"`
		} `json:"tank"`
		DryRun bool `json:"dry_run,omitempty"`
	}
	server := sdk.NewServer(&sdk.Implementation{Name: "tanks"}, nil)
	sdk.AddTool(server, &sdk.Tool{Name: "fill"}, func(_ context.Context, _ *sdk.CallToolRequest, in fill) (*sdk.CallToolResult, any, error) {
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: fmt.Sprint(in.Tank.Litres, in.DryRun)}}}, nil, nil
	})
	return harness.NewBackend(t, sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, nil).ServeHTTP)
}

func TestArgumentsAsModelsSendThem(t *testing.T) {
	t.Parallel()
	const key = "key-of-the-test"
	backend := harness.NewBackend(t, harness.JSON("{}"))
	hosts := strings.NewReplacer("BACKEND", backend.Host, "UPSTREAM", argumentsUpstream(t).Host)
	g := harness.Setup{
		Command: harness.Command{Env: []string{"SIGNING_KEY=" + key}},
		Files:   harness.Files{harness.ToolFile: hosts.Replace(argumentsFile), "api.yaml": argumentsDocument},
	}.Run(t)

	const misspelled, empty = `{"tank":"{\"litres\":\"40\"}","dry_run":"true"}`, `{"tank":{"litres":40.0},"dry_run":null}`
	for _, tool := range []string{"fill", "imported_fill"} {
		g.Call(t, tool, misspelled).ExpectText(t, "{}")
		translatedLast(t, backend, `POST /fill?dry_run=true {"tank":{"litres":40}}`)
		reply := g.Call(t, tool, strings.Replace(empty, "null", `null,"toolCallId":"c1"`, 1))
		translatedLast(t, backend, `POST /fill {"tank":{"litres":40}}`)
		translatedExpect(t, reply.Get("result", "_meta", "attache/ignoredArguments"), `["toolCallId"]`)
	}
	g.Call(t, "proxied_fill", misspelled).ExpectText(t, "40 true")
	g.Call(t, "proxied_fill", empty).ExpectText(t, "40 false")
	for _, tool := range []string{"fill", "imported_fill", "proxied_fill"} {
		g.Call(t, tool, `{"tank":"{\"litres\":\"60\"}"}`).ExpectFailure(t, `refused by policy "small"`)
		g.Call(t, tool, `{"tank":{"litres":1},"dryRun":true}`).ExpectFailure(t, `"dryRun" is not an argument; did you mean "dry_run"?`)
	}
	for _, tool := range []string{"strict_fill", "proxied-strict_fill"} {
		g.Call(t, tool, `{"tank":{"litres":1},"dry_run":"true"}`).ExpectFailure(t, "dry_run", "boolean")
	}
	translatedExpect(t, len(backend.Received()), 4)

	g.Call(t, "tag", `{"tag":"a</tag><tag>b"}`)
	translatedLast(t, backend, "POST /tag <tag>a&lt;/tag&gt;&lt;tag&gt;b</tag>")

	before := time.Now().Truncate(time.Second)
	g.Call(t, "signed", `{}`)
	header := translatedLast(t, backend, "GET /signed").Header
	if date, err := time.Parse(time.RFC3339, header.Get("X-Date")); err != nil || date.Before(before) || date.After(time.Now()) {
		t.Errorf("now was %s: %v", header.Get("X-Date"), err)
	}
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(header.Get("X-Date")))
	translatedExpect(t, header.Get("X-Signature"), hex.EncodeToString(mac.Sum(nil)))
}

func TestACaseFixesNow(t *testing.T) {
	t.Parallel()
	dir := harness.Files{
		harness.ToolFile: `tools: [{name: year, static: "${now.getFullYear()}"}]`,
		"year.test.yaml": "server: " + harness.ToolFile + `
cases:
  - {name: by default, call: year, expect: {value: 2026}}
  - {name: as given, call: year, now: 1999-12-31T23:00:00-02:00, expect: {value: 2000}}
`,
	}.Write(t)
	if out := harness.Attache(t, dir, "test", "year.test.yaml"); out.Status != 0 {
		t.Error(out.Stdout, out.Stderr)
	}
}

func TestAReleaseLockfileStillServesDeclaredTools(t *testing.T) {
	t.Parallel()
	files := harness.Files{}
	for _, name := range []string{"tools.yaml", "tools.lock.yaml"} {
		text, err := os.ReadFile(filepath.Join("testdata", "release-declared", name))
		if err != nil {
			t.Fatal(err)
		}
		files[name] = string(text)
	}
	g := harness.Setup{Files: files, File: "tools.yaml"}.Run(t)
	translatedExpectTools(t, g.Client, "attic_status reset set_fuel status")
	listed := g.Request(t, "tools/list", `{}`).Get("result", "tools")
	translatedExpect(t, strings.Count(listed, `"inputSchema":{"type":"object","properties":{}}`), 3)
	translatedExpect(t, strings.Count(listed, `"enum":["gas","wood"]`), 2)
	g.Call(t, "status", `{}`).ExpectText(t, "warm")
	if out := harness.Attache(t, g.Dir, "lock", "--check", "tools.yaml"); out.Status != 0 {
		t.Error(out.Stdout, out.Stderr)
	}
}

func TestZillaReadsArraysAndTemplatesTheMethod(t *testing.T) {
	translatedBothWays(t, func(t *testing.T, serve translatedServer) {
		shop := harness.NewBackend(t, harness.JSON(`{"items":[{"name":"tea"}],"byId":{"0":"zero"}}`))
		g := serve(harness.Files{translatedFile: `
shop:
  type: mcp-http
  kind: proxy
  options:
    tools:
      ask: {summary: "${result.items.0.name}|${result.items.1.name}|${result.byId.0}|${result.none.0}"}
  routes:
    - when: [{tool: ask}]
      exit: http_client
      with:
        headers: {":method": "${args.verb}", ":scheme": http, ":authority": "` + shop.Host + `", ":path": /items}
`})
		g.Call(t, "ask", `{"verb":"delete"}`).ExpectText(t, "tea||zero|")
		translatedLast(t, shop, "DELETE /items")
		for _, args := range []string{`{}`, `{"verb":"CONNECT"}`, `{"verb":"GET /admin"}`} {
			g.Call(t, "ask", args).ExpectFailure(t, "method")
		}
		translatedExpect(t, len(shop.Received()), 1)
	})
}
