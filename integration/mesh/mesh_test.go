//go:build mesh

// Package mesh feeds what `attache envoy --for` prints to a live istiod, and to Istio's and Envoy
// Gateway's own generators, and runs the result on real Envoy with the real processor.
// Use make test-mesh.
package mesh

import (
	"bytes"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/tidwall/gjson"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/testtool"
)

const workloadID = "spiffe://cluster.local/ns/default/sa/shop"

// rig is a tool file with what it needs around it.
type rig struct {
	standalone
	dir, grpc, egress string
	issuer            *harness.Issuer
}

func port(address string) string { return address[strings.LastIndexByte(address, ':')+1:] }

// newRig serves the tool who, which tells the caller and what a backend outside the mesh said.
func newRig(t *testing.T, moreHosts, moreTools string) *rig {
	ca, backend := testtool.NewAuthority(t), harness.NewBackend(t, harness.JSON(`"outside"`))
	r := &rig{
		standalone: standalone{listen: testtool.FreeAddress(t), admin: testtool.FreeAddress(t), ca: ca, identity: ca.Issue(t, workloadID)},
		grpc:       testtool.FreeAddress(t), egress: testtool.FreeAddress(t), issuer: harness.NewIssuer(t),
	}
	r.dir = harness.Files{"keys.json": r.issuer.JWKS(), harness.ToolFile: fmt.Sprintf(`
name: shop
egress: {hosts: [%q, %s], allow_private: true}
endpoint: {auth: {jwt: {issuer: %q, audience: %q, jwks: keys.json}}}
tools:
  - {name: who, scope: write, http: {url: %q}, response: {template: "${principal.sub} ${principal.peer} ${steps.who.body}"}}
%s`, backend.Host, moreHosts, r.issuer.URL, harness.Audience, backend.URL, moreTools)}.Write(t)
	return r
}

func (r *rig) print(t *testing.T, flags ...string) string {
	t.Helper()
	out := harness.Attache(t, r.dir, append([]string{"envoy", harness.ToolFile, "--grpc", r.grpc, "--egress", r.egress, "--namespace", "default"}, flags...)...)
	if out.Status != 0 {
		t.Fatal(out.Stderr)
	}
	return out.Stdout
}

func (r *rig) serve(t *testing.T, flags ...string) {
	t.Helper()
	status := testtool.FreeAddress(t)
	serve := harness.Command{Dir: r.dir, Args: append([]string{"serve", harness.ToolFile, "--grpc", r.grpc, "--egress", r.egress, "--status", status}, flags...)}.Start(t)
	serve.AwaitListening(t, status)
	serve.Await(t, "it is ready", func() bool {
		code, _ := harness.Get(t, "http://"+status+"/readyz")
		return code == http.StatusOK
	})
}

// expectCalls calls with a good token, a bad one and none, and returns the client with the good one.
func (r *rig) expectCalls(t *testing.T, client harness.Client, peer string) harness.Client {
	t.Helper()
	known := client.As(r.issuer.Token(harness.Claims{"sub": "ana", "scope": "read write"}))
	for _, era := range harness.Eras {
		known.In(t, era).Call(t, "who", `{"padding":"`+strings.Repeat("x", 100_000)+`"}`).ExpectText(t, "ana "+peer+" outside")
	}
	forged := harness.NewIssuer(t).Token(harness.Claims{"sub": "ana", "scope": "write", "iss": r.issuer.URL})
	for _, stranger := range []harness.Client{client, client.As(forged)} {
		reply := stranger.Call(t, "who", "{}")
		if reply.Status != http.StatusUnauthorized || !strings.Contains(reply.Header.Get("WWW-Authenticate"), "resource_metadata") {
			t.Errorf("without a good token: %v, with headers %v", reply, reply.Header)
		}
	}
	(&harness.Gateway{Admin: "http://" + r.admin}).ExpectStat(t, 2, "envoy_attache_calls", "tool=who", "outcome=ok")
	return known
}

func generate(t *testing.T, program, input string, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	command := exec.Command(testtool.Path("bin", "mesh", program), args...)
	// Istio would otherwise ask the clouds' metadata servers where it is running.
	command.Env = append(os.Environ(), "CLOUD_PLATFORM=none")
	command.Stdin, command.Stderr = strings.NewReader(input), &stderr
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s, which make test-mesh builds: %v\n%s%s", program, err, output, &stderr)
	}
	return output
}

func decode(t *testing.T, data []byte) (generated xds) {
	t.Helper()
	if err := json.Unmarshal(data, &generated); err != nil {
		t.Fatal(err)
	}
	return generated
}

func TestIstio(t *testing.T) {
	t.Parallel()
	for _, workload := range []string{"sidecar", "gateway"} {
		t.Run(workload, func(t *testing.T) {
			t.Parallel()
			const orders = "orders.default.svc.cluster.local"
			r := newRig(t, orders, "  - {name: orders, http: {url: 'http://"+orders+"/'}}")
			// The service in the mesh takes only mutual TLS, and answers with who called.
			service := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				fmt.Fprint(w, r.TLS.PeerCertificates[0].URIs[0])
			}))
			service.TLS = &tls.Config{
				Certificates: []tls.Certificate{r.ca.Issue(t, "spiffe://cluster.local/ns/default/sa/orders").TLS},
				ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: r.ca.Pool(), NextProtos: []string{},
			}
			service.StartTLS()
			t.Cleanup(service.Close)
			app := harness.NewBackend(t, harness.JSON("app"))
			r.endpoints = map[string]string{orders: service.Listener.Addr().String(), "inbound|": app.Host, "shop.default": app.Host}

			cluster, err := os.ReadFile("testdata/istio.yaml")
			if err != nil {
				t.Fatal(err)
			}
			client, peer := harness.Client{URL: "http://" + r.listen + "/mcp"}, ""
			flags, proxy := []string{"--selector", "app=edge", "--host", "127.0.0.1"}, []string{"-type", "router", "-app", "edge", "-ip", "127.0.0.3"}
			r.ingress = "0.0.0.0_" + port(r.listen)
			if workload == "sidecar" {
				flags, proxy = []string{"--selector", "app=shop"}, []string{"-app", "shop", "-ip", "127.0.0.2"}
				r.ingress, peer = "virtualInbound", "spiffe://cluster.local/ns/default/sa/agent"
				client = harness.Client{URL: "https://" + r.listen + "/mcp", Transport: &http.Transport{TLSClientConfig: &tls.Config{
					Certificates: []tls.Certificate{r.ca.Issue(t, peer).TLS}, NextProtos: []string{"istio-http/1.1"},
					InsecureSkipVerify: true, // a workload's certificate holds no host name
				}}}
			}
			input := strings.ReplaceAll(string(cluster), "10000", port(r.listen)) + "---\n" +
				r.print(t, append(flags, "--for", "istio", "--workload", workload, "--port", port(r.listen))...)
			file := filepath.Join(t.TempDir(), "xds.json")
			generate(t, "istio", input, append(proxy, "-version", "1.31.0", "-o", file)...)
			generated, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}

			harness.StartEnvoy(t, harness.NewestEnvoy, r.bootstrap(t, decode(t, generated)), r.listen)
			r.serve(t)
			r.expectCalls(t, client, peer).Call(t, "orders", "{}").ExpectText(t, workloadID)
			other, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, strings.TrimSuffix(client.URL, "mcp"), nil)
			if reply := client.Do(t, other); string(reply.Body) != "app" {
				t.Errorf("another path got %v", reply)
			}
		})
	}
}

func TestEnvoyGateway(t *testing.T) {
	t.Parallel()
	r := newRig(t, "", "")
	processor := r.ca.Issue(t, "attache.default.svc")
	harness.Files{"ca.pem": r.ca.CertPEM, "cert.pem": processor.CertPEM, "key.pem": processor.KeyPEM}.WriteTo(t, r.dir)
	cluster, err := os.ReadFile("testdata/envoy-gateway.yaml")
	if err != nil {
		t.Fatal(err)
	}
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	fill := strings.NewReplacer("9903", port(r.grpc), "CA_PEM", fmt.Sprintf("%q", r.ca.CertPEM), "CERT_BASE64", encode(r.identity.CertPEM), "KEY_BASE64", encode(r.identity.KeyPEM))
	printed := r.print(t, "--for", "envoy-gateway", "--listener", "http", "--admin", testtool.FreeAddress(t))
	output := generate(t, "egctl", fill.Replace(string(cluster))+"---\n"+printed, "x", "translate", "--from", "gateway-api", "--to", "gateway-api,xds", "--type", "all", "-o", "json", "-f", "-")

	if bytes.Contains(output, []byte(`"status": "False"`)) {
		t.Errorf("Envoy Gateway did not accept every resource:\n%s", gjson.GetBytes(output, `@dig:conditions|@flatten|#(status=="False")#`))
	}
	var generated xds
	for field, into := range map[string]*[]object{
		"dynamicListeners.#.activeState.listener": &generated.Listeners,
		"dynamicActiveClusters.#.cluster":         &generated.Clusters,
		"dynamicRouteConfigs.#.routeConfig":       &generated.Routes,
	} {
		for _, section := range gjson.GetBytes(output, "xds.default/eg.configs").Array() {
			for _, resource := range section.Get(field).Array() {
				fields, _ := snakeCase(resource.Value()).(object)
				delete(fields, "@type")
				*into = append(*into, fields)
			}
		}
	}
	r.ingress, r.endpoints = "default/eg/http", map[string]string{"extproc": r.grpc}
	harness.StartEnvoy(t, harness.NewestEnvoy, r.bootstrap(t, generated), r.listen)

	_, indented, _ := strings.Cut(printed, "envoy.yaml: |")
	harness.StartEnvoy(t, harness.NewestEnvoy, strings.ReplaceAll(indented, "\n    ", "\n"), r.egress)
	r.serve(t, "--tls-cert", "cert.pem", "--tls-key", "key.pem", "--tls-client-ca", "ca.pem")
	r.expectCalls(t, harness.Client{URL: "http://" + r.listen + "/mcp"}, "")
}

var capital = regexp.MustCompile(`[A-Z]`)

// snakeCase respells egctl's field names as Istio's generator gives them.
func snakeCase(value any) any {
	switch value := value.(type) {
	case []any:
		for i := range value {
			value[i] = snakeCase(value[i])
		}
	case object:
		respelled := object{}
		for field, child := range value {
			if !strings.Contains(field, ".") { // such a key is a name, not a field
				field = strings.ToLower(capital.ReplaceAllString(field, "_$0"))
			}
			respelled[field] = snakeCase(child)
		}
		return respelled
	}
	return value
}
