// Package grpctest is a grpc-go server for tests, whose one service has every type of field.
package grpctest

import (
	"context"
	_ "embed"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/bufbuild/protocompile"
	_ "google.golang.org/genproto/googleapis/api/annotations" // which the proto imports
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	reflectionv1alpha "google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"
)

// Proto is the source of the service test.v1.Lab.
//
//go:embed lab.proto
var Proto string

// Compile returns the descriptor of a .proto file, which may import Google's common ones.
func Compile(ctx context.Context, source string) (protoreflect.FileDescriptor, error) {
	const name = "test.proto"
	compiler := protocompile.Compiler{Resolver: protocompile.ResolverFunc(func(path string) (found protocompile.SearchResult, err error) {
		if path == name {
			return protocompile.SearchResult{Source: strings.NewReader(source)}, nil
		}
		found.Desc, err = protoregistry.GlobalFiles.FindFileByPath(path)
		return found, err
	})}
	files, err := compiler.Compile(ctx, name)
	if err != nil {
		return nil, err
	}
	return files[0], nil
}

// Options is what can vary in a Server.
type Options struct {
	// Address defaults to a free port on loopback.
	Address string
	// Reflection is "v1", "v1alpha", or empty for none.
	Reflection string
	// Token, where set, is the bearer token that every call must have.
	Token  string
	Server []grpc.ServerOption
}

// Server serves Lab until the test ends, or until it is stopped.
type Server struct {
	*grpc.Server
	// Host is host:port.
	Host string

	mu           sync.Mutex
	begun, ended map[string]int
}

// Start starts a server.
func Start(t testing.TB, options Options) *Server {
	t.Helper()
	file, err := Compile(t.Context(), Proto)
	if err != nil {
		t.Fatal(err)
	}
	if options.Address == "" {
		options.Address = "127.0.0.1:0"
	}
	listener, err := net.Listen("tcp", options.Address)
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{Host: listener.Addr().String(), begun: map[string]int{}, ended: map[string]int{}}
	s.Server = grpc.NewServer(append(options.Server, grpc.StreamInterceptor(options.authenticate))...)
	service := file.Services().Get(0)
	description := &grpc.ServiceDesc{ServiceName: string(service.FullName())}
	for i := range service.Methods().Len() {
		method := service.Methods().Get(i)
		description.Streams = append(description.Streams, grpc.StreamDesc{
			StreamName: string(method.Name()), ServerStreams: method.IsStreamingServer(), ClientStreams: method.IsStreamingClient(),
			Handler: func(_ any, stream grpc.ServerStream) error { return s.handle(method, stream) },
		})
	}
	s.RegisterService(description, nil)

	files := &protoregistry.Files{}
	if err := files.RegisterFile(file); err != nil {
		t.Fatal(err)
	}
	switch reflected := (reflection.ServerOptions{Services: s, DescriptorResolver: files}); options.Reflection {
	case "v1":
		reflectionv1.RegisterServerReflectionServer(s, reflection.NewServerV1(reflected))
	case "v1alpha":
		reflectionv1alpha.RegisterServerReflectionServer(s, reflection.NewServer(reflected))
	}
	go func() { _ = s.Serve(listener) }() // it ends when the server is stopped
	t.Cleanup(s.Stop)
	return s
}

func (o Options) authenticate(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
	if given := strings.Join(metadata.ValueFromIncomingContext(stream.Context(), "authorization"), ""); o.Token != "" && given != "Bearer "+o.Token {
		return status.Errorf(codes.Unauthenticated, "%q is not the token", given)
	}
	return next(server, stream)
}

// Calls returns how many calls have begun, and how many have ended, with a script of this id.
func (s *Server) Calls(id string) (begun, ended int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.begun[id], s.ended[id]
}

func (s *Server) count(counts map[string]int, id string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	counts[id]++
	return counts[id]
}

func (s *Server) handle(method protoreflect.MethodDescriptor, stream grpc.ServerStream) error {
	request, ctx := dynamicpb.NewMessage(method.Input()), stream.Context()
	if err := stream.RecvMsg(request); err != nil {
		return err
	}
	if method.Input() == method.Output() {
		return stream.SendMsg(request)
	}
	script := func(name protoreflect.Name) protoreflect.Value {
		return request.Get(method.Input().Fields().ByName(name))
	}
	attempt := s.count(s.begun, script("id").String())
	defer s.count(s.ended, script("id").String())
	stream.SetTrailer(metadata.Pairs("x-attempt", fmt.Sprint(attempt)))

	seen, fields := dynamicpb.NewMessage(method.Output()), method.Output().Fields()
	for number := range int32(script("messages").Int()) {
		seen.Set(fields.ByName("number"), protoreflect.ValueOf(number))
		if err := stream.SendMsg(seen); err != nil {
			return err
		}
	}
	if until := int(script("until_attempt").Int()); until == 0 || attempt < until {
		if script("hang").Bool() {
			<-ctx.Done()
			return ctx.Err()
		}
		if code := codes.Code(script("status_code").Int()); code != codes.OK {
			detailed, _ := status.New(code, "100% refusé").WithDetails(&errdetails.ErrorInfo{Reason: "SCRIPTED"}) // it fails only for OK
			return detailed.Err()
		}
	}
	if method.IsStreamingServer() {
		return nil
	}
	received, _ := metadata.FromIncomingContext(ctx)
	for name, values := range received {
		seen.Mutable(fields.ByName("metadata")).Map().Set(protoreflect.ValueOf(name).MapKey(), protoreflect.ValueOf(strings.Join(values, ",")))
	}
	_, hasDeadline := ctx.Deadline()
	seen.Set(fields.ByName("has_deadline"), protoreflect.ValueOf(hasDeadline))
	return stream.SendMsg(seen)
}
