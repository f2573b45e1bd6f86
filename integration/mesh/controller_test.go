//go:build mesh

package mesh

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/testtool"
)

// changeByController has a team change its ToolServer. The controller's own RBAC is left to test-real.
func (c *controlPlane) changeByController(t *testing.T) {
	i, listen, grpc, egress := newInstance(t, "team"), testtool.FreeAddress(t), testtool.FreeAddress(t), testtool.FreeAddress(t)
	i.prefix, i.root, i.Client = "team_", "tools.json", c.agent(t, listen)
	crds := testtool.Path("deploy", "helm", "attache-controller", "crds")
	c.Kubectl(t, "apply", "--server-side", "-f", crds)
	c.Kubectl(t, "wait", "--for=condition=Established", "-f", crds)
	c.Kubectl(t, "create", "namespace", "platform")
	c.Kubectl(t, "create", "namespace", "team")
	controller := exec.Command(harness.Build(t, "./cmd/attache-controller"), "--image=attache:test", "--gateway-namespace=platform")
	controller.Env = append(os.Environ(), "KUBECONFIG="+c.Kubeconfig)
	running := harness.StartProcess(t, controller)
	c.Apply(t, fmt.Sprintf(`
apiVersion: attache-mcp.github.io/v1alpha1
kind: ToolGateway
metadata: {name: tools, namespace: platform}
spec:
  mode: istio
  ports: {http: %s, grpc: %s, egress: %s}
  tenants: [{namespaces: [team], hosts: ["127.0.0.1:*", "*.svc.cluster.local:*"], allowPrivate: true}]`, port(listen), port(grpc), port(egress)))
	apply := func(version int) harness.Files {
		c.Apply(t, "apiVersion: attache-mcp.github.io/v1alpha1\nkind: ToolServer\nmetadata: {name: api, namespace: team}\n"+
			"spec: {gateway: {name: tools, namespace: platform}, mount: {"+i.keys(version)+"}}")
		files := harness.Files{}
		running.Await(t, "the controller has written the file", func() bool {
			for name, encoded := range gjson.Get(c.get(t, "platform", "secret/tools"), "data").Map() {
				content, _ := base64.StdEncoding.DecodeString(encoded.String())
				files[name] = string(content)
			}
			return strings.Contains(fmt.Sprint(files), i.own[version].Host)
		})
		return files
	}
	files := apply(0)
	i.serve(t, c.startPod(t, "sidecar", "platform", "tools", "127.0.0.3", listen), files, grpc, egress)
	i.underLoad(t, "team", func() { i.changeTwice(t, apply) })
	if generation := gjson.Get(c.get(t, "platform", "deployment/tools"), "metadata.generation").Int(); generation != 1 {
		t.Errorf("the changes would have replaced the pods: the Deployment is at generation %d", generation)
	}
}
