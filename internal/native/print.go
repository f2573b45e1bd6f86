package native

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/internal/yamlout"
)

// inlineWidth is the most text that goes on one line as {…} or […].
const inlineWidth = 72

// keyOrder is the order in which a person would write a server's keys.
var keyOrder = []string{
	"name", "version", "prefix", "prefix_when", "separator", "uri_format", "instructions", "status", "timeout", "scopes", "scope",
	"endpoint", "egress", "defaults", "credentials", "upstream", "openapi", "tools", "resources", "prompts", "mounts", "filters",
}

// Print returns a tool file as YAML. It restyles and reorders the nodes.
func Print(root *yaml.Node) ([]byte, error) {
	orderServer(root)
	style(root)
	root.Style = 0
	return yamlout.Encode(root)
}

func orderServer(server *yaml.Node) {
	pairs := slices.SortedStableFunc(slices.Chunk(server.Content, 2), func(a, b []*yaml.Node) int {
		return slices.Index(keyOrder, a[0].Value) - slices.Index(keyOrder, b[0].Value)
	})
	server.Content = slices.Concat(pairs...)
	if mounts := (Mapping{server}).Get("mounts"); mounts != nil {
		for _, mount := range mounts.Content {
			orderServer(mount)
		}
	}
}

// style puts short, shallow values on one line, and returns about how wide and how deep n is.
func style(n *yaml.Node) (width, depth int) {
	n.Style, n.HeadComment, n.LineComment, n.FootComment = 0, "", "", ""
	if n.Kind == yaml.ScalarNode {
		if strings.Contains(n.Value, "\n") {
			return inlineWidth, 0
		}
		return len(n.Value), 0
	}
	for i, child := range n.Content {
		switch {
		case child.Tag != "!!null":
		case n.Kind == yaml.MappingNode && i%2 == 0: // a key is its text, however much that looks like a null
			n.Content[i] = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: child.Value}
		default:
			n.Content[i] = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Value: "null"}
		}
		childWidth, childDepth := style(n.Content[i])
		width, depth = width+childWidth+2, max(depth, childDepth)
	}
	if width <= inlineWidth && depth < 2 {
		n.Style = yaml.FlowStyle
	}
	return width, depth + 1
}
