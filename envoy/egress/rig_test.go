package egress_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/envoy/egress"
	"github.com/attache-mcp/attache/envoy/launch"
	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/config/configtest"
	"github.com/attache-mcp/attache/internal/testtool"
)

// rig is a real Envoy with a tool file's egress rules, and a client of it.
type rig struct {
	envoy  *launch.Envoy
	client *egress.Client
	tree   *config.Tree
}

func eachEnvoy(t *testing.T, test func(t *testing.T, version string)) {
	t.Parallel()
	for _, version := range harness.Envoys {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			test(t, version)
		})
	}
}

func newRig(t *testing.T, version, toolFile string, beside ...string) *rig {
	t.Helper()
	binary, err := launch.Find(harness.Envoy(t, version))
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{tree: configtest.Load(t, toolFile, beside...)}
	options := launch.Options{Binary: binary, Workers: 2, Log: zaptest.NewLogger(t, zaptest.Level(zap.InfoLevel))}
	options.Admin = envoy.Address(testtool.FreeAddress(t))
	if r.envoy, err = launch.Start(t.Context(), options, r.tree); err != nil {
		t.Fatal(err)
	}
	r.client = egress.New(r.envoy.Egress())
	t.Cleanup(r.envoy.Stop)
	t.Cleanup(r.client.Close)
	return r
}

func (r *rig) as(name string) (transport http.RoundTripper) {
	r.tree.Root.Walk(func(server *config.Server) {
		if server.Name.Value == name {
			transport = r.client.Transport(server)
		}
	})
	return transport
}

func (r *rig) expectStat(t *testing.T, want float64, metric string, labels ...string) {
	t.Helper()
	(&harness.Gateway{Admin: "http://" + string(r.envoy.Admin())}).ExpectStat(t, want, metric, labels...)
}

func newRequest(ctx context.Context, method, target, body string) *http.Request {
	request, err := http.NewRequestWithContext(ctx, method, target, strings.NewReader(body))
	if err != nil {
		panic(err)
	}
	return request
}

// outcome is a response's status and body, or the error.
func outcome(transport http.RoundTripper, request *http.Request) string {
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%d %s", response.StatusCode, body)
}

func expectGet(t *testing.T, transport http.RoundTripper, target string, parts ...string) {
	t.Helper()
	got := outcome(transport, newRequest(t.Context(), http.MethodGet, target, ""))
	harness.ExpectContains(t, target+": "+got, parts...)
}

func portOf(address string) string { return address[strings.LastIndexByte(address, ':')+1:] }

// newTLSBackend answers with the protocol, the Host the server name and the port that it was reached by.
func newTLSBackend(t *testing.T, settings *tls.Config) (port string) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%s host=%s sni=%s port=%s", r.Proto, r.Host, r.TLS.ServerName, portOf(fmt.Sprint(r.Context().Value(http.LocalAddrContextKey))))
	}))
	server.TLS, server.EnableHTTP2 = settings, true
	server.Config.ErrorLog = zap.NewStdLog(zap.NewNop())
	server.StartTLS()
	t.Cleanup(server.Close)
	return portOf(server.URL)
}
