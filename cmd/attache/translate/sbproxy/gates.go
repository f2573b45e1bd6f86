package sbproxy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/match"
	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/cmd/attache/translate/foreign"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/native"
)

// gates lists the filters in sbproxy's order. Results pass back through them in reverse, which is
// why the result policies stand, last first, before the filters that must see a result sooner.
func (t *translator) gates() {
	var allowlists []foreign.Value
	for _, guardrail := range t.action.Get("guardrails").Strict().Items() {
		if guardrail.Get("type").Required().OneOf("tool_allowlist", "lethal_trifecta") == "tool_allowlist" {
			allowlists = append(allowlists, guardrail.Get("allow"))
		} else {
			t.trifecta(guardrail)
		}
	}
	t.versions(t.action.Get("tool_versioning").Strict())
	t.allowlist(allowlists)
	labels := t.labels()
	for _, label := range labels {
		t.access(label)
	}
	for _, policy := range t.action.Get("argument_policies").Strict().Items() {
		t.policy(policy, nil)
	}
	for _, label := range labels {
		t.quotas(label)
	}
	for _, policy := range slices.Backward(t.action.Get("result_policies").Strict().Items()) {
		t.policy(policy, native.Text(policy.Pos(), "after_call"))
	}
	t.flow(t.action.Get("flow").Strict())
	t.content(t.action.Get("content_filters").Strict())
	t.action.Get("sessions").Get("enabled").Bool() // a legacy client always has a session
	t.action.Get("sessions").Get("ttl")
}

// filter adds a filter, and returns its settings.
func (t *translator) filter(at config.Pos, kind string, name *yaml.Node) native.Mapping {
	settings := native.Map(at).Set("name", name)
	t.root.Append("filters", native.Map(at).Set(kind, settings.Node).Node)
	return settings
}

// mode copies a mode whose default is warn to a filter whose default is block.
func mode(v foreign.Value) *yaml.Node {
	if v.OneOf("warn", "block") == "block" {
		return nil
	}
	return native.Text(v.Pos(), "warn")
}

// trifecta refuses whichever kind of tool would complete the pair, in either order.
func (t *translator) trifecta(guardrail foreign.Value) {
	at := guardrail.Pos()
	private, external := guardrail.Get("private_data_tools"), guardrail.Get("external_comm_tools")
	for _, order := range [][2]foreign.Value{{private, external}, {external, private}} {
		name := native.Text(at, t.names.Take("lethal_trifecta"))
		t.session(allowUnmatched(t.filter(at, "flow", name).Set("kinds", native.Texts(at, "tools")).
			Set("sensitive_tools", patterns(order[0])).Set("outbound_tools", patterns(order[1]))))
	}
	// A tool of both kinds completes the pair on its own.
	both := native.List(at)
	for _, a := range patterns(private).Content {
		for _, b := range patterns(external).Content {
			if match.Match(a.Value, b.Value) {
				both.Content = append(both.Content, a)
			} else if match.Match(b.Value, a.Value) {
				both.Content = append(both.Content, b)
			}
		}
	}
	if nonEmpty(both) != nil {
		allowUnmatched(t.filter(at, "policy", native.Text(at, t.names.Take("lethal_trifecta"))).Set("tools", both)).Set("cel", native.Text(at, "false")).
			Set("message", native.Text(at, "this tool both reads private data and communicates outside"))
	}
}

func (t *translator) flow(from foreign.Value) {
	setting := from.Get("mode")
	if setting.OneOf("off", "warn", "block") == "off" {
		from.Skip()
		if !setting.IsSet() {
			from.Omit("its mode is off unless it is set")
		}
		return
	}
	t.session(allowUnmatched(t.filter(from.Pos(), "flow", nil).Set("mode", mode(setting)).Set("rule", text(from.Get("rule"))).
		Set("trusted_servers", t.serverNames(from.Get("trusted_servers"))).
		Set("sensitive_servers", t.serverNames(from.Get("sensitive_servers"))).
		Set("sensitive_tools", nonEmpty(patterns(from.Get("sensitive_tools")))).
		Set("outbound_tools", patterns(from.Get("outbound_tools"))).
		Set("taint_reads", text(from.Get("taint_reads")))))
}

func (t *translator) session(flow native.Mapping) {
	sessions := t.action.Get("sessions")
	flow.Set("per", native.Text(sessions.Pos(), "session")).Set("ttl", duration(sessions.Get("ttl")))
}

func (t *translator) serverNames(list foreign.Value) *yaml.Node {
	names := native.List(list.Pos())
	for _, entry := range list.Items() {
		before := len(names.Content)
		for _, s := range t.servers {
			if s.given == entry.Text() {
				names.Content = append(names.Content, native.Text(entry.Pos(), s.name))
			}
		}
		if len(names.Content) == before {
			entry.Omit("no server has that name")
		}
	}
	return nonEmpty(names)
}

func nonEmpty(list *yaml.Node) *yaml.Node {
	if len(list.Content) == 0 {
		return nil
	}
	return list
}

// patterns copies tool names that may end in a star. Nothing else is a wildcard to sbproxy.
func patterns(list foreign.Value) *yaml.Node {
	globs := native.List(list.Pos())
	for _, entry := range list.Items() {
		if isExact(entry, strings.TrimSuffix(entry.Text(), "*")) {
			globs.Content = append(globs.Content, text(entry))
		}
	}
	return globs
}

// allowUnmatched lets a filter's globs match nothing, as sbproxy does: files often guard tools to come.
func allowUnmatched(filter native.Mapping) native.Mapping {
	for _, key := range []string{"tools", "sensitive_tools", "outbound_tools"} {
		list := cmp.Or(filter.Get(key), &yaml.Node{})
		if at := slices.IndexFunc(list.Content, func(name *yaml.Node) bool { return name.Value != "*" && match.IsPattern(name.Value) }); at >= 0 {
			filter.Set("unmatched_globs", native.Text(config.Pos{Line: list.Content[at].Line, Column: list.Content[at].Column}, "warn"))
		}
	}
	return filter
}

// isExact reports whether name has no wildcard. One would match nothing in sbproxy, and much as a glob.
func isExact(entry foreign.Value, name string) bool {
	if strings.ContainsAny(name, `*?\`) {
		entry.Omit("sbproxy takes this wildcard literally, so it matches no tool")
		return false
	}
	return entry.IsSet()
}

func (t *translator) versions(from foreign.Value) {
	from.Get("judges").Omit("attache calls no model, so a changed description is graded a patch")
	from.Get("rollout").Refuse("attache serves one version of each tool")
	lockfile := from.Get("lockfile")
	if !lockfile.IsSet() {
		from.Omit("it has no lockfile")
		return
	}
	t.filter(from.Pos(), "versions", nil).Set("mode", mode(from.Get("mode"))).Set("lockfile", t.path(lockfile)).
		Set("block_unlocked", text(from.Get("block_unlocked"))).Set("declared", text(from.Get("declared_versions")))
}

func (t *translator) allowlist(lists []foreign.Value) {
	if len(lists) == 0 {
		return
	}
	at := lists[0].Pos()
	allowed := native.List(at)
	for _, list := range lists {
		for _, name := range list.Items() {
			if isExact(name, name.Text()) {
				allowed.Content = append(allowed.Content, text(name))
			}
		}
	}
	t.filter(at, "rbac", native.Text(at, "tool_allowlist")).Set("kinds", native.Texts(at, "tools")).
		Append("rules", native.Map(at).Set("allow", allowed).Node)
}

func (t *translator) policy(from foreign.Value, event *yaml.Node) {
	policy := t.filter(from.Pos(), "policy", text(from.Get("name").Required())).Set("mode", mode(from.Get("mode"))).
		Set("event", event).Set("principals", principals(from.Get("principals"))).Set("when", expression(from.Get("when")))
	source, path := from.Get("source"), from.Get("path")
	switch rego := from.Get("engine").Required().OneOf("cel", "rego") == "rego"; {
	case source.IsSet() == path.IsSet():
		from.Errorf("%s: expected exactly one of source and path", from.Path())
	case rego:
		policy.Set("rego_source", expression(source)).Set("rego", t.path(path))
	case source.IsSet():
		policy.Set("cel", expression(source))
	default:
		policy.Set("cel", native.Text(path.Pos(), cmp.Or(strings.TrimSpace(string(t.read(path).Data)), "false")))
	}
}

func (t *translator) content(from foreign.Value) {
	actions := native.Map(from.Pos())
	for _, kind := range []string{"secrets", "pii"} {
		if action := from.Get(kind); action.OneOf("off", "warn", "redact", "block") != "off" {
			actions.Set(kind, text(action))
		}
	}
	if actions.OrNil() != nil {
		t.root.Append("filters", native.Map(from.Pos()).Set("content", actions.Node).Node)
	}
}
