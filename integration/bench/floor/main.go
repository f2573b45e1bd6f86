// Command floor is the least that a processor of attache's design can cost. It has attache's Envoy
// settings, gRPC server, egress client and collector pace, and does no work: it reads a request
// without looking at it, fetches a URL and discards the body, and sends a reply made beforehand.
package main

import (
	"context"
	"errors"
	"flag"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/attache-mcp/attache/compose/kinds"
	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/envoy/egress"
	"github.com/attache-mcp/attache/envoy/launch"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/heap"
	"github.com/attache-mcp/attache/internal/metadata"
	"github.com/attache-mcp/attache/processor"
	"github.com/attache-mcp/attache/processor/transport"
)

var (
	file      = flag.String("file", "", "the tool file from which Envoy is configured")
	listen    = flag.String("listen", "", "where clients connect")
	upstream  = flag.String("fetch", "", "the URL to fetch for each request, which then counts as a tool call")
	replyFile = flag.String("reply", "", "the file that holds the reply")
)

func main() {
	flag.Parse()
	if err := serve(); err != nil {
		log.Fatal(err)
	}
}

func serve() error {
	heap.Pace()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	tree, problems := config.Load(*file, config.Options{Kinds: kinds.All})
	if problems.Failed() {
		return errors.New(problems.All()[0].String())
	}
	reply, err := os.ReadFile(*replyFile)
	if err != nil {
		return err
	}
	listener, err := net.Listen("unix", filepath.Join(filepath.Dir(*file), "floor.sock"))
	if err != nil {
		return err
	}
	binary, err := launch.Find(os.Getenv("ENVOY_BIN"))
	if err != nil {
		return err
	}
	addresses := envoy.Options{Listen: envoy.Address(*listen), Processor: envoy.Address("unix:" + listener.Addr().String())}
	proxy, err := launch.Start(ctx, launch.Options{Binary: binary, Options: addresses, Workers: 1}, tree)
	if err != nil {
		return err
	}
	defer proxy.Stop()

	f := &floor{reply: reply, transport: egress.New(proxy.Egress()).Transport(tree.Root), stats: listStats}
	if *upstream != "" {
		f.stats = callStats
		if f.fetch, err = http.NewRequest(http.MethodGet, *upstream, nil); err != nil {
			return err
		}
	}
	server := processor.NewServer(f, processor.Options{})
	context.AfterFunc(ctx, server.Stop)
	return server.Serve(listener)
}

// Envoy keeps the same stats as it does for attache.
var (
	listStats = []transport.Field{{Name: metadata.Method, Value: "tools/list"}, {Name: metadata.Era, Value: "modern"}}
	callStats = []transport.Field{
		{Name: metadata.Method, Value: "tools/call"}, {Name: metadata.Era, Value: "modern"},
		{Name: metadata.Outcome, Value: "ok"}, {Name: metadata.Server, Value: "bench"}, {Name: metadata.Tool, Value: "tool_0"},
	}
	replyHeader = []transport.Field{{Name: "content-type", Value: "application/json"}}
)

type floor struct {
	transport http.RoundTripper
	fetch     *http.Request
	reply     []byte
	stats     []transport.Field
}

// Serve leaves a request that fails unanswered, which Envoy makes a 503.
func (f *floor) Serve(_ context.Context, _ *transport.Head, wire transport.Wire) {
	for last := false; !last; {
		var err error
		if _, last, err = wire.Read(); err != nil {
			return
		}
	}
	if f.fetch != nil {
		response, err := f.transport.RoundTrip(f.fetch)
		if err != nil {
			return
		}
		defer response.Body.Close()
		if _, err := io.Copy(io.Discard, response.Body); err != nil || response.StatusCode != http.StatusOK {
			return
		}
	}
	_ = wire.Reply(http.StatusOK, replyHeader, f.reply, f.stats)
}
