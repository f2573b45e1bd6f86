package egress_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/config/configtest"
	"github.com/attache-mcp/attache/internal/testtool"
)

func TestForwardProxy(t *testing.T) {
	t.Parallel()
	ca := testtool.NewAuthority(t)
	settings := &tls.Config{Certificates: []tls.Certificate{ca.Issue(t, "localhost", "moved.localhost", "127.0.0.1").TLS}}
	first, second := newTLSBackend(t, settings), newTLSBackend(t, settings)
	plain, unlisted := harness.NewBackend(t, harness.JSON("{}")), harness.NewBackend(t, harness.JSON("{}"))
	proxy, open := harness.StartTinyproxy(t, "BasicAuth ada s3cret-word"), harness.StartTinyproxy(t)
	r := newRig(t, harness.NewestEnvoy, fmt.Sprintf(`
name: shop
egress:
  hosts: ["localhost:*", %[1]q, moved.localhost]
  allow_private: true
  tls: {ca: ca.pem}
  proxy: http://ada:s3cret%%2Dword@%[2]s
  connect_to: {"moved.localhost:443": "127.0.0.1:%[4]s", "moved.localhost:80": %[1]q}
mounts:
  - {prefix: wrong, egress: {hosts: ["*"], allow_private: true, tls: {ca: ca.pem}, proxy: "http://ada:guess@%[2]s"}}
  - {prefix: open, egress: {hosts: ["*"], allow_private: true, tls: {ca: ca.pem}, proxy: "%[3]s"}}
  - {prefix: narrow, egress: {hosts: ["*"], requests: GET /a, allow_private: true, tls: {ca: ca.pem}, proxy: "%[3]s"}}
  - {prefix: untrusting, egress: {hosts: ["*"], allow_private: true, proxy: "%[3]s"}}
  - {prefix: down, egress: {hosts: ["*"], allow_private: true, proxy: "%[5]s"}}
  - {prefix: guarded, egress: {hosts: ["*", "localhost:%[4]s"], proxy: "%[3]s"}}
`, plain.Host, proxy.Address, open.Address, first, testtool.FreeAddress(t)), "ca.pem", ca.CertPEM)

	for range 2 { // the second time, there are tunnels to mix up
		for _, c := range []struct{ server, target, want string }{
			{"shop", "https://localhost:" + first, "200 HTTP/2.0 host=localhost:" + first + " sni=localhost port=" + first},
			{"shop", "https://localhost:" + second, "port=" + second},
			{"shop", "https://moved.localhost", "200 HTTP/2.0 host=moved.localhost sni=moved.localhost"},
			{"shop", "http://moved.localhost", fine},
			{"shop", plain.URL + "/a%2Fb?c", fine},
			{"shop", unlisted.URL, denied},
			{"wrong", "https://localhost:" + first, "could not connect to localhost:" + first + ": egress.proxy gave no tunnel"},
			{"wrong", plain.URL, "401"},
			{"open", "https://127.0.0.1:" + first, "200 HTTP/2.0"},
			{"open", plain.URL, fine},
			{"untrusting", "https://localhost:" + first, "certificate verify failed"},
			{"down", "https://localhost:" + first, "egress.proxy"},
			{"down", plain.URL, "egress.proxy"},
			{"guarded", "https://localhost:" + first, private},
			{"guarded", unlisted.URL, private},
			{"guarded", "http://[::ffff:127.0.0.1]:" + portOf(unlisted.Host), private},
		} {
			expectGet(t, r.as(c.server), c.target, c.want)
		}
	}
	for range 3 {
		expectGet(t, r.as("shop"), "https://localhost:"+second, "port="+second)
	}
	proxy.AwaitLog(t, "GET "+plain.URL+"/a%2Fb?c HTTP/1.1")
	// With credentials, Envoy keeps up to two pools for one target.
	if got := strings.Count(proxy.Logs(), "CONNECT localhost:"+second+" "); got > 2 {
		t.Errorf("five requests took %d tunnels", got)
	}
	if unlisted.Connections() != 0 || strings.Contains(proxy.Logs()+open.Logs(), ":"+portOf(unlisted.Host)) {
		t.Error("a refused host was asked for")
	}
	for _, request := range plain.Received() {
		if headers := strings.ToLower(fmt.Sprint(request.Header)); strings.Contains(headers, "authorization") || strings.Contains(headers, "x-attache") {
			t.Errorf("the upstream got %s", headers)
		}
	}
	r.expectStat(t, 13, "envoy_attache_egress", "server=shop", "verdict=allowed")
	r.expectStat(t, 6, "envoy_attache_egress", "server=guarded", "verdict=denied")

	expectGet(t, r.as("narrow"), "https://localhost:"+first+"/a", "200 HTTP/2.0")
	expectGet(t, r.as("narrow"), "https://localhost:"+first+"/b", unlistedRequest)
	expectGet(t, r.as("narrow"), plain.URL+"/b", unlistedRequest)

	// A reload can take a proxy away, and bring it back.
	direct := configtest.Load(t, anyHost)
	if err := r.envoy.Apply(t.Context(), direct); err != nil {
		t.Fatal(err)
	}
	expectGet(t, r.client.Transport(direct.Root), plain.URL, fine)
	if err := r.envoy.Apply(t.Context(), r.tree); err != nil {
		t.Fatal(err)
	}
	expectGet(t, r.as("shop"), "https://localhost:"+first, "200 HTTP/2.0")
}

// Here 127.0.0.1 stands for a public address, and 127.0.0.2 for a private one.
func TestForwardProxyUnderTheGuard(t *testing.T) {
	t.Parallel()
	public, internal := netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("127.0.0.2")
	resolver := serveDNS(t, func(name string) ([]netip.Addr, bool) {
		return map[string][]netip.Addr{"named.test": {public}, "public.any.test": {public}, "inside.any.test": {internal}}[name], true
	})
	// This proxy notes what it is asked for and refuses it, so that no name is looked up elsewhere.
	proxy := harness.NewBackend(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	port := portOf(proxy.Host)
	r := newStaticRig(t, harness.NewestEnvoy, resolver, fmt.Sprintf(`
name: guarded
egress: {hosts: [named.test, "*.any.test:*"], proxy: %[1]q}
mounts: [{prefix: open, egress: {hosts: ["*.any.test"], allow_private: true, proxy: %[1]q}}]
`, proxy.URL))

	for _, c := range []struct{ server, target, asked, want string }{
		{"guarded", "https://named.test", "CONNECT named.test:443", "gave no tunnel"},
		{"guarded", "http://named.test/a", "GET http://named.test/a", "403"},
		{"guarded", "https://public.any.test:" + port, "CONNECT public.any.test:" + port, "gave no tunnel"},
		{"guarded", "https://inside.any.test:" + port, "", private},
		{"guarded", "https://unknown.any.test:" + port, "", "allow_private: true leaves the lookup to egress.proxy"},
		{"open", "https://unknown.any.test", "CONNECT unknown.any.test:443", "gave no tunnel"},
	} {
		before, asked := len(proxy.Received()), ""
		expectGet(t, r.as(c.server), c.target, c.want)
		for _, request := range proxy.Received()[before:] {
			asked += request.Method + " " + request.URI + strings.Join(request.Header["Proxy-Authorization"], "")
		}
		if asked != c.asked {
			t.Errorf("for %s the proxy was asked %q, want %q", c.target, asked, c.asked)
		}
	}
}
