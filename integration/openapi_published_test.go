package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/attache-mcp/attache/integration/harness"
)

func stoveFiles(t *testing.T) harness.Files {
	t.Helper()
	files := harness.Files{}
	for _, name := range []string{"api.yaml", "tools.yaml", "tools.lock.yaml"} {
		data, err := os.ReadFile(filepath.Join("testdata", "stoves", name))
		if err != nil {
			t.Fatal(err)
		}
		files[name] = string(data)
	}
	return files
}

const vendorsDocument = `
openapi: 3.2.0
servers: [{url: "https://stoves.googleapis.com"}]
x-text: &text {type: string}
x-list: &list {type: array, items: *text}
paths:
  /machines:
    delete: {$ref: purge.json}
    query: {operationId: search, parameters: [{name: q, in: querystring, content: {application/x-www-form-urlencoded: {schema: {type: object}}}}]}
    additionalOperations:
      COPY: {operationId: copy, requestBody: {content: {application/json: {$ref: "#/components/mediaTypes/Copy"}}}}
  /{scope}/roles:
    get: {operationId: azure, parameters: [{name: scope, in: path, x-ms-skip-url-encoding: true, schema: *text}]}
  /files/{path}:
    get: {operationId: github, parameters: [{name: path, in: path, x-multi-segment: true, schema: *text}]}
  /objects/{Key+}#tagging:
    get: {operationId: aws, parameters: [{name: Key, in: path, schema: *text}]}
  /v1/{topic}:publish:
    post: {operationId: google}
  /articles?query={query}:
    get: {operationId: articles, parameters: [{name: query, in: query, schema: *text}]}
  /charges:
    get: {operationId: charges, parameters: [{name: expand, in: query, style: deepObject, schema: *list}]}
    post:
      operationId: charge
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema: {properties: {card: {type: object}}, additionalProperties: true, oneOf: [{properties: {iban: *text}}]}
            encoding: {card: {style: deepObject}}
    put:
      operationId: upload
      requestBody: {content: {multipart/form-data: {schema: {properties: {link: {type: object}}}, encoding: {link: {style: deepObject}}}}}
  /avatar:
    put:
      operationId: avatar
      requestBody:
        content:
          multipart/form-data: {schema: {properties: {f: {format: binary}}}, encoding: {f: {contentType: "image/png, image/jpeg"}}}
components:
  mediaTypes: {Copy: {schema: {properties: {to: *text}}}}
`

func TestOpenAPIAsVendorsWriteIt(t *testing.T) {
	t.Parallel()
	backend := harness.NewBackend(t, harness.JSON(`{}`))
	mount := func(prefix, spec string) string {
		return fmt.Sprintf("- {prefix: %s, egress: {hosts: %q, allow_private: true}, openapi: {spec: %s, base_url: %q}}\n", prefix, backend.Host, spec, backend.URL)
	}
	gateway := harness.Setup{Files: harness.Files{
		harness.ToolFile: "mounts:\n" + mount("s", "api.yaml") + mount("v", "vendors.yaml"),
		"api.yaml":       stoveFiles(t)["api.yaml"], "vendors.yaml": vendorsDocument,
		"purge.json": `{"operationId": "purge", "parameters": [{"name": "tag", "in": "query", "required": true, "schema": {"type": "string"}}]}`,
	}}.Run(t)
	for _, c := range [][3]string{
		{"s_install", `{"fuel":"gas","burners":4}`, `POST /stoves application/json {"fuel":"gas","burners":4}`},
		{"s_list", `{"Sent":"a","query_Sent":"b","query_Sent2":"c"}`, "GET /stoves?Sent=a&Sent%3C=b&Sent%3E=c "},
		{"s_patch", `{"body":{"a":null}}`, `application/merge-patch+json {"a":null}`},
		{"s_patch", `{"body":[{"op":"remove"}]}`, `application/json-patch+json [{"op":"remove"}]`},
		{"s_patch", `{"body":{},"content_type":"application/strategic-merge-patch+json"}`, `application/strategic-merge-patch+json {}`},
		{"s_light", `{"op":"light"}`, "POST /stoves?op=light "},
		{"v_purge", `{"tag":"old"}`, "DELETE /machines?tag=old "},
		{"v_search", `{"q":{"a":"b c"}}`, "QUERY /machines?a=b%20c application/x-www-form-urlencoded "},
		{"v_copy", `{"to":"b"}`, `COPY /machines application/json {"to":"b"}`},
		{"v_azure", `{"scope":"/subscriptions/a%20b?c"}`, "GET /subscriptions/a%20b%3Fc/roles "},
		{"v_github", `{"path":"docs/a b.md"}`, "GET /files/docs/a%20b.md "},
		{"v_aws", `{"Key":"a/b"}`, "GET /objects/a/b "},
		{"v_google", `{"topic":"projects/p/topics/t"}`, "POST /v1/projects/p/topics/t:publish "},
		{"v_articles", `{"query":"a"}`, "GET /articles?query=a "},
		{"v_charges", `{"expand":["a","b"]}`, "GET /charges?expand%5B0%5D=a&expand%5B1%5D=b "},
		{"v_charges", `{}`, "GET /charges "},
		{"v_charge", `{"card":{"nets":["x"]},"iban":"i","other_fields":{"z":1}}`, "card%5Bnets%5D%5B0%5D=x&iban=i&z=1"},
		{"v_avatar", `{"f":"aGk="}`, "Content-Type: image/png\r\n"},
		{"v_avatar", `{"f":"aGk=","f_content_type":"image/jpeg"}`, "Content-Type: image/jpeg\r\n"},
		{"v_upload", `{"link":{"create":true}}`, "name=\"link[create]\"\r\n\r\ntrue\r\n"},
	} {
		if reply := gateway.Call(t, c[0], c[1]); reply.IsError() || reply.Get("error") != "" {
			t.Errorf("%s: %s", c[0], reply)
			continue
		}
		received := backend.Received()
		last := received[len(received)-1]
		harness.ExpectContains(t, strings.Join([]string{last.Method, last.URI, last.Header.Get("Content-Type"), last.Body}, " "), c[2])
	}
	gateway.Call(t, "v_purge", `{}`).ExpectFailure(t, "tag")
	gateway.Call(t, "v_github", `{"path":"a/../../admin"}`).ExpectFailure(t, "segment")
	harness.ExpectContains(t, string(gateway.Request(t, "tools/list", `{}`).Body), "query parameter `Sent<`", "query parameter `Sent>`", "Where fuel is gas.")
}

func TestOpenAPIListsOnlyTheArgumentsThatFit(t *testing.T) {
	t.Parallel()
	var fields strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&fields, "setting%d: {type: boolean}, ", i)
	}
	backend := harness.NewBackend(t, harness.JSON(`{}`))
	gateway := harness.Setup{Files: harness.Files{
		harness.ToolFile: backend.Keys() + "openapi: {spec: api.yaml}",
		"api.yaml": "openapi: 3.0.3\npaths: {/a: {post: {operationId: set, requestBody: {required: true, content: {application/json: " +
			"{schema: {required: [id], properties: {" + fields.String() + "id: {type: string}}}}}}}}}",
	}}.Run(t)
	listed := string(gateway.Request(t, "tools/list", `{}`).Body)
	harness.ExpectContains(t, listed, `"setting0":`, `"id":`, "more optional arguments")
	expectAbsent(t, listed, "setting1500")
	gateway.Call(t, "set", `{"id":"7","setting2999":true}`).ExpectText(t, "{}")
	harness.ExpectContains(t, backend.Received()[0].Body, `{"setting2999":true,"id":"7"}`)
}

// deepDocument has a schema that is far too large to list, as a body and as a reply.
func deepDocument() string {
	document := `
swagger: "2.0"
basePath: /v1
schemes: [https]
paths:
  /echo:
    post:
      operationId: echo
      parameters: [{name: body, in: body, required: true, schema: {$ref: "#/definitions/0"}}]
      responses: {200: {schema: {$ref: "#/definitions/0"}}}
definitions:
  200: {type: object}
`
	for i := range 200 {
		document += fmt.Sprintf("  %d: {type: object, description: %s, properties: {n: {type: integer}, a: {$ref: '#/definitions/%d'}, b: {$ref: '#/definitions/%[3]d'}}}\n", i, strings.Repeat("word ", 50), i+1)
	}
	return document
}

func TestOpenAPIAtAURL(t *testing.T) {
	t.Parallel()
	deep := func(leaf string) string { return strings.Repeat(`{"a":`, 20) + leaf + strings.Repeat("}", 20) }
	replies := make(chan string, 1)
	backend := harness.NewBackend(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/v1/echo":
			harness.JSON(<-replies)(w, r)
		case r.Header.Get("X-Key") == "k":
			fmt.Fprint(w, deepDocument())
		default:
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	mount := func(prefix, keys string) string {
		return fmt.Sprintf("- {prefix: %s, egress: {hosts: %q, allow_private: true}, openapi: {spec: '%s/doc', %s}}\n", prefix, backend.Host, backend.URL, keys)
	}
	file := "mounts:\n" + mount("whole", "spec_headers: {x-key: k}") + mount("checked", "spec_headers: {x-key: k}, output_schemas: true")
	if out := harness.Attache(t, harness.Files{"t.yaml": file}.Write(t), "check", "t.yaml"); out.Status != 0 || len(backend.Received()) > 0 {
		t.Errorf("check failed, or did not stay offline: %+v", out)
	}
	gateway := harness.Run(t, file)
	if list := gateway.Request(t, "tools/list", `{}`).Body; len(list) > 2*32_000 || strings.Count(string(list), "outputSchema") != 1 {
		t.Errorf("the list has %d bytes: %.500s", len(list), list)
	}

	args := deep(`{"n":1,"unlisted":2}`)
	for reply, structured := range map[string]bool{args: true, `{"n":"many"}`: true, `[1]`: true, `null`: false, `done`: false} {
		replies <- reply
		result := gateway.Call(t, "whole_echo", args)
		result.ExpectText(t, reply)
		if (result.Get("result", "structuredContent") == reply) != structured {
			t.Errorf("%s came back as %s", reply, result)
		}
	}
	if received := backend.Received(); received[len(received)-1].Body != args {
		t.Errorf("sent %s", received[len(received)-1].Body)
	}
	replies <- args
	gateway.Call(t, "checked_echo", args).ExpectText(t, deep(`{"n":1}`))

	if gateway.Reload(t, harness.Files{harness.ToolFile: "mounts:\n" + mount("whole", "")}) {
		t.Error("a reload went through without the document")
	}
}

func TestOpenAPIAtAURLIsLockedAndRecorded(t *testing.T) {
	t.Parallel()
	var changed atomic.Bool
	backend := harness.NewBackend(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/doc" {
			fmt.Fprintf(w, "{openapi: 3.0.3, paths: {/a: {get: {parameters: [{name: q, in: query, required: %t}]}}}}", changed.Load())
		} else {
			harness.JSON(`{"ok":true}`)(w, r)
		}
	})
	dir := harness.Files{"t.yaml": fmt.Sprintf(
		"egress: {hosts: %q, allow_private: true}\nopenapi: {spec: '%s/doc'}\nfilters: {versions: {lockfile: t.lock.yaml}}", backend.Host, backend.URL,
	)}.Write(t)
	for _, command := range []string{"lock t.yaml", "call t.yaml get_a --record t.cases.yaml", "test t.cases.yaml"} {
		if out := harness.Attache(t, dir, strings.Fields(command)...); out.Status != 0 {
			t.Fatalf("%s: %+v", command, out)
		}
	}
	changed.Store(true)
	harness.ExpectContains(t, harness.Attache(t, dir, "lock", "t.yaml", "--check").Stdout, `input "q" is now required`)
}

func TestOpenAPIWithoutAHostTakesItFromTheEnvironment(t *testing.T) {
	t.Parallel()
	backend := harness.NewBackend(t, harness.JSON(`{}`))
	out := harness.Command{
		Dir:  harness.Files{"api.yaml": deepDocument()}.Write(t),
		Args: []string{"call", "api.yaml", "echo"}, Env: []string{"OPENAPI_BASE_URL=" + backend.URL + "/v1"},
	}.Run(t)
	if received := backend.Received(); out.Status != 0 || len(received) != 1 || received[0].URI != "/v1/echo" {
		t.Errorf("%+v\n%+v", out, received)
	}
}

func TestOpenAPIToolsStayLockedAcrossAnUpgrade(t *testing.T) {
	t.Parallel()
	files := stoveFiles(t)
	gateway := harness.Setup{File: "tools.yaml", Files: files}.Run(t)
	harness.ExpectContains(t, strings.Join(gateway.Tools(t), " "),
		"mounted_install", "mounted_list", "mounted_patch", "checked_list", "plain_list", "file_install", "file_list", "file_patch")

	dir := files.Write(t)
	check := func(old, changed string, status int, says ...string) {
		t.Helper()
		harness.Files{"api.yaml": strings.Replace(files["api.yaml"], old, changed, 1)}.WriteTo(t, dir)
		out := harness.Attache(t, dir, "lock", "tools.yaml", "--check")
		harness.ExpectContains(t, out.Stdout, says...)
		if out.Status != status {
			t.Errorf("with %q: %+v", changed, out)
		}
	}
	check("count: {type: integer}", "count: {type: string}", 1, "mounted_list", "file_list", `output "count" changed type`)
	check("name: size,", "name: size, required: true,", 1, `input "size" is now required`)
	check("", "", 0, "up to date")

	// Locked again, it covers what only the present form lists.
	harness.ExpectContains(t, harness.Attache(t, dir, "lock", "tools.yaml").Stdout, "written")
	check("", "", 0, "up to date")
	check("burners:", "rings:", 1, `input "burners" was removed`)
}
