package config_test

import (
	"fmt"
	"strings"
	"testing"
)

// Each mistake gives one problem, and sets off no other.
func TestOneProblemForEachMistake(t *testing.T) {
	t.Parallel()
	const egress = "\negress: {hosts: a.example}"
	tool := func(keys string) string { return "tools: {name: a, " + keys + "}" }
	for _, c := range [][2]string{
		{"", "1:1: the file is empty"},
		{"# nothing\n", "1:1: the file is empty"},
		{"- a", "1:1: expected a mapping, found a list"},
		{"name: a\n---\nname: b", "2:1: a second YAML document"},
		{"name: a\nname: b", `2:1: duplicate key "name"; it is first set on line 1`},
		{"name: a\n\tversion: 1", "2:1: not valid YAML"},
		{"name: a\nversion: \xff", "2:10: not valid YAML"},
		{"name: a\n\tversion: 1", "not tabs"},
		{"```yaml\nname: a\n```", "remove the Markdown fence"},
		{"name:\u00a0a\n\nversion: 1", "line 1 has a no-break space"},
		{"name: *gone", "1:7: not valid YAML"},
		{"name: !include x", "1:7: the YAML tag !include"},
		{"x-a: &a [*a]", "1:10: the alias *a is inside its own anchor"},
		{"x-a: &a {<<: *a}", "inside its own anchor"},
		{"<<: text", "<< merges mappings"},
		{tool("static: {a: ${args.a}}"), "needs quotes"},
		{tool("static: {{a}}"), "expected text as a key"},
		{tool("static: .inf"), "JSON has no number .inf"},
		{"tols: []", `1:1: unknown key "tols"; did you mean "tools"?`},
		{tool("static: 1, x-note: 1"), `unknown key "x-note"; expected name, title`},
		{"tools: {nme: a, static: 1}", `did you mean "name"?`},
		{tool("statc: 1"), `did you mean "static"?`},
		{tool("http: /x"), `http: expected a mapping, found "/x"`},
		{"tools: {static: 1}", `1:8: missing the required key "name"`},
		{"tools: {name: a b, static: 1}", "1:15: name: expected 1 to 128"},
		{"version: [1]", "version: expected text, found a list"},
		{"status: aproved", `expected approved, draft or deprecated, found "aproved"; did you mean "approved"?`},
		{"ttl: 30", "ttl: expected a duration"},
		{"ttl: -1s", "ttl: expected a duration"},
		{"ttl: 9999999d", "ttl: expected a duration"},
		{"endpoint: {limits: {request: 4MB}}", "request: expected a size"},
		{"endpoint: {limits: {calls: 0}}", "calls: expected at least 1"},
		{"endpoint: {page_size: 1.5}", "expected a whole number"},
		{tool("static: 1, task: yes"), "task: expected true or false"},
		{"tools: {name: a}", "a tool needs one of static, "},
		{tool("static: 1, http: {url: /}") + egress, "http cannot be used with static"},
		{tool("steps: []"), "at least one step"},
		{tool("steps: {name: s}"), "a step needs one of "},
		{tool("steps: {name: s, concurrency: 2, tool: {name: b}}"), "concurrency has no effect without for_each"},
		{tool("static: 1, parallel: true"), "parallel has no effect without steps"},
		{tool("static: 1, timeout: 6m"), "expected at most 5m"},
		{tool("static: 1, task: true, timeout: 2h"), "expected at most 1h"},
		{tool("static: 1, response: {js: a, lua: b}"), "lua cannot be used with js"},
		{tool("static: 1, annotations: {readonlyHint: true}"), `did you mean "readOnlyHint"?`},
		{tool("static: 1, annotations: {readOnlyHint: 1}"), "expected true or false"},
		{tool("static: 1, scope: a"), "a scope needs endpoint.auth"},
		{tool("http: {url: /}"), `server "test" makes requests, so it needs its own egress`},
		{tool("static: 1, input_schema: {registry: 'https://r', subject: s}"), "needs its own egress"},
		{"mounts: {prefix: p, upstream: {url: 'https://a.example'}}" + egress, `server "p" makes requests`},
		{"egress: {hosts: 'https://a.example'}", "no scheme"},
		{"egress: {hosts: 'a.example:0'}", "a port from 1 to 65535"},
		{"egress: {hosts: 'a*.example'}", "expected host, host:port"},
		{"egress: {hosts: '*'}", `warning: "*" lets this server reach any host`},
		{"egress: {hosts: '10.0.0.1'}", "warning: 10.0.0.1 is a private address"},
		{"egress: {hosts: a, connect_to: {'b:443': 'c:1'}}", "which hosts does not list"},
		{"egress: {hosts: a, connect_to: {'a:443': c}}", "expected host:port"},
		{"egress: {hosts: " + strings.Repeat("a", 255) + "}", "at most 253 characters"},
		{"egress: {hosts: a, tls: {ca: test.yaml}}", "holds no PEM certificate"},
		{"egress: {hosts: a, tls: {cert: test.yaml}}", "cert has no effect without key"},
		{"endpoint: {tls: {cert: test.yaml, key: test.yaml}}", "not a PEM certificate and its key"},
		{"credentials: {headers: {a: b}}\nmounts: {prefix: p}", "mounts do not inherit it"},
		{"credentials: {headers: {a: b}}\nupstream: {command: x}", "its upstream does not use it"},
		{"mounts: {file: gone.yaml}", "1:16: cannot read gone.yaml"},
		{"mounts: {file: test.yaml}", "mounts form a cycle"},
		{"mounts: {prefix: a.b}", "prefix: expected 1 to 64"},
		{"mounts: {separator: __}", "separator has no effect without prefix"},
		{"mounts: {only: a, except: b}", "except cannot be used with only"},
		{"mounts: {endpoint: {}}", "endpoint has no effect in a mount"},
		{"mounts: [{prefix: a}, {name: a}]", `is also called "a"`},
		{"filters: {quota: {}, max: 1}", `indent "max" under "quota"`},
		{"resources: {name: a, uri: 'a://b', static: 1, values: {x: y}}", "values has no effect without a {capture}"},
		{"prompts: {name: a, messages: []}", "at least one entry"},
		{"prompts: {name: a, messages: {role: user}}", "needs one of text or content"},
		{"endpoint:\n  auth:\n", "auth needs jwt or tokens"},
		{"endpoint: {auth: {tokens: {token: '${env.EMPTY}', sub: a}}}", "token must not be empty"},
		{"endpoint: {auth: {tokens: [{token: t, sub: a}, {token: t, sub: b}]}}", "the same as the one on line 1"},
		{"endpoint: {auth: {jwt: {issuer: i, audience: a, jwks: {keys: []}}}}", "expected a JWK set"},
		{"scope: a b\nendpoint: {auth: {tokens: {token: t, sub: a}}}", "write several as a list"},
		{"endpoint: {state: {redis: 'redis://r'}}", "redis needs key"},
		{"endpoint: {listen: 8080}", "listen: expected host:port"},
		{"extensions:\n  a: {}\n  \u00a0\u00a0b: {}", `3:3: the key "\u00a0\u00a0b" has a no-break space`},
		{"extensions: {a:\u00a01}", `the key "a:\u00a01" has a no-break space`},
		{"endpoint: {path: mcp}", "a path such as /mcp"},
		{"endpoint: {allowed_origins: 'https://a.example/'}", "with no path"},
		{"endpoint: {search_tool: find}", "no effect without discovery: search"},
		{"version: ${env.GONE}", "1:10: the environment variable GONE is not set"},
		{"version: ${file:gone}", "cannot read ${file:gone}"},
		{"version: ${env.A:b}", "is not valid; expected ${env.NAME}"},
		{"ttl: ${env.TOKEN}", `found "${env.TOKEN}"`},
		{"egress: {hosts: '${env.TOKEN}/'}", `found "${env.TOKEN}/"`},
		{tool("static: 1, input_schema: {$ref: 'https://a.example/s.json'}"), "is remote, and is not fetched"},
		{tool("static: 1, input_schema: {$ref: 'test.yaml#/gone'}"), "has nothing at #/gone"},
	} {
		t.Run(c[1], func(t *testing.T) {
			t.Parallel()
			_, report := load(t, false, c[0])
			expectProblems(t, report, c[1])
		})
	}
}

func TestEveryProblemInOneRun(t *testing.T) {
	t.Parallel()
	const file = "# a comment\nstatus: live\ntools:\n  - name: a\n    htp: {}\nmounts: [{file: sub/b.yaml}, {file: c.json, ttl: 1s}]\n"
	for _, text := range []string{file, "\ufeff" + file, strings.ReplaceAll(file, "\n", "\r\n")} {
		_, report := load(t, false, text, "sub/b.yaml", "\nttl: soon", "c.json", "{\"é\": 1,\n\t\"ttl\": 1}")
		expectProblems(t, report, `c.json:1:2: unknown key "é"`, "c.json:2:9: ttl", "b.yaml:2:6: ttl",
			"test.yaml:2:9: status", "test.yaml:5:5: unknown key", "test.yaml:6:45: ttl has no effect beside file")
	}
}

func TestGrowthIsBounded(t *testing.T) {
	t.Parallel()
	for name, level := range map[string]string{"aliases": "[*a%d, *a%[1]d]", "merges": "{<<: *a%d, k%[1]d: *a%[1]d}"} {
		t.Run(name, func(t *testing.T) {
			text := "x-0: &a0 {k: v}\n"
			for i := range 80 {
				text += fmt.Sprintf("x-%d: &a%[1]d %s\n", i+1, fmt.Sprintf(level, i))
			}
			_, report := load(t, false, text+"extensions: {a: *a80}")
			expectProblems(t, report, "aliases expand to more than")
		})
	}
	t.Run("mounts", func(t *testing.T) {
		files := []string{"40.yaml", "version: 1"}
		for i := range 40 {
			files = append(files, fmt.Sprintf("%d.yaml", i), fmt.Sprintf("mounts: [{file: %d.yaml}, {file: %[1]d.yaml}]", i+1))
		}
		if _, report := load(t, false, "mounts: {file: 0.yaml}", files...); !strings.Contains(report, "more than 2000 mounts") {
			t.Error(report)
		}
	})
}
