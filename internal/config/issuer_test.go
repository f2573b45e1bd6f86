package config_test

import (
	"strings"
	"testing"

	"github.com/attache-mcp/attache/internal/config/configtest"
)

func TestIssuerChecks(t *testing.T) {
	t.Parallel()
	const asks = "introspection: {url: 'https://id.test', client_id: c, client_secret: s}"
	for keys, want := range map[string]string{
		"issuer: i, jwks: 'http://id.test/keys'":                     "jwks is plain http",
		"issuer: 'http://id.test'":                                   "is plain http, so anyone on the way could replace the keys",
		"issuer: i, jwks: 'http://127.0.0.1/k'":                      "",
		"issuer: i, " + asks:                                         "",
		"issuer: i, " + strings.Replace(asks, "https", "http", 1):    "introspection.url is plain http",
		"issuer: i, " + asks + "}, {audience: a, issuer: j, " + asks: "only one issuer may have introspection",
		"issuer: i, scope_prefix: 'a b', " + asks:                    "scope_prefix: expected one scope",
	} {
		_, problems := configtest.Try(t, "endpoint: {auth: {jwt: [{audience: a, "+keys+"}]}}")
		if got := configtest.Report(problems); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q; want %q", keys, got, want)
		}
	}
}
