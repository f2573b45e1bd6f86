package openapi_test

import (
	"fmt"
	"os/exec"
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
	return configtest.Write(t, fmt.Sprintf("egress: {hosts: [api.github.com, uploads.github.com]}\nopenapi: {spec: %q, output_schemas: true}", strings.TrimSpace(string(path))))
}

// Checking compiles every template.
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
