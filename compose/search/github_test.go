package search_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/build"
	"github.com/attache-mcp/attache/compose/composetest"
	"github.com/attache-mcp/attache/compose/kinds"
	"github.com/attache-mcp/attache/compose/script"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/config/configtest"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/testtool"
)

// github returns a server of every operation of GitHub's REST API, behind search.
func github(t testing.TB) *compose.Snapshot {
	env := composetest.Env(t, "tools: [{name: t, static: 1}]")
	env.Tree, env.Problems = config.Load(configtest.Write(t, fmt.Sprintf(
		"egress: {hosts: [api.github.com, uploads.github.com]}\nopenapi: {spec: %q}\nendpoint: {discovery: search}",
		testtool.Install(t, "get-github-openapi"),
	)), config.Options{Kinds: kinds.All})
	snapshot := build.Snapshot(t.Context(), build.Options{
		Env:       *env,
		Transport: func(*config.Server) http.RoundTripper { return nil },
		Filters:   func(context.Context, *compose.Env, *script.Pool, *compose.Outline) []compose.Filter { return nil },
	})
	if env.Problems.Failed() {
		t.Fatal(configtest.Report(env.Problems))
	}
	return snapshot
}

// task is a query with the tools that answer it.
type task struct {
	query string
	tools []string
}

func readTasks(t testing.TB, name string) []task {
	text, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	var tasks []task
	for line := range strings.Lines(string(text)) {
		if query, operations, ok := strings.Cut(line, "\t"); ok {
			tasks = append(tasks, task{query, strings.Fields(strings.ReplaceAll(operations, "/", "_"))})
		}
	}
	return tasks
}

func topFive(t testing.TB, snapshot *compose.Snapshot, query string) []byte {
	args := rawjson.Set([]byte(`{"limit":5}`), rawjson.String(query), "query")
	r := &compose.Request{Call: snapshot.NewCall(&compose.Caller{}), Client: compose.Mute{}, Key: "search_tools", Args: args}
	result, err := compose.Invoke(t.Context(), snapshot.Server, r, nil)
	if err != nil {
		t.Fatal(err)
	}
	return result.Members.Get("content")
}

func TestAccuracyOnGitHub(t *testing.T) {
	t.Parallel()
	snapshot := github(t)
	declared := snapshot.Server.Outline().Declared[compose.Tool]
	for name, least := range map[string]int{"github-queries.tsv": 40, "github-held-out.tsv": 20} {
		tasks, hits := readTasks(t, name), 0
		for _, task := range tasks {
			for _, tool := range task.tools {
				if !slices.ContainsFunc(declared, func(c *compose.Component) bool { return c.Name == tool }) {
					t.Errorf("%s is labelled with %s, which is no operation", task.query, tool)
				}
			}
			content := topFive(t, snapshot, task.query)
			var found []string
			for _, tool := range rawjson.Elements(rawjson.Get([]byte(rawjson.Text(content[1:len(content)-1], "text")), "tools")) {
				found = append(found, rawjson.Text(tool, "name"))
			}
			if slices.ContainsFunc(found, func(tool string) bool { return slices.Contains(task.tools, tool) }) {
				hits++
			} else {
				t.Logf("missed %q: found %s", task.query, found)
			}
		}
		t.Logf("%s: %d of %d in the top five, among %d tools", name, hits, len(tasks), len(declared))
		if hits < least {
			t.Errorf("%s: want at least %d", name, least)
		}
	}
}

func BenchmarkSearchGitHub(b *testing.B) {
	snapshot, tasks := github(b), readTasks(b, "github-queries.tsv")
	topFive(b, snapshot, "build the index")
	runtime.GC()
	before := cpuTime()
	for i := 0; b.Loop(); i++ {
		topFive(b, snapshot, tasks[i%len(tasks)].query)
	}
	b.ReportMetric(float64(cpuTime()-before)/float64(b.N), "cpu-ns/op")
}

// cpuTime means more than the clock does on a busy machine.
func cpuTime() int64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for a bad argument
	return usage.Utime.Nano() + usage.Stime.Nano()
}
