// Package rule is what every filter has in common: a name, a mode, the selectors, and the one
// place that applies them to the stages that a filter declares.
package rule

import "github.com/attache-mcp/attache/internal/config"

// Settings is the keys that every filter takes. A selector that is absent selects everything.
type Settings struct {
	Name        config.Text   `key:"name" doc:"Names the filter in refusals and the audit log."`
	Mode        config.Text   `key:"mode" enum:"block,warn" doc:"warn records what block, the default, would refuse."`
	Tools       []config.Text `key:"tools" doc:"Names or globs of the tools, resources or prompts that it applies to."`
	Kinds       []config.Text `key:"kinds" enum:"tools,resources,prompts" doc:"The kinds of component that it applies to."`
	Servers     []config.Text `key:"servers" doc:"The servers that it applies to, with those that they mount."`
	Annotations *config.Hints `key:"annotations" doc:"The hints of the tools that it applies to, such as {destructiveHint: true}."`
	Principals  []Principal   `key:"principals" doc:"The callers that it applies to."`
	When        config.Code   `key:"when" doc:"CEL: the filter applies where this is true."`
	Nested      config.Bool   `key:"nested" doc:"Whether it also sees the calls that mounted workflows make. Default: false, but true for flow and cache."`

	UnmatchedGlobs config.Text `key:"unmatched_globs" enum:"error,warn" doc:"What a glob that can match nothing is at load. Default: error."`
}

// Principal selects callers.
type Principal = config.Principal
