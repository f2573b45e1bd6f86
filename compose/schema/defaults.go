package schema

import (
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// fill is the defaults that apply at one place in a value, and below it. A nil fill adds nothing.
type fill struct {
	defaults rawjson.Object
	fields   map[string]*fill
	items    *fill
}

// fills holds the fill for each set of subschemas, so that recursive schemas end.
type fills struct {
	*Schema
	known map[string]*fill
}

// of returns the fill of what certainly applies: which branch of an anyOf a value takes is not known.
func (all fills) of(schemas []*jsonschema.Schema) *fill {
	parts, id := together(schemas, false)
	if f, seen := all.known[id]; seen {
		return f
	}
	f := &fill{fields: map[string]*fill{}}
	all.known[id] = f

	var items []*jsonschema.Schema
	properties := map[string][]*jsonschema.Schema{}
	for _, part := range parts {
		for name, property := range part.Properties {
			properties[name] = append(properties[name], property)
		}
		if tuple, rest := elementsOf(part); rest != nil && len(tuple) == 0 {
			items = append(items, rest)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if inner := all.of(properties[name]); inner != nil {
			f.fields[name] = inner
		}
	}
	if items != nil {
		f.items = all.of(items)
	}
	for _, part := range parts {
		all.readDefaults(f, part)
	}
	if len(f.defaults)+len(f.fields) == 0 && f.items == nil {
		all.known[id] = nil
	}
	return all.known[id]
}

// readDefaults adds a subschema's defaults in the order written, which only the document knows.
func (all fills) readDefaults(f *fill, part *jsonschema.Schema) {
	for name := range rawjson.Members(rawjson.Get(all.source(part), "properties")) {
		property := part.Properties[name]
		if property == nil {
			continue
		}
		for _, giver := range alongside(property, false) {
			// A default that its own schema refuses, most often null, would make the argument required.
			if giver.Default == nil || f.defaults.Get(name) != nil || property.Validate(*giver.Default) != nil {
				continue
			}
			// It is completed here, and only once, since in a recursive schema that could go on for ever.
			value := rawjson.Get(all.source(giver), "default")
			if filled, ok := f.fields[name].apply(value, all.room); ok {
				f.defaults = f.defaults.With(name, filled)
			}
		}
	}
}

// FillDefaults returns a value in which each object has the defaults of the properties that it
// lacks. It fails if they come to more than limits.request, as they may across a long array.
func (s *Schema) FillDefaults(value jsontext.Value) (_ jsontext.Value, err error) {
	if !s.Known() {
		return value, nil
	}
	defer recoverSlowPattern(&err)
	filled, ok := s.filled().apply(value, s.room)
	if !ok {
		return nil, &compose.LimitError{Limit: "request", Value: s.room}
	}
	return filled, nil
}

func (f *fill) apply(value jsontext.Value, room config.Bytes) (_ jsontext.Value, fits bool) {
	if f == nil {
		return value, true
	}
	w := filler{Cursor: rawjson.Cursor{Data: value}, room: int(room)}
	w.value(f)
	if w.out == nil {
		return value, w.room >= 0
	}
	return append(w.out, value[w.copied:]...), w.room >= 0
}

// filler inserts defaults into one document. It copies nothing until it has one to insert.
type filler struct {
	rawjson.Cursor
	out []byte
	// copied is how much of the document is in out, and room how many bytes may still be added.
	copied, room int
}

func (w *filler) value(f *fill) {
	switch first := w.Peek(); {
	case f != nil && first == '{':
		w.object(f)
	case f != nil && first == '[' && f.items != nil:
		for w.Enter(); w.More(); {
			w.value(f.items)
		}
	default:
		w.Value()
	}
}

func (w *filler) object(f *fill) {
	given := make([]bool, len(f.defaults))
	w.Enter()
	end := w.At
	for ; w.More(); end = w.At {
		_, name := w.Text()
		if at := slices.IndexFunc(f.defaults, func(m rawjson.Member) bool { return m.Key == string(name) }); at >= 0 {
			given[at] = true
		}
		w.value(f.fields[string(name)])
	}
	for at, fallback := range f.defaults {
		if !given[at] && w.room >= 0 {
			w.out, w.copied = append(w.out, w.Data[w.copied:end]...), end
			w.out = append(rawjson.AppendKey(w.out, fallback.Key), fallback.Value...)
			w.room -= len(fallback.Key) + len(fallback.Value)
		}
	}
}
