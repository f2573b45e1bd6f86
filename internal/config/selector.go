package config

import (
	"reflect"

	"go.yaml.in/yaml/v4"
)

// Hints selects the tools whose annotations have every value that is set.
type Hints struct {
	Pos         Pos
	ReadOnly    Bool `key:"readOnlyHint" doc:"Where a tool does not say: false."`
	Destructive Bool `key:"destructiveHint" doc:"Where a tool does not say: true. A read-only tool is never destructive."`
	Idempotent  Bool `key:"idempotentHint" doc:"Where a tool does not say: false. A read-only tool is always idempotent."`
	OpenWorld   Bool `key:"openWorldHint" doc:"Where a tool does not say: true."`
}

func (h *Hints) decode(d *decoder, node *yaml.Node, f *field) bool {
	if len(node.Content) == 0 {
		return d.mismatch(node, f, "at least one hint, such as {destructiveHint: true}")
	}
	return d.structs(node, f, reflect.ValueOf(h).Elem())
}

// Selector is an entry of only or except: a name or a glob, or else annotations.
type Selector struct {
	Name        Text
	Annotations *Hints `key:"annotations,required" doc:"Selects the tools that have these hints."`
}

func (s *Selector) decode(d *decoder, node *yaml.Node, f *field) bool {
	if node.Kind == yaml.MappingNode {
		return d.structs(node, f, reflect.ValueOf(s).Elem()) && s.Annotations != nil
	}
	return d.value(node, reflect.ValueOf(&s.Name).Elem(), f)
}

// SplitSelectors returns the entries that are names and those that are annotations.
func SplitSelectors(selectors []Selector) (names []Text, hints []*Hints) {
	for _, selector := range selectors {
		if selector.Annotations != nil {
			hints = append(hints, selector.Annotations)
		} else {
			names = append(names, selector.Name)
		}
	}
	return names, hints
}
