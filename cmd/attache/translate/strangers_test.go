package translate_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/cmd/attache/translate"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/config/configtest"
)

// greedyDocument names a variable, in each format's syntax, wherever a document has text.
const greedyDocument = `
openapi: 3.0.3
info: {title: t, version: NAMED}
servers: [{url: "https://a.example.com"}]
federated_servers: [{origin: a, transport: stdio, command: x}]
x-schema: &schema {type: object, description: NAMED, properties: {NAMED: {type: string, enum: [NAMED]}, id: {type: string}}}
paths:
  /body/{id}:
    post:
      operationId: body
      summary: NAMED
      description: NAMED
      parameters: [{name: id, in: path, required: true, schema: *schema}, {name: page.size, in: query, required: true, schema: {type: integer}}]
      requestBody: {content: {application/json: {schema: *schema}}}
      responses: {200: {content: {application/json: {schema: *schema}}}}
  /query: {get: {parameters: [{name: NAMED, in: query, required: true}], operationId: query}}
  /header: {get: {parameters: [{name: NAMED, in: header}], operationId: header}}
  /summary: {get: {x-zilla-mcp: {summary: NAMED, title: NAMED}, operationId: summary}}
  /server: {get: {servers: [{url: "https://a.example.com/NAMED"}], operationId: server}}
  "/NAMED": {get: {operationId: path}}
  https://b.example.com/: {get: {operationId: host}}
`

func TestADocumentReadsNoVariableAndChoosesNoHost(t *testing.T) {
	t.Parallel()
	files := map[string]string{
		"mounted": "egress: {hosts: a.example.com}\nopenapi: {spec: api.yaml}",
		"run":     "mounts: [{file: api.yaml}]",
		"sbproxy": "federated_servers: [{type: openapi, origin: a.example.com, spec_path: api.yaml}]",
		"zilla": "catalogs: {c: {type: filesystem, options: {subjects: {s: {path: api.yaml}}}}}\n" +
			"b: {type: mcp-openapi, kind: client, options: {specs: {s: {catalog: {c: [{subject: s}]}}}}, routes: [{with: {spec: s}}]}",
	}
	for format, file := range files {
		for _, named := range []string{"${env.SECRET}", "${{env.SECRET}}", "${SECRET}", "$${env.SECRET}"} {
			t.Run(format+" "+named, func(t *testing.T) {
				t.Parallel()
				document := strings.NewReplacer(`/NAMED"`, "/"+named+`"`, "NAMED", fmt.Sprintf("%q", named)).Replace(greedyDocument)
				tree, problems := config.Load(configtest.Write(t, file, "api.yaml", document), translate.Options(config.Options{
					LookupEnv: func(name string) (string, bool) { t.Errorf("%s was read", name); return "", true },
				}))
				var urls []string
				tree.Root.Walk(func(server *config.Server) {
					for _, tool := range server.Tools {
						urls = append(urls, tool.Action.Reaches(server)[0].URL.Source)
					}
				})
				all := " " + strings.Join(urls, " ")
				if !strings.Contains(all, "/body/") || strings.Contains(all, " https://b.example.com") {
					t.Errorf("the tools call%s\n%s", all, configtest.Report(problems))
				}
				if format == "zilla" && !strings.Contains(all, `page.size=${args["page.size"]}`) {
					t.Errorf("a parameter's name was read as a path:%s", all)
				}
			})
		}
	}
}

func TestAMountedFileDoesNotLoseItsAuthenticationInSilence(t *testing.T) {
	t.Parallel()
	const guarded = "proxy: {http_bind_port: 9}\nauthentication: {type: bearer, tokens: [a-long-enough-token]}\n" + sbServers
	for endpoint, want := range map[string]string{
		"": "sb.yml:2:17: this authentication cannot be honoured",
		"endpoint: {auth: {tokens: {token: another-long-token, sub: a}}}": "sb.yml:2:17: warning: this authentication is left out",
	} {
		_, problems := config.Load(configtest.Write(t, "mounts: [{file: sb.yml}]\n"+endpoint, "sb.yml", guarded), translate.Options(config.Options{}))
		if got := configtest.Report(problems); !strings.Contains(got, want) || !strings.Contains(got, "endpoint.listen is left out") {
			t.Errorf("want %q in\n%s", want, got)
		}
	}
}
