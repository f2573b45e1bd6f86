package integration

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/attache-mcp/attache/cmd/attache/resources"
	"github.com/attache-mcp/attache/compose/grpc/grpctest"
	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const serviceResources = `
apiVersion: attache-mcp.github.io/v1alpha1
kind: ToolGateway
metadata: {name: tools, namespace: shop}
spec:
  tenants: [{namespaces: [shop], prefixes: ["*"], hosts: ["*.{namespace}.svc.cluster.local:8080"], allowPrivate: true}]
---
apiVersion: attache-mcp.github.io/v1alpha1
kind: ToolServer
metadata: {name: lab, namespace: shop}
spec: {gateway: {name: tools}, service: {name: lab, port: 8080, protocol: gRPC}, mount: {prefix: lab}}
---
apiVersion: attache-mcp.github.io/v1alpha1
kind: ToolServer
metadata: {name: mail, namespace: shop}
spec: {gateway: {name: tools}, service: {name: mail, port: 8080, protocol: MCP}, mount: {prefix: mail}}
---
apiVersion: attache-mcp.github.io/v1alpha1
kind: ToolServer
metadata: {name: orders, namespace: shop}
spec:
  gateway: {name: tools}
  service: {name: orders, port: 8080, protocol: OpenAPI, path: /v1}
  mount: {prefix: orders, egress: {requests: declared}, openapi: {spec: "${configMapFile:orders/openapi.yaml}"}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: orders, namespace: shop}
data:
  openapi.yaml: |
    openapi: 3.0.0
    info: {title: Orders, version: "1"}
    paths: {/open: {get: {operationId: open, responses: {200: {description: ok}}}}}
`

func TestAToolServersServiceIsCalled(t *testing.T) {
	t.Parallel()
	server := sdk.NewServer(&sdk.Implementation{Name: "mail"}, nil)
	sdk.AddTool(server, &sdk.Tool{Name: "send"}, func(context.Context, *sdk.CallToolRequest, struct{}) (*sdk.CallToolResult, any, error) {
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: "sent"}}}, nil, nil
	})
	atItsPath := http.NewServeMux()
	atItsPath.Handle("/mcp", sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{DisableLocalhostProtection: true}))
	addresses := map[string]string{
		"lab":    grpctest.Start(t, grpctest.Options{Reflection: "v1"}).Host,
		"mail":   harness.NewBackend(t, atItsPath.ServeHTTP).Host,
		"orders": harness.NewBackend(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Host, r.URL.Path) }).Host,
	}
	assembly, problems := resources.Open(t.Context(), harness.Files{"all.yaml": serviceResources}.Write(t))
	if assembly == nil {
		t.Fatal(problems.All())
	}
	files := harness.Files{}
	for name, data := range assembly.Files {
		files[name] = string(data)
	}
	// connect_to stands in for the cluster's DNS.
	root := assembly.Files[resources.ToolFile]
	var mounts []jsontext.Value
	for _, mount := range rawjson.Elements(rawjson.Get(root, "mounts")) {
		name := rawjson.Text(mount, "prefix")
		mounts = append(mounts, rawjson.Set(mount, rawjson.String(addresses[name]), "egress", "connect_to", name+".shop.svc.cluster.local:8080"))
	}
	files[resources.ToolFile] = string(rawjson.Set(root, rawjson.Array(mounts...), "mounts"))

	g := harness.Setup{Files: files, File: resources.ToolFile}.Run(t)
	g.Await(t, "the gRPC server has been reflected", func() bool { return slices.Contains(g.Tools(t), "lab_Lab_EchoNumber") })
	g.Call(t, "lab_Lab_EchoNumber", `{"value":"7"}`).ExpectText(t, `"7"`)
	g.Call(t, "mail_send", "{}").ExpectText(t, "sent")
	g.Call(t, "orders_open", "{}").ExpectText(t, "orders.shop.svc.cluster.local:8080/v1/open")
}
