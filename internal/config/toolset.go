package config

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
)

// The values of discovery.
const (
	DiscoveryList   = "list"
	DiscoverySearch = "search"
	DiscoveryCode   = "code"
)

// Toolset is a part of the endpoint, served at a path of its own.
type Toolset struct {
	Pos          Pos
	Only         []Selector `key:"only" doc:"Names, globs or annotations to serve. Default: everything."` // nil where absent, empty where written as []
	Except       []Selector `key:"except" doc:"Names, globs or annotations to leave out."`
	Discovery    Text       `key:"discovery" enum:"list,search,code" doc:"Default: the endpoint's."`
	Pinned       []Text     `key:"pinned" doc:"Names or globs of tools that are listed under search or code too. Default: the endpoint's."`
	Instructions Text       `key:"instructions" doc:"What clients are told, in place of the file's instructions."`
}

// ToolsetNames returns the names of the toolsets, as they were written.
func (e *Endpoint) ToolsetNames() (names []string) {
	for _, toolset := range e.Toolsets {
		names = append(names, toolset.Key.Value)
	}
	return names
}

// DiscoveryOf returns the discovery of a toolset or, for "", of the endpoint itself.
func (e *Endpoint) DiscoveryOf(toolset string) string {
	own := cmp.Or(e.Discovery.Value, DiscoveryList)
	if settings, _ := e.Toolsets.Get(toolset); settings != nil {
		return cmp.Or(settings.Discovery.Value, own)
	}
	return own
}

// UsesDiscovery reports whether the endpoint or one of its toolsets has a discovery.
func (e *Endpoint) UsesDiscovery(discovery string) bool {
	return slices.ContainsFunc(append(e.ToolsetNames(), ""), func(name string) bool { return e.DiscoveryOf(name) == discovery })
}

// ToolsetAt returns a toolset's path or URL, given the endpoint's. For "" it returns that itself.
func ToolsetAt(endpoint, toolset string) string {
	if toolset == "" {
		return endpoint
	}
	return strings.TrimSuffix(endpoint, "/") + "/" + toolset
}

// Audiences returns the audiences to accept at these toolsets, given an issuer's. A client asks for a
// token by the URL that it uses, so an audience that is the endpoint's URL brings theirs with it.
func (e *Endpoint) Audiences(given []string, toolsets ...string) []string {
	audiences := slices.Clip(given)
	for _, audience := range given {
		for _, toolset := range toolsets {
			if toolset != "" && e.hasURL(audience) {
				audiences = append(audiences, ToolsetAt(audience, toolset))
			}
		}
	}
	return audiences
}

func (e *Endpoint) hasURL(address string) bool {
	address = strings.TrimSuffix(address, "/")
	if e.PublicURL.IsSet() {
		return address == strings.TrimSuffix(e.PublicURL.Value, "/")
	}
	parsed, err := url.Parse(address)
	return err == nil && parsed.Host != "" && parsed.Path == strings.TrimSuffix(e.Path.Value, "/")
}

func (c *Checker) discovery(e *Endpoint) {
	known := !c.Attempted(e.Pos, "discovery", "toolsets")
	for _, entry := range e.Toolsets {
		c.Matches("toolsets", prefixForm, entry.Key)
		toolset := entry.Value
		if toolset == nil {
			continue
		}
		known = known && !c.Attempted(toolset.Pos, "discovery")
		if known && e.DiscoveryOf(entry.Key.Value) == DiscoveryList {
			c.Needs(toolset.Pos, Given{key: "discovery: search or code"}, ListKey("pinned", toolset.Pinned, toolset.Pos))
		}
	}
	if !known || e.UsesDiscovery(DiscoverySearch) {
		return
	}
	c.Needs(e.Pos, Given{key: "discovery: search"}, Key("call_tool", e.CallTool.Pos))
	if !e.UsesDiscovery(DiscoveryCode) {
		c.Needs(e.Pos, Given{key: "discovery: search or code"}, Key("search_tool", e.SearchTool.Pos), ListKey("pinned", e.Pinned, e.Pos))
	}
}
