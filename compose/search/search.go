// Package search stands two tools in for a list that is too long for a model to read: one finds
// tools, and the other calls them, or runs code that does.
package search

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/code"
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

// Options says how a server's tools are discovered.
type Options struct {
	// Discovery is a value of endpoint.discovery.
	Discovery string
	// Pinned are the names or globs of the tools that are listed all the same.
	Pinned []string
	// Runner is needed only to run code.
	Runner *code.Runner
}

type server struct {
	compose.Server
	Options
	// whole is the snapshot as it was before its tools were hidden.
	whole      compose.Snapshot
	own        compose.Server
	searchName string
	index      index
}

// New returns the snapshot's server with only those two tools listed, and the pinned ones. The others can
// still be called by name, under the same rules. root is the served file.
func New(snapshot *compose.Snapshot, root *config.Server, options Options) compose.Server {
	if options.Discovery == config.DiscoveryList {
		return snapshot.Server
	}
	s := &server{
		Server: snapshot.Server, Options: options, whole: *snapshot,
		searchName: snapshot.Endpoint.SearchTool.Or("search_tools"),
	}
	for _, tool := range snapshot.Server.Outline().Declared[compose.Tool] {
		if tool.Pinned {
			s.Pinned = append(slices.Clip(s.Pinned), tool.Name)
		}
	}
	var finder, user compose.Entry
	var filters []compose.Filter
	if options.Discovery == config.DiscoveryCode {
		finder, user = s.codeTools(root)
		filters = budgetsOfCode(snapshot.Filters)
	} else {
		finder, user = s.callTools(root)
	}
	finder.Def = rawjson.Set(finder.Def, jsontext.Value(`{"readOnlyHint":true,"openWorldHint":false}`), "annotations")
	s.own = compose.Filtered(compose.NewStatic(finder, user), filters)
	return s
}

func (s *server) callTools(root *config.Server) (finder, caller compose.Entry) {
	callName := s.whole.Endpoint.CallTool.Or("call_tool")
	finder = compose.Entry{Handle: s.search, Component: tool(root, s.searchName, searchInput, fmt.Sprintf(
		"Find tools for a task. This server has more tools than it lists. Returns the best matches, each with its inputSchema; run one with %s.", callName))}
	caller = compose.Entry{Handle: s.call, Component: tool(root, callName, callInput, fmt.Sprintf("Run a tool that %s found.", s.searchName))}
	caller.Forwards = true
	return finder, caller
}

// InMode returns a snapshot as it would be under another discovery, to be listed.
func InMode(snapshot *compose.Snapshot, root *config.Server, discovery string) *compose.Snapshot {
	changed, options := *snapshot, Options{}
	if s, ok := snapshot.Server.(*server); ok {
		changed.Server, options = s.Server, s.Options
	}
	options.Discovery = discovery
	changed.Server = New(&changed, root, options)
	return &changed
}

// Listed returns those of the tools known at load that a server lists, to a caller who may see them all.
func Listed(served compose.Server) []*compose.Component {
	declared := served.Outline().Declared[compose.Tool]
	if s, ok := served.(*server); ok {
		return s.withPinned(declared)
	}
	return declared
}

// withPinned returns the two tools, and those among the others that are pinned and that they do not hide.
func (s *server) withPinned(others []*compose.Component) []*compose.Component {
	own := s.own.Outline().Declared[compose.Tool]
	return slices.Concat(own, compose.Where(others, func(tool *compose.Component) bool {
		return slices.ContainsFunc(s.Pinned, tool.SelectedBy) && !slices.ContainsFunc(own, func(c *compose.Component) bool { return c.Name == tool.Name })
	}))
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
	if kind == compose.Tool && len(s.Pinned) == 0 {
		return s.own.List(ctx, call, kind)
	}
	listing, err := s.Server.List(ctx, call, kind)
	if err != nil || kind != compose.Tool {
		return listing, err
	}
	return listing.With(s.withPinned(listing.Components)), nil
}

func (s *server) Resolve(ctx context.Context, call *compose.Call, kind compose.Kind, key string) (compose.Route, error) {
	if route, err := s.own.Resolve(ctx, call, kind, key); err == nil {
		return route, nil
	}
	return s.Server.Resolve(ctx, call, kind, key)
}

// Watch leaves out changes to the tools unless some are pinned, since the other two stay the same.
func (s *server) Watch(ctx context.Context, uris []string, notify func(compose.Change)) {
	s.Server.Watch(ctx, uris, func(change compose.Change) {
		if change != (compose.Change{Kind: compose.Tool}) || len(s.Pinned) > 0 {
			notify(change)
		}
	})
}

func (s *server) search(ctx context.Context, r *compose.Request) (*compose.Result, error) {
	listing, err := s.whole.List(ctx, r.Call, compose.Tool)
	if err != nil {
		return nil, err
	}
	var found []jsontext.Value
	for _, tool := range s.index.best(listing.Components, rawjson.Text(r.Args, "query"), limitOf(r)) {
		var summary rawjson.Object
		definition := rawjson.Split(tool.Def)
		for _, key := range shown {
			summary = summary.With(key, definition.Get(key))
		}
		found = append(found, summary.JSON())
	}
	value := rawjson.Object{{Key: "tools", Value: rawjson.Array(found...)}}.JSON()
	return &compose.Result{Members: rawjson.Object{{Key: "content", Value: compose.TextContent(value)}}}, nil
}

func limitOf(r *compose.Request) int {
	limit, _ := strconv.ParseFloat(string(rawjson.Get(r.Args, "limit")), 64) // it passed the schema, perhaps as 5.0
	return int(limit)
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
