package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/jsonc"
	"go.yaml.in/yaml/v4"
)

const (
	byteOrderMark = "\ufeff"

	// Aliases may add this many values to a file, and so many more for each of its bytes. That is
	// room for every tool to share a large schema, and keeps the work linear in the file's size.
	aliasAllowance = 500_000
	aliasesPerByte = 10
	// A long string counts as several values.
	bytesPerValue = 64
)

// parse returns nil, having said why, for a file that was not read or does not parse.
func (l *loader) parse(file File) *Document {
	if file.Data == nil {
		return nil
	}
	doc := &Document{File: file, Problems: l.problems, loader: l}
	if strings.EqualFold(filepath.Ext(file.Path), ".json") {
		doc.Root = parseJSON(doc)
	} else {
		doc.Root = parseYAML(doc)
	}
	if doc.Root == nil {
		return nil
	}
	f := flattener{Document: doc, sizes: map[*yaml.Node]int{}, limit: aliasAllowance + aliasesPerByte*len(file.Data)}
	f.flatten(doc.Root)
	if f.stopped {
		return nil
	}
	return doc
}

func parseYAML(doc *Document) *yaml.Node {
	var root *yaml.Node
	stream := yaml.NewDecoder(bytes.NewReader(doc.File.Data))
	for {
		var next yaml.Node
		switch err := stream.Decode(&next); {
		case errors.Is(err, io.EOF):
			if root == nil {
				doc.Problems.Errorf(Pos{doc.File.Name, 1, 1}, "the file is empty")
			}
			return root
		case err != nil:
			reportYAMLError(doc, err)
			return nil
		case len(next.Content) == 0 || isNull(next.Content[0]):
		case root != nil:
			doc.Errorf(&next, "a second YAML document starts here; expected one to a file")
			return nil
		default:
			root = next.Content[0]
			root.HeadComment, root.FootComment = next.HeadComment+root.HeadComment, root.FootComment+next.FootComment
		}
	}
}

func reportYAMLError(doc *Document, err error) {
	fault, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		doc.Problems.Errorf(Pos{doc.File.Name, 1, 1}, "not valid YAML: %v", err)
		return
	}
	pos := Pos{doc.File.Name, fault.Mark.Line, max(fault.Mark.Column, 1)}
	if pos.Line == 0 {
		pos.Line, pos.Column = (&cursor{data: doc.File.Data}).advance(fault.Mark.Index)
	}
	message := fault.Message
	if fault.ContextMsg != "" && fault.ContextMark.Line != 0 {
		message += " (" + fault.ContextMsg + " at " + fault.ContextMark.String() + ")"
	}
	if lines := bytes.Split(doc.File.Data, []byte("\n")); pos.Line <= len(lines) {
		message += likelyCause(lines[:pos.Line])
	}
	doc.Problems.Errorf(pos, "not valid YAML: %s", message)
}

// likelyCause names a slip that the parser's message does not, given the lines up to the one at fault.
func likelyCause(lines [][]byte) string {
	// The parser reads on past a no-break space, and may stop only many lines later.
	pasted := slices.IndexFunc(lines, func(line []byte) bool { return hasPastedSpace(string(bytes.TrimLeft(line, " "))) })
	switch line := bytes.TrimLeft(lines[len(lines)-1], " "); {
	case bytes.HasPrefix(line, []byte("\t")):
		return "; indent with spaces, not tabs"
	case bytes.HasPrefix(line, []byte("```")):
		return "; remove the Markdown fence"
	case pasted >= 0:
		return fmt.Sprintf("; line %d has a no-break space (U+00A0), which YAML does not take for a space", pasted+1)
	case bytes.Contains(line, []byte("${")):
		return `; a value that holds ${…} needs quotes inside {…} or […], or if it holds ": "`
	}
	return ""
}

// parseJSON exists because a YAML parser refuses some JSON, such as an escaped emoji or a long
// key, and takes several times as long over a large OpenAPI document.
func parseJSON(doc *Document) *yaml.Node {
	// Editors allow comments and trailing commas in their files. These become spaces, so positions hold.
	data := jsonc.ToJSON(bytes.TrimPrefix(doc.File.Data, []byte(byteOrderMark)))
	p := jsonParser{jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true)), cursor{data: data}}
	root, err := p.value()
	offset := p.nextOffset()
	switch syntax, ok := errors.AsType[*jsontext.SyntacticError](err); {
	case err == nil && offset == len(data):
		return root
	case err == nil:
		err = errors.New("text follows the value")
	case ok:
		offset, err = int(syntax.ByteOffset), syntax.Err
	case errors.Is(err, io.EOF):
		err = errors.New("the file is empty")
	}
	line, column := (&cursor{data: data}).advance(offset)
	doc.Problems.Errorf(Pos{doc.File.Name, line, column}, "not valid JSON: %v", err)
	return nil
}

type jsonParser struct {
	tokens *jsontext.Decoder
	cursor
}

func (p *jsonParser) nextOffset() int {
	return len(p.data) - len(bytes.TrimLeft(p.data[p.tokens.InputOffset():], " \t\r\n,:"))
}

func (p *jsonParser) value() (*yaml.Node, error) {
	node := &yaml.Node{Kind: yaml.ScalarNode}
	node.Line, node.Column = p.advance(p.nextOffset())
	token, err := p.tokens.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '{':
		node.Kind, node.Tag = yaml.MappingNode, "!!map"
	case '[':
		node.Kind, node.Tag = yaml.SequenceNode, "!!seq"
	case '"':
		node.Tag, node.Style = "!!str", yaml.DoubleQuotedStyle
	case '0':
		node.Tag = "!!int"
	case 'n':
		node.Tag = "!!null"
	default:
		node.Tag = "!!bool"
	}
	if node.Kind == yaml.ScalarNode {
		node.Value = token.String()
		if node.Tag == "!!int" && strings.ContainsAny(node.Value, ".eE") {
			node.Tag = "!!float"
		}
		return node, nil
	}
	for p.tokens.PeekKind() != '}' && p.tokens.PeekKind() != ']' {
		child, err := p.value()
		if err != nil {
			return nil, err
		}
		node.Content = append(node.Content, child)
	}
	_, err = p.tokens.ReadToken()
	return node, err
}

// cursor turns rising byte offsets into lines and columns.
type cursor struct {
	data                 []byte
	offset, line, column int
}

func (c *cursor) advance(to int) (line, column int) {
	for ; c.offset < min(to, len(c.data)); c.offset++ {
		if b := c.data[c.offset]; b == '\n' {
			c.line, c.column = c.line+1, 0
		} else if utf8.RuneStart(b) {
			c.column++
		}
	}
	return c.line + 1, c.column + 1
}

// flattener removes aliases, merge keys and duplicate keys, visiting each written node once.
type flattener struct {
	*Document
	sizes        map[*yaml.Node]int // of each finished anchor, with its own aliases expanded
	added, limit int
	stopped      bool
}

// flatten returns the node that takes this one's place, and its expanded size.
func (f *flattener) flatten(node *yaml.Node) (*yaml.Node, int) {
	if f.stopped {
		return node, 0
	}
	if node.Kind == yaml.AliasNode {
		return f.follow(node)
	}
	if node.Style&yaml.TaggedStyle != 0 && !slices.Contains(knownTags, node.ShortTag()) {
		f.Errorf(node, "the YAML tag %s is not supported; quote a value that starts with !", node.Tag)
	}
	if node.Kind == yaml.ScalarNode && node.Style == 0 && node.Tag == "!!str" && isJSONNumber(node.Value) {
		node.Tag = "!!float" // too large for the parser's float, but a number all the same
	}
	size := 1 + len(node.Value)/bytesPerValue
	for i, child := range node.Content {
		flat, childSize := f.flatten(child)
		node.Content[i], size = flat, size+childSize
	}
	if node.Kind == yaml.MappingNode && !f.stopped {
		f.settleKeys(node)
	}
	if node.Anchor != "" {
		f.sizes[node], node.Anchor = size, ""
	}
	return node, size
}

func isJSONNumber(text string) bool {
	return text != "" && jsontext.Value(text[:1]).Kind() == '0' && jsontext.Value(text).IsValid()
}

var knownTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!map", "!!seq", "!!timestamp", "!!merge"}

func (f *flattener) follow(alias *yaml.Node) (*yaml.Node, int) {
	size, finished := f.sizes[alias.Alias]
	f.added += size
	if !finished {
		f.Errorf(alias, "the alias *%s is inside its own anchor", alias.Value)
		f.stopped = true
	} else if f.added > f.limit {
		f.Errorf(alias, "aliases expand to more than %d values, the limit for a file of this size", f.limit)
		f.stopped = true
	}
	return alias.Alias, size
}

// hasPastedSpace finds indentation, or the space after a colon, that YAML has taken for part of a key.
// In a schema or a body, where any key will do, nothing else would notice.
func hasPastedSpace(text string) bool {
	return strings.HasPrefix(strings.TrimPrefix(text, "-"), "\u00a0") || strings.Contains(text, ":\u00a0")
}

func isMergeKey(key *yaml.Node) bool { return key.Value == "<<" && key.ShortTag() == "!!merge" }

// settleKeys puts merged keys where their << stood. A mapping's own keys win, then earlier merges.
func (f *flattener) settleKeys(mapping *yaml.Node) {
	first := map[string]int{}
	for i := 0; i < len(mapping.Content); i += 2 {
		key := mapping.Content[i]
		switch earlier, seen := first[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			f.Errorf(key, "expected text as a key, found %s; quote a value that starts with {{", describe(key))
		case isMergeKey(key):
		case key.Style == 0 && hasPastedSpace(key.Value):
			f.Errorf(key, "the key %+q has a no-break space (U+00A0) where YAML needs a plain one", key.Value)
		case seen:
			f.Errorf(key, "duplicate key %q; it is first set on line %d", key.Value, mapping.Content[earlier].Line)
		default:
			first[key.Value] = i
		}
	}
	if 2*len(first) == len(mapping.Content) {
		return
	}
	var entries []*yaml.Node
	for i := 0; i < len(mapping.Content); i += 2 {
		key, value := mapping.Content[i], mapping.Content[i+1]
		if isMergeKey(key) {
			entries = append(entries, f.merged(value, first)...)
		} else if at, ok := first[key.Value]; ok && at == i {
			entries = append(entries, key, value)
		}
	}
	mapping.Content = entries
}

// merged returns the keys and values that a << adds to those already taken.
func (f *flattener) merged(value *yaml.Node, taken map[string]int) (added []*yaml.Node) {
	for _, source := range listOf(value) {
		if source.Kind != yaml.MappingNode {
			f.Errorf(source, "<< merges mappings, found %s", describe(source))
			continue
		}
		for i := 0; i < len(source.Content); i += 2 {
			if _, ok := taken[source.Content[i].Value]; !ok {
				taken[source.Content[i].Value] = -1
				added = append(added, source.Content[i:i+2]...)
			}
		}
	}
	return added
}

// listOf reads one value as a list of one, and no value as an empty list.
func listOf(node *yaml.Node) []*yaml.Node {
	switch {
	case node.Kind == yaml.SequenceNode:
		return node.Content
	case isNull(node):
		return nil
	default:
		return []*yaml.Node{node}
	}
}
