package cases

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/cmd/attache/standin"
	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// A proxied tool's call is matched, and shown in a diff, as the request "CALL server/tool".
const callMethod = "CALL"

func callTarget(server, tool string) string { return server + "/" + tool }

func (c *ToolCall) asRequest() *Request {
	return &Request{
		Method: config.Text{Value: callMethod, Pos: c.Name.Pos},
		URL:    config.Text{Value: callTarget(c.Server.Value, c.Name.Value), Pos: c.Name.Pos},
		Body:   c.Arguments,
	}
}

// proxiedTools returns what each upstream is taken to list: what the lockfiles record, and what
// any mock of the file names.
func (f *File) proxiedTools(tree *config.Tree, problems *config.Problems) map[*config.Server]rawjson.Object {
	tools := standin.Locked(tree, problems)
	var proxies []*config.Server
	var names []string
	tree.Root.Walk(func(server *config.Server) {
		if server.HasRemoteSource() {
			proxies, names = append(proxies, server), append(names, server.Name.Value)
		}
	})
	for _, c := range f.Cases {
		for _, mock := range c.Upstream {
			if mock.Tool == nil {
				continue
			}
			server, name := mock.Tool.Server, mock.Tool.Name.Value
			if at := slices.Index(names, server.Value); at < 0 {
				problems.Errorf(server.Pos, "%q is not a server with an upstream%s", server.Value, config.Suggest(server.Value, names))
			} else if proxy := proxies[at]; tools[proxy].Get(name) == nil {
				tools[proxy] = tools[proxy].With(name, rawjson.Set(jsontext.Value(`{"inputSchema":{"type":"object"}}`), rawjson.String(name), "name"))
			}
		}
	}
	return tools
}

// asUpstream answers the calls of one server's proxied tools.
func (m *mocks) asUpstream(server string) compose.Handler {
	return func(_ context.Context, r *compose.Request) (*compose.Result, error) {
		mock := m.take(&sent{callMethod, callTarget(server, r.Key), http.Header{"Content-Type": {"application/json"}}, r.Args})
		if mock == nil {
			return compose.Failed(errors.New("the case has no mock for this call")), nil
		}
		return &compose.Result{Members: rawjson.Split(mock.Result.JSON())}, nil
	}
}
