package openapi

import (
	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/internal/tokens"
)

func tokensOf(text string) int { return tokens.Estimate(text) }

// tokensIn estimates the tokens of a node, were it written as JSON.
func tokensIn(node *yaml.Node) int {
	if node == nil {
		return 0
	}
	count := 1 + tokensOf(node.Value) // one for the punctuation that follows
	for _, child := range node.Content {
		count += tokensIn(child)
	}
	return count
}

// clip returns text, or as much of it as is within the limit.
func clip(text string, limit int) string {
	if prefix := tokens.Prefix(text, limit); prefix != text {
		return prefix + "…"
	}
	return text
}
