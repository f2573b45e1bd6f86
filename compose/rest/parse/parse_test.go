package parse_test

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose/rest/parse"
	"github.com/attache-mcp/attache/internal/config"
)

var formats = map[string]parse.Format{"xml": parse.XML, "csv": parse.CSV(","), "tsv": parse.CSV("\t"), "ndjson": parse.NDJSON}

var rows = []struct{ format, text, want string }{
	{"xml", `<order><total>12</total></order>`, `{"order":{"total":"12"}}`},
	{"xml", "<?xml version='1.0'?>\r\n<!-- c --><a id='1'>\n <b>x</b><c/><b k='v'> y </b>\n</a>\n", `{"a":{"@id":"1","b":["x",{"@k":"v","#text":"y"}],"c":""}}`},
	{"xml", `<s:a xmlns:s="urn:s" xmlns="urn:d" s:k="1"><b>&lt;&#233;<![CDATA[<"i">]]></b></s:a>`, `{"a":{"@k":"1","b":"<é<\"i\">"}}`},
	{"xml", "<?xml version='1.0' encoding='ISO-8859-1'?><a>caf\xe9</a>", `{"a":"café"}`},
	{"xml", "<?xml version='1.0' encoding='UTF-16'?><a>café</a>", `{"a":"café"}`},
	{"xml", `<!DOCTYPE a SYSTEM "a.dtd"><a/>`, `{"a":""}`},
	{"xml", " \n", ``},
	{"xml", `<!DOCTYPE a [<!ENTITY e SYSTEM "entity.txt">]><a>&e;</a>`, `line 1, column 53: invalid character entity &e;`},
	{"xml", `<!DOCTYPE a [<!ENTITY e "xx"><!ENTITY f "&e;&e;">]><a>&f;</a>`, `line 1, column 58: invalid character entity &f;`},
	{"xml", "<a>\n<b></a>", `line 2, column 8: element <b> closed by </a>`},
	{"xml", "<a><b>", `line 1, column 7: unexpected EOF`},
	{"xml", "<a/><a/>", `line 1, column 9: expected one root element, and no text outside it`},
	{"xml", `{"a":1}`, `line 1, column 8: expected one root element, and no text outside it`},
	{"xml", strings.Repeat("<a>", 200), `line 1, column 388: the elements are nested past the limit json_depth`},

	{"csv", "id,name\r\n007,\"Bond, \"\"J\"\"\nB\"\r\n\r\n2,\r\n", `[{"id":"007","name":"Bond, \"J\"\nB"},{"id":"2","name":""}]`},
	{"tsv", "a\tb\n1,5\t2", `[{"a":"1,5","b":"2"}]`},
	{"csv", "a,b\n", `[]`},
	{"csv", "", `[]`},
	{"csv", "a,b\n1,2\n3\n", `record on line 3: wrong number of fields`},
	{"csv", "a\nx\"y\n", `parse error on line 2, column 2: bare " in non-quoted-field`},
	{"csv", "a,b,a\n", `line 1, column 5: the header has "a" twice`},
	{"csv", strings.Repeat("h", 1000) + strings.Repeat("\n1", 100), `past the limit call_bytes (64KiB)`},

	{"ndjson", "{\"a\": 9007199254740993}\r\n\n[1]\n\"x\"", `[{"a":9007199254740993},[1],"x"]`},
	{"ndjson", "", `[]`},
	{"ndjson", "1\n\n{\"a\"\n", `line 3: unexpected EOF`},
}

func limits() *config.Limits {
	limits := config.DefaultLimits()
	limits.CallBytes = 64 << 10
	return &limits
}

func TestFormats(t *testing.T) {
	for _, row := range rows {
		value, err := formats[row.format]([]byte(row.text), limits())
		got := string(value)
		if err != nil {
			got = err.Error()
		}
		if got != row.want {
			t.Errorf("%s %.80q\n got: %s\nwant: %s", row.format, row.text, got, row.want)
		}
	}
}

func FuzzFormats(f *testing.F) {
	for _, row := range rows {
		f.Add(row.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for name, format := range formats {
			// NDJSON keeps an upstream's repeated names, as any JSON body does.
			if value, _ := format([]byte(text), limits()); value != nil && !value.IsValid(jsontext.AllowDuplicateNames(name == "ndjson")) {
				t.Errorf("%s made %s, which is not JSON", name, value)
			}
		}
	})
}
