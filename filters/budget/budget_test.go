package budget_test

import (
	"bytes"
	"compress/flate"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/schema"
	"github.com/attache-mcp/attache/filters/filtertest"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/state"
	"github.com/attache-mcp/attache/internal/tokens"
)

func TestMain(m *testing.M) { filtertest.Main(m) }

const tools = filtertest.Endpoint + `
tools:
  - {name: echo, static: "${args.value}"}
  - {name: raw, result: raw, static: "${args.value}"}
  - {name: scoped, scope: "orders:read", static: "${args.value}"}
  - {name: count, steps: [{name: all, tool: {name: echo, arguments: "${args}"}}], response: {template: "${size(steps.all.body)}"}}
`

const budget = "budget: {max_tokens: 400}"

func serve(t *testing.T, store state.Store, filters ...string) *filtertest.Served {
	return filtertest.Serve(t, store, tools+"filters:\n  - "+strings.Join(filters, "\n  - "))
}

func orders(count int) string {
	var all []string
	for i := range count {
		all = append(all, fmt.Sprintf(`{"id":%d,"status":"open","buyer":{"name":"Bo","mail":"bo%d@example.com"},"lines":[{"sku":"a","n":1}]}`, i, i))
	}
	return "[" + strings.Join(all, ",") + "]"
}

// call returns the result, and the id that it has.
func call(s *filtertest.Served, who, tool, value string) (rawjson.Object, string) {
	result := s.Invoke(s.Request(who, "call "+tool+` {"value":`+value+`}`)).Result.Members
	return result, rawjson.Text(result.Get("_meta"), "attache/resultId")
}

func firstText(result rawjson.Object) string {
	return filtertest.Describe(compose.Reply{Result: &compose.Result{Members: result}})
}

func read(id, more string) string { return fmt.Sprintf(`call read_result {"id":%q%s}`, id, more) }

func TestAPreviewShowsShapeAndSize(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, budget)
	var wide []string
	for i := range 500 {
		wide = append(wide, fmt.Sprintf(`"key%d":%d`, i, i))
	}
	for name, test := range map[string]struct{ value, want string }{
		"an array":      {orders(100), `…"size":"array of 100 items","preview":[{"id":0,"status":"open","buyer":{…more items"]}`},
		"a page":        {`{"total":100,"data":` + orders(100) + `}`, `…"size":"object of 2 members","preview":{"total":100,"data":[{"id":0,…more items"]}}`},
		"a wide object": {"{" + strings.Join(wide, ",") + "}", `…"preview":{"key0":0,…480 more members"}}`},
		"a long member": {`{"log":"` + strings.Repeat("Zoë ran. ", 900) + `"}`, `…"preview":{"log":"Zoë ran. …7700 more characters"}}`},
		"a text":        {`"` + strings.Repeat(`\"line\"\n`, 900) + `"`, `…"size":"text of 6300 characters","preview":"\"line\"\n…`},
		"a huge key":    {`{"` + strings.Repeat("k9", 900) + `":1}`, `…object of 1 members"}`},
	} {
		result, id := call(s, "ann", "echo", test.value)
		text := firstText(result)
		if !jsontext.Value(text).IsValid() || !filtertest.Matches(text, test.want) || id == "" || rawjson.Text([]byte(text), "id") != id || tokens.Estimate(text) > 400 {
			t.Errorf("%s: id %q, %d tokens: %s", name, id, tokens.Estimate(text), text)
		}
	}
}

func TestWhatIsLeftWhole(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, budget)
	image := `{"type":"image","mimeType":"image/png","data":"` + strings.Repeat("iVBO", 9000) + `"}`
	s.Expect(
		filtertest.Step{"ann", `call echo {"value":` + orders(3) + `}`, orders(3)},
		filtertest.Step{"ann", `call count {"value":` + orders(100) + `}`, "100"},
		filtertest.Step{"ann", "list", "echo raw scoped count read_result"},
	)
	if result, id := call(s, "ann", "raw", `{"content":[`+image+`]}`); id != "" {
		t.Errorf("an image became %.200s", result.JSON())
	}
	result, id := call(s, "ann", "raw", `{"content":[{"type":"text","text":"100 orders"},`+image+`],"structuredContent":{"data":`+orders(100)+`},"_meta":{"a":1}}`)
	if !strings.HasSuffix(string(result.Get("content")), `{"type":"text","text":"100 orders"},`+image+`]`) || result.Get("structuredContent") != nil || rawjson.Get(result.Get("_meta"), "a") == nil {
		t.Errorf("got %.900s", result.JSON())
	}
	s.Expect(filtertest.Step{"ann", read(id, `,"pointer":"/data/99/id"`), `{"value":99}`})

	s = serve(t, nil, "budget: {max_tokens: 400, mode: warn}")
	s.Expect(filtertest.Step{"ann", `call echo {"value":` + orders(100) + `}`, orders(100)}, filtertest.Step{"ann", "list", "echo raw scoped count"})
	if want := []string{"budget: the result has more than 400 tokens"}; !slices.Equal(s.Warnings, want) {
		t.Errorf("warnings = %q", s.Warnings)
	}
}

func TestReadResult(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, budget, "rbac: {rules: [{allow: [echo, scoped]}]}")
	_, id := call(s, "ann", "echo", `{"a/b":"Zoë ran","none":[],"big":[`+orders(100)+`],"data":`+orders(100)+`}`)
	for more, want := range map[string]string{
		`,"pointer":"/data","fields":["id"],"offset":97`:                     `{"total":100,"value":[{"id":97},{"id":98},{"id":99}]}`,
		`,"pointer":"/data","fields":["buyer.name","lines.sku"],"limit":1.0`: `{"total":100,"next_offset":1,"value":[{"buyer":{"name":"Bo"},"lines":[{"sku":"a"}]}]}`,
		`,"pointer":"/data","offset":1e30`:                                   `{"total":100,"value":[]}`,
		`,"pointer":"/data/7/buyer"`:                                         `{"total":2,"value":{"name":"Bo","mail":"bo7@example.com"}}`,
		`,"pointer":"/a~1b","offset":2,"limit":3`:                            `{"total":7,"next_offset":5,"value":"ë r"}`,
		`,"pointer":"/none","fields":["id"]`:                                 `{"value":[]}`,
		`,"pointer":"/big"`:                                                  `{"total":1,"value":[[{"id":0,…more items"]],"note":"This one is cut…`,
		``:                                                                   `{"total":4,"next_offset":2,"value":{"a/b":"Zoë ran","none":[]}}`,
		`,"pointer":"data"`:                                                  "failed: pointer: expected a JSON Pointer…",
		`,"pointer":"/data/100"`:                                             `failed: pointer: there is no "100" in this array of 100 items`,
		`,"pointer":"/data","fields":["name"]`:                               "failed: fields: there is none of them …which has id, status, buyer, lines",
		`,"offset":-1`:                                                       "failed: …offset…",
	} {
		s.Expect(filtertest.Step{"ann", read(id, more), want})
	}
	const unknown = "failed: you have no result with the id…"
	s.Expect(filtertest.Step{"bob", read(id, ""), unknown}, filtertest.Step{"", read(id, ""), unknown}, filtertest.Step{"ann/other", read(id, ""), `{"total":4…`})

	_, id = call(s, "/one", "echo", orders(100))
	s.Expect(filtertest.Step{"/two", read(id, ""), unknown}, filtertest.Step{"/one", read(id, ""), `{"total":100…`})

	_, id = call(s, "ann", "scoped", orders(100))
	ctx, r := s.Request("ann", read(id, ""))
	r.Caller.Scopes = nil
	if got := filtertest.Describe(s.Invoke(ctx, r)); !filtertest.Matches(got, unknown) {
		t.Errorf("without the tool's scope: %s", got)
	}
}

func TestPagesAreWithinTheBudgetAndAddUpToTheWhole(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, budget)
	for _, whole := range []string{orders(100), `"` + strings.Repeat(`\"語\"\n`, 900) + `"`} {
		_, id := call(s, "ann", "echo", whole)
		var parts []string
		for offset := jsontext.Value("0"); offset != nil; {
			page := []byte(s.Do("ann", read(id, `,"offset":`+string(offset))))
			value := rawjson.Get(page, "value")
			if len(value) <= 2 || tokens.Estimate(page) > 400 {
				t.Fatalf("%d tokens: %s", tokens.Estimate(page), page)
			}
			parts, offset = append(parts, string(value[1:len(value)-1])), rawjson.Get(page, "next_offset")
		}
		if separator := map[byte]string{'[': ","}[whole[0]]; strings.Join(parts, separator) != whole[1:len(whole)-1] {
			t.Errorf("the pages differ from the whole: %q", parts)
		}
	}
}

func TestOnlyWhatPassedEveryFilterIsKept(t *testing.T) {
	t.Parallel()
	const redact = "content: {pii: redact}"
	for _, at := range []struct{ outer, inner string }{
		{outer: budget + ", " + redact},
		{outer: redact + ", " + budget},
		{outer: redact, inner: budget},
		{outer: "budget: {max_tokens: 900}, " + budget + ", " + redact, inner: "budget: {max_tokens: 800}"},
	} {
		s := filtertest.Serve(t, nil, fmt.Sprintf("filters: [%s]\nmounts: [{name: shop, filters: [%s], tools: [{name: all, static: %s}]}]", at.outer, at.inner, orders(100)))
		_, id := call(s, "ann", "all", "null")
		got := s.Do("ann", read(id, `,"offset":50`))
		if !strings.Contains(got, `"id":50,`) || strings.Contains(got, "@example.com") || tokens.Estimate(got) > 400 {
			t.Errorf("got %s", got)
		}
	}
}

func TestAFailureStaysOneAndKeepsNoSecret(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, budget)
	ctx, r := s.Request("ann", `call raw {"value":{"isError":true,"content":[{"type":"text","text":"`+strings.Repeat("no luck ", 900)+`hunter2hunter2"}]}}`)
	r.Secrets.Add("hunter2hunter2", "${credentials}")
	result := s.Invoke(ctx, r).Result
	if !result.IsError() {
		t.Errorf("got %s", result.Members.JSON())
	}
	s.Expect(filtertest.Step{"ann", read(rawjson.Text(result.Members.Get("_meta"), "attache/resultId"), `,"offset":7200`), `…"value":"${credentials}"}`})
}

func TestAListedOutputSchemaStillHolds(t *testing.T) {
	t.Parallel()
	page := `{"data":` + orders(100) + `}`
	for name, test := range map[string]struct{ schema, value, want string }{
		"an open object":  {`{"type":"object"}`, page, `{"attache/preview":{"id":"…"data":[{"id":0,…}]}]}`},
		"a closed object": {`{"type":"object","additionalProperties":false,"properties":{"data":{"type":"array"}}}`, page, `{"data":[{"id":0,…`},
		"an array":        {`{"type":"array","items":{"type":"object"}}`, orders(100), `[{"id":0,…`},
		"a least length":  {`{"type":"array","minItems":100}`, orders(100), orders(100)},
		"a pattern":       {`{"type":"array","items":{"pattern":"z$"}}`, "[" + strings.Repeat(`"`+strings.Repeat("a b ", 70)+`z",`, 20) + `"z"]`, `["a b …z"]`},
	} {
		s := filtertest.Serve(t, nil, `tools: [{name: echo, static: "${args.value}", output_schema: `+test.schema+"}]\nfilters: ["+budget+"]")
		result, id := call(s, "", "echo", test.value)
		structured := result.Get("structuredContent")
		if err := schema.MustCompile(test.schema).Validate(structured); err != nil || id == "" || !filtertest.Matches(string(structured), test.want) {
			t.Errorf("%s: %v: %.900s", name, err, structured)
		}
		if size := tokens.Estimate(structured) + tokens.Estimate(firstText(result)); size > 400 && test.want != test.value {
			t.Errorf("%s: %d tokens", name, size)
		}
	}
}

// recording is a store that notes all that it is given.
type recording struct {
	state.Store
	given []byte
}

func (r *recording) Set(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	r.given = append(append(r.given, key...), value...)
	if _, err := io.ReadAll(flate.NewReader(bytes.NewReader(value))); err == nil {
		return errors.New("it is only compressed")
	}
	return r.Store.Set(ctx, key, value, ttl)
}

func (r *recording) Swap(ctx context.Context, key string, old, fresh []byte, ttl time.Duration) (bool, error) {
	r.given = append(append(r.given, key...), fresh...)
	return r.Store.Swap(ctx, key, old, fresh, ttl)
}

func TestTheStoreCannotReadAResult(t *testing.T) {
	t.Parallel()
	store := &recording{Store: state.NewMemory()}
	_, id := call(serve(t, store, budget), "ann", "echo", orders(100))
	if given := string(store.given); id == "" || strings.Contains(given, id) || strings.Contains(given, "example.com") {
		t.Errorf("for the id %q, the store was given %s", id, given)
	}
	serve(t, store, budget).Expect(filtertest.Step{"ann", read(id, `,"pointer":"/99/id"`), `{"value":99}`})
}

// refusing is a store that takes nothing.
type refusing struct{ state.Store }

func (refusing) Swap(context.Context, string, []byte, []byte, time.Duration) (bool, error) {
	return false, state.ErrUnavailable
}

func TestWithoutAStoreThereIsStillAPreview(t *testing.T) {
	t.Parallel()
	result, id := call(serve(t, refusing{state.NewMemory()}, budget), "ann", "echo", orders(100))
	if got := firstText(result); id != "" || !filtertest.Matches(got, `{"note":"…could not be kept…"preview":[{"id":0,…`) {
		t.Errorf("id %q: %s", id, got)
	}
}

func TestLoadProblems(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"filters: [budget: {}]":                                              "…max_tokens…",
		"filters: [budget: {max_tokens: 5}]":                                 "…200…",
		"filters: [budget: {max_tokens: 500, nested: true}]":                 "…nested has no effect here…",
		"tools: [{name: read_result, static: 1}]\nfilters: [" + budget + "]": `…also called "read_result"…`,
	} {
		if got := filtertest.Compile(t, nil, text).Problems(); !filtertest.Matches(got, want) {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestCodeSeesWholeValuesAndWhatItReturnsIsMeasured(t *testing.T) {
	t.Parallel()
	s := filtertest.Serve(t, nil, `
tools: [{name: all, static: `+orders(100)+`}, {name: other, static: `+orders(100)+`}]
endpoint: {discovery: code, limits: {code_time: 30s}, toolsets: {few: {only: [other], discovery: search}}}
filters: [`+budget+`]`)
	s.Expect(filtertest.Step{"", "list", "search_tools run_code read_result"}, filtertest.Step{"", `call run_code {"code":"return (await tools.all()).length"}`, "100"})
	id := rawjson.Text([]byte(s.Do("", `call run_code {"code":"return await tools.all()"}`)), "id")
	s.Expect(filtertest.Step{"", `call run_code {"code":"return (await tools.read_result({id: '` + id + `'})).value.length"}`, "100"})

	s.Snapshot, _ = s.Toolset("few")
	own := rawjson.Text([]byte(s.Do("", `call call_tool {"name":"other"}`)), "id")
	s.Expect(
		filtertest.Step{"", "list", "search_tools call_tool read_result"},
		filtertest.Step{"", read(own, `,"pointer":"/99/id"`), `{"value":99}`},
		filtertest.Step{"", `call call_tool {"name":"read_result","arguments":{"id":"` + own + `","pointer":"/9/id"}}`, `{"value":9}`},
		filtertest.Step{"", read(id, ""), "failed: you have no result with the id…"},
	)
}
