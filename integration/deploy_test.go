package integration

import (
	"errors"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/testtool"
)

// expectAttacheTakes fails unless a command line parses.
func expectAttacheTakes(t *testing.T, args []string) {
	t.Helper()
	// With no such tool file, a line that parses stops at the first thing that it cannot read.
	args = slices.Clone(args)
	for i, arg := range args {
		args[i] = regexp.MustCompile(`0\.0\.0\.0:\d+`).ReplaceAllString(arg, "127.0.0.1:0")
	}
	if args[0] == "serve" {
		args = append(args, "--status=127.0.0.1:0", "--grpc=127.0.0.1:0")
	}
	if out := harness.Attache(t, "", args...); out.Status != 1 || !strings.Contains(out.Stderr, "/etc/attache") {
		t.Errorf("attache %s: %+v", strings.Join(args, " "), out)
	}
}

func TestTheHelmChartRendersInEachMode(t *testing.T) {
	t.Parallel()
	helm, chart := testtool.Install(t, "get-conda", "helm", "kubernetes-helm"), testtool.Path("deploy", "helm", "attache")
	demo := testtool.Path("examples", "demo", "tools.yaml")
	for mode, wantKind := range map[string]string{"standalone": "Service", "istio": "EnvoyFilter", "envoy-gateway": "EnvoyExtensionPolicy"} {
		values := []string{chart, "-n", "shop", "--set", "mode=" + mode + ",secrets={api},mesh.tlsSecret=tls,nodeSelector.disk=ssd", "--set-file", "toolFile=" + demo}
		if mode != "standalone" {
			bare := harness.Command{Binary: helm, Args: append([]string{"template", "shop"}, values...)}.Run(t)
			harness.ExpectContains(t, bare.Stderr, "needs mesh.resources")
			resources := filepath.Join(t.TempDir(), "mesh.yaml")
			harness.Attache(t, "", "envoy", demo, "--for", mode, "--name", "shop", "--namespace", "shop", "--output", resources)
			values = append(values, "--set-file", "mesh.resources="+resources)
		}
		if out := (harness.Command{Binary: helm, Args: append([]string{"lint", "--strict"}, values...)}).Run(t); out.Status != 0 {
			t.Errorf("helm lint, %s: %+v", mode, out)
		}
		out := harness.Command{Binary: helm, Args: append([]string{"template", "shop"}, values...)}.Run(t)
		harness.ExpectContains(t, out.Stdout+out.Stderr, "kind: "+wantKind, "kind: Deployment", "kind: PodDisruptionBudget", "/etc/attache-secrets/api", "/readyz")
		for stream := yaml.NewDecoder(strings.NewReader(out.Stdout)); ; {
			var resource struct {
				Kind string
				Data map[string]string
				Spec struct {
					Template struct {
						Spec struct{ Containers []struct{ Args []string } }
					}
				}
			}
			if err := stream.Decode(&resource); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				t.Fatalf("%s: %v", mode, err)
			}
			if served, ok := resource.Data["tools.yaml"]; ok && served != contentOf(t, demo) {
				t.Errorf("%s: the ConfigMap holds:\n%s", mode, served)
			}
			for _, container := range resource.Spec.Template.Spec.Containers {
				expectAttacheTakes(t, container.Args)
			}
		}
	}
}

func TestTheHelmChartsValues(t *testing.T) {
	t.Parallel()
	const root, mounted = "mounts: [{file: teams/billing.yaml}]", "tools: {name: a, static: b}"
	helm := testtool.Install(t, "get-conda", "helm", "kubernetes-helm")
	dir := harness.Files{
		"tools.yaml": root, "shop.yaml": root, "other.yaml": root + "\nname: other", "teams/billing.yaml": mounted,
		"values.json": `{"mode": "istio", "toolFile": "` + root + `", "files": {"teams/billing.yaml": "` + mounted + `"}}`,
	}.Write(t)
	for name, flags := range map[string]string{"mesh": "tools.yaml --name shop --namespace shop --port 8080", "unnamed": "shop.yaml --name shop", "another": "tools.yaml"} {
		harness.Attache(t, dir, append([]string{"envoy", "--for", "istio", "-o", name}, strings.Fields(flags)...)...)
	}
	harness.Files{"windows": "\ufeff" + strings.ReplaceAll(contentOf(t, filepath.Join(dir, "another")), "\n", "\r\n")}.WriteTo(t, dir)
	for flags, want := range map[string][]string{
		"":                                  {"serviceAccountName: shop", `{key: "teams__billing.yaml", path: "teams/billing.yaml"}`, `"attache:0.`},
		"--set-file toolFile=other.yaml":    {"printed for another version of tools.yaml"},
		`--set files.teams/billing\.yaml=x`: {"printed for another version of teams/billing.yaml"},
		"--set mode=envoy-gateway,mesh.tlsSecret=tls": {"printed for --for istio"},
		"--set port=8081":                      {"printed for --port 8080"},
		"-n other":                             {"printed for --namespace shop"},
		"--set-file mesh.resources=another":    {"printed for --name attache"},
		"--set-file mesh.resources=windows":    {"printed for --name attache"},
		"--set-file mesh.resources=unnamed":    {"set name in the file"},
		"--set state.size=1Gi,replicas=2":      {"only one process"},
		"--set state.size=1Gi":                 {"kind: PersistentVolumeClaim", "/var/lib/attache", "maxSurge: 0"},
		"--set ipFamily=IPv6,podLabels.team=a": {"--status=[::]:9902", "ipFamilies: [IPv6]", "team: a"},
		"--set serviceAccount.create=false":    {"serviceAccountName: default"},
		`--set-json podAnnotations={"proxy.istio.io/config":"{\"concurrency\":4,\"proxyStatsMatcher\":{\"inclusionPrefixes\":[\"mine\"]}}"}`: {
			`{"concurrency":4,"proxyStatsMatcher":{"inclusionPrefixes":["mine","attache","cluster.attache_processor"]},"terminationDrainDuration":"35s"}`,
		},
	} {
		args := []string{"template", "shop", testtool.Path("deploy", "helm", "attache"), "-n", "shop", "-f", "values.json", "--set-file", "mesh.resources=mesh"}
		out := harness.Command{Binary: helm, Dir: dir, Args: append(args, strings.Fields(flags)...)}.Run(t)
		harness.ExpectContains(t, out.Stdout+out.Stderr, want...)
	}
}

func TestTheComposeFileIsValid(t *testing.T) {
	t.Parallel()
	out := harness.Command{
		Binary: testtool.Install(t, "get-conda", "docker-compose", "docker-compose"),
		Args:   []string{"-f", testtool.Path("deploy", "compose.yaml"), "config"},
	}.Run(t)
	var project struct {
		Services map[string]struct{ Command []string }
	}
	if err := yaml.Unmarshal([]byte(out.Stdout), &project); err != nil || out.Status != 0 {
		t.Fatalf("%v: %+v", err, out)
	}
	expectAttacheTakes(t, project.Services["bootstrap"].Command)
	expectAttacheTakes(t, project.Services["attache"].Command)
}

func TestEveryStatOfTheDashboardAndAlertsExists(t *testing.T) {
	t.Parallel()
	backend := harness.NewBackend(t, harness.JSON("1"))
	g := harness.Run(t, backend.Keys()+"tools: {name: get, http: {url: /}}\nfilters: [quota: {max: 1, per: 1h}]")
	g.Call(t, "get", "").ExpectText(t, "1")
	g.Call(t, "get", "").ExpectFailure(t, "quota")

	queries := contentOf(t, testtool.Path("deploy", "monitoring", "dashboard.json")) + contentOf(t, testtool.Path("deploy", "monitoring", "alerts.yaml"))
	wanted := regexp.MustCompile(`envoy_cluster_name="\w+"|envoy_\w+`).FindAllString(queries, -1)
	for _, grouping := range regexp.MustCompile(`by \(([\w, ]+)\)`).FindAllStringSubmatch(queries, -1) {
		for label := range strings.SplitSeq(grouping[1], ", ") {
			wanted = append(wanted, label+`="`)
		}
	}
	if len(wanted) < 20 {
		t.Fatalf("found only %v", wanted)
	}
	g.ExpectStat(t, 1, "envoy_attache_refusals")
	g.ExpectStat(t, 1, "envoy_attache_egress_ms_count") // histograms appear with Envoy's next flush
	scrape := g.Scrape(t)
	for _, name := range wanted {
		if strings.HasPrefix(name, "envoy_cluster_attache_") {
			continue // only Istio's proxy spells it so, which make test-mesh checks
		}
		if !strings.Contains(scrape, name+"{") && (!strings.Contains(name, "=") || !strings.Contains(scrape, name)) {
			t.Errorf("the scrape has no %s", name)
		}
	}
}
