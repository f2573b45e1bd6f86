package composetest

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// Echo declares a component whose result says which one it is and what reached it.
func Echo(origin string, kind compose.Kind, key string) compose.Entry {
	component := &compose.Component{Kind: kind, Name: key, Origin: origin, OriginName: key, Pos: config.Pos{File: origin, Line: 1, Column: 1}}
	if kind.HasURI() {
		component.Name, component.URI = "doc", key
	}
	if stem, _, ok := strings.Cut(key, "{"); ok {
		component.Matches = func(uri string) bool { return strings.HasPrefix(uri, stem) }
	}
	component.Def = rawjson.Object{{Key: "name", Value: rawjson.String(component.Name)}}.With(kind.KeyMember(), rawjson.String(key)).JSON()
	return compose.Entry{Component: component, Handle: func(_ context.Context, r *compose.Request) (*compose.Result, error) {
		return TextResult(fmt.Sprintf("%s %s %s", origin, r.Key, r.Args)), nil
	}}
}

// TextResult returns a result of one text block.
func TextResult(text string) *compose.Result {
	return &compose.Result{Members: rawjson.Object{{Key: "content", Value: compose.TextContent(text)}}}
}

// SnapshotOf serves a server under the default limits.
func SnapshotOf(server compose.Server) *compose.Snapshot {
	return &compose.Snapshot{Server: server, Endpoint: &config.Endpoint{Limits: config.DefaultLimits()}}
}

// Send makes one request as an anonymous caller who holds the scopes.
func Send(t *testing.T, snapshot *compose.Snapshot, kind compose.Kind, key, args string, scopes ...string) compose.Reply {
	t.Helper()
	request := &compose.Request{
		Call: snapshot.NewCall(&compose.Caller{Scopes: scopes}), Client: compose.Mute{},
		Op: map[compose.Kind]compose.Op{compose.Resource: compose.OpRead, compose.Prompt: compose.OpGet}[kind], Kind: kind, Key: key, Args: jsontext.Value(args),
	}
	return request.Reply(compose.Invoke(t.Context(), snapshot.Server, request, nil))
}

// Said is the first text of a reply, or its error.
func Said(reply compose.Reply) string {
	if reply.Error != nil {
		return reply.Error.Message
	}
	for _, block := range rawjson.Elements(reply.Result.Members.Get("content")) {
		return rawjson.Text(block, "text")
	}
	return ""
}

// Expect fails the test unless the texts are equal.
func Expect(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
