package openapi_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/composetest"
	"github.com/attache-mcp/attache/compose/source"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/config/configtest"
)

func TestACompressedDocumentIsRead(t *testing.T) {
	env := composetest.Env(t, "egress: {hosts: api.example}\nopenapi: {spec: 'https://api.example/api.yaml'}")
	env.Transport = &composetest.Upstream{Handler: composetest.Gzipped(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, head+"paths: {/a: {get: {operationId: a}}}")
	})}
	var got []string
	served, _ := env.Server.Sources[0].Value.(source.Served)
	served.Serve(t.Context(), env, source.Options{Declare: func(tools []*config.Tool) compose.Server {
		got = names(tools)
		return compose.NewStatic()
	}})
	composetest.Expect(t, fmt.Sprint(got)+configtest.Report(env.Problems), "[a]")
}
