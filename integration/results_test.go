package integration

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/attache-mcp/attache/compose/schema"
	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/tokens"
)

const resultsTools = `
name: shop
tools:
  - {name: stock, annotations: {readOnlyHint: true}, http: {url: /stock}}
  - {name: restock, http: {url: /stock, method: POST}}
mounts:
  - {prefix: crm, egress: &crm {hosts: [%q], allow_private: true}, upstream: &upstream {url: %q}}
  - prefix: brief
    egress: *crm
    upstream: *upstream
    override: {customers: {response: {template: {count: "${size(response.body.customers)}"}}}}
filters:
  - content: {pii: redact}
  - budget: {max_tokens: 500}
  - cache: {ttl: 1h}
endpoint:
  auth: {tokens: [{token: the-static-token-of-ann, sub: ann}, {token: the-static-token-of-bob, sub: bob}]}
  state: {redis: "${env.REDIS_URL}", timeout: 10s, key: a-key-that-both-replicas-share-0123456789}
`

// newCRM serves an MCP tool with an output schema and a long result, and counts its calls.
func newCRM(t *testing.T, calls *atomic.Int32) *harness.Backend {
	type customer struct {
		ID   int    `json:"id"`
		Mail string `json:"mail"`
	}
	type page struct {
		Customers []customer `json:"customers"`
	}
	server := sdk.NewServer(&sdk.Implementation{Name: "crm", Version: "1"}, nil)
	tool := &sdk.Tool{Name: "customers", Annotations: &sdk.ToolAnnotations{ReadOnlyHint: true}}
	sdk.AddTool(server, tool, func(context.Context, *sdk.CallToolRequest, struct{}) (_ *sdk.CallToolResult, all page, _ error) {
		calls.Add(1)
		for id := range 300 {
			all.Customers = append(all.Customers, customer{id, fmt.Sprintf("c%d@example.com", id)})
		}
		return nil, all, nil
	})
	return harness.NewBackend(t, sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{Stateless: true}).ServeHTTP)
}

func TestBudgetsAndCachesOnTwoReplicas(t *testing.T) {
	t.Parallel()
	var crmCalls, stockCalls atomic.Int32
	crm := newCRM(t, &crmCalls)
	shop := harness.NewBackend(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, stockCalls.Add(1)) })
	cluster := harness.RunCluster(t, shop.Keys()+fmt.Sprintf(resultsTools, crm.Host, crm.URL))
	ann, annElsewhere := cluster.Replicas[0].As("the-static-token-of-ann"), cluster.Replicas[1].As("the-static-token-of-ann")
	bob := cluster.Replicas[1].As("the-static-token-of-bob")

	t.Run("another replica reads on from a preview", func(t *testing.T) {
		reply := ann.Call(t, "crm_customers", "{}")
		structured := jsontext.Value(reply.Get("result", "structuredContent"))
		if size := tokens.Estimate(reply.Text()) + tokens.Estimate(structured); size > 500 {
			t.Errorf("%d tokens: %s", size, reply)
		}
		var listed jsontext.Value
		for _, tool := range rawjson.Elements(rawjson.Get(ann.Request(t, "tools/list", "").Body, "result", "tools")) {
			if rawjson.Text(tool, "name") == "crm_customers" {
				listed = rawjson.Get(tool, "outputSchema")
			}
		}
		if err := schema.MustCompile(string(listed)).Validate(structured); err != nil {
			t.Errorf("%s: %v", structured, err)
		}

		query := fmt.Sprintf(`{"id":%s,"pointer":"/customers","offset":299}`, reply.Get("result", "_meta", "attache/resultId"))
		for _, revision := range []string{harness.Modern, "2025-06-18"} {
			got := annElsewhere.In(t, revision).Call(t, "read_result", query).Text()
			if !strings.HasPrefix(got, `{"total":300,"value":[{"id":299,"mail":`) || strings.Contains(got, "@example.com") {
				t.Errorf("%s: %s", revision, got)
			}
		}
		bob.Call(t, "read_result", query).ExpectFailure(t, "no result with the id")
	})

	t.Run("a proxied result is cached, and then shaped", func(t *testing.T) {
		before := crmCalls.Load()
		for range 2 {
			ann.Call(t, "brief_customers", "{}").ExpectText(t, `{"count":300}`)
		}
		if made := crmCalls.Load() - before; made != 1 {
			t.Errorf("the upstream got %d calls", made)
		}
	})

	t.Run("a write on another replica drops the entries", func(t *testing.T) {
		ann.Call(t, "stock", "{}").ExpectText(t, "1")
		ann.Call(t, "stock", "{}").ExpectText(t, "1")
		bob.Call(t, "restock", "{}").ExpectText(t, "2")
		ann.Call(t, "stock", "{}").ExpectText(t, "3")
		ann.Call(t, "stock", "{}").ExpectText(t, "3")
	})
}
