package egress

import (
	"context"
	"net/http"
	"strconv"

	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/internal/config"
)

// IssuerTransport returns the RoundTripper that reaches the host of one of an issuer's URLs. It fails
// with ErrRulesMissing where Envoy was configured without that host, and so would count a refusal.
func (c *Client) IssuerTransport(ctx context.Context, issuer *config.JWT, address string) (http.RoundTripper, error) {
	server := envoy.IssuerServer(issuer, address)
	id := envoy.ServerID(server)
	if known, err := c.knows(ctx, id); err != nil {
		return nil, err
	} else if !known {
		return nil, rulesMissing(strconv.Quote(server.Name.Value))
	}
	return &transport{client: c, server: server, id: []string{id}, purpose: "token_issuer"}, nil
}
