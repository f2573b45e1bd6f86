package envoy

import (
	"cmp"
	"net/url"
	"sync"

	"github.com/attache-mcp/attache/internal/config"
)

// issuerServerName stands in stats and logs for the server that asks an issuer for its metadata and keys.
const issuerServerName = "(issuer)"

// Discovered holds the URLs of the keys of issuers that have no jwks. The zero value is empty, and
// it is safe for concurrent use.
type Discovered struct{ urls sync.Map }

// Set records where an issuer's keys are.
func (d *Discovered) Set(issuer, keysURL string) { d.urls.Store(issuer, keysURL) }

// Get returns what was set for an issuer, if anything. d may be nil.
func (d *Discovered) Get(issuer string) string {
	if d == nil {
		return ""
	}
	found, _ := d.urls.Load(issuer)
	keysURL, _ := found.(string)
	return keysURL
}

// KeysURL returns where an issuer's keys are fetched from. It is empty where the tool file holds
// them, and until they are discovered.
func (c *Config) KeysURL(issuer *config.JWT) string {
	if issuer.Discovers() {
		return c.Discovered.Get(issuer.Issuer.Value)
	}
	return issuer.JWKS.URL
}

// IssuerServer returns the egress rules under which the processor reaches the host of one of an
// issuer's URLs.
func IssuerServer(issuer *config.JWT, address string) *config.Server {
	target, _ := url.Parse(address)
	return config.ServerForIssuer(issuerServerName, config.Text{Value: string(URLAddress(cmp.Or(target, &url.URL{})))}, issuer.CA)
}

// walkServers visits each server of a tool file, and then those that reach its issuers.
func (c *Config) walkServers(tree *config.Tree, visit func(*config.Server)) {
	tree.WalkEgress(visit)
	if issuer := tree.Endpoint.Auth.Introspected(); issuer != nil {
		visit(IssuerServer(issuer, issuer.Introspection.URL.Value))
	}
	for _, issuer := range Issuers(tree) {
		if issuer.Discovers() {
			visit(IssuerServer(issuer, issuer.Issuer.Value))
		}
		if keysURL := c.KeysURL(issuer); keysURL != "" {
			visit(IssuerServer(issuer, keysURL))
		}
	}
}
