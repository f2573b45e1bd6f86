// Package schema compiles JSON Schemas, and with them fits, completes, validates and prunes raw JSON.
package schema

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// documentURL is the name under which each schema is compiled. Nothing is ever loaded from it.
const documentURL = "attache:///schema.json"

// Schema is a compiled JSON Schema. It is safe for concurrent use, and the JSON given to it must
// be valid. A nil Schema accepts and keeps everything.
type Schema struct {
	document jsontext.Value
	// root is nil where the schema was skipped or is at fault.
	root *rule
	// properties is set in place of root where the schema is yet to be compiled.
	properties []string
	// These are made on first use, since only output is pruned and only input filled.
	kept   func() *keep
	filled func() *fill
	// room is how many bytes defaults may add to a value.
	room config.Bytes
	// backtracks is set where a pattern needs more than RE2.
	backtracks bool
}

// Compile compiles a schema, fetching it first if a registry holds it, and reports to env.Problems.
// It returns nil only for a nil source.
func Compile(ctx context.Context, env *compose.Env, source *config.Schema) *Schema {
	if source == nil {
		return nil
	}
	document := source.Document.JSON()
	if source.Registry != nil {
		document = fetch(ctx, env, source.Registry)
	}
	if document != nil {
		compiled, err := compile(document)
		if err == nil {
			compiled.room = env.Limits().Request
			return compiled
		}
		report(env, source, err)
	}
	return &Schema{document: jsontext.Value(`{"type":"object"}`)}
}

// MustCompile compiles a schema that is part of the program.
func MustCompile(document string) *Schema {
	compiled, err := compile(jsontext.Value(document))
	if err != nil {
		panic(err)
	}
	return compiled
}

// Parse compiles a schema that a definition lists.
func Parse(document jsontext.Value) (*Schema, error) { return compile(document) }

func compile(document jsontext.Value) (*Schema, error) {
	s := &Schema{document: document, room: config.DefaultLimits().Request}
	decoded, err := decode(WithoutRepeats(document)) // older drafts forbid a repeat
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // the default one reads files
	compiler.UseRegexpEngine(func(text string) (jsonschema.Regexp, error) {
		pattern, err := compilePattern(text)
		if _, ok := pattern.(backtracking); ok && s.root == nil { // later, it is a value of format regex
			s.backtracks = true
		}
		return pattern, err
	})
	if err := compiler.AddResource(documentURL, decoded); err != nil {
		return nil, err
	}
	compiled, err := compiler.Compile(documentURL)
	if err != nil {
		return nil, err
	}
	if s.root, err = newRules(compiled); err != nil {
		return nil, err
	}
	s.kept = sync.OnceValue(func() *keep { return keeps{}.of([]*jsonschema.Schema{compiled}) })
	s.filled = sync.OnceValue(func() *fill { return fills{s, map[string]*fill{}}.of([]*jsonschema.Schema{compiled}) })
	return s, nil
}

// source returns the part of the document that a subschema was compiled from.
func (s *Schema) source(part *jsonschema.Schema) jsontext.Value {
	value := s.document
	for _, token := range pointerOf(part.Location) {
		parent := value
		value = rawjson.Get(parent, token)
		for index, element := range rawjson.Elements(parent) {
			if strconv.Itoa(index) == token {
				value = element
			}
		}
	}
	return value
}

var unescapeToken = strings.NewReplacer("~1", "/", "~0", "~")

// pointerOf returns the tokens of the JSON pointer in a URL's fragment.
func pointerOf(location string) []string {
	_, fragment, _ := strings.Cut(location, "#")
	tokens := strings.Split(fragment, "/")[1:]
	for i, token := range tokens {
		token, _ = url.PathUnescape(token) // the library escaped it
		tokens[i] = unescapeToken.Replace(token)
	}
	return tokens
}

// JSON returns the schema as it was written. One that was not fetched stands as any object.
func (s *Schema) JSON() jsontext.Value {
	if s == nil {
		return nil
	}
	return s.document
}

// Known reports whether there is a schema to go by. Offline, there is none from a registry.
func (s *Schema) Known() bool { return s != nil && s.root != nil }

// Properties returns the names of the top-level properties, through $ref and the combinators, sorted.
func (s *Schema) Properties() []string {
	if s == nil {
		return nil
	}
	if s.root == nil {
		return s.properties
	}
	var names []string
	for _, part := range alongside(s.root.schema, true) {
		names = slices.AppendSeq(names, maps.Keys(part.Properties))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Names returns Properties, followed by the names that are required at the top level.
func (s *Schema) Names() []string {
	names := s.Properties()
	if s.Known() {
		for _, part := range alongside(s.root.schema, true) {
			names = append(names, part.Required...)
		}
	}
	return names
}

// Validate returns nil, or an error of bounded length that names the fields at fault.
func (s *Schema) Validate(value jsontext.Value) (err error) {
	if !s.Known() {
		return nil
	}
	defer recoverSlowPattern(&err)
	w := s.walker(value)
	if w.value(s.root, nil) && !w.unsure {
		return nil
	}
	return w.explain(s.root, value)
}

// Prune returns the value with only the properties that the schema names, at every depth. It does
// not validate.
func (s *Schema) Prune(value jsontext.Value) jsontext.Value {
	if !s.Known() || s.kept() == nil {
		return value
	}
	w := walker{Cursor: rawjson.Cursor{Data: value}, out: make([]byte, 0, len(value)/4+16)}
	w.value(nil, s.kept())
	return w.out
}

// ValidateAndPrune validates the whole value and prunes it, in one pass.
func (s *Schema) ValidateAndPrune(value jsontext.Value) (_ jsontext.Value, err error) {
	if !s.Known() || s.kept() == nil {
		return value, s.Validate(value)
	}
	defer recoverSlowPattern(&err)
	w := s.walker(value)
	w.out = make([]byte, 0, len(value)/4+16)
	if w.value(s.root, s.kept()) && !w.unsure {
		return w.out, nil
	}
	if err := w.explain(s.root, value); err != nil {
		return nil, err
	}
	return s.Prune(value), nil
}
