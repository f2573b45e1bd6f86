package config

import (
	"reflect"

	"go.yaml.in/yaml/v4"
)

// Raw is YAML whose keys another package knows.
type Raw struct {
	node *yaml.Node
	from *decoder
}

// IsSet reports whether the file gave the value.
func (r Raw) IsSet() bool { return r.node != nil }

// Pos returns where the value was written.
func (r Raw) Pos() Pos {
	if !r.IsSet() {
		return Pos{}
	}
	return r.from.Pos(r.node)
}

// Decode shares the mapping's keys among pointers to structs, and reports whether it found no
// fault. Faults go to the Problems that Load returned. Fields are tagged as this package's are
// (key, enum, min, max, doc), and may be of its types, plain scalars, lists, maps and structs.
// A single pointer may be to any such type.
func (r Raw) Decode(into ...any) bool {
	if !r.IsSet() {
		return true
	}
	d := &decoder{Document: r.from.Document, literal: r.from.literal, secrets: r.from.secrets}
	targets := make([]reflect.Value, len(into))
	for i, pointer := range into {
		targets[i] = reflect.ValueOf(pointer).Elem()
	}
	if len(targets) == 1 {
		return d.value(r.node, targets[0], &field{}) && d.faults == 0
	}
	return d.structs(r.node, &field{}, targets...) && d.faults == 0
}

func (r *Raw) decode(d *decoder, node *yaml.Node, _ *field) bool {
	*r = d.raw(node)
	return true
}

// raw holds on to node alone. The rest of its document is twenty times the size of the file.
func (d *decoder) raw(node *yaml.Node) Raw {
	doc := &Document{File: d.File, Problems: d.Problems, loader: d.loader}
	doc.File.Data = nil
	return Raw{node, &decoder{Document: doc, literal: d.literal, secrets: d.secrets}}
}
