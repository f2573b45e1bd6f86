package identity

import (
	"net/netip"
	"net/url"
	"strings"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/processor/transport"
)

// AllowsOrigin reports whether a web page may use the endpoint. Refusing the others also stops DNS
// rebinding: such a page still sends its own origin.
func AllowsOrigin(endpoint *config.Endpoint, origin string) bool {
	page := canonicalOrigin(origin)
	if page == (url.URL{}) {
		return false
	}
	for _, allowed := range endpoint.AllowedOrigins {
		if allowed.Value == "*" || covers(canonicalOrigin(allowed.Value), page) {
			return true
		}
	}
	if canonicalOrigin(endpoint.PublicURL.Value) == page {
		return true
	}
	address, _ := netip.ParseAddr(page.Hostname())
	return len(endpoint.AllowedOrigins) == 0 && (page.Hostname() == "localhost" || address.IsLoopback())
}

// covers reports whether an allowed origin is the page's, or stands for its subdomains with "*.".
func covers(allowed, page url.URL) bool {
	if domain, wild := strings.CutPrefix(allowed.Host, "*."); wild {
		return allowed.Scheme == page.Scheme && strings.HasSuffix(page.Host, "."+domain)
	}
	return allowed == page
}

// canonicalOrigin returns a URL's scheme and host as a browser writes them, or the zero URL.
func canonicalOrigin(text string) url.URL {
	parsed, err := url.Parse(strings.ToLower(text))
	if err != nil || parsed.Host == "" || parsed.User != nil {
		return url.URL{}
	}
	origin := url.URL{Scheme: parsed.Scheme, Host: parsed.Host}
	if port := parsed.Port(); parsed.Scheme == "http" && port == "80" || parsed.Scheme == "https" && port == "443" {
		origin.Host = strings.TrimSuffix(parsed.Host, ":"+port)
	}
	return origin
}

// CORS returns the headers that let an allowed page read a response.
func CORS(origin string) []transport.Field {
	return []transport.Field{
		{Name: "access-control-allow-origin", Value: origin},
		{Name: "access-control-expose-headers", Value: "mcp-session-id, www-authenticate, retry-after"},
		{Name: "vary", Value: "origin"},
	}
}

// Preflight returns the headers that answer OPTIONS. It allows whatever headers are asked for,
// since each tool can name its own Mcp-Param-*.
func Preflight(asked string) []transport.Field {
	const methods = "GET, POST, DELETE, OPTIONS"
	header := []transport.Field{
		{Name: "allow", Value: methods}, {Name: "access-control-allow-methods", Value: methods}, {Name: "access-control-max-age", Value: "3600"},
	}
	if asked != "" {
		header = append(header, transport.Field{Name: "access-control-allow-headers", Value: asked})
	}
	return header
}
