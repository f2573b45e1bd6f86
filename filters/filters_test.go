package filters_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/filters"
	"github.com/attache-mcp/attache/filters/filtertest"
)

func TestMain(m *testing.M) { filtertest.Main(m) }

func TestLoadProblems(t *testing.T) {
	t.Parallel()
	// The filter stands on line 1, from column 12, and the endpoint has no auth.
	for filter, want := range map[string]string{
		`qouta: {}`:                                                                   `1:12: unknown filter "qouta"…did you mean "quota"?`,
		`quota: {max: 1, per: 1m, mod: warn}`:                                         `1:37: …did you mean "mode"?`,
		`quota: {max: 1, per: 1m, mode: wran}`:                                        `1:43: …did you mean "warn"?`,
		`quota: {max: 1}`:                                                             "1:12: quota needs both max and per…",
		`quota: {max: -1, per: 1m}`:                                                   "1:25: …",
		`quota: {rules: [{tools: nothing, max: 1, per: 1m}]}`:                         `1:36: "nothing" matches no tool or resource or prompt that server "shop" lists`,
		`rbac: {tools: refnud}`:                                                       `1:26: "refnud" matches no …did you mean "refund"?`,
		`rbac: {tools: []}`:                                                           "1:12: tools is empty…",
		`rbac: {tools: find}`:                                                         `1:26: "find" matches no …`,
		`rbac: {servers: crn}`:                                                        `1:28: "crn" is not a server here…did you mean "crm"?`,
		`rbac: {rules: [{deny: refund}]}`:                                             "1:27: a rule needs allow…",
		`rbac: {rules: [{allow: "x_*"}]}`:                                             `1:35: "x_*" matches no…`,
		`rbac: {rules: [{allow: []}, {allow: "*"}]}`:                                  "1:40: warning: this rule is never reached…",
		`rbac: {principals: {role: admin}}`:                                           `1:32: no caller can have "role": without endpoint.auth…`,
		`rbac: {principals: {peer: a}}`:                                               "1:32: warning: without endpoint.tls.client_ca…",
		`policy: {}`:                                                                  "1:12: policy needs exactly one of…",
		`policy: {tools: terms, cel: "true"}`:                                         `1:28: "terms" matches no tool that…`,
		`policy: {kinds: prompts, cel: "true"}`:                                       "1:28: this filter covers only tools",
		`policy: {cel: "result.isError"}`:                                             `1:26: "result" does not exist here…`,
		`policy: {cel: "mcp.result.isError"}`:                                         "1:26: mcp.result does not exist here…",
		`policy: {cel: "true", when: "result.isError"}`:                               `1:40: "result" does not exist here…`,
		`policy: {cel: "principal.sub == 'a'"}`:                                       `1:26: no caller can have "sub"…`,
		`policy: {rego: missing.rego}`:                                                "1:27: cannot read missing.rego…",
		`policy: {rego_source: "package p\ndeny := true"}`:                            "1:34: the Rego module has no rule named allow",
		`policy: {rego_source: ""}`:                                                   "1:34: …",
		`policy: {rego_source: "package p\nallow if {"}`:                              "1:34: bad Rego: line 2…",
		`policy: {rego_source: "package p\nallow if input.result.a"}`:                 "1:34: result does not exist here…",
		`policy: {rego_source: "package p\nallow if input.arg.a"}`:                    `1:34: input.arg does not exist…did you mean "args"?`,
		`policy: {rego_source: "package p\nallow if opa.runtime()"}`:                  "1:34: bad Rego: line 2: opa.runtime is not available…",
		`policy: {rego_source: "package p\nallow if http.send({})"}`:                  "1:34: …http.send is not available…",
		`policy: {rego_source: "package p\nallow if net.lookup_ip_addr(input.tool)"}`: "1:34: …net.lookup_ip_addr is not available…",
		`content: {}`:                                                    "1:12: content needs secrets or pii…",
		`flow: {trusted_servers: web}`:                                   `1:36: "web" is not a server here…`,
		`flow: {outbound_tools: refund}`:                                 "1:12: warning: two_of_three never refuses…",
		`versions: {lockfile: none.yaml}`:                                "1:33: cannot read none.yaml…run `attache lock`…",
		`approval: {message: "${result}"}`:                               `1:32: "result" does not exist here…`,
		`hook: {event: before_call}`:                                     "1:12: hook needs exactly one of js and lua",
		`hook: {event: after_call, js: "("}`:                             "1:42: …",
		`hook: {event: before_request, tools: refund, js: "null"}`:       "1:49: tools cannot select here…",
		`hook: {event: after_list, when: "args.a", js: "null"}`:          `1:44: "args" does not exist here…`,
		`hook: {event: after_list, when: "mcp.arguments.a", js: "null"}`: "1:44: mcp.arguments does not exist here…",
	} {
		if got := filtertest.Compile(t, nil, "filters: [{"+filter+"}]"+filtertest.Shop).Problems(); !filtertest.Matches(got, "test.yaml:"+want) {
			t.Errorf("%s\n got %s\nwant %s", filter, got, want)
		}
	}
}

func TestNoSettingsPanic(t *testing.T) {
	t.Parallel()
	for _, kind := range filters.Kinds {
		for _, settings := range []string{"", "{}", "[]", "3", "{tools: {}}", "{principals: [3]}", "{rules: [~]}", "{when: ~}"} {
			if s := filtertest.Compile(t, nil, filtertest.ShopWith(kind.Name+": "+settings)); !s.Env.Problems.Failed() {
				s.Do("ann", "list")
				s.Do("ann", "call refund")
			}
		}
	}
}

func TestBeforeRequestIsIgnoredWhenMounted(t *testing.T) {
	t.Parallel()
	s := filtertest.Serve(t, nil, "mounts: [{file: shop.yaml}]", "shop.yaml", filtertest.Shop+`filters: [{hook: {event: before_request, js: "({deny: true})"}}]`)
	s.Expect(filtertest.Step{"", "call orders_get", "an order"})
	if !strings.Contains(s.Problems(), `warning: before_request runs only in the file being served`) {
		t.Errorf("problems: %s", s.Problems())
	}
}

func TestTraceShowsEachVerdict(t *testing.T) {
	t.Parallel()
	s := filtertest.Serve(t, nil, filtertest.ShopWith(`quota: {max: 1, per: 1m}`, `policy: {name: a, cel: "true"}`, `policy: {name: b, mode: warn, cel: "false"}`))
	ctx, r := s.Request("ann", "call orders_get")
	var got []string
	r.Trace = func(event compose.Event) {
		if event.Kind == compose.EventDecision {
			got = append(got, fmt.Sprint(event.Decision.Verdict, " ", event.Decision.Filter, event.Decision.Rule))
		}
	}
	s.Invoke(ctx, r)
	if want := []string{"allow policya", "warn policyb", "allow quota", "allow "}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNothingOfADraftIsPublishedOrReached(t *testing.T) {
	t.Parallel()
	s := filtertest.Serve(t, nil, filtertest.Endpoint+`
filters: [rbac: {rules: [allow: [remote_own, remote_listed]]}]
mounts:
  - `+filtertest.Remote+`, status: draft, instructions: Soon., scopes: {beta: Try it}, extensions: {x/y: {}}, tools: [{name: own, static: 1}]}`)
	s.Expect(filtertest.Step{"ann", "list", ""}, filtertest.Step{"ann", "call remote_own", filtertest.Unknown("remote_own")}, filtertest.Step{"ann", "call remote_listed", filtertest.Unknown("remote_listed")})
	if outline := s.Server.Outline(); outline.Instructions != "" || len(outline.Scopes)+len(outline.Extensions)+len(s.Sent) > 0 {
		t.Errorf("published %+v, and asked for %q", outline, s.Sent)
	}
}
