package openapi_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/cmd/attache/translate"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/config/configtest"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const head = "openapi: 3.0.3\nservers: [{url: 'https://{host}/v1', variables: {host: {default: api.example}}}]\n"

// mount loads and compiles a document, with further keys in its openapi block.
func mount(t *testing.T, keys, document string, beside ...string) ([]*config.Tool, string) {
	t.Helper()
	path := configtest.Write(t, "egress: {hosts: api.example}\nopenapi: {spec: api/api.yaml, "+keys+"}", append(beside, "api/api.yaml", document)...)
	tree, problems := gateway.Check(t.Context(), path)
	return tree.Root.Tools, configtest.Report(problems)
}

func names(tools []*config.Tool) []string {
	var all []string
	for _, tool := range tools {
		all = append(all, tool.Name.Value)
	}
	return all
}

const components = `
components:
  schemas:
    Id: {type: string, description: An id.}
    Node: {type: object, properties: {next: {$ref: '#/components/schemas/Node'}}}
    Pet: {properties: {kind: {type: string}}, oneOf: [{$ref: '#/components/schemas/Cat'}]}
    Cat: {allOf: [{$ref: '#/components/schemas/Pet'}, {properties: {lives: {type: integer}}}]}
    Loop: {$ref: '#/components/schemas/Loop'}
    Self: {allOf: [{$ref: '#/components/schemas/Self'}]}
`

func TestInputSchemas(t *testing.T) {
	t.Parallel()
	const node = `{"type":"object","properties":{"next":{"$ref":"#/$defs/Node"}}}`
	for _, c := range []struct{ written, want, defs, warning string }{
		{written: "{type: string, enum: [a], nullable: true, example: a, x-y: 1}", want: `{"type":["string","null"],"enum":["a",null]}`},
		{written: "{type: [string, 'null'], const: a}", want: `{"type":["string","null"],"const":"a"}`},
		{written: "{type: integer, minimum: 0, exclusiveMinimum: true, maximum: 9223372036854775807}", want: `{"type":"integer","exclusiveMinimum":0,"maximum":9223372036854775807}`},
		{written: "{type: string, maxLength: 20.0}", want: `{"type":"string","maxLength":20.0}`},
		{written: "{type: string, enum: [a], x-ms-enum: {modelAsString: true}}", want: `{"type":"string","anyOf":[{"type":"string","enum":["a"]},{"type":"string"}]}`},
		{written: "{discriminator: {propertyName: k}, additionalProperties: false}", want: `{}`},
		{written: "{type: array}", want: `{"type":"array","items":{}}`},
		{written: "true", want: `{}`},
		{written: "{type: integer, default: 30}", want: `{"type":"integer","description":"(default: 30)"}`},
		{written: "{$ref: '#/components/schemas/Id', description: Mine.}", want: `{"type":"string","description":"Mine."}`},
		{written: "{$ref: '#/components/schemas/Id', type: object}", want: `{"type":"string","description":"An id."}`},
		{written: "{allOf: [{type: string}], nullable: true}", want: `{"anyOf":[{"allOf":[{"type":"string"}]},{"type":"null"}]}`},
		{written: "{required: [id, z], properties: {z: {}, id: {readOnly: true}, a: {}}}", want: `{"required":["z"],"properties":{"z":{},"a":{}}}`},
		{written: "{$ref: '#/components/schemas/Node'}", want: node, defs: `{"Node":` + node + `}`},
		{written: "{$ref: '#/components/schemas/Pet'}", want: `{"properties":{"kind":{"type":"string"}}}`},
		{written: "{$ref: 'more/a.yaml#/A'}", want: `{"type":"boolean"}`},
		{written: "{type: string, pattern: '(?!a)'}", want: `{"type":"string"}`, warning: "pattern is left out"},
		{written: "{type: text, minLength: -1}", want: `{}`, warning: "type is left out"},
	} {
		t.Run(c.written, func(t *testing.T) {
			t.Parallel()
			tools, report := mount(t, "", head+"paths: {/a: {post: {requestBody: {content: {application/json: {schema: {properties: {v: "+c.written+"}}}}}}}}"+components,
				"api/more/a.yaml", "A: {$ref: '../b.json'}", "api/b.json", `{"type":"boolean"}`)
			if len(tools) != 1 || !strings.Contains(report, c.warning) || c.warning == "" && report != "" {
				t.Fatal(report)
			}
			schema := tools[0].InputSchema.Document.JSON()
			if string(rawjson.Get(schema, "properties", "v")) != c.want || string(rawjson.Get(schema, "$defs")) != c.defs {
				t.Errorf("got %s\nwant %s and %s", schema, c.want, c.defs)
			}
		})
	}
}

func TestABodyIsSpreadOnlyIfItsPropertiesSayItAll(t *testing.T) {
	t.Parallel()
	for schema, want := range map[string]string{
		"{required: [id], allOf: [{properties: {a: {}, id: {readOnly: true}}}, {properties: {b: {}}}]}": "a b",
		"{required: [b], properties: {a: {}}}":                                                          "body",
		"{properties: {a: {}}, additionalProperties: true}":                                             "body",
		"{oneOf: [{properties: {a: {}}}]}":                                                              "body",
	} {
		tools, report := mount(t, "", head+"paths: {/a: {post: {requestBody: {content: {application/json: {schema: "+schema+"}}}}}}")
		var arguments []string
		for name := range rawjson.Members(rawjson.Get(tools[0].InputSchema.Document.JSON(), "properties")) {
			arguments = append(arguments, name)
		}
		if strings.Join(arguments, " ") != want || report != "" {
			t.Errorf("%s: got %v, want %s\n%s", schema, arguments, want, report)
		}
	}
}

func TestOutputSchemas(t *testing.T) {
	t.Parallel()
	body := func(schema string) string { return "{content: {application/json: {schema: " + schema + "}}}" }
	object := body("{type: object, required: [a], properties: {a: {type: string, enum: [x], format: uri}, p: {writeOnly: true}}}")
	for _, c := range [][2]string{
		{"200: " + object + ", 201: " + object + ", 404: {}", `{"type":"object","properties":{"a":{"type":"string"}}}`},
		{"200: " + object + ", 204: {}", ""},
		{"200: " + body("{type: string}"), ""},
		{"200: " + body("{allOf: [{type: object, properties: {a: {}}}]}"), `{"allOf":[{"type":"object","properties":{"a":{}}}],"type":"object"}`},
		{"200: " + body("{properties: {a: {}}}"), `{"properties":{"a":{}},"type":"object"}`},
		{"200: " + body("{type: object, properties: {a: {}}, additionalProperties: true}"), `{"type":"object"}`},
	} {
		tools, report := mount(t, "output_schemas: true", head+"paths: {/a: {get: {responses: {"+c[0]+"}}}}")
		got := ""
		if schema := tools[0].OutputSchema; schema != nil {
			got = string(schema.Document.JSON())
		}
		if got != c[1] || report != "" {
			t.Errorf("%s: got %s, want %s\n%s", c[0], got, c[1], report)
		}
	}
	for keys, form := range map[string]string{"": "structured", "output_schemas: false": ""} {
		if tools, _ := mount(t, keys, head+"paths: {/a: {get: {responses: {200: "+object+"}}}}"); tools[0].OutputSchema != nil || tools[0].Result.Value != form {
			t.Errorf("with %q: %+v", keys, tools[0])
		}
	}
}

func TestNamesAndSelection(t *testing.T) {
	t.Parallel()
	paths := []string{
		"/a: {get: {operationId: repos/get.one, tags: [repos]}}", "'/b/{id}': {delete: {}}",
		"/c: {get: {operationId: same, tags: [c]}}", "/d: {get: {operationId: same}}", "/e: {get: {operationId: " + strings.Repeat("x", 70) + "}}",
	}
	document := head + "paths: {" + strings.Join(paths, ", ") + "}"
	tools, _ := mount(t, "", document)
	all := names(tools)
	if len(all) != 5 || all[0] != "repos_get_one" || all[1] != "delete_b_id" || all[2] == all[3] || len(all[4]) != 64 {
		t.Fatal(all)
	}
	if hints := string(tools[0].Annotations.JSON()) + string(tools[1].Annotations.JSON()); hints != `{"readOnlyHint":true}{"destructiveHint":true,"idempotentHint":true}` {
		t.Error(hints)
	}
	slices.Reverse(paths)
	tools, _ = mount(t, "", head+"paths: {"+strings.Join(paths, ", ")+"}")
	slices.Reverse(tools)
	if !slices.Equal(names(tools), all) {
		t.Errorf("reordering gave %v, want %v", names(tools), all)
	}
	for keys, want := range map[string][]string{
		"tags: c": all[2:3], "operations: 'repos/*'": all[:1], "tags: repos, operations: 'delete_*'": all[:2],
		"methods: [delete, HEAD]": all[1:2], "except: ['repos/*', 'delete_*']": all[2:], "tags: [repos, c], methods: GET, except: same": all[:1],
	} {
		if tools, report := mount(t, keys, document); !slices.Equal(names(tools), want) || report != "" {
			t.Errorf("%s: got %v, want %v\n%s", keys, names(tools), want, report)
		}
	}
}

func TestABadOperationIsSkipped(t *testing.T) {
	t.Parallel()
	body := func(ref string) string {
		return "requestBody: {content: {application/json: {schema: {$ref: '" + ref + "'}}}}"
	}
	for operation, reason := range map[string]string{
		body("https://schemas.example/a.json"):          "is refused: nothing is fetched",
		body("../test.yaml"):                            "leaves the document's folder",
		body("gone.yaml"):                               "cannot be read",
		body("#/gone"):                                  "leads nowhere",
		body("#/components/schemas/Loop"):               "leads back to itself",
		body("#/components/schemas/Self"):               "itself",
		"requestBody: {content: {multipart/mixed: {}}}": `its body is "multipart/mixed"`,
		"$ref: gone.yaml":                               "cannot be read",
		"$ref: '#/components/schemas/Id'":               "no operation",
		"requestBody: {content: {multipart/form-data: {schema: {type: string}}}}": "is not an object",
		"parameters: [{name: a, in: nowhere}]":                                    "is not valid",
		"parameters: [{name: a, in: header, style: matrix}]":                      "is not valid",
		"parameters: [{name: 'a b', in: header}]":                                 "cannot be the name of a header",
		"servers: [{url: 'https://elsewhere.example'}]":                           "elsewhere.example, is not in egress.hosts",
	} {
		tools, report := mount(t, "", head+"paths:\n  /good: {get: {}}\n  /bad: {post: {"+operation+"}}"+components)
		if len(tools) != 1 || !strings.HasPrefix(report, "api.yaml:5:10: warning: POST /bad is skipped: ") || !strings.Contains(report, reason) {
			t.Errorf("%s: %v\n%s", operation, names(tools), report)
		}
	}
}

func TestAllowReservedOnAnExplodedListGetsAWarning(t *testing.T) {
	t.Parallel()
	tools, report := mount(t, "", head+"paths: {/a: {get: {parameters: [{name: q, in: query, allowReserved: true, schema: {type: array}}]}}}")
	if len(tools) != 1 || !strings.Contains(report, `allowReserved is left out of "q"`) {
		t.Error(report)
	}
}

func TestErrors(t *testing.T) {
	t.Parallel()
	const paths = "paths: {/a: {get: {tags: [pets]}}}"
	for _, c := range [][3]string{
		{"tags: pet", head + paths, `test.yaml:2:37: no operation has the tag "pet"; did you mean "pets"?`},
		{"", "openapi: 3.1.0\nservers: [{url: /v1}]\n" + paths, "test.yaml:2:10: openapi needs base_url"},
		{"", "swagger: '2.0'\nhost: other.example\n" + paths, "other.example, is not in egress.hosts"},
		{"base_url: 'https://other.example'", head + paths, "test.yaml:2:41: base_url: its host is not in egress.hosts"},
		{"except: nothing", head + paths, `no operation matches "nothing"`},
		{"methods: GETT", head + paths, `no operation has the method "GETT"; did you mean "GET"?`},
		{"spec_headers: {a: b}", head + paths, "spec_headers has no effect"},
		{"", "swagger: '2.0'\nbasePath: /v1\nschemes: [http]\n" + paths, "openapi needs base_url"},
		{"", "openapi: 4.0.0", "api.yaml:1:1: OpenAPI 4.0.0 is not supported"},
		{"", "name: x", "expected an OpenAPI document"},
		{"", head, "no operation to serve"},
	} {
		if _, report := mount(t, c[0], c[1]); !strings.Contains(report, c[2]) || strings.Contains(report, "\n") {
			t.Errorf("got %s\nwant %s", report, c[2])
		}
	}
}

func TestSharedSchemasDoNotMultiply(t *testing.T) {
	t.Parallel()
	var document strings.Builder
	document.WriteString(head + "paths: {/a: {get: {parameters: [{name: v, in: query, schema: {$ref: '#/s/0'}}]}}}\ns:\n  60: {type: string}\n")
	for i := range 60 {
		fmt.Fprintf(&document, "  %d: {properties: {a: {$ref: '#/s/%d'}, b: {$ref: '#/s/%[2]d'}}}\n", i, i+1)
	}
	tools, report := mount(t, "", document.String())
	if size := len(tools[0].InputSchema.Document.JSON()); size > 50_000 || report != "" {
		t.Errorf("%d bytes\n%s", size, report)
	}
}

func TestImportedCredentials(t *testing.T) {
	t.Parallel()
	for scheme, want := range map[string]string{
		"{type: http, scheme: Bearer}":            "Bearer ${env.OPENAPI_MY_KEY}",
		"{type: oauth2}":                          "Bearer ${env.OPENAPI_MY_KEY}",
		"{type: http, scheme: basic}":             "${env.OPENAPI_MY_KEY_PASSWORD}",
		"{type: apiKey, in: header, name: X-Key}": "{x-key: '${env.OPENAPI_MY_KEY}'",
		"{type: apiKey, in: query, name: key}":    "query: {key: '${env.OPENAPI_MY_KEY}'",
		"{type: mutualTLS}":                       `the security scheme "my-key" cannot be honoured`,
	} {
		text, problems := translate.Import(configtest.Write(t, head+"security: [{my-key: []}]\npaths: {/a: {get: {}}}\ncomponents: {securitySchemes: {my-key: "+scheme+"}}"), "")
		if got := string(text) + configtest.Report(problems); !strings.Contains(got, want) {
			t.Errorf("%s: want %s in\n%s", scheme, want, got)
		}
	}
}
