package openapi

import (
	"net/url"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/attache-mcp/attache/internal/native"
)

// isJoined reports whether a parameter may have elements, to be written as one text.
func (b *builder) isJoined(p parameter) bool {
	kinds := b.kinds(p.schema)
	return !p.asJSON && (kinds["array"] || kinds["object"] && len(kinds) == 1)
}

// joined returns the CEL that writes a value as one text, with between between its elements. The
// function write makes each element text.
func (b *builder) joined(p parameter, value, between, write string) string {
	switch {
	case p.asJSON:
		return "json.encode(" + value + ")"
	case !b.isJoined(p):
		return value
	}
	kinds, kind, elements := b.kinds(p.schema), "list", ".map(v, "+write+"(v))"
	if !kinds["array"] {
		pairing := between
		if p.explode {
			pairing = "="
		}
		kind, elements = "map", ".transformList(k, v, "+write+"(k) + "+native.Quote(pairing)+" + "+write+"(v))"
	}
	joined := value + elements + ".join(" + native.Quote(between) + ")"
	if len(kinds) == 1 && !b.nullable(p.schema) {
		return joined
	}
	if write != "string" {
		return "(type(" + value + ") == " + kind + " ? " + joined + " : " + write + "(" + value + "))"
	}
	return "(type(" + value + ") == " + kind + " ? " + joined + " : " + value + ")"
}

// inURL returns what follows ${ in the placeholder of a value that stands in the URL. The delimiters
// between elements stay as they are, so that the API can tell them from those inside an element.
func (b *builder) inURL(p parameter, value, between string) string {
	switch {
	case p.allowReserved:
		return "+" + b.joined(p, value, between, "string")
	case b.isJoined(p):
		return "+" + b.joined(p, value, between, "urlencode")
	}
	return b.joined(p, value, between, "string")
}

// addToQuery writes a pair that has characters to keep into the URL, and leaves the rest to query.
func (b *builder) addToQuery(p parameter) error {
	exploded := p.explode && b.isJoined(p)
	if exploded && p.allowReserved {
		b.Warnf(b.op.Pos, "%s: allowReserved is left out of %q: the elements of an exploded parameter are always percent-encoded", b.op, p.name)
	}
	if exploded || !p.allowReserved && (!b.isJoined(p) || p.delimiter != ",") {
		return b.addPairs(&b.query, p)
	}
	f, err := b.take(p)
	opening := "=${?"
	if p.required {
		opening = "=${"
	}
	b.inQuery = append(b.inQuery, strings.ReplaceAll(url.QueryEscape(p.name), "+", "%20")+opening+b.inURL(p, f.value, p.delimiter)+"}")
	return err
}

// addQueryString adds a parameter that is the whole query.
func (b *builder) addQueryString(p parameter) error {
	f, err := b.take(p)
	if essence(p.mediaType) == formType {
		f.spread = true
		b.query = append(b.query, f)
	} else {
		b.inQuery = append(b.inQuery, "${?"+b.joined(p, f.value, ",", "string")+"}")
	}
	return err
}

// addText adds a header or a cookie.
func (b *builder) addText(to *fields, p parameter) error {
	f, err := b.take(p)
	f.value = b.joined(p, f.value, p.delimiter, "string")
	*to = append(*to, f)
	return err
}

// addPairs adds a member of a query or a form, where arrays repeat their key and objects become
// key[sub]=value unless something else is asked for.
func (b *builder) addPairs(to *fields, p parameter) error {
	f, err := b.take(p)
	if err != nil {
		return err
	}
	switch kinds := b.kinds(p.schema); {
	case p.asJSON || !p.explode:
		f.value = b.joined(p, f.value, p.delimiter, "string")
	case p.indexed && (kinds["array"] || kinds["object"] || len(kinds) == 0):
		f.value = "indexed(" + f.value + ")"
	case p.style != openapi3.SerializationDeepObject && kinds["object"] && len(kinds) == 1:
		f.spread = true
	}
	*to = append(*to, f)
	return nil
}
