package compose

import "context"

// Entry is a component with its handler.
type Entry struct {
	*Component
	Handle Handler
}

// Route returns the way to the entry from the server that holds it.
func (e Entry) Route() Route { return Route{Component: e.Component, Handle: e.Handle} }

// Static is a server whose components are all known at load.
type Static struct {
	outline  Outline
	listings [len(Kinds)]*Listing
	byKey    [len(Kinds)]map[string]Entry
}

// NewStatic returns a server of the entries. Merging reports any key that is used twice.
func NewStatic(entries ...Entry) *Static {
	s := &Static{}
	for _, kind := range Kinds {
		s.byKey[kind] = map[string]Entry{}
	}
	for _, entry := range entries {
		s.outline.Declared[entry.Kind] = append(s.outline.Declared[entry.Kind], entry.Component)
		s.byKey[entry.Kind][entry.Key()] = entry
	}
	for _, kind := range Kinds {
		s.listings[kind] = &Listing{Components: s.outline.Declared[kind], TTL: Forever}
	}
	return s
}

// Outline implements Server.
func (s *Static) Outline() *Outline { return &s.outline }

// List implements Server.
func (s *Static) List(_ context.Context, _ *Call, kind Kind) (*Listing, error) {
	return s.listings[kind], nil
}

// Resolve implements Server. Of the templates that match a URI, the first wins.
func (s *Static) Resolve(_ context.Context, _ *Call, kind Kind, key string) (Route, error) {
	if entry, ok := s.byKey[kind][key]; ok {
		return entry.Route(), nil
	}
	if kind == Resource {
		for _, template := range s.outline.Declared[Template] {
			if template.Matches(key) {
				return s.byKey[Template][template.URI].Route(), nil
			}
		}
	}
	return Route{}, ErrNotFound
}

// Watch implements Server. Only a reload changes a static server.
func (*Static) Watch(context.Context, []string, func(Change)) {}
