package hook

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

var listMethods = [...]string{
	compose.Tool: mcp.MethodListTools, compose.Resource: mcp.MethodListResources,
	compose.Template: mcp.MethodListTemplates, compose.Prompt: mcp.MethodListPrompts,
}

// list lets the script drop, reorder and reword items. It cannot add or rename one, since nothing
// would answer for it.
func (h *hook) list(ctx context.Context, caller *compose.Caller, components []*compose.Component) ([]*compose.Component, error) {
	kind := components[0].Kind
	byKey := make(map[string]*compose.Component, len(components))
	definitions := make([]jsontext.Value, len(components))
	for i, component := range components {
		byKey[component.Key()], definitions[i] = component, component.Def
	}
	items, err := h.run(ctx, caller, h.Env.Name(), rawjson.Object{
		{Key: "method", Value: rawjson.String(listMethods[kind])},
		{Key: "items", Value: rawjson.Array(definitions...)},
	}, "items")
	switch {
	case err != nil:
		return nil, err
	case items == nil:
		return components, nil
	case items.Kind() != '[' && string(items) != "{}": // Lua has one table for both
		return nil, errors.New("the hook's items must be a list")
	}
	var kept []*compose.Component
	for i, item := range rawjson.Elements(items) {
		key := rawjson.Text(item, kind.KeyMember())
		component := byKey[key]
		if component == nil {
			return nil, fmt.Errorf("item %d of the hook's items is not one that it was given, or is there twice", i+1)
		}
		delete(byKey, key)
		if !bytes.Equal(item, component.Def) {
			reworded := *component
			reworded.Def = item
			reworded.RedefineFormer(sameChange(component.Def, item))
			component = &reworded
		}
		kept = append(kept, component)
	}
	return kept, nil
}

// sameChange returns a function that gives a definition the members in which after differs from before.
func sameChange(before, after jsontext.Value) func(jsontext.Value) jsontext.Value {
	return func(def jsontext.Value) jsontext.Value {
		for _, member := range append(rawjson.Split(before), rawjson.Split(after)...) {
			was, is := rawjson.Get(before, member.Key).Clone(), rawjson.Get(after, member.Key).Clone()
			_, _ = was.Canonicalize(), is.Canonicalize() // a script may reorder keys; they fail only if absent
			if !bytes.Equal(was, is) {
				def = rawjson.Set(def, is, member.Key)
			}
		}
		return def
	}
}
