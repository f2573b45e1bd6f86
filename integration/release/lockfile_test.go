package release

import (
	"slices"
	"testing"

	"github.com/attache-mcp/attache/integration/harness"
)

func TestAnUpgradeHidesNoLockedTool(t *testing.T) {
	t.Parallel()
	const lockfile = "locked.lock.yaml"
	dir := harness.Files{harness.ToolFile: read(t, "testdata/locked.yaml"), "garage.openapi.yaml": read(t, "testdata/garage.openapi.yaml")}.Write(t)
	harness.Files{lockfile: sample(t, lockfile, func() string {
		if out := harness.Attache(t, dir, "lock", harness.ToolFile); out.Status != 0 {
			t.Fatal(out.Stderr)
		}
		return read(t, dir, lockfile)
	})}.WriteTo(t, dir)

	if out := harness.Attache(t, dir, "lock", harness.ToolFile, "--check"); out.Status != 0 {
		t.Errorf("lock --check: %s%s", out.Stdout, out.Stderr)
	}
	listed := harness.Setup{Command: harness.Command{Dir: dir}}.Run(t).Tools(t)
	for _, tool := range []string{
		"ping", "bare", "paint", "health", "listMessages", "addHeater", "changeHeaters",
		"depot_health", "depot_listMessages", "depot_addHeater", "depot_changeHeaters",
	} {
		if !slices.Contains(listed, tool) {
			t.Errorf("%s is missing from %v", tool, listed)
		}
	}
}
