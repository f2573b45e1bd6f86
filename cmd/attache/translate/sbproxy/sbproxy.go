// Package sbproxy translates an sbproxy configuration into the tool file that it means.
package sbproxy

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/cmd/attache/translate/foreign"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/native"
)

const envName = `[A-Za-z_][A-Za-z0-9_]*(?::-[^}]*)?`

var env = native.EnvSyntax{Regexp: regexp.MustCompile(`\$\{(` + envName + `)\}`)}

// translator holds one translation. Its foreign values are the levels of a whole file; in a
// fragment, the outer ones are the same mapping as the inner.
type translator struct {
	doc                 *config.Document
	top, origin, action foreign.Value
	paths               *native.Paths
	root                native.Mapping
	names               native.Names
	servers             []*server
	renamed             []renaming
	// authType is how callers prove who they are, or empty where they need not.
	authType string
	// sharesEgress is whether any server takes the action's egress for want of its own.
	sharesEgress bool
}

// Detect reports whether a document is an sbproxy file or a fragment of one.
func Detect(root *yaml.Node) bool {
	return slices.ContainsFunc([]string{"origins", "action", "federated_servers"}, func(key string) bool {
		return root.Kind == yaml.MappingNode && native.Mapping{Node: root}.Get(key) != nil
	})
}

// Translate returns the tool file that a document means, and reports all that it leaves out.
func Translate(doc *config.Document, paths *native.Paths) *yaml.Node {
	top := foreign.Open(doc.File.Name, doc.Root, doc.Problems)
	t := &translator{doc: doc, top: top, paths: paths, root: native.Map(top.Pos()), names: native.Names{}}
	if !t.findAction() {
		return t.root.Node
	}
	t.listener()
	t.authentication()
	servers := t.action.Get("federated_servers").Required()
	if servers.IsList() && len(servers.Items()) == 0 {
		servers.Errorf("%s: expected at least one server", servers.Path())
	}
	for _, entry := range servers.Items() {
		t.root.Append("mounts", t.server(entry))
	}
	t.gateway()
	t.gates()
	t.checkRenamings()
	t.evidence()
	top.ReportUnread()
	return t.root.Node
}

// findAction picks the origin to serve: one process has one endpoint.
func (t *translator) findAction() bool {
	origins := t.top.Get("origins")
	if !origins.IsSet() {
		t.origin, t.action = t.top, t.top
		if action := t.top.Get("action"); action.IsSet() {
			t.action = action
		}
		t.action.Get("type").OneOf("mcp")
		t.refuseOriginGuards()
		return true
	}
	found := false
	for _, origin := range origins.Entries() {
		switch action := origin.Get("action"); {
		case action.Get("type").Text() != "mcp":
			origin.Omit("its action is not of type mcp")
		case found:
			origin.Omit(fmt.Sprintf("attache serves one endpoint, which is %s; give this origin a file of its own", t.origin.Key()))
		default:
			t.origin, t.action, found = origin.Strict(), action.Lenient(), true
		}
	}
	if !found {
		origins.Errorf("origins: expected an origin whose action has type: mcp")
		return false
	}
	for _, key := range []string{"compression", "response_cache", "error_pages", "problem_details", "agent_skills", "observability", "variables"} {
		t.origin.Get(key).Omit("it applies to sbproxy's HTTP proxying")
	}
	t.top.Get("egress").Refuse("attache has no egress policy for the whole process; give each server its own")
	return true
}

// refuseOriginGuards is for a fragment, whose unknown keys otherwise pass with a warning.
func (t *translator) refuseOriginGuards() {
	for _, key := range []string{"policies", "cors", "force_ssl", "allowed_methods"} {
		t.origin.Get(key).Refuse("set it on the Envoy or the ingress in front of attache")
	}
}

// gateway reads the action's own settings.
func (t *translator) gateway() {
	action, at := t.action, t.action.Pos()
	action.Get("mode").OneOf("gateway")
	info := action.Get("server_info")
	t.root.Set("name", t.gatewayName(info.Get("name")))
	t.root.Set("version", cmp.Or(text(info.Get("version")), native.Text(at, "0.1.0")))
	if search := action.Get("progressive_discovery"); search.Bool() {
		t.endpoint().Set("discovery", native.Text(search.Pos(), "search")).
			Set("search_tool", native.Text(search.Pos(), "search")).Set("call_tool", native.Text(search.Pos(), "execute"))
	}
	t.limit("response", text(action.Get("max_upstream_response_bytes")))
	if modern := action.Get("modern_http"); modern.Strict().IsSet() {
		t.endpoint().Set("allowed_origins", text(modern.Get("allowed_origins")))
		if origin := modern.Get("public_origin"); origin.IsSet() {
			t.endpoint().Set("public_url", native.Text(origin.Pos(), strings.TrimSuffix(env.Plain(origin.Text()), "/")+"/mcp"))
		}
		modern.Get("strict_parameter_headers").Omit("attache checks parameter headers as the MCP specification says")
	}
	if !t.sharesEgress {
		action.Get("egress").Omit("no server falls back to it")
	}
	// These are read again by each server that they apply to, if there is one.
	action.Get("refresh_interval")
	action.Get("upstream_timeout")
	action.Get("upstream_connect_timeout").Omit("Envoy's own connect timeout applies")
	action.Get("tool_pricing").Omit("attache does not price calls")
	action.Get("usage_sinks").Omit("usage is in Envoy's stats and the audit log")
	action.Get("cedar_policies").Refuse("attache does not run Cedar; write the rules as argument_policies in CEL or Rego")
	ifEnabled(action.Get("dual_llm_quarantine")).Refuse("attache calls no model to judge results")
	ifEnabled(action.Get("token_compaction")).Omit("attache never shortens a result")
}

func (t *translator) gatewayName(given foreign.Value) *yaml.Node {
	wanted := cmp.Or(given.Text(), "sbproxy-mcp")
	if env.MatchString(wanted) || toolName.MatchString(wanted) && !t.names[wanted] {
		return native.Text(given.Pos(), env.Plain(wanted))
	}
	name := t.names.Take(wanted)
	given.Warnf("%s becomes %q: a server's name is unique in the file, and has only letters, digits, _, . and -", given.Path(), name)
	return native.Text(given.Pos(), name)
}

func (t *translator) endpoint() native.Mapping { return t.root.In(t.top.Pos(), "endpoint") }

func (t *translator) limit(key string, value *yaml.Node) {
	if value != nil {
		t.endpoint().In(t.top.Pos(), "limits").Set(key, value)
	}
}

// ifEnabled returns a block that is switched on, and otherwise an absent value.
func ifEnabled(block foreign.Value) foreign.Value {
	block.Skip()
	if block.Get("enabled").Bool() {
		return block
	}
	return block.None()
}

// text copies a value to a key that is not a template.
func text(v foreign.Value) *yaml.Node {
	if !v.IsSet() {
		return nil
	}
	return native.Rewrite(v.Copy(), env.Plain)
}

var digits = regexp.MustCompile(`^\d+$`)

// duration copies a duration, in which a bare number is seconds.
func duration(v foreign.Value) *yaml.Node {
	if digits.MatchString(v.Text()) {
		return native.Text(v.Pos(), v.Text()+"s")
	}
	return text(v)
}

// folderOf returns the folder that a path is relative to. For sbproxy that is the working
// directory; a file that is only to be found beside the configuration is taken from there.
func (t *translator) folderOf(path string) string {
	working, _ := filepath.Abs(".") // without one, the file's own folder is left
	beside := filepath.Dir(t.doc.File.Path)
	if _, err := os.Stat(filepath.Join(working, path)); err != nil {
		if _, err := os.Stat(filepath.Join(beside, path)); err == nil {
			return beside
		}
	}
	return working
}

// path copies a path that the loader will read.
func (t *translator) path(v foreign.Value) *yaml.Node {
	if !v.IsSet() {
		return nil
	}
	return t.paths.Add(v.Pos(), t.folderOf(v.Text()), env.Plain(v.Text()))
}

// read returns a file that the translation itself needs. Its Data is nil where that failed.
func (t *translator) read(v foreign.Value) config.File {
	path := v.Text()
	if env.MatchString(path) {
		v.Errorf("%s: this file is read before variables are put in; write its path out", v.Path())
		return config.File{}
	}
	if folder := t.folderOf(path); !filepath.IsAbs(path) && folder != filepath.Dir(t.doc.File.Path) {
		path = filepath.Join(folder, path)
	}
	return t.doc.ReadFile(path, native.Text(v.Pos(), path))
}
