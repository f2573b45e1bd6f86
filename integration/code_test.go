package integration

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const viewsFile = `
name: shop
instructions: The whole shop.
tools:
  - {name: orders_list, description: List orders., static: [{id: 1}, {id: 2}], output_schema: {type: array, items: {properties: {id: {type: integer}}}}}
  - name: orders_refund
    description: Refund an order.
    input_schema: {type: object, required: [id], properties: {id: {type: integer}}}
    http: {method: POST, url: "/refunds/${args.id}"}
  - {name: orders_export, description: Export orders., task: true, static: exported}
  - {name: staff_salaries, description: List salaries., static: secret}
filters:
  - approval: {tools: [orders_refund], when: "args.id > 1"}
endpoint:
  discovery: code
  pinned: [orders_list]
  public_url: https://tools.example.com/mcp
  limits: {code_time: 1m}
  audit: {file: audit.ndjson}
  toolsets:
    support: {only: ["orders_*"], discovery: list, instructions: Orders only.}
    finding: {only: ["orders_*"], discovery: search, pinned: []}
    coding: {except: ["staff_*"]}
`

func code(source string) string { return `{"code":` + string(rawjson.String(source)) + "}" }

func runViews(t *testing.T) (gateway *harness.Gateway, backend *harness.Backend, issuer *harness.Issuer, ann harness.Client) {
	backend, issuer = harness.NewBackend(t, harness.JSON(`{"ok":true}`)), harness.NewIssuer(t)
	gateway = harness.Run(t, backend.Keys()+viewsFile+"  auth: "+issuer.Auth())
	ann = gateway.As(issuer.Token(harness.Claims{"sub": "ann"}))
	gateway.Await(t, "the keys are fetched", func() bool { return ann.Request(t, "tools/list", "").Status == http.StatusOK })
	return gateway, backend, issuer, ann
}

func TestCodeMode(t *testing.T) {
	t.Parallel()
	gateway, backend, _, ann := runViews(t)
	ann.Call(t, "search_tools", `{"query":"list orders","limit":1}`).
		ExpectText(t, "// List orders\ntools.orders_list(): {id:number}[]\n// Also: orders_refund orders_export staff_salaries")
	ann.Call(t, "search_tools", `{"query":"orders_refund"}`).ExpectText(t, "// Refund an order.\ntools.orders_refund({id:number})")
	for _, era := range harness.Eras {
		var asked atomic.Int64
		session := ann.Connect(t, era, &sdk.ClientOptions{ElicitationHandler: func(context.Context, *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
			asked.Add(1)
			return &sdk.ElicitResult{Action: "accept", Content: map[string]any{}}, nil
		}})
		before := len(backend.Received())
		result, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: "run_code", Arguments: map[string]any{
			"code": `let n = 0; for (const {id} of await tools.orders_list()) n += (await tools.orders_refund({id})).ok; return n`,
		}})
		if err != nil {
			t.Fatal(err)
		}
		text, _ := result.Content[0].(*sdk.TextContent)
		if sent := len(backend.Received()) - before; text.Text != "2" || asked.Load() != 1 || sent != 2 {
			t.Errorf("%s: got %s after %d questions and %d requests", era, text.Text, asked.Load(), sent)
		}
	}
	gateway.ExpectStat(t, 4, "envoy_attache_calls", "tool=orders_refund", "outcome=ok")

	gateway.Stop()
	audit, err := os.ReadFile(filepath.Join(gateway.Dir, "audit.ndjson"))
	if err != nil {
		t.Fatal(err)
	}
	harness.ExpectContains(t, string(audit), `"tool":"run_code"`, `"tool":"orders_refund","step":"code[2]"`)
}

func TestToolsets(t *testing.T) {
	t.Parallel()
	gateway, backend, issuer, ann := runViews(t)
	at := func(client harness.Client, toolset string) harness.Client {
		client.URL = strings.TrimSuffix(gateway.URL+"/"+toolset, "/")
		return client
	}

	t.Run("what a toolset serves", func(t *testing.T) {
		for toolset, want := range map[string]string{
			"": "search_tools run_code orders_list", "coding": "search_tools run_code orders_list",
			"support": "orders_list orders_refund orders_export", "finding": "search_tools call_tool",
		} {
			for _, era := range harness.Eras {
				if got := strings.Join(at(ann, toolset).In(t, era).Tools(t), " "); got != want {
					t.Errorf("%q lists %s", toolset, got)
				}
			}
			if reply := at(ann, toolset).Call(t, "staff_salaries", ""); (reply.Text() == "secret") != (toolset == "") {
				t.Errorf("%q: %s", toolset, reply)
			}
		}
		harness.ExpectContains(t, at(ann, "support").Request(t, "server/discover", "").String(), "Orders only.")
		harness.ExpectContains(t, at(ann, "finding").Request(t, "server/discover", "").String(), "The whole shop.")
		at(ann, "finding").Call(t, "search_tools", `{"query":"salaries"}`).ExpectText(t, `{"tools":[]}`)
		at(ann, "finding").Call(t, "call_tool", `{"name":"staff_salaries"}`).ExpectFailure(t, "unknown tool")
		at(ann, "coding").Call(t, "search_tools", `{"query":"staff_salaries"}`).ExpectText(t, "No tool matches. Try other words.")
		at(ann, "coding").Call(t, "run_code", code(`return tools.staff_salaries()`)).ExpectFailure(t, "unknown tool")
		if reply := at(ann, "absent").Call(t, "orders_list", ""); reply.Status != http.StatusNotFound {
			t.Errorf("an unknown toolset: %s", reply)
		}
	})

	t.Run("sign-in", func(t *testing.T) {
		const metadata = "/.well-known/oauth-protected-resource/mcp/support"
		harness.ExpectContains(t, at(gateway.Client, "support").Call(t, "orders_list", "").Header.Get("WWW-Authenticate"), "https://tools.example.com"+metadata)
		_, document := harness.Get(t, strings.TrimSuffix(gateway.URL, "/mcp")+metadata)
		harness.ExpectContains(t, document, `"resource":"https://tools.example.com/mcp/support"`)
		narrow := gateway.As(issuer.Token(harness.Claims{"sub": "ann", "aud": harness.Audience + "/support"}))
		for toolset, want := range map[string]int{"support": http.StatusOK, "": http.StatusUnauthorized, "coding": http.StatusUnauthorized} {
			if reply := at(narrow, toolset).Call(t, "orders_list", ""); reply.Status != want {
				t.Errorf("a token for support, at %q: %s", toolset, reply)
			}
		}
	})

	t.Run("nothing crosses between views", func(t *testing.T) {
		support := at(ann, "support")
		support.Capabilities = `{"elicitation":{},"extensions":{"io.modelcontextprotocol/tasks":{}}}`
		task := `{"taskId":` + support.Call(t, "orders_export", "").Get("result", "taskId") + "}"
		resume := fmt.Sprintf(`{"name":"orders_refund","arguments":{"id":2},"requestState":%s}`, support.Call(t, "orders_refund", `{"id":2}`).Get("result", "requestState"))
		for _, toolset := range []string{"", "coding", "support"} {
			got, resumed := at(support, toolset).Request(t, "tasks/get", task), at(support, toolset).Request(t, "tools/call", resume)
			if own := toolset == "support"; (got.Get("result") != "") != own || (resumed.Get("result") != "") != own {
				t.Errorf("at %q: %s, and %s", toolset, got, resumed)
			}
		}
		legacy := support.In(t, harness.Legacy)
		end := at(legacy, "").NewPost(t.Context(), "")
		end.Method = http.MethodDelete
		legacy.Do(t, end)
		if tools := legacy.Tools(t); !slices.Contains(tools, "orders_refund") {
			t.Errorf("after its id was ended elsewhere, a session lists %q", tools)
		}
	})

	t.Run("a reload adds a toolset", func(t *testing.T) {
		if !gateway.Reload(t, harness.Files{harness.ToolFile: backend.Keys() + viewsFile + "    staff: {only: [staff_salaries]}\n  auth: " + issuer.Auth()}) {
			t.Fatal(gateway.Logs())
		}
		staff := at(gateway.As(issuer.Token(harness.Claims{"sub": "ann", "aud": harness.Audience + "/staff"})), "staff")
		gateway.Await(t, "it is served", func() bool { return staff.Call(t, "staff_salaries", "").Text() == "secret" })
	})
}

func TestCommandsTakeCodeAndToolsets(t *testing.T) {
	t.Parallel()
	backend := harness.NewBackend(t, harness.JSON(`{"ok":true}`))
	dir := harness.Files{"shop.yaml": backend.Keys() + viewsFile}.Write(t)
	for _, test := range []struct {
		args []string
		want string
	}{
		{[]string{"list", "shop.yaml"}, "run_code"},
		{[]string{"list", "shop.yaml", "--toolset", "finding"}, "call_tool"},
		{[]string{"list", "shop.yaml", "--toolset", "supports"}, `did you mean "support"?`},
		{[]string{"call", "shop.yaml", "run_code", code(`return [await tools.orders_refund({id: 2}), await tools.staff_salaries().catch(String)]`),
			"--toolset", "coding", "--approve", "--record", "shop.cases.yaml"}, "unknown tool"},
		{[]string{"test", "shop.cases.yaml"}, "1 passed, 0 failed"},
	} {
		output := harness.Attache(t, dir, test.args...)
		harness.ExpectContains(t, output.Stdout+output.Stderr, test.want)
	}
}
