package plan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/filters/versions"
	"github.com/attache-mcp/attache/internal/config/configtest"
)

const (
	jwt    = "endpoint: {auth: {jwt: {issuer: i, audience: a, jwks: 'https://id.example.com/keys'}, tokens: {token: abcdefghijklmnopqrstuvwxyz, sub: ci, scopes: read}}}\n"
	twoOf  = "tools: [{name: get, static: 1}, {name: refund, static: 1}]\n"
	toolOf = "tools: [{name: get, static: %s, input_schema: {type: object, %s}}]\n"

	readers = "endpoint: {toolsets: {a: {only: [{annotations: {readOnlyHint: true}}]}}}"
	request = "egress: {hosts: example.com}\ntools: {name: get, http: {url: 'https://example.com/a', %s}}"
	fetched = "egress: {hosts: example.com}\nopenapi: {spec: 'https://example.com/api.json'}\n"
	proxied = "egress: {hosts: example.com}\nupstream: {url: 'https://example.com/mcp'}\nfilters: [rbac: {rules: [allow: [%s]]}]"
)

func rules(list string) string { return jwt + twoOf + "filters: [rbac: {rules: [" + list + "]}]\n" }

func signIn(keys string) string {
	return "tools: [{name: get, static: 1}, {name: refund, static: 1, scope: write}]\n" +
		"endpoint: {public_url: 'https://example.com/mcp', state: {key: a-key-that-only-these-tests-ever-use}, " +
		"auth: {sign_in: {issuer: 'https://id.example.com', client_id: c, " + keys + "}}}\n"
}

func console(keys string) string {
	return strings.Replace(signIn(""), "endpoint: {", "endpoint: {console: "+keys+", ", 1)
}

func TestCompare(t *testing.T) {
	const support, trainee = "{principals: {role: support}, allow: '*'}", "{principals: {role: trainee}, allow: get}"
	const finance, forStaff = "grants: {principals: {groups: finance}, scopes: write}", "filters: [rbac: {rules: {principals: {groups: staff}, allow: get}}]"
	for name, test := range map[string]struct{ before, after, want, gates string }{
		"nothing": {twoOf, "# a comment\n" + twoOf, "", ""},
		"tools come and go": {
			twoOf, "tools: [{name: get, static: 1}, {name: ship, static: 1}]",
			"ship: added (minor)|! refund: removed (major)|! anyone: gains ship|anyone: loses refund", "breaking access",
		},
		"a newly required argument": {
			fmt.Sprintf(toolOf, "1", "properties: {id: {}}"), fmt.Sprintf(toolOf, "1", "properties: {id: {}}, required: [id]"),
			`! get: input "id" is now required (major)`, "breaking",
		},
		"other work behind the same contract": {
			fmt.Sprintf(toolOf, "1", ""), fmt.Sprintf(toolOf, "2", ""), "get: its requests or its result changed (patch)", "",
		},
		"a wider rule": {
			rules("{principals: {role: support}, allow: get}"), rules(support), "! callers with role support: gains refund", "access",
		},
		"rules in another order": {
			rules(trainee + "," + support), rules(support + "," + trainee), "! callers with role support and trainee: gains refund", "access",
		},
		"a weaker scope": {
			jwt + "tools: {name: get, static: 1, scope: [read, write]}", jwt + "tools: {name: get, static: 1, scope: read}",
			"! any caller with a JWT: gains get (with scope read)|! the static token of ci: gains get", "access",
		},
		"an implied scope": {
			jwt + "tools: {name: get, static: 1, scope: write}",
			strings.Replace(jwt, "auth: {", "auth: {implied_scopes: {read: write}, ", 1) + "tools: {name: get, static: 1, scope: write}",
			"! the static token of ci: gains get|! this file: endpoint.auth.implied_scopes added", "access",
		},
		"a new grant": {
			signIn(""), signIn(finance), "! users with groups finance: gains refund|! this file: the grant of write to users with groups finance added", "access",
		},
		"a grant for everyone": {
			signIn(finance), signIn("grants: {scopes: write}"), "! any user who signs in: gains refund|" +
				"this file: the grant of write to users with groups finance removed|! this file: the grant of write to any user who signs in added", "access",
		},
		"a grant goes": {
			signIn(finance), signIn(""), "users with groups finance: loses refund|this file: the grant of write to users with groups finance removed", "",
		},
		"a claim that is now carried": {
			signIn("") + forStaff, signIn("claims: groups") + forStaff, "! users with groups staff: gains get|! this file: endpoint.auth.sign_in changed", "access",
		},
		"no more authentication": {
			jwt + twoOf, twoOf,
			"! anyone: gains get|! anyone: gains refund|this file: tokens from i for a (keys https://id.example.com/keys) no longer accepted", "access",
		},
		"a changed policy": {
			twoOf + "filters: [policy: {name: small, cel: 'args.n < 5'}]", twoOf + "filters: [policy: {name: small, cel: 'args.n < 50'}, quota: {max: 1, per: 1m}]",
			`! this file: policy filter "small" changed|this file: quota filter added`, "access",
		},
		"filters in another order": {
			twoOf + "filters: [content: {pii: block}, quota: {max: 1, per: 1m}]", twoOf + "filters: [quota: {max: 1, per: 1m}, content: {pii: block}]",
			"! this file: filters reordered", "access",
		},
		"another key": {
			twoOf + "credentials: {headers: {key: '${env.PLAN_READER}'}}", twoOf + "credentials: {headers: {key: '${env.PLAN_ADMIN}'}}",
			"! this file: new or changed credentials", "access",
		},
		"the same key, further down": {"credentials: {headers: {key: k}}\n" + twoOf, twoOf + "credentials: {headers: {key: k}}", "", ""},
		"a rule that guarded only a prompt": {
			"prompts: {name: greet, messages: [text: hi]}\nfilters: [rbac: {kinds: prompts}]", "prompts: {name: greet, messages: [text: hi]}",
			"! anyone: gains prompt greet", "access",
		},
		"a resource goes": {
			"resources: {name: terms, uri: 'doc://terms', static: t}", "name: empty", "! doc://terms: removed (major)|anyone: loses resource doc://terms", "breaking",
		},
		"a prompt needs more": {
			"prompts: {name: greet, messages: [text: hi]}", "prompts: {name: greet, arguments: {name: who, required: true}, messages: [text: hi]}",
			`! greet: argument "who" is now required (major)`, "breaking",
		},
		"another method": {
			fmt.Sprintf(request, ""), fmt.Sprintf(request, "method: DELETE"),
			"get: its requests or its result changed (patch)|! this file: tool get now uses DELETE https://example.com/a", "access",
		},
		"another timeout": {fmt.Sprintf(request, ""), fmt.Sprintf(request, "timeout: 1s"), "get: its requests or its result changed (patch)", ""},
		"a higher bound": {
			fmt.Sprintf(toolOf, "1", "properties: {n: {maximum: 5}}"), fmt.Sprintf(toolOf, "1", "properties: {n: {maximum: 50}}"),
			"get: inputSchema changed (patch)|! this file: tool get may take arguments that it refused", "access",
		},
		"versions only warns": {
			twoOf + "filters: [versions: {lockfile: lock.yaml}]", twoOf + "filters: [versions: {lockfile: lock.yaml, mode: warn}]",
			"! this file: versions filter changed", "access",
		},
		"a wider rule before an upstream": {
			fmt.Sprintf(proxied, "get"), fmt.Sprintf(proxied, "get, put"), "! this file: a change to rbac filter may open what no list shows", "access",
		},
		"a narrower rule before an upstream": {fmt.Sprintf(proxied, "get, put"), fmt.Sprintf(proxied, "get"), "", ""},
		"a key that plan does not interpret": {
			twoOf + "endpoint: {audit: {file: log}}", twoOf + "endpoint: {headers: x-tenant, page_size: 5}",
			"! this file: endpoint.audit removed|! this file: endpoint.headers added", "access",
		},
		"the same audit file in another checkout": {twoOf + "endpoint: {audit: {file: log}}", twoOf + "endpoint: {audit: {file: log}}", "", ""},
		"code mode": {twoOf, twoOf + "endpoint: {discovery: code}", "! this file: code mode added", "access"},
		"a toolset goes, and another is reworded": {
			twoOf + "endpoint: {toolsets: {a: {only: get}, b: {instructions: Hi}}}", twoOf + "endpoint: {toolsets: {b: {discovery: search}}}",
			"this file: toolset a removed", "",
		},
		"a toolset that had nothing": {
			twoOf + "endpoint: {toolsets: {a: {only: []}}}", twoOf + "endpoint: {toolsets: {a: {except: refund}}}",
			"! this file: toolset a changed|! this file: toolset a now has tool get", "access",
		},
		"a hint that a toolset selects": {
			twoOf + readers, strings.Replace(twoOf, "refund,", "refund, annotations: {readOnlyHint: true},", 1) + readers,
			"refund: annotations changed (patch)|! this file: toolset a now has tool refund", "access",
		},
		"a cache comes, and override.response goes": {
			"mounts: [{name: m, tools: {name: get, static: 1}, override: {get: {response: {template: 2}}}}]",
			"mounts: [{name: m, tools: {name: get, static: 1}}]\nfilters: [cache: {ttl: 1m}]",
			"! m: override.get.response removed|this file: cache filter added", "access",
		},
		"other approvers": {
			jwt + twoOf + "filters: [approval: {by: {role: lead}}]", jwt + twoOf + "filters: [approval: {by: [{role: lead}, {role: support}]}]",
			"! this file: approval filter changed", "access",
		},
		"a static token that can now approve": {
			jwt + twoOf + "filters: [approval: {by: {role: lead}}]", strings.Replace(jwt, "sub: ci", "sub: ci, claims: {role: lead}", 1) + twoOf + "filters: [approval: {by: {role: lead}}]",
			"! this file: a change to the static token of ci may open what no list shows", "access",
		},
		"secrets that are hidden in fewer calls": {
			"mounts: {prefix: b, hide_secrets: everywhere}", "mounts: {prefix: b, hide_secrets: inside}", "! b: hide_secrets: inside added", "access",
		},
		"a mount goes with its secrets": {"mounts: {prefix: b, hide_secrets: inside}", "name: empty", "b: hide_secrets: inside removed", ""},

		"a console":        {signIn(""), console("{}"), "! this file: endpoint.console added", "access"},
		"no more console":  {console("{}"), signIn(""), "this file: endpoint.console removed", ""},
		"a first operator": {console("{}"), console("{operators: {sub: olu}}"), "! this file: endpoint.console changed", "access"},
		"arguments that the console now shows": {
			console("{}"), console("{}, audit: {file: log, capture_arguments: true}"),
			"this file: endpoint.audit added|! this file: operators' view of everyone's arguments and results added", "access",
		},
		"open to the network": {twoOf, twoOf + "endpoint: {listen: '0.0.0.0:8080'}", "! this file: listening on the network without auth added", "access"},
		"another port":        {twoOf + "endpoint: {listen: '0.0.0.0:8080'}", twoOf + "endpoint: {listen: '0.0.0.0:9090'}", "", ""},
		"an argument that no caller could give": {
			"mounts: [{name: m, tools: {name: get, static: 1}}]", "mounts: [{name: m, tools: {name: get, static: 1}, override: {get: {arguments: {admin: true}}}}]",
			"! m: fixed arguments of get added", "access",
		},
		"other defaults for a fetched document": {
			fetched, fetched + "defaults: {headers: {x-role: admin}}", "! this file: openapi changed", "access",
		},
		"a forward proxy": {
			twoOf + "egress: {hosts: example.com}", twoOf + "egress: {hosts: example.com, proxy: 'http://proxy.example.com:3128'}",
			"! this file: egress.proxy added", "egress",
		},
		"wider egress": {
			twoOf + "egress: {hosts: a.example.com}", twoOf + "egress: {hosts: '*.example.com', allow_private: true}",
			"! this file: may now reach *.example.com|! this file: may now reach private addresses|this file: may no longer reach a.example.com", "egress",
		},
		"other requests": {
			twoOf + "egress: {hosts: example.com, requests: [GET /a, GET /b]}", twoOf + "egress: {hosts: example.com, requests: [GET /a, PUT /b]}",
			"! this file: may now send PUT /b|this file: may no longer send GET /b", "egress",
		},
		"any request": {
			twoOf + "egress: {hosts: example.com, requests: GET /a}", twoOf + "egress: {hosts: example.com}",
			"! this file: may now send any method and path", "egress",
		},
		"narrower egress": {
			twoOf + "egress: {hosts: '*.example.com'}", twoOf + "egress: {hosts: 'a.example.com:443'}",
			"this file: may now reach a.example.com:443|this file: may no longer reach *.example.com", "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := compared(t, withEmptyLockfile(t, test.before), withEmptyLockfile(t, test.after))
			if got := rows(p); got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
			for gate, fails := range map[string]bool{"breaking": p.Breaks(), "access": p.OpensAccess(), "egress": p.OpensEgress()} {
				if fails != strings.Contains(test.gates, gate) {
					t.Errorf("--fail-on %s would fail: %v", gate, fails)
				}
			}
		})
	}
}

func TestProxiedToolsComeFromTheLockfile(t *testing.T) {
	const file = jwt + `
filters: [versions: {lockfile: lock.yaml}]
mounts:
  - {prefix: gh, scope: github, egress: {hosts: example.com}, upstream: {url: "https://example.com/mcp"}}
  - {prefix: other, egress: {hosts: example.com}, upstream: {url: "https://example.com/other"}}
`
	write := func(definitions map[string]string) string {
		lockfile := &versions.Lockfile{Tools: map[string]versions.Locked{}}
		for name, schema := range definitions {
			lockfile.Tools[name] = versions.Lock(fmt.Appendf(nil, `{"name":%q,"inputSchema":%s}`, name, schema), "1.0.0")
		}
		encoded, err := lockfile.Encode()
		if err != nil {
			t.Fatal(err)
		}
		return configtest.Write(t, file, "lock.yaml", string(encoded))
	}
	p := compared(t, write(map[string]string{"gh_get": `{"properties":{"id":{}}}`}), write(map[string]string{"gh_get": `{}`, "gh_put": `{}`}))
	want := `! gh_get: input "id" was removed (major)|gh_put: added (minor)|! any caller with a JWT: gains gh_put (with scope github)|` +
		"! this file: tool gh_get may take arguments that it refused"
	if got := rows(p); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if len(p.Unknown) != 1 || !strings.Contains(p.Unknown[0], "other proxies") {
		t.Errorf("unknown = %q", p.Unknown)
	}
}

func TestOtherMetadataForAGRPCServerOpensAccess(t *testing.T) {
	write := func(role string) string {
		return configtest.Write(t, "egress: {hosts: example.com}\ngrpc: {url: 'https://example.com', protos: shop.proto, metadata: {role: "+role+"}}",
			"shop.proto", `syntax = "proto3"; message Order {} service Shop { rpc Get(Order) returns (Order); }`)
	}
	if got := rows(compared(t, write("reader"), write("reader"))); got != "" {
		t.Errorf("the same file gave %s", got)
	}
	if got := rows(compared(t, write("reader"), write("admin"))); got != "! this file: grpc changed" {
		t.Errorf("got %s", got)
	}
}

func TestMarkdownKeepsAToolsTextAsText(t *testing.T) {
	p := compared(t, configtest.Write(t, fmt.Sprintf(toolOf, "1", `properties: {"a_b|[x](y)<img>": {}}`)), configtest.Write(t, fmt.Sprintf(toolOf, "1", "")))
	var out strings.Builder
	p.WriteMarkdown(&out)
	if !strings.Contains(out.String(), "a_b&#124;&#91;x&#93;(y)&#60;img&#62;") {
		t.Errorf("wrote:\n%s", &out)
	}
}

func emptyLockfile(t *testing.T) string {
	t.Helper()
	encoded, err := (&versions.Lockfile{}).Encode()
	if err != nil {
		t.Fatal(err)
	}
	return string(encoded)
}

func compared(t *testing.T, before, after string) *Plan {
	t.Helper()
	p, err := Compare(t.Context(), before, after)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func rows(p *Plan) string {
	var lines []string
	for _, s := range p.sections() {
		for _, r := range s.rows {
			lines = append(lines, map[bool]string{true: "! "}[r.standsOut]+r.subject+": "+r.what)
		}
	}
	return strings.Join(lines, "|")
}
