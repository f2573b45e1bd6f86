// Package search stands two tools in for a list that is too long for a model to read: one finds
// tools, and the other calls them.
package search

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/schema"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

var (
	searchInput = schema.MustCompile(`{"type":"object","required":["query"],"properties":{` +
		`"query":{"type":"string","maxLength":1000,"description":"What you want to do, in a few words."},` +
		`"limit":{"type":"integer","minimum":1,"maximum":50,"default":10,"description":"The most tools to return."}}}`)
	callInput = schema.MustCompile(`{"type":"object","required":["name"],"additionalProperties":false,"properties":{` +
		`"name":{"type":"string","description":"The tool's name."},` +
		`"arguments":{"type":"object","description":"Arguments that fit the tool's inputSchema."}}}`)
)

// shown is what a result keeps of a definition: enough to choose a tool and to call it.
var shown = []string{"name", "title", "description", "inputSchema", "annotations"}

type server struct {
	compose.Server
	// whole is the snapshot as it was before its tools were hidden.
	whole      compose.Snapshot
	own        *compose.Static
	searchName string
	indexes    indexes
}

// New returns the snapshot's server with its tools listed as only those two. The others can still be
// called by name, under the same rules. root is the served file.
func New(snapshot *compose.Snapshot, root *config.Server) compose.Server {
	s := &server{
		Server: snapshot.Server, whole: *snapshot,
		searchName: snapshot.Endpoint.SearchTool.Or("search_tools"),
	}
	callName := snapshot.Endpoint.CallTool.Or("call_tool")
	finder := tool(root, s.searchName, searchInput, fmt.Sprintf(
		"Find tools for a task. This server has more tools than it lists. Returns the best matches, each with its inputSchema; run one with %s.", callName))
	finder.Def = rawjson.Set(finder.Def, jsontext.Value(`{"readOnlyHint":true,"openWorldHint":false}`), "annotations")
	caller := tool(root, callName, callInput, fmt.Sprintf("Run a tool that %s found.", s.searchName))
	caller.Forwards = true
	s.own = compose.NewStatic(compose.Entry{Component: finder, Handle: s.search}, compose.Entry{Component: caller, Handle: s.call})
	return s
}

func tool(root *config.Server, name string, input *schema.Schema, description string) *compose.Component {
	return &compose.Component{
		Kind: compose.Tool, Name: name, Origin: root.Name.Value, OriginName: name, Scopes: config.Values(root.Scope),
		Def: rawjson.Object{
			{Key: "name", Value: rawjson.String(name)},
			{Key: "description", Value: rawjson.String(description)},
			{Key: "inputSchema", Value: input.JSON()},
		}.JSON(),
		Prepare: input.Input(schema.Use{Strict: root.StrictArguments.Value, FillDefaults: true}).Prepare,
	}
}

func (s *server) List(ctx context.Context, call *compose.Call, kind compose.Kind) (*compose.Listing, error) {
	if kind == compose.Tool {
		return s.own.List(ctx, call, kind)
	}
	return s.Server.List(ctx, call, kind)
}

func (s *server) Resolve(ctx context.Context, call *compose.Call, kind compose.Kind, key string) (compose.Route, error) {
	if route, err := s.own.Resolve(ctx, call, kind, key); err == nil {
		return route, nil
	}
	return s.Server.Resolve(ctx, call, kind, key)
}

// Watch leaves out changes to the tools, since the two that are listed stay the same.
func (s *server) Watch(ctx context.Context, uris []string, notify func(compose.Change)) {
	s.Server.Watch(ctx, uris, func(change compose.Change) {
		if change != (compose.Change{Kind: compose.Tool}) {
			notify(change)
		}
	})
}

func (s *server) search(ctx context.Context, r *compose.Request) (*compose.Result, error) {
	listing, err := s.whole.List(ctx, r.Call, compose.Tool)
	if err != nil {
		return nil, err
	}
	limit, _ := strconv.ParseFloat(string(rawjson.Get(r.Args, "limit")), 64) // it passed the schema, perhaps as 5.0
	var found []jsontext.Value
	for _, at := range s.indexes.of(listing).best(rawjson.Text(r.Args, "query"), int(limit)) {
		var summary rawjson.Object
		definition := rawjson.Split(listing.Components[at].Def)
		for _, key := range shown {
			summary = summary.With(key, definition.Get(key))
		}
		found = append(found, summary.JSON())
	}
	value := rawjson.Object{{Key: "tools", Value: rawjson.Array(found...)}}.JSON()
	return &compose.Result{Members: rawjson.Object{{Key: "content", Value: compose.TextContent(value)}}}, nil
}

// call runs the real tool as the client's own request, so that scopes, filters, tasks, the audit
// log and the stats all see that tool.
func (s *server) call(ctx context.Context, r *compose.Request) (*compose.Result, error) {
	inner := *r
	inner.Key, inner.Args = rawjson.Text(r.Args, "name"), rawjson.Get(r.Args, "arguments")
	inner.Params = rawjson.Split(r.Params).With("name", rawjson.String(inner.Key)).With("arguments", inner.Args).JSON()
	result, err := compose.Invoke(ctx, s.Server, &inner, nil)
	// These two have been recorded, and as errors they would be taken for faults of this tool's own.
	switch refusal, refused := errors.AsType[*compose.Refusal](err); {
	case refused && refusal.Kind == compose.NotFound:
		return compose.Failed(&notFound{refusal, fmt.Sprintf("unknown tool %.200q: find one with %s", inner.Key, s.searchName)}), nil
	case refused && refusal.Kind == compose.Invalid:
		return compose.Failed(refusal), nil
	}
	return result, err
}

// notFound says the same of a hidden tool as of one that does not exist, while the stats can tell them apart.
type notFound struct {
	refusal *compose.Refusal
	message string
}

func (e *notFound) Error() string { return e.message }

func (e *notFound) Unwrap() error { return e.refusal }
