package main

import (
	"context"
	"net"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/attache-mcp/attache/compose/grpc/grpctest"
)

// grpcBackend answers every call with the small catalog.
type grpcBackend struct {
	*grpc.Server
	address string
}

func startGRPCBackend() (*grpcBackend, error) {
	reply, err := encodedCatalog()
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		if err := stream.RecvMsg(&emptypb.Empty{}); err != nil {
			return err
		}
		return stream.SendMsg(reply)
	}))
	go func() { _ = server.Serve(listener) }() // it ends when the server is stopped
	return &grpcBackend{server, listener.Addr().String()}, nil
}

// encodedCatalog holds the catalog as unknown fields, which are sent without being encoded again.
func encodedCatalog() (proto.Message, error) {
	var source strings.Builder
	if err := configs.ExecuteTemplate(&source, "catalogs.proto.tmpl", nil); err != nil {
		return nil, err
	}
	file, err := grpctest.Compile(context.Background(), source.String())
	if err != nil {
		return nil, err
	}
	catalog, reply := dynamicpb.NewMessage(file.Messages().ByName("Catalog")), &emptypb.Empty{}
	if err := protojson.Unmarshal(catalogs["small"], catalog); err != nil {
		return nil, err
	}
	encoded, err := proto.Marshal(catalog)
	reply.ProtoReflect().SetUnknown(encoded)
	return reply, err
}
