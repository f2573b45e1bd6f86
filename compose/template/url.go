package template

import (
	"context"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// URL is a template for a URL, or for the path and query that follow a base URL. Its placeholders
// are only ever data: the literal text alone decides where each component begins.
type URL struct {
	parts []part
	roots Roots

	// origin is the scheme and the authority. Each segment but a relative path's first begins with
	// its slash, and the fragment with its hash.
	origin, fragment []part
	segments, pairs  [][]part
}

var (
	schemePrefix = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*://`)
	// bareBraces is a path parameter as API references write one.
	bareBraces = regexp.MustCompile(`^/\{(?:args\.)?([\w-]+)\}`)
)

// What ${+…} leaves unencoded: the reserved characters that cannot end a segment, or a pair.
const (
	keptInPath  = "%!$&'()*+,;=:@"
	keptInQuery = "%!$'()*,:@/?"
)

// CompileURL compiles a URL template.
func CompileURL(env *compose.Env, scope Scope, source config.Template) *URL {
	if !source.IsSet() {
		return nil
	}
	c := compiler{env: env, scope: scope, pos: source.Pos, allowsRaw: true}
	u := &URL{parts: c.parse(source.Source)}
	u.roots = c.finish().Roots

	rest, fragment := cutBefore(slices.Clone(u.parts), 0, "#")
	path, query := cutBefore(rest, 0, "?")
	u.fragment = fragment
	if scheme := schemePrefix.FindString(u.Prefix()); scheme != "" {
		u.origin, path = cutBefore(path, len(scheme), "/")
	}
	for _, p := range u.origin {
		if p.value != nil && p.value.raw {
			c.errorf("%s: a + cannot stand in the host", p.value.written)
		}
	}
	for len(path) > 0 {
		var segment []part
		segment, path = cutBefore(path, 1, "/")
		u.segments = append(u.segments, segment)
		if name := bareBraces.FindStringSubmatch(segment[0].text); name != nil && !env.Tree.Unresolved(source.Source) {
			env.Problems.Warnf(source.Pos, "{%s} is sent as it is written; a placeholder begins with $, as in ${args.%[1]s}", name[1])
		}
	}
	for len(query) > 0 {
		var pair []part
		pair, query = cutBefore(query, 1, "&")
		pair[0].text = pair[0].text[1:] // which separator it needs depends on the pairs that are dropped
		u.pairs = append(u.pairs, pair)
	}
	return u
}

// cutBefore splits parts at the first literal separator past the first skip bytes. It takes parts over.
func cutBefore(parts []part, skip int, separator string) (before, after []part) {
	for i, p := range parts {
		skip = min(skip, len(p.text))
		if at := strings.Index(p.text[skip:], separator); at >= 0 {
			before, after = slices.Clip(parts[:i]), parts[i:]
			if head := p.text[:skip+at]; head != "" {
				before = append(before, part{text: head})
			}
			after[0].text = p.text[skip+at:]
			return before, after
		}
		skip = 0
	}
	return parts, nil
}

// Roots returns those that the template reads.
func (u *URL) Roots() Roots { return u.roots }

// Literal returns the URL, if it has no placeholder.
func (u *URL) Literal() (text string, ok bool) { return literalOf(u.parts) }

// Prefix returns the literal text before the first placeholder.
func (u *URL) Prefix() string {
	if len(u.parts) == 0 {
		return ""
	}
	return u.parts[0].text
}

// IsSole reports whether the template is one placeholder, whose value goes as is and so may name any host.
func (u *URL) IsSole() bool { return soleOf(u.parts) != nil }

// IsAbsolute reports whether the template begins with a literal scheme.
func (u *URL) IsAbsolute() bool { return u.origin != nil }

// Origin returns scheme://authority, if the template is absolute and has no placeholder there.
func (u *URL) Origin() (origin string, fixed bool) {
	origin, fixed = literalOf(u.origin)
	return origin, fixed && u.IsAbsolute()
}

// Eval returns the URL. Its errors name the placeholder, never the value.
func (u *URL) Eval(ctx context.Context, vars *Vars) (string, error) {
	if text, ok := u.Literal(); ok {
		return text, nil
	}
	var buffer [256]byte
	if u.IsSole() {
		out, _, err := appendParts(ctx, buffer[:0], u.parts, vars)
		return string(out), err
	}
	out, _, err := appendEscapedParts(ctx, buffer[:0], u.origin, vars)
	if err != nil {
		return "", err
	}
	for _, segment := range u.segments {
		if out, err = appendSegment(ctx, out, segment, vars); err != nil {
			return "", err
		}
	}
	separator := byte('?')
	for _, pair := range u.pairs {
		longer, complete, err := appendEscapedParts(ctx, append(out, separator), pair, vars)
		if err != nil {
			return "", err
		}
		if complete {
			out, separator = longer, '&'
		}
	}
	out, _, err = appendEscapedParts(ctx, out, u.fragment, vars)
	return string(out), err
}

func appendEscapedParts(ctx context.Context, out []byte, parts []part, vars *Vars) (_ []byte, complete bool, err error) {
	complete = true
	for _, part := range parts {
		out = append(out, part.text...)
		if part.value != nil {
			value, err := part.value.eval(ctx, vars)
			if err != nil {
				return nil, false, err
			}
			out, complete = appendEscaped(out, value, part.value.keeps(keptInQuery)), complete && value != nil
		}
	}
	return out, complete, nil
}

// appendSegment appends one written segment of the path, which an array turns into several.
func appendSegment(ctx context.Context, out []byte, parts []part, vars *Vars) ([]byte, error) {
	start := len(out)
	if strings.HasPrefix(parts[0].text, "/") {
		start++
	}
	var last *expression
	for _, part := range parts {
		if part.value == nil {
			out = append(out, part.text...)
			continue
		}
		last = part.value
		value, err := last.eval(ctx, vars)
		if err != nil {
			return nil, err
		}
		if value.Kind() != '[' {
			out = appendEscaped(out, value, last.keeps(keptInPath))
			continue
		}
		for index, element := range rawjson.Elements(value) {
			if index > 0 {
				out = append(out, '/')
			}
			out = appendEscaped(out, element, last.keeps(keptInPath))
		}
	}
	if last != nil && hasBadSegment(out[start:]) {
		return nil, fmt.Errorf(`%s: a segment of the URL's path would be empty, "." or ".."`, last.written)
	}
	return out, nil
}

func hasBadSegment(path []byte) bool {
	for segment := range strings.SplitSeq(string(path), "/") {
		// Servers also resolve %2E%2E, and some take ..;x for a .. with a parameter.
		name, _, _ := strings.Cut(segment, ";")
		name, _ = url.PathUnescape(name)
		if segment == "" || name == "." || name == ".." {
			return true
		}
	}
	return false
}

// keeps returns the characters that the placeholder leaves unencoded, of those that its place allows.
func (e *expression) keeps(allowed string) string {
	if e.raw {
		return allowed
	}
	return ""
}

var isEscape = regexp.MustCompile(`^%[0-9A-Fa-f]{2}`).MatchString

// appendEscaped appends a value's text with all but RFC 3986's unreserved characters, and those in
// kept, percent-encoded. A percent sign is kept only where it begins an escape.
// Neither of net/url's escapes does that: one leaves "&" and ":", and the other writes a space as "+".
func appendEscaped(out []byte, value jsontext.Value, kept string) []byte {
	const hex = "0123456789ABCDEF"
	var buffer [128]byte
	text := AppendText(buffer[:0], value)
	for i, c := range text {
		unreserved := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '.' || c == '_' || c == '~'
		if unreserved || strings.IndexByte(kept, c) >= 0 && (c != '%' || isEscape(string(text[i:min(i+3, len(text))]))) {
			out = append(out, c)
		} else {
			out = append(out, '%', hex[c>>4], hex[c&15])
		}
	}
	return out
}
