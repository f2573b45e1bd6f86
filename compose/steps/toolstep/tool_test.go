package toolstep_test

import (
	"testing"

	"github.com/attache-mcp/attache/compose/composetest"
)

func TestChecks(t *testing.T) {
	t.Parallel()
	composetest.OneProblem(t, [][2]string{
		{"tools: {name: a, steps: {name: s, tool: {}}}", `missing the required key "name"`},
		{"tools: {name: a, tool: {name: b}, static: 1}", `unknown key "tool"`},
	})
}
