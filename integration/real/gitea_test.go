//go:build real

// Package real tests attache, behind Envoy, with programs that others wrote.
package real

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"

	"github.com/attache-mcp/attache/integration/harness"
)

// giteaTools is a Gitea, and a gateway that serves its document as it is.
type giteaTools struct {
	*harness.Gitea
	gateway  *harness.Gateway
	document gjson.Result
}

func TestGitea(t *testing.T) {
	t.Parallel()
	gitea := harness.StartGitea(t, "[federation]", "ENABLED = true")
	spec := gitea.URL + "/swagger.v1.json"
	_, document := harness.Get(t, spec)
	// There is no base_url: the document has only a basePath, and the rest comes from its URL.
	g := giteaTools{gitea, harness.Run(t, gitea.Keys()+fmt.Sprintf("openapi: {spec: %q}", spec)), gjson.Parse(document)}
	t.Run("reads", g.reads)
	t.Run("writes", g.writes)
}

// leastReads is how many reads succeed directly on what seedGitea makes. Fewer would mean that the test has stopped trying some.
const leastReads = 210

func (g giteaTools) reads(t *testing.T) {
	values := seedGitea(t, g.Gitea)
	listed := map[string]*sdk.Tool{}
	for tool, err := range g.gateway.Connect(t, harness.Modern, nil).Tools(t.Context(), nil) {
		if err != nil {
			t.Fatal(err)
		}
		listed[tool.Name] = tool
	}
	var succeeded int
	var failed []string
	for path, item := range g.document.Get("paths").ForEach {
		for method, operation := range item.ForEach {
			name := operation.Get("operationId").Str
			if listed[name] == nil {
				t.Errorf("%s %s is no tool", method, path)
				continue
			}
			if method.Str != "get" {
				continue
			}
			target, arguments := fillRead(path.Str, operation, values)
			direct, reply := g.API(t, http.MethodGet, target, ""), g.gateway.Call(t, name, arguments)
			if direct.Status >= http.StatusMultipleChoices {
				failed = append(failed, fmt.Sprint(direct.Status, " ", target))
				if !reply.IsError() {
					t.Errorf("%s %s gave %s, but directly %s", name, arguments, reply, direct)
				}
				continue
			}
			succeeded++
			t.Run(name, func(t *testing.T) {
				if difference(direct, reply) != "" { // Gitea may have finished some work in the background
					direct, reply = g.API(t, http.MethodGet, target, ""), g.gateway.Call(t, name, arguments)
				}
				if found := difference(direct, reply); found != "" {
					t.Fatalf("%s differs from GET %s: %s", arguments, target, found)
				}
				expectListedOutput(t, listed[name], reply)
			})
		}
	}
	t.Logf("%d reads succeed both ways, and %d fail directly:\n%s", succeeded, len(failed), strings.Join(failed, "\n"))
	if succeeded < leastReads {
		t.Errorf("only %d reads succeed directly, of at least %d", succeeded, leastReads)
	}
}

// fillRead returns the same read twice: as a path with its query, and as a tool's arguments.
func fillRead(path string, operation gjson.Result, values []giteaValue) (target, arguments string) {
	target, query, given := path, url.Values{}, map[string]any{}
	for _, parameter := range operation.Get("parameters").Array() {
		name := parameter.Get("name").Str
		if !parameter.Get("required").Bool() && name != "limit" {
			continue
		}
		text := "1" // the first of its kind in a new database
		for _, value := range values {
			if value.parameter == name && regexp.MustCompile(value.path).MatchString(path) {
				text = value.text
				break
			}
		}
		given[name] = text
		if parameter.Get("type").Str == "integer" {
			given[name] = gjson.Parse(text).Int()
		}
		if parameter.Get("in").Str == "query" {
			query.Set(name, text)
		}
		target = strings.ReplaceAll(target, "{"+name+"}", (&url.URL{Path: text}).EscapedPath())
	}
	encoded, _ := json.Marshal(given) // it holds only strings and numbers
	return target + "?" + query.Encode(), string(encoded)
}

// Gitea lists a team's units in another order each time.
var unorderedUnits = cmp.FilterPath(func(path cmp.Path) bool { return strings.Contains(path.GoString(), `["units"]`) },
	cmpopts.SortSlices(func(a, b any) bool { return fmt.Sprint(a) < fmt.Sprint(b) }))

// difference says how a tool's result falls short of the API's own reply, if it does.
func difference(direct, reply harness.Reply) string {
	if reply.Get("result") == "" || reply.IsError() {
		return reply.String()
	}
	want, got := string(direct.Body), reply.Text()
	if blob := gjson.GetBytes(reply.Body, "result.content.0.resource.blob"); blob.Exists() {
		return cmp.Diff(base64.StdEncoding.EncodeToString(direct.Body), blob.Str)
	}
	switch {
	case want == "":
		return ""
	case !strings.Contains(direct.Header.Get("Content-Type"), "json"):
		return cmp.Diff(want, got)
	case gjson.Parse(want).Type == gjson.String:
		return cmp.Diff(gjson.Parse(want).Str, got)
	}
	if structured := reply.Get("result", "structuredContent"); structured != "" {
		if found := cmp.Diff(gjson.Parse(want).Value(), gjson.Parse(structured).Value(), unorderedUnits); found != "" {
			return "structuredContent: " + found
		}
	}
	return cmp.Diff(gjson.Parse(want).Value(), gjson.Parse(got).Value(), unorderedUnits)
}

// expectListedOutput checks a result against its tool's output schema, as a client does.
func expectListedOutput(t *testing.T, tool *sdk.Tool, reply harness.Reply) {
	t.Helper()
	if tool.OutputSchema == nil {
		return
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("urn:output", tool.OutputSchema); err != nil {
		t.Fatal(err)
	}
	structured := gjson.GetBytes(reply.Body, "result.structuredContent")
	if err := compiler.MustCompile("urn:output").Validate(structured.Value()); err != nil || !structured.Exists() {
		t.Errorf("a client would refuse %s: %v", reply, err)
	}
}

// writes makes each change through a tool, and asks Gitea itself whether it was made.
func (g giteaTools) writes(t *testing.T) {
	const repo, file = "/repos/keeper/drafts", "/repos/keeper/drafts/contents/notes/caf%C3%A9%20%231.md?ref=topic/one"
	const inRepo = `"owner":"keeper","repo":"drafts"`
	const inFile = inRepo + `,"filepath":"notes/café #1.md","branch":"topic/one"`
	for _, step := range []struct {
		tool, arguments string
		// The member of what check gives has the value want. With no member, check must be gone.
		check, member, want string
	}{
		{"createCurrentUserRepo", `"name":"drafts","auto_init":true,"default_branch":"main","private":true`, repo, "private", "true"},
		{"repoEdit", inRepo + `,"description":"\"Quoted\" & <plain>","has_wiki":false`, repo, "[description,has_wiki,private]", `["\"Quoted\" \u0026 \u003cplain\u003e",false,true]`},
		{"repoCreateBranch", inRepo + `,"new_branch_name":"topic/one"`, repo + "/branches/topic/one", "name", "topic/one"},
		{"repoCreateFile", inFile + `,"content":"b25l"`, file, "content", "b25l"},
		{"repoUpdateFile", inFile + `,"content":"dHdv","sha":"43dd47ea691c90a5fa7827892c70241913351963"`, file, "content", "dHdv"},
		{"issueCreateIssue", inRepo + `,"title":"First","body":"Line one\nLine two","assignees":["keeper"]`, repo + "/issues/1", "body", "Line one\nLine two"},
		{"issueEditIssue", inRepo + `,"index":1,"state":"closed"`, repo + "/issues/1", "[state,title,assignee.login]", `["closed","First","keeper"]`},
		{"issueCreateIssueAttachment", inRepo + `,"index":1,"attachment":"AP8A","attachment_filename":"a.zip"`, repo + "/issues/1/assets", "0.[name,size]", `["a.zip",3]`},
		{"repoCreatePullRequest", inRepo + `,"title":"Notes","head":"topic/one","base":"main"`, repo + "/pulls/2", "head.ref", "topic/one"},
		{"repoEditPullRequest", inRepo + `,"index":2,"title":"More notes"`, repo + "/pulls/2", "title", "More notes"},
		{"issueDelete", inRepo + `,"index":2`, repo + "/pulls/2", "", ""}, // a pull request is deleted as an issue is
		{"issueDelete", inRepo + `,"index":1`, repo + "/issues/1", "", ""},
		{"repoDeleteFile", inFile + `,"sha":"64c5e5885a4b06010b3a0c20edb7900dd0311025"`, file, "", ""},
		{"repoDelete", inRepo, repo, "", ""},
	} {
		if reply := g.gateway.Call(t, step.tool, "{"+step.arguments+"}"); reply.Get("result") == "" || reply.IsError() {
			t.Fatalf("%s: %s", step.tool, reply)
		}
		after := g.API(t, http.MethodGet, step.check, "")
		if got := gjson.GetBytes(after.Body, step.member).String(); step.member != "" && got != step.want {
			t.Fatalf("after %s, %s is %s, want %s: %s", step.tool, step.member, got, step.want, after)
		}
		if step.member == "" && after.Status != http.StatusNotFound {
			t.Fatalf("after %s, %s is still there: %s", step.tool, step.check, after)
		}
	}
}
