package config

import (
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/internal/rawjson"
)

// This file holds the decoding of each type that has a syntax of its own.

func (t *Template) decode(d *decoder, node *yaml.Node, f *field) bool {
	text, ok := d.text(node, f, "text")
	if ok {
		*t = Template{Source: d.expand(text, templateText, d.Pos(node)), Pos: d.Pos(node)}
	}
	return ok
}

func (c *Code) decode(d *decoder, node *yaml.Node, f *field) bool {
	text, ok := d.text(node, f, "code, as text")
	if ok {
		*c = Code{Source: text, Pos: d.Pos(node)}
	}
	return ok
}

func (p *Path) decode(d *decoder, node *yaml.Node, f *field) bool {
	text, ok := d.text(node, f, "a path")
	if !ok {
		return false
	}
	text = d.expand(text, plainText, d.Pos(node))
	if text == "" {
		return d.mismatch(node, f, "a path")
	}
	*p = d.resolve(text, d.Pos(node))
	return true
}

func (file *File) decode(d *decoder, node *yaml.Node, f *field) bool {
	var path Path
	if !path.decode(d, node, f) {
		return false
	}
	*file = d.loader.read(path)
	return true
}

func (d *Data) decode(from *decoder, node *yaml.Node, _ *field) bool {
	*d = from.data(node, plainText)
	return true
}

func (s *Shape) decode(d *decoder, node *yaml.Node, _ *field) bool {
	s.Data = d.data(node, templateText)
	return true
}

func (d *decoder) data(node *yaml.Node, kind textKind) Data {
	if known, ok := d.shared[node]; ok {
		return known
	}
	data := Data{Pos: d.Pos(node)}
	switch node.Kind {
	case yaml.MappingNode:
		data.Kind, data.Members = Object, make(Map[Data], 0, len(node.Content)/2)
		for pair := range slices.Chunk(node.Content, 2) {
			data.Members = append(data.Members, Entry[Data]{d.key(pair[0]), d.data(pair[1], kind)})
		}
	case yaml.SequenceNode:
		data.Kind, data.Items = Array, make([]Data, 0, len(node.Content))
		for _, item := range node.Content {
			data.Items = append(data.Items, d.data(item, kind))
		}
	default:
		data.Kind, data.Text = d.scalarData(node)
		if data.Kind == String {
			data.Text = d.expand(data.Text, kind, data.Pos)
		}
		return data
	}
	if d.shared != nil {
		d.shared[node] = data
	}
	return data
}

// A postcode or an id such as 00123 would lose digits as a number, in any base.
var zeroPadded = regexp.MustCompile(`^[-+]?0[0-9_]+$`)

func (d *decoder) scalarData(node *yaml.Node) (DataKind, string) {
	switch node.ShortTag() {
	case "!!null":
		return Null, "null"
	case "!!bool":
		if text := strings.ToLower(node.Value); text == "true" || text == "false" {
			return Boolean, text
		}
	case "!!int", "!!float":
		if zeroPadded.MatchString(node.Value) {
			break
		}
		if literal, ok := jsonNumber(node.Value); ok {
			return Number, literal
		}
		if !d.literal {
			d.errorf(node, "JSON has no number %s; quote it to mean text", node.Value)
		}
	}
	return String, node.Value
}

func (e *Exposure) decode(d *decoder, node *yaml.Node, f *field) bool {
	if node.Kind == yaml.MappingNode {
		return d.structs(node, f, reflect.ValueOf(e).Elem())
	}
	if node.Kind == yaml.SequenceNode {
		return d.mismatch(node, f, "true, false, {only: […]} or {except: […]}")
	}
	var on bool
	if !d.scalar(node, reflect.ValueOf(&on).Elem(), f) {
		return false
	}
	*e = Exposure{Pos: d.Pos(node), Off: !on}
	return true
}

func (filter *Filter) decode(d *decoder, node *yaml.Node, f *field) bool {
	if node.Kind != yaml.MappingNode || len(node.Content) == 0 {
		return d.mismatch(node, f, "a filter and its settings, such as quota: {max: 30, per: 1m}")
	}
	kind, settings := node.Content[0], node.Content[1]
	if len(node.Content) > 2 {
		return d.errorf(node.Content[2], "an entry of filters holds one filter; indent %q under %q, or start a new entry", node.Content[2].Value, kind.Value)
	}
	*filter = Filter{Pos: d.Pos(node), Kind: Text{kind.Value, d.Pos(kind)}, Settings: d.raw(settings)}
	return true
}

func (j *JWKS) decode(d *decoder, node *yaml.Node, f *field) bool {
	j.Pos = d.Pos(node)
	if node.Kind == yaml.MappingNode {
		return j.setKeys(d, node, d.data(node, plainText).JSON())
	}
	text, ok := d.text(node, f, "a URL, a file or a JWK set")
	if !ok {
		return false
	}
	text = d.expand(text, plainText, j.Pos)
	switch {
	case strings.HasPrefix(strings.TrimSpace(text), "{"):
		return j.setKeys(d, node, []byte(text))
	case strings.Contains(text, "://") || d.loader.isUnresolved(text):
		j.URL = text
		return true
	}
	doc := d.Open(text, node)
	return doc != nil && j.setKeys(d, node, doc.Data(doc.Root).JSON())
}

func (j *JWKS) setKeys(d *decoder, node *yaml.Node, set jsontext.Value) bool {
	if set.Compact() != nil || rawjson.Get(set, "keys").Kind() != '[' || len(rawjson.Get(set, "keys")) == len("[]") {
		return d.errorf(node, `jwks: expected a JWK set, {"keys": […]}, with at least one key`)
	}
	j.Keys = set
	return true
}
