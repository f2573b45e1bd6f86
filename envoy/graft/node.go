package graft

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/envoy"
)

// The bootstrap is edited as YAML and not as a protobuf, which would lose its comments and refuse
// every extension that this program does not link. All of these helpers take and may return nil.

// get follows a path of field names, each of which Envoy takes in snake_case or lowerCamelCase.
func get(node *yaml.Node, fields ...string) *yaml.Node {
	for _, field := range fields {
		at := keyIndex(node, field)
		if at < 0 || node.Content[at+1].ShortTag() == "!!null" {
			return nil
		}
		node = node.Content[at+1]
	}
	return node
}

func keyIndex(mapping *yaml.Node, field string) int {
	if mapping == nil || mapping.Kind != yaml.MappingNode {
		return -1
	}
	camel := strings.ReplaceAll(field, "_", "")
	for i := 0; i < len(mapping.Content); i += 2 {
		if key := mapping.Content[i].Value; key == field || strings.EqualFold(key, camel) {
			return i
		}
	}
	return -1
}

func text(node *yaml.Node, fields ...string) string {
	node = get(node, fields...)
	if node != nil {
		return node.Value
	}
	return ""
}

// items returns the elements of a repeated field. Envoy takes a lone mapping for a list of one.
func items(node *yaml.Node, fields ...string) []*yaml.Node {
	node = get(node, fields...)
	switch {
	case node == nil:
		return nil
	case node.Kind == yaml.MappingNode:
		return []*yaml.Node{node}
	}
	return node.Content
}

// typeName returns the message that a filter's typed_config holds, such as Router.
func typeName(filter *yaml.Node) string {
	typeURL := text(filter, "typed_config", "@type")
	return typeURL[strings.LastIndexByte(typeURL, '.')+1:]
}

// set puts a value under a field, or with a nil value removes the field.
func set(mapping *yaml.Node, field string, value *yaml.Node) {
	switch at := keyIndex(mapping, field); {
	case at >= 0 && value == nil:
		mapping.Content = slices.Delete(mapping.Content, at, at+2)
	case at >= 0:
		mapping.Content[at+1] = value
	case value != nil:
		mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: field}, value)
	}
}

// insert adds the elements of a list to a repeated field, before the one at index, or after the last if index is past it.
func insert(mapping *yaml.Node, field string, index int, list *yaml.Node) {
	if list == nil {
		return
	}
	before := items(mapping, field)
	sequence := get(mapping, field)
	if sequence == nil || sequence.Kind != yaml.SequenceNode {
		sequence = &yaml.Node{Kind: yaml.SequenceNode}
		set(mapping, field, sequence)
	}
	sequence.Content, sequence.Style = slices.Insert(before, min(index, len(before)), list.Content...), 0
}

// removeOwn takes what an earlier run added out of a repeated field, and reports whether there was any.
func removeOwn(mapping *yaml.Node, field string) bool {
	sequence := get(mapping, field)
	if sequence == nil || sequence.Kind != yaml.SequenceNode {
		return false
	}
	before := len(sequence.Content)
	sequence.Content = slices.DeleteFunc(sequence.Content, func(item *yaml.Node) bool { return envoy.IsOwn(text(item, "name")) })
	return len(sequence.Content) < before
}

// unshare copies a tree, so that editing what was an alias leaves its anchor alone.
func unshare(node *yaml.Node) *yaml.Node {
	clone := *node
	clone.Content = nil
	for _, child := range node.Content {
		clone.Content = append(clone.Content, unshare(child))
	}
	return &clone
}

// unfold puts every collection that holds one in block style back into block style: YAML would
// otherwise print attache's additions to a {…} on one endless line.
func unfold(node *yaml.Node) (block bool) {
	for _, child := range node.Content {
		if unfold(child) {
			node.Style &^= yaml.FlowStyle
		}
	}
	return len(node.Content) > 0 && node.Style&yaml.FlowStyle == 0
}
