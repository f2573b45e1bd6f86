package search

import (
	"bytes"
	"maps"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// The fields of a tool that are searched.
const (
	nameField = iota
	titleField
	descriptionField
	argumentsField
	fieldCount
)

// term is the number that an index gives a word.
type term int32

// document is the words of one tool. It is immutable.
type document struct {
	definition jsontext.Value
	lengths    [fieldCount]int
	// terms are distinct, and counts says how often each is in each field.
	terms  []term
	counts [][fieldCount]uint16
	// headline is the distinct terms of the title, or failing that of the name.
	headline []term
}

// spareDocuments is how many definitions an index reads, beyond four times a listing, before it starts afresh.
// Upstreams and hooks can make new ones without end.
const spareDocuments = 10_000

// index holds each tool's words, for all callers. It holds nothing about a listing, so a search costs the
// same however many distinct listings there are. It ends with its snapshot.
type index struct {
	mu        sync.Mutex
	terms     map[string]term
	documents map[string]*document
	read      int
	largest   int
}

// lookUp returns the documents of tools, the terms of those words that it knows, and the number of all terms.
func (x *index) lookUp(tools []*compose.Component, words []string) (documents []*document, known []term, vocabulary int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.largest = max(x.largest, len(tools))
	if x.terms == nil || x.read > 4*x.largest+spareDocuments {
		x.terms, x.documents, x.read = map[string]term{}, map[string]*document{}, 0
	}
	documents = make([]*document, len(tools))
	for i, tool := range tools {
		d := x.documents[tool.Name]
		if d == nil || !bytes.Equal(d.definition, tool.Def) { // mostly a comparison of pointers
			d = x.newDocument(tool)
			x.documents[tool.Name] = d
		}
		documents[i] = d
	}
	for _, word := range words {
		if t, ok := x.terms[word]; ok {
			known = append(known, t)
		}
	}
	return documents, known, len(x.terms)
}

func (x *index) newDocument(tool *compose.Component) *document {
	x.read++
	definition := rawjson.Split(tool.Def)
	fields := [fieldCount][]string{
		nameField: terms(tool.Name), titleField: terms(rawjson.Text(definition.Get("title"))), descriptionField: terms(rawjson.Text(definition.Get("description"))),
	}
	for name := range rawjson.Members(rawjson.Get(definition.Get("inputSchema"), "properties")) {
		fields[argumentsField] = append(fields[argumentsField], terms(name)...)
	}
	d, counts := &document{definition: tool.Def}, map[string][fieldCount]uint16{}
	for field, words := range fields {
		d.lengths[field] = len(words)
		for _, word := range words {
			count := counts[word]
			count[field]++
			counts[word] = count
		}
	}
	headline := titleField
	if d.lengths[titleField] == 0 {
		headline = nameField
	}
	for _, word := range slices.Sorted(maps.Keys(counts)) {
		t, ok := x.terms[word]
		if !ok {
			t = term(len(x.terms))
			x.terms[word] = t
		}
		d.terms, d.counts = append(d.terms, t), append(d.counts, counts[word])
		if counts[word][headline] > 0 {
			d.headline = append(d.headline, t)
		}
	}
	return d
}
