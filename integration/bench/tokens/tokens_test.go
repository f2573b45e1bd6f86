//go:build real

// Package tokens counts what ten tasks on a real Gitea cost a model, under each kind of discovery.
// `make bench-tokens` runs it; docs/performance.md says what it counts.
package tokens

import (
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/dop251/goja"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
	"github.com/tiktoken-go/tokenizer/codec"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/rawjson"
)

var (
	page       = flag.String("page", "", "write the tables into this page")
	transcript = flag.Bool("transcript", false, "log what is said in code mode")
)

var tokenizer = codec.NewO200kBase()

func count(t *testing.T, text string) int {
	tokens, err := tokenizer.Count(text)
	if err != nil {
		t.Fatal(err)
	}
	return tokens
}

// cost is the tokens of one task in one mode. calls is the code, or the names and arguments of the calls.
type cost struct{ definitions, searches, calls, results int }

func (c cost) total() int { return c.definitions + c.searches + c.calls + c.results }

// mode is what was measured under one kind of discovery.
type mode struct {
	name  string
	tools int
	// estimated is what attache list says of the listing, and counted what the tokenizer does.
	estimated, counted int
	costs              []cost
}

func TestTokens(t *testing.T) {
	gitea := harness.StartGitea(t)
	seed(t, gitea)
	files := func(discovery string) harness.Files {
		return harness.Files{harness.ToolFile: gitea.Keys() + "openapi: {spec: '" + gitea.URL + "/swagger.v1.json'}\nendpoint: {discovery: " + discovery + "}"}
	}
	gateway := harness.Setup{Files: files("list")}.Run(t)
	sizes := gjson.Get(harness.Attache(t, gateway.Dir, "list", harness.ToolFile, "--json").Stdout, "discovery")

	var modes []mode
	for _, name := range []string{"list", "search", "code"} {
		if name != "list" && !gateway.Reload(t, files(name)) {
			t.Fatalf("%s was refused", name)
		}
		m, definitions := mode{name: name, estimated: int(sizes.Get(name).Int())}, 0
		for _, tool := range rawjson.Elements(rawjson.Get(gateway.Request(t, "tools/list", "").Body, "result", "tools")) {
			m.tools, m.counted, definitions = m.tools+1, m.counted+count(t, string(tool)), definitions+count(t, forModel(tool))
		}
		if ratio := float64(m.estimated) / float64(m.counted); ratio < 0.85 || ratio > 1.15 {
			t.Errorf("%s: attache list estimates %d tokens, and the tokenizer counts %d", name, m.estimated, m.counted)
		}
		for _, task := range tasks() {
			c := conversation{t: t, client: gateway.Client, mode: name, cost: cost{definitions: definitions}}
			c.perform(task)
			m.costs = append(m.costs, c.cost)
		}
		modes = append(modes, m)
	}
	report := tables(modes[0], modes[1], modes[2])
	fmt.Print(report)
	if *page != "" && !t.Failed() {
		publish(t, *page, report)
	}
}

// forModel returns the part of a definition that every client shows to its model.
func forModel(tool jsontext.Value) string {
	var shown rawjson.Object
	for _, key := range []string{"name", "description", "inputSchema"} {
		shown = shown.With(key, rawjson.Get(tool, key))
	}
	return string(shown.JSON())
}

// conversation is one task in one mode.
type conversation struct {
	t      *testing.T
	client harness.Client
	mode   string
	cost
	// shown is all that the searches have returned.
	shown string
}

func (c *conversation) perform(task task) {
	for _, s := range task.searches {
		if c.mode != "list" {
			c.find(s)
		}
	}
	var answer string
	if c.mode == "code" {
		answer = c.call("run_code", object("code", task.code), &c.calls, &c.results)
	} else {
		answer = c.callDirectly(task.code)
	}
	got := jsontext.Value(answer)
	if got.Canonicalize() != nil {
		got = rawjson.String(answer)
	}
	if want, err := json.Marshal(task.answer, json.Deterministic(true)); err != nil || string(got) != string(want) {
		c.t.Errorf("%s, under %s: got %s, want %s (%v)", task.question, c.mode, got, want, err)
	}
}

func object(key, text string) string {
	return string(rawjson.Object{{Key: key, Value: rawjson.String(text)}}.JSON())
}

// call adds a call's tokens to sent and its result's to received, and returns the result's text.
func (c *conversation) call(tool, args string, sent, received *int) string {
	reply := c.client.Call(c.t, tool, args)
	if reply.IsError() || reply.Get("result") == "" {
		c.t.Fatalf("%s %s: %s", tool, args, reply)
	}
	text := reply.Text()
	*sent += count(c.t, tool+args)
	*received += count(c.t, text)
	if *transcript && c.mode == "code" {
		c.t.Logf("%s %s\n%s", tool, args, text)
	}
	return text
}

// find searches until a model would know enough to write its part of the script.
func (c *conversation) find(s search) {
	mentions := func(word string) bool { return regexp.MustCompile(`\b` + word + `\b`).MatchString(c.shown) }
	ask := func(query string) {
		c.shown += c.call("search_tools", object("query", query), &c.searches, &c.searches) + "\n"
	}
	for _, query := range s.queries {
		if !mentions(s.tool) || c.mode == "code" && !strings.Contains(c.shown, "tools."+s.tool+"(") {
			ask(query)
		}
		if mentions(s.tool) {
			break
		}
	}
	if !mentions(s.tool) {
		c.t.Errorf("under %s, %q do not find %s", c.mode, s.queries, s.tool)
	}
	// Code names a result's fields before it has seen one, so it needs the signature, and they must be in it.
	knows := func() bool {
		return strings.Contains(c.shown, "tools."+s.tool+"(") && !slices.ContainsFunc(s.reads, func(field string) bool {
			return !regexp.MustCompile(`[{,]` + field + `\b`).MatchString(c.shown)
		})
	}
	if c.mode != "code" || knows() {
		return
	}
	ask(s.tool)
	if !knows() {
		c.t.Errorf("no search shows that %s returns %q", s.tool, s.reads)
	}
}

// callDirectly runs a task's code here, so that each of its calls is a client's own, as a model
// without code would make them. The code itself then costs nothing.
func (c *conversation) callDirectly(code string) string {
	runtime := goja.New()
	err := runtime.Set("call", func(tool, args string) string {
		if c.mode == "search" {
			tool, args = "call_tool", fmt.Sprintf(`{"name":%q,"arguments":%s}`, tool, args)
		}
		return c.call(tool, args, &c.calls, &c.results)
	})
	if err == nil {
		_, err = runtime.RunString(`var answer;
const tools = new Proxy({}, {get: (_, name) => async args => JSON.parse(call(name, JSON.stringify(args)))});
(async () => {` + code + `})().then(value => answer = JSON.stringify(value), failure => answer = String(failure))`)
	}
	if err != nil {
		c.t.Fatal(err)
	}
	return runtime.Get("answer").String()
}
