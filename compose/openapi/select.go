package openapi

import (
	"slices"
	"strings"

	"github.com/tidwall/match"

	"github.com/attache-mcp/attache/internal/config"
)

// selected returns the operations that have one of the block's tags or match one of its globs, less
// those of other methods and those that it excepts.
func (d *document) selected(block *Settings, all []operation) []operation {
	ids := func(op operation) []string { return []string{op.name, text(op.Data, "operationId")} }
	tags := func(op operation) []string { return texts(get(op.Data, "tags")) }
	tagged := d.matching(all, "has the tag", block.Tags, tags, strings.EqualFold)
	named := d.matching(all, "matches", block.Operations, ids, match.Match)
	excepted := d.matching(all, "matches", block.Except, ids, match.Match)
	for _, method := range block.Methods {
		upper := strings.ToUpper(method.Value)
		if !slices.Contains(methods, upper) && !slices.ContainsFunc(all, func(op operation) bool { return op.method == upper }) {
			d.Errorf(method.Pos, "no operation has the method %q%s", method.Value, config.Suggest(method.Value, methods))
		}
	}
	var operations []operation
	for i, op := range all {
		chosen := tagged[i] || named[i] || block.Tags == nil && block.Operations == nil
		hasMethod := block.Methods == nil || slices.ContainsFunc(block.Methods, func(method config.Text) bool { return strings.EqualFold(method.Value, op.method) })
		if chosen && hasMethod && !excepted[i] {
			operations = append(operations, op)
		}
	}
	return operations
}

// matching says of each operation whether one of its names matches a pattern, and reports a pattern that none does.
func (d *document) matching(all []operation, what string, patterns []config.Text, names func(operation) []string, matches func(name, pattern string) bool) []bool {
	matched := make([]bool, len(all))
	for _, pattern := range patterns {
		var known []string
		found := false
		for i, op := range all {
			known = append(known, names(op)...)
			if slices.ContainsFunc(names(op), func(name string) bool { return matches(name, pattern.Value) }) {
				matched[i], found = true, true
			}
		}
		if !found {
			d.Errorf(pattern.Pos, "no operation %s %q%s", what, pattern.Value, config.Suggest(pattern.Value, known))
		}
	}
	return matched
}
