package mesh_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/attache-mcp/attache/envoy/mesh"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/config/configtest"
)

func withServices(count int) string {
	var hosts []string
	for n := range count {
		hosts = append(hosts, fmt.Sprintf(`"inventory-service-%d.team-%[1]d.svc.cluster.local:%d"`, n, 8080+n%5))
	}
	return "egress: {allow_private: true, hosts: [" + strings.Join(hosts, ", ") + "]}"
}

func TestEgressRulesAreInNoListener(t *testing.T) {
	t.Parallel()
	listeners := func(file string) string {
		return gjson.Get(specs(t, sidecar(), file)["EnvoyFilter"], `configPatches.[#(patch.value.name=="attache_egress/attache")#,#(applyTo%"*_FILTER")#,#(applyTo=="HTTP_ROUTE")#]`).Raw
	}
	first := listeners("name: shop")
	expect(t, first, true, `"rds"`, "attache_mcp")
	for _, file := range []string{
		withServices(100),
		"egress: {hosts: ['*.example.com'], requests: [GET /], tls: {min_version: '1.3'}}",
		"egress: {hosts: ['*.example.com', a.test], proxy: 'p.test:3128'}",
	} {
		if listeners(file) != first {
			t.Errorf("a listener changes for %.80s", file)
		}
	}
}

// Envoy takes an Any that has no type, but istiod drops the whole patch that holds one.
func TestEveryAnyHasAType(t *testing.T) {
	t.Parallel()
	for _, file := range []string{withServices(100), "egress: {hosts: [a.test], proxy: 'p.test:3128'}"} {
		expect(t, specs(t, sidecar(), file)["EnvoyFilter"], false, `"config":{}`)
	}
}

func TestAThousandHostsFitKubectl(t *testing.T) {
	t.Parallel()
	file := withServices(1000)
	// kubectl adds an annotation with the whole resource, whose own annotation names each host.
	if size := len(specs(t, sidecar(), file)["EnvoyFilter"]) + 2*len(file); size > 256<<10 {
		t.Errorf("the annotations take %d bytes", size)
	}
}

func TestInstancesShareNoName(t *testing.T) {
	t.Parallel()
	const file = "egress: {hosts: [a.test], proxy: 'p.test:3128'}"
	named := regexp.MustCompile(`"value":\{"name":"(attache[^"]*)"`)
	gateway := sidecar()
	gateway.Gateway, gateway.Name = true, "red"
	names := named.FindAllStringSubmatch(specs(t, gateway, file)["EnvoyFilter"], -1)
	for _, name := range names {
		if isVirtualHost := regexp.MustCompile(`^attache_[\da-f]{20}$`).MatchString(name[1]); !isVirtualHost && !strings.Contains(name[1], "/red") {
			t.Errorf("%s is any instance's", name[1])
		}
	}
	if len(names) < 10 {
		t.Errorf("found only %v", names)
	}

	front := mesh.EnvoyGateway{Placement: placement, Version: mesh.OldestEnvoyGateway, Gateway: "infra/public", Listener: "https"}
	text, _ := front.Resources(options, configtest.Load(t, file), &config.Problems{})
	expect(t, string(text), true, "name: shop.attache\n  namespace: infra")
}

func TestHostsThatIstioCannotCarry(t *testing.T) {
	t.Parallel()
	workload := sidecar()
	workload.DirectHosts = []string{"alias.*", "chosen"}
	for host, want := range map[string]string{
		"orders": "full name", "orders.shop": "full name", "orders.other.svc": "full name", "db-0.db.shop.svc.cluster.local": "headless",
		"alias.shop.svc.cluster.local": "", "chosen": "", "api.example.com": "", "localhost": "", "[::1]": "",
	} {
		var problems config.Problems
		text, err := workload.Resources(options, configtest.Load(t, "egress: {hosts: ['"+host+"'], allow_private: true}"), &problems)
		if report := fmt.Sprint(configtest.Report(&problems)); err != nil || problems.Failed() || !strings.Contains(report, want) || want == "" && len(problems.All()) > 0 {
			t.Errorf("%s: %v, %s", host, err, report)
		}
		expect(t, string(text), false, "||"+host)
	}
}
