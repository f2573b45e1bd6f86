//go:build soak

package soak

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/attache-mcp/attache/integration/harness"
)

// Each tool's result names the caller and the mark that it was given.
const toolFile = `
tools:
  - {name: read, http: {url: "/echo/${principal.sub}/${args.mark}"}}
  - {name: large, http: {url: "/large/${principal.sub}/${args.mark}"}}
  - {name: hold, http: {url: "/hold/${args.mark}"}}
  - {name: script, static: 0, response: {js: "ctx.principal.sub + '/' + ctx.args.mark"}}
  - {name: write, http: &write {method: POST, url: /write, body: {as: "${principal.sub}/${args.mark}"}}, response: {template: "${steps.write.body.as}"}}
  - {name: guarded, steps: &writes [{name: w, http: *write}], response: &written {template: "${steps.w.body.as}"}}
  - {name: job, task: true, steps: *writes, response: *written}
  - name: workflow
    parallel: true
    steps:
      - {name: each, for_each: [1, 2, 3], tool: {name: read, arguments: "${args}"}}
      - {name: w, depends_on: [each], http: *write}
    response: {template: "${steps.each.body[2]}"}
  - {name: spin, static: 0, response: {js: "for (;;);"}}
  - {name: reload_%d, static: 0}
resources:
  - {name: note, uri: "note://{mark}", http: {url: "/echo/${principal.sub}/${params.mark}"}}
filters:
  - quota: {tools: [write], max: 1000, per: 10s}
  - approval: {tools: [guarded]}
  - policy: {tools: [read], cel: "args.mark.startsWith(principal.sub)"}
endpoint:
  public_url: %s
  auth: {jwt: {issuer: %q, audience: %q, jwks: "%s/jwks.json"}, sign_in: %s}
  state: {redis: "${env.REDIS_URL}", key: ` + harness.StateKey + `, timeout: 20s}
  limits: {calls_per_caller: 8, code_workers: 4}
  toolsets: {coding: {only: [read, write], discovery: code}}
  audit: {file: audit.ndjson, capture_arguments: true, fail_closed: true}
mounts:
`

var padding = strings.Repeat("-", 100<<10)

type upstreams struct {
	issuer   *harness.Issuer
	provider *harness.Provider
	// Reloads move the tools from one API to the other, so that Envoy's egress rules change too.
	apis   [2]*harness.Backend
	mounts string
	// held has, by mark, a channel that gets the context of the request for /hold.
	held sync.Map
}

func newUpstreams(t *testing.T) *upstreams {
	u := &upstreams{issuer: harness.NewIssuer(t), provider: harness.NewProvider(t)}
	for i := range u.apis {
		u.apis[i] = harness.NewBackend(t, u.serve)
	}
	for prefix, revision := range map[string]string{"modern": harness.Modern, "legacy": harness.Legacy} {
		u.mounts += fmt.Sprintf("  - {prefix: %s, egress: {hosts: [%q], allow_private: true}, upstream: {url: \"http://%[2]s/mcp\"}}\n",
			prefix, newMCPServer(t, revision).Host)
	}
	return u
}

func (u *upstreams) toolFile(reload int, publicURL string) string {
	return u.apis[reload%2].Keys() +
		fmt.Sprintf(toolFile, reload, publicURL, u.issuer.URL, harness.Audience, u.issuer.URL, u.provider.SignIn()) + u.mounts
}

func (u *upstreams) token(sub string) string {
	return u.issuer.Token(harness.Claims{"sub": sub, "exp": time.Now().Add(*duration + time.Hour).Unix()})
}

func (u *upstreams) received() []harness.Received {
	return slices.Concat(u.apis[0].Received(), u.apis[1].Received())
}

func (u *upstreams) serve(w http.ResponseWriter, r *http.Request) {
	switch kind, rest, _ := strings.Cut(r.URL.Path[1:], "/"); kind {
	case "echo":
		fmt.Fprint(w, rest)
	case "large":
		fmt.Fprint(w, rest, padding, rest)
	case "write":
		time.Sleep(20 * time.Millisecond) // so that reloads and restarts find writes in flight
		_, _ = io.Copy(w, r.Body)
	case "hold":
		waiter, _ := u.held.LoadAndDelete(rest)
		if arrived, ok := waiter.(chan context.Context); ok {
			arrived <- r.Context()
			<-r.Context().Done()
		}
	}
}

func newMCPServer(t *testing.T, revision string) *harness.Backend {
	type arguments struct {
		Mark string `json:"mark"`
	}
	server := sdk.NewServer(&sdk.Implementation{Name: "upstream", Version: "1"}, &sdk.ServerOptions{SupportedProtocolVersions: []string{revision}})
	sdk.AddTool(server, &sdk.Tool{Name: "echo"}, func(_ context.Context, _ *sdk.CallToolRequest, args arguments) (*sdk.CallToolResult, any, error) {
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: args.Mark}}}, nil, nil
	})
	return harness.NewBackend(t, sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server },
		&sdk.StreamableHTTPOptions{Stateless: revision == harness.Modern}).ServeHTTP)
}
