package zilla

import (
	"cmp"
	"fmt"
	"path/filepath"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/cmd/attache/translate/foreign"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/native"
)

// schema is a JSON Schema as a tool file names it.
type schema struct {
	node *yaml.Node
	// content is what it says. That is nil for a registry's, which is fetched at each load.
	content *yaml.Node
}

// subject is a reference into a catalog.
type subject struct {
	reference, catalog foreign.Value
	kind               string
	// entry is the subject's own, in an inline or filesystem catalog.
	entry foreign.Value
}

// lookUp resolves {catalog: {NAME: [{subject, version}]}}, and reports whether there is such a subject.
func (t *translator) lookUp(holder foreign.Value) (subject, bool) {
	named := only(holder.Get("catalog").Required(), "catalog")
	references := named.Items()
	if len(references) == 0 {
		if holder.Get("catalog").IsSet() {
			holder.Errorf("%s.catalog: expected a catalog's name, with a subject", holder.Path())
		}
		return subject{}, false
	}
	for _, extra := range references[1:] {
		extra.Omit("only the first subject is read")
	}
	s := subject{reference: references[0], catalog: t.top.Get("catalogs").Get(named.Key())}
	name, version := s.reference.Get("subject").Required(), s.reference.Get("version")
	if !s.catalog.IsSet() {
		named.Errorf("%s: the file has no such catalog%s", named.Path(), config.Suggest(named.Key(), keys(t.top.Get("catalogs"))))
		return s, false
	}
	t.used[s.catalog.Path()] = true
	s.kind = s.catalog.Get("type").Required().OneOf("inline", "filesystem", "schema-registry", "karapace", "karapace-schema-registry", "confluent-schema-registry")
	if s.kind != "inline" && s.kind != "filesystem" {
		return s, name.IsSet()
	}
	subjects := s.catalog.Get("options").Get("subjects")
	subjects.Skip() // a subject that nothing names does nothing
	s.entry = subjects.Get(name.Text())
	switch has, wanted := cmp.Or(s.entry.Get("version").Text(), "latest"), cmp.Or(version.Text(), "latest"); {
	case !name.IsSet():
	case !s.entry.IsSet():
		name.Errorf("%s: %s has no subject %q%s", name.Path(), s.catalog.Path(), name.Text(), config.Suggest(name.Text(), keys(subjects)))
	case s.kind == "inline" && wanted != "latest" && wanted != has:
		version.Errorf("%s: %s has version %s", version.Path(), s.entry.Path(), has)
	default:
		return s, true
	}
	return s, false
}

func keys(mapping foreign.Value) []string {
	var names []string
	for _, entry := range mapping.Entries() {
		names = append(names, entry.Key())
	}
	return names
}

// document returns what an inline or filesystem subject holds.
func (t *translator) document(s subject) foreign.Value {
	if s.kind == "inline" {
		return s.entry.Get("schema").Required().Embedded()
	}
	if doc := t.file(s); doc != nil {
		return foreign.Open(doc.File.Name, doc.Root, doc.Problems)
	}
	return s.entry.None()
}

// file returns what a filesystem subject holds, or nil.
func (t *translator) file(s subject) *config.Document {
	path := s.entry.Get("path").Required()
	if !path.IsSet() || env.MatchString(path.Text()) {
		return nil
	}
	return t.doc.Open(path.Text(), native.Text(path.Pos(), ""))
}

// schema returns the schema of a converter.
func (s *server) schema(converter foreign.Value) schema {
	if !converter.IsSet() {
		return schema{}
	}
	converter.Get("model").Required().OneOf("json")
	found, ok := s.lookUp(converter)
	switch {
	case !ok:
		return schema{}
	case found.kind == "inline":
		content := text(s.document(found))
		return schema{content, content}
	case found.kind == "filesystem":
		path := found.entry.Get("path")
		file := s.paths.Add(path.Pos(), filepath.Dir(s.doc.File.Path), env.Plain(path.Text()))
		content := native.Rewrite(s.document(found).Copy(), config.EscapeText)
		return schema{native.Map(path.Pos()).Set("$ref", file).Node, native.Place(content, path.Pos())}
	}
	return schema{node: s.registry(found)}
}

func (s *server) registry(found subject) *yaml.Node {
	options := found.catalog.Get("options").Strict()
	url := options.Get("url").Required()
	s.calls(native.HostOf(env.Plain(url.Text())))
	options.Get("max-age").Omit("attache fetches schemas at each load")
	options.Get("tls").Refuse("attache cannot read Zilla's vaults; import the file without it, then set egress.tls")
	if context := options.Get("context"); context.Text() != "default" {
		context.Omit(fmt.Sprintf("attache reads /subjects/%s under url", found.reference.Get("subject").Text()))
	}
	return native.Map(found.reference.Pos()).Set("registry", text(url)).
		Set("subject", text(found.reference.Get("subject"))).Set("version", text(found.reference.Get("version"))).
		Set("headers", text(options.Get("credentials").Get("headers"))).Node
}

// member returns what a mapping has under each key in turn, or nil.
func member(n *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		if n == nil || n.Kind != yaml.MappingNode {
			return nil
		}
		n = native.Mapping{Node: n}.Get(key)
	}
	return n
}

// typeAt returns the one type that the schema gives the value at a path, or nothing.
func (s schema) typeAt(path ...string) string {
	n := s.content
	for _, key := range path {
		if items := member(n, "items"); items != nil && arrayIndex.MatchString(key) {
			n = items
		} else {
			n = member(n, "properties", key)
		}
	}
	if kind := member(n, "type"); kind != nil {
		return kind.Value
	}
	return ""
}

// forQuery returns the schema without the properties that are objects, which Zilla puts in no query.
func (s schema) forQuery() *yaml.Node {
	properties := member(s.content, "properties")
	if properties == nil || properties.Kind != yaml.MappingNode {
		return s.node
	}
	var kept []*yaml.Node
	for i := 0; i < len(properties.Content); i += 2 {
		if s.typeAt(properties.Content[i].Value) != "object" {
			kept = append(kept, properties.Content[i:i+2]...)
		}
	}
	if len(kept) == len(properties.Content) {
		return s.node
	}
	properties.Content = kept
	return s.content
}
