package translate_test

import (
	"errors"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/cmd/attache/translate"
	"github.com/attache-mcp/attache/compose/proxy"
	"github.com/attache-mcp/attache/internal/config"
)

var (
	update = flag.Bool("update", false, "rewrite the golden files")
	spoils = flag.Int("spoils", 40, "how many times to spoil each example")
)

func examples(t testing.TB, format string) []string {
	files, err := filepath.Glob(filepath.Join("testdata", format, "*.yaml"))
	if err != nil || len(files) == 0 {
		t.Fatalf("no examples of %s: %v", format, err)
	}
	return files
}

func lines(problems *config.Problems) string {
	var out strings.Builder
	for _, problem := range problems.All() {
		out.WriteString(problem.String() + "\n")
	}
	return out.String()
}

func write(t testing.TB, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// A golden file holds an import, and below it the warnings that came with it.
func TestImportsMatchTheirGoldenFiles(t *testing.T) {
	t.Parallel()
	for _, path := range examples(t, "*") {
		t.Run(path, func(t *testing.T) {
			dir, _ := filepath.Abs(filepath.Dir(path))
			text, problems := translate.Import(path, dir)
			got, golden := string(text)+"---\n"+lines(problems), strings.TrimSuffix(path, ".yaml")+".golden"
			if *update {
				if err := os.WriteFile(golden, []byte(got), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			want, err := os.ReadFile(golden)
			if diff := cmp.Diff(string(want), got); err != nil || diff != "" || problems.Failed() {
				t.Errorf("%v (-want +got):\n%s\n%s", err, diff, lines(problems))
			}
		})
	}
}

// meaning loads a file, and returns a digest of all that it says, wherever it says it.
func meaning(path string) (string, *config.Problems) {
	tree, problems := config.Load(path, translate.Options(config.Options{Offline: true}))
	tree.Root.Walk(func(s *config.Server) {
		if upstream := config.Find[*proxy.Settings](s.Sources); upstream != nil && upstream.Command == nil {
			upstream.Dir = config.Path{} // the file's folder, which only a command uses
		}
	})
	return config.Fingerprint(tree.Root), problems
}

func expectSameAsImport(t *testing.T, path string) {
	path, _ = filepath.Abs(path) // a file's name, as problems would show it, is part of the digest
	text, problems := translate.Import(path, "")
	for _, problem := range problems.All() {
		if problem.Pos.Line == 0 {
			t.Errorf("a problem with no place: %s", problem)
		}
	}
	if problems.Failed() {
		return
	}
	direct, _ := meaning(path)
	// The same file name, which a server that has no name takes.
	if imported, problems := meaning(write(t, filepath.Base(path), string(text))); imported != direct || problems.Failed() {
		t.Errorf("the import means something else:\n%s\n%s", text, lines(problems))
	}
}

func TestAFileAndItsImportMeanTheSame(t *testing.T) {
	t.Parallel()
	for _, path := range examples(t, "*") {
		t.Run(path, func(t *testing.T) { expectSameAsImport(t, path) })
	}
}

func TestImportKeepsKeysThatLookLikeNull(t *testing.T) {
	t.Parallel()
	path := write(t, "a.yaml", "federated_servers:\n  - origin: a\n    type: local\n    tools: [{name: t, static: {~: 1, Null: ~, &empty : 3}}]\n")
	if text, problems := translate.Import(path, ""); !strings.Contains(string(text), `{'~': 1, 'Null': null, '': 3}`) {
		t.Errorf("got\n%s%s", text, lines(problems))
	}
	expectSameAsImport(t, path)
}

func TestImportKeepsVariablesOutOfItsOutput(t *testing.T) {
	t.Setenv("DEPOT_TOKEN", "hunter2-hunter2")
	text, problems := translate.Import("testdata/sbproxy/fragment.yaml", "")
	if out := string(text) + lines(problems); strings.Contains(out, "hunter2") || !strings.Contains(out, "Bearer ${env.DEPOT_TOKEN}") {
		t.Errorf("expected the placeholder and not its value:\n%s", out)
	}
}

func TestImportRefusesAToolFile(t *testing.T) {
	t.Parallel()
	text, problems := translate.Import(write(t, "tools.yaml", "tools: [{name: a, static: 1}]"), "")
	if got := lines(problems); text != nil || !strings.Contains(got, "needs no import") || strings.Count(got, "\n") != 1 {
		t.Errorf("got %q and %s", text, got)
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	t.Parallel()
	for _, path := range []string{"testdata/sbproxy/fragment.yaml", "testdata/zilla/binding.yaml"} {
		clean, _ := os.ReadFile(path)
		want, _ := translate.Import(path, "")
		got, problems := translate.Import(write(t, "saved.yml", "\ufeff---\r\n"+strings.ReplaceAll(string(clean), "\n", "\r\n")), "")
		if diff := cmp.Diff(string(want), string(got)); diff != "" {
			t.Errorf("%s with a BOM and CRLF:\n%s%s", path, diff, lines(problems))
		}
	}
}

// Each example is spoiled in one place at a time. It may then be refused, but only with a place.
func TestSpoiledExamples(t *testing.T) {
	t.Parallel()
	replacements := []string{"null", "[]", "{}", "7", `""`, "[[a], null]", "{a: {b: c}}", `"$${x}$"`, `"a\n b "`, `"*"`}
	random := rand.New(rand.NewPCG(1, 2))
	for _, path := range examples(t, "*") {
		text, _ := os.ReadFile(path)
		dir := t.TempDir()
		if err := os.CopyFS(dir, os.DirFS(filepath.Dir(path))); err != nil {
			t.Fatal(err)
		}
		for range *spoils {
			var root, replacement yaml.Node
			if err := errors.Join(yaml.Unmarshal(text, &root), yaml.Unmarshal([]byte(replacements[random.IntN(len(replacements))]), &replacement)); err != nil {
				t.Fatal(err)
			}
			nodes := []*yaml.Node{root.Content[0]}
			for i := 0; i < len(nodes); i++ {
				nodes = append(nodes, nodes[i].Content...)
			}
			*nodes[random.IntN(len(nodes))] = *replacement.Content[0]
			spoiled, _ := yaml.Marshal(&root)
			if err := os.WriteFile(filepath.Join(dir, "spoiled.yaml"), spoiled, 0o600); err != nil {
				t.Fatal(err)
			}
			expectSameAsImport(t, filepath.Join(dir, "spoiled.yaml"))
		}
	}
}

func fuzz(f *testing.F, dir string, seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		path := filepath.Join(dir, "fuzzed.yaml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		expectSameAsImport(t, path)
	})
}

// fuzzExamples puts each input beside the files that the examples name, so that it can load.
func fuzzExamples(f *testing.F, format string) {
	dir := f.TempDir()
	if err := os.CopyFS(dir, os.DirFS(filepath.Join("testdata", format))); err != nil {
		f.Fatal(err)
	}
	var seeds []string
	for _, path := range examples(f, format) {
		text, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		seeds = append(seeds, string(text))
	}
	fuzz(f, dir, seeds...)
}

func FuzzSbproxy(f *testing.F) { fuzzExamples(f, "sbproxy") }

func FuzzZilla(f *testing.F) { fuzzExamples(f, "zilla") }

func FuzzOpenAPI(f *testing.F) {
	fuzz(f, f.TempDir(), `openapi: 3.1.0
info: {title: a, version: "1"}
servers: [{url: "https://{host}/v1", variables: {host: {default: api.example}}}]
security: [{key: []}]
paths:
  /pets/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: integer, minimum: 0}}]
    put:
      operationId: put
      parameters: [{name: q, in: query, style: deepObject, explode: true, schema: {type: object}}, {name: X-A, in: header}]
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Pet"}}}}
      responses: {"200": {content: {application/json: {schema: {allOf: [{$ref: "#/components/schemas/Pet"}]}}}}}
components:
  securitySchemes: {key: {type: apiKey, in: header, name: X-Key}}
  schemas: {Pet: {required: [a], properties: {a: {enum: [x], nullable: true}, b: {$ref: "#/components/schemas/Pet"}}}}
`, `swagger: "2.0"
host: api.example
basePath: /v1
paths:
  /a: {post: {consumes: [multipart/form-data], parameters: [{name: f, in: formData, type: array, items: {type: string}, collectionFormat: csv}]}}
`)
}

func FuzzMCPServers(f *testing.F) {
	fuzz(f, f.TempDir(), `{"mcpServers": {"a b": {"command": "npx", "args": ["-y", "${A:-x}", "$$"], "env": {"T": "${env:T}", "N": 1}}}}`,
		`{"inputs": [{"id": "key"}], // a comment
"servers": {"r": {"type": "http", "url": "https://a.example/mcp", "headers": {"X-Key": "${input:key}"}, "disabledTools": ["rm"]},}}`)
}
