package rest_test

import (
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/attache-mcp/attache/internal/config/configtest"
)

func TestURLAndBody(t *testing.T) {
	t.Parallel()
	const api, base = "https://api.test/v1", `base_url: "https://api.test/v1/", `
	for name, test := range map[string]struct {
		use
		want string
	}{
		"a path is appended":          {use{http: `{url: /a}`, defaults: base}, "GET " + api + "/a"},
		"without its slash":           {use{http: `{url: a, method: delete}`}, "DELETE " + api + "/a"},
		"an absolute URL":             {use{http: `{url: "http://other.test/a#b"}`}, "GET http://other.test/a"},
		"a default URL":               {use{http: `{method: POST}`, defaults: `url: "https://api.test/graphql"`}, "POST https://api.test/graphql"},
		"a splice is data":            {use{http: `{url: "/a/${args.id}/b"}`, args: `{"id":"../x?y=1#z&é"}`}, "GET " + api + "/a/..%2Fx%3Fy%3D1%23z%26%C3%A9/b"},
		"beside text to encode too":   {use{http: `{url: "/é a/${args.id}"}`, args: `{"id":"../x"}`}, "GET " + api + "/%C3%A9%20a/..%2Fx"},
		"a sole placeholder is as is": {use{http: `{url: "${args.u}"}`, args: `{"u":"https://other.test/a%2Fb?c=d e"}`}, "GET https://other.test/a%2Fb?c=d%20e"},
		"a sole path keeps the host":  {use{http: `{url: "${args.u}"}`, args: `{"u":"//other.test/a"}`}, "GET " + api + "//other.test/a"},
		"query in declared order": {
			use{http: `{url: "/a?z=1", query: {y: "${args.n}", x: "a b&c", gone: "${?args.none}", nothing: null}}`, args: `{"n":9007199254740993}`},
			"GET " + api + "/a?z=1&y=9007199254740993&x=a%20b%26c",
		},
		"arrays and objects": {
			use{http: `{url: /a, query: {id: [1, 2], f: {a: true, b: {c: x}}, l: [{p: 1}, {p: 2}]}}`},
			"GET " + api + "/a?id=1&id=2&f%5Ba%5D=true&f%5Bb%5D%5Bc%5D=x&l%5B0%5D%5Bp%5D=1&l%5B1%5D%5Bp%5D=2",
		},
		"query merges with the defaults": {
			use{http: `{url: /a, query: {b: 2, c: null, d: 4}}`, defaults: base + `query: {a: 1, b: "${args.none}", c: 3}`},
			"GET " + api + "/a?a=1&b=2&d=4",
		},
		"the URL's own key stays": {use{http: `{url: "/a?p=1", query: {p: 2, q: 3}}`}, "GET " + api + "/a?p=1&q=3"},
		"unless a later layer gives it": {
			use{http: `{query: {p: 2, gone: null, f: {a: 2}}}`, defaults: `url: "https://api.test/v1?p=1&gone=1&f[a]=1&f[b]=1"`},
			"GET " + api + "?f[b]=1&p=2&f%5Ba%5D=2",
		},
		"query_schema projects the arguments": {
			use{http: `{url: /a, query_schema: {properties: {q: {}, n: {}, absent: {}}}}`, defaults: base + `query: {key: k}`, args: `{"n":1,"no":2,"q":"x"}`},
			"GET " + api + "/a?key=k&n=1&q=x",
		},
		"body_schema projects the arguments": {
			use{http: `{url: /a, method: POST, body_schema: {properties: {a: {properties: {b: {}}}}}}`, args: `{"a":{"b":1,"c":2},"d":3}`},
			"POST " + api + `/a {"a":{"b":1}}`,
		},
		"body_schema prunes a body": {
			use{http: `{url: /a, method: POST, body: "${args.pr}", body_schema: {properties: {a: {}}}}`, args: `{"pr":{"a":1,"b":2}}`},
			"POST " + api + `/a {"a":1}`,
		},
		"splices keep their type": {
			use{http: `{url: /a, method: POST, body: {o: "${args.o}", s: "n=${args.o.n} $${x}", gone: "${?args.none}"}}`, args: `{"o":{"n":1.10}}`},
			"POST " + api + `/a {"o":{"n":1.10},"s":"n=1.10 ${x}"}`,
		},
		"a string body is JSON":    {use{http: `{url: /a, method: PUT, body: hi}`}, "PUT " + api + `/a "hi"`},
		"unless it has other type": {use{http: `{url: /a, method: PUT, body: "<a/>", headers: {content-type: text/xml}}`}, "PUT " + api + `/a <a/>`},
		"bytes":                    {use{http: `{url: /a, method: PUT, body_base64: "${args.b}"}`, args: `{"b":"AP8="}`}, "PUT " + api + "/a \x00\xff"},
		"a form":                   {use{http: `{url: /a, method: POST, form: {a: "1&b=2", m: {k: v}}}`}, "POST " + api + "/a a=1%26b%3D2&m%5Bk%5D=v"},
		"bodies merge at any depth": {
			use{http: `{url: /a, method: POST, body: {v: {b: 2}}}`, defaults: base + `body: {k: 1, v: {a: 1}}`},
			"POST " + api + `/a {"k":1,"v":{"a":1,"b":2}}`,
		},
		"a read inherits no body":   {use{http: `{url: /a}`, defaults: base + `body: {k: 1}`}, "GET " + api + "/a"},
		"a form replaces such body": {use{http: `{url: /a, form: {a: 1}}`, defaults: base + `method: POST, body: {k: 1}`}, "POST " + api + "/a a=1"},
	} {
		t.Run(name, func(t *testing.T) { test.run(t).expectSent(t, test.want) })
	}
}

func TestHeaders(t *testing.T) {
	t.Parallel()
	o := use{
		defaults: `base_url: "https://api.test", headers: {Accept: a, x-team: t, content-type: application/json}, cookies: {d: "1"}`,
		http: `{url: /a, method: POST, form: {a: 1}, headers: {accept: b, x-who: " ${principal.sub} ", x-gone: "v ${?args.none}"},
            cookies: {s: "${args.s}", gone: "${?args.none}"}}`,
		args: `{"s":"x; admin=1"}`, credentials: &tokens{"token"},
	}.run(t)
	want := http.Header{
		"Accept": {"b"}, "X-Team": {"t"}, "X-Who": {"ann"}, "Cookie": {"d=1; s=x%3B%20admin=1"}, "Authorization": {"token"},
		"Content-Type": {"application/x-www-form-urlencoded"}, "User-Agent": {"attache"}, "Traceparent": {"00-trace"},
	}
	if diff := cmp.Diff(want, o.Sent()[0].Header); diff != "" {
		t.Error(diff)
	}
	if header := (use{http: `{url: /a, cookies: {a: "${?args.none}"}}`}).run(t).Sent()[0].Header; header["Cookie"] != nil {
		t.Errorf("with no cookie left, the headers are %v", header)
	}
}

func TestBytesKeepTheirContentType(t *testing.T) {
	t.Parallel()
	for headers, want := range map[string]string{"": "application/octet-stream", "content-type: image/png": "image/png"} {
		sent := use{http: `{url: /a, method: PUT, body_base64: AA, headers: {` + headers + `}}`}.run(t).Sent()[0]
		if got := sent.Header.Get("Content-Type"); got != want {
			t.Errorf("content-type %q, want %q", got, want)
		}
	}
}

func TestTheNextPagesQueryReplacesTheFirstURLs(t *testing.T) {
	t.Parallel()
	use{
		http:    `{url: "/a?page=1&n=5", repeat: {while: has(response.body.next), with: {query: {page: "${response.body.next}"}}}}`,
		handler: inTurn(answer(http.StatusOK, `{"next":2}`), answer(http.StatusOK, `{}`)),
	}.run(t).expectSent(t, "GET https://api.test/v1/a?page=1&n=5", "GET https://api.test/v1/a?n=5&page=2")
}

func TestBadValuesMakeNoRequest(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ http, value, want string }{
		{`{url: "/a/${args.none}"}`, `1`, "url: ${args.none}: no such value"},
		{`{url: "/a/${args.v}"}`, `".."`, "segment"},
		{`{url: "${args.v}"}`, `"ftp://api.test/v1"`, "must begin with http"},
		{`{url: "${args.v}"}`, `"https://api.test/v1/%zz"`, "malformed"},
		{`{url: "${args.v}"}`, `"https://u:p@api.test/v1"`, "user name"},
		{`{url: /a, headers: {x-a: "${args.v}"}}`, `"a\r\nx-b: c"`, "header x-a: a header would hold a control character"},
		{`{url: /a, cookies: {a: "${args.v}"}}`, `"a\u0000"`, "cookie a: a header would hold a control character"},
		{`{url: /a, query: "${args.v}"}`, `[1]`, "query: expected an object"},
		{`{url: /a, method: POST, body_base64: "${args.v}"}`, `"!"`, "body_base64: illegal base64"},
		{`{url: /a, method: POST, body_base64: "${args.v}"}`, `1234`, "body_base64: expected a string"},
		{`{url: /a, method: POST, form: "${args.v}"}`, `1`, "form: expected an object"},
		{`{url: /a, method: POST, multipart: {f: {base64: "${args.v}"}}}`, `"!"`, `field "f": illegal base64`},
		{`{url: /a, method: POST, multipart: {f: {content: x, filename: "${args.v}"}}}`, `"a\r\nb"`, "control character"},
	} {
		o := use{http: test.http, args: `{"v":` + test.value + `}`}.run(t)
		o.expectError(t, test.want)
		o.expectSent(t)
	}
}

func TestWhatIsSentCountsTowardCallBytes(t *testing.T) {
	t.Parallel()
	// 2 KB of arguments, which repeating the key makes 500 KB.
	args := `{"` + strings.Repeat("k", 1000) + `":[` + strings.Repeat("1,", 499) + `1]}`
	for key, limit := range map[string]string{"query": "400KiB", "form": "400KiB", "multipart": "400KiB", "body": "1KiB"} {
		block := `{url: /a, method: POST, ` + key + `: "${args}"}`
		use{http: block, args: args, limits: "call_bytes: 1MiB"}.run(t).expectBody(t, "{}")
		o := use{http: block, args: args, limits: "call_bytes: " + limit}.run(t)
		o.expectError(t, "past the limit call_bytes")
		o.expectSent(t)
	}
}

func TestMultipart(t *testing.T) {
	t.Parallel()
	sent := use{args: `{"png":"AP8Q","many":["YQ==","Yg"],"meta":{"filename":"x","content":"y"}}`, http: `
      url: /a
      method: POST
      multipart:
        tag: [1, two]
        meta: "${args.meta}"
        note: {filename: 'a "b".txt', content_type: text/plain, content: hello}
        image: {content_type: image/png, base64: "${args.png}"}
        many: {base64: "${args.many}"}
        absent: {filename: x, base64: "${?args.none}"}`}.run(t).Sent()[0]
	_, parameters, err := mime.ParseMediaType(sent.Header.Get("Content-Type"))
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for reader := multipart.NewReader(strings.NewReader(sent.Body), parameters["boundary"]); ; {
		part, err := reader.NextPart()
		if err != nil {
			break
		}
		data, _ := io.ReadAll(part)
		got = append(got, fmt.Sprintf("%s|%s|%s|%s", part.FormName(), part.FileName(), part.Header.Get("Content-Type"), data))
	}
	want := []string{
		"tag|||1", "tag|||two", `meta||application/json|{"filename":"x","content":"y"}`, `note|a "b".txt|text/plain|hello`,
		"image|image|image/png|\x00\xff\x10", "many|many|application/octet-stream|a", "many|many|application/octet-stream|b",
	}
	if !slices.Equal(got, want) {
		t.Errorf("parts %q, want %q", got, want)
	}
}

func TestLoadProblems(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ http, defaults, want string }{
		{`{url: "https://othr.test/a"}`, "", `test.yaml:7:17: othr.test is not in egress.hosts; did you mean "other.test"?`},
		{`{url: "https://other.test:8443/${args.a}"}`, "", "other.test:8443 is not in egress.hosts"},
		{`{url: /a}`, `base_url: "${file:base}"`, "test.yaml:4:22: the host of ${file:base} is not in egress.hosts"},
		{`{url: /a, repeat: {while: "true", with: {url: "https://no.test"}}}`, "", "no.test is not in egress.hosts"},
		{`{url: /a}`, "timeout: 1s", "there is no defaults.base_url"},
		{`{url: /a}`, "base_url: api.test", "base_url: expected a URL"},
		{`{url: /a}`, `base_url: "https://api.test?k=1"`, "use defaults.query"},
		{`{url: "ftp://api.test/a"}`, "", "must begin with http"},
		{`{url: "https://${args.h}.test/a"}`, "headers: {a: b}", "warning: the caller may choose this host"},
		{`{url: /a, headers: {Host: x}}`, "", `"Host" cannot be set`},
		{`{url: /a, headers: {transfer-encoding: x}}`, "", "cannot be set"},
		{`{url: /a, headers: {X-Envoy-Retry-On: x}}`, "", "cannot be set"},
		{`{url: /a, headers: {x-attache-server: x}}`, "", "cannot be set"},
		{`{url: /a, headers: {":path": x}}`, "", "not a header name"},
		{`{url: /a, headers: {a: x, A: y}}`, "", "given twice"},
		{`{url: /a, headers: {a: "x\n"}}`, "", "control character"},
		{`{url: /a, cookies: {"a;b": x}}`, "", "not a cookie name"},
		{`{url: /a, query: "a=b"}`, "", "query: expected a map"},
		{`{url: /a, body_schema: {}}`, "", "warning: this body is sent with GET"},
		{`{url: /a, method: PUT, body_base64: [1]}`, "", "body_base64: expected a string in base64"},
		{`{url: /a, method: PUT, body_base64: AA, body_schema: {}}`, "", "body_schema has no effect"},
		{`{url: "/a/{id}"}`, "", "warning: {id} is sent as it is written"},
		{`{url: /a, body: {a: 1}}`, "", "warning: this body is sent with GET"},
		{`{url: /a, method: POST, multipart: {f: {base64: x, filenam: y}}}`, "", `did you mean "filename"?`},
		{`{url: "/${response.status}"}`, "", `"response" does not exist here`},
		{`{url: /a, query: {t: "${principal.token}"}}`, "", "only in a header"},
		{`{url: /a, retry: {retry_on: [503]}}`, "", "warning: nothing is retried without max_attempts"},
		{`{url: /a, retry: {max_attempts: 2, retry_on: []}}`, "", "found none"},
		{`{url: /a, retry: {max_attempts: 16, backoff: 5s}}`, "", "warning: attempt 13 of 16 can never begin"},
		{`{url: /a, timeout: 20s, retry: {max_attempts: 3, retry_on: [timeout]}}`, "", "warning: attempt 3 of 3 can never begin"},
		{`{url: /a, retry: {max_attempts: 2, retry_on: [timeout, 503]}}`, "", "warning: a timeout can never be retried"},
		{`{url: /a, retry: {max_attempts: 3}}`, "", ""},
	} {
		env, _ := use{http: test.http, defaults: test.defaults}.compile(t)
		if got := configtest.Report(env.Problems); !strings.Contains(got, test.want) || test.want == "" && got != "" {
			t.Errorf("%s:\n%s\nwant %q", test.http, got, test.want)
		}
	}
}
