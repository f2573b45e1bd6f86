package gateway

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/http"

	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/issuer"
)

// DiscoverKeys asks each issuer that has no jwks where its keys are, for a configuration that is
// printed. It connects by itself, since there is no Envoy yet.
func DiscoverKeys(ctx context.Context, tree *config.Tree, problems *config.Problems) *envoy.Discovered {
	var discovered envoy.Discovered
	for _, jwt := range envoy.Issuers(tree) {
		if !jwt.Discovers() || tree.Unresolved(jwt.Issuer.Value) {
			continue
		}
		transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
		if jwt.CA.IsSet() {
			transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
			transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(jwt.CA.Data)
		}
		keysURL, err := issuer.DiscoverKeys(ctx, transport, jwt.Issuer.Value)
		if err != nil {
			problems.Errorf(jwt.Issuer.Pos, "Envoy needs the URL of this issuer's keys, and it could not be discovered (%v); give it as jwks", err)
			continue
		}
		discovered.Set(jwt.Issuer.Value, keysURL)
	}
	return &discovered
}
