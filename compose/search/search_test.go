package search

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/composetest"
	"github.com/attache-mcp/attache/internal/rawjson"
)

func entry(name, description, argument string, scopes ...string) compose.Entry {
	def := fmt.Sprintf(`{"name":%q,"description":%q,"inputSchema":{"properties":{%q:{}}},"outputSchema":{}}`, name, description, argument)
	return compose.Entry{
		Component: &compose.Component{Name: name, Def: jsontext.Value(def), Scopes: scopes},
		Handle: func(_ context.Context, r *compose.Request) (*compose.Result, error) {
			return &compose.Result{Members: rawjson.Object{{Key: "content", Value: compose.TextContent(r.Key + string(r.Args))}}}, nil
		},
	}
}

func shop(t *testing.T, endpoint string) *compose.Snapshot {
	env := composetest.Env(t, "tools: [{name: t, static: 1}]\nendpoint: "+endpoint)
	snapshot := &compose.Snapshot{Endpoint: env.Tree.Endpoint, Server: compose.Filtered(compose.NewStatic(
		entry("get_customer", "One customer, with their latest orders.", "email"),
		entry("listOrders", "Everything that was bought.", "since"),
		entry("refund_order", "Give money back.", "amount", "refunds"),
		entry("secret_orders", "Orders that a filter hides.", "id"),
		entry("weather", "天气预报", "postal_code"),
		compose.Entry{Component: &compose.Component{Kind: compose.Prompt, Name: "remind"}},
	), []compose.Filter{{Kind: "rbac", Visible: func(_ context.Context, _ *compose.Call, all []*compose.Component) ([]*compose.Component, error) {
		return compose.Where(all, func(c *compose.Component) bool { return c.Name != "secret_orders" }), nil
	}}})}
	snapshot.Server = New(snapshot, env.Server, Options{Discovery: env.Tree.Endpoint.Discovery.Value})
	return snapshot
}

func call(t testing.TB, snapshot *compose.Snapshot, tool, args string, scopes ...string) (*compose.Request, compose.Reply) {
	r := &compose.Request{Call: snapshot.NewCall(&compose.Caller{Scopes: scopes}), Client: compose.Mute{}, Key: tool, Args: jsontext.Value(args)}
	return r, r.Reply(compose.Invoke(t.Context(), snapshot.Server, r, nil))
}

func textOf(reply compose.Reply) string {
	if reply.Error != nil {
		return reply.Error.Message
	}
	content := reply.Result.Members.Get("content")
	return rawjson.Text(content[1:len(content)-1], "text")
}

func found(reply compose.Reply) []string {
	var names []string
	for _, tool := range rawjson.Elements(rawjson.Get([]byte(textOf(reply)), "tools")) {
		names = append(names, rawjson.Text(tool, "name"))
	}
	return names
}

func TestOnlyTwoToolsAreListed(t *testing.T) {
	t.Parallel()
	for endpoint, want := range map[string]string{
		"{discovery: search}": "search_tools call_tool remind", "{discovery: search, search_tool: search, call_tool: execute}": "search execute remind",
	} {
		var names []string
		for _, kind := range compose.Kinds {
			listing, err := shop(t, endpoint).List(t.Context(), &compose.Call{Caller: &compose.Caller{}}, kind)
			if err != nil {
				t.Fatal(err)
			}
			for _, component := range listing.Components {
				names = append(names, component.Name)
			}
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("got %s; want %s", got, want)
		}
	}
}

func TestSearchFindsWhatTheCallerMayList(t *testing.T) {
	t.Parallel()
	snapshot := shop(t, "{discovery: search}")
	for _, test := range []struct{ args, scope, want string }{
		{`{"query":"list the ORDER"}`, "", "listOrders get_customer"},
		{`{"query":"refunding orders"}`, "refunds", "refund_order listOrders get_customer"},
		{`{"query":"refunding orders"}`, "", "listOrders get_customer"},
		{`{"query":"orders","limit":1.0}`, "", "listOrders"},
		{`{"query":"postal code"}`, "", "weather"},
		{`{"query":"明天的天气"}`, "", "weather"},
		{`{"query":"secret"}`, "refunds", ""},
		{`{"query":""}`, "", ""},
	} {
		_, reply := call(t, snapshot, "search_tools", test.args, test.scope)
		if got := strings.Join(found(reply), " "); got != test.want || reply.Outcome != compose.OutcomeOK || strings.Contains(textOf(reply), "outputSchema") {
			t.Errorf("%+v: got %s", test, textOf(reply))
		}
	}
	if read := snapshot.Server.(*server).index.read; read > len(snapshot.Server.Outline().Declared[compose.Tool]) { //nolint:forcetypeassert // New made it
		t.Errorf("%d definitions were read", read)
	}
}

func TestTheIndexFollowsDefinitionsAndStaysBounded(t *testing.T) {
	t.Parallel()
	var x index
	for n := range 2 * spareDocuments {
		tools := []*compose.Component{entry("tool", fmt.Sprint(n), "id").Component}
		if len(x.best(tools, fmt.Sprint(n), 1)) != 1 || len(x.best(tools, fmt.Sprint(n+1), 1)) != 0 {
			t.Fatalf("definition %d is not the one that is searched", n)
		}
	}
	if len(x.terms) > spareDocuments+10 {
		t.Errorf("%d terms are kept", len(x.terms))
	}
}

func TestACallIsTheRealTools(t *testing.T) {
	t.Parallel()
	snapshot := shop(t, "{discovery: search}")
	for _, test := range []struct {
		tool, args, want, target string
		outcome                  compose.Outcome
	}{
		{"call_tool", `{"name":"weather","arguments":{"n":1.50}}`, `weather{"n":1.50}`, "weather", compose.OutcomeOK},
		{"call_tool", `{"name":"weather"}`, `weather{}`, "weather", compose.OutcomeOK},
		{"weather", `{}`, `weather{}`, "weather", compose.OutcomeOK},
		{"call_tool", `{"name":"refund_order"}`, "needs these scopes: refunds", "refund_order", compose.OutcomeDenied},
		{"call_tool", `{"name":"secret_orders"}`, `unknown tool "secret_orders": find one with search_tools`, "call_tool", compose.OutcomeDenied},
		{"call_tool", `{"name":"call_tool"}`, `unknown tool "call_tool"`, "call_tool", compose.OutcomeInvalid},
		{"call_tool", `{"name":"weather","args":{}}`, "'args' not allowed", "call_tool", compose.OutcomeInvalid},
		{"search_tools", `{"query":"a","limit":0}`, "limit: minimum", "search_tools", compose.OutcomeInvalid},
	} {
		r, reply := call(t, snapshot, test.tool, test.args)
		if !strings.Contains(textOf(reply), test.want) || r.Target.Name != test.target || reply.Outcome != test.outcome {
			t.Errorf("%+v: got %s, of %s, %s", test, textOf(reply), r.Target.Name, reply.Outcome)
		}
	}
}

func TestFormsOfAWordAreOneTerm(t *testing.T) {
	t.Parallel()
	for _, forms := range []string{
		"create creates created creating", "repository Repositories", "branch branches", "star starred stars", "run running", "status statuses", "address addresses", "add added",
	} {
		if got := terms(forms); len(slices.Compact(slices.Clone(got))) != 1 {
			t.Errorf("%s: got %q", forms, got)
		}
	}
}
