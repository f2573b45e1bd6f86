package config

import (
	"path/filepath"
	"reflect"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"
)

// Document is a parsed YAML or JSON file.
type Document struct {
	File File
	// Root holds no aliases, merge keys or duplicate keys, and every key is a scalar. What was an
	// alias is the anchored node itself, so a node may be shared and must not be changed.
	Root     *yaml.Node
	Problems *Problems
	// Former is set by a translation whose tools have one: see Tool.
	Former func(tool string) jsontext.Value

	loader *loader
}

// Parse parses a file, as JSON if its name ends in .json and otherwise as YAML. It returns nil
// where the file does not parse. Aliases are bounded, so the whole tree is safe to walk.
func Parse(file File, problems *Problems) *Document {
	return newLoader(Options{}, problems).parse(file)
}

// Parse is the function Parse, for a file that was fetched for the tree, and so may use its kinds.
func (t *Tree) Parse(file File) *Document { return t.loader.parse(file) }

// Decode fills structs that have key tags from a file of another kind than a tool file, and
// reports whether it found no fault. Env and file placeholders stay as they are written.
func Decode(file File, problems *Problems, into ...any) bool {
	doc := Parse(file, problems)
	return doc != nil && doc.Decode(doc.Root, into...)
}

// Decode is the function Decode, for one mapping of the document.
func (d *Document) Decode(node *yaml.Node, into ...any) bool {
	return Raw{node, &decoder{Document: d, literal: true}}.Decode(into...)
}

// Data returns a node as JSON data. Env and file placeholders stay as they are written.
func (d *Document) Data(node *yaml.Node) Data {
	return (&decoder{Document: d, literal: true}).data(node, plainText)
}

// Pos returns where node stands.
func (d *Document) Pos(node *yaml.Node) Pos {
	return Pos{File: d.File.Name, Line: node.Line, Column: node.Column}
}

// Errorf reports an error at node.
func (d *Document) Errorf(node *yaml.Node, format string, args ...any) {
	d.Problems.Errorf(d.Pos(node), format, args...)
}

// Warnf reports a warning at node.
func (d *Document) Warnf(node *yaml.Node, format string, args ...any) {
	d.Problems.Warnf(d.Pos(node), format, args...)
}

// ReadFile reads a file that the document names at node, and has the tree watch it. Data is nil
// where it could not be read, which is reported.
func (d *Document) ReadFile(path string, at *yaml.Node) File {
	return d.loader.read(d.resolve(path, d.Pos(at)))
}

// CanRead returns why ReadFile would fail, without reporting it. The tree watches the file either way.
func (d *Document) CanRead(path string) error {
	_, err := d.loader.contents(d.resolve(path, Pos{}).Value)
	return err
}

// Open is ReadFile and then Parse.
func (d *Document) Open(path string, at *yaml.Node) *Document {
	return d.loader.parse(d.ReadFile(path, at))
}

// Tools decodes tools that were made from the document, in the form that a tool file gives them.
// No env or file value is put into them, no file is read for them, and their plain text is not
// unescaped. What stands under a template key is still a template.
func (d *Document) Tools(nodes []*yaml.Node) (tools []*Tool) {
	generated := &decoder{Document: d, literal: true, shared: map[*yaml.Node]Data{}}
	generated.list(&yaml.Node{Kind: yaml.SequenceNode, Content: nodes}, reflect.ValueOf(&tools).Elem(), &field{})
	return tools
}

// LookupEnv reads the environment that the document's placeholders would.
func (d *Document) LookupEnv(name string) (string, bool) { return d.loader.options.LookupEnv(name) }

// Folder returns the folder that the document is in.
func (d *Document) Folder() Path { return d.resolve(".", Pos{}) }

func (d *Document) resolve(path string, pos Pos) Path {
	if filepath.IsAbs(path) {
		return Path{Value: filepath.Clean(path), Name: path, Pos: pos}
	}
	return Path{
		Value: filepath.Join(filepath.Dir(d.File.Path), path),
		Name:  filepath.Join(filepath.Dir(d.File.Name), path),
		Pos:   pos,
	}
}

// member returns the key and the value that a mapping has under name, or nils.
func member(mapping *yaml.Node, name string) (key, value *yaml.Node) {
	if mapping.Kind == yaml.MappingNode {
		for i := 0; i < len(mapping.Content); i += 2 {
			if mapping.Content[i].Value == name {
				return mapping.Content[i], mapping.Content[i+1]
			}
		}
	}
	return nil, nil
}

// without returns a copy of a mapping that lacks the keys for which drop is true.
func without(mapping *yaml.Node, drop func(key *yaml.Node) bool) *yaml.Node {
	if mapping.Kind != yaml.MappingNode {
		return mapping
	}
	kept := *mapping
	kept.Content = nil
	for i := 0; i < len(mapping.Content); i += 2 {
		if !drop(mapping.Content[i]) {
			kept.Content = append(kept.Content, mapping.Content[i:i+2]...)
		}
	}
	return &kept
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }
