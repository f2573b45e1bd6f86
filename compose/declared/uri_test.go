package declared

import (
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/yosida95/uritemplate/v3"

	"github.com/attache-mcp/attache/internal/rawjson"
)

func TestURITemplateMatches(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ template, uri, want string }{
		{"order://{id}", "order://7", `{"id":"7"}`},
		{"order://{id}", "order://caf%C3%A9%2Fx+y", `{"id":"café/x+y"}`},
		{"user://{id}", "user://zoë@example.com", `{"id":"zoë@example.com"}`},
		{"log://{day}{?level,q}", "log://mon?q=a&level=2", `{"day":"mon","level":"2","q":"a"}`},
		{"order://{id}", "order://7/lines", ""},
		{"order://{id}", "order://", ""},
		{"order://{id}", "order://%zz", ""},
		{"order://{id}", "order://%ff", ""},
		{"order://{id}", "order://7\n", ""},
		{"a.b://{x}.json", "aXb://1.json", ""},
		{"repo://{owner}/{name}/blob/{+path}", "repo://o/n/blob/a/b.go", `{"owner":"o","name":"n","path":"a/b.go"}`},
		{"log://{day}{?level,q}", "log://mon", `{"day":"mon"}`},
		{"log://{day}{?level,q}", "log://mon?q=a%26b&other=1", `{"day":"mon","q":"a&b"}`},
	} {
		template, err := parseURITemplate(test.template)
		if err != nil {
			t.Fatal(err)
		}
		if got := string(template.match(test.uri)); got != test.want {
			t.Errorf("%s on %q gave %s, want %s", test.template, test.uri, got, test.want)
		}
	}
}

func TestBadURITemplates(t *testing.T) {
	t.Parallel()
	for source, want := range map[string]string{
		"orders/{id}":    "begins with a scheme",
		"order://{id":    "unmatched brace",
		"order://a b":    "a space",
		"order://{}":     "not a capture",
		"order://{id*}":  "not a capture",
		"order://{/id}":  "not a capture",
		"o://{a}/{a}":    "captured twice",
		"o://{?a}/after": "must end the URI",
	} {
		if _, err := parseURITemplate(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error %v, want %q", source, err, want)
		}
	}
}

func FuzzURITemplate(f *testing.F) {
	f.Add("repo://{owner}/{+path}{?ref}", "repo://a/b/c?ref=%20")
	f.Add("x:{a}{b}", "x:é/..")
	fixed, err := parseURITemplate("doc://{name}/text{?q}")
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, source, text string) {
		if template, err := parseURITemplate(source); err == nil {
			if params := template.match(text); params != nil && !params.IsValid() {
				t.Errorf("%q on %q gave %q", source, text, params)
			}
		}
		if text == "" || !utf8.ValidString(text) {
			return
		}
		params := fixed.match("doc://" + url.PathEscape(text) + "/text?q=" + url.QueryEscape(text))
		if rawjson.Text(params, "name") != text || rawjson.Text(params, "q") != text {
			t.Errorf("%q came back as %s", text, params)
		}
	})
}

// BenchmarkMatchURI compares this matcher with the library's, on a URI that both take.
func BenchmarkMatchURI(b *testing.B) {
	const source, uri = "repo://{owner}/{name}/blob/{+path}", "repo://acme/shop/blob/cmd/shop/main.go"
	own, err := parseURITemplate(source)
	if err != nil {
		b.Fatal(err)
	}
	library := uritemplate.MustNew(source)
	for name, matches := range map[string]func(string) bool{
		"own": own.matches, "library": func(uri string) bool { return library.Match(uri) != nil },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if !matches(uri) {
					b.Fatal("no match")
				}
			}
		})
	}
}
