//go:build real

package real

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/testtool"
)

// controlled is an API server with the controller's chart installed, and one gateway, platform/tools.
type controlled struct {
	*harness.Kubernetes
	controller *harness.Process
}

func startControlled(t *testing.T) *controlled {
	t.Helper()
	c := &controlled{Kubernetes: harness.StartKubernetes(t)}
	for _, namespace := range []string{"attache-system", "platform", "edge", "orders", "billing"} {
		c.Apply(t, "apiVersion: v1\nkind: Namespace\nmetadata: {name: "+namespace+"}")
	}
	install := harness.Command{Binary: testtool.Install(t, "get-conda", "helm", "kubernetes-helm"), Args: []string{
		"install", "attache-controller", testtool.Path("deploy", "helm", "attache-controller"), "--kubeconfig", c.Kubeconfig, "-n", "attache-system",
		"--set", "image.tag=test,resync=2s,gatewayNamespaces={platform},tenantNamespaces={orders,billing},envoyGatewayNamespaces={edge}",
	}}.Run(t)
	if install.Status != 0 {
		t.Fatalf("helm install: %+v", install)
	}
	return c
}

// startController does the kubelet's work: it runs the chart's command line with the chart's service account.
func (c *controlled) startController(t *testing.T) {
	t.Helper()
	args := strings.Fields(c.Kubectl(t, "get", "deployment/attache-controller", "-n", "attache-system", "-o", "jsonpath={.spec.template.spec.containers[0].args[*]}"))
	command := exec.Command(harness.Build(t, "./cmd/attache-controller"), append(args, "--probes="+testtool.FreeAddress(t), "--metrics="+testtool.FreeAddress(t))...)
	command.Env = append(os.Environ(), "KUBECONFIG="+c.KubeconfigOf(t, "attache-system", "attache-controller"))
	c.controller = harness.StartProcess(t, command)
}

func (c *controlled) get(t *testing.T, namespace, object string) gjson.Result {
	t.Helper()
	return gjson.Parse(c.Kubectl(t, "get", object, "-n", namespace, "-o", "json"))
}

// await waits until a condition has a reason, for the object's present generation, and returns its message.
func (c *controlled) await(t *testing.T, namespace, object, condition, reason string) (message string) {
	t.Helper()
	generation := c.get(t, namespace, object).Get("metadata.generation")
	path := fmt.Sprintf(`--for=jsonpath={.status.conditions[?(@.type==%q)]`, condition)
	for _, wanted := range []string{path + ".observedGeneration}=" + generation.Raw, path + ".reason}=" + reason} {
		if _, err := c.Try("", "wait", object, "-n", namespace, "--timeout=120s", wanted); err != nil {
			t.Fatalf("%v\nthe status is %s", err, c.get(t, namespace, object).Get("status"))
		}
	}
	return c.get(t, namespace, object).Get(fmt.Sprintf("status.conditions.#(type==%q).message", condition)).String()
}

// rollOut does the Deployment controller's work.
func (c *controlled) rollOut(t *testing.T) {
	t.Helper()
	c.await(t, "platform", "toolgateway/tools", "Programmed", "Pending")
	c.Kubectl(t, "patch", "deployment/tools", "-n", "platform", "--subresource=status", "--type=merge", "-p", fmt.Sprintf(
		`{"status": {"observedGeneration": %s, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1}}`,
		c.get(t, "platform", "deployment/tools").Get("metadata.generation").Raw))
	c.await(t, "platform", "toolgateway/tools", "Programmed", "Programmed")
}

// mounted returns what a kubelet would put in the pods.
func (c *controlled) mounted(t *testing.T) harness.Files {
	t.Helper()
	var secret struct{ Data map[string][]byte }
	if err := json.Unmarshal([]byte(c.get(t, "platform", "secret/tools").Raw), &secret); err != nil {
		t.Fatal(err)
	}
	files := harness.Files{}
	for name, data := range secret.Data {
		files[name] = string(data)
	}
	return files
}

// made lists what there is of some kinds that the controller made.
func (c *controlled) made(t *testing.T, kinds string) (names []string) {
	t.Helper()
	for _, item := range gjson.Get(c.Kubectl(t, "get", kinds, "-A", "-o", "json"), "items").Array() {
		if item.Get(`metadata.annotations.attache-mcp\.github\.io/gateway`).Exists() {
			names = append(names, item.Get("kind").String()+" "+item.Get("metadata.namespace").String())
		}
	}
	return names
}

const (
	toolGateway = `
apiVersion: attache-mcp.github.io/v1alpha1
kind: ToolGateway
metadata: {name: tools, namespace: platform}
spec:
  %s
  podTemplate: {spec: {containers: [{name: attache, resources: {limits: {memory: 1Gi}}}]}}
  tenants:
    - {namespaces: [orders], hosts: [%q, %q], allowPrivate: true}
    - {namespaces: [billing], hosts: [%q], allowPrivate: true}
`
	toolServer = `
---
apiVersion: attache-mcp.github.io/v1alpha1
kind: ToolServer
metadata: {name: api, namespace: %s}
spec:
  gateway: {name: tools, namespace: platform}
  mount:
    egress: {hosts: [%q], allow_private: true, requests: declared}
    tools:
      - {name: get, description: Gets it., http: {url: "http://%[2]s/", headers: {x-key: %q}}}
`
	teamSecret = `
apiVersion: v1
kind: Secret
metadata: {name: %s-key, namespace: %[1]s}
stringData: {value: %q}
`
	// frozenSecrets makes the API server refuse to change the gateway's file.
	frozenSecrets = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: frozen}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [secrets]}]}
  validations: [{expression: "false", message: frozen}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: frozen}
spec: {policyName: frozen, validationActions: [Deny]}
`
	// anyFields stands in for a CRD of the Gateway API or of Envoy Gateway.
	anyFields = `
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[3]s.%[1]s, annotations: {api-approved.kubernetes.io: "unapproved, for a test"}}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: %[4]s, plural: %[3]s}
  versions: [{name: %[2]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`
)

// TestController is one story, since each step starts from what the last one left.
func TestController(t *testing.T) {
	t.Parallel()
	c := startControlled(t)
	c.startController(t)
	echoKey := func(name string) *harness.Backend {
		return harness.NewBackend(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, name, " got ", r.Header.Get("x-key")[:4]) })
	}
	orders, moved, billing := echoKey("orders"), echoKey("moved"), echoKey("billing")
	gatewayIn := func(mode string) string { return fmt.Sprintf(toolGateway, mode, orders.Host, moved.Host, billing.Host) }
	ordersAt := func(host, key string) string { return fmt.Sprintf(toolServer, "orders", host, key) }
	const ordersKey, server = "${secret:orders-key/value}", "toolserver/api"
	goodBilling := fmt.Sprintf(toolServer, "billing", billing.Host, "${secret:billing-key/value}")

	t.Log("the API server takes the manual's resources")
	guide, err := os.ReadFile(testtool.Path("docs", "guides", "controller.md"))
	if err != nil {
		t.Fatal(err)
	}
	var examples string
	for _, block := range strings.Split(string(guide), "```yml")[1:] {
		examples += "---" + strings.Split(block, "```")[0]
	}
	if _, err := c.Try(examples, "create", "--dry-run=server", "-f", "-"); err != nil {
		t.Error(err)
	}
	harness.ExpectContains(t, harness.Attache(t, harness.Files{"all.yaml": examples}.Write(t), "check", "all.yaml").Stdout, "ok")

	t.Log("two teams attach")
	c.Apply(t, fmt.Sprintf(teamSecret, "orders", "ord1-secret")+"---"+fmt.Sprintf(teamSecret, "billing", "bil1-secret")+ordersAt(orders.Host, ordersKey)+goodBilling)
	c.await(t, "orders", server, "Accepted", "NoSuchGateway")
	c.Apply(t, gatewayIn("mode: standalone"))
	c.rollOut(t)
	c.await(t, "billing", server, "Programmed", "Programmed")
	c.await(t, "orders", server, "Programmed", "Programmed")
	harness.ExpectContains(t, strings.Join(strings.Fields(c.Kubectl(t, "get", "attache", "-A")), " "),
		"ACCEPTED PROGRAMMED TOOLS", "tools standalone True True 2", "api tools True True 1")
	harness.ExpectContains(t, c.get(t, "platform", "deployment/tools").Get("spec.template.spec.containers|@ugly").Raw,
		`"attache:test"`, `"limits":{"memory":"1Gi"}`, `"/etc/attache/tools.json"`)
	g := harness.Setup{Files: c.mounted(t), File: "tools.json"}.Run(t)
	expectServed := func(fromOrders, fromBilling string) {
		t.Helper()
		if !g.Reload(t, c.mounted(t)) {
			t.Fatal("the processor refused the controller's files")
		}
		testtool.Eventually(t, "the files are served", func() bool {
			return g.Call(t, "orders_get", "{}").Text() == fromOrders && g.Call(t, "billing_get", "{}").Text() == fromBilling
		})
	}
	expectServed("orders got ord1", "billing got bil1")

	t.Log("one breaks its resource, while the other's Secret changes")
	c.Apply(t, strings.Replace(goodBilling, "http: {url", "http: {ulr", 1))
	harness.ExpectContains(t, c.await(t, "billing", server, "Accepted", "Invalid"), `spec.mount.tools[0].http.ulr: unknown key "ulr"`)
	harness.ExpectContains(t, c.await(t, "billing", server, "Programmed", "LastGoodVersion"), "generation 1")
	harness.ExpectContains(t, c.Kubectl(t, "get", "toolservers", "-n", "billing"), "spec.mount.tools[0].http.ulr")
	c.Apply(t, fmt.Sprintf(teamSecret, "orders", "ord2-secret"))
	c.controller.Await(t, "the Secret is copied", func() bool { return c.mounted(t)["orders_api_Secret_orders-key_value"] == "ord2-secret" })
	expectServed("orders got ord2", "billing got bil1")

	t.Log("the other reaches for what is not its own")
	for _, row := range [][2]string{
		{ordersAt(orders.Host, "${secret:billing-key/value}"), "headers.x-key: cannot read the Secret orders/billing-key"},
		{ordersAt(orders.Host, "${file:billing_api_Secret_billing-key_value}"), "headers.x-key: a resource reads only from its own namespace"},
		{ordersAt(billing.Host, ordersKey), "spec.mount.egress.hosts[0]: " + billing.Host + " is not among the hosts"},
	} {
		c.Apply(t, row[0])
		harness.ExpectContains(t, c.await(t, "orders", server, "Accepted", "Invalid"), row[1])
		expectServed("orders got ord2", "billing got bil1")
	}
	c.Apply(t, strings.Replace(gatewayIn(""), "namespace: platform", "namespace: orders", 1))
	c.await(t, "orders", "toolgateway/tools", "Accepted", "NotAllowed")
	for _, denied := range []string{"list secrets -n orders", "patch secrets -n orders", "get secrets -n kube-system", "create deployments -n orders"} {
		if out, _ := c.Try("", append(strings.Fields("auth can-i "+denied), "--as=system:serviceaccount:attache-system:attache-controller")...); out != "no\n" {
			t.Errorf("can the controller %s? %s", denied, out)
		}
	}

	t.Log("the gateway moves to Istio")
	c.Apply(t, ordersAt(orders.Host, ordersKey))
	c.Kubectl(t, "apply", "--server-side", "-f", filepath.Join(moduleFolder(t, istioAPI(t)), "kubernetes", "customresourcedefinitions.gen.yaml"))
	c.Apply(t, gatewayIn("mode: istio"))
	c.rollOut(t)
	rules := func() string { return c.get(t, "platform", "envoyfilter/tools").Get("spec|@ugly").Raw }
	rulesBefore := rules()

	t.Log("the controller is killed between the rules and the file")
	c.Apply(t, frozenSecrets)
	c.await(t, "platform", "toolgateway/tools", "Programmed", "ApplyFailed")
	c.Apply(t, ordersAt(moved.Host, ordersKey))
	c.await(t, "orders", server, "Programmed", "GatewayNotProgrammed")
	c.controller.Signal(os.Kill)
	c.controller.Wait()
	if rules() == rulesBefore || strings.Contains(c.mounted(t)["tools.json"], moved.Host) {
		t.Fatal("the change is not half made, with the rules first")
	}
	c.Kubectl(t, "delete", "validatingadmissionpolicybinding/frozen")
	c.Kubectl(t, "delete", "lease/attache-controller", "-n", "attache-system") // or its successor would wait 15 s
	c.startController(t)
	c.await(t, "orders", server, "Programmed", "Programmed")
	c.await(t, "billing", server, "Programmed", "LastGoodVersion")
	expectServed("moved got ord2", "billing got bil1")
	if slices.ContainsFunc(billing.Received(), func(r harness.Received) bool { return r.Header.Get("x-key") != "bil1-secret" }) {
		t.Error("billing's host got a request of orders")
	}

	t.Log("the commands say offline what the controller did")
	dir := harness.Files{
		"old.yaml":          gatewayIn("mode: istio") + ordersAt(orders.Host, ordersKey) + goodBilling,
		"new/platform.yaml": gatewayIn("mode: istio"), "new/teams.yaml": goodBilling + ordersAt(moved.Host, ordersKey),
	}.Write(t)
	printed, err := c.Try(harness.Attache(t, dir, "envoy", "new").Stdout, "create", "--dry-run=client", "-o", "json", "-f", "-")
	if got := gjson.Get(printed, "spec|@ugly").Raw; err != nil || got != rules() {
		t.Errorf("attache envoy printed %v %s\nand the controller applied %s", err, got, rules())
	}
	plan := harness.Attache(t, dir, "plan", "old.yaml", "new", "--fail-on", "egress")
	harness.ExpectContains(t, plan.Stdout+plan.Stderr, moved.Host, "the plan fails on: egress")

	t.Log("it removes what it made")
	c.Apply(t, fmt.Sprintf(anyFields, "gateway.networking.k8s.io", "v1", "httproutes", "HTTPRoute")+
		fmt.Sprintf(anyFields, "gateway.networking.k8s.io", "v1", "backendtlspolicies", "BackendTLSPolicy")+
		fmt.Sprintf(anyFields, "gateway.envoyproxy.io", "v1alpha1", "httproutefilters", "HTTPRouteFilter")+
		fmt.Sprintf(anyFields, "gateway.envoyproxy.io", "v1alpha1", "envoyextensionpolicies", "EnvoyExtensionPolicy")+
		fmt.Sprintf(anyFields, "gateway.envoyproxy.io", "v1alpha1", "envoypatchpolicies", "EnvoyPatchPolicy"))
	c.Apply(t, gatewayIn("mode: envoy-gateway\n  gateway: {name: public, namespace: edge, listener: https, tlsSecret: tls}"))
	c.rollOut(t)
	const kinds = "secrets,configmaps,serviceaccounts,services,deployments,poddisruptionbudgets,envoyfilters,httproutes,envoypatchpolicies"
	if made := c.made(t, kinds); !slices.Contains(made, "EnvoyPatchPolicy edge") || slices.Contains(made, "EnvoyFilter platform") {
		t.Errorf("behind Envoy Gateway, there is %q", made)
	}
	c.Kubectl(t, "delete", server, "-n", "billing")
	c.controller.Await(t, "billing has gone", func() bool { return !strings.Contains(fmt.Sprint(c.mounted(t)), "billing") })
	c.Kubectl(t, "delete", "toolgateway/tools", "-n", "platform", "--timeout=120s")
	if made := c.made(t, kinds); made != nil {
		t.Errorf("%q are left", made)
	}
	c.await(t, "orders", server, "Programmed", "NoSuchGateway")
}

// istioAPI returns the module whose CRDs match this checkout's go.mod.
func istioAPI(t *testing.T) string {
	t.Helper()
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Path}}@{{.Version}}", "istio.io/api").Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(out))
}
