package rest_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/internal/config/configtest"
)

func TestAParsedBody(t *testing.T) {
	for _, row := range []struct{ keys, contentType, body, want string }{
		{`parse: xml, ok: "response.body.a == 'b'"`, "application/xml", "\ufeff<a>b</a>", `{"a":"b"}`},
		{`parse: csv, separator: ";"`, "application/octet-stream", "a;b\n1;2", `[{"a":"1","b":"2"}]`},
		{`parse: csv`, "text/csv; charset=windows-1252", "a\n\xe9", `[{"a":"é"}]`},
		{`parse: csv`, "text/csv", "\xff\xfea\x00\n\x00\xe9\x00", `[{"a":"é"}]`},
		{`parse: csv`, "text/csv", "\xff\xfea\x00\n\x00" + strings.Repeat("\xe5\x65", 4), `[{"a":"日日日日"}]`}, // as long in UTF-8
		{`parse: ndjson`, "application/x-ndjson", `{"a":1}`, `[{"a":1}]`},
		{`parse: auto`, "application/json", `{"a":1}`, `{"a":1}`},
	} {
		use{
			defaults: `base_url: "https://api.test", parse: xml`, http: `{url: /a, ` + row.keys + `}`,
			handler: answer(http.StatusOK, row.body, "Content-Type", row.contentType),
		}.run(t).expectBody(t, row.want)
	}
}

func TestABodyThatDoesNotParse(t *testing.T) {
	for _, row := range []struct {
		format     string
		status     int
		body, want string
	}{
		{"xml", http.StatusOK, "<a>\n<b></a>", "the response does not parse as XML: line 2, column 8"},
		{"xml", http.StatusBadGateway, "<p>down<br></p>", "HTTP 502 Bad Gateway: <p>down<br></p>"},
		{"xml", http.StatusInternalServerError, "<fault>no</fault>", `HTTP 500 Internal Server Error: {"fault":"no"}`},
		{"csv", http.StatusNotFound, "no such report", "HTTP 404 Not Found: no such report"},
	} {
		o := use{http: `{url: /a, retry: {max_attempts: 2}, parse: ` + row.format + `}`, handler: answer(row.status, row.body, "Content-Type", "text/plain")}.run(t)
		o.expectError(t, row.want)
		o.expectSent(t, "GET https://api.test/v1/a")
	}
}

func TestASeparatorIsChecked(t *testing.T) {
	for keys, want := range map[string]string{
		`separator: ";"`:            "separator has no effect without parse: csv",
		`parse: csv, separator: ab`: "separator: expected one character",
	} {
		env, _ := use{http: `{url: /a, ` + keys + `}`}.compile(t)
		if report := configtest.Report(env.Problems); !strings.Contains(report, want) {
			t.Errorf("%s: got %q, want %q", keys, report, want)
		}
	}
}
