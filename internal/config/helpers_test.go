package config_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/attache-mcp/attache/compose/kinds"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/config/configtest"
)

var environment = configtest.Env(map[string]string{
	"TOKEN": "s3cret-value", "DOLLARS": "a$b${args.x}", "EMPTY": "", "THREE": "3", "YES": "true", "SOON": "5s",
})

// load returns a tree, and its problems with no folder in them.
func load(t testing.TB, offline bool, text string, beside ...string) (*config.Tree, string) {
	t.Helper()
	tree, problems := config.Load(configtest.Write(t, text, beside...), config.Options{Kinds: kinds.All, Offline: offline, LookupEnv: environment})
	return tree, configtest.Report(problems)
}

func mustLoad(t testing.TB, text string, beside ...string) *config.Tree {
	t.Helper()
	tree, report := load(t, false, text, beside...)
	if report != "" {
		t.Fatalf("problems:\n%s", report)
	}
	return tree
}

func expect[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// expectProblems wants exactly one problem for each text, which it must contain.
func expectProblems(t testing.TB, report string, want ...string) {
	t.Helper()
	lines := strings.FieldsFunc(report, func(r rune) bool { return r == '\n' })
	for i, text := range want {
		if len(lines) != len(want) || !strings.Contains(lines[i], text) {
			t.Fatalf("problems:\n%s\nwant:\n%s", report, strings.Join(want, "\n"))
		}
	}
	if len(want) == 0 && report != "" {
		t.Fatalf("problems:\n%s", report)
	}
}
