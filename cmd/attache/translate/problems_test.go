package translate_test

import (
	"strings"
	"testing"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/compose/script"
)

func TestMain(m *testing.M) {
	script.RunWorkerIfAsked()
	m.Run()
}

// problemCase is a file, and a problem that checking it must find on the line that ends in "# here".
type problemCase struct{ file, want string }

func expectProblems(t *testing.T, warning bool, cases map[string]problemCase) {
	t.Parallel()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := write(t, "original.yaml", c.file)
			before, _, _ := strings.Cut(c.file, "# here")
			_, problems := gateway.Check(t.Context(), path)
			found := false
			for _, p := range problems.All() {
				found = found || p.Warning == warning && p.Pos.File == path && p.Pos.Line == 1+strings.Count(before, "\n") && strings.Contains(p.Message, c.want)
			}
			if !found || problems.Failed() == warning {
				t.Errorf("expected %q at the marked line of\n%s\ngot:\n%s", c.want, c.file, lines(problems))
			}
		})
	}
}

const (
	sbServers = "federated_servers:\n  - origin: a\n    type: local\n    tools: [{name: t, static: 1}]\n"
	sbOrigin  = "origins:\n  a.example.com:\n    action:\n      type: mcp\n      federated_servers: [{origin: b.example.com}]\n"
	sbProxied = "federated_servers:\n  - origin: b.example.com\n"
	sbTool    = "federated_servers:\n  - origin: a\n    type: local\n    egress: {mode: enforce, hosts: [a.example.com]}\n    tools:\n      - name: t\n"
	sbJWT     = "authentication: {type: jwt, issuer: i, audience: a, jwks_url: 'https://id.example.com/keys'}\n"
)

func TestSbproxyErrors(t *testing.T) {
	expectProblems(t, false, map[string]problemCase{
		"no mcp origin":              {"origins: # here\n  a: {action: {type: proxy}}", "type: mcp"},
		"a rule on a renamed server": {sbProxied + "    prefix: my.crm\nargument_policies:\n  - {name: a, engine: cel, source: 'mcp.server != \"my.crm\"'} # here", `attache calls "my_crm"`},
		"a rule on a renamed tool":   {"federated_servers: [{origin: a, type: openapi, spec: {paths: {/a: {post: {operationId: mail/send}}}}}]\nflow: {mode: block, outbound_tools: [mail/send]} # here", `attache calls "mail_send"`},
		"a name from a variable":     {"federated_servers: [{origin: '${CRM:-https://crm}'}]\nflow: {mode: block, outbound_tools: [], sensitive_servers: [crm]} # here", "depends on a variable"},
		"no servers":                 {"federated_servers: [] # here", "at least one server"},
		"a waf":                      {sbOrigin + "    policies: [{type: waf}] # here", "policies cannot be honoured"},
		"a fragment's waf":           {sbServers + "policies: [{type: waf}] # here", "policies cannot be honoured"},
		"api keys":                   {sbOrigin + "    authentication: {type: api_key} # here", `its type is "api_key"`},
		"a shared secret":            {sbOrigin + "    authentication: {type: jwt, secret: s} # here", "secret cannot be honoured"},
		"required claims":            {sbServers + strings.Replace(sbJWT, "}\n", ", required_claims: {a: b}} # here", 1), "required_claims cannot be honoured"},
		"client certificates":        {sbOrigin + "proxy: {mtls: {require: true}} # here", "proxy.mtls cannot be honoured"},
		"cedar":                      {sbOrigin + "      cedar_policies: {policies: x} # here", "cedar_policies cannot be honoured"},
		"quarantine":                 {sbServers + "dual_llm_quarantine: {enabled: true} # here", "dual_llm_quarantine cannot be honoured"},
		"oauth on its own":           {sbServers + "oauth: {authorization_servers: [x]} # here", "oauth cannot be honoured"},
		"a webhook that gates":       {sbServers + "events: {sink: webhook, fail_closed: [mcp_governance_decision]} # here", "events cannot be honoured"},
		"downgrade":                  {sbProxied + "    downgrade: block # here", "downgrade cannot be honoured"},
		"a slip in egress":           {sbProxied + "    egress: {mod: enforce} # here", `did you mean "mode"`},
		"a slip in the default":      {sbProxied + "egress: {mod: enforce} # here", `did you mean "mode"`},
		"a templated token":          {sbServers + "authentication: {type: bearer, tokens: ['{{env.T}}']} # here", "must not become a token"},
		"a slip in flow":             {sbServers + "flow: {mode: block, outbound_tool: [t]} # here", `did you mean "outbound_tools"`},
		"a new guardrail":            {sbServers + "guardrails: [{type: moderation}] # here", "tool_allowlist, lethal_trifecta"},
		"virtual keys":               {sbProxied + "    rbac: r\nrbac_policies: {r: {tool_access: [{principals: [{virtual_key: k}]}]}} # here", "virtual_key cannot be honoured"},
		"an unknown label":           {sbProxied + "    rbac: staf # here\nrbac_policies: {staff: {}}", `did you mean "staff"`},
		"a missing label":            {"rbac_policies: {staff: {}}\nfederated_servers: [{origin: b.example.com}] # here", "rbac is required"},
		"per-user secrets":           {sbJWT + sbProxied + "    run_as_user_auth: true\n    upstream_auth: {type: per_user_credential} # here", "upstream_auth cannot be honoured"},
		"a vault":                    {sbJWT + sbProxied + "    run_as_user_auth: true\n    upstream_auth: {type: service_credential, credential_ref: 'vault://a/b'} # here", "credential_ref cannot be honoured"},
		"nobody to run as":           {sbProxied + "    run_as_user_auth: true # here\n    upstream_auth: {type: service_credential, credential_ref: A}", "no authentication"},
		"a variable in a rule":       {sbServers + "argument_policies: [{name: p, engine: cel, source: 'mcp.server == \"${S}\"'}] # here", "${S}"},
		"bad CEL":                    {sbServers + "argument_policies:\n  - name: p\n    engine: cel\n    source: 1 + # here", "bad CEL"},
		"no egress":                  {"federated_servers:\n  - {origin: a, type: local, tools: [{name: t, http: {url: 'https://a.example.com'}}]} # here", "egress is required"},
		"an unlisted host":           {sbTool + "        http: {url: 'https://b.example.com'} # here", "b.example.com"},
		"an unknown tool key":        {sbTool + "        static: 1\n        input_schemma: {} # here", `did you mean "input_schema"`},
		"two handlers":               {sbTool + "        static: 1\n        http: {url: 'https://a.example.com'} # here", "static"},
		"parallel":                   {sbTool + "        steps:\n          parallel: true # here\n          steps: [{name: s, http: {url: 'https://a.example.com'}}]", "parallel cannot be honoured"},
		"a long budget":              {sbTool + "        steps:\n          timeout: 6m # here\n          steps: [{name: s, http: {url: 'https://a.example.com'}}]", "at most 5m"},
		"CEL in a template":          {sbTool + "        http: {url: 'https://a.example.com/${1 + 1}'} # here", "expected ${args.…}"},
		"a file in a template":       {sbTool + "        http: {url: 'https://a.example.com/${file:/etc/hostname}'} # here", "expected ${args.…}"},
		"a missing lockfile":         {sbServers + "tool_versioning: {lockfile: nowhere.yaml, mode: block} # here", "nowhere.yaml"},
		"a missing document":         {"federated_servers:\n  - origin: a.example.com\n    type: openapi\n    spec_path: nowhere.yaml # here", "cannot read"},
	})
}

func TestSbproxyWarnings(t *testing.T) {
	expectProblems(t, true, map[string]problemCase{
		"a flow's idle glob":      {sbServers + "flow: {mode: block, outbound_tools: [t, 'mail.*']} # here", `"mail.*" matches no`},
		"a guardrail's idle glob": {sbServers + "guardrails: [{type: lethal_trifecta, private_data_tools: ['mail.*'], external_comm_tools: ['mail.s*']}] # here", `"mail.s*" matches no`},
		"an unknown action key":   {sbOrigin + "      refresh_intervall: 1m # here", `did you mean "refresh_interval"`},
		"an unknown server key":   {sbProxied + "    colour: red # here", "colour is left out"},
		"a second endpoint":       {sbOrigin + "  b.example.com: {action: {type: mcp}} # here", "one endpoint"},
		"hosts without a mode":    {sbProxied + "    egress: {hosts: [c.example.com]} # here", "checks nothing"},
		"a webhook":               {sbServers + "events: {sink: webhook, url: x} # here", "events is left out"},
		"the ledger":              {sbServers + "session_ledger: {enabled: true} # here", "session_ledger is left out"},
		"compaction":              {sbServers + "token_compaction: {enabled: true} # here", "token_compaction is left out"},
		"one name twice":          {sbProxied + "  - origin: b.example.com # here", `"b_example_com_2"`},
	})
}

const (
	zillaTool  = "b:\n  type: mcp-http\n  kind: proxy\n  options: {tools: {t: {description: d}}}\n  routes:\n    - when: [{tool: t}]\n      exit: http\n      with: {headers: {':scheme': https, ':authority': a.example.com, ':path': /}}\n"
	zillaGuard = "guards:\n  g: {type: jwt, options: {issuer: 'https://id.example.com', audience: a}}\n"
	zillaFront = "mcp: {type: mcp, kind: server, exit: b}\n"
	zillaTLS   = "http: {type: http, kind: client, exit: tls}\ntls:\n  type: tls\n  kind: client\n"
)

func zillaSchema(catalog string) string {
	return strings.Replace(zillaTool, "{description: d}}}", "{schemas: {input: {model: json, catalog: {c: [{subject: args}]}}}}}}", 1) + "catalogs:\n  c:\n" + catalog
}

func zillaSpec(paths string) string {
	return "catalogs: {c: {type: inline, options: {subjects: {s: {schema: '{servers: [{url: \"https://a.example.com\"}], paths: " + paths + "}'}}}}}\n" +
		"b:\n  type: mcp-openapi\n  kind: client\n  options: {specs: {s: {catalog: {c: [{subject: s}]}}}}\n  routes:\n    - with: {spec: s}\n"
}

func TestZillaErrors(t *testing.T) {
	expectProblems(t, false, map[string]problemCase{
		"nothing to serve":         {"bindings: {a: {type: tcp, kind: server}} # here", "expected a binding of type mcp"},
		"a missing guard":          {zillaTool + "      guarded: {g: [read]} # here", "no guards.g"},
		"another guard type":       {zillaTool + "      guarded: {g: []}\nguards:\n  g: {type: azure-ad} # here", "guards.g cannot be honoured"},
		"two guards":               {zillaTool + "      guarded:\n        g: []\n        h: [] # here\n" + zillaGuard + "  h: {type: jwt}", "already guards"},
		"a slip in guarded":        {zillaTool + "      guardd: {g: [read]} # here\n" + zillaGuard, `did you mean "guarded"`},
		"a slip behind a proxy":    {zillaTool + "      guardd: {g: []} # here\np: {type: mcp, kind: proxy, routes: [{when: [{toolkit: a, tool: x}], exit: b}, {when: [{toolkit: b}], exit: b}]}", `did you mean "guarded"`},
		"a guard on a binding":     {zillaTool + "  guarded: {g: []} # here", "belongs on a route"},
		"a guard on nothing":       {zillaTool + "    - {when: [{tool: tt}], guarded: {g: [a]}} # here\n" + zillaGuard, "has no tt"},
		"another token header":     {zillaTool + zillaGuard + "mcp: {type: mcp, kind: server, exit: b, options: {authorization: {g: {credentials: 'Key {credentials}'}}}} # here", "Bearer"},
		"a header as a gate":       {zillaTool + zillaFront + "front: {type: http, kind: server, routes: [{when: [{headers: {x-key: k}}], exit: mcp}]} # here", "x-key cannot be honoured"},
		"only tls in front":        {zillaTool + zillaFront + "front: {type: http, kind: server, exit: mcp}\ntls: {type: tls, kind: server, exit: front} # here", "vaults"},
		"a private authority":      {zillaTool + zillaTLS + "  options: {trust: [ca]} # here", "trust cannot be honoured"},
		"another server name":      {zillaTool + zillaTLS + "  options: {sni: [b.example.com]} # here", "sni cannot be honoured"},
		"an address range":         {zillaTool + "http: {type: http, kind: client, exit: tcp}\ntcp: {type: tcp, kind: client, routes: [{when: [{cidr: 10.0.0.0/8}]}]} # here", "routes cannot be honoured"},
		"a missing exit":           {"mcp: {type: mcp, kind: server, exit: c} # here\n" + zillaTool, `no binding "c"`},
		"proxies in a ring":        {"p: {type: mcp, kind: proxy, exit: p} # here", "lead back"},
		"an unknown capture":       {strings.Replace(zillaTool, "/}}\n", "'/${params.id}'}} # here", 1), "can have no value"},
		"a schema not JSON":        {zillaSchema("    type: inline\n    options: {subjects: {args: {schema: '{\"a\": '}}} # here"), "not valid"},
		"a remote reference":       {zillaSchema("    type: inline\n    options: {subjects: {args: {schema: '{\"$ref\": \"https://a.example.com/s\"}'}}} # here"), "a.example.com"},
		"a missing subject":        {strings.Replace(zillaSchema("    type: inline\n    options: {subjects: {arg: {}}}"), "\n  routes", " # here\n  routes", 1), `did you mean "arg"`},
		"a later route's guard":    {zillaTool + zillaGuard + zillaFront + "front:\n  type: http\n  kind: server\n  routes:\n    - {exit: mcp, when: [{headers: {':authority': inside}}]}\n    - {exit: mcp, guarded: {g: []}} # here", "lacks this one's guard"},
		"a guard on no operation":  {zillaSpec("{/a: {get: {operationId: a}}}") + "    - {when: [{tool: aa}], guarded: {g: [x]}} # here\n" + zillaGuard, "would guard nothing"},
		"a schema in another file": {strings.Replace(zillaSpec("{/a: {get: {parameters: [{name: a, in: query, schema: {items: {$ref: a.yaml}}}]}}}"), "\n  routes", " # here\n  routes", 1), "leaves the document"},
		"an overlay":               {"b:\n  type: mcp-openapi\n  kind: client\n  options: {specs: {s: {overlay: {}}}} # here", "overlay cannot be honoured"},
	})
}

func TestZillaWarnings(t *testing.T) {
	expectProblems(t, true, map[string]problemCase{
		"an unknown key":    {zillaTool + "  colour: red # here", "b.colour is left out"},
		"another binding":   {zillaTool + "kafka: {type: kafka, kind: client} # here", "kafka is left out"},
		"an unused catalog": {zillaTool + "catalogs: {c: {type: inline}} # here", "catalogs.c is left out"},
		"exporters":         {zillaTool + "telemetry: {exporters: {}} # here", "telemetry is left out"},
		"a pattern not RE2": {strings.Replace(zillaSpec(`{/a: {get: {parameters: [{name: a, in: query, schema: {pattern: "(?!a)"}}]}}}`), "\n", " # here\n", 1), "at its line 1: pattern is left out"},
		"no encryption":     {zillaTool + "http: {type: http, kind: client, exit: tcp}\ntcp: {type: tcp, kind: client, options: {host: b, port: 81}} # here", "unencrypted"},
	})
}
