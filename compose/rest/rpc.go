package rest

import (
	"context"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/outbound"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// RPC is one call in a protocol that HTTP carries, such as gRPC. It is made as a POST of JSON, and so
// has the credentials, retries, limits, trace and health of any request.
type RPC struct {
	// Name is appended to the path of the block's url.
	Name    string
	Message jsontext.Value
	// Effect is the HTTP method whose meaning it has: GET only reads, and PUT may be repeated.
	Effect   string
	Protocol outbound.Protocol
}

// NewRPCClient is NewClient for the blocks of a protocol whose requests have a content type.
func NewRPCClient(env *compose.Env, defaults *Defaults, credentials Credentials, contentType string) *Client {
	client := NewClient(env, defaults, credentials)
	client.checkHeader.Set("Content-Type", contentType)
	return client
}

// Invoke is Do for an RPC, which takes the block's url, headers, timeout and retry.
func (c *Call) Invoke(ctx context.Context, vars *template.Vars, use *Use, rpc *RPC) (*Response, error) {
	m, err := c.build(ctx, vars, nil)
	if err != nil {
		return nil, err
	}
	m.method, m.body, m.rpc = http.MethodPost, rpc.Message, rpc
	m.url.Path = strings.TrimSuffix(m.url.Path, "/") + "/" + rpc.Name
	m.header.Set("Content-Type", jsonType)
	response, err := exchange{c, vars.Request, use}.fetch(ctx, m, vars)
	use.Wrote = err == nil && !isSafe(rpc.Effect)
	return response, err
}

// effect returns the method that says whether the message writes, and whether it may be repeated.
func (m *message) effect() string {
	if m.rpc != nil {
		return m.rpc.Effect
	}
	return m.method
}

// mark returns the context for the RPC's own request. A token that is fetched for it must not have that.
func (r *RPC) mark(ctx context.Context) context.Context {
	if r == nil {
		return ctx
	}
	if isSafe(r.Effect) {
		ctx = outbound.AsRead(ctx)
	}
	return outbound.WithProtocol(ctx, r.Protocol)
}

func (r *RPC) codeOf(answer *http.Response, body Body) string {
	if r == nil || answer.StatusCode/100 == 2 {
		return ""
	}
	return rawjson.Text(body.JSON, "code")
}
