package code

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
)

func toolOf(name, members string) *compose.Component {
	return &compose.Component{Name: name, Def: jsontext.Value("{" + members + "}")}
}

var types = [][2]string{
	{`{"type":["integer","null"]}`, "number|null"},
	{`{"type":"array","items":{"enum":["a",1]}}`, `("a"|1)[]`},
	{`{"type":"array"}`, "any[]"},
	{`{"type":"string","enum":[1,2,3,4,5,6,7,8,9,10,11,12,13]}`, "string"},
	{`{"const":true}`, "true"},
	{`true`, "any"},
	{`{"type":"object","additionalProperties":{"type":"string"}}`, "Record<string,string>"},
	{`{"anyOf":[{"type":"string"},{"type":"string"},{"properties":{"a-b":{}}}]}`, `string|{"a-b":any}`},
	{`{"type":"object","allOf":[{"properties":{"a":{}}},{"properties":{"b":{}}}]}`, "{a:any}&{b:any}"},
	{`{"type":"object","oneOf":[{"properties":{"a":{}}},{"properties":{"b":{}}}]}`, "{a:any}|{b:any}"},
	{`{"properties":{"a":{}},"oneOf":[{"required":["a"]}]}`, "{a:any}"},
	{`{"$ref":"#/$defs/a~1b","$defs":{"a/b":{"type":"boolean"}}}`, "boolean"},
	{`{"properties":{"next":{"$ref":"#"}}}`, "{next:{next:{next:{next:object}}}}"},
	{`{"anyOf":[{"$ref":"#"},{"$ref":"#"}]}`, "any"},
	{`{"type":"array","items":{"$ref":"#"}}`, "any" + strings.Repeat("[]", maxNesting/2)},
	{`{"$ref":"https://example.com/schema"}`, "any"},
}

func TestTypes(t *testing.T) {
	for _, test := range types {
		if got := Signatures([]*compose.Component{toolOf("t", `"outputSchema":`+test[0])}); got != "tools.t(): "+test[1] {
			t.Errorf("%s\n got %.300s\nwant %s", test[0], got, test[1])
		}
	}
}

func TestSignatures(t *testing.T) {
	var wide []string
	for i := range 60 {
		wide = append(wide, fmt.Sprintf(`"field%d":{}`, i))
	}
	issue := `{"properties":{"id":{"type":"integer"},"title":{"type":"string"},"state":{"type":"string"},"user":{"properties":{` + strings.Join(wide, ",") + `}}}}`
	list := toolOf("list_issues", `"description":"List\nissues. Paged.\n\nMore.","outputSchema":{"type":"array","items":`+issue+`},`+
		`"inputSchema":{"type":"object","required":["repo"],"properties":{"repo":{"type":"string","description":"Its\nname."},"page":{"type":"integer","default":1}}}`)
	get := toolOf("get-issue", `"title":"Get an issue","inputSchema":{"type":"object","properties":{}},"outputSchema":`+issue)
	const want = `// List issues
tools.list_issues({repo:string,page?:number}): {id:number,title:string,state:string,user:object}[]
// Get an issue
tools["get-issue"](): ReturnType<typeof tools.list_issues>[0]`
	if got := Signatures([]*compose.Component{list, get}); got != want {
		t.Errorf("got\n%s", got)
	}
	const wantFull = "// List\n// issues. Paged.\n// More.\ntools.list_issues({repo:string, // Its name.\npage?:number // @default 1\n}): " +
		"{id:number,title:string,state:string,user:{field0:any,"
	if got := Declaration(list); !strings.HasPrefix(got, wantFull) {
		t.Errorf("got\n%s", got)
	}
}

func TestALongResultTypeIsShortened(t *testing.T) {
	wide := func(count int) string {
		return `"outputSchema":{"properties":{"tags":{"type":"array"}` + members(count, `,"field%d":{"type":"string"}`) + `}}`
	}
	former := toolOf("imported", "")
	former.Former = func() jsontext.Value { return jsontext.Value("{" + wide(1) + "}") }
	want := "tools.best(): {tags:any[]" + members(40, ",field%d") + "}\ntools.next(): object\ntools.imported(): {tags:any[],field0:string}"
	if got := Signatures([]*compose.Component{toolOf("best", wide(40)), toolOf("next", wide(10)), former}); got != want {
		t.Errorf("got\n%s", got)
	}
}

func members(count int, format string) (text string) {
	for i := range count {
		text += fmt.Sprintf(format, i)
	}
	return text
}

// FuzzSignatures gives the schemas that an upstream may list, none of which may break a signature's line.
func FuzzSignatures(f *testing.F) {
	for _, test := range types {
		f.Add(test[0])
	}
	f.Fuzz(func(t *testing.T, schema string) {
		if !jsontext.Value(schema).IsValid() {
			return
		}
		tool := toolOf("t", `"inputSchema":`+schema+`,"outputSchema":`+schema)
		if got := Signatures([]*compose.Component{tool}); strings.Contains(got, "\n") || Declaration(tool) == "" {
			t.Errorf("got %q", got)
		}
	})
}
