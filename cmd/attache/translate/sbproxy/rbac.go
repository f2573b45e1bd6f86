package sbproxy

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/cmd/attache/translate/foreign"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/native"
)

// label is an entry of rbac_policies, with the servers that name it.
type label struct {
	foreign.Value
	servers []*server
}

// labels returns the policies that are in use. Once there is any, every server must name one.
func (t *translator) labels() []label {
	var labels []label
	var known []string
	for _, policy := range t.action.Get("rbac_policies").Strict().Entries() {
		labels, known = append(labels, label{Value: policy}), append(known, policy.Key())
	}
	for _, s := range t.servers {
		switch named := s.entry.Get("rbac"); {
		case slices.Contains(known, named.Text()):
			at := slices.Index(known, named.Text())
			labels[at].servers = append(labels[at].servers, s)
		case named.IsSet():
			named.Errorf("%s: rbac_policies has no %q%s", named.Path(), named.Text(), config.Suggest(named.Text(), known))
		case known != nil:
			named.Errorf("%s is required, since the file has rbac_policies", named.Path())
		}
	}
	return slices.DeleteFunc(labels, func(l label) bool {
		if l.servers == nil {
			l.Omit("no server names it")
		}
		return l.servers == nil
	})
}

func (t *translator) labelFilter(l label, kind, suffix, covers string, servers ...*server) native.Mapping {
	at := l.Pos()
	filter := t.filter(at, kind, native.Text(at, env.Plain(l.Key())+suffix)).Set("kinds", native.Texts(at, covers))
	for _, s := range servers {
		filter.Append("servers", native.Text(at, s.name))
	}
	return filter
}

func (t *translator) access(l label) {
	t.grants(l, t.labelFilter(l, "rbac", "", "tools", l.servers...), func(allowed []foreign.Value) (names []*yaml.Node) {
		for _, name := range allowed {
			if name.Text() == "*" || isExact(name, name.Text()) {
				names = append(names, text(name))
			}
		}
		return names
	})
	// A server's prompts are open to whoever may call one of its tools. Its resources are open to all.
	for _, s := range l.servers {
		if s.kind != "mcp" {
			continue
		}
		t.grants(l, t.labelFilter(l, "rbac", "-"+s.name+"-prompts", "prompts", s), func(allowed []foreign.Value) []*yaml.Node {
			if slices.ContainsFunc(allowed, func(name foreign.Value) bool { return t.mayList(s, name.Text()) }) {
				return []*yaml.Node{native.Text(l.Pos(), "*")}
			}
			return nil
		})
	}
}

// mayList reports whether a name can be that of one of a server's tools.
func (t *translator) mayList(s *server, name string) bool {
	if owner := slices.IndexFunc(t.servers, func(other *server) bool { return strings.HasPrefix(name, other.name+".") }); owner >= 0 {
		return t.servers[owner] == s
	}
	return name == "*" || !s.always
}

func (t *translator) grants(l label, filter native.Mapping, allow func(allowed []foreign.Value) []*yaml.Node) {
	if open := l.Get("default_allow"); open.Bool() {
		filter.Set("default", native.Text(open.Pos(), "allow"))
	}
	for _, rule := range l.Get("tool_access").Items() {
		filter.Append("rules", native.Map(rule.Pos()).Set("principals", principals(rule.Get("principals"))).
			Set("allow", native.List(rule.Pos(), allow(rule.Get("allowed").Items())...)).Node)
	}
}

func (t *translator) quotas(l label) {
	rules := native.List(l.Pos())
	for _, quota := range l.Get("tool_quotas").Items() {
		name, rate := quota.Get("tool_name").Required(), quota.Get("rate").Required()
		rule := native.Map(quota.Pos()).Set("tools", native.List(name.Pos(), text(name))).Set("principals", principals(quota.Get("principals"))).
			Set("max", text(rate.Get("max"))).Set("per", duration(rate.Get("per")))
		if isExact(name, name.Text()) {
			rules.Content = append(rules.Content, rule.Node)
		}
	}
	if nonEmpty(rules) != nil {
		t.labelFilter(l, "quota", "-quota", "tools", l.servers...).Set("rules", rules)
	}
}

// principals copies selectors, or returns nil for a list that matches everyone.
func principals(list foreign.Value) *yaml.Node {
	selectors, everyone := native.List(list.Pos()), false
	for _, from := range list.Items() {
		from.Get("virtual_key").Refuse("attache has no virtual keys; select by sub, or by a claim such as team")
		selector := native.Map(from.Pos())
		for _, field := range []string{"sub", "team", "project", "user", "role", "tenant_id"} {
			selector.Set(field, text(from.Get(field)))
		}
		selectors.Content, everyone = append(selectors.Content, selector.Node), everyone || selector.OrNil() == nil
	}
	if everyone {
		return nil
	}
	return nonEmpty(selectors)
}
