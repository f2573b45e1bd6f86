// Package foreign reads another product's YAML or JSON. It keeps positions, and notes which keys
// were read, so that a translation can name everything that it left out.
package foreign

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/native"
)

// Value is a place in a document, which may hold nothing. Reading from an absent value, or from
// one of the wrong type (an error, reported once), gives absent and zero values: calls can be chained.
type Value struct {
	doc  *document
	node *yaml.Node // nil where absent
	key  *yaml.Node // nil unless the value is in a mapping
	near *yaml.Node // the node itself, else the closest one around it
	path string
}

type document struct {
	file     string
	problems *config.Problems
	read     map[*yaml.Node]bool     // the keys that were asked for
	asked    map[*yaml.Node][]string // by mapping, to suggest near misses
	whole    map[*yaml.Node]bool     // values that are accounted for with all that they hold
	strict   map[*yaml.Node]bool
}

// Open returns the top of a config.Document, which it leaves unchanged.
func Open(file string, root *yaml.Node, problems *config.Problems) Value {
	doc := &document{
		file: file, problems: problems,
		read: map[*yaml.Node]bool{}, asked: map[*yaml.Node][]string{},
		whole: map[*yaml.Node]bool{}, strict: map[*yaml.Node]bool{},
	}
	root = clone(root) // what an alias shares may be read in one place and not in another
	return Value{doc: doc, node: root, near: root}
}

func clone(n *yaml.Node) *yaml.Node {
	out := &yaml.Node{Kind: n.Kind, Tag: n.ShortTag(), Value: n.Value, Line: n.Line, Column: n.Column}
	for _, child := range n.Content {
		out.Content = append(out.Content, clone(child))
	}
	return out
}

func (d *document) pos(n *yaml.Node) config.Pos {
	return config.Pos{File: d.file, Line: n.Line, Column: n.Column}
}

// IsSet reports whether the document holds a value here. A null is none, but see Copy.
func (v Value) IsSet() bool { return v.node != nil && v.node.ShortTag() != "!!null" }

// IsMap reports whether the value is a mapping.
func (v Value) IsMap() bool { return v.node != nil && v.node.Kind == yaml.MappingNode }

// IsList reports whether the value is a sequence.
func (v Value) IsList() bool { return v.node != nil && v.node.Kind == yaml.SequenceNode }

// Pos returns where the value is, or else where it is missing from.
func (v Value) Pos() config.Pos { return v.doc.pos(v.near) }

// Path returns the way to the value, such as routes[0].with.
func (v Value) Path() string { return v.path }

// Key returns the key that the value is under.
func (v Value) Key() string {
	if v.key == nil {
		return ""
	}
	return v.key.Value
}

// Errorf reports an error at the value's key, or at the value where it has none.
func (v Value) Errorf(format string, args ...any) { v.doc.problems.Errorf(v.keyPos(), format, args...) }

// Warnf is Errorf for a warning.
func (v Value) Warnf(format string, args ...any) { v.doc.problems.Warnf(v.keyPos(), format, args...) }

func (v Value) keyPos() config.Pos {
	if v.key != nil {
		return v.doc.pos(v.key)
	}
	return v.Pos()
}

// Required reports an error where the value is absent, and returns it.
func (v Value) Required() Value {
	if !v.IsSet() {
		v.Errorf("%s is required", v.path)
	}
	return v
}

func (v Value) is(kind yaml.Kind, expected string) bool {
	if v.IsSet() && v.node.Kind != kind {
		v.mistyped(expected)
	}
	return v.IsSet() && v.node.Kind == kind
}

func (v Value) mistyped(expected string) {
	v.doc.whole[v.node] = true
	v.doc.problems.Errorf(v.Pos(), "%s: expected %s", v.path, expected)
}

func (v Value) below(key string) string {
	if v.path == "" {
		return key
	}
	return v.path + "." + key
}

func (v Value) member(i int) Value {
	key, node := v.node.Content[i], v.node.Content[i+1]
	return Value{doc: v.doc, node: node, key: key, near: node, path: v.below(key.Value)}
}

// Get returns the value under key, and notes the key as read.
func (v Value) Get(key string) Value {
	if v.is(yaml.MappingNode, "a mapping") {
		if !slices.Contains(v.doc.asked[v.node], key) {
			v.doc.asked[v.node] = append(v.doc.asked[v.node], key)
		}
		for i := 0; i < len(v.node.Content); i += 2 {
			if v.node.Content[i].Value == key {
				v.doc.read[v.node.Content[i]] = true
				return v.member(i)
			}
		}
	}
	return Value{doc: v.doc, near: v.near, path: v.below(key)}
}

// Entries returns the values of a mapping, in order, and notes their keys as read.
func (v Value) Entries() []Value {
	if !v.is(yaml.MappingNode, "a mapping") {
		return nil
	}
	var entries []Value
	for i := 0; i < len(v.node.Content); i += 2 {
		v.doc.read[v.node.Content[i]] = true
		entries = append(entries, v.member(i))
	}
	return entries
}

// Items returns the elements of a list. Any other value stands for a list of one.
func (v Value) Items() []Value {
	if !v.IsSet() {
		return nil
	}
	if !v.IsList() {
		return []Value{v}
	}
	var items []Value
	for i, item := range v.node.Content {
		items = append(items, Value{doc: v.doc, node: item, near: item, path: fmt.Sprintf("%s[%d]", v.path, i)})
	}
	return items
}

// Text returns a scalar as it was written.
func (v Value) Text() string {
	if !v.is(yaml.ScalarNode, "text") {
		return ""
	}
	return v.node.Value
}

// Texts returns the Text of each of Items.
func (v Value) Texts() []string {
	var texts []string
	for _, item := range v.Items() {
		texts = append(texts, item.Text())
	}
	return texts
}

// OneOf returns the value, which must be among choices; where it is absent or wrong, the first choice.
func (v Value) OneOf(choices ...string) string {
	text := v.Text()
	if slices.Contains(choices, text) {
		return text
	}
	if v.IsSet() && v.node.Kind == yaml.ScalarNode {
		v.mistyped(fmt.Sprintf("one of %s, not %q%s", strings.Join(choices, ", "), text, config.Suggest(text, choices)))
	}
	return choices[0]
}

// Bool returns the value, or false.
func (v Value) Bool() bool {
	value, err := strconv.ParseBool(v.Text())
	if err != nil && v.IsSet() && v.node.Kind == yaml.ScalarNode {
		v.mistyped("true or false")
	}
	return value
}

// Int returns the value, or 0.
func (v Value) Int() int {
	value, err := strconv.Atoi(v.Text())
	if err != nil && v.IsSet() && v.node.Kind == yaml.ScalarNode {
		v.mistyped("a whole number")
	}
	return value
}

// Copy returns a copy of the value, a null included, and notes all of it as read. It is nil where the key is absent.
func (v Value) Copy() *yaml.Node {
	if v.node == nil {
		return nil
	}
	v.Skip()
	return clone(v.node)
}

// Skip notes the value, with all that it holds, as accounted for.
func (v Value) Skip() { v.doc.whole[v.node] = true }

// Omit warns that the value, if there is one, is left out of the translation, and why.
func (v Value) Omit(reason string) {
	v.Skip()
	if v.IsSet() {
		v.Warnf("%s is left out: %s", v.path, reason)
	}
}

// Refuse fails the load if there is a value: it bears on security, and cannot be honoured.
func (v Value) Refuse(reason string) {
	v.Skip()
	if v.IsSet() {
		v.Errorf("%s cannot be honoured: %s", v.path, reason)
	}
}

// Strict makes it an error, rather than a warning, to leave a key at or below the value unread. It returns v.
func (v Value) Strict() Value {
	v.doc.strict[v.node] = true
	return v
}

// Lenient undoes, at and below the value, the Strict of one around it. It returns v.
func (v Value) Lenient() Value {
	v.doc.strict[v.node] = false
	return v
}

// None returns an absent value at the same place.
func (v Value) None() Value { return Value{doc: v.doc, near: v.near, path: v.path} }

// Parse returns the JSON or YAML that a string holds, or nil. Its positions are within the string,
// so it has Problems of its own, which Relay passes on.
func (v Value) Parse() *config.Document {
	if !v.is(yaml.ScalarNode, "a document, as text") {
		return nil
	}
	file, problems := config.File{Name: v.Key(), Data: []byte(v.node.Value)}, &config.Problems{}
	if jsontext.Value(file.Data).IsValid() {
		file.Path = "embedded.json"
	}
	inner := config.Parse(file, problems)
	if inner == nil {
		v.Relay(problems)
	}
	return inner
}

// Relay reports, at the string, the problems of the document that it holds.
func (v Value) Relay(problems *config.Problems) {
	for _, problem := range problems.All() {
		report := v.Errorf
		if problem.Warning {
			report = v.Warnf
		}
		report("%s, at its line %d: %s", v.path, problem.Pos.Line, problem.Message)
	}
}

// Embedded returns the JSON or YAML that a string holds. All of it stands where the string does.
func (v Value) Embedded() Value {
	inner := v.Parse()
	if inner == nil {
		return v.None()
	}
	v.Relay(inner.Problems)
	root := native.Place(clone(inner.Root), v.Pos())
	return Value{doc: v.doc, node: root, near: root, path: v.path}
}

// ReportUnread names every key below the value that nothing has read. Call it once, last.
// Top-level keys that start with x- only hold anchors, and pass.
func (v Value) ReportUnread() { v.reportUnread(false) }

func (v Value) reportUnread(strict bool) {
	if v.node == nil || v.doc.whole[v.node] {
		return
	}
	if set, ok := v.doc.strict[v.node]; ok {
		strict = set
	}
	if v.IsList() {
		for _, item := range v.Items() {
			item.reportUnread(strict)
		}
	}
	for i := 0; v.IsMap() && i < len(v.node.Content); i += 2 {
		member := v.member(i)
		if v.doc.read[member.key] {
			member.reportUnread(strict)
			continue
		}
		switch hint := config.Suggest(member.Key(), v.doc.asked[v.node]); {
		case strict:
			member.Errorf("%s cannot be honoured: attache does not know this key%s", member.path, hint)
		case !strings.HasPrefix(member.path, "x-"):
			member.Warnf("%s is left out: attache does not know this key%s", member.path, hint)
		}
	}
}
