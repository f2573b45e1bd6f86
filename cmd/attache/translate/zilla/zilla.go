// Package zilla translates a Zilla configuration into the tool file that it means.
package zilla

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/cmd/attache/translate/foreign"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/native"
)

var env = native.EnvSyntax{Regexp: regexp.MustCompile(`\$\{\{\s*env\.([A-Za-z_][A-Za-z0-9_]*)\s*\}\}`)}

// entryPoints are the bindings that can be served, outermost first.
var entryPoints = []string{"mcp server", "mcp proxy", "mcp-http", "mcp-openapi", "mcp client"}

// binding is one entry of bindings.
type binding struct {
	foreign.Value
	// role is its type and, where that has several that matter, its kind: "tcp client", "mcp-http".
	role string
}

// translator holds one translation.
type translator struct {
	doc      *config.Document
	top      foreign.Value
	paths    *native.Paths
	root     native.Mapping
	names    native.Names
	bindings []binding
	// used holds the paths of the bindings, routes, catalogs and guards that the translation took in.
	used map[string]bool
	// guard is the one that vouches for callers, if any does.
	guard string
	// listsAll is whether no proxy is there to hide from callers what they may not call.
	listsAll bool
}

// Detect reports whether a document is a Zilla file, or bindings on their own.
func Detect(root *yaml.Node) bool {
	isBinding := func(n *yaml.Node) bool {
		if n.Kind != yaml.MappingNode {
			return false
		}
		kind := native.Mapping{Node: n}.Get("type")
		return kind != nil && strings.HasPrefix(kind.Value, "mcp") && native.Mapping{Node: n}.Get("kind") != nil
	}
	return root.Kind == yaml.MappingNode &&
		(native.Mapping{Node: root}.Get("bindings") != nil || isBinding(root) || slices.ContainsFunc(root.Content, isBinding))
}

// Translate returns the tool file that a document means, and reports all that it leaves out.
func Translate(doc *config.Document, paths *native.Paths) *yaml.Node {
	top := foreign.Open(doc.File.Name, doc.Root, doc.Problems)
	t := &translator{doc: doc, top: top, paths: paths, root: native.Map(top.Pos()), names: native.Names{}, used: map[string]bool{}}
	t.findBindings()
	entry, ok := t.entryPoint()
	if !ok {
		top.Errorf("expected a binding of type mcp, mcp-http or mcp-openapi")
		return t.root.Node
	}
	name := top.Get("name")
	t.root.Set("name", native.Text(name.Pos(), t.names.Take(cmp.Or(name.Text(), entry.Key(), "zilla"))))
	t.listsAll = true
	t.serve(t.root, t.front(entry), &selection{}, nil)
	if t.guard != "" && t.listsAll {
		t.endpoint().Set("list_unscoped", native.Bool(top.Pos(), true))
	}
	t.reportUnused()
	top.ReportUnread()
	return t.root.Node
}

func (t *translator) findBindings() {
	var entries []foreign.Value
	switch bindings := t.top.Get("bindings"); {
	case bindings.IsSet():
		entries = bindings.Entries()
	case t.top.Get("type").IsSet():
		entries = []foreign.Value{t.top}
	default:
		for _, entry := range t.top.Entries() {
			if !slices.Contains([]string{"name", "guards", "catalogs", "stores", "vaults", "telemetry"}, entry.Key()) && !strings.HasPrefix(entry.Key(), "x-") {
				entries = append(entries, entry)
			} else if strings.HasPrefix(entry.Key(), "x-") {
				entry.Skip()
			}
		}
	}
	for _, entry := range entries {
		role := strings.ReplaceAll(entry.Get("type").Required().Text(), "_", "-")
		if kind := entry.Get("kind").Text(); !strings.HasPrefix(role, "mcp-") {
			role += " " + kind
		}
		t.bindings = append(t.bindings, binding{entry, role})
	}
}

// entryPoint returns the binding to serve: one process has one endpoint.
func (t *translator) entryPoint() (binding, bool) {
	for _, role := range entryPoints {
		if at := slices.IndexFunc(t.bindings, func(b binding) bool { return b.role == role }); at >= 0 {
			return t.bindings[at], true
		}
	}
	return binding{}, false
}

// follow returns the binding that an exit names, if the file has it.
func (t *translator) follow(exit foreign.Value) (binding, bool) {
	name := strings.TrimPrefix(exit.Text(), t.top.Get("name").Text()+":")
	if at := slices.IndexFunc(t.bindings, func(b binding) bool { return b.Key() == name }); at >= 0 && exit.IsSet() {
		return t.bindings[at], true
	}
	return binding{}, false
}

func (t *translator) unknownExit(exit foreign.Value) string {
	var names []string
	for _, b := range t.bindings {
		names = append(names, b.Key())
	}
	return fmt.Sprintf("%s: the file has no binding %q%s", exit.Path(), exit.Text(), config.Suggest(exit.Text(), names))
}

// use notes a binding as taken in, and reads what every binding may have.
func (t *translator) use(b binding) {
	t.used[b.Path()] = true
	b.Get("guarded").Refuse("it belongs on a route")
	telemetry := b.Get("telemetry")
	telemetry.Get("metrics").Omit("attache's stats are always on, under their own names")
	for _, attribute := range telemetry.Get("attributes").Entries() {
		if strings.Contains(env.ReplaceAllString(attribute.Text(), ""), "${") {
			attribute.Omit("a stat tag is fixed text; stats already carry the method, server, tool and outcome")
			continue
		}
		tags, value := t.endpoint().In(attribute.Pos(), "stats").In(attribute.Pos(), "tags"), env.Plain(attribute.Text())
		if earlier := tags.Get(attribute.Key()); earlier != nil && earlier.Value != value {
			attribute.Omit("tags are on every stat, and another binding has given this one its value")
			continue
		}
		tags.Set(attribute.Key(), native.Text(attribute.Pos(), value))
	}
}

func (t *translator) reportUnused() {
	for _, b := range t.bindings {
		if !t.used[b.Path()] {
			b.Omit("it is not on the way to or from the MCP endpoint that attache serves")
		}
	}
	for _, entry := range slices.Concat(t.top.Get("catalogs").Entries(), t.top.Get("guards").Entries()) {
		if !t.used[entry.Path()] {
			entry.Omit("nothing that attache serves uses it")
		}
	}
	t.top.Get("stores").Omit("attache keeps its lists in memory")
	t.top.Get("vaults").Omit("attache reads certificates from PEM files")
	if !t.top.Get("type").IsSet() {
		t.top.Get("telemetry").Omit("stats are on Envoy's admin address")
	}
}

func (t *translator) endpoint() native.Mapping { return t.root.In(t.top.Pos(), "endpoint") }

// text copies a value to a key that is not a template.
func text(v foreign.Value) *yaml.Node {
	if !v.IsSet() {
		return nil
	}
	return native.Rewrite(v.Copy(), env.Plain)
}

// only returns the one entry of a mapping, and leaves out any others.
func only(v foreign.Value, what string) foreign.Value {
	entries := v.Entries()
	if len(entries) == 0 {
		return v.None()
	}
	for _, extra := range entries[1:] {
		extra.Omit("only the first " + what + " is read")
	}
	return entries[0]
}
