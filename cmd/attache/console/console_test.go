package console

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/cmd/attache/graph"
	"github.com/attache-mcp/attache/cmd/attache/trial"
	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/envoy/egress"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/seal"
	"github.com/attache-mcp/attache/processor/web"
)

type answering string

func (body answering) RoundTrip(*http.Request) (*http.Response, error) {
	response := httptest.NewRecorder()
	response.Header().Set("content-type", "application/json")
	_, _ = response.WriteString(string(body))
	return response.Result(), nil
}

// serve loads a file of so many tools, with the console if one is given.
func serve(t testing.TB, tools int, c *Console) (*gateway.Loaded, http.Handler) {
	var text strings.Builder
	text.WriteString("egress: {hosts: [shop.example.com]}\nfilters: [{rbac: {rules: [{allow: '*', deny: tool_1}]}}]\ntools:\n")
	for i := range tools {
		fmt.Fprintf(&text, `- {name: tool_%d, description: "Get one catalog, with its items, their prices and their sellers.", `+
			`input_schema: {type: object, properties: {id: {type: string}}}, http: {url: "https://shop.example.com/${args.id}"}}`+"\n", i)
	}
	path := filepath.Join(t.TempDir(), "tools.yaml")
	if err := os.WriteFile(path, []byte(text.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	tree, problems := gateway.Parse(path, true)
	tree.Endpoint.LocalConsole = true
	compiler := gateway.NewCompiler(zap.NewNop())
	t.Cleanup(func() { _ = compiler.Close() })
	compiler.Transport = func(*config.Server) http.RoundTripper {
		return answering(`{"text":"` + strings.Repeat("a", 1000) + `"}`)
	}
	if c != nil {
		c.Prepare(&compiler.Options)
	}
	loaded, err := compiler.Compile(t.Context(), tree, problems)
	if err != nil {
		t.Fatal(err)
	}
	if c == nil {
		return loaded, nil
	}
	site := &web.Site{Snapshot: loaded.Snapshot, Keys: seal.New("a key"), Log: zap.NewNop()}
	return loaded, site.Assemble([]func(*web.Site){c.Attach(loaded, func() []egress.Reached { return nil })})
}

func get(t testing.TB, site http.Handler, page string) string {
	response := httptest.NewRecorder()
	site.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "http://localhost/attache/"+page, nil))
	if response.Code != http.StatusOK {
		t.Fatalf("%s: HTTP %d: %s", page, response.Code, response.Body)
	}
	return response.Body.String()
}

func callTool(t testing.TB, loaded *gateway.Loaded, name string) compose.Reply {
	request := trial.Request{Op: compose.OpCall, Key: name, Args: jsontext.Value(`{"id":"7"}`)}
	return request.RunFor(t.Context(), loaded.Snapshot, loaded.NewCall(&compose.Caller{}), compose.Mute{})
}

func TestLongListsComeInPages(t *testing.T) {
	t.Parallel()
	_, site := serve(t, 121, New())
	for page, want := range map[string]string{
		"tools": "1–50 of 120", "tools?page=2&q=catalog": `href="/attache/tools?page=3&amp;q=catalog"`, "tools?page=99": "101–120 of 120",
		"tools?page=-1": "1–50 of 120", "tools?q=nothing": "Nothing matches", "access": "may use 120 of 121", "access?view=steps": "No tool is a workflow",
	} {
		if got := get(t, site, page); !strings.Contains(got, want) {
			t.Errorf("%s lacks %q: %s", page, want, got)
		}
	}
}

func TestWhatIsKeptIsBounded(t *testing.T) {
	t.Parallel()
	c := New()
	loaded, _ := serve(t, 2, c)
	callTool(t, loaded, "tool_1")
	callTool(t, loaded, strings.Repeat("x", 1<<20))
	for range keptCalls + 10 {
		callTool(t, loaded, "tool_0")
	}
	all := c.recent.all()
	if oldest := all[len(all)-1]; len(all) != keptCalls+2 || oldest.RefusedBy != "rbac in tools" || len(all[len(all)-2].Name) > 2*maxLabel {
		t.Errorf("kept %d calls, the oldest being %+v", len(all), oldest)
	}
	if got := c.recent.usage(time.Now()); len(got) != 2 || got[0].Calls != keptCalls+10 || got[1].Name != otherTools || got[1].Errors != 2 {
		t.Errorf("the totals are %+v", got)
	}
	if got := c.recent.usage(time.Now().Add(time.Hour)); got != nil {
		t.Errorf("an hour later, the totals are %+v", got)
	}

	call := loaded.NewCall(&compose.Caller{Token: "the-callers-token"})
	for range 1000 {
		call.Trace(compose.Event{Kind: compose.EventRequest, URL: "https://user:password@shop.example.com/7?q=1", Sent: []byte("a body")})
	}
	call.Trace(compose.Event{Kind: compose.EventStep, Err: errors.New("bad the-callers-token")})
	events := tracerOf(call).events
	if len(events) != maxEvents+1 || events[0].URL != "shop.example.com" || events[0].Sent != nil || events[maxEvents].Err.Error() != "bad ${principal.token}" {
		t.Errorf("kept %d events, from %+v to %+v", len(events), events[0], events[len(events)-1])
	}
}

const formSchema = `{"required":["text"],"$defs":{"t":{"type":"string"}},"properties":{"text":{"$ref":"#/$defs/t"},"count":{"type":["integer","null"],"minimum":1},` +
	`"on":{"type":"boolean"},"size":{"enum":["s",2]},"lines":{"type":"array","items":{"type":"string"}}}}`

func TestAFormGivesArgumentsOrFaults(t *testing.T) {
	t.Parallel()
	for sent, want := range map[string]string{
		`arg.text=+a%0D%0Ab&arg.count=9007199254740993&arg.on=false&arg.size="s"&arg.lines=[ "x" ]`: `{"text":" a\nb","count":9007199254740993,"on":false,"size":"s","lines":["x"]}`,

		`arg.text=7&arg.count=+`:     `{"text":"7"}`,
		`arg.count=0&arg.lines=[1]`:  `{"count":0,"lines":[1]} text: is required count: must be at least 1 lines: lines[0]: got number, want string`,
		`arg.count=1,5&arg.lines=[`:  ` count: must be a number lines: is not valid JSON: unexpected EOF`,
		`json=[]`:                    ` must be a JSON object`,
		`json={"text":"a","more":1}`: `{"text":"a","more":1}`,
	} {
		values, _ := url.ParseQuery(sent)
		f := newForm(jsontext.Value(formSchema))
		args := f.read(values)
		if args != nil {
			f.blame(args)
		}
		got := append([]string{string(args)}, f.Faults...)
		for _, field := range f.Fields {
			for _, fault := range field.Faults {
				got = append(got, field.Name+": "+fault)
			}
		}
		if !strings.HasPrefix(strings.Join(got, " "), want) {
			t.Errorf("%s\n got %s\nwant %s", sent, strings.Join(got, " "), want)
		}
	}
}

// FuzzSwitchingViews checks that arguments which go from JSON to the form come back the same.
func FuzzSwitchingViews(f *testing.F) {
	for _, seed := range []string{`{"text":"a\nb","count":1,"on":true,"size":2,"lines":["\u202e"]}`, `{"text":""}`, `{"more":1}`, `{"count":null}`, `{"size":"m"}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		edited := newForm(jsontext.Value(formSchema))
		before := edited.read(url.Values{"json": {text}})
		if before == nil {
			return
		}
		edited.switchView(before)
		if edited.AsJSON {
			return
		}
		sent := url.Values{}
		for _, field := range edited.Fields {
			sent.Set("arg."+field.Name, field.Value)
		}
		after := newForm(jsontext.Value(formSchema)).read(sent)
		if errors.Join(before.Canonicalize(), after.Canonicalize()) != nil || string(before) != string(after) {
			t.Errorf("%s came back as %s", before, after)
		}
	})
}

func TestBoxesDoNotOverlap(t *testing.T) {
	t.Parallel()
	chart := &graph.Chart{Edges: []graph.Edge{{From: 0, To: 3}, {From: 3, To: 1}, {From: 3, To: 2}, {From: 0, To: 2}, {From: 0, To: 4}}}
	for i := range 5 {
		chart.Nodes = append(chart.Nodes, graph.Node{Lines: strings.Fields(strings.Repeat("a-line ", i+1))})
	}
	d := layOut(chart)
	for i, a := range d.Boxes {
		if a.X+a.Width > d.Width || a.Y+a.Height > d.Height {
			t.Errorf("box %d is outside the diagram", i)
		}
		for j, b := range d.Boxes[:i] {
			if a.X < b.X+b.Width && b.X < a.X+a.Width && a.Y < b.Y+b.Height && b.Y < a.Y+a.Height {
				t.Errorf("boxes %d and %d overlap", i, j)
			}
		}
	}
	for _, edge := range chart.Edges {
		if d.Boxes[edge.From].X >= d.Boxes[edge.To].X {
			t.Errorf("%+v does not point right", edge)
		}
	}
}

// BenchmarkCall has no Envoy or network, so its difference is the console's whole cost and its ratio means little.
func BenchmarkCall(b *testing.B) {
	for name, c := range map[string]*Console{"off": nil, "on": New()} {
		b.Run(name, func(b *testing.B) {
			loaded, _ := serve(b, 2, c)
			b.ReportAllocs()
			for b.Loop() {
				if reply := callTool(b, loaded, "tool_0"); trial.Failed(reply) {
					b.Fatal(trial.Text(reply))
				}
			}
		})
	}
}

func BenchmarkPagesWith10000Tools(b *testing.B) {
	_, site := serve(b, 10_000, New())
	for _, page := range []string{"", "tools", "tools?q=prices+sellers", "tools/tool_9999", "health", "access", "access?view=mounts", "access?view=steps"} {
		b.Run(page, func(b *testing.B) {
			for b.Loop() {
				get(b, site, page)
			}
		})
	}
}
