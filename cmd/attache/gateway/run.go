package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"go.uber.org/zap"

	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/envoy/egress"
	"github.com/attache-mcp/attache/envoy/launch"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/logging"
)

// DefaultListen is where clients connect unless a flag or the file says otherwise.
const DefaultListen = "127.0.0.1:8080"

// Run serves a file behind an Envoy of its own until ctx ends. Once it serves, it passes its origin and path to ready.
func Run(ctx context.Context, options Options, own launch.Options, ready func(origin, path string)) error {
	// The processor believes whoever connects, so its socket is in a folder that only this user can enter.
	dir, err := os.MkdirTemp("", "attache-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	own.Processor, own.Log = envoy.Address("unix:"+filepath.Join(dir, "processor.sock")), options.Log.Logger
	listener, err := listen(own.Processor)
	if err != nil {
		return err
	}
	defer listener.Close()

	proxy := &ownEnvoy{options: own, listenFlag: own.Listen, ingress: true}
	return (&gateway{Options: options, proxy: proxy, jwksRefresh: own.JWKSRefresh}).serve(ctx, listener, nil, func(tree *config.Tree) {
		scheme := "http"
		if tree.Endpoint.TLS != nil {
			scheme = "https"
		}
		ready(fmt.Sprintf("%s://%s", scheme, proxy.running.Listen()), tree.Endpoint.Path.Value)
	})
}

// Serve runs the processor alone, for an Envoy that someone else runs, until ctx ends.
func Serve(ctx context.Context, options Options, grpc, egressAt envoy.Address, mutualTLS *tls.Config) error {
	listener, err := listen(grpc)
	if err != nil {
		return err
	}
	defer listener.Close()
	client := egress.New(egressAt)
	return (&gateway{Options: options, proxy: &foreignEnvoy{client}, egress: client}).serve(ctx, listener, mutualTLS, func(*config.Tree) {
		options.Log.Info("serving ext_proc", zap.String("grpc", string(grpc)))
	})
}

// Private compiles a parsed file behind an Envoy that no client can reach, for the length of use.
// Its state is its own and it keeps no audit log, so that trying a call disturbs no replica.
// Where adapt is set, it may change the compiler first.
func Private(ctx context.Context, log *logging.Log, envoyFlag string, tree *config.Tree, problems *config.Problems,
	adapt func(*Compiler), use func(*Loaded) error,
) error {
	return (&gateway{Options: Options{Log: log}}).runPrivately(ctx, envoyFlag, tree, problems, adapt, use)
}

func (g *gateway) runPrivately(ctx context.Context, envoyFlag string, tree *config.Tree, problems *config.Problems,
	adapt func(*Compiler), use func(*Loaded) error,
) (err error) {
	g.Log.Hide(tree.Secrets)
	tree.Endpoint.State.Redis, tree.Endpoint.State.File, tree.Endpoint.Audit = config.Text{}, config.Path{}, nil
	proxy := &ownEnvoy{options: launch.Options{Workers: 1, Log: g.Log.Logger}}
	if proxy.options.Binary, err = launch.Find(envoyFlag); err != nil {
		return err
	}
	g.proxy = proxy
	defer func() { err = errors.Join(err, g.close()) }()
	if err := g.start(ctx, tree, problems); err != nil {
		return err
	}
	g.compiler.Env.WaitForUpstreams = true
	return g.compiler.with(ctx, tree, problems, adapt, use)
}

// ListenAddress returns where clients connect: as the flag says, else as the file does, else the default.
func ListenAddress(flag envoy.Address, tree *config.Tree) envoy.Address {
	return cmp.Or(flag, envoy.Address(tree.Endpoint.Listen.Or(DefaultListen)))
}

func listen(at envoy.Address) (net.Listener, error) {
	network, address := at.Network()
	if info, err := os.Lstat(address); network == "unix" && err == nil && info.Mode().Type() == os.ModeSocket {
		// A killed process leaves its socket behind, which refuses connections.
		if connection, err := net.Dial(network, address); errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(address) // if that fails, so does listening
		} else if err == nil {
			connection.Close()
		}
	}
	return net.Listen(network, address)
}
