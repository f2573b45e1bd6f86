package build_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/cmd/attache/trial"
	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/composetest"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/config/configtest"
)

// numbered repeats a format, in which %[1]d counts from 1 and %[2]d from 0.
func numbered(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i+1, i)
	}
	return text.String()
}

const growthAPI = "\negress: {hosts: [api.test]}\ndefaults: {base_url: 'http://api.test'}"

// growths has, for each thing that can be large, a usual size, and a file with a tool t and
// arguments for it at any size. The upstream answers with the body that it is sent.
var growths = []struct {
	name  string
	usual int
	input func(size int) (file, args string)
}{
	{"body", 500, func(size int) (string, string) {
		return `
x-rows: &rows {type: object, properties: {rows: {type: array, items: {type: object, properties: {id: {type: integer}}}}}}
tools: {name: t, input_schema: *rows, output_schema: *rows, http: {method: POST, url: /, body: "${args}"}}
filters: [content: {secrets: redact, pii: redact}]` + growthAPI,
			`{"rows":[` + numbered(size, `{"id":%[1]d,"note":"a row that follows row %[2]d"},`) + `{}]}`
	}},
	{"steps", 20, func(size int) (string, string) {
		return "tools: {name: t, parallel: true, steps: [{name: s0, http: {method: POST, url: /, body: {n: 1}}}," +
			numbered(size, `{name: s%[1]d, depends_on: [s%[2]d], http: {method: POST, url: /, body: {n: "${steps.s%[2]d.body.n}"}}},`) + "]}" + growthAPI, "{}"
	}},
	{"for_each", 90, func(size int) (string, string) {
		return `tools: {name: t, steps: [{name: s, for_each: "${args.list}", http: {method: POST, url: /, body: "${item}"}}]}` + growthAPI,
			`{"list":[` + numbered(size, `[%[1]d,%[2]d],`) + `[]]}`
	}},
	{"mounts", 50, func(size int) (string, string) {
		return "tools: {name: t, static: 1}\nmounts:\n" +
			numbered(size, "  - {prefix: m%[1]d, instructions: Part %[2]d., tools: [{name: a, static: 1}, {name: b, static: 2}]}\n"), "{}"
	}},
	{"filters", 20, func(size int) (string, string) {
		return "tools: {name: t, static: 1}\nfilters:\n" + numbered(size, "  - policy: {cel: 'args.n != %[1]d && args.n != %[2]d'}\n"), `{"n":-1}`
	}},
	{"aliases", 50, func(size int) (string, string) {
		return "x-schema: &schema {type: object, properties: {" + numbered(20, "p%[1]d: {type: integer, minimum: %[2]d},") + "}}\n" +
			"tools:\n  - {name: t, static: 1}\n" + numbered(size, "  - {name: t%[1]d, static: %[2]d, input_schema: *schema}\n"), "{}"
	}},
}

// loadListAndCall returns the whole of the work for one input.
func loadListAndCall(t testing.TB, file, args string) func() {
	path := configtest.Write(t, file)
	echo := func(compiler *gateway.Compiler) {
		compiler.Transport = func(*config.Server) http.RoundTripper {
			return &composetest.Upstream{Handler: func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				_, _ = io.Copy(w, r.Body)
			}}
		}
	}
	return func() {
		tree, problems := gateway.Parse(path, true)
		if err := gateway.Offline(t.Context(), tree, problems, echo, func(loaded *gateway.Loaded) error {
			_, err := trial.List(t.Context(), loaded.Snapshot, loaded.NewCall(&compose.Caller{}), compose.Tool)
			return errors.Join(err, callT(t, loaded, args))
		}); err != nil {
			t.Fatal(err)
		}
	}
}

// Bytes allocated stand in for time, which a test cannot measure. The margin is for slices and
// maps, which grow in leaps.
func TestTenTimesTheInputAllocatesAboutTenTimesAsMuch(t *testing.T) {
	for _, growth := range growths {
		allocated := func(size int) float64 {
			file, args := growth.input(size)
			work := loadListAndCall(t, file, args)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			work()
			runtime.ReadMemStats(&after)
			return float64(after.TotalAlloc - before.TotalAlloc)
		}
		allocated(1) // what is set up once
		ratio := allocated(10*growth.usual) / allocated(growth.usual)
		t.Logf("%s: %.1f times", growth.name, ratio)
		if ratio > 13 {
			t.Errorf("%s grows faster than its input", growth.name)
		}
	}
}

func BenchmarkGrowth(b *testing.B) {
	for _, growth := range growths {
		for _, size := range []int{growth.usual, 10 * growth.usual} {
			b.Run(fmt.Sprint(growth.name, "/", size), func(b *testing.B) {
				file, args := growth.input(size)
				work := loadListAndCall(b, file, args)
				b.ReportAllocs()
				for b.Loop() {
					work()
				}
			})
		}
	}
}
