package integration

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/testtool"
)

// envoySetup is `attache serve` beside an Envoy that the test runs.
type envoySetup struct {
	dir, listen, admin string
	backend            *harness.Backend
	issuer             *harness.Issuer
	// hops are the flags that serve and envoy share.
	hops []string
}

func newEnvoySetup(t *testing.T) *envoySetup {
	s := &envoySetup{
		listen: testtool.FreeAddress(t), admin: testtool.FreeAddress(t),
		backend: harness.NewBackend(t, harness.JSON(`{"id":7}`)), issuer: harness.NewIssuer(t),
		hops: []string{"--grpc", testtool.FreeAddress(t), "--egress", testtool.FreeAddress(t)},
	}
	s.dir = harness.Files{harness.ToolFile: s.backend.Keys() + `
name: shop
tools:
  - {name: order, http: {url: "/orders/${principal.sub}"}}
endpoint: {toolsets: {desk: {}}, auth: ` + s.issuer.Auth() + `}`}.Write(t)
	return s
}

func (s *envoySetup) print(t *testing.T, flags ...string) string {
	t.Helper()
	out := harness.Attache(t, s.dir, slices.Concat([]string{"envoy", harness.ToolFile}, s.hops, flags)...)
	if out.Status != 0 || out.Stderr != "" {
		t.Fatalf("attache envoy %v: status %d\n%s", flags, out.Status, out.Stderr)
	}
	return out.Stdout
}

// expectServes starts both processes, and calls the tool with and without a token.
func (s *envoySetup) expectServes(t *testing.T, version, bootstrap, host string, serveFlags ...string) {
	t.Helper()
	harness.StartEnvoy(t, version, bootstrap, s.listen)
	status := testtool.FreeAddress(t)
	serve := harness.Command{Dir: s.dir, Args: slices.Concat([]string{"serve", harness.ToolFile, "--status", status}, s.hops, serveFlags)}.Start(t)
	serve.AwaitListening(t, status)
	serve.Await(t, "it is ready", func() bool {
		code, _ := harness.Get(t, "http://"+status+"/readyz")
		return code == http.StatusOK
	})

	client := harness.Client{URL: "http://" + host + "/mcp", Transport: s.transport()}
	for _, era := range harness.Eras {
		client.As(s.issuer.Token(harness.Claims{"sub": "ana"})).In(t, era).Call(t, "order", `{"padding":"`+strings.Repeat("x", 100_000)+`"}`).ExpectText(t, `{"id":7}`)
	}
	if got := s.backend.Received(); len(got) != 2 || got[0].URI != "/orders/ana" {
		t.Errorf("the backend got %v", got)
	}
	if reply := client.Call(t, "order", "{}"); reply.Status != http.StatusUnauthorized {
		t.Errorf("without a token: %v", reply)
	}
	s.expectGet(t, host, "/.well-known/oauth-protected-resource/mcp", s.issuer.URL)
	s.expectGet(t, host, "/.well-known/oauth-protected-resource/mcp/desk", "/mcp/desk")
	client.URL += "/desk"
	if got := client.As(s.issuer.Token(harness.Claims{"sub": "ana", "aud": harness.Audience + "/desk"})).Tools(t); len(got) != 1 {
		t.Errorf("the toolset lists %q", got)
	}
	stats := harness.Gateway{Admin: "http://" + s.admin}
	stats.ExpectStat(t, 2, "envoy_attache_calls", "server=shop", "tool=order", "outcome=ok")
	stats.ExpectStat(t, 2, "envoy_attache_egress", "server=shop", "verdict=allowed")
}

// transport reaches the listener whatever host a URL names.
func (s *envoySetup) transport() http.RoundTripper {
	return &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, s.listen)
	}}
}

func (s *envoySetup) expectGet(t *testing.T, host, target, want string) {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+host+target, nil)
	request.Header.Set("Authorization", "Bearer not-for-attache")
	harness.ExpectContains(t, string(harness.Client{Transport: s.transport()}.Do(t, request).Body), want)
}

// health asks the processor over TLS. A failure is UNKNOWN.
func (s *envoySetup) health(t *testing.T, ca, own *testtool.Certificate) healthv1.HealthCheckResponse_ServingStatus {
	t.Helper()
	connection, err := grpc.NewClient(s.hops[1], grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{
		RootCAs:              ca.Pool(),
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own.TLS, nil },
	})))
	if err != nil {
		t.Fatal(err)
	}
	defer connection.Close()
	response, _ := healthv1.NewHealthClient(connection).Check(t.Context(), &healthv1.HealthCheckRequest{})
	return response.GetStatus()
}

func TestEnvoyBootstrap(t *testing.T) {
	t.Parallel()
	for _, version := range harness.Envoys {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			s, ca := newEnvoySetup(t), testtool.NewAuthority(t)
			pair := ca.Issue(t, "127.0.0.1")
			harness.Files{"ca.pem": ca.CertPEM, "cert.pem": pair.CertPEM, "key.pem": pair.KeyPEM}.WriteTo(t, s.dir)
			bootstrap := s.print(t, "--envoy-version", version, "--listen", s.listen, "--admin", s.admin,
				"--grpc-ca", s.dir+"/ca.pem", "--grpc-cert", s.dir+"/cert.pem", "--grpc-key", s.dir+"/key.pem")
			s.expectServes(t, version, bootstrap, s.listen, "--tls-client-ca", "ca.pem", "--tls-cert", "cert.pem", "--tls-key", "key.pem")

			if got := s.health(t, ca, pair); got != healthv1.HealthCheckResponse_SERVING {
				t.Errorf("the processor's health is %s", got)
			}
			for who, certificate := range map[string]*testtool.Certificate{"no certificate": {}, "another authority's": testtool.NewAuthority(t).Issue(t, "127.0.0.1")} {
				if got := s.health(t, ca, certificate); got != healthv1.HealthCheckResponse_UNKNOWN {
					t.Errorf("a client with %s was told %s", who, got)
				}
			}
		})
	}
}

func TestServeTakesOnlyFilesWhoseRulesEnvoyHolds(t *testing.T) {
	t.Parallel()
	s := newEnvoySetup(t)
	file := func(answer string) string {
		return harness.NewBackend(t, harness.JSON(answer)).Keys() + "name: shop\ntools: {name: get, http: {url: /}}"
	}
	old, current := file("1"), file("2")
	harness.Files{"old.yaml": old, harness.ToolFile: current}.WriteTo(t, s.dir)
	bootstrap := s.print(t, "--keep", "old.yaml", "--listen", s.listen, "--admin", s.admin)

	dir := harness.Files{harness.ToolFile: old}.Write(t)
	serve := harness.Command{Dir: dir, Args: slices.Concat([]string{"serve", harness.ToolFile, "--status", "127.0.0.1:0"}, s.hops)}.Start(t)
	serve.AwaitLog(t, "waiting for Envoy")
	harness.StartEnvoy(t, harness.NewestEnvoy, bootstrap, s.listen)
	serve.AwaitLog(t, "serving ext_proc")
	g := harness.Gateway{Process: serve, Dir: dir, Client: harness.Client{URL: "http://" + s.listen + "/mcp"}}
	g.Call(t, "get", "").ExpectText(t, "1")
	if !g.Reload(t, harness.Files{harness.ToolFile: current}) {
		t.Error("the file that Envoy was configured for was refused")
	}
	g.Call(t, "get", "").ExpectText(t, "2")

	harness.Files{harness.ToolFile: file("3")}.WriteTo(t, dir)
	serve.AwaitLog(t, "the egress rules are not in Envoy's configuration")
	g.Call(t, "get", "").ExpectText(t, "2")
}

func TestServeWaitsForItsRulesAndSaysSo(t *testing.T) {
	t.Parallel()
	s, status := newEnvoySetup(t), testtool.FreeAddress(t)
	file := s.backend.Keys() + "name: shop\ntools: {name: get, http: {url: /}}"
	harness.Files{harness.ToolFile: file}.WriteTo(t, s.dir)
	harness.StartEnvoy(t, harness.NewestEnvoy, s.print(t, "--listen", s.listen, "--admin", s.admin), s.listen)

	harness.Files{harness.ToolFile: "name: shop\negress: {hosts: [other.test]}"}.WriteTo(t, s.dir)
	serve := harness.Command{Dir: s.dir, Args: slices.Concat([]string{"serve", harness.ToolFile, "--status", status}, s.hops)}.Start(t)
	g := harness.Gateway{Process: serve, Client: harness.Client{URL: "http://" + s.listen + "/mcp"}, Admin: "http://" + s.admin, Status: "http://" + status}
	serve.AwaitListening(t, status)
	g.AwaitHealth(t, "rules egress", health.Failing, `server "shop"`)
	g.ExpectStat(t, 1, "envoy_attache_health_failing", "kind=rules")
	if code, _ := harness.Get(t, g.Status+"/readyz"); code != http.StatusServiceUnavailable {
		t.Errorf("/readyz is %d without the rules", code)
	}

	harness.Files{harness.ToolFile: file}.WriteTo(t, s.dir)
	serve.AwaitLog(t, "serving ext_proc")
	g.AwaitHealth(t, "rules egress", health.OK)
	g.Call(t, "get", "").ExpectText(t, `{"id":7}`)
}

func TestEnvoyInto(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		file, version string
		flags         []string
		// others holds what a GET of each other host and path answered before, and must still.
		others map[string]string
	}{
		{"simple.yaml", harness.NewestEnvoy, nil, map[string]string{"localhost/": "app", "localhost/mcp/more": "app"}},
		{"camel.json", harness.OldestEnvoy, nil, map[string]string{"localhost/": "app"}},
		{
			"edge.yaml", harness.NewestEnvoy, []string{"--listener", "public", "--host", "localhost", "--skip-filter", "buffer"},
			map[string]string{"localhost/": "app", "www.localhost/mcp": "app", "localhost/health": "healthy"},
		},
	} {
		t.Run(c.file, func(t *testing.T) {
			t.Parallel()
			s, app := newEnvoySetup(t), harness.NewBackend(t, harness.JSON("app"))
			written, err := os.ReadFile(filepath.Join("testdata", "bootstraps", c.file))
			if err != nil {
				t.Fatal(err)
			}
			port := func(address string) string { return strings.TrimPrefix(address, "127.0.0.1:") }
			ports := strings.NewReplacer("10000", port(s.listen), "10001", port(testtool.FreeAddress(t)), "9901", port(s.admin), "8000", port(app.Host))
			flags := append([]string{"--into", c.file, "--envoy-version", c.version}, c.flags...)

			harness.Files{c.file: ports.Replace(string(written))}.WriteTo(t, s.dir)
			once := s.print(t, flags...)
			harness.Files{c.file: once}.WriteTo(t, s.dir)
			if twice := s.print(t, flags...); twice != once {
				t.Errorf("a second run changed\n%s\ninto\n%s", once, twice)
			}
			if strings.HasSuffix(c.file, ".json") != jsontext.Value(once).IsValid() {
				t.Errorf("the format changed:\n%.200s", once)
			}

			s.expectServes(t, c.version, once, "localhost")
			const streams = "/stats?filter=ext_proc.*streams_started"
			_, before := harness.Get(t, "http://"+s.admin+streams)
			for target, want := range c.others {
				host, rest, _ := strings.Cut(target, "/")
				s.expectGet(t, host, "/"+rest, want)
			}
			if _, after := harness.Get(t, "http://"+s.admin+streams); after != before || after == "" {
				t.Errorf("other routes reached the processor: %q, then %q", before, after)
			}
		})
	}
}

func TestAGatewayIsSelectedByItsName(t *testing.T) {
	t.Parallel()
	dir := harness.Files{"tools.yaml": "name: shop"}.Write(t)
	out := harness.Attache(t, dir, strings.Fields("envoy tools.yaml --for istio --name shop --gateway infra/public")...)
	harness.ExpectContains(t, out.Stdout, "namespace: infra", "gateway.networking.k8s.io/gateway-name: public", "context: GATEWAY",
		"--grpc unix:@attache/shop/grpc --egress unix:@attache/shop/egress")
}

func TestCheckExplainsHostsInACluster(t *testing.T) {
	t.Parallel()
	for host, want := range map[string]string{
		"orders": "only by its full name", "db-0.db.shop.svc.cluster.local": "one pod of a headless Service",
		"orders.shop.svc.cluster.local": "headless or ExternalName", "api.example.com": "",
	} {
		dir := harness.Files{"a.yaml": "egress: {hosts: [" + host + "], allow_private: true}"}.Write(t)
		out := harness.Attache(t, dir, "check", "a.yaml")
		if out.Stdout != "a.yaml: ok\n" || !strings.Contains(out.Stderr, want) || strings.Contains(out.Stderr, "Istio") != (want != "") {
			t.Errorf("%s: %s%s", host, out.Stdout, out.Stderr)
		}
	}
}

func TestEnvoyRefusals(t *testing.T) {
	t.Parallel()
	dir := harness.Files{"tools.yaml": "egress: {hosts: [api.example.com]}", "tcp.yaml": "static_resources: {listeners: []}"}.Write(t)
	for flags, want := range map[string]string{
		"--into tcp.yaml":                           "1 tcp.yaml:1:1: this bootstrap has no HTTP listener",
		"--into absent.yaml":                        "1 attache: --into: open absent.yaml",
		"--envoy-version 1.36":                      "needs Envoy 1.37 or later",
		"--envoy-version 1.38":                      "1 tools.yaml:1:9: Envoy 1.38 cannot keep",
		"--envoy-version new":                       "2 attache: --envoy-version",
		"--for istio --istio-version 1.28":          "needs Istio 1.29 or later",
		"--for envoy-gateway --gateway-version 1.8": "needs Envoy Gateway 1.9 or later",
		"--for envoy-gateway --grpc unix:/grpc":     "must be host:port",
		"--for linkerd":                             "2 attache: --for must be one of",
		"--for istio --into tcp.yaml":               "can't be used together",
		"--grpc 0.0.0.0:9903":                       "2 attache: --grpc 0.0.0.0:9903 is on the network",
		"--egress 0.0.0.0:9904":                     "a proxy for anyone on the network",
		"--mesh-hosts a.corp":                       "2 attache: --mesh-hosts has no effect with a whole bootstrap",
		"--for istio --gateway a --selector b=c":    "2 attache: --gateway selects the Gateway's pods",
		"--for istio --gateway a/b --namespace c":   "its namespace is a and not c",
	} {
		out := harness.Attache(t, dir, append([]string{"envoy", "tools.yaml"}, strings.Fields(flags)...)...)
		harness.ExpectContains(t, fmt.Sprint(out.Status, " ", out.Stderr), want)
		if out.Stdout != "" {
			t.Errorf("%s printed a configuration all the same", flags)
		}
	}
}
