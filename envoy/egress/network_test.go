package egress_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/outbound"
	"github.com/attache-mcp/attache/internal/testtool"
)

const anyHost = `egress: {hosts: ["*"], allow_private: true}`

// Each row is an OpenSSL server, which curl must reach too unless it is older than TLS 1.2.
func TestTLSMatchesCurl(t *testing.T) {
	eachEnvoy(t, func(t *testing.T, version string) {
		openssl, curl, dir := testtool.Install(t, "get-package", "openssl"), testtool.Install(t, "get-package", "curl"), t.TempDir()
		run := func(program, args string) ([]byte, error) {
			command := exec.CommandContext(t.Context(), program, strings.Fields(args)...)
			command.Dir = dir
			return command.CombinedOutput()
		}
		roots := ""
		for name, key := range map[string]string{
			"rsa": "rsa:2048", "ed25519": "ed25519", "p256": "ec -pkeyopt ec_paramgen_curve:P-256",
			"p384": "ec -pkeyopt ec_paramgen_curve:P-384", "p521": "ec -pkeyopt ec_paramgen_curve:P-521",
		} {
			certificate, err := run(openssl, fmt.Sprintf("req -x509 -nodes -subj /CN=%[1]s -addext subjectAltName=IP:127.0.0.1 -keyout %[1]s.key -out %[1]s.pem -newkey %s", name, key))
			if err == nil {
				certificate, err = run(openssl, "x509 -in "+name+".pem")
			}
			if err != nil {
				t.Fatalf("%v: %s", err, certificate)
			}
			roots += string(certificate)
		}
		r := newRig(t, version, `
name: default
egress: {hosts: ["*"], allow_private: true, tls: {ca: ca.pem}}
mounts:
  - {prefix: old, egress: {hosts: ["*"], allow_private: true, tls: {ca: ca.pem, min_version: 1.0}}}
  - {prefix: strict, egress: {hosts: ["*"], allow_private: true, tls: {ca: ca.pem, min_version: "1.3"}}}
`, "ca.pem", roots)

		for _, c := range []struct {
			key, flags string
			old        bool
		}{
			{key: "rsa", flags: "-tls1_3 -groups P-384"},
			{key: "rsa", flags: "-tls1_2 -groups P-521"},
			{key: "p384", flags: "-tls1_2"},
			{key: "p521", flags: "-tls1_2"},
			{key: "p521", flags: "-tls1_3"},
			{key: "ed25519", flags: "-tls1_3"},
			{key: "rsa", flags: "-tls1_2 -cipher ECDHE-RSA-AES128-SHA256"},
			{key: "rsa", flags: "-tls1_2 -cipher ECDHE-RSA-AES256-SHA"},
			{key: "p256", flags: "-tls1_2 -cipher ECDHE-ECDSA-AES128-SHA"},
			{key: "rsa", flags: "-tls1_2 -cipher AES256-GCM-SHA384"},
			{key: "rsa", flags: "-tls1_2 -cipher AES128-SHA"},
			{key: "rsa", flags: "-tls1_1 -cipher DEFAULT:@SECLEVEL=0", old: true},
			{key: "p256", flags: "-tls1 -cipher DEFAULT:@SECLEVEL=0", old: true},
		} {
			t.Run(c.key+" "+c.flags, func(t *testing.T) {
				address := testtool.FreeAddress(t)
				server := exec.Command(openssl, strings.Fields(fmt.Sprintf("s_server -www -accept %s -cert %[2]s.pem -key %[2]s.key %s", address, c.key, c.flags))...)
				server.Dir = dir
				harness.StartProcess(t, server).AwaitListening(t, address)
				target := "https://" + address

				expectGet(t, r.as("old"), target, "200 <HTML>")
				if c.old {
					expectGet(t, r.as("default"), target, "TLS with")
					return
				}
				expectGet(t, r.as("default"), target, "200 <HTML>")
				if !strings.Contains(c.flags, "tls1_3") {
					expectGet(t, r.as("strict"), target, "TLS with")
				}
				if output, err := run(curl, "-qsS --noproxy * --cacert "+c.key+".pem "+target); err != nil {
					t.Errorf("curl does not take this server: %s", output)
				}
			})
		}
	})
}

// serveRaw calls handle with each HTTP/1 request, and how many came before it on its connection.
// It writes what handle returns, and for nothing it closes the connection.
func serveRaw(t *testing.T, handle func(request *http.Request, earlier int) string) (url string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	serve := func(connection net.Conn) {
		defer connection.Close()
		for earlier, reader := 0, bufio.NewReader(connection); ; earlier++ {
			request, err := http.ReadRequest(reader)
			if err != nil {
				return
			}
			io.Copy(io.Discard, request.Body)
			reply := handle(request, earlier)
			if reply == "" {
				return
			}
			io.WriteString(connection, reply)
		}
	}
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			go serve(connection)
		}
	}()
	return "http://" + listener.Addr().String()
}

func TestKeptConnectionCloses(t *testing.T) {
	eachEnvoy(t, func(t *testing.T, version string) {
		transport := newRig(t, version, anyHost).as("test")
		for _, c := range []struct {
			method string
			ctx    context.Context
			want   string
			sends  int64
		}{
			{http.MethodGet, t.Context(), fine, 2},
			{http.MethodPost, outbound.AsRead(t.Context()), fine, 2},
			{http.MethodPost, t.Context(), "broke before it answered", 1},
			{http.MethodPut, t.Context(), "broke before it answered", 1},
			{http.MethodDelete, t.Context(), "broke before it answered", 1},
		} {
			var sends atomic.Int64
			target := serveRaw(t, func(_ *http.Request, earlier int) string {
				sends.Add(1)
				if earlier > 0 {
					return ""
				}
				return "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"
			})
			expectGet(t, transport, target, fine)
			sends.Store(0)
			harness.ExpectContains(t, outcome(transport, newRequest(c.ctx, c.method, target, "x")), c.want)
			if sends.Load() != c.sends {
				t.Errorf("%s was sent %d times, want %d", c.method, sends.Load(), c.sends)
			}
		}

		var sends atomic.Int64
		crashing := serveRaw(t, func(*http.Request, int) string { sends.Add(1); return "" })
		expectGet(t, transport, crashing, "broke before it answered")
		if sends.Load() != 1 {
			t.Errorf("a read that broke a new connection was sent %d times", sends.Load())
		}
	})
}

func TestUnusualReplies(t *testing.T) {
	eachEnvoy(t, func(t *testing.T, version string) {
		const end = "Content-Length: 2\r\n\r\n{}"
		replies := map[string]string{
			"/many":   "HTTP/1.1 200 OK\r\n" + strings.Repeat("Set-Cookie: a=b\r\n", 1500) + end,
			"/large":  "HTTP/1.1 200 OK\r\n" + strings.Repeat("Link: "+strings.Repeat("a", 50_000)+"\r\n", 4) + end,
			"/both":   "HTTP/1.1 200 OK\r\nContent-Length: 9\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n",
			"/hints":  "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK\r\n" + end,
			"/old":    "HTTP/1.0 200 OK\r\n" + end,
			"/lf":     "HTTP/1.1 200 OK\nContent-Length: 2\n\n{}",
			"/folded": "HTTP/1.1 200 OK\r\nWarning: a\r\n b\r\n" + end,
		}
		target := serveRaw(t, func(request *http.Request, _ int) string { return replies[request.URL.Path] })
		http2 := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header()["Set-Cookie"] = strings.Fields(strings.Repeat("a=b ", 1500))
			io.WriteString(w, r.Proto)
		}))
		ca := testtool.NewAuthority(t)
		http2.TLS, http2.EnableHTTP2 = &tls.Config{Certificates: []tls.Certificate{ca.Issue(t, "127.0.0.1").TLS}}, true
		http2.StartTLS()
		defer http2.Close()

		transport := newRig(t, version, `egress: {hosts: ["*"], allow_private: true, tls: {ca: ca.pem}}`, "ca.pem", ca.CertPEM).as("test")
		for path := range replies {
			expectGet(t, transport, target+path, fine)
		}
		expectGet(t, transport, http2.URL, "200 HTTP/2.0")
	})
}

// Envoy's default would look the name up once in a minute.
func TestFailedLookupIsRepeated(t *testing.T) {
	eachEnvoy(t, func(t *testing.T, version string) {
		port := portOf(harness.NewBackend(t, harness.JSON("{}")).Host)
		var lookups sync.Map
		// The first three lookups of a name fail, which at that rate would outlast Eventually.
		resolver := serveDNS(t, func(name string) ([]netip.Addr, bool) {
			count, _ := lookups.LoadOrStore(name, new(atomic.Int64))
			if count.(*atomic.Int64).Add(1) > 3 { //nolint:forcetypeassert // stored just above
				return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, true
			}
			return nil, !strings.HasPrefix(name, "servfail")
		})
		transport := newStaticRig(t, version, resolver, `egress: {hosts: ["missing.test:`+port+`", "servfail.test:`+port+`"], allow_private: true}`).as("test")
		expectGet(t, transport, "http://missing.test:"+port, "could not resolve")
		for _, host := range []string{"servfail.test", "missing.test"} {
			testtool.Eventually(t, host+" resolves", func() bool {
				return outcome(transport, newRequest(t.Context(), http.MethodGet, "http://"+host+":"+port, "")) == fine
			})
		}
	})
}
