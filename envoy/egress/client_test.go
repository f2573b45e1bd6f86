package egress_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/envoy/egress"
	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/config/configtest"
	"github.com/attache-mcp/attache/internal/testtool"
)

const (
	fine    = "200 {}"
	denied  = "not in this server's egress.hosts"
	private = "it has a private address"
)

func TestAllowlist(t *testing.T) {
	eachEnvoy(t, func(t *testing.T, version string) {
		listed, unlisted := harness.NewBackend(t, harness.JSON("{}")), harness.NewBackend(t, harness.JSON("{}"))
		port, otherPort := portOf(listed.Host), portOf(unlisted.Host)
		long := strings.Repeat(strings.Repeat("a", 50)+".", 4) + "localhost:" + port
		r := newRig(t, version, fmt.Sprintf(`
name: shop
egress: {hosts: [%q, "*.cdn.localhost:%s", %q], allow_private: true}
mounts:
  - {prefix: ports, egress: {hosts: ["api.localhost:*"], allow_private: true}}
  - {prefix: any, egress: {hosts: ["*"], allow_private: true}}
  - {prefix: none, tools: [{name: hello, static: hi}]}
endpoint: {stats: {tags: {team: "50%% pay"}}}
`, listed.Host, port, long))

		for _, c := range []struct{ server, host, want string }{
			{"shop", listed.Host, fine},
			{"shop", long, fine},
			{"shop", "A.b.CDN.localhost:" + port, fine},
			{"shop", unlisted.Host, denied},
			{"shop", "cdn.localhost:" + port, denied},
			{"shop", "acdn.localhost:" + port, denied},
			{"shop", "a.cdn.localhost:" + otherPort, denied},
			{"shop", "api.localhost:" + otherPort, denied},
			{"ports", "api.localhost:" + port, fine},
			{"ports", unlisted.Host, denied},
			{"any", listed.Host, fine},
			{"none", unlisted.Host, denied},
		} {
			expectGet(t, r.as(c.server), "http://"+c.host+"/", c.want)
		}
		borrowed := newRequest(t.Context(), http.MethodGet, unlisted.URL, "")
		borrowed.Header["x-attache-server"] = []string{envoy.ServerID(r.tree.Root.Mounts[1].Server)}
		harness.ExpectContains(t, outcome(r.as("shop"), borrowed), denied)
		if unlisted.Connections() != 0 {
			t.Errorf("a refused host received %d connections", unlisted.Connections())
		}

		if err := r.client.Holds(t.Context(), r.tree); err != nil {
			t.Error(err)
		}
		r.expectStat(t, 1, "envoy_attache_egress", "server=shop", "host="+listed.Host, "verdict=allowed", "team=50% pay")
		r.expectStat(t, 6, "envoy_attache_egress", "server=shop", "host=unlisted", "verdict=denied")
		r.expectStat(t, 13, "envoy_attache_egress")
		r.expectStat(t, 13, "envoy_attache_egress_ms_count")
	})
}

func TestGuard(t *testing.T) {
	t.Parallel()
	backend := harness.NewBackend(t, harness.JSON("{}"))
	port := portOf(backend.Host)
	r := newRig(t, harness.NewestEnvoy, fmt.Sprintf(`
name: guarded
egress: {hosts: ["*"], connect_to: {"moved.localhost:%s": %q}}
mounts: [{prefix: open, egress: {hosts: ["*"], allow_private: true}}]
`, port, backend.Host))

	hosts := []string{"127.0.0.1", "localhost", "a.localhost", "[::1]", "[::ffff:127.0.0.1]", "moved.localhost"}
	for _, host := range hosts {
		expectGet(t, r.as("guarded"), "http://"+host+":"+port, private)
		expectGet(t, r.as("guarded"), "https://"+host+":"+port, private)
	}
	if backend.Connections() != 0 {
		t.Errorf("a private address received %d connections", backend.Connections())
	}
	// What one server may resolve must not open the way for another.
	expectGet(t, r.as("open"), "http://localhost:"+port, fine)
	expectGet(t, r.as("guarded"), "http://localhost:"+port, private)

	refusals := float64(2*len(hosts) + 1)
	r.expectStat(t, refusals, "envoy_attache_egress", "server=guarded", "host=*", "verdict=denied")
	r.expectStat(t, refusals+1, "envoy_attache_egress")

	page := httptest.NewRecorder()
	r.client.Inventory().ServeHTTP(page, nil)
	harness.ExpectContains(t, page.Body.String(),
		`{"schema_version":1,"summary":{"total":13,"denied":12,"ungated":0},`,
		`{"purpose":"local_tool","host":"localhost","port":`+port+`,"scheme":"http","status":"denied","last_reason":"private_address","origin":"guarded",`,
		`"allowed_count":0,"denied_count":2}`, `"status":"allowed","origin":"open"`)
}

func TestTLS(t *testing.T) {
	eachEnvoy(t, func(t *testing.T, version string) {
		ca := testtool.NewAuthority(t)
		server, client := []tls.Certificate{ca.Issue(t, "api.localhost", "moved.localhost", "127.0.0.1").TLS}, ca.Issue(t, "attache")
		port := newTLSBackend(t, &tls.Config{Certificates: server, MinVersion: tls.VersionTLS13})
		mutualPort := newTLSBackend(t, &tls.Config{Certificates: server, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: ca.Pool()})
		plain := harness.NewBackend(t, harness.JSON("{}"))
		r := newRig(t, version, fmt.Sprintf(`
name: trusting
egress:
  hosts: ["*"]
  allow_private: true
  tls: {ca: ca.pem}
  connect_to: {"moved.localhost:%[1]s": "127.0.0.1:%[2]s", "misnamed.localhost:%[1]s": "api.localhost:%[2]s"}
mounts:
  - {prefix: system, egress: {hosts: ["*"], allow_private: true}}
  - {prefix: mutual, egress: {hosts: ["*"], allow_private: true, tls: {ca: ca.pem, cert: cert.pem, key: key.pem}}}
`, portOf(plain.Host), port), "ca.pem", ca.CertPEM, "cert.pem", client.CertPEM, "key.pem", client.KeyPEM)

		moved := "moved.localhost:" + portOf(plain.Host)
		expectGet(t, r.as("trusting"), "https://api.localhost:"+port, "200 HTTP/2.0", "sni=api.localhost")
		expectGet(t, r.as("trusting"), "https://127.0.0.1:"+port, "200 HTTP/2.0")
		expectGet(t, r.as("trusting"), "https://"+moved, "200 HTTP/2.0 host="+moved+" sni=moved.localhost")
		expectGet(t, r.as("trusting"), "https://misnamed.localhost:"+portOf(plain.Host), "TLS with", "certificate verify failed")
		expectGet(t, r.as("trusting"), "https://other.localhost:"+port, "TLS with", "certificate verify failed")
		expectGet(t, r.as("system"), "https://api.localhost:"+port, "TLS with", "certificate verify failed")
		expectGet(t, r.as("mutual"), "https://api.localhost:"+mutualPort, "200 HTTP/2.0")
		if got := outcome(r.as("trusting"), newRequest(t.Context(), http.MethodGet, "https://api.localhost:"+mutualPort, "")); strings.HasPrefix(got, "200") {
			t.Errorf("one server borrowed another's client certificate: %s", got)
		}
		expectGet(t, r.as("trusting"), "https://"+plain.Host, "TLS with")
		if got := plain.Received(); len(got) != 0 {
			t.Errorf("an https URL was reached in plaintext: %v", got)
		}
	})
}

func TestFaultsAndFidelity(t *testing.T) {
	eachEnvoy(t, func(t *testing.T, version string) {
		arrived, cancelled := make(chan struct{}), make(chan struct{})
		backend := harness.NewBackend(t, func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/break":
				panic(http.ErrAbortHandler)
			case "/hang":
				close(arrived)
				<-r.Context().Done()
				close(cancelled)
			case "/forge":
				w.Header().Set(envoy.LocalHeader, "direct_response")
				http.Error(w, "mine", http.StatusForbidden)
			}
		})
		r := newRig(t, version, `egress: {hosts: ["*"], allow_private: true}`)
		transport := r.as("test")

		expectGet(t, transport, "http://"+testtool.FreeAddress(t), "could not connect to 127.0.0.1:", ": connection refused")
		// The resolver refuses so long a label without asking any server.
		expectGet(t, transport, "http://"+strings.Repeat("a", 70)+".test", "could not resolve")
		expectGet(t, transport, backend.URL+"/forge", "403 mine")

		write := newRequest(t.Context(), http.MethodPost, backend.URL+"/break", "once")
		write.Header.Set("X-Envoy-Retry-On", "reset")
		harness.ExpectContains(t, outcome(transport, write), "broke before it answered")
		if got := len(backend.Received()); got != 2 {
			t.Errorf("the backend has had %d requests, want 2", got)
		}

		ctx, cancel := context.WithCancelCause(t.Context())
		go func() {
			<-arrived
			cancel(errors.New("the caller left"))
		}()
		harness.ExpectContains(t, outcome(transport, newRequest(ctx, http.MethodGet, backend.URL+"/hang", "")), "the caller left")
		<-cancelled

		const parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
		request := newRequest(t.Context(), http.MethodPut, backend.URL+"/a%2Fb//c?q=%20", "body")
		request.Header.Set("Traceparent", parent)
		request.Header.Set("X-Request-Id", "mine")
		harness.ExpectContains(t, outcome(transport, request), "200")
		want := harness.Received{Method: "PUT", URI: "/a%2Fb//c?q=%20", Host: backend.Host, Body: "body", Header: http.Header{
			"Content-Length": {"4"}, "Traceparent": {parent}, "User-Agent": {"attache"}, "X-Request-Id": {"mine"},
		}}
		if got := backend.Received()[3]; fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("the backend got\n%v, want\n%v", got, want)
		}

		r.envoy.Stop()
		testtool.Eventually(t, "the client sees that Envoy is gone", func() bool {
			return strings.Contains(outcome(transport, newRequest(t.Context(), http.MethodGet, backend.URL, "")), "did not reach Envoy")
		})
	})
}

// More requests are open at once than Envoy's default breakers, or one connection, would take.
func TestManyAtOnce(t *testing.T) {
	t.Parallel()
	const count = 1500
	var waiting atomic.Int64
	all := make(chan struct{})
	backend := harness.NewBackend(t, func(_ http.ResponseWriter, r *http.Request) {
		if waiting.Add(1) == count {
			close(all)
		}
		select {
		case <-all:
		case <-r.Context().Done():
		}
	})
	transport := newRig(t, harness.NewestEnvoy, anyHost).as("test")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var requests sync.WaitGroup
	for range count {
		requests.Go(func() {
			if got := outcome(transport, newRequest(ctx, http.MethodPost, backend.URL, "x")); got != "200 " && ctx.Err() == nil {
				t.Error(got)
				cancel()
			}
		})
	}
	requests.Wait()
	if waiting.Load() != count {
		t.Errorf("%d requests arrived, want %d", waiting.Load(), count)
	}
}

func TestReload(t *testing.T) {
	eachEnvoy(t, func(t *testing.T, version string) {
		finish := make(chan struct{})
		first := harness.NewBackend(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/stream" {
				_ = http.NewResponseController(w).Flush()
				select {
				case <-finish:
				case <-r.Context().Done():
				}
			}
			fmt.Fprint(w, "{}")
		})
		second := harness.NewBackend(t, harness.JSON("{}"))
		r := newRig(t, version, "egress: {hosts: '"+first.Host+"', allow_private: true}")
		// The tag changes the listener itself, and the wildcard its clusters.
		next := configtest.Load(t, "egress: {hosts: [\"*.localhost:*\"], allow_private: true}\nendpoint: {stats: {tags: {team: a}}}")
		before, after, secondURL := r.as("test"), r.client.Transport(next.Root), "http://a.localhost:"+portOf(second.Host)

		stream, err := before.RoundTrip(newRequest(t.Context(), http.MethodGet, first.URL+"/stream", ""))
		if err != nil {
			t.Fatal(err)
		}
		defer stream.Body.Close()
		if err := r.client.Holds(t.Context(), next); !errors.Is(err, egress.ErrRulesMissing) {
			t.Errorf("Holds = %v before the rules were applied", err)
		}
		expectGet(t, after, secondURL, "does not hold")

		var load sync.WaitGroup
		var stop atomic.Bool
		for range 4 {
			load.Go(func() {
				for !stop.Load() {
					harness.ExpectContains(t, outcome(before, newRequest(t.Context(), http.MethodPost, first.URL, "x")), fine)
				}
			})
		}
		err = errors.Join(r.envoy.Apply(t.Context(), next, r.tree), r.client.Holds(t.Context(), next), r.client.Holds(t.Context(), r.tree))
		if second.Connections() != 0 {
			t.Error("Holds touched an upstream")
		}
		expectGet(t, after, secondURL, fine)
		stop.Store(true)
		load.Wait()

		if err := errors.Join(err, r.envoy.Apply(t.Context(), next)); err != nil {
			t.Fatal(err)
		}
		expectGet(t, before, first.URL, "does not hold")
		close(finish)
		if body, err := io.ReadAll(stream.Body); string(body) != "{}" || err != nil {
			t.Errorf("the stream ended with %q, %v", body, err)
		}
	})
}
