package config_test

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/compose/kinds"
	"github.com/attache-mcp/attache/compose/proxy"
	"github.com/attache-mcp/attache/compose/steps/httpstep"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/config/configtest"
)

func TestValues(t *testing.T) {
	t.Parallel()
	tree := mustLoad(t, `
x-base: &base {method: post, timeout: 1s, url: /base}
x-more: &more {timeout: 2s, follow_redirects: "${env.YES}"}
version: 1.0
ttl: 1d12h
egress: {hosts: a.example}
tools:
  name: a
  timeout: ${env.SOON}
  http: {url: /own, <<: [*base, *more], retry: {max_attempts: "${env.THREE}", retry_on: 503}}
endpoint: {limits: {request: 1.5MiB, cel_cost: 1_000}}`)
	tool := tree.Root.Tools[0]
	expect(t, "version", tree.Root.Version.Value, "1.0")
	expect(t, "ttl", tree.Root.TTL.Value, 36*time.Hour)
	expect(t, "timeout", tool.Timeout.Value, 5*time.Second)
	h := config.Find[*httpstep.Settings](tool.Action)
	expect(t, "http", []any{h.URL.Source, h.Method.Value, h.Timeout.Value, h.FollowRedirects.Value, h.Retry.MaxAttempts.Value, config.Values(h.Retry.RetryOn)},
		[]any{"/own", "POST", time.Second, true, 3, []string{"503"}})
	limits := config.DefaultLimits()
	limits.Request, limits.CELCost = 3<<19, 1000
	expect(t, "limits", tree.Endpoint.Limits, limits)
	expect(t, "path", tree.Endpoint.Path.Value, "/mcp")
}

func TestScalarsAsJSON(t *testing.T) {
	t.Parallel()
	for written, want := range map[string]string{
		"9007199254740993": "9007199254740993", "123456789012345678901234567890": "123456789012345678901234567890",
		"1.10": "1.10", "1e999": "1e999", "-0": "-0", "0x1F": "31", "0o17": "15", ".5": "0.5", "-5.": "-5.0", "+1": "1", "1_000": "1000",
		"00123": `"00123"`, "2020-01-02": `"2020-01-02"`, "no": `"no"`, "True": "true", "~": "null", `"1"`: `"1"`, "!!str 1": `"1"`,
		"{b: 1, a: [x], 2: y}": `{"b":1,"a":["x"],"2":"y"}`,
	} {
		expect(t, written, string(mustLoad(t, "tools:\n  name: a\n  static: "+written).Root.Tools[0].Static.JSON()), want)
	}
}

func TestEnvAndFileValues(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ written, text, template string }{
		{"a ${env.TOKEN}", "a s3cret-value", "a s3cret-value"},
		{"${env.DOLLARS}", "a$b${args.x}", "a$$b$${args.x}"},
		{"${env.GONE:-x$y}/${env.EMPTY:-z}/${env.EMPTY}", "x$y/z/", "x$$y/z/"},
		{"${file:key.txt}", "from-file", "from-file"},
		{"$${env.TOKEN}", "${env.TOKEN}", "$${env.TOKEN}"},
		{"$$${env.THREE}", "$3", "$$3"},
		{"pa$$word $$$", "pa$$word $$$", "pa$$word $$$"},
		{`${x == "}${env.THREE}"}${env.THREE}`, `${x == "}3"}3`, `${x == "}${env.THREE}"}3`},
	} {
		tree := mustLoad(t, fmt.Sprintf("tools: {name: a, title: %q, static: %[1]q, response: {js: %[1]q}}", c.written), "key.txt", "\ufeff from-file\r\n")
		tool := tree.Root.Tools[0]
		expect(t, c.written, []string{tool.Title.Value, tool.Static.Text, tool.Response.JS.Source}, []string{c.text, c.template, c.written})
	}
	tree := mustLoad(t, "version: ${env.TOKEN}${file:k}", "k", "from-file")
	expect(t, "hidden", tree.Secrets.Hide(tree.Root.Version.Value), "${env.TOKEN}${file:k}")
}

func TestMissingValuesOnlyWarnOffline(t *testing.T) {
	t.Parallel()
	tree, report := load(t, true, `
ttl: ${env.A}
status: ${env.B}
egress: {hosts: "${env.C}", tls: {ca: "${env.D}"}}
upstream: {url: "${env.E}"}
mounts: {file: "${env.F}"}
endpoint: {auth: {jwt: {issuer: i, audience: a, jwks: "${file:G}"}}}`)
	expectProblems(t, report, strings.Fields(strings.Repeat("warning ", 7))...)
	expect(t, "url", config.Find[*proxy.Settings](tree.Root.Sources).URL.Value, "${env.E}")
	expect(t, "unresolved", []bool{tree.Unresolved("https://$${env.C}/x"), tree.Unresolved("${env.OTHER}")}, []bool{true, false})
	expect(t, "allows", tree.Root.Egress.Allows(&url.URL{Scheme: "https", Host: "any.example"}), true)
}

func TestMounts(t *testing.T) {
	t.Parallel()
	tree := mustLoad(t, `
mounts:
  - {file: sub/my billing.yaml, only: []}
  - {prefix: p, scope: s, upstream: {command: x, tools: false}}
  - {version: 1}
endpoint: {auth: {tokens: {token: t, sub: a}}}`,
		"sub/my billing.yaml", "endpoint: {listen: '${env.GONE}'}\nresources: {name: r, uri: 'r://a', file: r.txt}", "sub/r.txt", "content")
	var names []string
	tree.Root.Walk(func(s *config.Server) { names = append(names, s.Name.Value) })
	expect(t, "names", names, []string{"test", "my-billing", "p", "test-3"})
	file, inline := tree.Root.Mounts[0], tree.Root.Mounts[1]
	expect(t, "file", string(file.Server.Resources[0].File.Data), "content")
	expect(t, "only", file.Only, []config.Selector{})
	expect(t, "scopes", []int{len(inline.Scope), len(inline.Server.Scope)}, []int{1, 0})
	expect(t, "tools off", config.Find[*proxy.Settings](inline.Server.Sources).Tools.Off, true)
	expect(t, "dir", config.Find[*proxy.Settings](inline.Server.Sources).Dir.Value, filepath.Dir(tree.Root.Pos.File))
}

func TestFilesAfterAFailedLoad(t *testing.T) {
	t.Parallel()
	tree, _ := load(t, false, "version: ${file:a}\nmounts: [{file: b.yaml}, {file: c.yaml}]", "b.yaml", "{")
	var names []string
	for _, path := range tree.Files() {
		names = append(names, filepath.Base(path))
	}
	expect(t, "files", names, []string{"a", "b.yaml", "c.yaml", "test.yaml"})
}

func TestSchemaFiles(t *testing.T) {
	t.Parallel()
	files := []string{
		"s/order.json", `{"$id":"x","properties":{"$ref":{"const":{"$ref":"no"}},"a":{"$ref":"#/$defs/a"},"c":{"$ref":"common.yaml#/c"}},"$defs":{"a":{"title":"\ud83d\ude00"}}}`,
		"s/common.yaml", "c: {items: {$ref: '#/c'}, title: '${env.TOKEN}'}\nd: {not: {$ref: '#/c'}}",
	}
	const c = `{"items":{"$ref":"#/$defs/c"},"title":"${env.TOKEN}"}`
	for written, want := range map[string]string{
		"{$ref: s/order.json}":                                     `{"$id":"x","properties":{"$ref":{"const":{"$ref":"no"}},"a":{"$ref":"#/$defs/a"},"c":{"$ref":"#/$defs/c"}},"$defs":{"a":{"title":"😀"},"c":` + c + `}}`,
		"{$ref: 's/common.yaml#/c'}":                               `{"items":{"$ref":"#"},"title":"${env.TOKEN}"}`,
		"{$ref: 's/common.yaml#/d'}":                               `{"not":{"$ref":"#/$defs/c"},"$defs":{"c":` + c + `}}`,
		"{items: {$ref: '#/$defs/x'}}":                             `{"items":{"$ref":"#/$defs/x"}}`,
		"{$defs: {a: {}}, items: {$ref: 's/order.json#/$defs/a'}}": `{"items":{"$ref":"#/$defs/a-2"},"$defs":{"a":{},"a-2":{"title":"😀"}}}`,
	} {
		tree := mustLoad(t, "tools: {name: a, static: 1, input_schema: "+written+"}", files...)
		expect(t, written, string(tree.Root.Tools[0].InputSchema.Document.JSON()), want)
	}
}

func TestJWKS(t *testing.T) {
	t.Parallel()
	const set = `{"keys":[{"kty":"EC"}]}`
	for written, want := range map[string]string{"'https://id.example/k'": "https://id.example/k", "k.json": set, set: set, "'${file:k.json}'": set} {
		jwks := mustLoad(t, "endpoint: {auth: {jwt: {issuer: i, audience: a, jwks: "+written+"}}}", "k.json", set).Endpoint.Auth.JWT[0].JWKS
		expect(t, written, jwks.URL+string(jwks.Keys), want)
	}
}

func TestEgressAllows(t *testing.T) {
	t.Parallel()
	egress := mustLoad(t, `egress: {hosts: [A.example, "b.example:8080", "c.example:*", "*.cdn.example", "[2001:DB8::1]:81"]}`).Root.Egress
	for address, want := range map[string]bool{
		"https://a.EXAMPLE/x": true, "http://a.example": true, "http://a.example:81": false, "https://xa.example": false,
		"http://b.example:8080": true, "http://b.example": false, "http://c.example:9": true,
		"https://x.y.cdn.example": true, "https://cdn.example": false, "https://xcdn.example": false,
		"http://[2001:db8:0::1]:81": true, "https://a.example@z.example": false,
	} {
		target, _ := url.Parse(address)
		expect(t, address, egress.Allows(target), want)
	}
}

func TestRawSharesKeys(t *testing.T) {
	t.Parallel()
	tree, problems := configtest.Try(t, "filters: [{quota: {name: q, max: 3}}, {quota: {nme: q}}]")
	var shared struct {
		Name config.Text `key:"name"`
	}
	var own struct {
		Max int `key:"max,required"`
	}
	expect(t, "decoded", []any{tree.Root.Filters[0].Settings.Decode(&shared, &own), shared.Name.Value, own.Max}, []any{true, "q", 3})
	expect(t, "faulty", tree.Root.Filters[1].Settings.Decode(&shared, &own), false)
	expectProblems(t, configtest.Report(problems), `1:47: missing the required key "max"`, `1:48: unknown key "nme"; did you mean "name"?`)
}

func TestDecodeOtherFiles(t *testing.T) {
	t.Parallel()
	var problems config.Problems
	var cases struct {
		Names map[string][]string `key:"names"`
	}
	config.Decode(config.ReadFile(configtest.Write(t, "names: {a: '${env.HOME}'}\nnamez: 1"), &problems), &problems, &cases)
	expect(t, "names", cases.Names, map[string][]string{"a": {"${env.HOME}"}})
	expectProblems(t, configtest.Report(&problems), "test.yaml:2:1: unknown key")
}

func TestFingerprint(t *testing.T) {
	t.Parallel()
	of := func(text string) string {
		root := mustLoad(t, text).Root
		return config.Fingerprint(root.Egress, root.Filters)
	}
	base := of("egress: {hosts: [a, b]}\nfilters: {quota: {max: 3}}")
	expect(t, "moved", of("\nfilters:\n- quota: {max: 3}\negress:\n  hosts: [a, b]"), base)
	for _, other := range []string{"egress: {hosts: [ab]}\nfilters: {quota: {max: 3}}", "egress: {hosts: [a, b]}\nfilters: {quota: {max: 4}}"} {
		expect(t, other, of(other) == base, false)
	}
}

// generator is a source whose file is a list of tools.
type generator struct {
	Spec config.Text `key:"spec"`
}

func (g *generator) Complete(in *config.Document, server *config.Server) {
	spec := in.Open(g.Spec.Value, in.Root)
	server.Tools = spec.Tools(spec.Root.Content)
}

func TestHooks(t *testing.T) {
	t.Parallel()
	path := configtest.Write(t, "foreign:\n  egress: {hosts: a}\n  generated: {spec: api.yaml}",
		"api.yaml", "- {name: a, title: '${env.TOKEN}', static: '${file:api.yaml}', input_schema: {$ref: gone}}\n- {name: b}")
	tree, problems := config.Load(path, config.Options{
		LookupEnv: environment,
		Translate: func(doc *config.Document) *yaml.Node { return doc.Root.Content[1] },
		Kinds:     config.NewKinds([]config.Kind{config.KindOf[generator](config.InServer, "generated", "")}),
	})
	tool := tree.Root.Tools[0]
	expect(t, "literal text", []string{tool.Title.Value, tool.Static.Text}, []string{"${env.TOKEN}", "${file:api.yaml}"})
	expectProblems(t, configtest.Report(problems), "api.yaml:2:3: a tool needs one of")
}

func manyTools(count int) string {
	var text strings.Builder
	text.WriteString("x-s: &s {type: object, properties: {id: {type: string}}}\negress: {hosts: a}\ntools:\n")
	for i := range count {
		fmt.Fprintf(&text, "- {name: t%d, input_schema: *s, http: {url: 'https://a/${args.id}', headers: {k: '${env.TOKEN}'}}}\n", i)
	}
	return text.String()
}

func TestTenThousandTools(t *testing.T) {
	t.Parallel()
	expect(t, "tools", len(mustLoad(t, manyTools(10_000)).Root.Tools), 10_000)
}

func BenchmarkLoad(b *testing.B) {
	for _, count := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			path := configtest.Write(b, manyTools(count))
			for b.Loop() {
				config.Load(path, config.Options{Kinds: kinds.All, LookupEnv: environment})
			}
		})
	}
}

// Whatever the file, there is a tree, each problem has a file, and none shows a secret.
func FuzzLoad(f *testing.F) {
	f.Add(manyTools(2))
	f.Add("x-a: &a {prefix: p}\nmounts: [{<<: *a, upstream: {command: [x], tools: {only: a}}}]\nfilters: {quota: {}}")
	f.Add("endpoint: {limits: {request: 1KiB}, auth: {jwt: {jwks: {keys: [1]}}, tokens: {token: '${env.TOKEN}'}}}\nttl: 1d")
	f.Add("prompts: {name: p, messages: {text: '$${a}'}}\nresources: {name: r, uri: 'a:{b}', list: {static: 0x1}, output_schema: {$ref: '#/a'}}")
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "file") || strings.Contains(text, "/dev") || strings.Contains(text, "s3cret") {
			return // it would read this machine's files, or spell the secret itself
		}
		path := filepath.Join(dir, "fuzz.yaml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		tree, problems := config.Load(path, config.Options{Kinds: kinds.All, LookupEnv: environment})
		config.Fingerprint(tree.Root, tree.Endpoint)
		for _, problem := range problems.All() {
			if problem.Pos.File == "" || strings.Contains(problem.Message, "s3cret-value") {
				t.Error(problem)
			}
		}
	})
}
