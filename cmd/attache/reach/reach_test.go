package reach_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/internal/config/configtest"
	"github.com/attache-mcp/attache/internal/requests"
)

const declared = "egress: {hosts: [a.example, '*.b.example'], requests: declared}\n"

func tool(http string) string {
	return "defaults: {base_url: 'https://a.example/v1/'}\ntools: [{name: t, http: " + http + "}]\n"
}

func TestDeclared(t *testing.T) {
	t.Setenv("HOOK", "https://a.example/hooks/T0K3N")
	t.Setenv("KEY", "s3cr3t")
	const pages = "{url: /a, repeat: {while: 'true', with: {url: '${response.links.next}'}}}"
	for _, c := range []struct{ file, rules, problem string }{
		{declared + tool("{url: 'orders/${args.id}?q=${args.q}', method: put}"), "PUT a.example/v1/orders/*", ""},
		{declared + tool("{url: '?a=1'}"), "GET a.example/v1/", ""},
		{declared + tool("{url: 'https://a.example'}"), "GET a.example/", ""},
		{declared + tool("{url: '/${args.a}${?args.b}...${+args.c}/*$$'}"), "GET a.example/v1/*...*/%2A$", ""},
		{declared + tool(`{url: '/f/${args.p.split("/")}/raw'}`), "GET a.example/v1/f/**/raw", ""},
		{declared + tool(`{url: '/f/${args.p.split("/")[0]}/${size(args.p.split("/"))}'}`), "GET a.example/v1/f/*/*", ""},
		{declared + tool("{url: '/f/${args.p}'}, input_schema: {properties: {p: {type: array}}}"), "GET a.example/v1/f/**", ""},
		{declared + tool("{url: 'https://${args.tenant}.b.example/me'}"), "GET /me", ""},
		{declared + tool("{url: '${env.HOOK}'}"), "GET a.example/*/*", ""},
		{declared + tool("{url: '/bot${env.KEY}/send'}"), "GET a.example/v1/bot*/send", ""},
		{declared + "filters: [webhook: {http: {url: 'https://a.example/${env.KEY}'}}]", "POST a.example/*", ""},
		{declared + tool("{url: /s3cr3t}") + "mounts: [{prefix: m, instructions: '${env.KEY}'}]", "GET a.example/v1/s3cr3t", ""},
		{declared + tool("{url: /a, repeat: {while: 'true', with: {url: '/b/${response.body.id}', method: POST}}}"), "GET a.example/v1/a POST a.example/v1/b/*", ""},
		{declared + tool("{url: /a}, output_schema: {registry: 'https://r.b.example/', subject: a/b}"), "GET a.example/v1/a GET r.b.example/subjects/a%2Fb/versions/latest", ""},
		{declared + "upstream: {url: 'https://a.example/mcp'}\ncredentials: {client_credentials: {token_url: 'https://id.b.example/token', client_id: a}}",
			"DELETE a.example/mcp GET a.example/mcp POST a.example/mcp POST id.b.example/token", ""},
		{declared + "filters: [webhook: {http: {url: 'https://a.example/judge'}}]", "POST a.example/judge", ""},

		{declared + tool(pages), "GET a.example/v1/a", `warning: the upstream gives the URL of tool "t"'s next page`},
		{declared + tool("{url: '${args.url}'}"), "", `the URL of tool "t" is too open for requests: declared: a placeholder gives its whole path`},
		{declared + tool(`{url: 'https://a.example/${args.p.split("/")}'}`), "", "a placeholder gives its whole path"},
		{declared + "defaults: {base_url: '${principal.claims.api}'}\ntools: [{name: t, http: {url: /a}}]", "", "its whole base_url"},
		{"egress: {hosts: [a.example], requests: [declared, GET /b/**]}\n" + tool("{url: '${args.url}'}"), "GET /b/**", ""},
		{declared + tool("{url: /a, headers: {X-HTTP-Method-Override: PUT}}"), "GET a.example/v1/a", "refuses every request that has the header"},
		{"egress: {hosts: [a.example], requests: declare}", "", `did you mean "declared"?`},
		{"egress: {hosts: [a.example], requests: []}", "", "every request is refused"},
		{"egress: {hosts: [a.example], requests: [GET c.example/]}", "GET c.example/", "is not in egress.hosts"},
	} {
		tree, problems := gateway.Parse(configtest.Write(t, c.file), true)
		rules, report := strings.Trim(fmt.Sprint(requests.Rules(tree.Root.Egress)), "[]"), configtest.Report(problems)
		if rules != c.rules || !strings.Contains(report, c.problem) || c.problem == "" && report != "" {
			t.Errorf("%s\ngot %q and %q\nwant %q and %q", c.file, rules, report, c.rules, c.problem)
		}
	}
}

func TestPrintingNeedsTheValuesInAPathButNotInAQuery(t *testing.T) {
	for url, want := range map[string]bool{"/${env.NOT_SET}/a": true, "/a?key=${env.NOT_SET}": false} {
		tree, problems := gateway.Parse(configtest.Write(t, declared+tool("{url: '"+url+"'}")), true)
		envoy.CheckPrintable(tree, problems)
		if problems.Failed() != want {
			t.Errorf("%s: %s", url, configtest.Report(problems))
		}
	}
}
