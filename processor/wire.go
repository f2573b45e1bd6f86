package processor

import (
	"errors"
	"strconv"
	"sync/atomic"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/attache-mcp/attache/internal/metadata"
	"github.com/attache-mcp/attache/processor/transport"
)

// wire is an ext_proc stream as a transport.Wire. It never answers the header message: while that
// is withheld, Envoy streams the body and accepts a local reply of either kind.
type wire struct {
	stream    extprocv3.ExternalProcessor_ProcessServer
	hasClaims bool
	bodyEnded bool
	answered  atomic.Bool
}

// Read stops at the first end of stream, since Envoy 1.37 can repeat the final chunk.
func (w *wire) Read() (chunk []byte, last bool, err error) {
	if w.bodyEnded {
		return nil, true, nil
	}
	message, err := w.receive()
	if err != nil {
		return nil, false, err
	}
	switch part := message.GetRequest().(type) {
	case *extprocv3.ProcessingRequest_RequestBody:
		chunk, w.bodyEnded = part.RequestBody.GetBody(), part.RequestBody.GetEndOfStream()
	case *extprocv3.ProcessingRequest_RequestTrailers:
		w.bodyEnded = true
	case nil: // flow control only
	default:
		return nil, false, errors.New("expected the request's body")
	}
	return chunk, w.bodyEnded, nil
}

var metadataField = new(extprocv3.ProcessingRequest).ProtoReflect().Descriptor().Fields().ByName("metadata_context").Number()

// receive returns the next message. It skips a token's claims, which Envoy repeats with every chunk
// of the body and which cost more to decode than all the rest.
func (w *wire) receive() (*extprocv3.ProcessingRequest, error) {
	if !w.hasClaims {
		return w.stream.Recv()
	}
	var undecoded emptypb.Empty
	if err := w.stream.RecvMsg(&undecoded); err != nil {
		return nil, err
	}
	message := &extprocv3.ProcessingRequest{}
	for rest := undecoded.ProtoReflect().GetUnknown(); len(rest) > 0; {
		number, _, size := protowire.ConsumeField(rest) // RecvMsg has checked that the fields are whole
		if number != metadataField {
			if err := (proto.UnmarshalOptions{Merge: true}).Unmarshal(rest[:size], message); err != nil {
				return nil, err
			}
		}
		rest = rest[size:]
	}
	return message, nil
}

func (w *wire) Reply(status int, header []transport.Field, body []byte, stats []transport.Field) error {
	options := make([]*corev3.HeaderValueOption, len(header))
	for i, field := range header {
		options[i] = &corev3.HeaderValueOption{Header: headerValue(field), AppendAction: corev3.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD}
		if i > 0 && header[i-1].Name == field.Name { // such as a second Set-Cookie
			options[i].Append = wrapperspb.Bool(true) //nolint:staticcheck // ext_proc reads only this field, not AppendAction
		}
	}
	w.answered.Store(true)
	return w.stream.Send(&extprocv3.ProcessingResponse{
		DynamicMetadata: dynamicMetadata(stats),
		Response: &extprocv3.ProcessingResponse_ImmediateResponse{ImmediateResponse: &extprocv3.ImmediateResponse{
			Status:  &typev3.HttpStatus{Code: typev3.StatusCode(status)},
			Headers: &extprocv3.HeaderMutation{SetHeaders: options},
			Body:    body,
			Details: "attache",
		}},
	})
}

func (w *wire) Open(status int, header, stats []transport.Field) error {
	values := []*corev3.HeaderValue{headerValue(transport.Field{Name: ":status", Value: strconv.Itoa(status)})}
	for _, field := range header {
		values = append(values, headerValue(field))
	}
	return w.sendPart(stats, &extprocv3.StreamedImmediateResponse{
		Response: &extprocv3.StreamedImmediateResponse_HeadersResponse{
			HeadersResponse: &extprocv3.HttpHeaders{Headers: &corev3.HeaderMap{Headers: values}},
		},
	})
}

func (w *wire) Write(data []byte) error { return w.sendPart(nil, bodyPart(data, false)) }

func (w *wire) Close(data []byte, stats []transport.Field) error {
	w.answered.Store(true)
	return w.sendPart(stats, bodyPart(data, true))
}

func (w *wire) sendPart(stats []transport.Field, part *extprocv3.StreamedImmediateResponse) error {
	return w.stream.Send(&extprocv3.ProcessingResponse{
		DynamicMetadata: dynamicMetadata(stats),
		Response:        &extprocv3.ProcessingResponse_StreamedImmediateResponse{StreamedImmediateResponse: part},
	})
}

func bodyPart(data []byte, last bool) *extprocv3.StreamedImmediateResponse {
	return &extprocv3.StreamedImmediateResponse{Response: &extprocv3.StreamedImmediateResponse_BodyResponse{
		BodyResponse: &extprocv3.StreamedBodyResponse{Body: data, EndOfStream: last},
	}}
}

func headerValue(field transport.Field) *corev3.HeaderValue {
	return &corev3.HeaderValue{Key: field.Name, RawValue: []byte(field.Value)}
}

func dynamicMetadata(stats []transport.Field) *structpb.Struct {
	if len(stats) == 0 {
		return nil
	}
	fields := make(map[string]*structpb.Value, len(stats))
	for _, stat := range stats {
		fields[stat.Name] = structpb.NewStringValue(stat.Value)
	}
	return &structpb.Struct{Fields: map[string]*structpb.Value{
		metadata.Namespace: structpb.NewStructValue(&structpb.Struct{Fields: fields}),
	}}
}
