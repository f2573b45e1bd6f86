package oauth_test

import (
	"testing"

	"github.com/attache-mcp/attache/compose/composetest"
)

func TestChecks(t *testing.T) {
	t.Parallel()
	const server = "egress: {hosts: a.example}\ntools: {name: a, http: {url: 'https://a.example'}}\ncredentials: "
	const client = "token_url: 'https://a.example', client_id: c"
	composetest.OneProblem(t, [][2]string{
		{server + "{token_exchange: {token_url: a.example, client_id: c}}", "token_url: expected a URL"},
		{server + "{client_credentials: {" + client + ", resource: api}}", "resource: expected an absolute URI"},
		{server + "{client_credentials: {" + client + "}, basic: {username: u}}", "client_credentials cannot be used with basic"},
		{server + "{jwt_bearer: {" + client + ", parameters: {assertion: a}}}", "parameters: attache sets assertion itself"},
		{server + "{jwt_bearer: {" + client + ", client_secret: s, private_key_jwt: {key: test.yaml}}}", "private_key_jwt cannot be used with client_secret"},
	})
}
