package template

import (
	"encoding/xml"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzTextStaysTextInXML(f *testing.F) {
	f.Add("</a>]", "]><b>&amp;")
	f.Fuzz(func(t *testing.T, first, second string) {
		if !utf8.ValidString(first) || !utf8.ValidString(second) || strings.Contains(first+second, "\r") { // a reader makes that \n in CDATA
			return
		}
		for before, after := range map[string]string{"<a>": "</a>", "<a><![CDATA[": "]]></a>"} {
			document, err := escapeXML([]byte(before), []byte(first))
			if err == nil {
				document, err = escapeXML(document, []byte(second))
			}
			var got string
			if err == nil && (xml.Unmarshal(append(document, after...), &got) != nil || got != first+second) {
				t.Errorf("%q is read as %q", document, got)
			}
		}
	})
}
