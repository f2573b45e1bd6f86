package schema

import (
	"compress/gzip"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/config/configtest"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/rawjson/rawjsontest"
)

func TestValidateNamesTheField(t *testing.T) {
	t.Parallel()
	s := MustCompile(`{"type":"object","required":["id"],"additionalProperties":false,"properties":{
		"id":{"type":"string","pattern":"^o"},"n":{"type":"integer","maximum":9007199254740992},"either":{"anyOf":[{"type":"string"},{"required":["x"]}]},
		"labels":{"propertyNames":{"maxLength":1}},"lines":{"items":{"properties":{"sku":{"enum":["a","b"]}}}}}}`)
	for value, want := range map[string]string{
		`{"id":"o1","n":3.0,"lines":[{"sku":"a"}]}`:      ``,
		`{"labels":{"key":1},"id":"o","n":1,"lines":[]}`: `labels: invalid propertyName 'key'`,
		`{}`:                                     `missing property 'id'`,
		`[]`:                                     `got array, want object`,
		`{"id":"private"}`:                       `id: does not match the pattern ^o`,
		`{"id":"o","n":1.5,"extra":1}`:           `additional properties 'extra' not allowed; n: got number, want integer`,
		`{"id":"o","lines":[{},{"sku":"c"}]}`:    `lines[1].sku: value must be one of 'a', 'b'`,
		`{"id":"o","either":{}}`:                 `either: fits no alternative (got object, want string | missing property 'x')`,
		`{"id":"o","n":9007199254740993}`:        `n: maximum`,
		`{"id":"o","n":1e9999999}`:               `an exponent past that`,
		`{"id":"o","n":1e-99999999999999999999}`: `an exponent past that`,
		`{"id":"o","` + strings.Repeat("k", 5000) + `":1,"lines":[` + strings.Repeat(`{"sku":1},`, 99) + `{"sku":1}]}`: `and 96 more`,
	} {
		err := s.Validate(jsontext.Value(value))
		if got := fmt.Sprint(err); (err == nil) != (want == "") || !strings.Contains(got, want) || len(got) > 2000 {
			t.Errorf("%.80s: got %v; want %q", value, err, want)
		}
	}
}

// It is not parallel, since it counts the whole process's allocations.
func TestAMillionFaultsTakeLittleMemory(t *testing.T) {
	value := jsontext.Value(`{"ids":[` + strings.Repeat("1,", 1_000_000) + `1]}`)
	const texts = `"type":"array","items":{"type":"string"}`
	for ids, want := range map[string]string{
		`{` + texts + `}`:                             "ids[4]: got number, want string; and more",
		`{` + texts + `,"uniqueItems":true}`:          "ids[4]: got number, want string; and more",
		`{"anyOf":[{` + texts + `},{"type":"null"}]}`: "ids[4]: got number, want string; and more",
		`{"oneOf":[{` + texts + `},{"items":false}]}`: "ids: fits no alternative",
	} {
		s := MustCompile(`{"properties":{"ids":` + ids + `}}`)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := s.Validate(value)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; !strings.HasSuffix(fmt.Sprint(err), want) || used > 1<<20 {
			t.Errorf("%s: %v, in %d bytes", ids, err, used)
		}
	}
}

func TestECMAScriptPatterns(t *testing.T) {
	t.Parallel()
	slow := `"` + strings.Repeat("a", 60) + `!"`
	for _, test := range []struct{ schema, value, want string }{
		{`{"pattern":"^(?!aws:).+$"}`, `"team"`, "<nil>"},
		{`{"pattern":"^(?!aws:).+$"}`, `"aws:team"`, "does not match the pattern ^(?!aws:).+$"},
		{`{"pattern":"^(?=a)a$"}`, `"a\n"`, "does not match the pattern ^(?=a)a$"},
		{`{"pattern":"^(?=.)\\d$"}`, `"٣"`, `does not match the pattern ^(?=.)\d$`},
		{`{"pattern":"^(.)\\1\\u00e9(?<!x)\\p{L}$"}`, `"aaéü"`, "<nil>"},
		{`{"pattern":"^(?!-)[\\w\\_\\@]{1,2048}$"}`, `"a_@"`, "<nil>"},
		{`{"pattern":"^(?=(a|aa)+\\1$)"}`, slow, errSlowPattern.Error()},
		{`{"not":{"pattern":"^(?=(a|aa)+\\1$)"}}`, slow, errSlowPattern.Error()},
	} {
		if got := fmt.Sprint(MustCompile(test.schema).Validate(jsontext.Value(test.value))); got != test.want {
			t.Errorf("%s on %s: got %s; want %s", test.schema, test.value, got, test.want)
		}
	}
}

func TestListable(t *testing.T) {
	t.Parallel()
	for input, want := range map[string]string{
		``: `{"type":"object","properties":{}}`,
		`{"properties":{"default":{"anyOf":[{"enum":["a","b","\u0061",1,1.0,9007199254740993,9007199254740992]}]}},"type":"object"}`: `{"properties":{"default":{"anyOf":[{"enum":["a","b",1,9007199254740993,9007199254740992]}]}},"type":"object"}`,
		`{"default":{"enum":[1,1]}}`: `{"type":"object","default":{"enum":[1,1]},"properties":{}}`,
	} {
		if got := Listable(jsontext.Value(input)); string(got) != want {
			t.Errorf("%s: got %s; want %s", input, got, want)
		}
	}
}

func TestAHugeNumberCannotSlipThroughOneOf(t *testing.T) {
	t.Parallel()
	if err := MustCompile(`{"oneOf":[{"type":"number"},{"minimum":1}]}`).Validate(jsontext.Value(`1e9999`)); err == nil {
		t.Error("it passed")
	}
}

func TestPrune(t *testing.T) {
	t.Parallel()
	const value = `{"z": 1.50, "a": {"x": 1, "y": [{"p": 1, "q": 2}, {"p": 3, "q": 4}]}, "\u0062": {"a": {"n": 1}, "n": 2}}`
	for document, want := range map[string]string{
		`{"type":"object"}`:              value,
		`{"properties":{}}`:              value,
		`{"properties":{"b":{},"z":{}}}`: `{"z":1.50,"\u0062":{"a": {"n": 1}, "n": 2}}`,
		`{"properties":{"m":{}},"required":["z"],"additionalProperties":true}`:                                    `{"z":1.50}`,
		`{"properties":{"a":{"properties":{"y":{"items":{"properties":{"q":{}}}}}}}}`:                             `{"a":{"y":[{"q":2},{"q":4}]}}`,
		`{"properties":{"a":{"properties":{"y":{"prefixItems":[{"properties":{"p":{}}}]}}}}}`:                     `{"a":{"y":[{"p":1},{"p": 3, "q": 4}]}}`,
		`{"properties":{"a":{"$ref":"#/$defs/x"}},"$defs":{"x":{"properties":{"x":{}}}}}`:                         `{"a":{"x":1}}`,
		`{"additionalProperties":{"properties":{"x":{}}}}`:                                                        `{"z":1.50,"a":{"x":1},"\u0062":{}}`,
		`{"properties":{"a":{"$ref":"#"},"b":{"$ref":"#"}}}`:                                                      `{"a":{},"\u0062":{"a":{}}}`,
		`{"allOf":[{"properties":{"z":{}}}],"anyOf":[{"properties":{"a":{"properties":{"x":{}}}}}]}`:              `{"z":1.50,"a":{"x":1}}`,
		`{"if":{"properties":{"z":{"const":2}}},"else":{"oneOf":[{"properties":{"b":{"properties":{"n":{}}}}}]}}`: `{"z":1.50,"\u0062":{"n":2}}`,
	} {
		if got, err := MustCompile(document).ValidateAndPrune(jsontext.Value(value)); string(got) != want {
			t.Errorf("%s: got %s, %v; want %s", document, got, err, want)
		}
	}
	strict := MustCompile(`{"properties":{"z":{}},"additionalProperties":false}`)
	if got, err := strict.ValidateAndPrune(jsontext.Value(value)); err == nil {
		t.Errorf("got %s; want the whole value validated before it is pruned", got)
	}
}

func TestDefaultsAndProperties(t *testing.T) {
	t.Parallel()
	s := MustCompile(`{"properties":{"z":{"default":1.50},"q":{"type":"string","default":null},"a/~ b":{"$ref":"#/$defs/d"}},
		"allOf":[{"properties":{"m":{"default":{"y":1,"b":2}}}}],"anyOf":[{"properties":{"maybe":{"default":1}}}],"$defs":{"d":{"default":"d"}}}`)
	if got, want := s.Properties(), []string{"a/~ b", "m", "maybe", "q", "z"}; !slices.Equal(got, want) {
		t.Errorf("properties: got %q; want %q", got, want)
	}
	for args, want := range map[string]string{
		`{}`:               `{"z":1.50,"a/~ b":"d","m":{"y":1,"b":2}}`,
		`{"m":null,"z":0}`: `{"m":null,"z":0,"a/~ b":"d"}`,
		`"not an object"`:  `"not an object"`,
	} {
		if got, err := s.FillDefaults(jsontext.Value(args)); string(got) != want || err != nil {
			t.Errorf("%s: got %s; want %s", args, got, want)
		}
	}
}

func TestDefaultsFillAtEveryDepth(t *testing.T) {
	t.Parallel()
	const (
		line = `{"properties":{"n":{"default":1}}}`
		tree = `{"properties":{"n":{"default":1},"child":{"$ref":"#"}}}`
	)
	for _, test := range []struct{ schema, value, want string }{
		{`{"properties":{"o":` + line + `}}`, `{ "o": { }, "x": {} }`, `{ "o": {"n":1 }, "x": {} }`},
		{`{"properties":{"o":` + line + `}}`, `{}`, `{}`},
		{`{"properties":{"o":` + line + `}}`, `{"o":null}`, `{"o":null}`},
		{`{"properties":{"o":{"default":{},"allOf":[` + line + `]}}}`, `{}`, `{"o":{"n":1}}`},
		{`{"properties":{"o":{"anyOf":[` + line + `]}}}`, `{"o":{}}`, `{"o":{}}`},
		{`{"properties":{"l":{"items":` + line + `}}}`, `{"l":[{"a":[]},{"\u006e":2},3,{}]}`, `{"l":[{"a":[],"n":1},{"\u006e":2},3,{"n":1}]}`},
		{tree, `{"child":{"child":{}}}`, `{"child":{"child":{"n":1},"n":1},"n":1}`},
		{`{"properties":{"child":{"$ref":"#","default":{}}}}`, `{}`, `{"child":{"child":{}}}`},
	} {
		if got, err := MustCompile(test.schema).FillDefaults(jsontext.Value(test.value)); string(got) != test.want {
			t.Errorf("%s of %s: got %s, %v; want %s", test.schema, test.value, got, err, test.want)
		}
	}
	long := MustCompile(`{"items":{"properties":{"n":{"default":"` + strings.Repeat("x", 1<<10) + `"}}}}`)
	if _, err := long.FillDefaults(jsontext.Value("[" + strings.Repeat("{},", 1<<12) + "{}]")); fmt.Sprint(err) != "past the limit request (4MiB)" {
		t.Errorf("4 MiB of defaults: %v", err)
	}
}

func TestLoadErrorsPointIntoTheSchema(t *testing.T) {
	t.Parallel()
	for property, want := range map[string]string{
		`{type: strng}`:                      `test.yaml:6:19: bad schema at properties.id.type: expected one of array, boolean, integer, null, number, object, string, got "strng"; did you mean "string"?`,
		`{required: true}`:                   `test.yaml:6:23: bad schema at properties.id.required: expected a list`,
		`{minimum: low}`:                     `test.yaml:6:22: bad schema at properties.id.minimum: got string, want number`,
		`{pattern: "(?=a"}`:                  `test.yaml:6:22: bad schema at properties.id.pattern:`,
		`{$ref: "#/$defs/gone"}`:             `test.yaml:6:19:`,
		`{$ref: "https://127.0.0.1/s.json"}`: `test.yaml:6:19:`,
		`{$ref: "#/properties/id"}`:          `test.yaml:6:12: bad schema at properties.id: this schema refers to itself`,
		`{maximum: 1e+9999999}`:              `test.yaml:`,
	} {
		env := loadEnv(t, "tools:\n- name: t\n  static: 1\n  output_schema:\n     properties:\n       id: "+property+"\n")
		Compile(t.Context(), env, env.Server.Tools[0].OutputSchema)
		if got := configtest.Report(env.Problems); !strings.HasPrefix(got, want) {
			t.Errorf("%s:\n got %s\nwant %s", property, got, want)
		}
	}
}

func TestNoFileIsLoaded(t *testing.T) {
	t.Parallel()
	path := configtest.Write(t, `{"type":"string"}`)
	if _, err := compile(jsontext.Value(`{"$ref":"file://` + path + `"}`)); err == nil {
		t.Error("the file was read")
	}
}

func TestRegistry(t *testing.T) {
	t.Parallel()
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, known := map[string]string{
			"/subjects/a%2Fb/versions/latest":   `{"subject":"a/b","id":1,"version":2,"schemaType":"JSON","schema":"{\"required\": [\"new\"]}"}`,
			"/subjects/a%2Fb/versions/1":        `{"subject":"a/b","id":1,"version":1,"schemaType":"JSON","schema":"{\"required\": [\"old\"]}"}`,
			"/subjects/avro/versions/latest":    `{"schema":"{\"type\":\"record\"}"}`,
			"/subjects/proto/versions/latest":   `{"schemaType":"PROTOBUF","schema":"syntax"}`,
			"/subjects/refs/versions/latest":    `{"schemaType":"JSON","schema":"{}","references":[{"name":"x","subject":"x","version":1}]}`,
			"/subjects/bad/versions/latest":     `{"schemaType":"JSON","schema":"{\"type\":1}"}`,
			"/subjects/gzipped/versions/latest": `{"schemaType":"JSON","schema":"{\"required\": [\"small\"]}"}`,
			"/subjects/page/versions/latest":    `<html>`,
		}[r.URL.EscapedPath()]
		if !known || r.Header.Get("Authorization") != "Basic key" {
			w.WriteHeader(http.StatusNotFound)
			body = `{"error_code":40401,"message":"Subject not found."}`
		}
		if r.URL.Path != "/subjects/gzipped/versions/latest" {
			fmt.Fprint(w, body)
			return
		}
		w.Header().Set("Content-Encoding", "gzip")
		compressed := gzip.NewWriter(w)
		defer compressed.Close()
		fmt.Fprint(compressed, body)
	}))
	defer registry.Close()
	load := func(subject string, offline bool) string {
		env := loadEnv(t, fmt.Sprintf(`
egress: {hosts: ["127.0.0.1:*"], allow_private: true}
tools: [{name: t, static: 1, input_schema: {registry: "%s/", headers: {authorization: Basic key}, subject: %s}}]`, registry.URL, subject))
		env.Offline, env.Transport = offline, &http.Transport{DisableCompression: true, DisableKeepAlives: true}
		s := Compile(t.Context(), env, env.Server.Tools[0].InputSchema)
		return configtest.Report(env.Problems) + string(s.JSON())
	}
	for subject, want := range map[string]string{
		"a/b": `{"required":["new"]}`, "a/b, version: 1": `{"required":["old"]}`, "gone": `404 "Subject not found."`,
		"gzipped": `{"required":["small"]}`,
		"avro":    `got "AVRO"`, "proto": `got "PROTOBUF"`, "refs": "other subjects", "bad": "bad schema at type", "page": `has a "schema"`,
	} {
		if got := load(subject, false); !strings.Contains(got, want) {
			t.Errorf("%s: got %s; want %s", subject, got, want)
		}
	}
	if got := load("a/b", true); !strings.Contains(got, "warning: the schema of subject") || !strings.HasSuffix(got, `{"type":"object"}`) {
		t.Errorf("offline: got %s", got)
	}
}

func randomSchema(random *rand.Rand, depth int) jsontext.Value {
	if random.IntN(12) == 0 {
		return jsontext.Value(rawjsontest.Pick(random, "true", "false", `{"$ref":"#/$defs/shared"}`))
	}
	var schema rawjson.Object
	for range random.IntN(4) {
		sub := func() jsontext.Value { return randomSchema(random, depth-1) }
		switch choice := random.IntN(1 + 2*min(depth, 1)); choice {
		case 0:
			leaf := rawjson.Split([]byte("{" + rawjsontest.Pick(random,
				`"type":"object"`, `"type":"array"`, `"type":"integer"`, `"type":["number","null"]`, `"type":["string","boolean"]`,
				`"required":["a"]`, `"required":["b","c"]`, `"enum":["","a",null]`, `"enum":[1,"a"]`, `"const":42`, `"minimum":1`, `"maximum":2.5`,
				`"maximum":9007199254740992`, `"minLength":2`, `"maxLength":2`, `"pattern":"[a.]"`, `"minItems":1`, `"maxItems":1`,
				`"prefixItems":[{"type":"integer"}]`, `"patternProperties":{"^b":{"type":"string"}}`, `"if":{"required":["a"]}`,
				`"uniqueItems":true`, `"maxProperties":1`, `"additionalProperties":false`, `"unevaluatedProperties":false`, `"$ref":"#/$defs/shared"`,
			) + "}"))[0]
			schema = schema.With(leaf.Key, leaf.Value)
		case 1:
			schema = schema.With("properties", rawjson.Object{}.With(rawjsontest.Pick(random, rawjsontest.Keys...), sub()).With("a", sub()).JSON())
		default:
			if random.IntN(2) == 0 {
				schema = schema.With(rawjsontest.Pick(random, "items", "items", "additionalProperties", "not", "then", "else"), sub())
			} else {
				schema = schema.With(rawjsontest.Pick(random, "allOf", "anyOf", "oneOf"), rawjson.Array([]jsontext.Value{sub(), sub()}[:1+random.IntN(2)]...))
			}
		}
	}
	return schema.JSON()
}

func randomDocument(random *rand.Rand) jsontext.Value {
	return rawjson.Object{
		{Key: "$schema", Value: rawjson.String(rawjsontest.Pick(random, "https://json-schema.org/draft/2020-12/schema", "http://json-schema.org/draft-07/schema#"))},
		{Key: "allOf", Value: rawjson.Array(randomSchema(random, 3))},
		{Key: "$defs", Value: jsontext.Value(`{"shared":{"type":["object","integer"],"properties":{"b":{"$ref":"#/$defs/shared"}}}}`)},
	}.JSON()
}

func libraryAccepts(s *Schema, value jsontext.Value) bool {
	decoded, err := decode(value)
	return err == nil && s.root.schema.Validate(decoded) == nil
}

func TestTheRawCheckAgreesWithTheLibrary(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(4, 4))
	verdicts := map[bool]int{}
	for range 1500 {
		document := randomDocument(random)
		s := MustCompile(string(document))
		for range 20 {
			value := rawjsontest.Value(random, 3)
			want := libraryAccepts(s, value)
			verdicts[want]++
			pruned := s.Prune(value)
			for _, k := range []*keep{nil, s.kept()} {
				w := walker{Cursor: rawjson.Cursor{Data: value}, largest: random.IntN(40)}
				if got := w.value(s.root, k); got != want || got && k != nil && string(w.out) != string(pruned) {
					t.Fatalf("%s on %s: got %v, %s; want %v, %s", document, value, got, w.out, want, pruned)
				}
			}
			if err := (&walker{largest: random.IntN(40)}).explain(s.root, value); (err == nil) != want {
				t.Fatalf("%s on %s: explained as %v", document, value, err)
			}
			if !pruned.IsValid() || string(s.Prune(pruned)) != string(pruned) {
				t.Fatalf("%s on %s: pruned to %s", document, value, pruned)
			}
		}
	}
	if min(verdicts[true], verdicts[false]) < 5000 {
		t.Errorf("the cases are one-sided: %v", verdicts)
	}
}

// BenchmarkValidate100KB is why rule.go exists beside the library.
func BenchmarkValidate100KB(b *testing.B) {
	s := MustCompile(`{"type":"array","items":{"$ref":"#/$defs/row"},"$defs":{"row":{"type":"object","required":["id"],"properties":{
		"id":{"type":"integer"},"title":{"type":"string"},"state":{"enum":["open","closed"]},"user":{"properties":{"login":{"type":"string"}}}}}}}`)
	row := jsontext.Value(`{"id":1234567,"title":"Fix the thing","state":"open","user":{"login":"ada","id":7,"url":"https://example.com/ada"},` +
		`"labels":[{"name":"bug"},{"name":"p1"}],"body":"` + strings.Repeat("words ", 55) + `"}`)
	value := rawjson.Array(slices.Repeat([]jsontext.Value{row}, 200)...)
	for name, accepts := range map[string]func() bool{
		"library":       func() bool { return libraryAccepts(s, value) },
		"raw":           func() bool { return s.Validate(value) == nil },
		"raw and prune": func() bool { _, err := s.ValidateAndPrune(value); return err == nil },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if !accepts() {
					b.Fatal("refused")
				}
			}
		})
	}
}

func BenchmarkCompile(b *testing.B) {
	for b.Loop() {
		MustCompile(`{"type":"object","required":["id"],"properties":{"id":{"type":"string"},"limit":{"type":"integer","default":10}}}`)
	}
}
