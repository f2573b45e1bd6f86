package egress

import (
	"context"
	"net/http"

	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/internal/config"
)

// IssuerTransport returns the RoundTripper that reaches the host of one of an issuer's URLs. It fails
// with ErrRulesMissing where Envoy was configured without that host, and so would count a refusal.
func (c *Client) IssuerTransport(ctx context.Context, issuer *config.JWT, address string) (http.RoundTripper, error) {
	server := envoy.IssuerServer(issuer, address)
	if err := c.Holds(ctx, &config.Tree{Root: server}); err != nil {
		return nil, err
	}
	return &transport{client: c, server: server, id: []string{envoy.ServerID(server)}, purpose: "token_issuer"}, nil
}
