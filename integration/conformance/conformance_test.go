//go:build conformance

// Package conformance runs the official MCP conformance suite against attache behind real Envoy,
// with the Go SDK's everything-server mounted as an upstream.
package conformance

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/testtool"
)

const suiteVersion = "0.2.0-alpha.12"

// score counts a run's passed checks.
type score struct{ Scored, Tasks, Others int }

func TestConformance(t *testing.T) {
	everything := harness.Build(t, "github.com/modelcontextprotocol/go-sdk/conformance/everything-server")
	// The counts are exact, because the suite skips a check whose fixture it cannot find.
	for _, run := range []struct {
		flags  string
		modern bool
		want   score
	}{
		{"--requirements 2026-07-28", true, score{Scored: 121, Tasks: 44, Others: 32}},
		{"--suite all --spec-version 2026-07-28", true, score{Scored: 153}},
		{"--requirements 2025-11-25", false, score{Scored: 70, Others: 11}},
	} {
		t.Run(run.flags, func(t *testing.T) {
			address := testtool.FreeAddress(t)
			harness.StartProcess(t, exec.Command(everything, "-http="+address, fmt.Sprint("-stateless=", run.modern))).AwaitListening(t, address)
			toolFile := "mounts:\n"
			if !run.modern {
				toolFile += mount("resumable", resumableUpstream(t))
			}
			toolFile += mount("everything", address)
			if run.want.Tasks > 0 {
				toolFile += mount("tasks", harness.NewTaskUpstream(t).Host)
			}
			got := runSuite(t, harness.Run(t, toolFile).URL, run.flags)
			t.Logf("passed: %+v", got)
			if got != run.want {
				t.Errorf("want %+v", run.want)
			}
		})
	}
}

// mount has no prefix, since the suite knows its fixtures by name.
func mount(name, host string) string {
	return fmt.Sprintf("  - {name: %s, egress: {hosts: [%q], allow_private: true}, upstream: {url: \"http://%[2]s/mcp\"}}\n", name, host)
}

// resumableUpstream serves test_reconnection, for a scenario that is not scored. The everything-server's
// own closes its stream without having sent an event id, so no client can ever get its result.
func resumableUpstream(t *testing.T) (host string) {
	server := sdk.NewServer(&sdk.Implementation{Name: "resumable", Version: "1"}, nil)
	sdk.AddTool(server, &sdk.Tool{Name: "test_reconnection", Description: "Closes its stream, then answers."},
		func(_ context.Context, r *sdk.CallToolRequest, _ struct{}) (*sdk.CallToolResult, any, error) {
			r.Extra.CloseSSEStream(sdk.CloseSSEStreamArgs{RetryAfter: 10 * time.Millisecond})
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: "resumed"}}}, nil, nil
		})
	handler := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server },
		&sdk.StreamableHTTPOptions{EventStore: sdk.NewMemoryEventStore(nil)})
	return harness.NewBackend(t, handler.ServeHTTP).Host
}

var (
	resultFolder = regexp.MustCompile(`^server-(.+)-\d{4}-\d\d-\d\dT`)
	unscored     = regexp.MustCompile(`(?m)^  \S+ (\S+) \([a-z-]+\)$`)
)

// runSuite fails the test for every check that fails, scored or not.
func runSuite(t *testing.T, url, flags string) score {
	suite, results := testtool.Install(t, "get-npm-package", "@modelcontextprotocol/conformance", suiteVersion), t.TempDir()
	args := append([]string{filepath.Join(suite, "dist", "index.js"), "server", "--url", url, "--output-dir", results}, strings.Fields(flags)...)
	out, err := exec.Command(testtool.Install(t, "get-node"), args...).CombinedOutput()
	_, summary, _ := strings.Cut(string(out), "=== SUMMARY ===")
	if err != nil {
		t.Errorf("the suite failed: %v\n%s", err, out[max(len(out)-5000, 0):])
	}
	isUnscored := map[string]bool{}
	for _, match := range unscored.FindAllStringSubmatch(summary, -1) {
		isUnscored[match[1]] = true
	}

	var got score
	files, _ := filepath.Glob(filepath.Join(results, "*", "checks.json")) // the pattern is valid
	for _, file := range files {
		scenario := resultFolder.FindStringSubmatch(filepath.Base(filepath.Dir(file)))[1]
		switch passed := countPassed(t, scenario, file); {
		case strings.HasPrefix(scenario, "tasks-"):
			got.Tasks += passed
		case isUnscored[scenario]:
			got.Others += passed
		default:
			got.Scored += passed
		}
	}
	return got
}

func countPassed(t *testing.T, scenario, file string) (passed int) {
	var checks []struct {
		ID      string `json:"id"`
		Status  string `json:"status"`
		Message string `json:"errorMessage"`
	}
	data, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(data, &checks)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, check := range checks {
		switch check.Status {
		case "SUCCESS":
			passed++
		case "FAILURE":
			t.Errorf("%s: %s: %s", scenario, check.ID, check.Message)
		case "WARNING", "SKIPPED":
			t.Logf("%s: %s: %s %s", scenario, check.ID, check.Status, check.Message)
		}
	}
	return passed
}
