package mount

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// Prefix puts a mounted server's components under a name of their own.
type Prefix struct {
	Name, Separator string
	// URIFormat holds {prefix} and {uri}. Where it is empty, the prefix follows scheme://, which
	// keeps the scheme, so that an MCP App stays a ui:// resource.
	URIFormat string
}

func (p Prefix) name(inner string) string { return p.Name + p.Separator + inner }

// URI returns an inner URI under the prefix, unless it has no form that can take one.
func (p Prefix) URI(uri string) (string, bool) {
	if p.URIFormat != "" {
		before, after := p.around()
		return before + uri + after, true
	}
	scheme, rest, ok := strings.Cut(uri, "://")
	return scheme + "://" + p.Name + "/" + rest, ok
}

func (p Prefix) around() (before, after string) {
	before, after, _ = strings.Cut(strings.ReplaceAll(p.URIFormat, "{prefix}", p.Name), "{uri}")
	return before, after
}

func (p Prefix) inward(kind compose.Kind, key string) (string, bool) {
	if !kind.HasURI() {
		return strings.CutPrefix(key, p.name(""))
	}
	if p.URIFormat != "" {
		before, after := p.around()
		rest, begins := strings.CutPrefix(key, before)
		uri, ends := strings.CutSuffix(rest, after)
		return uri, begins && ends
	}
	scheme, rest, _ := strings.Cut(key, "://")
	rest, ok := strings.CutPrefix(rest, p.Name+"/")
	return scheme + "://" + rest, ok
}

func (p Prefix) shows(component *compose.Component) bool {
	_, ok := p.URI(component.URI)
	return ok || !component.Kind.HasURI()
}

func (p Prefix) outward(component *compose.Component) *compose.Component {
	renamed := *component
	renamed.Name = p.name(component.Name)
	def := rawjson.Set(component.Def, rawjson.String(p.name(rawjson.Text(component.Def, "name"))), "name")
	if component.Kind.HasURI() {
		renamed.URI, _ = p.URI(component.URI)
		def = rawjson.Set(def, rawjson.String(renamed.URI), component.Kind.KeyMember())
	}
	for _, path := range compose.AppLinks {
		def = p.renameAt(def, path, func(string) bool { return true })
	}
	renamed.Def = def
	renamed.RedefineFormer(func(former jsontext.Value) jsontext.Value {
		return rawjson.Set(former, rawjson.Get(def, "name"), "name")
	})
	if component.InstanceOf != "" {
		renamed.InstanceOf, _ = p.URI(component.InstanceOf)
	}
	if component.Matches != nil {
		renamed.Matches = func(uri string) bool {
			inner, ok := p.inward(compose.Resource, uri)
			return ok && component.Matches(inner)
		}
	}
	return &renamed
}

// renameAt puts the prefix on the URI at path, if there is one and it is the mounted server's.
func (p Prefix) renameAt(object jsontext.Value, path []string, owns func(uri string) bool) jsontext.Value {
	uri := rawjson.Text(object, path...)
	if renamed, ok := p.URI(uri); ok && uri != "" && owns(uri) {
		return rawjson.Set(object, rawjson.String(renamed), path...)
	}
	return object
}
