package openapi_test

import (
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/internal/config/configtest"
)

func mountGitHub(t testing.TB) string {
	t.Helper()
	var stderr strings.Builder
	get := exec.CommandContext(t.Context(), "../../scripts/get-github-openapi")
	get.Stderr = &stderr
	path, err := get.Output()
	if err != nil {
		t.Fatalf("%v: %s", err, &stderr)
	}
	return configtest.Write(t, fmt.Sprintf("egress: {hosts: [api.github.com, uploads.github.com]}\nopenapi: {spec: %q}", strings.TrimSpace(string(path))))
}

// Checking compiles every schema and template.
func TestEveryGitHubOperationCompiles(t *testing.T) {
	t.Parallel()
	tree, problems := gateway.Check(t.Context(), mountGitHub(t))
	if report := configtest.Report(problems); problems.Failed() || strings.Contains(report, "skipped") {
		t.Fatalf("%.5000s", report)
	}
	withOutput := 0
	for _, tool := range tree.Root.Tools {
		if tool.OutputSchema != nil {
			withOutput++
		}
	}
	if len(tree.Root.Tools) < 1200 || withOutput < 800 {
		t.Errorf("%d tools, %d with an output schema", len(tree.Root.Tools), withOutput)
	}
}

func BenchmarkLoadGitHub(b *testing.B) {
	path := mountGitHub(b)
	for b.Loop() {
		if _, problems := gateway.Check(b.Context(), path); problems.Failed() {
			b.Fatal(configtest.Report(problems))
		}
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.Sys>>20), "peak-MiB") // all that the process ever took from the system
}
