// Command attache-controller keeps a workload, a tool file and a mesh's resources in step with each
// ToolGateway and its ToolServers. It is a binary of its own so that the processor carries no Kubernetes client.
package main

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/alecthomas/kong"
	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/attache-mcp/attache/cmd/attache/resources"
)

const controllerName = "attache-controller"

// version is set by the Makefile.
var version string

type flags struct {
	Image             string           `required:"" help:"The image of the gateways' pods."`
	GatewayNamespaces []string         `name:"gateway-namespace" required:"" placeholder:"NAME" help:"A namespace whose ToolGateways are served."`
	Resync            time.Duration    `default:"30s" help:"How often to read Secrets and ConfigMaps again, and to undo changes to what was made."`
	LeaseNamespace    string           `placeholder:"NAME" help:"Where replicas elect a leader. Without it, run only one."`
	Probes            string           `placeholder:"ADDR" help:"Where to serve /healthz."`
	Metrics           string           `placeholder:"ADDR" help:"Where to serve /metrics."`
	Version           kong.VersionFlag `help:"Print the version."`
}

func main() {
	var f flags
	line := kong.Parse(&f, kong.Name(controllerName), kong.Vars{"version": controllerName + " " + cmp.Or(version, "devel")},
		kong.Description("Serves ToolGateway and ToolServer resources. Outside a cluster it reads KUBECONFIG."))
	if f.Resync < time.Second {
		line.Fatalf("--resync must be at least 1s")
	}
	logger := logr.FromSlogHandler(slog.NewJSONHandler(os.Stderr, nil))
	log.SetLogger(logger)
	klog.SetLogger(logger)
	line.FatalIfErrorf(run(signals.SetupSignalHandler(), f))
}

func run(ctx context.Context, f flags) error {
	cluster, err := config.GetConfig()
	if err != nil {
		return err
	}
	m, err := manager.New(cluster, manager.Options{
		HealthProbeBindAddress: f.Probes, Metrics: metrics.Options{BindAddress: cmp.Or(f.Metrics, "0")},
		LeaderElection: f.LeaseNamespace != "", LeaderElectionNamespace: f.LeaseNamespace,
		LeaderElectionID: controllerName, LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return err
	}
	if err := m.AddHealthzCheck("ping", healthz.Ping); err != nil {
		return err
	}
	// This client has no cache: one of Secrets would need the right to list them, and a stale status would lose track of what was made.
	direct, err := client.New(cluster, client.Options{HTTPClient: m.GetHTTPClient(), Mapper: m.GetRESTMapper()})
	if err != nil {
		return err
	}
	err = builder.ControllerManagedBy(m).
		For(newObject(resources.APIVersion, resources.KindGateway)).
		Watches(newObject(resources.APIVersion, resources.KindServer), handler.EnqueueRequestsFromMapFunc(gatewayOf)).
		WithEventFilter(predicate.GenerationChangedPredicate{}).
		Complete(&reconciler{Client: client.WithFieldOwner(direct, controllerName), watched: m.GetCache(), flags: f})
	if err != nil {
		return err
	}
	return m.Start(ctx)
}
