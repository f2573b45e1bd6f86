//go:build mesh

package mesh

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/testtool"
)

// controlPlane is a real API server and a real istiod with its webhooks, under strict mutual TLS.
type controlPlane struct {
	*harness.Kubernetes
	xds string
}

// moduleDir returns the source of a module at the version that Istio's generator pins.
func moduleDir(t *testing.T, module string) string {
	t.Helper()
	var dir string
	for _, args := range [][]string{{"mod", "download", module}, {"list", "-m", "-f", "{{.Dir}}", module}} {
		command := exec.Command("go", args...)
		command.Dir = "istio"
		out, err := command.Output()
		if err != nil {
			t.Fatalf("go %v: %v", args, err)
		}
		dir = strings.TrimSpace(string(out))
	}
	return dir
}

func startControlPlane(t *testing.T) *controlPlane {
	binary := testtool.Install(t, "get-istiod")
	c := &controlPlane{Kubernetes: harness.StartKubernetes(t), xds: testtool.FreeAddress(t)}
	charts := filepath.Join(moduleDir(t, "istio.io/istio"), "manifests", "charts")
	c.Kubectl(t, "apply", "--server-side", "-f", filepath.Join(charts, "base/files/crd-all.gen.yaml"),
		"-f", filepath.Join(moduleDir(t, "sigs.k8s.io/gateway-api"), "config/crd/standard"))
	c.Kubectl(t, "create", "namespace", "istio-system")

	// Stock Envoy lacks istio.stats, istio.metadata_exchange and istio.alpn, so each is switched off.
	webhooks, status := testtool.FreeAddress(t), testtool.FreeAddress(t)
	authority := base64.StdEncoding.EncodeToString([]byte(c.Authority.CertPEM))
	c.Apply(t, c.helm(t, "template", "istiod", filepath.Join(charts, "istio-control/istio-discovery"), "-n", "istio-system",
		"--set", "telemetry.enabled=false,global.hub=example.invalid,global.tag=1.31.0",
		"--set", "istiodRemote.injectionURL=https://"+webhooks+"/inject,istiodRemote.injectionCABundle="+authority,
		"--set", "base.validationURL=https://"+webhooks+"/validate,base.validationCABundle="+authority,
		"-s", "templates/configmap.yaml", "-s", "templates/istiod-injector-configmap.yaml",
		"-s", "templates/mutatingwebhook.yaml", "-s", "templates/validatingwebhookconfiguration.yaml"))
	command := exec.Command(binary, "discovery", "--kubeconfig", c.Kubeconfig, "--grpcAddr", c.xds, "--secureGRPCAddr", "",
		"--httpAddr", status, "--httpsAddr", webhooks, "--monitoringAddr", testtool.FreeAddress(t),
		"--ctrlz_address", "127.0.0.1", "--ctrlz_port", port(testtool.FreeAddress(t)), "--shutdownDuration", "1s",
		"--tlsCertFile", "server.crt", "--tlsKeyFile", "server.key", "--caCertFile", "ca.crt")
	// Without CLOUD_PLATFORM, istiod would ask the clouds' metadata servers where it is running.
	command.Dir, command.Env = c.Dir, append(os.Environ(), "CLOUD_PLATFORM=none", "POD_NAMESPACE=istio-system", "POD_NAME=istiod",
		"ENABLE_CA_SERVER=false", "VALIDATION_WEBHOOK_CONFIG_NAME=", "PILOT_ENABLE_METADATA_EXCHANGE=false", "PILOT_ENABLE_ALPN_FILTER=false")
	istiod := harness.StartProcess(t, command)
	istiod.AwaitListening(t, status)
	istiod.Await(t, "istiod is ready", func() bool {
		code, _ := harness.Get(t, "http://"+status+"/ready")
		return code == http.StatusOK
	})
	c.Apply(t, "apiVersion: security.istio.io/v1\nkind: PeerAuthentication\nmetadata: {name: default, namespace: istio-system}\nspec: {mtls: {mode: STRICT}}")
	return c
}

func (c *controlPlane) helm(t *testing.T, args ...string) string {
	t.Helper()
	out := harness.Command{Binary: testtool.Install(t, "get-conda", "helm", "kubernetes-helm"), Args: append(args, "--kubeconfig", c.Kubeconfig)}.Run(t)
	if out.Status != 0 {
		t.Fatalf("helm %s: %s", args[0], out.Stderr)
	}
	return out.Stdout
}

// get returns a resource as JSON, once it exists.
func (c *controlPlane) get(t *testing.T, namespace, resource string) (text string) {
	t.Helper()
	testtool.Eventually(t, resource+" exists", func() bool {
		var err error
		text, err = c.Try("", "get", resource, "-n", namespace, "-o", "json")
		return err == nil
	})
	return text
}

func identity(namespace, account string) string {
	return fmt.Sprintf("spiffe://cluster.local/ns/%s/sa/%s", namespace, account)
}
