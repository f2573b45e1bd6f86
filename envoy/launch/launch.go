// Package launch runs an Envoy as a child process, and keeps its configuration in step with the tool file.
package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/internal/config"
)

const (
	// drainTime is how long a replaced listener keeps its live streams. They end by themselves;
	// Envoy's default would cut them after ten minutes.
	drainTime = 7 * 24 * time.Hour
	stopGrace = 5 * time.Second
)

// Options says which Envoy to run, and how.
type Options struct {
	Binary Binary
	// Options' Version comes from Binary. Port 0 stands for a free port. Without Egress or Admin,
	// that listener is a socket in the private directory; without Listen there is no ingress.
	envoy.Options
	// Workers is the number of worker threads. The default is one for each CPU that this process may use.
	Workers int
	Log     *zap.Logger
}

// Envoy is a running Envoy.
type Envoy struct {
	options Options
	dir     string
	process *os.Process
	log     *logForwarder
	admin   *http.Client

	done chan struct{}
	err  error // set before done is closed

	mu      sync.Mutex // held while applying
	applied *envoy.Dynamic
	written map[string]string // each file's version, by name
}

// Start runs Envoy with the configuration for tree, and returns once it serves. ctx bounds only
// the wait: Envoy runs until Stop, or until this process ends in any way.
func Start(ctx context.Context, options Options, tree *config.Tree) (_ *Envoy, err error) {
	options.Version = options.Binary.Version
	options.SystemRoots = cmp.Or(options.SystemRoots, systemRoots())
	options.Log = cmp.Or(options.Log, zap.NewNop())
	dir, err := os.MkdirTemp("", "attache-envoy-")
	if err != nil {
		return nil, err
	}
	e := &Envoy{options: options, dir: dir, done: make(chan struct{}), written: map[string]string{}}
	defer func() {
		if err != nil {
			e.Stop()
		}
	}()
	if err := e.claimAddresses(); err != nil {
		return nil, err
	}
	if e.applied, err = e.configure(tree); err != nil {
		return nil, err
	}
	clusters, err := envoy.ClustersFile(e.applied.Clusters)
	if err != nil {
		return nil, err
	}
	bootstrap, err := protojson.Marshal(e.applied.Bootstrap)
	if err != nil {
		return nil, err
	}
	files := append([]envoy.File{clusters}, e.applied.Rest...)
	if err := e.write(append(files, envoy.File{Name: bootstrapFile, Version: "only", Data: bootstrap})); err != nil {
		return nil, err
	}
	if err := e.spawn(); err != nil {
		return nil, err
	}
	if err := e.await(ctx, files); err != nil {
		return nil, err
	}
	return e, nil
}

// Listen returns where clients connect, with the port that was chosen.
func (e *Envoy) Listen() envoy.Address { return e.options.Listen }

// Admin returns where the stats are served.
func (e *Envoy) Admin() envoy.Address { return e.options.Admin }

// Egress returns where upstream requests go.
func (e *Envoy) Egress() envoy.Address { return e.options.Egress }

// PID returns Envoy's process id.
func (e *Envoy) PID() int { return e.process.Pid }

// Done is closed once Envoy has exited, for whatever reason.
func (e *Envoy) Done() <-chan struct{} { return e.done }

// Err waits for Done, and says how Envoy exited.
func (e *Envoy) Err() error {
	<-e.done
	return e.err
}

// Stop ends Envoy, which cuts its live requests, and removes its directory.
func (e *Envoy) Stop() {
	defer os.RemoveAll(e.dir)
	if e.process == nil {
		return
	}
	// Signalling fails only for a process that has already exited.
	_ = e.process.Signal(syscall.SIGTERM)
	select {
	case <-e.done:
	case <-time.After(stopGrace):
		_ = e.process.Kill()
		<-e.done
	}
}

// claimAddresses binds each address for a moment, which resolves port 0, and reports a port in use
// more plainly than Envoy would.
func (e *Envoy) claimAddresses() error {
	o := &e.options
	o.Egress = cmp.Or(o.Egress, envoy.Address("unix:"+filepath.Join(e.dir, "egress.sock")))
	o.Admin = cmp.Or(o.Admin, envoy.Address("unix:"+filepath.Join(e.dir, "admin.sock")))
	for _, claim := range []struct {
		role    string
		address *envoy.Address
	}{{"MCP endpoint", &o.Listen}, {"admin listener", &o.Admin}, {"egress listener", &o.Egress}} {
		if *claim.address == "" {
			continue
		}
		if err := claim.address.Check(); err != nil {
			return fmt.Errorf("the %s: %w", claim.role, err)
		}
		host, port := claim.address.HostPort()
		if host == "" {
			continue
		}
		listener, err := net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(port)))
		if errors.Is(err, syscall.EADDRINUSE) {
			return fmt.Errorf("the %s cannot listen on %s: address already in use; stop what holds it, or choose another", claim.role, *claim.address)
		} else if err != nil {
			return fmt.Errorf("the %s cannot listen on %s: %w", claim.role, *claim.address, err)
		}
		defer listener.Close() // only once all are bound, so that no two get the same port
		_, chosen, _ := net.SplitHostPort(listener.Addr().String())
		*claim.address = envoy.Address(net.JoinHostPort(host, chosen))
	}
	return nil
}

func (e *Envoy) spawn() error {
	e.log = &logForwarder{log: e.options.Log.Named("envoy")}
	e.admin = adminClient(e.options.Admin)
	command := exec.Command(e.options.Binary.Path,
		"--config-path", filepath.Join(e.dir, bootstrapFile),
		"--concurrency", strconv.Itoa(cmp.Or(e.options.Workers, runtime.GOMAXPROCS(0))),
		"--disable-hot-restart",
		"--drain-strategy", "immediate",
		"--drain-time-s", strconv.Itoa(int(drainTime.Seconds())),
		"--file-flush-interval-msec", "500",
		"--log-level", "warn",
		"--log-format", logFormat,
		"--log-format-escaped",
	)
	command.Stdout, command.Stderr = os.Stdout, e.log

	started := make(chan error)
	go func() {
		// Linux signals the child when the thread that started it ends, so that thread must last.
		runtime.LockOSThread()
		release, err := startTethered(command)
		started <- err
		if err != nil {
			return
		}
		_ = command.Wait() // ProcessState says the same, and also covers a clean exit
		release()
		e.err = fmt.Errorf("the Envoy process ended (%s)%s", command.ProcessState, e.log.lastFault())
		close(e.done)
	}()
	if err := <-started; err != nil {
		return fmt.Errorf("starting Envoy: %w", err)
	}
	e.process = command.Process
	return nil
}
