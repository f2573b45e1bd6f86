package openapi

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/attache-mcp/attache/internal/config"
)

// serverURL returns the first of a list of servers that is absolute, with its variables at their
// defaults. from, where set, is the URL that relative ones are resolved against.
func serverURL(servers config.Data, from *url.URL) string {
	for _, server := range servers.Items {
		written := pathParameter.ReplaceAllStringFunc(text(server, "url"), func(variable string) string {
			return text(server, "variables", strings.TrimSpace(strings.Trim(variable, "{}")), "default")
		})
		address, err := url.Parse(written)
		if err == nil && from != nil {
			address = from.ResolveReference(address)
			written = address.String()
		}
		if err == nil && address.Hostname() != "" && (address.Scheme == "https" || address.Scheme == "http") {
			return strings.TrimRight(written, "/")
		}
	}
	return ""
}

// baseURL returns where the document says that the API is, if it says. What it leaves out is that of
// the URL that it was fetched from, if it was.
func (d *document) baseURL() string {
	from := cmp.Or(d.from, &url.URL{Scheme: "https"})
	address := url.URL{Scheme: from.Scheme, Host: from.Host}
	switch servers := get(d.root, "servers"); {
	case d.swagger:
		address.Host, address.Path = cmp.Or(strings.TrimRight(text(d.root, "host"), "/"), from.Host), text(d.root, "basePath")
		if schemes := texts(get(d.root, "schemes")); slices.Contains(schemes, "http") != slices.Contains(schemes, "https") && text(d.root, "host") != "" {
			address.Scheme = "https"
			if slices.Contains(schemes, "http") {
				address.Scheme = "http"
			}
		}
	case len(servers.Items) > 0:
		return serverURL(servers, d.from)
	}
	if address.Host == "" {
		return ""
	}
	return strings.TrimRight(address.String(), "/")
}

// allows is true where the loader has something else to say: of a malformed URL, or of no egress.
func allows(server *config.Server, base string) bool {
	address, err := url.Parse(base)
	return err != nil || address.Host == "" || server.Egress == nil || server.Egress.Allows(address)
}
