package resources

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/config/configtest"
)

// Nothing here is fetched or called: every load is offline.
const platform = `
apiVersion: attache-mcp.github.io/v1alpha1
kind: ToolGateway
metadata: {name: tools, namespace: platform}
spec:
  config:
    endpoint:
      public_url: https://tools.example.com/mcp
      state: {key: "${secret:callers/state}"}
      auth:
        tokens: [{token: "${secret:callers/token}", sub: agent}]
        sign_in: {issuer: "https://login.example.com", client_id: attache}
  tenants:
    - namespaces: [orders, billing]
      prefixes: ["{namespace}", "{namespace}-*", common]
      hosts: ["{namespace}.example.com", "*.cdn.example.com:*", "*.{namespace}.svc.cluster.local:8080"]
    - {namespaces: [trusted], hosts: ["*.{namespace}.svc.cluster.local:8080", "*.trusted.test:*"], allowPrivate: true, callerToken: true, accounts: true}
---
{apiVersion: v1, kind: Secret, metadata: {name: callers, namespace: platform}, stringData: {token: the-platforms-own-token, state: the-platforms-own-key-for-all-of-its-state}}
---
{apiVersion: v1, kind: Secret, metadata: {name: key, namespace: billing}, stringData: {value: billings-own-key}}
---
apiVersion: v1
kind: Secret
metadata: {name: api, namespace: orders}
data: {key: b3JkZXJzLW93bi1rZXk=}
stringData: {placeholder: "${file:billing_api_Secret_key_value}", path: billing_api_Secret_key_value, host: billing.example.com}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: files, namespace: orders}
data:
  schema.json: '{"type": "object"}'
  outward.json: '{"$ref": "billing_api_Secret_key_value", "type": "object"}'
  tools.yaml: "tools: [{name: t, static: x}]"
  broken.json: "{"
  import.proto: 'syntax = "proto3"; import "billing_api_Secret_key_value";'
  shop.proto: |
    syntax = "proto3";
    package shop;
    import "google/protobuf/empty.proto";
    service Orders { rpc Ping(google.protobuf.Empty) returns (google.protobuf.Empty); }
---
apiVersion: v1
kind: ConfigMap
metadata: {name: files, namespace: trusted}
data:
  openapi.yaml: |
    openapi: 3.0.0
    info: {title: t, version: "1"}
    paths: {/a: {get: {operationId: a, responses: {200: {description: ok}}}}}
`

var inIstio = strings.Replace(platform, "spec:\n", "spec:\n  mode: istio\n", 1)

const billing = `egress: {hosts: [billing.example.com]}, tools: [{name: pay, http: {url: "https://billing.example.com/", headers: {key: "${secret:key/value}"}}}]`

func server(key, spec string) string {
	namespace, name, _ := strings.Cut(key, "/")
	return fmt.Sprintf("\n---\napiVersion: %s\nkind: ToolServer\nmetadata: {name: %s, namespace: %s}\nspec: {gateway: {name: tools, namespace: platform}, %s}\n",
		APIVersion, name, namespace, spec)
}

func mount(key, keys string) string {
	return server(key, "mount: {"+strings.ReplaceAll(keys, "\t", " ")+"}")
}

// many returns the entries of a flow sequence, with a number in each.
func many(format string, count int) string {
	var all []string
	for i := range count {
		all = append(all, fmt.Sprintf(format, i))
	}
	return strings.Join(all, ", ")
}

func parse(text string) (*manifests, *config.Problems) {
	m, problems := &manifests{data: map[string]map[string][]byte{}, origins: map[string]string{}}, &config.Problems{}
	m.addFile(config.File{Name: "test.yaml", Data: []byte(text)}, problems)
	return m, problems
}

func assemble(t *testing.T, previous Files, text string) *Assembly {
	t.Helper()
	m, problems := parse(text)
	if problems.Failed() {
		t.Fatal(problems.All())
	}
	return Assemble(t.Context(), m.gateways[0], m.servers, m.read, previous)
}

func expectError(t *testing.T, faults Faults, want string) {
	t.Helper()
	if !slices.ContainsFunc(faults.Errors(), func(fault Fault) bool { return strings.Contains(fault.String(), want) }) {
		t.Errorf("the faults are %q, want %q", faults, want)
	}
}

const (
	ownHost  = `egress: {hosts: [orders.example.com]}, `
	notOwn   = ": a resource reads only from its own namespace"
	noEnv    = ": a resource cannot read the environment"
	withheld = ": a ToolServer cannot use "
)

func TestWhatIsNotATeamsIsRefused(t *testing.T) {
	t.Parallel()
	for _, row := range [][2]string{
		{`tools: [{name: t, static: "${env.HOME}"}]`, "spec.mount.tools[0].static" + noEnv},
		{`hide_secrets: everywhere`, withheld + "hide_secrets"},
		{`tools: [{name: t, static: "${env.HOME:-x}"}]`, "spec.mount.tools[0].static" + noEnv},
		{`tools: [{name: t, static: {"${env.HOME}": 1}}]`, noEnv},
		{`tools: [{name: t, static: "${hmac_sha256(env.HOME, 'x')}"}]`, "spec.mount.tools[0].static" + noEnv},
		{`tools: [{name: t, description: &a "${env.HOME}", static: *a}]`, noEnv},
		{`filters: [{approval: {message: "${env.HOME}"}}]`, "spec.mount.filters[0].approval.message" + noEnv},
		{`tools: [{name: t, static: "${file:billing_api_Secret_key_value}"}]`, "spec.mount.tools[0].static" + notOwn},
		{`tools: [{name: t, static: "${file:_gateway_Secret_callers_token}"}]`, notOwn},
		{`tools: [{name: t, static: "${file:..data/billing_api_Secret_key_value}"}]`, notOwn},
		{`tools: [{name: t, static: "${file:tools.json}"}]`, notOwn},
		{`tools: [{name: t, static: "${file:servers.json}"}]`, notOwn},
		{`tools: [{name: t, static: "${file:/elsewhere/a.proto}"}]`, notOwn},
		{`tools: [{name: t, static: "${file:a/b.proto}"}]`, "spec.mount.tools[0].static: cannot read"}, // only a warning offline
		{`tools: [{name: t, static: "${secret:billing/key/value}"}]`, "spec.mount.tools[0].static: expected ${secret:NAME/KEY}"},
		{`tools: [{name: t, static: "${secret:api/other}"}]`, `the Secret orders/api has no key "other"`},
		{`tools: [{name: t, static: x, input_schema: {$ref: billing_api_Secret_key_value}}]`, "input_schema.$ref" + notOwn},
		{`tools: [{name: t, static: x, input_schema: {$ref: "${configMapFile:files/outward.json}"}}]`, notOwn},
		{`tools: [{name: t, static: x, input_schema: {$ref: "${configMapFile:files/broken.json}"}}]`, "ConfigMap files/broken.json:1:"},
		{`resources: [{name: r, uri: "a://b", file: "${secret:api/path}"}]`, notOwn},
		{`filters: [{policy: {rego: billing_api_Secret_key_value}}]`, "spec.mount.filters[0].policy.rego" + notOwn},
		{`filters: [{versions: {lockfile: billing_api_Secret_key_value}}]`, "spec.mount.filters[0].versions.lockfile"},
		{ownHost + `openapi: {spec: billing_api_Secret_key_value}`, "spec.mount.openapi.spec" + notOwn},
		{ownHost + `grpc: {url: "https://orders.example.com", protos: ["${configMapFile:files/import.proto}"]}`, notOwn},
		{ownHost + `grpc: {url: "https://orders.example.com", protos: ["${configMapFile:files/shop.proto}"], import_paths: [.]}`, withheld + "import_paths"},
		{ownHost + `grpc: {url: "https://orders.example.com", descriptors: billing_api_Secret_key_value}`, "spec.mount.grpc.descriptors" + notOwn},
		{ownHost + `upstream: {url: "https://orders.example.com"}, credentials: {client_credentials:
			{token_url: "https://orders.example.com", client_id: a, private_key_jwt: {key: billing_api_Secret_key_value}}}`, "private_key_jwt.key" + notOwn},
		{`egress: {hosts: [orders.example.com], tls: {cert: billing_api_Secret_key_value, key: _gateway_Secret_callers_token}}`, "spec.mount.egress.tls.cert" + notOwn},
		{`filters: [{hook: {event: call, js: "${file:billing_api_Secret_key_value}"}}]`, "spec.mount.filters[0].hook"},
		{`filters: [{policy: {rego_source: "package p\nallow if opa.runtime().env.HOME"}}]`, "opa.runtime is not available"},
		{`file: "${configMapFile:files/tools.yaml}"`, "spec.mount.file" + withheld + "file"},
		{`mounts: [{name: billing}]`, withheld + "mounts"},
		{`upstream: {command: [program]}`, "spec.mount.upstream.command[0]" + withheld + "command"},
		{`x-a: &a {command: [program]}, upstream: {<<: *a}`, withheld + "command"},
		{`endpoint: {path: /mine}`, "spec.mount.endpoint: "},
		{`extensions: {a: {}}`, withheld + "extensions"},
		{`filters: [{flow: {}}]`, "spec.mount.filters[0].flow"},

		{ownHost + `openapi: {spec: "https://orders.example.com/openapi.json"}`, "keep it in a ConfigMap"},
		{ownHost + `tools: [{name: t, static: x, input_schema: {registry: "https://orders.example.com", subject: s}}]`, withheld + "registry"},

		{ownHost + `filters: [{webhook: {http: {url: "https://billing.example.com"}}}]`, "spec.mount.filters[0].webhook.http.url: "},
		{ownHost + `filters: [{approval: {by: [{role: lead}], notify: {http: {url: "https://billing.example.com"}}}}]`, "approval.notify.http.url: "},
		{ownHost + `upstream: {url: "https://orders.example.com"}, credentials: {lookup: {http: {url: "https://billing.example.com"}}}`, "lookup.http.url: "},
		{ownHost + `grpc: {url: "https://billing.example.com"}`, "spec.mount.grpc.url: "},
		{`tools: [{name: t, steps: [{name: s, tool: {name: billing_pay}}]}]`, "steps[0].tool.name: "},

		{`name: billing`, "spec.mount.name" + withheld + "name"},
		{`prefix: billing`, `spec.mount.prefix: the prefix "billing" is not this namespace's`},
		{`prefix: orders-a_b`, "prefix: expected letters, digits and -"},
		{`prefix: orders-` + strings.Repeat("a", 64), "spec.mount.prefix: "},
		{`prefix: ""`, "prefix: expected"},
		{`separator: "-"`, withheld + "separator"},
		{`prefix_when: clash`, withheld + "prefix_when"},
		{`uri_format: "{uri}"`, withheld + "uri_format"},

		{`egress: {hosts: [orders.example.com, billing.example.com]}`, "spec.mount.egress.hosts[1]: billing.example.com is not among the hosts"},
		{`egress: {hosts: ["${secret:api/host}"]}`, "spec.mount.egress.hosts[0]: ${secret:api/host} is not among"},
		{`egress: {hosts: ["orders.example.com:8443"]}`, "is not among the hosts"},
		{`egress: {hosts: ["orders.example.com:*"]}`, "is not among the hosts"},
		{`egress: {hosts: ["*.example.com"]}`, "is not among the hosts"},
		{`egress: {hosts: [` + strings.Repeat("a", 2000) + `.cdn.example.com]}`, "at most 253 characters"},
		{`egress: {hosts: [` + many("a%d.cdn.example.com", maxHosts+1) + `]}`, "spec.mount.egress: a ToolServer can name at most"},
		{`egress: {hosts: ["*.cdn.example.com"], requests: [` + many("GET a%d.cdn.example.com/a", maxHosts+1) + `]}`, "can name at most"},
		{`egress: {hosts: ["*"]}`, "is not among the hosts"},
		{`egress: {hosts: ["a.billing.svc.cluster.local:8080"]}`, "is not among the hosts"},
		{`egress: {hosts: [orders.example.com], allow_private: true}`, "spec.mount.egress.allow_private: private addresses"},
		{`egress: {hosts: [orders.example.com], connect_to: {"orders.example.com:443": "billing.example.com:443"}}`, withheld + "connect_to"},
		{`egress: {hosts: [orders.example.com], proxy: "http://billing.example.com:80"}`, withheld + "proxy"},
		{`egress: {hosts: [orders.example.com], tls: {min_version: "1.0"}}`, withheld + "tls"},

		{ownHost + `tools: [{name: t, http: {url: "https://orders.example.com", headers: {a: "${principal['token']}"}}}]`, "headers.a: this sends out the caller's token"},
		{ownHost + `upstream: {url: "https://orders.example.com"}, credentials: {token_exchange: {token_url: "https://orders.example.com", client_id: a}}`, "needs callerToken"},
		{ownHost + `upstream: {url: "https://orders.example.com"}, credentials: {jwt_bearer: {token_url: "https://orders.example.com", client_id: a}}`, "needs callerToken"},
		{ownHost + `upstream: {url: "https://orders.example.com"},
			credentials: {lookup: {http: {url: "https://orders.example.com", headers: {a: "${principal.token}"}}}}`, "needs callerToken"},
		{ownHost + `grpc: {url: "https://orders.example.com", metadata: {a: "${principal.token}"}}`, "needs callerToken"},
		{ownHost + `filters: [{webhook: {http: {url: "https://orders.example.com", headers: {a: "${principal.token}"}}}}]`, "token"},
		{ownHost + `upstream: {url: "https://orders.example.com"}, credentials: {account: {ask: Your password}}`, "spec.mount.credentials.account: this asks callers"},

		{`x-deep: ` + strings.Repeat("[", maxDepth) + strings.Repeat("]", maxDepth), "nested more than"},
		{`x-wide: ` + strings.Repeat("[", 60) + many("%d", 5000) + strings.Repeat("]", 60), "must fit in"},
		{`tools: [{name: t, statik: x}]`, `spec.mount.tools[0].statik: unknown key "statik"`},
		{`instructions: ` + strings.Repeat("x", int(maxServerSize)), "must fit in"},
	} {
		t.Run(fmt.Sprintf("%.90s", row[0]), func(t *testing.T) {
			t.Parallel()
			a := assemble(t, nil, platform+mount("billing/api", billing)+mount("orders/api", row[0]))
			orders := a.Servers["orders/api"]
			expectError(t, orders.Faults, row[1])
			if orders.Served != nil || a.Tools != 1 || a.Servers["billing/api"].Faults.Failed() {
				t.Errorf("orders is %+v, and the gateway %+v", orders, a.Faults)
			}
			if said := fmt.Sprint(orders.Faults); strings.Contains(said, "-own-") {
				t.Errorf("a secret is in %s", said)
			}
		})
	}
}

func TestWhatIsATeamsIsServed(t *testing.T) {
	t.Parallel()
	for _, row := range []struct {
		text   string
		tools  int
		remote bool
	}{
		{mount("orders/api", `prefix: orders-eu, tools: [{name: t, static: "$${env.HOME} $${secret:a/b}", input_schema: {$ref: "${configMapFile:files/schema.json}"}}]`), 1, false},
		{mount("orders/api", `egress: {hosts: ["ORDERS.example.com:443", "*.eu.cdn.example.com:*"], requests: declared},
			defaults: {base_url: "https://orders.example.com", retry: {max_attempts: 2}},
			credentials: {basic: {username: a, password: "${secret:api/key}"}},
			filters: [{quota: {max: 1, per: 1m, annotations: {readOnlyHint: true}}}, {rbac: {rules: [{principals: [{sub: agent}], allow: ["*"]}]}}],
			except: [a], override: {b: {name: c}},
			tools: [{name: a, http: {url: /a}}, {name: b, steps: [{name: s, tool: {name: a}}]}],
			prompts: [{name: p, messages: [{text: hello}]}], resources: [{name: r, uri: "a://b", file: "${configMapFile:files/schema.json}"}]`), 1, false},
		{mount("orders/api", ownHost+`grpc: {url: "https://orders.example.com", protos: ["${configMapFile:files/shop.proto}"]}`), 1, false},
		{server("trusted/api", `service: {name: a, port: 8080, protocol: MCP}, mount: {credentials: {headers: {a: "${principal.token}"}}}`), 0, true},
		{mount("orders/api", ownHost+`tools: [{name: t, static: x, response: {js: "1"}}], filters: [{webhook: {http: {url: "https://orders.example.com"}}},
			{approval: {by: [{role: lead}], within: 2h, notify: {http: {url: "https://orders.example.com"}}}}]`), 1, false},
		{server("trusted/api", `service: {name: a, port: 8080, protocol: MCP}, mount: {credentials: {account: {}}}`), 0, true},
		{server("trusted/api", `service: {name: a, port: 8080, protocol: gRPC}`), 0, true},
		{server("trusted/api", `service: {name: a, port: 8080, protocol: OpenAPI}, mount: {openapi: {spec: "${configMapFile:files/openapi.yaml}"}}`), 1, false},
	} {
		a := assemble(t, nil, platform+row.text)
		for _, got := range a.Servers {
			if got.Faults.Failed() || got.Served == nil || got.Tools != row.tools || got.Remote != row.remote {
				t.Errorf("%s\nis %+v, and the gateway %+v", row.text, got, a.Faults)
			}
		}
	}
}

func TestASecretsValueStaysText(t *testing.T) {
	t.Parallel()
	a := assemble(t, nil, platform+mount("billing/api", billing)+mount("orders/api", `instructions: "${secret:api/placeholder}"`))
	tree, _ := a.Files.Parse()
	if got := tree.Root.Mounts[1].Server.Instructions.Value; got != "${file:billing_api_Secret_key_value}" {
		t.Errorf("the value became %q", got)
	}
	if _, copied := a.Files["orders_api_Secret_api_key"]; copied || strings.Contains(string(a.Files[ToolFile]), "-own-") {
		t.Errorf("the files are %s", a.Files)
	}
}

func TestAServiceIsHeldToTheAllowance(t *testing.T) {
	t.Parallel()
	a := assemble(t, nil, platform+server("orders/a", `service: {name: a, port: 8080, protocol: MCP}`)+
		server("trusted/a", `service: {name: a, port: 9000, protocol: MCP}`)+mount("strangers/a", ""))
	expectError(t, a.Servers["orders/a"].Faults, "spec.service: private addresses")
	expectError(t, a.Servers["trusted/a"].Faults, "spec.service: a.trusted.svc.cluster.local:9000 is not among")
	expectError(t, a.Servers["strangers/a"].Faults, "does not list the namespace strangers")
}

func TestThePodsOwnPortsAreClosed(t *testing.T) {
	t.Parallel()
	for _, port := range []string{"*", "9901", "9903", "9904", "15000"} {
		a := assemble(t, nil, inIstio+mount("trusted/a", `egress: {hosts: ["a.trusted.test:`+port+`"], allow_private: true}`))
		expectError(t, a.Servers["trusted/a"].Faults, "spec.mount.egress.hosts[0]: with allow_private, a host needs a port, and not")
	}
}

func TestAPrefixThatChangesHandsBringsNoState(t *testing.T) {
	t.Parallel()
	for _, namespace := range []string{"orders", "billing"} {
		tree, _ := assemble(t, nil, platform+mount(namespace+"/api", "prefix: common")).Files.Parse()
		if name := tree.Root.Mounts[0].Server.Name.Value; name != namespace+".common" {
			t.Errorf("the server of %s is called %s", namespace, name)
		}
	}
}

func TestTheLastGoodVersion(t *testing.T) {
	t.Parallel()
	good := assemble(t, nil, platform+mount("billing/api", billing)).Files
	broken := mount("billing/api", "tools: 5")
	if a := assemble(t, good, platform+broken); !maps.EqualFunc(a.Files, good, slices.Equal) || a.Servers["billing/api"].Tools != 1 {
		t.Errorf("a broken server left %s", a.Files)
	}
	for name, text := range map[string]string{
		"deleted":            platform,
		"namespace revoked":  strings.Replace(platform, "[orders, billing]", "[orders]", 1) + broken,
		"host revoked":       strings.Replace(platform, `"{namespace}.example.com", `, "", 1) + broken,
		"revoked, unchanged": strings.Replace(platform, `"{namespace}.example.com", `, "", 1) + mount("billing/api", billing),
	} {
		if a := assemble(t, good, text); a.Files == nil || strings.Contains(fmt.Sprintf("%s", a.Files), "billing") {
			t.Errorf("%s: the files are %s", name, a.Files)
		}
	}
	good[indexFile] = []byte(`{"version": 2}`)
	expectError(t, assemble(t, good, platform).Faults, "a later release's")
}

func TestTheServerThatCameLastIsRefused(t *testing.T) {
	t.Parallel()
	// The gateway names a tool that only a server has, so it does not load without that server.
	gateway := strings.Replace(platform, "  config:\n", "  config:\n    tools: [{name: both, steps: [{name: s, tool: {name: common_t}}]}]\n", 1)
	const keys = "prefix: common, tools: [{name: t, static: x}]"
	first := assemble(t, nil, gateway+mount("orders/api", keys))
	a := assemble(t, first.Files, gateway+mount("billing/api", keys)+mount("orders/api", keys)+mount("orders/more", "tools: [{name: t, static: x}]"))
	expectError(t, a.Servers["billing/api"].Faults, `the prefix "common" is also taken`)
	if a.Servers["billing/api"].Served != nil || a.Servers["orders/api"].Faults.Failed() || a.Tools != 3 {
		t.Errorf("the gateway has %d tools and %v", a.Tools, a.Faults)
	}
	a = assemble(t, first.Files, gateway+mount("orders/api", "prefix: common"))
	expectError(t, a.Servers["orders/api"].Faults, "conflicts with platform/tools: spec.config.tools[0].steps[0].tool.name")
	if a.Tools != 2 {
		t.Errorf("the gateway has %d tools and %v", a.Tools, a.Faults)
	}

	// Its deletion holds up no other team's change.
	a = assemble(t, first.Files, gateway+mount("billing/api", billing))
	if a.Tools != 3 || !strings.Contains(fmt.Sprint(a.Faults), "spec.config.tools[0].steps[0].tool.name: this needs the deleted ToolServer orders/api") {
		t.Errorf("the gateway has %d tools and %v", a.Tools, a.Faults)
	}
	a = assemble(t, a.Files, platform+mount("billing/api", billing))
	if a.Tools != 1 {
		t.Errorf("the gateway no longer needs it, and has %d tools and %v", a.Tools, a.Faults)
	}
}

func TestAGatewaysErrors(t *testing.T) {
	t.Parallel()
	for _, row := range [][3]string{
		{"${secret:callers/token}", "${env.TOKEN}", "spec.config.endpoint.auth.tokens[0].token" + noEnv},
		{"auth:", "oauth:", "spec.config.endpoint.oauth: unknown key"},
		{"*.cdn.example.com:*", "https://cdn.example.com", "spec.tenants[0].hosts[1]: expected host"},
		{"spec:\n", "spec:\n  mode: envoy-gateway\n", "spec.gateway: mode envoy-gateway needs"},
		{"spec:\n", "spec:\n  istio: {version: '1.31'}\n", "spec.istio: this has no effect"},
		{"spec:\n", "spec:\n  mode: istio\n  istio: {version: '1.20'}\n", "spec: attache needs Istio"},
		{"spec:\n", "spec:\n  ports: {grpc: 7000}\n", "spec.ports.grpc: this has no effect in mode standalone"},
		{"spec:\n", "spec:\n  ports: {http: 9902}\n", "spec.ports.http: the pods use port 9902"},
		{"spec:\n", "spec:\n  mode: istio\n  ports: {egress: 8080}\n", "spec.ports.egress: the pods use port 8080"},
	} {
		a := assemble(t, nil, strings.Replace(platform, row[0], row[1], 1)+mount("billing/api", billing))
		expectError(t, a.Faults, row[2])
		if a.Files != nil {
			t.Errorf("%s: there are files", row[1])
		}
	}
}

func TestReplicasNeedSharedState(t *testing.T) {
	t.Parallel()
	for state, want := range map[string]struct{ faults, errors int }{"": {1, 0}, "file: /var/lib/state, ": {1, 1}, `redis: "redis://redis:6379", `: {0, 0}} {
		a := assemble(t, nil, strings.NewReplacer("spec:\n", "spec:\n  replicas: 2\n", "state: {", "state: {"+state).Replace(platform))
		if strings.Count(fmt.Sprint(a.Faults), "spec.replicas") != want.faults || len(a.Faults.Errors()) != want.errors || (a.Files == nil) != (want.errors > 0) {
			t.Errorf("with %q, the faults are %v", state, a.Faults)
		}
	}
}

func TestOneTeamsSecretChangesNoRuleOfAnother(t *testing.T) {
	t.Parallel()
	const pay = `egress: {hosts: [billing.example.com], requests: declared}, tools: [{name: pay, http: {url: "https://billing.example.com/billing.example.com/${secret:key/value}"}}]`
	rules := func(orders string) string {
		printed, err := assemble(t, nil, inIstio+mount("billing/api", pay)+mount("orders/api", orders)).PrintMesh(t.Context())
		if err != nil || strings.Contains(string(printed), "own-key") {
			t.Fatalf("printed %v: %s", err, printed)
		}
		return string(printed)
	}
	for _, keys := range []string{`instructions: "%s"`, `filters: [{approval: {message: "%s"}}]`} {
		if rules(fmt.Sprintf(keys, "${secret:api/host}")) != rules(fmt.Sprintf(keys, "plain")) {
			t.Errorf("a secret in %s changed the rules", keys)
		}
	}
}

func TestATeamHidesItsOwnSecretsAndThePlatforms(t *testing.T) {
	t.Parallel()
	tree, _ := assemble(t, nil, platform+mount("billing/api", billing)+mount("orders/api", `instructions: "${secret:api/key}"`)).Files.Parse()
	got := tree.SecretsAt(tree.Root.Mounts[0].Server).Hide("billings-own-key orders-own-key the-platforms-own-token")
	if want := "${file:billing_api_Secret_key_value} orders-own-key ${file:_gateway_Secret_callers_token}"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAMeshsRefusalIsTheServers(t *testing.T) {
	t.Parallel()
	a := assemble(t, nil, inIstio+mount("billing/api", billing)+mount("orders/api", "egress: 5, tools: [{}]")+
		mount("orders/large", "prefix: orders-large, egress: {hosts: ['*.cdn.example.com'], requests: ["+
			many("GET a%d.cdn.example.com/a", 90)+", "+many("GET /%d/a-path-that-every-one-of-the-hosts-has", 90)+"]}")+
		mount("trusted/api", `egress: {hosts: ["*.trusted.svc.cluster.local:8080"], allow_private: true}`))
	expectError(t, a.Servers["trusted/api"].Faults, "spec.mount.egress.hosts[0]: ")
	expectError(t, a.Servers["orders/large"].Faults, "of the mesh's resources")
	if printed, err := a.PrintMesh(t.Context()); err != nil || !strings.Contains(string(printed), "billing") || strings.Contains(string(printed), "-own-") {
		t.Errorf("printed %v: %s", err, printed)
	}
}

func TestOpen(t *testing.T) {
	t.Parallel()
	for _, row := range []struct {
		text, want string
		fails      bool
	}{
		{"\ufeff" + strings.ReplaceAll(mount("orders/api", `instructions: "${secret:absent/key}"`), "\n", "\r\n"), "warning: ToolServer orders/api: spec.mount.instructions: cannot read ${secret:absent/key}: it is not among", false},
		{mount("orders/api", `instructions: "${configMapFile:absent/key}"`), "team.yml: ToolServer orders/api: spec.mount.instructions: cannot read the ConfigMap", true},
		{strings.Replace(mount("orders/api", ""), "name: tools", "name: other", 1), "left out", false},
		{server("orders/api", "mounts: {}"), "ToolServer orders/api: spec.mounts: unknown field", true},
		{server("orders/api", `service: {port: "80"}`), "spec.service.port: expected a whole number", true},
		{server("orders/api", `service: {name: 1}`), "spec.service.name: expected text", true},
		{strings.Replace(mount("orders/api", ""), "ToolServer", "Toolserver", 1), `kind: expected ToolGateway or ToolServer, found "Toolserver"`, true},
		{"kind: List\nitems: [{apiVersion: " + APIVersion + ", kind: ToolServer, metadata: {name: a}}]", "ToolServer default/a: spec.gateway: left out", false},
		{mount("orders/api", "") + mount("orders/api", ""), "is also in", true},
		{mount("orders/a_b", ""), "expected a name", true},
		{"a: [", "not valid YAML", true},
	} {
		dir := t.TempDir()
		for name, text := range map[string]string{"platform.yaml": platform, "team.yml": row.text, "README.md": "["} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		a, problems := Open(t.Context(), dir)
		if said := fmt.Sprint(problems.All()); (a == nil) != row.fails || !strings.Contains(said, row.want) {
			t.Errorf("%s\ngave %s, want %q", row.text, said, row.want)
		}
	}
}

func TestDetect(t *testing.T) {
	t.Parallel()
	const line = "apiVersion: " + APIVersion
	for text, want := range map[string]bool{
		platform: true, "\ufeff" + strings.ReplaceAll(platform, "\n", "\r\n"): true, platform + "---\na: [": true,
		"---\n---\n'apiVersion' : " + APIVersion:                            true,
		`{"kind": "List", "items": [{"apiVersion": "` + APIVersion + `"}]}`: true,

		"# " + line + "\ntools: []":                           false,
		"instructions: |\n  " + line + "\n  kind: ToolServer": false,
		"tools: [{name: apply, static: {" + line + "}}]":      false,
	} {
		if got := Detect(configtest.Write(t, text)); got != want {
			t.Errorf("%.200q: got %t", text, got)
		}
	}
}

// FuzzMount checks that no mount disturbs the gateway or another server, or is served another's secret.
func FuzzMount(f *testing.F) {
	f.Add(`tools: [{name: t, static: "${secret:api/key}"}]`)
	f.Add(`instructions: "${file:billing_api_Secret_key_value}"`)
	f.Add(ownHost + `upstream: {url: "https://orders.example.com"}`)
	f.Fuzz(func(t *testing.T, keys string) {
		m, problems := parse(platform + mount("billing/api", billing) + mount("orders/api", keys))
		if problems.Failed() || strings.ContainsAny(keys, "\r\n") {
			return
		}
		a := Assemble(t.Context(), m.gateways[0], m.servers, m.read, nil)
		if a.Files == nil || a.Servers["billing/api"].Served == nil {
			t.Fatalf("the gateway has %v, and billing %v", a.Faults, a.Servers["billing/api"])
		}
		with, _ := a.Files.Parse()
		a.Files["billing_api_Secret_key_value"] = []byte("another")
		without, _ := a.Files.Parse()
		if config.Fingerprint(with.Root.Mounts[1:]) != config.Fingerprint(without.Root.Mounts[1:]) {
			t.Error("orders depends on billing's secret")
		}
	})
}
