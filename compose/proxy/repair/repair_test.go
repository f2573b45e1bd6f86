package repair_test

import (
	"cmp"
	"testing"

	"github.com/attache-mcp/attache/compose/proxy/repair"
)

func TestDefinition(t *testing.T) {
	for name, test := range map[string]struct{ given, want string }{
		"a $ref to nothing":    {`{"outputSchema":{"properties":{"a":{"$ref":"#/$defs/gone","title":"A"}}}}`, `{"outputSchema":{"properties":{"a":{"title":"A"}}}}`},
		"a $ref to elsewhere":  {`{"inputSchema":{"type":"object","allOf":[{"$ref":"https://a.test/b"},{"$ref":"#gone"}]}}`, `{"inputSchema":{"type":"object","allOf":[{},{}]}}`},
		"sound pointers":       {given: `{"outputSchema":{"$defs":{"a/b c": {}},"anyOf":[{"$ref":"#/$defs/a~1b%20c"},{"$ref":"#/anyOf/0"},{"$ref":"#"}]}}`},
		"sound names":          {given: `{"outputSchema":{"$defs":{"a":{"$id":"urn:a","$anchor":"b"}},"anyOf":[{"$ref":"urn:a"},{"$ref":"#b"}]}}`},
		"keywords as data":     {given: `{"outputSchema":{"properties":{"$ref":{"default":{"$ref":"x"}},"type":{"const":null}}}}`},
		"what cannot compile":  {`{"outputSchema":{"items":{"type":"int","required":true,"pattern":"(?P<a>x)"}}}`, `{"outputSchema":{"items":{}}}`},
		"what is not compiled": {given: `{"inputSchema":{"type":"object","items":{"type":"int","pattern":"(?i)x"}}}`},
		"a sound pattern":      {given: `{"outputSchema":{"pattern":"^(?!a)(?:b)\\\\A$"}}`},
		"no type":              {`{"inputSchema":{"required":null,"properties":null}}`, `{"inputSchema":{"type":"object"}}`},
		"boolean properties":   {`{"outputSchema":{"properties":{"a":true,"b":false}}}`, `{"outputSchema":{"properties":{"a":{},"b":{"not":{}}}}}`},
		"null members": {
			`{"title":null,"annotations":{"readOnlyHint":null},"arguments":[{"name":"a","required":null}],"_meta":{"a":null}}`,
			`{"annotations":{},"arguments":[{"name":"a"}],"_meta":{"a":null}}`,
		},
	} {
		if got, want := string(repair.Definition([]byte(test.given))), cmp.Or(test.want, test.given); got != want {
			t.Errorf("%s:\ngot  %s\nwant %s", name, got, want)
		}
	}
}
