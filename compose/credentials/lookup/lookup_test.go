package lookup_test

import (
	"testing"

	"github.com/attache-mcp/attache/compose/composetest"
)

func TestChecks(t *testing.T) {
	t.Parallel()
	const server = "egress: {hosts: a.example}\ntools: {name: a, http: {url: 'https://a.example'}}\ncredentials: "
	composetest.OneProblem(t, [][2]string{
		{server + "{lookup: {http: {url: /}}}", "credentials needs headers, unless it has basic, client_credentials, token_exchange, jwt_bearer or account"},
		{server + "{lookup: {http: {}}, headers: {a: b}}", `missing the required key "url"`},
	})
}
