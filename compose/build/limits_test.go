package build_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/cmd/attache/trial"
	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config/configtest"
)

// Each input must work at its limit, and one past it must fail with words that name the limit.
func TestLimitsOfALoadAndACall(t *testing.T) {
	const tool = "tools: {name: t, static: 1}\n"
	for _, test := range []struct {
		limit   int
		refusal string
		input   func(size int) (file, args string)
	}{
		{2000, "more than 2000 mounts", func(size int) (string, string) {
			return tool + "mounts:\n" + numbered(size, "  - {prefix: m%[1]d, tools: {name: a, static: %[2]d}}\n"), "{}"
		}},
		// Each alias adds 1,000 values, and a file of 10,000 bytes may add 600,000.
		{600, "aliases expand to more than 600000", func(size int) (string, string) {
			file := tool + "x-a: &a [" + strings.Repeat("1,", 999) + "]\nx-b: [" + strings.Repeat("*a,", size) + "]\n#"
			return file + strings.Repeat("-", 10_000-len(file)), "{}"
		}},
		{32, "more than 32 deep", func(size int) (string, string) {
			return "tools:\n  - {name: t0, static: 1}\n" + numbered(size-1, "  - {name: t%[1]d, steps: [{name: s, tool: {name: t%[2]d}}]}\n") +
				fmt.Sprintf("  - {name: t, steps: [{name: s, tool: {name: t%d}}]}", size-1), "{}"
		}},
		{1000, "more than 1000 digits", func(size int) (string, string) {
			return "tools: {name: t, static: 1, input_schema: {properties: {n: {multipleOf: 1}}}}", `{"n":` + strings.Repeat("7", size) + "}"
		}},
		// Each element costs six, and the rest three.
		{100, "cel_cost (603)", func(size int) (string, string) {
			return `tools: {name: t, static: "${args.list.all(n, n > 0)}"}` + "\nendpoint: {limits: {cel_cost: 603}}", `{"list":[` + strings.Repeat("1,", size-1) + "1]}"
		}},
	} {
		for size, want := range map[int]string{test.limit: "", test.limit + 1: test.refusal} {
			file, args := test.input(size)
			tree, problems := gateway.Parse(configtest.Write(t, file), true)
			err := gateway.Offline(t.Context(), tree, problems, nil, func(loaded *gateway.Loaded) error { return callT(t, loaded, args) })
			if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
				t.Errorf("%s, at %d: got %.300v", test.refusal, size, err)
			}
		}
	}
}

// callT calls the tool t, and returns its failure.
func callT(t testing.TB, loaded *gateway.Loaded, args string) error {
	reply := trial.Request{Op: compose.OpCall, Key: "t", Args: []byte(args)}.Run(t.Context(), loaded.Snapshot, loaded.NewCall(&compose.Caller{}))
	if reply.Outcome != compose.OutcomeOK {
		return errors.New(trial.Text(reply))
	}
	return nil
}
