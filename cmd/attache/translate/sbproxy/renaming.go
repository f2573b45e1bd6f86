package sbproxy

import (
	"regexp"
	"slices"

	"github.com/attache-mcp/attache/cmd/attache/translate/foreign"
)

// renaming is a server or a tool that cannot keep the name that sbproxy gives it.
type renaming struct{ given, name string }

// checkRenamings refuses a restriction that may name something renamed: it would cease to apply.
// A grant that does so only ceases to grant.
func (t *translator) checkRenamings() {
	if len(t.renamed) == 0 {
		return
	}
	for _, rule := range t.restrictions() {
		for _, r := range t.renamed {
			mention := regexp.MustCompile(`(^|[^\w-])` + regexp.QuoteMeta(r.given) + `($|[^\w-])`)
			switch {
			case env.MatchString(r.given):
				rule.Errorf("%s cannot be honoured: it may use a name that depends on a variable, %q; write that name out, as the prefix if it is a server's", rule.Path(), r.given)
			case slices.ContainsFunc(rule.texts, mention.MatchString):
				rule.Errorf("%s cannot be honoured: it names %q, which attache calls %q; give that a valid name of its own", rule.Path(), r.given, r.name)
			}
		}
	}
}

// restriction is a rule that holds back what it names, with the text in which it may do so.
type restriction struct {
	foreign.Value
	texts []string
}

func (t *translator) restrictions() []restriction {
	var all []restriction
	add := func(values ...foreign.Value) {
		for _, v := range values {
			all = append(all, restriction{v, v.Texts()})
		}
	}
	for _, guardrail := range t.action.Get("guardrails").Items() {
		if guardrail.Get("type").Text() == "lethal_trifecta" {
			add(guardrail.Get("private_data_tools"), guardrail.Get("external_comm_tools"))
		}
	}
	if flow := t.action.Get("flow"); flow.Get("mode").IsSet() && flow.Get("mode").Text() != "off" {
		add(flow.Get("sensitive_tools"), flow.Get("outbound_tools"))
		for _, entry := range flow.Get("sensitive_servers").Items() {
			if !slices.ContainsFunc(t.servers, func(s *server) bool { return s.given == entry.Text() }) {
				add(entry) // the others are given their new names
			}
		}
	}
	for _, label := range t.action.Get("rbac_policies").Entries() {
		for _, quota := range label.Get("tool_quotas").Items() {
			add(quota.Get("tool_name"))
		}
	}
	for _, policy := range slices.Concat(t.action.Get("argument_policies").Items(), t.action.Get("result_policies").Items()) {
		add(policy.Get("when"), policy.Get("source"))
		if path := policy.Get("path"); path.IsSet() && !env.MatchString(path.Text()) {
			all = append(all, restriction{path, []string{string(t.read(path).Data)}})
		}
	}
	return slices.DeleteFunc(all, func(r restriction) bool { return len(r.texts) == 0 })
}
