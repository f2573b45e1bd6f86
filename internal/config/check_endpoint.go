package config

import (
	"net"
	"strconv"
	"strings"
)

var (
	pathForm   = NewForm(`^/[A-Za-z0-9._~!$&'()+,;=:@/-]*$`, "a path such as /mcp")
	originForm = NewForm(`^(\*|[A-Za-z][A-Za-z0-9+.-]*://[^/?#@\s]+)$`, "an origin such as https://app.example.com, with no path")
	headerForm = NewForm(`^[A-Za-z0-9_.-]+$`, "a header name such as x-tenant")
	tagForm    = NewForm(`^[A-Za-z_][A-Za-z0-9_.-]*$`, "a tag name of letters, digits, _, . or -")
)

func (c *Checker) endpoint(e *Endpoint) {
	if c.Known(e.Listen) {
		host, port, _ := net.SplitHostPort(e.Listen.Value)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil || host != "" && !isHost(host) {
			c.Errorf(e.Listen.Pos, "listen: expected host:port, such as 127.0.0.1:8080, found %q", e.Listen.Value)
		}
	}
	c.Matches("path", pathForm, e.Path)
	c.Matches("allowed_origins", originForm, e.AllowedOrigins...)
	c.Matches("headers", headerForm, e.Headers...)
	for _, name := range e.Headers {
		switch strings.ToLower(name.Value) {
		case "authorization", "proxy-authorization", "cookie":
			c.Errorf(name.Pos, "headers: %s holds credentials, which request.headers would not keep out of logs; the caller's token is principal.token", name.Value)
		}
	}
	c.Matches("search_tool", nameForm, e.SearchTool)
	c.Matches("call_tool", nameForm, e.CallTool)
	if public := c.WebURL("public_url", e.PublicURL); public != nil && (public.User != nil || public.RawQuery != "" || public.Fragment != "") {
		c.Errorf(e.PublicURL.Pos, "public_url: expected a URL with no user, query or fragment")
	}
	if e.TLS != nil {
		c.keyPair(e.TLS.Cert, e.TLS.Key)
		c.certificates("client_ca", e.TLS.ClientCA)
	}
	if e.Auth != nil {
		c.auth(e.Auth)
	} else {
		c.Needs(e.Pos, Given{key: "auth"}, Key("list_unscoped", e.ListUnscoped.Pos))
	}
	c.discovery(e)
	c.state(&e.State)
	if signIn := e.SignIn(); signIn != nil {
		c.signIn(e, signIn)
	}
	if e.Console != nil {
		c.console(e)
	}
	for _, tag := range e.Stats.Tags {
		c.Matches("tags", tagForm, tag.Key)
	}
}

func (c *Checker) state(s *State) {
	c.url("redis", s.Redis, "unix", "rediss+cluster", "redis+cluster", "rediss+sentinel", "redis+sentinel", "rediss", "redis")
	if s.Redis.IsSet() && len(s.Key) == 0 && !c.Attempted(s.Pos, "key") {
		c.Errorf(s.Redis.Pos, "redis needs key, so that each replica can open what another has sealed")
	}
	c.AtMostOne(Key("redis", s.Redis.Pos), Key("file", s.File.Pos))
	if s.File.IsSet() && len(s.Key) == 0 && !c.Attempted(s.Pos, "key") {
		c.Warnf(s.File.Pos, "without key, what attache has sealed, such as session ids, cannot be opened after a restart")
	}
	if s.Timeout.IsSet() && !s.Redis.IsSet() && !s.File.IsSet() && !c.Attempted(s.Pos, "redis", "file") {
		c.Errorf(s.Timeout.Pos, "timeout has no effect without redis or file")
	}
	for _, key := range s.Key {
		if key.Value == "" {
			c.Errorf(key.Pos, "key must not be empty")
		}
	}
}

func (c *Checker) auth(a *Auth) {
	if len(a.JWT)+len(a.Tokens) == 0 && a.SignIn == nil && !c.Attempted(a.Pos, "jwt", "tokens", "sign_in") {
		c.Errorf(a.Pos, "auth needs jwt or tokens, or sign_in; leave it out to serve anonymous callers")
	}
	c.issuers(a)
	first := map[string]Pos{}
	for _, token := range a.Tokens {
		if earlier, taken := first[token.Token.Value]; taken && c.Known(token.Token) {
			c.Errorf(token.Token.Pos, "this token is the same as the one on line %d; a token stands for one caller", earlier.Line)
		}
		first[token.Token.Value] = token.Token.Pos
		c.Matches("scopes", scopeForm, token.Scopes...)
		c.object("claims", token.Claims)
	}
}
