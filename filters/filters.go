// Package filters lists the kinds of filter, and compiles a server's.
package filters

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/script"
	"github.com/attache-mcp/attache/filters/approval"
	"github.com/attache-mcp/attache/filters/budget"
	"github.com/attache-mcp/attache/filters/cache"
	"github.com/attache-mcp/attache/filters/content"
	"github.com/attache-mcp/attache/filters/flow"
	"github.com/attache-mcp/attache/filters/hook"
	"github.com/attache-mcp/attache/filters/policy"
	"github.com/attache-mcp/attache/filters/quota"
	"github.com/attache-mcp/attache/filters/rbac"
	"github.com/attache-mcp/attache/filters/rule"
	"github.com/attache-mcp/attache/filters/versions"
	"github.com/attache-mcp/attache/filters/webhook"
	"github.com/attache-mcp/attache/internal/config"
)

// Settings is a pointer to one kind's own keys, which stand beside those of rule.Settings.
type Settings interface {
	Compile(*rule.Rule) rule.Behavior
}

// Kind is a kind of filter.
type Kind struct {
	// Name is the same in YAML, refusals, stats and the audit log.
	Name, Doc string
	New       func() Settings
}

// Kinds lists every kind of filter.
var Kinds = []Kind{
	{"rbac", "Decides by who the caller is what they may list and use.", func() Settings { return &rbac.Settings{} }},
	{"quota", "Limits how often a caller uses each tool.", func() Settings { return &quota.Settings{} }},
	{"policy", "Judges a call or its result by a rule in CEL or Rego.", func() Settings { return &policy.Settings{} }},
	{"content", "Finds secrets and personal data in arguments and results.", func() Settings { return &content.Settings{} }},
	{"flow", "Stops a caller who has read untrusted content from sending data out.", func() Settings { return &flow.Settings{} }},
	{"versions", "Holds each tool to the contract in a lockfile.", func() Settings { return &versions.Settings{} }},
	{"approval", "Asks the caller, or someone else, before a tool runs.", func() Settings { return &approval.Settings{} }},
	{"hook", "Runs a script before or after a request.", func() Settings { return &hook.Settings{} }},
	{"webhook", "Asks an outside service before or after a call.", func() Settings { return &webhook.Settings{} }},
	{"budget", "Replaces a large result with a preview, and keeps the rest for read_result.", func() Settings { return &budget.Settings{} }},
	{"cache", "Keeps the results of read-only tools and of resources.", func() Settings { return &cache.Settings{} }},
}

// Decode reads one entry of a filters list. It returns no Settings where the entry has a fault,
// which it has reported.
func Decode(entry *config.Filter, problems *config.Problems) (shared rule.Settings, own Settings) {
	var names []string
	for _, kind := range Kinds {
		names = append(names, kind.Name)
	}
	at := slices.Index(names, entry.Kind.Value)
	if at < 0 {
		problems.Errorf(entry.Kind.Pos, "unknown filter %q: expected one of %s%s",
			entry.Kind.Value, strings.Join(names, ", "), config.Suggest(entry.Kind.Value, names))
		return shared, nil
	}
	own = Kinds[at].New()
	if !entry.Settings.Decode(&shared, own) {
		return shared, nil
	}
	return shared, own
}

// Compile returns the filters of env.Server, which stand in front of what the outline describes.
func Compile(_ context.Context, env *compose.Env, scripts *script.Pool, outline *compose.Outline) []compose.Filter {
	var compiled []compose.Filter
	alike := map[string]int{}
	for _, entry := range env.Server.Filters {
		shared, own := Decode(entry, env.Problems)
		if own == nil {
			continue
		}
		// An entry is known by its name, or else by what it selects, so that its state survives both
		// a move within the list and a change to its limits.
		identity := config.Fingerprint(env.Name(), shared.Name)
		if !shared.Name.IsSet() {
			identity = config.Fingerprint(env.Name(), shared.Tools, shared.Kinds, shared.Servers, shared.Principals, shared.When)
		}
		if !shared.Name.IsSet() && shared.Annotations != nil {
			identity = config.Fingerprint(identity, shared.Annotations)
		}
		id := fmt.Sprintf("%s:%.16s", entry.Kind.Value, identity)
		alike[id]++
		r := &rule.Rule{
			Env: env, Scripts: scripts, Outline: outline,
			Kind: entry.Kind.Value, Pos: entry.Kind.Pos, Shared: shared, ID: fmt.Sprintf("%s:%d", id, alike[id]),
		}
		behavior := own.Compile(r)
		compiled = append(compiled, r.Filter(behavior))
		if behavior.Unselected != nil {
			compiled = append(compiled, *behavior.Unselected)
		}
	}
	return compiled
}
