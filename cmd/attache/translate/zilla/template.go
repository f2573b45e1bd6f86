package zilla

import (
	"regexp"
	"slices"
	"strings"

	"github.com/attache-mcp/attache/cmd/attache/translate/foreign"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/native"
)

// placeholder matches ${root.path}, and ${?root.path=name} for a query pair that may be dropped.
var placeholder = regexp.MustCompile(`\$\{(\?)?(args|params|result)\.([^{}=]+)(?:=([^{}]*))?\}`)

// reader rewrites the templates that can read one root.
type reader struct {
	root string
	// schema describes args or result.
	schema schema
	// names are one key each, even with a dot: the captures under params, or a document's parameters.
	names []string
}

// field is a template, with the place that it came from.
type field struct {
	from         foreign.Value
	name, source string
}

func fieldOf(v foreign.Value) field { return field{v, v.Key(), v.Text()} }

// reference is one placeholder.
type reference struct {
	// read is the expression for its value. scalar is the same, but null for an array or an object.
	read, scalar string
	// pair is the name of the query pair that it stands for, if it does.
	pair string
}

// rewrite returns a template with each placeholder as write gives it. Where one can never have a
// value, as args cannot in a resource, it also returns that placeholder.
func (r reader) rewrite(f field, write func(reference) string) (template, impossible string) {
	var out strings.Builder
	literal := func(text string) {
		if strings.Contains(env.ReplaceAllString(text, ""), "${") {
			f.from.Errorf("%s: expected ${%s.NAME} or ${{env.NAME}} after each ${", f.from.Path(), r.root)
		}
		out.WriteString(env.Literal(text))
	}
	end := 0
	for _, at := range placeholder.FindAllStringSubmatchIndex(f.source, -1) {
		literal(f.source[end:at[0]])
		end = at[1]
		root, name := f.source[at[4]:at[5]], f.source[at[6]:at[7]]
		known := slices.Contains(r.names, name)
		if root != r.root || root == "params" && !known {
			impossible = f.source[at[0]:at[1]]
			continue
		}
		path := []string{name}
		if !known {
			path = strings.Split(name, ".")
		}
		ref := reference{read: r.read(path)}
		ref.scalar = ref.read
		if root != "params" && !slices.Contains([]string{"string", "number", "integer", "boolean"}, r.schema.typeAt(path...)) {
			ref.scalar = "scalar(" + ref.read + ")"
		}
		if at[2] >= 0 {
			ref.pair = path[len(path)-1]
		}
		if at[8] >= 0 {
			ref.pair = f.source[at[8]:at[9]]
		}
		out.WriteString(write(ref))
	}
	literal(f.source[end:])
	return out.String(), impossible
}

var arrayIndex = regexp.MustCompile(`^(0|[1-9][0-9]{0,8})$`)

// read returns the expression for a path. In a result, a number is an index where it meets an array.
func (r reader) read(path []string) string {
	read := r.root
	for i, key := range path {
		switch kind := r.schema.typeAt(path[:i]...); {
		case r.root != "result" || !arrayIndex.MatchString(key) || kind == "object":
			read = native.Read(read, key)
		case kind == "array":
			read += "[" + key + "]"
		default:
			read += "[type(" + read + ") == list ? " + key + " : " + native.Quote(key) + "]"
		}
	}
	return read
}

// method rewrites :method, which nothing encodes.
func (r reader) method(f field) string {
	return r.required(f, func(ref reference) string { return "${" + ref.read + "}" })
}

// required is rewrite for a template that must have a value.
func (r reader) required(f field, write func(reference) string) string {
	template, impossible := r.rewrite(f, write)
	if impossible != "" {
		f.from.Errorf("%s: %s can have no value here", f.from.Path(), impossible)
	}
	return template
}

// url rewrites part of a URL. There attache percent-encodes, and drops a pair, as Zilla does.
func (r reader) url(f field) string {
	return r.required(f, func(ref reference) string {
		if ref.pair != "" {
			return config.EscapeTemplate(ref.pair) + "=${?" + ref.scalar + "}"
		}
		return "${" + ref.scalar + "}"
	})
}

// header rewrites a header or a cookie, whose values Zilla percent-encodes, and reports whether it can ever be sent.
func (r reader) header(f field) (string, bool) {
	template, impossible := r.rewrite(f, func(ref reference) string { return "${?urlencode(" + ref.scalar + ")}" })
	if impossible != "" {
		f.from.Omit(impossible + " can have no value here")
	}
	return template, impossible == ""
}

func (r reader) summary(f field) string {
	template, impossible := r.rewrite(f, func(ref reference) string { return "${?" + ref.scalar + "}" })
	if impossible != "" {
		f.from.Warnf("%s: %s is left out, since a summary reads only result", f.from.Path(), impossible)
	}
	return template
}

// member rewrites an entry of a body template, which Zilla keeps only if it is exactly one argument.
func (r reader) member(entry foreign.Value) (string, bool) {
	if entry.IsMap() || entry.IsList() || r.root != "args" ||
		!strings.HasPrefix(entry.Text(), "${args.") || placeholder.FindString(entry.Text()) != entry.Text() {
		entry.Omit("Zilla sends only the entries that are exactly one ${args.…}")
		return "", false
	}
	template, _ := r.rewrite(fieldOf(entry), func(ref reference) string { return "${?" + ref.read + "}" })
	return template, true
}

var capture = regexp.MustCompile(`\{[?+]?([^{}]+)\}`)

func captures(uri string) []string {
	var names []string
	for _, found := range capture.FindAllStringSubmatch(env.ReplaceAllString(uri, ""), -1) {
		names = append(names, strings.Split(found[1], ",")...)
	}
	return names
}
