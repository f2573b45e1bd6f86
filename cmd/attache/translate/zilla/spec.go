package zilla

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/cmd/attache/translate/foreign"
	"github.com/attache-mcp/attache/compose/openapi"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/native"
)

// spec is an entry of an mcp-openapi binding's specs, with its document.
type spec struct {
	foreign.Value
	doc        foreign.Value
	operations []*operation
	source     *config.Document
	bundler    *openapi.Bundler
	// inline is the document's text, where that stands in the configuration, the only place that has variables.
	inline foreign.Value
}

// operation is one method of one path.
type operation struct {
	foreign.Value
	spec   *spec
	item   foreign.Value
	id     string
	routed bool
}

var methods = []string{"get", "put", "post", "delete", "options", "head", "patch", "trace"}

func (s *server) spec(from foreign.Value) *spec {
	sp := &spec{Value: from, doc: from.None()}
	from.Get("overlay").Refuse("attache applies no overlay, and one may add security requirements; apply it to the document first")
	from.Get("security").Entries()
	from.Get("server")
	switch found, ok := s.lookUp(from); {
	case !ok:
	case found.kind == "inline":
		sp.inline = found.entry.Get("schema").Required()
		sp.source = sp.inline.Parse()
	case found.kind == "filesystem":
		sp.source = s.file(found)
	default:
		from.Errorf("%s: a document is read before any request can be made; use an inline or filesystem catalog", from.Path())
	}
	if sp.source != nil {
		sp.doc, sp.bundler = foreign.Open(sp.source.File.Name, sp.source.Root, sp.source.Problems), openapi.NewBundler(sp.source)
	}
	for _, item := range sp.doc.Get("paths").Entries() {
		for _, method := range item.Entries() {
			if slices.Contains(methods, method.Key()) {
				sp.operations = append(sp.operations, &operation{Value: method, spec: sp, item: item, id: method.Get("operationId").Text()})
			}
		}
	}
	slices.SortFunc(sp.operations, func(a, b *operation) int {
		return cmp.Or(cmp.Compare(a.item.Key(), b.item.Key()), cmp.Compare(a.Key(), b.Key()))
	})
	return sp
}

var unescapePointer = strings.NewReplacer("~1", "/", "~0", "~")

// target returns what a reference names within the document.
func (sp *spec) target(reference foreign.Value) foreign.Value {
	pointer, local := strings.CutPrefix(reference.Text(), "#/")
	found := sp.doc
	for key := range strings.SplitSeq(pointer, "/") {
		found = found.Get(unescapePointer.Replace(key))
	}
	if !local || !found.IsSet() {
		reference.Errorf("%s: expected a reference to something in the same document; attache fetches none", reference.Path())
		return reference.None()
	}
	return found
}

// resolve follows references until it reaches something else.
func (sp *spec) resolve(v foreign.Value) foreign.Value {
	const maxHops = 32
	for hops := 0; v.IsMap() && v.Get("$ref").IsSet(); hops++ {
		if hops == maxHops {
			v.Errorf("%s: references lead on for more than %d steps", v.Path(), maxHops)
			return v.None()
		}
		v = sp.target(v.Get("$ref"))
	}
	return v
}

// parameters returns the path item's and the operation's own, which win.
func (op *operation) parameters() []foreign.Value {
	var all []foreign.Value
	for _, written := range slices.Concat(op.item.Get("parameters").Items(), op.Get("parameters").Items()) {
		parameter := op.spec.resolve(written)
		all = append(slices.DeleteFunc(all, func(other foreign.Value) bool {
			return other.Get("name").Text() == parameter.Get("name").Text() && other.Get("in").Text() == parameter.Get("in").Text()
		}), parameter)
	}
	return all
}

// server returns the URL that the configuration gives the operation's API, or else the document.
func (op *operation) server() foreign.Value {
	url := op.spec.Get("server")
	for _, level := range []foreign.Value{op.Value, op.item, op.spec.doc} {
		if servers := level.Get("servers").Items(); !url.IsSet() && servers != nil {
			url = servers[0].Get("url")
		}
	}
	return url
}

// obstacle returns why an operation cannot be served, if it cannot. What the document says goes
// into Zilla's templates, which have no escape, and so must not read as a placeholder or a variable.
func (op *operation) obstacle() string {
	path := op.item.Key()
	if !strings.HasPrefix(path, "/") || strings.Contains(path, "${") {
		return "its path must begin with / and cannot hold ${"
	}
	for _, parameter := range op.parameters() {
		if name := parameter.Get("name").Text(); name == "" || strings.ContainsAny(name, "{}=") {
			return fmt.Sprintf("%q cannot be the name of a parameter", name)
		}
	}
	url, summary := "", op.Get("x-zilla-mcp").Get("summary").Text()
	if !op.spec.Get("server").IsSet() {
		url = op.server().Text()
	}
	if !op.spec.inline.IsSet() && (env.MatchString(url) || env.MatchString(summary)) {
		return "a document in a file of its own cannot name a variable"
	}
	if strings.Contains(env.ReplaceAllString(url, ""), "${") {
		return "its server's URL cannot hold a placeholder"
	}
	return ""
}

// media returns the JSON form of a request body or a response, or else its first.
func (op *operation) media(holder foreign.Value) foreign.Value {
	forms := op.spec.resolve(holder).Get("content").Entries()
	if len(forms) == 0 {
		return holder.None()
	}
	return forms[max(0, slices.IndexFunc(forms, func(form foreign.Value) bool { return strings.Contains(form.Key(), "json") }))]
}

func (op *operation) success() foreign.Value {
	for _, response := range op.Get("responses").Entries() {
		if strings.HasPrefix(response.Key(), "2") {
			return op.media(response)
		}
	}
	return op.None()
}

var (
	wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])`)
	notInWord = regexp.MustCompile(`[^a-z0-9]+`)
)

func snakeCase(name string) string {
	return strings.Trim(notInWord.ReplaceAllString(strings.ToLower(wordStart.ReplaceAllString(name, "${1}_$2")), "_"), "_")
}

// bundle returns a schema made of the document's nodes as one that stands on its own.
func (sp *spec) bundle(root *yaml.Node) schema {
	bundled, err := sp.bundler.Bundle(root)
	if err != nil {
		sp.Errorf("%s: %v", sp.Path(), err)
		return schema{}
	}
	native.Place(native.Rewrite(bundled, config.EscapeText), sp.Pos())
	return schema{bundled, bundled}
}

// schemaAt returns the nodes of a schema, with its own references followed. An absent one allows anything.
func (sp *spec) schemaAt(v foreign.Value) *yaml.Node {
	return cmp.Or(sp.resolve(v).Copy(), native.Map(config.Pos{}).Node)
}

// properties returns the top-level properties of a schema, through allOf, and the names that it requires.
func (sp *spec) properties(v foreign.Value, seen map[string]bool) (properties []foreign.Value, required []string) {
	v = sp.resolve(v)
	if !v.IsMap() || seen[v.Path()] {
		return nil, nil
	}
	seen[v.Path()] = true
	properties, required = v.Get("properties").Entries(), v.Get("required").Texts()
	for _, part := range v.Get("allOf").Items() {
		more, needed := sp.properties(part, seen)
		properties, required = append(properties, more...), append(required, needed...)
	}
	return properties, required
}
