package filtertest

import (
	"context"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// Remote is a mount of an upstream, open for more keys.
const Remote = `{prefix: remote, egress: {hosts: [mcp.test]}, upstream: {url: "https://mcp.test"}`

// upstream stands in for every proxy. It lists nothing, reads any URI, and has any tool, which
// logs twice, reports progress and asks a question, each with an email address in it.
type upstream struct {
	compose.Static
	Served *Served
	origin string
}

func (*upstream) Outline() *compose.Outline {
	return &compose.Outline{Open: [...]bool{compose.Tool: true, compose.Resource: true, compose.Prompt: false}}
}

func (u *upstream) reached(what string) {
	u.Served.mu.Lock()
	defer u.Served.mu.Unlock()
	u.Served.Sent = append(u.Served.Sent, what)
}

func (u *upstream) List(context.Context, *compose.Call, compose.Kind) (*compose.Listing, error) {
	u.reached("list")
	return &compose.Listing{}, nil
}

func (u *upstream) Resolve(_ context.Context, _ *compose.Call, kind compose.Kind, key string) (compose.Route, error) {
	u.reached(key)
	component := &compose.Component{Kind: kind, Name: key, Origin: u.origin, Def: jsontext.Value(`{}`)}
	if kind == compose.Resource {
		component.URI, component.Unlisted = key, true
	}
	return compose.Route{Component: component, Handle: func(ctx context.Context, r *compose.Request) (*compose.Result, error) {
		answer := jsontext.Value("read")
		if kind == compose.Tool {
			message := jsontext.Value(`{"params":{"message":"bo@example.com"}}`)
			r.Client.Log(message)
			r.Client.Log(message)
			r.Client.Progress(rawjson.Split(message))
			answers, err := r.Client.Ask(ctx, rawjson.Object{{Key: "q", Value: message}})
			if err != nil {
				return nil, err
			}
			answer = answers.Get("q")
		}
		return &compose.Result{Members: rawjson.Object{{Key: "content", Value: compose.TextContent(strings.ReplaceAll(string(answer), "@", " at "))}}}, nil
	}}, nil
}
