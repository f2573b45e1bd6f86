// Package mcpservers turns the list of servers that an MCP client keeps into proxy mounts.
package mcpservers

import (
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/cmd/attache/translate/foreign"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/native"
)

// Detect reports whether a file is a client's: it has mcpServers, or VS Code's servers or mcp.servers.
func Detect(root *yaml.Node) bool {
	has := func(node *yaml.Node, key string) bool {
		return node != nil && node.Kind == yaml.MappingNode && native.Mapping{Node: node}.Get(key) != nil
	}
	if has(root, "mcpServers") {
		return true
	}
	// Beside a tool file's own keys, servers is more likely a slip for mounts.
	return has(root, "servers") && !has(root, "name") && !has(root, "tools") && !has(root, "endpoint") ||
		has(root, "mcp") && has(native.Mapping{Node: root}.Get("mcp"), "servers")
}

func list(root foreign.Value) foreign.Value {
	if root.Get("mcp").IsMap() && root.Get("mcp").Get("servers").IsSet() {
		root = root.Get("mcp")
	}
	return either(root, "mcpServers", "servers")
}

// either returns the first that is set of the keys that different clients have for one thing.
func either(entry foreign.Value, keys ...string) (value foreign.Value) {
	for _, key := range keys {
		value = entry.Get(key)
		if value.IsSet() {
			break
		}
	}
	return value
}

type translator struct {
	names native.Names
	paths *native.Paths
	// workspace is the folder in which the client would start a server.
	workspace string
}

// Translate returns a tool file that mounts each server under its name. It adds its paths to paths.
func Translate(doc *config.Document, paths *native.Paths) *yaml.Node {
	root := foreign.Open(doc.File.Name, doc.Root, doc.Problems)
	t := translator{names: native.Names{}, paths: paths, workspace: filepath.Dir(doc.File.Path)}
	if folder := filepath.Base(t.workspace); folder == ".vscode" || folder == ".cursor" || folder == ".gemini" {
		t.workspace = filepath.Dir(t.workspace)
	}
	file, servers := native.Map(root.Pos()), list(root)
	for _, entry := range servers.Entries() {
		if isExcluded(root, entry.Key()) {
			entry.Omit("the file's own lists keep it from running")
		} else {
			file.Append("mounts", t.mount(entry))
		}
	}
	// Named last, so that a server which is also called this keeps its prefix.
	file.Set("name", native.Text(root.Pos(), t.names.Take("gateway")))
	if file.Get("mounts") == nil && !doc.Problems.Failed() {
		servers.Errorf("%s has no server to mount", servers.Path())
	}
	root.Get("$schema").Skip()
	root.Get("inputs").Skip() // each one that is used is named where it is
	root.Get("sandbox").Refuse("attache does not sandbox a command")
	root.ReportUnread()
	return file.Node
}

// isExcluded reads the lists by which some clients switch servers off, apart from their entries.
func isExcluded(root foreign.Value, name string) bool {
	allowed := root.Get("mcp").Get("allowed")
	excluded := slices.Concat(root.Get("mcp").Get("excluded").Texts(), root.Get("disabledMcpServers").Texts())
	return slices.Contains(excluded, name) || allowed.IsSet() && !slices.Contains(allowed.Texts(), name)
}

func (t *translator) mount(entry foreign.Value) *yaml.Node {
	if entry.Get("disabled").Bool() || entry.Get("enabled").IsSet() && !entry.Get("enabled").Bool() {
		entry.Omit("it is disabled")
		return nil
	}
	either(entry, "type", "transport", "transportType").Skip() // the proxy detects it
	at, prefix := entry.Pos(), t.names.Take(entry.Key())
	if prefix != entry.Key() {
		entry.Warnf("%q gets the prefix %s, since a prefix is unique and has only letters, digits, _ and -", entry.Key(), prefix)
	}
	mount := native.Map(at).Set("prefix", native.Text(at, prefix))
	upstream := mount.In(at, "upstream")
	switch command, address := entry.Get("command"), either(entry, "url", "serverUrl", "httpUrl"); {
	case command.IsSet() == address.IsSet():
		entry.Skip()
		entry.Errorf("%s: expected exactly one of command and url", entry.Path())
		return nil
	case command.IsSet():
		t.command(entry, upstream)
	default:
		t.remote(entry, address, mount)
	}
	t.exposure(entry, mount)
	for _, key := range []string{"oauth", "auth", "authProviderType", "headersHelper"} {
		entry.Get(key).Refuse("attache signs no one in; remove it, import the file, and give the mount credentials")
	}
	if sandbox := entry.Get("sandboxEnabled"); sandbox.Bool() {
		sandbox.Refuse("attache does not sandbox a command")
	}
	entry.Get("sandbox").Refuse("attache does not sandbox a command")
	for _, key := range []string{"autoApprove", "alwaysAllow", "trust"} {
		entry.Get(key).Omit("that stays the client's choice; an approval filter can ask as well")
	}
	entry.Get("timeout").Omit("clients disagree on its unit; set upstream.timeout")
	entry.Get("envFile").Omit("list the variables under upstream.env")
	return mount.Node
}

func (t *translator) command(entry foreign.Value, upstream native.Mapping) {
	for _, word := range append(entry.Get("command").Items(), entry.Get("args").Items()...) {
		upstream.Append("command", t.text(word, config.EscapeText))
	}
	for _, variable := range entry.Get("env").Entries() {
		if variable.IsSet() {
			upstream.In(variable.Pos(), "env").Set(config.EscapeText(variable.Key()), t.text(variable, config.EscapeText))
		}
	}
	dir := "."
	if cwd := entry.Get("cwd"); cwd.IsSet() {
		dir = t.text(cwd, config.EscapeText).Value
	}
	upstream.Set("dir", t.paths.Add(entry.Pos(), t.workspace, dir))
}

func (t *translator) remote(entry, address foreign.Value, mount native.Mapping) {
	at, target := address.Pos(), t.text(address, config.EscapeText)
	mount.In(at, "upstream").Set("url", target)
	host := native.HostOf(target.Value)
	egress := mount.In(at, "egress").Set("hosts", native.Texts(at, host))
	if config.IsPrivateHost((&url.URL{Host: host}).Hostname()) {
		egress.Set("allow_private", native.Bool(at, true))
	}
	for _, header := range entry.Get("headers").Entries() {
		mount.In(header.Pos(), "credentials").In(header.Pos(), "headers").Set(config.EscapeText(header.Key()), t.text(header, config.EscapeTemplate))
	}
}

// exposure keeps the tools that the client hides hidden.
func (t *translator) exposure(entry foreign.Value, mount native.Mapping) {
	only, except := either(entry, "includeTools", "enabledTools", "tools"), either(entry, "excludeTools", "disabledTools")
	names := func(list foreign.Value) *yaml.Node {
		return native.Rewrite(native.Texts(list.Pos(), list.Texts()...), config.EscapeText)
	}
	if only.IsSet() {
		mount.In(only.Pos(), "upstream").In(only.Pos(), "tools").Set("only", names(only))
	}
	if len(except.Items()) > 0 {
		mount.Set("except", names(except))
	}
}

var (
	variable      = regexp.MustCompile(`\$\{(?:(\w+):)??([\w.-]+|/)(:-[^}]*)?\}`)
	bareVariable  = regexp.MustCompile(`(?:^|\s)\$[A-Z_][A-Z0-9_]+$`)
	notInVariable = regexp.MustCompile(`[^A-Z0-9_]+`)
)

// text returns a value with each client's way to name a variable written as ${env.NAME}.
func (t *translator) text(value foreign.Value, escape func(string) string) *yaml.Node {
	var out strings.Builder
	literal, rest := "", value.Text()
	if bareVariable.MatchString(rest) {
		value.Warnf("%s is sent as it is written, since clients disagree on $NAME; for a variable, write ${NAME}", value.Path())
	}
	for at := variable.FindStringIndex(rest); at != nil; at = variable.FindStringIndex(rest) {
		match := variable.FindStringSubmatch(rest)
		source, name, fallback := match[1], match[2], match[3]
		literal, rest = literal+rest[:at[0]], rest[at[1]:]
		switch {
		case source == "input":
			name = notInVariable.ReplaceAllString(strings.ToUpper(name), "_")
			value.Warnf("%s is read from the environment variable %s, since attache cannot prompt for it", match[0], name)
		case source != "" && source != "env":
			value.Errorf("%s in %s cannot be honoured: only the editor knows its value", match[0], value.Path())
			continue
		case name == "workspaceFolder":
			literal += t.workspace
			continue
		case name == "pathSeparator" || name == "/":
			literal += string(filepath.Separator)
			continue
		case name == "userHome":
			name = "HOME"
		}
		// The brace is escaped along with the text, since a dollar sign may end it.
		out.WriteString(strings.TrimSuffix(escape(literal+"{"), "{") + "${env." + name + fallback + "}")
		literal = ""
	}
	return native.Text(value.Pos(), out.String()+escape(literal+rest))
}
