package egress_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/envoy/egress"
	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/config/configtest"
	"github.com/attache-mcp/attache/internal/testtool"
)

// startPrinted runs an Envoy on the printed configuration, with the egress routes in the listener, after edit has changed either.
func startPrinted(t *testing.T, version string, options envoy.Options, toolFile string, edit func(*bootstrapv3.Bootstrap, *routev3.RouteConfiguration)) *harness.Process {
	t.Helper()
	options.Version, _ = envoy.ParseVersion(version)
	c, err := envoy.New(options, configtest.Load(t, toolFile))
	if err != nil {
		t.Fatal(err)
	}
	bootstrap, routes := c.Bootstrap(), c.EgressRoutes()
	if edit != nil {
		edit(bootstrap, routes)
	}
	manager, packed := &hcmv3.HttpConnectionManager{}, bootstrap.StaticResources.Listeners[0].FilterChains[0].Filters[0].GetTypedConfig()
	err = packed.UnmarshalTo(manager)
	manager.RouteSpecifier = &hcmv3.HttpConnectionManager_RouteConfig{RouteConfig: routes}
	if err := errors.Join(err, packed.MarshalFrom(manager)); err != nil {
		t.Fatal(err)
	}
	return harness.StartEnvoy(t, version, protojson.Format(bootstrap), string(options.Egress))
}

func newClient(t *testing.T) (envoy.Options, *egress.Client) {
	options := envoy.Options{Egress: envoy.Address(testtool.FreeAddress(t)), Admin: envoy.Address(testtool.FreeAddress(t))}
	client := egress.New(options.Egress)
	t.Cleanup(client.Close)
	return options, client
}

func TestAnOlderFileIsServedUnderNewerRules(t *testing.T) {
	t.Parallel()
	kept, removed, proxy := harness.NewBackend(t, harness.JSON("{}")), harness.NewBackend(t, harness.JSON("{}")), harness.NewBackend(t, harness.JSON("{}"))
	names := strings.NewReplacer("KEPT", kept.Host, "REMOVED", removed.Host, "PROXY", proxy.Host, "OPEN", "allow_private: true")
	options, client := newClient(t)
	options.Keep = []*config.Tree{configtest.Load(t, names.Replace("name: held\negress: {hosts: ['REMOVED'], OPEN}"))}
	startPrinted(t, harness.NewestEnvoy, options, names.Replace(`
name: shop
egress: {hosts: ['KEPT', added.test], OPEN}
mounts:
  - {name: held, egress: {hosts: ['KEPT'], OPEN}}
  - {name: narrowed, egress: {hosts: ['KEPT'], OPEN, requests: [GET /]}}
  - {name: proxied, egress: {hosts: ['KEPT'], OPEN, proxy: 'http://PROXY'}}
`), nil)
	for _, c := range []struct{ older, target, want string }{
		{"{name: shop, egress: {hosts: ['KEPT', 'REMOVED'], OPEN}}", kept.URL, fine},
		{"{name: shop, egress: {hosts: ['KEPT', 'REMOVED'], OPEN}}", removed.URL, "egress"},
		{"{name: shop}", kept.URL, "egress"},
		{"{name: held, egress: {hosts: ['REMOVED'], OPEN}}", removed.URL, fine},
		{"{name: held, egress: {hosts: ['REMOVED', 'KEPT'], OPEN}}", removed.URL, "egress"},
		{"{name: narrowed, egress: {hosts: ['KEPT'], OPEN}}", kept.URL + "/", fine},
		{"{name: narrowed, egress: {hosts: ['KEPT'], OPEN}}", kept.URL + "/other", "egress"},
		{"{name: proxied, egress: {hosts: ['KEPT', a.test], OPEN, proxy: 'http://a:b@PROXY'}}", kept.URL, fine},
		{"{name: proxied, egress: {hosts: ['KEPT'], OPEN, proxy: 'http://a:b@REMOVED'}}", kept.URL, "does not hold"},
		{"{name: gone, egress: {hosts: ['KEPT'], OPEN}}", kept.URL, "does not hold"},
	} {
		t.Run(c.older, func(t *testing.T) {
			expectGet(t, client.Transport(configtest.Load(t, names.Replace(c.older)).Root), c.target, c.want)
		})
	}
}

func TestTheFirstReleasesRulesCanComeAndGo(t *testing.T) {
	t.Parallel()
	backend := harness.NewBackend(t, harness.JSON("{}"))
	file := func(more string) string {
		return "egress: {hosts: ['" + backend.Host + "'" + more + "], allow_private: true}"
	}
	withoutNames := func(_ *bootstrapv3.Bootstrap, routes *routev3.RouteConfiguration) {
		routes.VirtualHosts[0].Domains = routes.VirtualHosts[0].Domains[:1]
	}
	options, client := newClient(t)
	transport := client.Transport(configtest.Load(t, file("")).Root)
	for _, start := range []func() *harness.Process{
		func() *harness.Process {
			return startPrinted(t, harness.NewestEnvoy, options, file(", added.test"), nil)
		},
		func() *harness.Process { return startPrinted(t, harness.NewestEnvoy, options, file(""), withoutNames) },
	} {
		running := start()
		for range 3 {
			harness.ExpectContains(t, outcome(transport, newRequest(t.Context(), http.MethodPost, backend.URL, "order")), fine)
		}
		// Only the first request has to find out which ids this Envoy knows.
		stats := &harness.Gateway{Admin: "http://" + string(options.Admin)}
		stats.ExpectStat(t, 3, "envoy_attache_egress", "verdict=allowed")
		stats.ExpectStat(t, 1, "envoy_attache_egress", "verdict=denied")
		client.Close()
		running.Stop()
	}
	if got := backend.Received(); len(got) != 6 || got[0].Body != "order" || got[3].Body != "order" {
		t.Errorf("the backend got %v", got)
	}
}

func TestHostsThatShareRoutes(t *testing.T) {
	eachEnvoy(t, func(t *testing.T, version string) {
		backend := harness.NewBackend(t, harness.JSON("{}"))
		direct := "a.localhost:" + portOf(backend.Host)
		hosts := []string{direct, "b.localhost:1", "Spelled.mesh:81"}
		for n := range 30 {
			hosts = append(hosts, fmt.Sprintf("s%d.mesh", n), fmt.Sprintf("p%d.mesh:%d", n, 80+n))
		}
		file := `egress: {hosts: ["` + strings.Join(hosts, `", "`) + `"], allow_private: true, requests: [GET /]}`
		options, client := newClient(t)
		options.Instance, options.AccessLog, options.InMesh = "shop", "-", func(host string) bool { return strings.HasSuffix(host, ".mesh") }
		running := startPrinted(t, version, options, file, func(bootstrap *bootstrapv3.Bootstrap, routes *routev3.RouteConfiguration) {
			if count := len(routes.VirtualHosts[0].Routes); count > 30 {
				t.Errorf("the hosts have %d routes", count)
			}
			for _, name := range []string{"outbound|80||s7.mesh", "outbound|443||s7.mesh", "outbound|80||p0.mesh", "outbound|83||p3.mesh", "outbound|81||spelled.mesh"} {
				cluster := &clusterv3.Cluster{}
				text := `{"name": %q, "load_assignment": {"cluster_name": "a", "endpoints": [{"lb_endpoints": [{"endpoint": {"address": {"socket_address": {"address": "127.0.0.1", "port_value": %s}}}}]}]}}`
				if err := protojson.Unmarshal(fmt.Appendf(nil, text, name, portOf(backend.Host)), cluster); err != nil {
					t.Fatal(err)
				}
				bootstrap.StaticResources.Clusters = append(bootstrap.StaticResources.Clusters, cluster)
			}
		})
		transport, stats := client.Transport(configtest.Load(t, file).Root), &harness.Gateway{Admin: "http://" + string(options.Admin)}
		for entry, authorities := range map[string][]string{
			"s7.mesh": {"s7.mesh", "S7.Mesh:80", "s7.mesh:443"}, "p0.mesh:80": {"p0.mesh"}, "p3.mesh:83": {"p3.mesh:83"},
			"Spelled.mesh:81": {"spelled.mesh:81"}, direct: {direct},
		} {
			for _, authority := range authorities {
				expectGet(t, transport, "http://"+authority+"/", fine)
			}
			stats.ExpectStat(t, float64(len(authorities)), "envoy_attache_egress", "host="+entry, "verdict=allowed")
		}
		for _, refused := range []string{"p3.mesh/", "p3.mesh:84/", "s30.mesh/", "xs7.mesh/", "s7.mesh.localhost/", "s7.mesh:8080/", "s7.mesh/other"} {
			expectGet(t, transport, "http://"+refused, "egress")
		}
		stats.ExpectStat(t, 7, "envoy_attache_egress", "host=unlisted", "verdict=denied")
		running.Stop() // which flushes the log
		harness.ExpectContains(t, running.Logs(), `"host":"p3.mesh:83"`, `"host":"Spelled.mesh:81"`)
		if got := fmt.Sprint(backend.Received()); strings.Contains(got, "X-Attache") {
			t.Errorf("the backend got %s", got)
		}
	})
}
