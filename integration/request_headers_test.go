package integration

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/attache-mcp/attache/integration/harness"
)

// tenantServer is an MCP server with one tool, named after the tenant that opened the session.
func tenantServer(t *testing.T) string {
	upstream := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(r *http.Request) *sdk.Server {
		server := sdk.NewServer(&sdk.Implementation{Name: "tenants", Version: "1"}, nil)
		sdk.AddTool(server, &sdk.Tool{Name: "of_" + r.Header.Get("X-Tenant")}, func(context.Context, *sdk.CallToolRequest, struct{}) (*sdk.CallToolResult, any, error) {
			return &sdk.CallToolResult{}, nil, nil
		})
		return server
	}, nil))
	t.Cleanup(upstream.Close)
	return upstream.URL
}

func TestRequestHeaders(t *testing.T) {
	t.Parallel()
	backend := harness.NewBackend(t, func(w http.ResponseWriter, r *http.Request) { w.Write([]byte(r.RequestURI)) })
	upstream := tenantServer(t)
	g := harness.Run(t, backend.Keys()+`
tools:
  - {name: all, static: "sent ${request.headers}"}
  - {name: orders, http: {url: "/tenants/${request.headers.x-tenant}"}}
  - {name: beta, static: new}
mounts:
  - upstream: {url: "`+upstream+`"}
    egress: {hosts: ["`+strings.TrimPrefix(upstream, "http://")+`"], allow_private: true}
    credentials: {headers: {x-tenant: "${?request.headers.x-tenant}"}}
filters:
  - policy: {tools: [beta], cel: '"x-beta" in request.headers'}
endpoint: {headers: [X-Tenant, x-beta]}
`)
	harness.ExpectContains(t, g.Logs(), "a caller can put any value in request.headers")
	for _, revision := range harness.Eras {
		client := g.In(t, revision).With("X-Other", "unlisted")
		client.Call(t, "all", "").ExpectText(t, "sent {}")
		client.With("X-Tenant", "a\xffb").Call(t, "all", "").ExpectText(t, "sent {\"x-tenant\":\"a\ufffdb\"}")
		client.With("X-Tenant", "a/b?c").Call(t, "orders", "").ExpectText(t, "/tenants/a%2Fb%3Fc")
		client.Call(t, "orders", "").ExpectFailure(t, "x-tenant")
		client.With("X-Beta", "1").Call(t, "beta", "").ExpectText(t, "new")
		client.Call(t, "beta", "").ExpectFailure(t)
		for _, tenant := range []string{"acme", "globex"} {
			if tools := client.With("X-Tenant", tenant).Tools(t); !slices.Contains(tools, "of_"+tenant) {
				t.Errorf("%s is listed %v", tenant, tools)
			}
		}
	}
	if scope := g.Request(t, "tools/list", "").Get("result", "cacheScope"); scope != `"private"` {
		t.Errorf("cacheScope is %s", scope)
	}
}

func TestRequestHeadersThatCannotBeRead(t *testing.T) {
	t.Parallel()
	dir := harness.Files{harness.ToolFile: `
tools:
  - {name: a, static: "${request.headers.x-other}"}
  - {name: b, static: "${request.headers.X-Tenant}"}
  - {name: c, static: "${request.path}"}
endpoint: {headers: [x-tenant]}
`, "secret.yaml": "tools: {name: a, static: a}\nendpoint: {headers: [Authorization, 'a b']}"}.Write(t)
	for file, want := range map[string][]string{
		harness.ToolFile: {`"x-other" cannot be read: add it to endpoint.headers`, `write "x-tenant"`, `"path" is not a key of request`},
		"secret.yaml":    {"Authorization holds credentials", "a header name such as x-tenant"},
	} {
		checked := harness.Attache(t, dir, "check", file)
		harness.ExpectContains(t, checked.Stdout+checked.Stderr, want...)
	}
}
