package basic_test

import (
	"testing"

	"github.com/attache-mcp/attache/compose/composetest"
)

func TestChecks(t *testing.T) {
	t.Parallel()
	const server = "egress: {hosts: a.example}\ntools: {name: a, http: {url: 'https://a.example'}}\ncredentials: "
	composetest.OneProblem(t, [][2]string{
		{server + "{basic: {username: 'a:b'}}", "allows no colon"},
		{server + "{basic: {password: p}}", `missing the required key "username"`},
	})
}
