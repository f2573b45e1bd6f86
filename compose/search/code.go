package search

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/code"
	"github.com/attache-mcp/attache/compose/schema"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// RunCode is the name of the tool that runs code.
const RunCode = "run_code"

const (
	// namedOnly is how many further matches a search gives by name alone, which costs a few tokens each.
	namedOnly = 7
	// similarTools is how many are offered in place of an unknown one.
	similarTools = 2
)

var (
	signaturesInput = schema.MustCompile(`{"type":"object","required":["query"],"properties":{` +
		`"query":{"type":"string","maxLength":1000},"limit":{"type":"integer","minimum":1,"maximum":50,"default":3}}}`)
	codeInput = schema.MustCompile(`{"type":"object","required":["code"],"properties":{"code":{"type":"string"}}}`)
)

// listedSignaturesInput leaves out the bounds, which every task would pay for and no sensible search meets.
const listedSignaturesInput = `{"type":"object","required":["query"],"properties":{"query":{"type":"string"},"limit":{"type":"integer","default":3}}}`

func (s *server) codeTools(root *config.Server) (finder, runner compose.Entry) {
	finder = compose.Entry{Handle: s.signatures, Component: tool(root, s.searchName, signaturesInput,
		"Find tools for "+RunCode+" by a few words. Returns TypeScript signatures. Give tool names for their full docs.")}
	finder.Def = rawjson.Set(finder.Def, []byte(listedSignaturesInput), "inputSchema")
	runner = compose.Entry{Handle: s.runCode, Component: tool(root, RunCode, codeInput,
		"Run the body of an async JavaScript function, e.g. `return (await tools.NAME({...})).length`. "+
			"Failed calls throw. Promise.all runs calls at once. No imports, fetch or timers. Return only what you need.")}
	runner.Indirect = true
	return finder, runner
}

// budgetsOfCode returns the only filters that see run_code itself. The others have seen its calls.
func budgetsOfCode(filters []compose.Filter) (budgets []compose.Filter) {
	for _, filter := range filters {
		if selects := filter.Selects; filter.Fit != nil {
			filter.Selects = func(r *compose.Request, tool *compose.Component) bool {
				return tool.Name == RunCode && selects(r, tool)
			}
			budgets = append(budgets, filter)
		}
	}
	return budgets
}

func (s *server) signatures(ctx context.Context, r *compose.Request) (*compose.Result, error) {
	listing, err := s.whole.List(ctx, r.Call, compose.Tool)
	if err != nil {
		return nil, err
	}
	text := s.describe(listing, rawjson.Text(r.Args, "query"), limitOf(r))
	return &compose.Result{Members: rawjson.Object{{Key: "content", Value: compose.TextContent(text)}}}, nil
}

func (s *server) describe(listing *compose.Listing, query string, limit int) string {
	var parts, names []string
	if tools := named(listing, query); tools != nil {
		for _, tool := range tools {
			parts = append(parts, code.Declaration(tool))
		}
		return strings.Join(parts, "\n")
	}
	found := s.index.best(listing.Components, query, limit+namedOnly)
	if len(found) == 0 {
		return "No tool matches. Try other words."
	}
	if len(found) <= limit {
		return code.Signatures(found)
	}
	for _, tool := range found[limit:] {
		names = append(names, tool.Name)
	}
	return code.Signatures(found[:limit]) + "\n// Also: " + strings.Join(names, " ")
}

// named returns the tools of a query that holds nothing but their names.
func named(listing *compose.Listing, query string) (tools []*compose.Component) {
	for name := range strings.FieldsSeq(strings.ReplaceAll(query, ",", " ")) {
		at := slices.IndexFunc(listing.Components, func(tool *compose.Component) bool {
			return tool.Name == name || tool.Name == strings.TrimPrefix(name, "tools.")
		})
		if at < 0 {
			return nil
		}
		if !slices.Contains(tools, listing.Components[at]) {
			tools = append(tools, listing.Components[at])
		}
	}
	return tools
}

func (s *server) runCode(ctx context.Context, r *compose.Request) (*compose.Result, error) {
	return s.Runner.Run(ctx, r, code.Tools{Server: s.Server, Similar: s.similar}, rawjson.Text(r.Args, "code"))
}

func (s *server) similar(ctx context.Context, call *compose.Call, name string) []*compose.Component {
	listing, err := s.whole.List(ctx, call, compose.Tool)
	if err != nil {
		return nil // it is only a hint
	}
	var names []string
	for _, tool := range listing.Components {
		names = append(names, tool.Name)
	}
	// A slip of a letter changes the words, so the name that is spelt most like it is searched for too.
	name = fmt.Sprintf("%.200s", name)

	return s.index.best(listing.Components, name+" "+config.Nearest(name, names), similarTools)
}
