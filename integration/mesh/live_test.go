//go:build mesh

package mesh

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/attache-mcp/attache/compose/grpc/grpctest"
	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/testtool"
)

// TestLive changes what is served in a mesh that is really running, though with no kubelet and no iptables.
func TestLive(t *testing.T) {
	harness.Binary(t) // before the control plane competes with the compiler
	c := startControlPlane(t)
	c.Kubectl(t, "create", "namespace", "backend")
	c.addOrders(t)
	c.addLab(t)
	// They mostly wait, so they run together whatever -parallel is.
	var scenarios sync.WaitGroup
	for name, scenario := range map[string]func(*testing.T){"helm": c.changeByHelm, "controller": c.changeByController, "gateway": c.shareGateway} {
		scenarios.Go(func() { t.Run(name, scenario) })
	}
	scenarios.Wait()
}

// addOrders adds a service that takes only mutual TLS, and answers with who called.
func (c *controlPlane) addOrders(t *testing.T) {
	service := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.TLS.PeerCertificates[0].URIs[0])
	}))
	service.TLS = c.mutualTLS(t, "orders")
	service.StartTLS()
	t.Cleanup(service.Close)
	c.addBackend(t, "orders", "http", orders, service.URL)
}

// addLab adds a gRPC service that takes only mutual TLS.
func (c *controlPlane) addLab(t *testing.T) {
	server := grpctest.Start(t, grpctest.Options{Reflection: "v1", Server: []grpc.ServerOption{grpc.Creds(credentials.NewTLS(c.mutualTLS(t, "lab")))}})
	c.addBackend(t, "lab", "grpc", lab, server.Host)
}

func (c *controlPlane) mutualTLS(t *testing.T, account string) *tls.Config {
	return &tls.Config{
		Certificates: []tls.Certificate{c.Authority.Issue(t, identity("backend", account)).TLS},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: c.Authority.Pool(), NextProtos: []string{},
	}
}

// addBackend puts the server at a loopback address into the mesh, as host.
func (c *controlPlane) addBackend(t *testing.T, name, protocol, host, address string) {
	c.Apply(t, fmt.Sprintf(`
apiVersion: v1
kind: Service
metadata: {name: %[1]s, namespace: backend}
spec: {selector: {app: %[1]s}, ports: [{name: %[2]s, port: %[3]s}]}
---
apiVersion: networking.istio.io/v1
kind: WorkloadEntry
metadata: {name: %[1]s, namespace: backend}
spec: {address: 127.0.0.1, serviceAccount: %[1]s, labels: {app: %[1]s, security.istio.io/tlsMode: istio}, ports: {%[2]s: %[4]s}}`,
		name, protocol, port(host), port(address)))
}

// agent is a client in the mesh.
func (c *controlPlane) agent(t *testing.T, listen string) harness.Client {
	return harness.Client{URL: "https://" + listen + "/mcp", Transport: &http.Transport{MaxIdleConnsPerHost: 8, TLSClientConfig: &tls.Config{
		Certificates: []tls.Certificate{c.Authority.Issue(t, identity("agents", "agent")).TLS}, NextProtos: []string{"istio-http/1.1"},
		InsecureSkipVerify: true, // a workload's certificate holds no host name
	}}}
}

// printForIstio returns a folder with the file, and with its resources in mesh.yaml.
func printForIstio(t *testing.T, file string, flags ...string) string {
	t.Helper()
	dir := harness.Files{harness.ToolFile: file}.Write(t)
	if out := harness.Attache(t, dir, append([]string{"envoy", harness.ToolFile, "--for", "istio", "-o", "mesh.yaml"}, flags...)...); out.Status != 0 {
		t.Fatal(out.Stderr)
	}
	return dir
}

func (c *controlPlane) changeByHelm(t *testing.T) {
	const token = "a-token-that-only-this-test-ever-uses"
	i, listen, processor, egress := newInstance(t, "shop"), testtool.FreeAddress(t), testtool.FreeAddress(t), testtool.FreeAddress(t)
	endpoint := fmt.Sprintf(`{public_url: "https://%s/mcp", state: {key: a-key-that-only-this-test-ever-uses}, toolsets: {desk: {only: [orders]}},
  auth: {tokens: [{token: %s, sub: ci}], sign_in: {issuer: %q, client_id: attache}}}`, listen, token, harness.NewIssuer(t).URL)
	mounts := fmt.Sprintf(`[{prefix: lab, egress: {hosts: [%[1]q], allow_private: true}, grpc: {url: "http://%[1]s", only: ["*/EchoNumber"]}},
  {prefix: held, egress: {hosts: [%[2]q], allow_private: true, requests: [GET /open]}, tools: [{name: get, http: {url: "http://%[2]s/${args.path}"}}]},
  {prefix: proxied, egress: {hosts: ["localhost:%[4]s"], proxy: %[3]q}, tools: [{name: get, http: {url: "http://localhost:%[4]s/"}}]}]`, lab, orders, i.outside.URL, port(i.outside.Host))
	apply := func(version int) harness.Files {
		dir := printForIstio(t, fmt.Sprintf("{name: shop, %s, mounts: %s, endpoint: %s}", i.keys(version), mounts, endpoint),
			"--name", "shop", "--namespace", "shop", "--port", port(listen), "--grpc", processor, "--egress", egress)
		c.helm(t, "upgrade", "--install", "shop", testtool.Path("deploy", "helm", "attache"), "-n", "shop", "--create-namespace", "--set", "mode=istio,port="+port(listen),
			"--set-file", "toolFile="+filepath.Join(dir, harness.ToolFile)+",mesh.resources="+filepath.Join(dir, "mesh.yaml"))
		return harness.Files{harness.ToolFile: gjson.Get(c.get(t, "shop", "configmap/shop"), `data.tools\.yaml`).String()}
	}
	files := apply(0)
	anyone := c.agent(t, listen)
	i.Client = anyone.As(token)
	i.serve(t, c.startPod(t, "sidecar", "shop", "shop", "127.0.0.2", listen), files, processor, egress)
	i.Call(t, "held_get", `{"path":"open"}`).ExpectText(t, i.pod.identity)
	i.Call(t, "held_get", `{"path":"closed"}`).ExpectFailure(t, "egress")
	i.Call(t, "proxied_get", "").ExpectFailure(t, "egress") // by the private-address rule
	echo := func() error { return i.call(t.Context(), i.Client, "lab_Lab_EchoNumber", `"0"`) }
	i.Await(t, "a gRPC call reaches the mesh", func() bool { return echo() == nil })

	desk := i.Client
	desk.URL += "/desk"
	i.alsoSteady = []func() error{
		echo,
		func() error { return i.call(t.Context(), desk, "orders", identity("shop", "shop")) },
		func() error {
			request := anyone.NewPost(t.Context(), "grant_type=none")
			request.URL.Path = "/attache/oauth/token"
			request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
			reply, err := anyone.Try(request)
			if err == nil && reply.Get("error") == "" {
				return fmt.Errorf("sign-in did not answer: %v", reply)
			}
			return err
		},
	}
	i.underLoad(t, "shop", func() { i.changeTwice(t, apply) })
	if generation := gjson.Get(c.get(t, "shop", "deployment/shop"), "metadata.generation").Int(); generation != 1 {
		t.Errorf("the changes would have replaced the pods: the Deployment is at generation %d", generation)
	}

	const unreachable = "envoy_cluster_attache_processor_upstream_cx_connect_fail"
	alerts, _ := os.ReadFile(testtool.Path("deploy", "monitoring", "alerts.yaml"))
	harness.ExpectContains(t, string(alerts), unreachable)
	i.Stop()
	i.Call(t, "orders", "")
	i.pod.Await(t, "the alert has its series", func() bool { return i.Stat(t, unreachable) > 0 })
}

// gatewayResources add attache to a Gateway's pods as the manual says.
const gatewayResources = `
apiVersion: v1
kind: ConfigMap
metadata: {name: public-pods, namespace: infra}
data:
  deployment: |
    spec:
      template:
        metadata:
          annotations:
            proxy.istio.io/config: '{"proxyStatsMatcher": {"inclusionPrefixes": ["attache", "cluster.attache_processor"]}}'
        spec:
          containers: [{name: attache-red, image: "attache:test"}, {name: attache-blue, image: "attache:test"}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: public, namespace: infra}
spec:
  gatewayClassName: istio
  infrastructure: {parametersRef: {group: "", kind: ConfigMap, name: public-pods}}
  listeners: [{name: http, protocol: HTTP, port: %s}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: tools, namespace: infra}
spec:
  parentRefs: [{name: public}]
  hostnames: [red.test, blue.test]
`

// withHost sends requests under another host name than their URL's.
type withHost string

func (host withHost) RoundTrip(request *http.Request) (*http.Response, error) {
	request.Host = string(host)
	return http.DefaultTransport.RoundTrip(request)
}

// shareGateway changes red, which lists a thousand hosts, while blue serves beside it.
func (c *controlPlane) shareGateway(t *testing.T) {
	listen := testtool.FreeAddress(t)
	c.Kubectl(t, "create", "namespace", "infra")
	c.Apply(t, fmt.Sprintf(gatewayResources, port(listen)))
	harness.ExpectContains(t, c.get(t, "infra", "deployment/public-istio"), "attache-red", "attache-blue")
	gateway := c.startPod(t, "router", "infra", "public-istio", "127.0.0.4", listen)

	unique := port(listen) // the sockets' names are shared by the whole machine
	start := func(name string, moreHosts ...string) (*instance, func(int) harness.Files) {
		i := newInstance(t, name)
		i.Client = harness.Client{URL: "http://" + listen + "/mcp", Transport: withHost(name + ".test")}
		apply := func(version int) harness.Files {
			file := fmt.Sprintf("{name: %s, %s}", name, i.keys(version, moreHosts...))
			dir := printForIstio(t, file, "--name", name+unique, "--gateway", "infra/public", "--host", name+".test")
			c.Kubectl(t, "apply", "-f", filepath.Join(dir, "mesh.yaml")) // on the client's side, which has the lower limit
			return harness.Files{harness.ToolFile: file}
		}
		i.serve(t, gateway, apply(0), "unix:@attache/"+name+unique+"/grpc", "unix:@attache/"+name+unique+"/egress")
		return i, apply
	}
	var many []string
	for n := range 1000 {
		many = append(many, fmt.Sprintf("inventory-service-%d.team-%d.svc.cluster.local:8080", n, n%50))
	}
	red, apply := start("red", many...)
	blue, _ := start("blue")

	var calls atomic.Int64
	red.alsoSteady = []func() error{func() error {
		calls.Add(1)
		return blue.call(t.Context(), blue.Client, "outside", "blue")
	}}
	red.underLoad(t, "red", func() { red.changeTwice(t, apply) })
	blue.ExpectStat(t, float64(calls.Load()), "envoy_attache_calls", "server=blue", "tool=outside")
	if red.Stat(t, "envoy_attache_egress", "server=red", "host="+orders, "verdict=allowed") == 0 {
		t.Errorf("a host that shares its route is not counted under its entry:\n%s", red.Scrape(t))
	}
}
