// Package processor is the ext_proc service that Envoy calls. It presents each gRPC stream to the
// endpoint as one HTTP exchange, and is the only package that sees ext_proc messages.
package processor

import (
	"context"
	"crypto/tls"
	"math"
	"net"
	"runtime"
	"time"

	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/attache-mcp/attache/processor/transport"
)

const (
	// Workers keep their grown stacks from one request to the next. A stream that finds them all
	// busy gets a goroutine of its own.
	streamWorkers = 128
	// Fixed windows spare gRPC the pings with which it would otherwise size them.
	streamWindow, connectionWindow = 1 << 20, 16 << 20
	ioBuffer                       = 128 << 10
)

// Handler answers HTTP exchanges, as an *endpoint.Endpoint does. Its ctx ends when the client leaves.
type Handler interface {
	Serve(ctx context.Context, head *transport.Head, wire transport.Wire)
}

// Options configures a Server.
type Options struct {
	// TLS, where set, secures the listener. The processor believes whoever can connect, so it
	// should require a client certificate.
	TLS *tls.Config
	Log *zap.Logger
}

// Server is a gRPC server with the ext_proc and health services.
type Server struct {
	grpc   *grpc.Server
	health *health.Server
}

// NewServer returns a server that reports itself healthy.
func NewServer(handler Handler, options Options) *Server {
	settings := []grpc.ServerOption{
		grpc.NumStreamWorkers(streamWorkers),
		grpc.StaticStreamWindowSize(streamWindow),
		grpc.StaticConnWindowSize(connectionWindow),
		grpc.ReadBufferSize(ioBuffer),
		grpc.WriteBufferSize(ioBuffer),
		// Envoy's buffers bound one chunk, and limits.request their sum, with a better answer than gRPC's.
		grpc.MaxRecvMsgSize(math.MaxInt32),
		// By default gRPC hangs up on a mesh that pings more often than every five minutes.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
	}
	if options.TLS != nil {
		settings = append(settings, grpc.Creds(credentials.NewTLS(options.TLS)))
	}
	if options.Log == nil {
		options.Log = zap.NewNop()
	}
	s := &Server{grpc: grpc.NewServer(settings...), health: health.NewServer()}
	extprocv3.RegisterExternalProcessorServer(s.grpc, &service{handler: handler, log: options.Log})
	grpc_health_v1.RegisterHealthServer(s.grpc, s.health)
	s.SetServing(true)
	return s
}

// Serve accepts connections until the server stops.
func (s *Server) Serve(listener net.Listener) error { return s.grpc.Serve(listener) }

// SetServing sets what the health service reports.
func (s *Server) SetServing(serving bool) {
	state := grpc_health_v1.HealthCheckResponse_NOT_SERVING
	if serving {
		state = grpc_health_v1.HealthCheckResponse_SERVING
	}
	s.health.SetServingStatus("", state)
	s.health.SetServingStatus(extprocv3.ExternalProcessor_ServiceDesc.ServiceName, state)
}

// GracefulStop lets the replies already written reach Envoy, then stops. Drain the endpoint first:
// a stream that is still open after a second is cut.
func (s *Server) GracefulStop() {
	s.health.Shutdown()
	stopped := make(chan struct{})
	go func() {
		s.grpc.GracefulStop()
		close(stopped)
	}()
	select {
	case <-stopped:
	case <-time.After(time.Second):
		// gRPC's Stop waits behind a GracefulStop whose handlers have not returned.
		go s.Stop()
	}
}

// Stop cuts every stream, which Envoy reports to their clients as a failure.
func (s *Server) Stop() { s.grpc.Stop() }

type service struct {
	extprocv3.UnimplementedExternalProcessorServer
	handler Handler
	log     *zap.Logger
}

// Process serves one HTTP request. It ends with OK only once the request has been answered,
// because on OK Envoy forwards an unanswered one.
func (s *service) Process(stream extprocv3.ExternalProcessor_ProcessServer) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			// Only the runtime's own words are sure to hold nothing of the caller's.
			fault, _ := cause.(runtime.Error)
			s.log.Error("a request panicked", zap.Error(fault), zap.StackSkip("stack", 1))
			err = status.Error(codes.Internal, "attache failed")
		}
	}()
	first, err := stream.Recv()
	if err != nil {
		return status.Error(codes.Aborted, "the stream ended before the request headers")
	}
	if err := checkMode(first); err != nil {
		s.log.Error("Envoy's ext_proc filter is not set up for attache", zap.Error(err))
		return status.Error(codes.FailedPrecondition, err.Error())
	}
	head := readHead(stream.Context(), first)
	w := &wire{stream: stream, hasClaims: head.Claims != nil, bodyEnded: first.GetRequestHeaders().GetEndOfStream()}
	s.handler.Serve(stream.Context(), head, w)
	if !w.answered.Load() {
		return status.Error(codes.Aborted, "the request was not answered")
	}
	return nil
}
