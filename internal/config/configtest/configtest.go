// Package configtest loads tool files that tests give as text.
package configtest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/internal/config"
)

// Name is what the text is saved as, so its server is called "test" by default.
const Name = "test.yaml"

// Write saves a tool file in a new folder and returns its path. beside is the names and contents,
// in turn, of files to put next to it.
func Write(t testing.TB, text string, beside ...string) string {
	t.Helper()
	dir := t.TempDir()
	files := append([]string{Name, text}, beside...)
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(dir, files[i])
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(files[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, Name)
}

// Load loads a tool file, saved as by Write, and fails the test if it has errors. The file can use
// no config.Kind: composetest.Env loads those.
func Load(t testing.TB, text string, beside ...string) *config.Tree {
	t.Helper()
	tree, problems := Try(t, text, beside...)
	if problems.Failed() {
		t.Fatalf("loading the tool file:\n%s", Report(problems))
	}
	return tree
}

// Try is Load for a file that may have errors.
func Try(t testing.TB, text string, beside ...string) (*config.Tree, *config.Problems) {
	t.Helper()
	return config.Load(Write(t, text, beside...), config.Options{})
}

// Report returns the problems one to a line, with files named without their folders.
func Report(problems *config.Problems) string {
	var lines []string
	for _, problem := range problems.All() {
		lines = append(lines, strings.ReplaceAll(problem.String(), filepath.Dir(problem.Pos.File)+string(filepath.Separator), ""))
	}
	return strings.Join(lines, "\n")
}

// Env returns an Options.LookupEnv that knows only the given variables.
func Env(variables map[string]string) func(string) (string, bool) {
	return func(name string) (string, bool) {
		value, ok := variables[name]
		return value, ok
	}
}
