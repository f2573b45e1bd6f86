package integration

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/attache-mcp/attache/integration/harness"
)

const openapiDocument = `
openapi: 3.1.0
servers: [{url: "BACKEND/v1"}]
x-list: &list {type: array, items: {type: integer}}
x-object: &object {type: object}
paths:
  /path/{a}/{b}/{c}/{d}/{e}:
    get:
      operationId: path
      parameters:
        - {name: a, in: path, schema: {type: string}}
        - {name: b, in: path, schema: *list}
        - {name: c, in: path, style: label, explode: true, schema: *list}
        - {name: d, in: path, style: matrix, schema: {type: integer}}
        - {name: e, in: path, explode: true, schema: *object}
  /query:
    get:
      operationId: query
      parameters:
        - {name: each, in: query, schema: *list}
        - {name: csv, in: query, explode: false, schema: *list}
        - {name: pipe, in: query, style: pipeDelimited, schema: *list}
        - {name: space, in: query, style: spaceDelimited, schema: *list}
        - {name: deep, in: query, style: deepObject, schema: *object}
        - {name: json, in: query, content: {application/json: {schema: *object}}}
        - {name: $top, in: query, schema: {type: integer, default: 30}}
        - {name: X-Ids, in: header, schema: *list}
        - {name: session, in: cookie, schema: {type: string}}
  /delimiters/{a}/{b}#tag:
    get:
      operationId: delimiters
      parameters:
        - {name: a, in: path, schema: {type: array}}
        - {name: b, in: path, style: matrix, explode: true, schema: {type: array}}
        - {name: c, in: query, explode: false, schema: {type: [array, "null"]}}
        - {name: d, in: query, explode: false, schema: *object}
        - {name: next, in: query, allowReserved: true, schema: {type: string}}
  /pdf:
    put: {operationId: pdf, requestBody: {content: {application/pdf: {}}}}
  /image:
    put: {operationId: image, requestBody: {required: true, content: {image/*: {}}}}
  /spread:
    get:
      operationId: spread
      parameters:
        - {name: page-ids, in: query, explode: false, schema: *list}
        - {name: where, in: query, schema: *object}
  /items/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: integer}}]
    patch:
      operationId: patch
      requestBody:
        required: true
        content:
          application/merge-patch+json:
            schema: {required: [id], properties: {id: {type: integer}, note: {type: [string, "null"]}, open: {type: boolean, default: true}}}
  /optional:
    post: {operationId: optional, requestBody: {content: {application/json: {schema: {properties: {a: {type: string}}}}}}}
  /list:
    put: {operationId: list, requestBody: {content: {application/json: {schema: *list}}}}
  /text:
    post: {operationId: text, requestBody: {content: {text/plain: {}}}}
  /form:
    post:
      operationId: form
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema: {properties: {name: {type: string}, ids: *list}}
            encoding: {ids: {explode: false}}
  /upload:
    post:
      operationId: upload
      requestBody: {content: {multipart/form-data: {schema: {properties: {file: {type: string, format: binary}}}}}}
  /nested:
    patch:
      operationId: nested
      requestBody: {content: {application/json: {schema: {properties: {options: {properties: {open: {default: true}}}}}}}}
  /$text:
    get:
      operationId: dollars
      description: ${env.HOME} ${file:api.yaml} $${args.a}
      parameters: [{name: "${env.HOME}", in: query, schema: {enum: ["${env.HOME}"]}}]
      responses: {200: {content: {application/json: {schema: {type: object, properties: {id: {type: integer}}}}}}}
`

const openapiSwagger = `{
  "swagger": "2.0", "host": "HOST", "basePath": "/v2", "schemes": ["http"],
  "definitions": {"Pet": {"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}, "parent": {"$ref": "#/definitions/Pet"}}}},
  "paths": {"/pets": {
    "get": {"parameters": [
      {"name": "tags", "in": "query", "type": "array", "items": {"type": "string"}},
      {"name": "ids", "in": "query", "type": "array", "items": {"type": "integer"}, "collectionFormat": "multi"}]},
    "post": {"parameters": [{"name": "pet", "in": "body", "required": true, "schema": {"$ref": "#/definitions/Pet"}}]},
    "put": {"parameters": [{"name": "name", "in": "formData", "type": "string"}]},
    "patch": {"parameters": [{"name": "photo", "in": "formData", "type": "file"}]}
  }}
}`

// Each document is served twice, mounted and imported, and both must send the same requests.
func TestOpenAPIRequests(t *testing.T) {
	t.Parallel()
	backend := harness.NewBackend(t, harness.JSON(`{"id":9007199254740993,"extra":1}`))
	at := strings.NewReplacer("BACKEND", backend.URL, "HOST", backend.Host)
	files := harness.Files{"api.yaml": at.Replace(openapiDocument), "swagger.json": at.Replace(openapiSwagger)}
	dir, mounts := files.Write(t), "mounts:\n"
	for prefix, name := range map[string]string{"v3": "api.yaml", "v2": "swagger.json"} {
		imported := harness.Attache(t, dir, "import", name)
		if imported.Status != 0 || imported.Stderr != "" {
			t.Fatalf("import %s: %s", name, imported.Stderr)
		}
		files[prefix+".yaml"] = imported.Stdout
		mounts += fmt.Sprintf("- {prefix: imported_%s, file: %[1]s.yaml}\n", prefix) +
			fmt.Sprintf("- {prefix: mounted_%s, openapi: {spec: %s}, egress: {hosts: %q, allow_private: true}}\n", prefix, name, backend.Host)
	}
	files[harness.ToolFile] = mounts + fmt.Sprintf("- {prefix: pinned, openapi: {spec: api.yaml, operations: spread}, defaults: {query: {tenant: ours}}, egress: {hosts: %q, allow_private: true}}\n", backend.Host)
	gateway := harness.Setup{Files: files}.Run(t)

	for _, c := range []struct {
		tool, args, request string
		has                 []string
	}{
		{"v3_path", `{"a":"x/y?","b":[1,2],"c":[3,4],"d":5,"e":{"k":"v"}}`, "GET /v1/path/x%2Fy%3F/1,2/.3.4/;d=5/k=v", nil},
		{
			"v3_delimiters", `{"a":["x,y","%2C"],"b":["p;q",2],"c":["x,y","z&"],"d":{"k,":1},"next":"/a/b?c=d&e#f"}`,
			"GET /v1/delimiters/x%2Cy,%252C/;b=p%3Bq;b=2?c=x%2Cy,z%26&d=k%2C,1&next=/a/b?c%3Dd%26e%23f", nil,
		},
		{"v3_delimiters", `{"a":[1],"b":[2],"c":null}`, "GET /v1/delimiters/1/;b=2", nil},
		{"v3_pdf", `{"body":"AP8="}`, "PUT /v1/pdf", []string{"<\x00\xff>", "application/pdf"}},
		{"v3_image", `{"body":"AP8","content_type":"image/png"}`, "PUT /v1/image", []string{"<\x00\xff>", "image/png"}},
		{"v3_query", `{}`, "GET /v1/query", nil},
		{
			"v3_query", `{"each":[1,2],"csv":[9007199254740993,2],"pipe":[1,2],"space":[1,2],"deep":{"a":1},"json":{"a":1},"top":5,"X-Ids":[1,2],"session":"s"}`,
			"GET /v1/query?csv=9007199254740993,2&each=1&each=2&pipe=1%7C2&space=1%202&deep%5Ba%5D=1&json=%7B%22a%22%3A1%7D&%24top=5",
			[]string{"X-Ids:[1,2]", "Cookie:[session=s]"},
		},
		{"v3_spread", `{}`, "GET /v1/spread", nil},
		{"v3_spread", `{"page-ids":[1,2],"where":{"b":"x","a":2}}`, "GET /v1/spread?page-ids=1,2&a=2&b=x", nil},
		{"v3_patch", `{"id":7,"body_id":9007199254740993,"note":null}`, "PATCH /v1/items/7", []string{`<{"id":9007199254740993,"note":null}>`, "application/merge-patch+json"}},
		{"v3_optional", `{}`, "POST /v1/optional", []string{"<>"}},
		{"v3_optional", `{"a":"b"}`, "POST /v1/optional", []string{`<{"a":"b"}>`}},
		{"v3_list", `{"body":[1]}`, "PUT /v1/list", []string{"<[1]>"}},
		{"v3_text", `{"body":"a \"b\""}`, "POST /v1/text", []string{`<a "b">`, "text/plain"}},
		{"v3_form", `{"name":"a&b","ids":[1,2]}`, "POST /v1/form", []string{"<name=a%26b&ids=1%2C2>"}},
		{"v3_upload", `{"file":"aGk=","file_filename":"a.txt"}`, "POST /v1/upload", []string{"multipart/form-data", "a.txt", "\r\n\r\nhi\r\n"}},
		{"v3_nested", `{"options":{}}`, "PATCH /v1/nested", []string{`<{"options":{}}>`}},
		{"v3_dollars", `{"env.HOME":"${env.HOME}"}`, "GET /v1/$text?%24%7Benv.HOME%7D=%24%7Benv.HOME%7D", []string{"Accept:[application/json]"}},
		{"v2_get_pets", `{"tags":["a","b"],"ids":[1,2]}`, "GET /v2/pets?tags=a,b&ids=1&ids=2", nil},
		{"v2_post_pets", `{"name":"a","parent":{"name":"b"}}`, "POST /v2/pets", []string{`<{"name":"a","parent":{"name":"b"}}>`}},
		{"v2_put_pets", `{"name":"a"}`, "PUT /v2/pets", []string{"<name=a>"}},
		{"v2_patch_pets", `{"photo":"aGk="}`, "PATCH /v2/pets", []string{"multipart/form-data", "\r\n\r\nhi\r\n"}},
	} {
		for _, tool := range []string{"mounted_" + c.tool, "imported_" + c.tool} {
			t.Run(tool, func(t *testing.T) {
				if reply := gateway.Call(t, tool, c.args); reply.IsError() || reply.Get("error") != "" {
					t.Fatal(reply)
				}
				received := backend.Received()
				last := received[len(received)-1]
				if got := last.Method + " " + last.URI; got != c.request {
					t.Errorf("got  %s\nwant %s", got, c.request)
				}
				harness.ExpectContains(t, fmt.Sprintf("%v <%s>", last.Header, last.Body), c.has...)
			})
		}
	}

	gateway.Call(t, "pinned_spread", `{"where":{"tenant":"theirs"}}`)
	if received := backend.Received(); received[len(received)-1].URI != "/v1/spread?tenant=ours" {
		t.Errorf("a caller replaced a default: %s", received[len(received)-1].URI)
	}
	gateway.Call(t, "mounted_v3_image", `{"body":"AP8","content_type":"text/html"}`).ExpectFailure(t, "content_type")
	gateway.Call(t, "mounted_v3_dollars", `{}`).ExpectText(t, `{"id":9007199254740993,"extra":1}`)
	gateway.Call(t, "mounted_v2_post_pets", `{"name":"a","parent":{"parent":{}}}`).ExpectFailure(t, "name")
	if list := gateway.Request(t, "tools/list", `{}`).Body; strings.Count(string(list), `"${env.HOME} ${file:api.yaml} $${args.a}"`) != 2 {
		t.Errorf("the description was changed: %s", list)
	}
}

func TestOpenAPIOfGitHub(t *testing.T) {
	t.Parallel()
	path, err := exec.CommandContext(t.Context(), "../scripts/get-github-openapi").Output()
	if err != nil {
		t.Fatalf("scripts/get-github-openapi: %v", err)
	}
	backend := harness.NewBackend(t, func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusCreated)
		harness.JSON(`{"number":12,"title":"Hello","milestone":null}`)(w, r)
	})
	gateway := harness.Run(t, backend.Keys()+fmt.Sprintf("\nopenapi: {spec: %q, tags: issues}", strings.TrimSpace(string(path))))
	for _, era := range harness.Eras {
		result, err := gateway.Connect(t, era, nil).CallTool(t.Context(), &sdk.CallToolParams{
			Name: "issues_create", Arguments: map[string]any{"owner": "acme", "repo": "shop", "title": "Hello", "labels": []string{"bug"}},
		})
		if err != nil || result.IsError || result.StructuredContent == nil {
			t.Fatalf("%s: %+v, %v", era, result, err)
		}
	}
	if got := backend.Received()[0]; got.URI != "/repos/acme/shop/issues" || got.Body != `{"title":"Hello","labels":["bug"]}` {
		t.Errorf("%+v", got)
	}
}

func TestOpenAPIBehindAClientsServerList(t *testing.T) {
	t.Parallel()
	backend := harness.NewBackend(t, harness.JSON(`{"ok":true}`))
	inner := harness.Setup{File: "api.yaml", Files: harness.Files{
		"api.yaml": fmt.Sprintf("{openapi: 3.0.3, servers: [{url: %q}], paths: {/ping: {get: {}}}}", backend.URL),
	}}.Run(t)
	dir := harness.Files{"client.json": fmt.Sprintf(`{"mcpServers": {"api": {"url": %q}}}`, inner.URL)}.Write(t)
	harness.Run(t, harness.Attache(t, dir, "import", "client.json").Stdout).Call(t, "api_get_ping", `{}`).ExpectText(t, `{"ok":true}`)
}
