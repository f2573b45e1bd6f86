package mount

import (
	"bytes"
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// uriPlaces says where each of a result's arrays can name a resource, within one element.
var uriPlaces = map[string][][]string{
	"contents": {{"uri"}},
	"content":  {{"uri"}, {"resource", "uri"}},
	"messages": {{"content", "uri"}, {"content", "resource", "uri"}},
}

// prefixed is a server under a prefix, in its results as well as in its lists.
type prefixed struct {
	*view
	prefix Prefix
}

func newPrefixed(server compose.Server, prefix Prefix) *prefixed {
	return &prefixed{newView(server, prefix), prefix}
}

func (p *prefixed) Resolve(ctx context.Context, call *compose.Call, kind compose.Kind, key string) (compose.Route, error) {
	route, err := p.view.Resolve(ctx, call, kind, key)
	if err != nil || !p.outline.Has(compose.Resource) && !p.outline.Has(compose.Template) {
		return route, err
	}
	owns := func(uri string) bool {
		if outer, _ := p.prefix.URI(uri); kind == compose.Resource && outer == key {
			return true
		}
		named, err := p.inner.Resolve(ctx, call, compose.Resource, uri)
		return err == nil && !named.Component.Unlisted
	}
	route.Hops[len(route.Hops)-1].Rename = func(result *compose.Result) *compose.Result { return p.renameURIs(result, owns) }
	return route, nil
}

func (p *prefixed) renameURIs(result *compose.Result, owns func(uri string) bool) *compose.Result {
	for _, member := range result.Members {
		places := uriPlaces[member.Key]
		if places == nil || !bytes.Contains(member.Value, []byte(`"uri"`)) {
			continue
		}
		var elements []jsontext.Value
		for _, element := range rawjson.Elements(member.Value) {
			for _, path := range places {
				element = p.prefix.renameAt(element, path, owns)
			}
			elements = append(elements, element)
		}
		result = result.With(member.Key, rawjson.Array(elements...))
	}
	return result
}
