package harness

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// The newest revision of each era.
const (
	Modern = string(mcp.Revision20260728)
	Legacy = string(mcp.Revision20251125)
)

// Eras lists both.
var Eras = []string{Modern, Legacy}

// Client speaks to an MCP endpoint: in raw JSON, to see exactly what is on the wire, or through the SDK.
type Client struct {
	URL string
	// Header goes with every request.
	Header http.Header
	// Transport defaults to net/http's.
	Transport http.RoundTripper
	// Revision defaults to Modern, and Capabilities to {}.
	Revision, Capabilities string
}

// With returns a client that also sends a header.
func (c Client) With(name, value string) Client {
	header := http.Header{}
	maps.Copy(header, c.Header)
	header.Set(name, value)
	c.Header = header
	return c
}

// As returns a client that presents a bearer token.
func (c Client) As(token string) Client { return c.With("Authorization", "Bearer "+token) }

// In returns a client of a revision, with a session open where that is a legacy one.
func (c Client) In(t testing.TB, revision string) Client {
	t.Helper()
	c.Revision = revision
	if c.modern() {
		return c
	}
	opened := c.Request(t, mcp.MethodInitialize, fmt.Sprintf(
		`{"protocolVersion":%q,"capabilities":%s,"clientInfo":{"name":"harness","version":"1"}}`, revision, cmp.Or(c.Capabilities, "{}")))
	if opened.Get("result") == "" {
		t.Fatalf("initialize: %s", opened)
	}
	c = c.With("Mcp-Session-Id", opened.Header.Get("Mcp-Session-Id")).With(mcp.HeaderVersion, revision)
	c.Post(t, `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	return c
}

func (c Client) modern() bool { return mcp.Revision(cmp.Or(c.Revision, Modern)).Modern() }

// RoundTrip sends a request with the client's headers.
func (c Client) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	maps.Copy(request.Header, c.Header)
	return cmp.Or(c.Transport, http.DefaultTransport).RoundTrip(request)
}

// Connect opens a session of the MCP Go SDK's client, pinned to a revision.
func (c Client) Connect(t testing.TB, revision string, options *sdk.ClientOptions) *sdk.ClientSession {
	t.Helper()
	session, err := sdk.NewClient(&sdk.Implementation{Name: "harness", Version: "1"}, options).Connect(t.Context(),
		&sdk.StreamableClientTransport{Endpoint: c.URL, HTTPClient: &http.Client{Transport: c}},
		&sdk.ClientSessionOptions{ProtocolVersion: revision})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = session.Close() })
	return session
}

// NewPost returns a POST of a body exactly as given.
func (c Client) NewPost(ctx context.Context, body string) *http.Request {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL, strings.NewReader(body))
	if err != nil {
		panic(err) // the URL is the test's own
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, text/event-stream")
	return request
}

// NewRequest returns a JSON-RPC request with the _meta and headers that the client's revision needs.
func (c Client) NewRequest(ctx context.Context, id, method, params string) *http.Request {
	members, header := jsontext.Value(cmp.Or(params, "{}")), http.Header{}
	if c.modern() {
		members = rawjson.Set(members, rawjson.String(Modern), "_meta", mcp.MetaPrefix+"protocolVersion")
		members = rawjson.Set(members, []byte(cmp.Or(c.Capabilities, "{}")), "_meta", mcp.MetaPrefix+"clientCapabilities")
		header.Set(mcp.HeaderVersion, Modern)
		header.Set("Mcp-Method", method)
		if member := mcp.NameMember(method); member != "" {
			header.Set("Mcp-Name", mcp.EncodeHeader(rawjson.Text(members, member)))
		}
	}
	request := c.NewPost(ctx, fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":%q,"params":%s}`, id, method, members))
	maps.Copy(request.Header, header)
	return request
}

// Try sends a request and reads its whole reply.
func (c Client) Try(request *http.Request) (Reply, error) {
	return c.Stream(request, func(jsontext.Value) error { return nil })
}

// Do is Try for a request that must get a reply.
func (c Client) Do(t testing.TB, request *http.Request) Reply {
	t.Helper()
	reply, err := c.Try(request)
	if err != nil {
		t.Fatal(err)
	}
	return reply
}

// Post sends a body exactly as given.
func (c Client) Post(t testing.TB, body string) Reply {
	t.Helper()
	return c.Do(t, c.NewPost(t.Context(), body))
}

// Request sends one JSON-RPC request.
func (c Client) Request(t testing.TB, method, params string) Reply {
	t.Helper()
	return c.Do(t, c.NewRequest(t.Context(), "1", method, params))
}

// Call calls a tool.
func (c Client) Call(t testing.TB, tool, args string) Reply {
	t.Helper()
	return c.Request(t, "tools/call", fmt.Sprintf(`{"name":%q,"arguments":%s}`, tool, cmp.Or(args, "{}")))
}

// Tools returns the names that tools/list gives.
func (c Client) Tools(t testing.TB) []string {
	t.Helper()
	reply := c.Request(t, "tools/list", "")
	if reply.Get("result", "tools") == "" {
		t.Fatalf("tools/list: %s", reply)
	}
	var names []string
	for _, tool := range rawjson.Elements(rawjson.Get(reply.Body, "result", "tools")) {
		names = append(names, rawjson.Text(tool, "name"))
	}
	return names
}
