package harness

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/internal/testtool"
)

const kubeconfig = `
apiVersion: v1
kind: Config
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: test, user: {token: %q}}]
contexts: [{name: test, context: {cluster: test, user: test}}]
current-context: test
`

// Kubernetes is a real etcd and API server on loopback, with RBAC. It has no kubelet, scheduler or garbage collector.
type Kubernetes struct {
	*Process
	URL string
	// Kubeconfig is the path of an administrator's.
	Kubeconfig string
	// Authority signed the server's certificate. Dir holds it as ca.crt, with server.crt and server.key for 127.0.0.1.
	Authority *testtool.Certificate
	Dir       string

	kubectl string
}

// StartKubernetes installs the programs if need be, and runs them until the test ends.
func StartKubernetes(t testing.TB) *Kubernetes {
	t.Helper()
	store, peer, address := "http://"+testtool.FreeAddress(t), "http://"+testtool.FreeAddress(t), testtool.FreeAddress(t)
	k := &Kubernetes{URL: "https://" + address, Authority: testtool.NewAuthority(t), kubectl: testtool.Install(t, "get-conda", "kubectl", "kubernetes-client")}
	serving, token := k.Authority.Issue(t, "127.0.0.1"), rand.Text()
	k.Dir = Files{
		"ca.crt": k.Authority.CertPEM, "server.crt": serving.CertPEM, "server.key": serving.KeyPEM,
		"tokens.csv": token + ",admin,1,system:masters\n",
	}.Write(t)
	k.Kubeconfig = k.kubeconfig(t, token)

	etcd := StartProcess(t, exec.Command(testtool.Install(t, "get-conda", "etcd", "etcd"), "--data-dir", filepath.Join(k.Dir, "etcd"),
		"--listen-client-urls", store, "--advertise-client-urls", store,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer))
	etcd.AwaitListening(t, strings.TrimPrefix(store, "http://"))

	server := exec.Command(testtool.Install(t, "get-conda", "kube-apiserver", "kubernetes-server"), "--etcd-servers", store,
		"--bind-address", "127.0.0.1", "--advertise-address", "127.0.0.1", "--secure-port", port(address), "--endpoint-reconciler-type", "none",
		"--tls-cert-file", "server.crt", "--tls-private-key-file", "server.key", "--token-auth-file", "tokens.csv", "--authorization-mode", "RBAC",
		"--service-account-issuer", k.URL, "--service-account-key-file", "server.crt", "--service-account-signing-key-file", "server.key",
		"--service-cluster-ip-range", "10.96.0.0/24", "--allow-privileged")
	server.Dir = k.Dir
	k.Process = StartProcess(t, server)
	anyone := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: k.Authority.Pool()}, DisableKeepAlives: true}}
	k.Await(t, "the API server is ready", func() bool {
		response, err := anyone.Get(k.URL + "/readyz")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	return k
}

func (k *Kubernetes) kubeconfig(t testing.TB, token string) string {
	t.Helper()
	return filepath.Join(Files{"kubeconfig": fmt.Sprintf(kubeconfig, k.URL, filepath.Join(k.Dir, "ca.crt"), token)}.Write(t), "kubeconfig")
}

// KubeconfigOf returns the path of a kubeconfig with only the rights of a service account.
func (k *Kubernetes) KubeconfigOf(t testing.TB, namespace, account string) string {
	t.Helper()
	return k.kubeconfig(t, strings.TrimSpace(k.Kubectl(t, "create", "token", account, "--namespace", namespace)))
}

// Try runs kubectl as the administrator, and returns its standard output.
func (k *Kubernetes) Try(stdin string, args ...string) (string, error) {
	var stderr bytes.Buffer
	command := exec.Command(k.kubectl, append([]string{"--kubeconfig", k.Kubeconfig, "--cache-dir", filepath.Join(k.Dir, "cache")}, args...)...)
	command.Stdin, command.Stderr = strings.NewReader(stdin), &stderr
	out, err := command.Output()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, &stderr)
	}
	return string(out), err
}

// Kubectl is Try for a command that must succeed.
func (k *Kubernetes) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	out, err := k.Try("", args...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

// Apply applies resources, on the server's side.
func (k *Kubernetes) Apply(t testing.TB, resources string) {
	t.Helper()
	if _, err := k.Try(resources, "apply", "--server-side", "--force-conflicts", "--filename", "-"); err != nil {
		t.Fatal(err)
	}
}
