package config

import (
	"cmp"
)

// checkServer checks a server and those below it. mountedAt stands for a name that was not written.
func (c *Checker) checkServer(s *Server, mountedAt Pos) {
	c.Server, c.FirstRequest, c.UsesDefaults, c.UsesCredentials = s, Pos{}, false, false
	c.Matches("name", nameForm, s.Name)
	namedAt := cmp.Or(s.Name.Pos, mountedAt)
	if first, taken := c.names[s.Name.Value]; taken {
		c.Errorf(namedAt, "the server at %s is also called %q; give one of them another name", first, s.Name.Value)
	} else {
		c.names[s.Name.Value] = namedAt
	}
	c.Scopes(s.Scope)
	for _, scope := range s.Scopes {
		c.Matches("scopes", scopeForm, scope.Key)
	}
	c.object("extensions", s.Extensions)
	for _, tool := range s.Tools {
		c.tool(tool)
	}
	for _, resource := range s.Resources {
		c.resource(resource)
	}
	for _, prompt := range s.Prompts {
		c.prompt(prompt)
	}
	c.limit = maxTaskTimeout
	c.Blocks(s.Sources)
	c.requestSettings(s)
	for _, mount := range s.Mounts {
		c.mount(mount)
		c.checkServer(mount.Server, mount.Pos)
	}
}

// Requests notes a place at which the server makes a request.
func (c *Checker) Requests(pos Pos) { c.FirstRequest = cmp.Or(c.FirstRequest, pos) }

// requestSettings checks egress, defaults and credentials, once the server's requests are known.
func (c *Checker) requestSettings(s *Server) {
	if s.Credentials != nil {
		if c.FirstRequest == (Pos{}) && !c.UsesCredentials {
			c.unused(s.Credentials[0].Pos, "credentials has no effect: this server makes no HTTP request")
		}
		c.limit = maxTimeout
		c.Blocks(s.Credentials)
	}
	if s.Defaults != nil {
		if !c.UsesDefaults {
			c.unused(s.Defaults[0].Pos, "defaults has no effect: this server has no http call")
		}
		c.limit = maxTaskTimeout
		c.Blocks(s.Defaults)
	}
	if s.Egress != nil {
		c.egress(s.Egress)
	}
	c.needEgress()
}

func (c *Checker) needEgress() {
	if s := c.Server; s.Egress == nil && c.FirstRequest != (Pos{}) && !c.Attempted(s.Pos, "egress") {
		c.Errorf(c.FirstRequest, "server %q makes requests, so it needs its own egress: {hosts: […]}", s.Name.Value)
	}
}

// unused reports settings that nothing uses. In a file that is still being written that is
// harmless; beside a mount or an upstream, their author expects them to apply there.
func (c *Checker) unused(pos Pos, message string) {
	switch {
	case len(c.Server.Mounts) > 0:
		c.Errorf(pos, "%s, and mounts do not inherit it", message)
	case c.Server.HasRemoteSource():
		c.Errorf(pos, "%s, and its upstream does not use it", message)
	case !c.Failed():
		c.Warnf(pos, "%s", message)
	}
}

var uriFormatForm = NewForm(`^[^{}]*(\{prefix\}[^{}]*)*\{uri\}[^{}]*(\{prefix\}[^{}]*)*$`, "text with {uri} once, such as {prefix}+{uri}")

func (c *Checker) mount(m *Mount) {
	c.Matches("prefix", prefixForm, m.Prefix)
	c.Matches("separator", separatorForm, m.Separator)
	c.Matches("uri_format", uriFormatForm, m.URIFormat)
	c.Needs(m.Pos, Key("prefix", m.Prefix.Pos),
		Key("separator", m.Separator.Pos), Key("prefix_when", m.PrefixWhen.Pos), Key("uri_format", m.URIFormat.Pos))
	c.AtMostOne(ListKey("only", m.Only, m.Pos), ListKey("except", m.Except, m.Pos))
	c.Scopes(m.Scope)
	for _, entry := range m.Override {
		override := entry.Value
		c.Matches("name", nameForm, override.Name)
		c.annotations(override.Annotations)
		c.Scopes(override.Scope)
		c.object("arguments", override.Arguments.Data)
		c.response(override.Response)
	}
}
