package requests

import (
	"net/http"
	"net/url"
	"regexp/syntax"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/internal/config"
)

func TestParse(t *testing.T) {
	for entry, want := range map[string]string{
		"GET /orders/*":                     "GET /orders/*",
		" post\t/orders/** ":                "POST /orders/**",
		"GET API.example.com:443/":          "GET api.example.com/",
		"GET https://[::1]:8443/a":          "GET https://[::1]:8443/a",
		"/orders":                           "expected declared, or a method and a path",
		"GET orders":                        "expected declared, or a method and a path",
		"GET https:///a":                    "expected declared, or a method and a path",
		"GET *.example.com/a":               "expected one host",
		"GET a.example:0/a":                 "expected one host",
		"GET /a?b=1":                        "no query",
		"GET /orders/{id}":                  "expected * for a segment",
		"GET /a/***":                        "expected * or **",
		"GET /a/%2e./b":                     `no "." or ".." segment`,
		"GET " + strings.Repeat("/a", 1000): "a shorter path",
	} {
		rule, err := Parse(entry)
		if err == nil && rule.String() != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v and %v, want %s", entry, rule, err, want)
		}
	}
}

// An entry allows its own path however a client would encode it, with patterns that Envoy can take.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{"GET /a/*/b/**", "PUT a.example:81/caf é/(x)+$/%2F/*.json", "GET http://[::1]/", "GET /**/%7e:@"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, entry string) {
		rule, err := Parse(entry)
		if err != nil {
			return
		}
		egress := &config.Egress{Requests: []config.Text{{Value: entry}}}
		for _, conditions := range Refusals(egress) {
			for _, condition := range conditions {
				if _, err := syntax.Parse(condition.Matches, syntax.Perl); err != nil || condition.Header == ":path" && len(condition.Matches) > MaxPattern {
					t.Fatalf("%q: %v", condition.Matches, err)
				}
			}
		}
		target, err := url.Parse("http://a.example" + strings.ReplaceAll(rule.Path, "*", "x"))
		if err != nil || rule.Host != "" || strings.Contains(rule.Path, "%") {
			return
		}
		if Refuses(egress, &http.Request{Method: rule.Method, URL: target}) {
			t.Errorf("%q refuses %s", entry, target)
		}
	})
}
