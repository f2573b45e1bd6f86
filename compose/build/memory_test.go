package build_test

import (
	"runtime"
	"testing"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/internal/config/configtest"
)

func memoryNow() (stats runtime.MemStats) {
	runtime.GC()
	runtime.GC() // pooled buffers outlast one collection
	runtime.ReadMemStats(&stats)
	return stats
}

// weigh returns the bytes that loading a file allocates, and those that serving it keeps.
func weigh(t *testing.T, file string) (allocated, kept int) {
	path := configtest.Write(t, file)
	before := memoryNow()
	tree, problems := gateway.Parse(path, true)
	if err := gateway.Offline(t.Context(), tree, problems, nil, func(loaded *gateway.Loaded) error {
		loaded.Tree.Shrink()
		after := memoryNow()
		allocated, kept = int(after.TotalAlloc-before.TotalAlloc), int(after.HeapAlloc)-int(before.HeapAlloc)
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	return allocated, kept
}

// The bounds on what is allocated are for -race, under which pools lose buffers and it is up to three times as much.
func TestWhatOneMoreToolOrUpstreamCosts(t *testing.T) {
	const count = 500
	tools := func(keyword string) string {
		return "tools:" + numbered(count, `
  - name: tool_%[1]d
    description: Get one order of division %[1]d, with its items, their prices and their sellers.
    input_schema:
      type: object
      required: [id%[1]d]
      `+keyword+`
      properties:
        id%[1]d: {type: string, description: The order's id.}
        limit: {type: integer, maximum: %[2]d, description: The most items to give.}
    http: {url: "/divisions/%[1]d/orders/${args.id%[1]d}", query: {limit: "${?args.limit}"}}`) + growthAPI
	}
	for _, test := range []struct {
		name, file      string
		allocated, kept int
	}{
		{"a tool", tools("additionalProperties: false"), 85_000, 3700},
		{"a tool whose schema must be compiled to be checked", tools("not: {required: [other]}"), 130_000, 3700},
		{"a tool behind a filter", tools("") + "\nfilters: [quota: {max: 1, per: 1m}]", 85_000, 3700},
		{"an upstream", "mounts:" + numbered(count, "\n  - {prefix: u%[1]d, egress: {hosts: [api.test]}, upstream: {url: 'http://api.test/%[2]d'}}"), 65_000, 12_000},
	} {
		weigh(t, test.file) // what is set up once
		allocated, kept := weigh(t, test.file)
		if allocated/count > test.allocated || kept/count > test.kept {
			t.Errorf("%s allocates %d bytes and keeps %d, want at most %d and %d", test.name, allocated/count, kept/count, test.allocated, test.kept)
		}
	}
}
