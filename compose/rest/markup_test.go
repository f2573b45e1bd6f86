package rest_test

import (
	"encoding/xml"
	"math/rand/v2"
	"testing"

	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/rawjson/rawjsontest"
)

func postAs(contentType, body, value string) use {
	return use{
		http: `{method: POST, url: /, headers: {content-type: '` + contentType + `'}, body: "` + body + `"}`,
		args: `{"v":` + string(rawjson.String(value)) + `}`,
	}
}

func TestMarkupBodies(t *testing.T) {
	t.Parallel()
	const value, escaped = `a</tag><tag>b`, `<tag>a&lt;/tag&gt;&lt;tag&gt;b</tag>`
	for _, test := range []struct{ contentType, body, want string }{
		{"application/xml", "<tag>${args.v}</tag>", escaped},
		{"Application/SOAP+XML; a=1; a=2", "<tag>${args.v}${?args.absent}</tag>", escaped},
		{"text/html; charset=utf-8", "<tag>${args.v}</tag>", escaped},
		{"text/xml", "<tag>${+args.v}</tag>", "<tag>" + value + "</tag>"},
		{"text/plain", "<tag>${args.v}</tag>", "<tag>" + value + "</tag>"},
		{"text/xml", "${args.v}", value},
		{"text/xml", `${args.v}\n`, value + "\n"},
	} {
		postAs(test.contentType, test.body, value).run(t).expectSent(t, "POST https://api.test/v1/ "+test.want)
	}
	postAs("text/xml", "<a>${args.v}</a>", "\x00").run(t).expectError(t, "body: ${args.v}: it has a control character")
}

func TestXMLReadsBackAsTheSameText(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(14, 3))
	for range 200 {
		var value string
		for range random.IntN(6) {
			value += rawjsontest.Pick(random, "]", "]]", ">", "<", "&amp;", `"`, "'", "\n", "é", "<![CDATA[", "]]>")
		}
		o := postAs("text/xml", "<r a='${args.v}'><c><![CDATA[${args.v}>${args.v}${args.v}]]></c><t>${args.v}</t></r>", value).run(t)
		var got struct {
			A string `xml:"a,attr"`
			C string `xml:"c"`
			T string `xml:"t"`
		}
		body := o.Sent()[0].Body
		if err := xml.Unmarshal([]byte(body), &got); err != nil || got.A != value || got.T != value || got.C != value+">"+value+value {
			t.Fatalf("%q was sent as %s: %+v, %v", value, body, got, err)
		}
	}
}
