package integration

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/envoy/egress"
	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/config/configtest"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/testtool"
)

func TestForwardProxyInEveryDeployment(t *testing.T) {
	t.Parallel()
	const password, encoded = "open-sesame", "YWRhOm9wZW4tc2VzYW1l"
	ca, proxy := testtool.NewAuthority(t), harness.StartTinyproxy(t, "BasicAuth ada "+password)
	upstream := httptest.NewUnstartedServer(harness.JSON(`{"id":7}`))
	upstream.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Issue(t, "127.0.0.1").TLS}}
	upstream.StartTLS()
	defer upstream.Close()
	host := upstream.Listener.Addr().String()
	rules := fmt.Sprintf("name: shop\negress: {hosts: [%q], allow_private: true, tls: {ca: ca.pem}, proxy: 'http://ada:${env.PROXY_PASSWORD}@localhost%s'}\n",
		host, strings.TrimPrefix(proxy.Address, "127.0.0.1"))
	files := harness.Files{"ca.pem": ca.CertPEM, harness.ToolFile: rules + fmt.Sprintf("tools: [{name: order, http: {url: %q}}]", upstream.URL)}
	tunnels := 0
	expectAnotherTunnel := func(t *testing.T) {
		tunnels++
		proxy.Await(t, "the proxy logs a tunnel", func() bool { return strings.Count(proxy.Logs(), "CONNECT "+host) == tunnels })
	}

	t.Run("run", func(t *testing.T) {
		gateway := harness.Setup{Files: files, Command: harness.Command{Env: []string{"PROXY_PASSWORD=" + password}, Args: []string{"--access-log", "-"}}}.Run(t)
		gateway.Call(t, "order", "{}").ExpectText(t, `{"id":7}`)
		expectAnotherTunnel(t)
		gateway.AwaitLog(t, `"listener":"egress"`)
		if logs := gateway.Logs(); strings.Contains(logs, password) || strings.Contains(logs, encoded) {
			t.Error("the password is in the log")
		}
	})

	simple, err := os.ReadFile(filepath.Join("testdata", "bootstraps", "simple.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	port := func() string { return strings.TrimPrefix(testtool.FreeAddress(t), "127.0.0.1:") }
	files["own.yaml"] = strings.NewReplacer("10000", port(), "9901", port(), "8000", port()).Replace(string(simple))
	dir := files.Write(t)
	server := configtest.Load(t, strings.Replace(rules, "${env.PROXY_PASSWORD}", password, 1), "ca.pem", ca.CertPEM).Root

	asPrinted := func(printed string) string { return printed }
	for name, c := range map[string]struct {
		flags     []string
		bootstrap func(printed string) string
	}{
		"bootstrap": {[]string{"--listen", testtool.FreeAddress(t), "--admin", testtool.FreeAddress(t)}, asPrinted},
		"into":      {[]string{"--into", "own.yaml"}, asPrinted},
		"istio":     {[]string{"--for", "istio"}, istioEgress},
		"envoy-gateway": {[]string{"--for", "envoy-gateway", "--admin", testtool.FreeAddress(t)}, func(printed string) string {
			return yamlAsJSON(printed[strings.LastIndex(printed, "\n---\n"):]).Get(`data.envoy\.yaml`).Str
		}},
	} {
		t.Run(name, func(t *testing.T) {
			// The password is not set here, so it cannot be printed.
			address := testtool.FreeAddress(t)
			out := harness.Attache(t, dir, append([]string{"envoy", harness.ToolFile, "--egress", address, "--grpc", testtool.FreeAddress(t)}, c.flags...)...)
			if out.Status != 0 {
				t.Fatal(out.Stderr)
			}
			harness.StartEnvoy(t, harness.NewestEnvoy, c.bootstrap(out.Stdout), address)
			client := egress.New(envoy.Address(address))
			defer client.Close()
			response, err := (&http.Client{Transport: client.Transport(server)}).Get(upstream.URL)
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			if body, _ := io.ReadAll(response.Body); string(body) != `{"id":7}` {
				t.Errorf("got %s", body)
			}
			expectAnotherTunnel(t)
		})
	}
}

func yamlAsJSON(text string) gjson.Result {
	document := config.Parse(config.File{Data: []byte(text)}, new(config.Problems))
	return gjson.ParseBytes(document.Data(document.Root).JSON())
}

// istioEgress is a bootstrap of the listeners and clusters that an EnvoyFilter adds, with the one
// extension of Istio's bootstrap that they need. The routes, which istiod would serve, are put inline.
func istioEgress(envoyFilter string) string {
	added := func(kind string) string {
		return yamlAsJSON(envoyFilter).Get(`spec.configPatches.#(applyTo=="` + kind + `")#.patch.value`).Raw
	}
	routes := rawjson.Set([]byte(gjson.Get(added("ROUTE_CONFIGURATION"), "0").Raw), []byte(added("VIRTUAL_HOST")), "virtual_hosts")
	listeners := added("LISTENER")
	served := gjson.Get(listeners, "@dig:rds|0").Raw
	listeners = strings.Replace(listeners, `"rds":`+served, `"route_config":`+string(routes), 1)
	return fmt.Sprintf(`{"static_resources": {"listeners": %s, "clusters": %s}, "bootstrap_extensions": [{"name": "envoy.bootstrap.internal_listener",
  "typed_config": {"@type": "type.googleapis.com/envoy.extensions.bootstrap.internal_listener.v3.InternalListener"}}]}`, listeners, added("CLUSTER"))
}
