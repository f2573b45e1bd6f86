package schema

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/rawjson/rawjsontest"
)

func TestFit(t *testing.T) {
	t.Parallel()
	const (
		tank    = `{"type":"object","required":["litres"],"properties":{"litres":{"type":"integer"},"note":{"type":"string"}}}`
		gas     = `{"properties":{"fuel":{"const":"gas"},"size":{"type":"integer"}}}`
		wood    = `{"properties":{"fuel":{"const":"wood"},"size":{"type":"string"}}}`
		dropped = ""
	)
	for _, test := range []struct{ schema, given, want string }{
		{`{"type":"integer"}`, `"3"`, `3`},
		{`{"type":"integer"}`, `"9007199254740993"`, `9007199254740993`},
		{`{"type":"integer"}`, `3.0`, `3`},
		{`{"type":["integer","null"]}`, `"1e3"`, `1000`},
		{`{"type":"integer"}`, `1e999`, `1e999`},
		{`{"type":"integer"}`, `"007"`, `"007"`},
		{`{"type":"integer"}`, `"1,000"`, `"1,000"`},
		{`{"type":"integer"}`, `"3 4"`, `"3 4"`},
		{`{"type":"integer"}`, `"true"`, `"true"`},
		{`{"type":"integer"}`, `"\"3\""`, `"\"3\""`},
		{`{"type":"integer","maximum":5}`, `"6"`, `6`},
		{`{"type":"number"}`, `"19.90"`, `19.90`},
		{`{"type":"number"}`, `3.0`, `3.0`},
		{`{"enum":[1,2]}`, `"2"`, `2`},
		{`{"type":"boolean"}`, `"false"`, `false`},
		{`{"type":"boolean"}`, `"True"`, `true`},
		{`{"type":"boolean"}`, `"1"`, `"1"`},
		{`{"type":"string"}`, `"3"`, `"3"`},
		{`{"type":"string"}`, `3`, `3`},
		{`{"type":["string","integer"]}`, `"3"`, `"3"`},
		{`{}`, `"{}"`, `"{}"`},
		{`{"anyOf":[{"type":"integer"},{"enum":["all"]}]}`, `"3"`, `3`},
		{tank, `"{ \"litres\": \"40\", \"note\": null }"`, `{"litres":40}`},
		{tank, `{"litres":null}`, `{"litres":null}`},
		{tank, `"{\"litres\":1,\"litres\":2}"`, `"{\"litres\":1,\"litres\":2}"`},
		{tank, `{ "note": null, "litres": 1, "x": "2" }`, `{"litres":1,"x":"2"}`},
		{`{"type":"array","items":` + tank + `}`, `"[\"{\\\"litres\\\":1}\"]"`, `[{"litres":1}]`},
		{`{"type":"array","items":{"type":"integer"}}`, `["1",null,""]`, `[1,null,""]`},
		{`{"type":"array"}`, `"a"`, `"a"`},
		{`{"prefixItems":[{"type":"string"}],"items":{"type":"integer"}}`, `["1","2"]`, `["1",2]`},
		{`{"additionalProperties":{"type":"integer"}}`, `{"a":"1","b":null}`, `{"a":1,"b":null}`},
		{`{"type":"string"}`, `null`, dropped},
		{`{"type":"integer"}`, `""`, dropped},
		{`{"enum":["a"]}`, `""`, dropped},
		{`{"type":"string"}`, `""`, `""`},
		{`{"type":["string","null"]}`, `null`, `null`},
		{`{"oneOf":[` + gas + `,` + wood + `]}`, `{"fuel":"gas","size":"4"}`, `{"fuel":"gas","size":4}`},
		{`{"oneOf":[` + gas + `,` + wood + `]}`, `{"fuel":"wood","size":"4"}`, `{"fuel":"wood","size":"4"}`},
		{`{"if":{"required":["fuel"]},"then":` + gas + `}`, `{"fuel":"gas","size":"4"}`, `{"fuel":"gas","size":4}`},
		{`{"anyOf":[{"properties":{"a":{"type":"integer"}}},{"properties":{"b":{"type":"integer"}}}]}`, `{"a":"1","b":"2"}`, `{"a":"1","b":"2"}`},
	} {
		got, err := MustCompile(`{"properties":{"v":` + test.schema + `}}`).Fit(jsontext.Value(`{"v":` + test.given + `}`))
		if string(rawjson.Get(got, "v")) != test.want || !got.IsValid() || err != nil {
			t.Errorf("%s for %s: got %s, %v; want %s", test.given, test.schema, got, err, test.want)
		}
	}
}

func TestFitGivesUpOnAlternativesThatMultiply(t *testing.T) {
	t.Parallel()
	branch := func(kind string) string {
		return `{"properties":{"kind":{"enum":["` + kind + `"]},"n":{"type":"integer"},"next":{"$ref":"#"}}}`
	}
	value := strings.Repeat(`{"kind":"a","next":`, 50) + `{"n":"x"}` + strings.Repeat("}", 50)
	got, err := MustCompile(`{"anyOf":[` + branch("a") + `,` + branch("b") + `,` + branch("c") + `]}`).Fit(jsontext.Value(value))
	if string(got) != value || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}

// misspell puts some of a value's parts in strings, and adds empty members.
func misspell(random *rand.Rand, value jsontext.Value) jsontext.Value {
	value = replaceChildren(value, func(_ string, _ int, child jsontext.Value) jsontext.Value { return misspell(random, child) })
	switch choice := random.IntN(6); {
	case choice == 0:
		return rawjson.String(string(value))
	case choice == 1 && value.Kind() == '{':
		return rawjson.Set(value, []byte(rawjsontest.Pick(random, `null`, `""`)), "a")
	}
	return value
}

func TestFitKeepsValidValuesAndIsIdempotent(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(14, 14))
	var valid, repaired int
	for range 2000 {
		document := randomDocument(random)
		s := MustCompile(string(document))
		for range 20 {
			value := misspell(random, rawjsontest.Value(random, 3))
			fitted, err := s.Fit(value)
			if again, _ := s.Fit(fitted); err != nil || !fitted.IsValid() || !bytes.Equal(again, fitted) {
				t.Fatalf("%s on %s: fitted to %s, then to %s: %v", document, value, fitted, again, err)
			}
			if libraryAccepts(s, value) {
				valid++
				// const compares numbers by value, which allows 3 for 3.0 and nothing else.
				if !bytes.Equal(fitted, value) && !libraryAccepts(MustCompile(`{"const":`+string(value)+`}`), fitted) {
					t.Fatalf("%s on %s: a valid value became %s", document, value, fitted)
				}
			} else if libraryAccepts(s, fitted) {
				repaired++
			}
		}
	}
	if valid < 5000 || repaired < 500 {
		t.Errorf("the cases are one-sided: %d valid, %d repaired", valid, repaired)
	}
}

func TestPrepare(t *testing.T) {
	t.Parallel()
	const properties = `"properties":{"tag_name":{"type":"string"},"id":{},"min_price":{},"category":{},"limit":{"type":"integer","default":10}}`
	closed, open := MustCompile(`{`+properties+`}`), MustCompile(`{`+properties+`,"additionalProperties":true}`)
	for _, test := range []struct {
		input      *Input
		args, want string
	}{
		{closed.Input(Use{FillDefaults: true}), `{"limit":null}`, `{"limit":10}`},
		{closed.Input(Use{Strict: true}), `{"limit":"3"}`, `invalid arguments: limit: got string, want integer`},
		{closed.Input(Use{}), `{"limit":"3","tag_name":4}`, `invalid arguments: tag_name: got number, want string`},
		{closed.Input(Use{}), `{"tagName":"a"}`, `invalid arguments: "tagName" is not an argument; did you mean "tag_name"?`},
		{closed.Input(Use{Strict: true}), `{"TAG-NAME":"a"}`, `did you mean "tag_name"?`},
		{closed.Input(Use{}), `{"tag_name":null,"tag_nam":"a"}`, `did you mean "tag_name"?`},
		{closed.Input(Use{FillDefaults: true}), `{"limti":3}`, `did you mean "limit"?`},
		{closed.Input(Use{}), `{"ids":[]}`, `did you mean "id"?`},
		{closed.Input(Use{}), `{"categories":[]}`, `did you mean "category"?`},
		{closed.Input(Use{}), `{"tagName":"a","tag_name":"b"}`, `{"tagName":"a","tag_name":"b"} ignoring ["tagName"]`},
		{closed.Input(Use{}), `{"ip":1,"max_price":2,"":3}`, `{"ip":1,"max_price":2,"":3} ignoring ["ip","max_price",""]`},
		{closed.Input(Use{Reads: []string{"tagName"}}), `{"tagName":"a"}`, `{"tagName":"a"}`},
		{closed.Input(Use{ReadsAll: true}), `{"other":1}`, `{"other":1}`},
		{closed.Input(Use{ReadsAll: true}), `{"tagName":"a"}`, `did you mean "tag_name"?`},
		{open.Input(Use{ReadsAll: true}), `{"tagName":"a"}`, `{"tagName":"a"}`},
		{open.Input(Use{}), `{"tagName":"a"}`, `did you mean "tag_name"?`},
		{(*Schema)(nil).Input(Use{}), `{"a":"1"}`, `{"a":"1"}`},
	} {
		args, err := test.input.Prepare(t.Context(), &compose.Request{Args: jsontext.Value(test.args)})
		got := string(args)
		if err != nil {
			got = err.Error()
		} else if meta := test.input.NoteIgnored(&compose.Result{}, args).Members.Get("_meta"); meta != nil {
			got += " ignoring " + string(rawjson.Get(meta, MetaIgnored))
		}
		if !strings.HasSuffix(got, test.want) {
			t.Errorf("%s under %+v: got %s; want %s", test.args, test.input.use, got, test.want)
		}
	}
}

func TestAProxiedToolIsFittedButNotValidated(t *testing.T) {
	t.Parallel()
	const args = `{"n":"3","other":"4"}`
	for definition, want := range map[string]string{
		`{"inputSchema":{"required":["absent"],"properties":{"n":{"type":"integer","default":1}}}}`: `{"n":3,"other":"4"}`,
		`{"inputSchema":{"properties":{"n":{"type":"int"}}}}`:                                       args,
		`{}`: args,
	} {
		got, err := PrepareProxied(jsontext.Value(definition), false)(t.Context(), &compose.Request{Args: jsontext.Value(args)})
		if string(got) != want || err != nil {
			t.Errorf("%s: got %s, %v; want %s", definition, got, err, want)
		}
	}
}

func BenchmarkPrepare(b *testing.B) {
	s := MustCompile(`{"type":"object","required":["id"],"properties":{"id":{"type":"string"},"limit":{"type":"integer"}}}`)
	request := &compose.Request{Args: jsontext.Value(`{"id":"o-1234","limit":20}`)}
	for name, input := range map[string]*Input{"fitted": s.Input(Use{}), "strict": s.Input(Use{Strict: true})} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := input.Prepare(b.Context(), request); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
