package config

import (
	"encoding/base64"
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"
)

// ForwardProxy is the value of egress.proxy.
type ForwardProxy struct {
	// URL has only the scheme, the host and the port.
	URL *url.URL
	// Authorization is the value for Proxy-Authorization, if the file gives a user.
	Authorization string
}

// ForwardProxy returns the proxy, or nil where there is no valid one.
func (e *Egress) ForwardProxy() *ForwardProxy {
	if e == nil || !e.Proxy.IsSet() {
		return nil
	}
	proxy, _ := parseForwardProxy(e.Proxy.Value) // the loader has reported it
	return proxy
}

// ProxyAddress returns egress.proxy without its scheme and credentials.
func (e *Egress) ProxyAddress() Text {
	_, _, address := splitProxyURL(e.Proxy.Value)
	return Text{Value: address, Pos: e.Proxy.Pos}
}

// splitProxyURL is more lenient than url.Parse, since a password from the environment is seldom percent-encoded.
func splitProxyURL(text string) (scheme, userinfo, address string) {
	scheme, rest, found := strings.Cut(strings.TrimSpace(text), "://")
	if !found {
		scheme, rest = "http", scheme
	}
	at := strings.LastIndexByte(rest, '@')
	return strings.ToLower(scheme), rest[:max(at, 0)], strings.TrimSuffix(rest[at+1:], "/")
}

// parseForwardProxy quotes nothing in its errors, since any part of a faulty URL may be a password.
func parseForwardProxy(text string) (*ForwardProxy, error) {
	scheme, userinfo, address := splitProxyURL(text)
	if scheme != "http" && scheme != "https" {
		return nil, errors.New("expected an http or https proxy")
	}
	proxy := &ForwardProxy{URL: &url.URL{Scheme: scheme, Host: strings.ToLower(address)}}
	port, err := strconv.ParseUint(proxy.URL.Port(), 10, 16)
	if err != nil || port == 0 || !isHost(proxy.URL.Hostname()) || net.JoinHostPort(proxy.URL.Hostname(), proxy.URL.Port()) != proxy.URL.Host {
		return nil, errors.New("expected http://host:port or http://user:password@host:port")
	}
	if userinfo != "" {
		user, password, _ := strings.Cut(userinfo, ":")
		proxy.Authorization = "Basic " + base64.StdEncoding.EncodeToString([]byte(unescapeIfEncoded(user)+":"+unescapeIfEncoded(password)))
	}
	return proxy, nil
}

func unescapeIfEncoded(text string) string {
	if unescaped, err := url.PathUnescape(text); err == nil {
		return unescaped
	}
	return text
}

func (c *Checker) forwardProxy(e *Egress) {
	if !e.Proxy.IsSet() || c.isUnresolved(e.ProxyAddress().Value) {
		return
	}
	proxy, err := parseForwardProxy(e.Proxy.Value)
	if err != nil {
		c.Errorf(e.Proxy.Pos, "proxy: %v", err)
		return
	}
	for _, rule := range e.Rules() {
		if strings.HasPrefix(rule.Host, "*") && !e.AllowPrivate.Value {
			c.Warnf(rule.Entry.Pos, "the proxy looks up each name again, and whoever controls a name that %q allows can give it a private address; have the proxy refuse those too", rule.Entry.Value)
		}
	}
	// A proxy's error page may quote the request's headers.
	c.addSecret(nil, strings.TrimPrefix(proxy.Authorization, "Basic "), "${egress.proxy}")
}
