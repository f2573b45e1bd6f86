package template

import (
	"testing"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config/configtest"
)

// loadEnv stands in for composetest.Env, which imports this package.
func loadEnv(t testing.TB, text string) *compose.Env {
	tree, problems := configtest.Try(t, text)
	return &compose.Env{Tree: tree, Server: tree.Root, Problems: problems}
}
