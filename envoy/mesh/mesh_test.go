package mesh_test

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	networking "istio.io/api/networking/v1alpha3"
	security "istio.io/api/security/v1beta1"

	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/envoy/mesh"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/config/configtest"
	"github.com/attache-mcp/attache/internal/metadata"
	"github.com/attache-mcp/attache/internal/seal"
)

const shop = `
egress: {hosts: [api.example.com, "orders.shop.svc.cluster.local:8080", ledger.corp], allow_private: true}
endpoint: {auth: {jwt: {issuer: "https://id.example.com", audience: shop, jwks: "https://id.example.com/keys"}}}
`

var (
	options   = envoy.Options{Version: envoy.Newest, Processor: "127.0.0.1:9903", Egress: "127.0.0.1:9904"}
	placement = mesh.Placement{Name: "attache", Namespace: "shop"}
)

type target interface {
	Resources(envoy.Options, *config.Tree, *config.Problems) ([]byte, error)
}

// specs returns each resource's spec as JSON, by kind.
func specs(t *testing.T, to target, toolFile string) map[string]string {
	t.Helper()
	var problems config.Problems
	text, err := to.Resources(options, configtest.Load(t, toolFile), &problems)
	if err != nil || problems.Failed() {
		t.Fatal(err, problems.All())
	}
	byKind := map[string]string{}
	for resource := range bytes.SplitSeq(text, []byte("\n---\n")) {
		document := config.Parse(config.File{Data: resource}, &problems)
		fields := gjson.ParseBytes(document.Data(document.Root).JSON())
		byKind[fields.Get("kind").String()] = cmp.Or(fields.Get("spec").Raw, fields.Get("data").Raw)
	}
	return byKind
}

func decode(t *testing.T, text string, into proto.Message) {
	t.Helper()
	if err := protojson.Unmarshal([]byte(text), into); err != nil {
		t.Errorf("%s: %v", proto.MessageName(into), err)
	}
}

func expect(t *testing.T, text string, want bool, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) != want {
			t.Errorf("has %s = %v in %.300s", part, !want, text)
		}
	}
}

func sidecar() mesh.Istio {
	return mesh.Istio{Placement: placement, Version: mesh.NewestIstio, Selector: map[string]string{"app": "shop"}, Port: 8080, MeshHosts: []string{"*.CORP"}}
}

func TestIstioDecodesStrictly(t *testing.T) {
	t.Parallel()
	gateway, oldest := sidecar(), sidecar()
	gateway.Gateway, gateway.Hosts, oldest.Version = true, []string{"tools.example.com"}, mesh.OldestIstio
	values := map[networking.EnvoyFilter_ApplyTo]func() proto.Message{
		networking.EnvoyFilter_HTTP_FILTER:         func() proto.Message { return &hcmv3.HttpFilter{} },
		networking.EnvoyFilter_NETWORK_FILTER:      func() proto.Message { return &listenerv3.Filter{} },
		networking.EnvoyFilter_HTTP_ROUTE:          func() proto.Message { return &routev3.Route{} },
		networking.EnvoyFilter_LISTENER:            func() proto.Message { return &listenerv3.Listener{} },
		networking.EnvoyFilter_ROUTE_CONFIGURATION: func() proto.Message { return &routev3.RouteConfiguration{} },
		networking.EnvoyFilter_VIRTUAL_HOST:        func() proto.Message { return &routev3.VirtualHost{} },
		networking.EnvoyFilter_CLUSTER:             func() proto.Message { return &clusterv3.Cluster{} },
	}
	for _, workload := range []mesh.Istio{sidecar(), gateway, oldest} {
		resources := specs(t, workload, shop)
		var filter networking.EnvoyFilter
		decode(t, resources["EnvoyFilter"], &filter)
		decode(t, resources["RequestAuthentication"], &security.RequestAuthentication{})
		for _, patch := range filter.GetConfigPatches() {
			decode(t, protojson.Format(patch.GetPatch().GetValue()), values[patch.GetApplyTo()]())
			if onGateway := patch.GetMatch().GetContext() == networking.EnvoyFilter_GATEWAY; onGateway != workload.Gateway {
				t.Errorf("a patch is for %v", patch.GetMatch().GetContext())
			}
		}
		expect(t, resources["EnvoyFilter"], workload.Version == mesh.NewestIstio, "access_loggers.stats", "proxyVersion")
		expect(t, resources["RequestAuthentication"], true, `"forwardOriginalToken":true`)
	}
}

// One of Istio's clusters sends what it is given, so only a URL that asked for plaintext may reach one.
func TestIstioClustersCarryOnlyHTTP(t *testing.T) {
	t.Parallel()
	var got []string
	const routes = `configPatches.#(applyTo=="VIRTUAL_HOST").patch.value.routes`
	for _, route := range gjson.Get(specs(t, sidecar(), shop)["EnvoyFilter"], routes).Array() {
		if cluster := route.Get("route.cluster").String(); strings.HasPrefix(cluster, "outbound|") {
			got = append(got, route.Get("match.headers.0.string_match.exact").String()+" "+cluster)
		}
	}
	want := []string{"http outbound|8080||orders.shop.svc.cluster.local", "http outbound|80||ledger.corp", "http outbound|443||ledger.corp"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestToolsetsAreRoutedAndTheirTokensTaken(t *testing.T) {
	t.Parallel()
	file := func(toolsets int) string {
		text := `endpoint: {auth: {jwt: {issuer: "https://id.example.com", audience: "https://shop.example.com/mcp", jwks: "https://id.example.com/keys"}}, toolsets: {`
		for i := range toolsets {
			text += fmt.Sprintf("t%d: {}, ", i)
		}
		return text + "}}"
	}
	const route, audience = `"/mcp/t0"`, `"https://shop.example.com/mcp/t0"`
	istio := specs(t, sidecar(), file(1))
	expect(t, istio["EnvoyFilter"], true, route, envoy.MetadataPath+"/mcp/t0")
	expect(t, istio["RequestAuthentication"], true, audience)

	front := mesh.EnvoyGateway{Placement: placement, Version: mesh.OldestEnvoyGateway, Gateway: "infra/public", Listener: "https"}
	few, many := specs(t, front, file(1)), specs(t, front, file(40))
	expect(t, few["HTTPRoute"], true, route, envoy.MetadataPath+"/mcp/t0")
	expect(t, few["SecurityPolicy"], true, audience)
	expect(t, many["SecurityPolicy"], false, "audiences")
	if got := gjson.Get(many["HTTPRoute"], "rules.#.matches.#").Raw; got != "[64,19]" {
		t.Errorf("the rules have %s matches", got)
	}
}

func TestEnvoyGateway(t *testing.T) {
	t.Parallel()
	front := mesh.EnvoyGateway{Placement: placement, Version: mesh.OldestEnvoyGateway, Gateway: "infra/public", Listener: "https"}
	resources := specs(t, front, shop)
	expect(t, resources["HTTPRoute"], true, `{"name":"public","namespace":"infra","sectionName":"https"}`, envoy.MetadataPath+"/mcp")
	expect(t, resources["BackendTLSPolicy"], true, "attache.shop.svc")
	expect(t, resources["SecurityPolicy"], true, `"failOpen":true`, metadata.JWTProviderPrefix)
	expect(t, resources["EnvoyPatchPolicy"], true, "infra/public/https", "httproute/shop/attache/")
	expect(t, resources["EnvoyPatchPolicy"], false, "stat_prefix")
	expect(t, resources["ConfigMap"], true, "attache_egress")
	expect(t, resources["ConfigMap"], false, "ext_proc")

	front.Listener, front.Plaintext = "", true
	kinds := slices.Sorted(maps.Keys(specs(t, front, "name: shop")))
	if want := []string{"ConfigMap", "EnvoyExtensionPolicy", "HTTPRoute", "HTTPRouteFilter"}; !slices.Equal(kinds, want) {
		t.Errorf("got %v, want %v", kinds, want)
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	istio := func(minor int) mesh.Istio {
		workload := sidecar()
		workload.Version = envoy.Version(fmt.Sprint("1.", minor))
		return workload
	}
	for _, c := range []struct {
		to             target
		toolFile, want string
	}{
		{istio(28), shop, "needs Istio 1.29"},
		{istio(30), "egress: {hosts: [api.example.com]}", "test.yaml:1:9: Istio 1.30 cannot keep server \"test\" from private addresses; use Istio 1.31"},
		{istio(30), "egress: {hosts: [a.test], allow_private: true, proxy: 'p.test:3128'}", "Istio 1.30 cannot send requests through egress.proxy; use Istio 1.31"},
		{istio(31), "egress: {hosts: ['*.shop.svc.cluster.local'], allow_private: true}", "list each host:port"},
		{istio(31), "egress: {hosts: ['a.corp:*'], allow_private: true}", "list each host:port"},
		{istio(31), "egress: {hosts: [a.corp]}", "needs allow_private"},
		{mesh.Istio{Placement: mesh.Placement{Name: "A b"}, Version: mesh.NewestIstio}, shop, "no name for Kubernetes"},
		{mesh.EnvoyGateway{Placement: placement, Version: "1.8"}, shop, "needs Envoy Gateway 1.9"},
	} {
		var problems config.Problems
		text, err := c.to.Resources(options, configtest.Load(t, c.toolFile), &problems)
		expect(t, fmt.Sprint(err, configtest.Report(&problems)), true, c.want)
		if text != nil {
			t.Errorf("%s: printed resources all the same", c.want)
		}
	}
}

func TestMeshesRouteSignInAndVerifyItsTokens(t *testing.T) {
	t.Parallel()
	const key = "a-key-that-only-these-tests-ever-use"
	const file = `endpoint: {public_url: "https://tools.example.com/mcp", state: {key: ` + key + `},
  auth: {sign_in: {issuer: "http://127.0.0.1:8443/realms/acme", client_id: attache}}}`
	front := mesh.EnvoyGateway{Placement: placement, Version: mesh.OldestEnvoyGateway, Gateway: "infra/public"}
	istio, gateway, keyID := specs(t, sidecar(), file), specs(t, front, file), seal.NewSigningKey(key).ID
	expect(t, istio["EnvoyFilter"], true, `"path_separated_prefix":"/attache"`, config.AuthorizationMetadataPath, "127.0.0.1:8443")
	expect(t, istio["RequestAuthentication"], true, `"issuer":"https://tools.example.com"`, keyID)
	expect(t, gateway["HTTPRoute"], true, `{"type":"PathPrefix","value":"/attache"}`, config.AuthorizationMetadataPath)
	expect(t, gateway["SecurityPolicy"], true, `"issuer":"https://tools.example.com"`, "localJWKS", keyID)
	expect(t, gateway["ConfigMap"], true, "127.0.0.1:8443")
	expect(t, fmt.Sprint(istio, gateway), false, key)
	expect(t, fmt.Sprint(specs(t, sidecar(), shop), specs(t, front, shop)), false, `"/attache"`, config.AuthorizationMetadataPath)
}

func TestEveryMeshHoldsTheRequests(t *testing.T) {
	t.Parallel()
	const file = `egress: {hosts: ["orders.shop.svc.cluster.local:8080"], allow_private: true, requests: [DELETE /carts]}`
	front := mesh.EnvoyGateway{Placement: placement, Version: mesh.OldestEnvoyGateway, Gateway: "edge"}
	for _, text := range []string{specs(t, sidecar(), file)["EnvoyFilter"], specs(t, front, file)["ConfigMap"]} {
		refusal, route := strings.Index(text, "/carts"), strings.Index(text, `orders\\.shop`)
		if refusal < 0 || refusal > route {
			t.Errorf("the refusal is at %d, and the host's first route at %d", refusal, route)
		}
	}
}
