package config_test

import (
	"strings"
	"testing"

	"github.com/attache-mcp/attache/internal/config/configtest"
)

func TestSignInChecks(t *testing.T) {
	t.Parallel()
	const file = `endpoint: {public_url: "https://tools.test/mcp", state: {key: a-key-that-only-these-tests-ever-use},
  auth: {sign_in: {issuer: "https://id.test", client_id: c}}}`
	for _, c := range []struct{ old, changed, want string }{
		{"id: c", "id: c, egress: {hosts: []}", ""},
		{"https://tools.test", "http://localhost", ""},
		{`public_url: "https://tools.test/mcp",`, "", "sign_in needs endpoint.public_url"},
		{"key: a-key-that-only-these-tests-ever-use", "", "sign_in needs endpoint.state.key"},
		{"-that-only-these-tests-ever-use", "", "whoever guesses this key"},
		{"https://tools", "http://tools", "public_url is plain http"},
		{"https://id", "http://id", "issuer is plain http"},
		{"https://id", "id", "issuer: expected a URL"},
		{"state:", "path: /attache/mcp, state:", "is where sign_in has its pages"},
		{"id: c", "id: c, claims: [email, scope]", "scope cannot be carried over"},
		{"id: c", "id: c, parameters: {nonce: n}", "attache sets nonce itself"},
		{"id: c", "id: c, grants: [{principals: {scope: a}, scopes: b}]", "would match nobody"},
		{"id: c", "id: c, grants: [{scopes: 'a b'}]", "expected one scope"},
		{"id: c", "id: c, egress: {hosts: 'https://a.test'}", "expected a host"},
		{"id: c", "id: c, egress: {hosts: a.test, requests: declared}", "takes no requests"},
	} {
		_, problems := configtest.Try(t, strings.Replace(file, c.old, c.changed, 1))
		if got := configtest.Report(problems); !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%q for %q: got %q; want %q", c.changed, c.old, got, c.want)
		}
	}
}
