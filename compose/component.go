package compose

import (
	"context"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/match"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// Kind is a kind of component.
type Kind uint8

// The kinds of component, one for each MCP list.
const (
	Tool Kind = iota
	Resource
	Template
	Prompt
)

// Kinds lists every Kind.
var Kinds = [...]Kind{Tool, Resource, Template, Prompt}

func (k Kind) String() string {
	return [...]string{"tool", "resource", "resource template", "prompt"}[k]
}

// KeyMember is the member of a definition that holds the component's key.
func (k Kind) KeyMember() string { return [...]string{"name", "uri", "uriTemplate", "name"}[k] }

// HasURI reports whether components of the kind are found by URI rather than by name.
func (k Kind) HasURI() bool { return k == Resource || k == Template }

// Component is a tool, resource, resource template or prompt. It is immutable: whoever needs a
// different one makes a copy.
type Component struct {
	Kind Kind
	// Name is what filters select by. A resource that a template lists has the template's.
	Name string
	// URI is a resource's URI, or a template's URI template.
	URI string
	// Def is the definition as a modern client sees it listed.
	Def jsontext.Value
	// Former, where set, returns Def in the form that attache listed before it bounded and tidied
	// schemas, which older lockfiles hold. It returns nil for a tool that could not be served then.
	// An imported tool has its result's schema there even where Def has none.
	Former func() jsontext.Value
	// Origin is the name of the server that declared or proxies the component, and OriginName is
	// Name as that server knows it.
	Origin, OriginName string
	// Scopes are all required of a caller.
	Scopes []string
	// Version is the semantic version that the component declares, if any.
	Version string
	// Pos is where the component was declared. A proxied one has none.
	Pos config.Pos

	// Prepare, where set, returns the arguments to use in place of r.Args: overridden, given their
	// defaults and validated. It refuses bad ones as Invalid.
	Prepare func(ctx context.Context, r *Request) (jsontext.Value, error)
	// Matches, set on every Template, reports whether a URI is one of its resources.
	Matches func(uri string) bool
	// InstanceOf is the URI template that listed this resource, if one did.
	InstanceOf string
	// Digest changes when a reload changes a declared resource's content or how it is fetched.
	Digest string
	// PerCaller says why a declared component's result can depend on who asks, if it can. Outline.PerCaller adds to it.
	PerCaller string
	// Indirect marks a component whose work calls other tools or reads the caller's flow labels, so
	// that filters have a part in its result.
	Indirect bool
	// Task is whether a declared tool runs as a task for a client that takes them.
	Task bool
	// Forwards marks a tool that only passes its call on to another, which is audited and counted in its place.
	Forwards bool
	// Connects marks the tool that connects an account, which is listed in place of an upstream's own.
	Connects bool
	// Pinned marks a tool that is listed under every kind of discovery.
	Pinned bool
	// Unlisted marks a URI that an upstream may serve although it does not list it.
	Unlisted bool
	// Untagged marks a tool past the number of an upstream's that may name a stat.
	Untagged bool
	// Unwatched marks a component whose changes Watch cannot report.
	Unwatched bool
}

// Key is what a request names the component by.
func (c *Component) Key() string {
	if c.Kind.HasURI() {
		return c.URI
	}
	return c.Name
}

// AppLinks are the places, current and older, where a tool names the MCP App that shows it.
var AppLinks = [][]string{{"_meta", "ui", "resourceUri"}, {"_meta", "ui/resourceUri"}}

// AppURI returns the URI of the MCP App that shows a tool, if one does.
func (c *Component) AppURI() string {
	for _, path := range AppLinks {
		if uri := rawjson.Text(c.Def, path...); uri != "" {
			return uri
		}
	}
	return ""
}

// SelectedBy reports whether a key or a glob names the component.
func (c *Component) SelectedBy(pattern string) bool {
	return match.Match(c.Key(), pattern) || c.InstanceOf != "" && match.Match(c.InstanceOf, pattern)
}

// GrantableBy reports whether a pattern that matches the component may give access to it. The caller
// writes an unlisted URI, and could end any in #_get to fit a pattern meant for tools, so only a
// pattern that fixes the beginning counts.
func (c *Component) GrantableBy(pattern string) bool {
	return !c.Unlisted || !match.IsPattern(strings.TrimSuffix(pattern, "*"))
}

// Redefine changes a copy's definition, in its present form and in its former one.
func (c *Component) Redefine(change func(jsontext.Value) jsontext.Value) {
	c.Def = change(c.Def)
	c.RedefineFormer(change)
}

// RedefineFormer changes only the former definition, when that is asked for.
func (c *Component) RedefineFormer(change func(jsontext.Value) jsontext.Value) {
	former := c.Former
	if former == nil {
		return
	}
	c.Former = func() jsontext.Value {
		if def := former(); def != nil {
			return change(def)
		}
		return nil
	}
}
