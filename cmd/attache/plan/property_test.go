package plan

import (
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/cmd/attache/trial"
	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/config/configtest"
)

// choices is a tool file in parts, each with the forms that it may take.
var choices = [][]string{
	{"endpoint: {auth: {tokens: [{token: aaaaaaaaaaaaaaaaaaaaaaaa, sub: ann, "},
	{"claims: {role: support}", "claims: {role: lead}", "claims: {role: support}, scopes: write"},
	{"}", "}, {token: bbbbbbbbbbbbbbbbbbbbbbbb, sub: bob, claims: {role: lead}, scopes: write}"},
	{"]}}\nprompts: [{name: greet, messages: [text: hello]"},
	{"", ", scope: write"},
	{"}]\nresources: [{name: terms, uri: 'doc://terms', static: t}]\nmounts:\n"},
	{"- {prefix: shop, egress: {hosts: api.example.com}, defaults: {base_url: 'https://api.example.com'}"},
	{"", ", except: [refund]", ", only: [get, close]", ", except: [annotations: {destructiveHint: true}]", ", scope: write", ", status: draft"},
	{"", ", filters: [rbac: {rules: [allow: [get, close]]}]", ", filters: [rbac: {rules: [allow: '*']}]", ", filters: [approval: {tools: refund}]"},
	{", tools: [{name: get, annotations: {readOnlyHint: true}, http: "},
	{"{url: /orders}", "{url: /orders, method: DELETE}", "{url: /users}", "{url: /orders, query: {all: true}}", "{url: /orders, timeout: 1s}"},
	{"}, {name: refund, http: {method: POST, url: '/refunds/${args.n}'}, input_schema: {type: object, properties: {n: "},
	{"{maximum: 10}", "{maximum: 1000}", "{maximum: 10, description: Euros.}"},
	{"}}", "}}, scope: write", "}}, annotations: {destructiveHint: false}"},
	{"}, {name: close, steps: [{name: s, tool: {name: refund, arguments: {n: 1}}}]}]}\n", "}, {name: close, steps: [{name: s, tool: {name: get}}]}]}\n"},
	{"- {prefix: crm, egress: {hosts: crm.example.com}, upstream: {url: 'https://crm.example.com/mcp'}"},
	{"}\n", ", only: ['find*']}\n", ", only: ['find*', 'doc://*']}\n", ", except: ['*_all']}\n", ", scope: write}\n"},
	{"filters:\n- quota: {max: 1000, per: 1m}\n"},
	{
		"", "- rbac: {kinds: [resources, prompts], rules: [{principals: {role: lead}, allow: '*'}]}\n",
		"- rbac: {rules: [{allow: '*', deny: 'crm_*'}]}\n", "- rbac: {rules: [{allow: '*', deny: 'crm_d*'}]}\n",
		"- rbac: {unmatched_globs: warn, rules: [{principals: {role: support}, allow: 'shop_*'}, {principals: {sub: ann}, allow: 'crm_*'}]}\n",
		"- rbac: {unmatched_globs: warn, combine: all, rules: [{principals: {role: support}, allow: 'shop_*'}, {principals: {sub: ann}, allow: 'crm_*'}]}\n",
	},
	{
		"", "- approval: {tools: shop_refund, nested: true}\n", "- approval: {tools: 'shop_ref*', unmatched_globs: warn, nested: false}\n",
		"- approval: {annotations: {destructiveHint: true}, nested: true}\n", "- policy: {cel: \"principal.claims.role == 'lead'\"}\n",
	},
	{"", "- versions: {lockfile: lock.yaml, block_unlocked: true}\n", "- versions: {lockfile: lock.yaml, block_unlocked: true, mode: warn}\n", "- versions: {lockfile: lock.yaml}\n"},
}

// The oracle runs both files, with an upstream that has what no lockfile records.
func TestEveryChangeThatLetsSomeoneDoMoreIsFlagged(t *testing.T) {
	const rounds = 120
	random := rand.New(rand.NewPCG(18, 1))
	opened, passed := 0, 0
	for range rounds {
		parts := make([]string, len(choices))
		for i, forms := range choices {
			// The first form is the most open, so favouring it leaves callers something to gain.
			parts[i] = forms[random.IntN(len(forms))*random.IntN(2)]
		}
		before := strings.Join(parts, "")
		for strings.Join(parts, "") == before {
			i := random.IntN(len(choices))
			parts[i] = choices[i][random.IntN(len(choices[i]))]
		}
		files := []string{before, strings.Join(parts, "")}
		paths := []string{withEmptyLockfile(t, files[0]), withEmptyLockfile(t, files[1])}
		can := []map[string]bool{abilities(t, paths[0]), abilities(t, paths[1])}
		for from, to := range []int{1, 0} {
			gained := slices.DeleteFunc(slices.Sorted(maps.Keys(can[to])), func(ability string) bool { return can[from][ability] })
			switch flagged := compared(t, paths[from], paths[to]).OpensAccess(); {
			case len(gained) > 0 && !flagged:
				t.Fatalf("not flagged: %q\nbefore:\n%s\nafter:\n%s", gained, files[from], files[to])
			case len(gained) > 0:
				opened++
			case !flagged:
				passed++
			}
		}
	}
	if opened < rounds/4 || passed < rounds/4 {
		t.Errorf("%d changes opened access and %d passed: too few to show anything", opened, passed)
	}
}

func withEmptyLockfile(t *testing.T, file string) string {
	return configtest.Write(t, file, "lock.yaml", emptyLockfile(t))
}

// requestLog answers every request, and is read after each call.
type requestLog struct{ sent []string }

func (l *requestLog) RoundTrip(r *http.Request) (*http.Response, error) {
	l.sent = append(l.sent, r.Method+" "+r.URL.String())
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(strings.NewReader("ok"))}, nil
}

func upstream(env *compose.Env) compose.Server {
	var entries []compose.Entry
	for _, c := range []*compose.Component{
		{Name: "find"}, {Name: "find_all"}, {Name: "drop"}, {Kind: compose.Prompt, Name: "pitch"}, {Kind: compose.Resource, Name: "leads", URI: "doc://leads"},
	} {
		c.Origin, c.OriginName, c.Def = env.Name(), c.Name, fmt.Appendf(nil, `{"name":%q,"uri":%q}`, c.Name, c.URI)
		entries = append(entries, compose.Entry{Component: c, Handle: func(context.Context, *compose.Request) (*compose.Result, error) { return &compose.Result{}, nil }})
	}
	server := compose.NewStatic(entries...)
	server.Outline().Open = [...]bool{true, true, true, true}
	return server
}

// abilities returns each thing that some caller succeeds in, with the requests that it sends.
func abilities(t *testing.T, path string) map[string]bool {
	t.Helper()
	requests := []trial.Request{
		{Op: compose.OpGet, Key: "greet"}, {Op: compose.OpGet, Key: "crm_pitch"}, {Op: compose.OpRead, Key: "doc://terms"}, {Op: compose.OpRead, Key: "doc://crm/leads"},
		{Op: compose.OpCall, Key: "shop_refund", Args: jsontext.Value(`{"n":5}`)}, {Op: compose.OpCall, Key: "shop_refund", Args: jsontext.Value(`{"n":500}`)},
	}
	for _, tool := range []string{"shop_get", "shop_close", "crm_find", "crm_find_all", "crm_drop"} {
		requests = append(requests, trial.Request{Op: compose.OpCall, Key: tool})
	}
	can, log := map[string]bool{}, &requestLog{}
	tree, problems := gateway.Parse(path, true)
	err := gateway.Offline(t.Context(), tree, problems, func(compiler *gateway.Compiler) {
		compiler.StandIn, compiler.Transport = upstream, func(*config.Server) http.RoundTripper { return log }
	}, func(loaded *gateway.Loaded) error {
		for _, token := range tree.Endpoint.Auth.Tokens {
			for _, request := range requests {
				caller := &compose.Caller{Subject: token.Sub.Value, Scopes: config.Values(token.Scopes), Claims: token.Claims.JSON()}
				log.sent = nil
				if reply := request.Run(t.Context(), loaded.Snapshot, loaded.NewCall(caller)); reply.Outcome == compose.OutcomeOK {
					can[fmt.Sprint(caller.Subject, " ", request.Key, string(request.Args), log.sent)] = true
				}
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return can
}
