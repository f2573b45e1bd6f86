package proxy_test

import (
	"testing"

	"github.com/attache-mcp/attache/compose/composetest"
)

func TestChecks(t *testing.T) {
	t.Parallel()
	const egress = "\negress: {hosts: a.example}"
	composetest.OneProblem(t, [][2]string{
		{"upstream: {}", "upstream needs one of url or command"},
		{"upstream: {url: a.example}" + egress, "url: expected a URL"},
		{"upstream: {url: 'https://a.example', env: {A: b}}" + egress, "env has no effect without command"},
	})
}
