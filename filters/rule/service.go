package rule

import (
	"context"
	"net/http"
	"time"

	"github.com/attache-mcp/attache/compose/rest"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/config"
)

const serviceTimeout = 5 * time.Second

// serviceDefaults stand in for the server's, which describe another API and may hold its keys.
func serviceDefaults(at config.Pos) *rest.Defaults {
	defaults := &rest.Defaults{}
	defaults.Method, defaults.Timeout = config.Text{Value: http.MethodPost, Pos: at}, config.Duration{Value: serviceTimeout, Pos: at}
	return defaults
}

// ServiceReaches returns what Service may send, for Info.
func ServiceReaches(request *rest.HTTP) []config.Reach {
	return request.Requests(serviceDefaults(request.Pos))
}

// Service compiles a filter's own request to an outside service. Unless the file says otherwise, it
// is a POST of an object with these keys and templates.
func (r *Rule) Service(written *rest.HTTP, roots template.Roots, body [][2]string) *rest.Call {
	r.Env.Tree.Check(r.Env.Server, written)
	request, at := *written, written.Pos
	if !request.Body.IsSet() && !request.Form.IsSet() && !request.Multipart.IsSet() && !request.BodyBase64.IsSet() && request.Method.Value != http.MethodGet {
		object := config.Data{Kind: config.Object, Pos: at}
		for _, member := range body {
			value := config.Data{Kind: config.String, Text: member[1], Pos: at}
			object.Members = append(object.Members, config.Entry[config.Data]{Key: config.Text{Value: member[0]}, Value: value})
		}
		request.Body = config.Shape{Data: object}
	}
	return rest.NewClient(r.Env, serviceDefaults(at), nil).Compile(context.Background(), template.Scope{Roots: roots}, &request)
}
