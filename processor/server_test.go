package processor_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"math/big"
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	filterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	grpcmetadata "google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config/configtest"
	"github.com/attache-mcp/attache/internal/state"
	"github.com/attache-mcp/attache/processor"
	"github.com/attache-mcp/attache/processor/endpoint"
	"github.com/attache-mcp/attache/processor/transport"
)

type handlerFunc func(context.Context, *transport.Head, transport.Wire)

func (f handlerFunc) Serve(ctx context.Context, head *transport.Head, wire transport.Wire) {
	f(ctx, head, wire)
}

type stream = extprocv3.ExternalProcessor_ProcessClient

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func start(t *testing.T, handler processor.Handler, options processor.Options) (*processor.Server, string) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	server := processor.NewServer(handler, options)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return server, listener.Addr().String()
}

func dial(t *testing.T, address string, security credentials.TransportCredentials) *grpc.ClientConn {
	connection := must(grpc.NewClient(address, grpc.WithTransportCredentials(security), grpc.WithNoProxy()))
	t.Cleanup(func() { _ = connection.Close() })
	return connection
}

func connect(t *testing.T, handler processor.Handler) extprocv3.ExternalProcessorClient {
	_, address := start(t, handler, processor.Options{})
	return extprocv3.NewExternalProcessorClient(dial(t, address, insecure.NewCredentials()))
}

func send(ctx context.Context, client extprocv3.ExternalProcessorClient, messages ...*extprocv3.ProcessingRequest) stream {
	s := must(client.Process(ctx))
	for _, message := range messages {
		_ = s.Send(message) // Recv reports a stream that has failed
	}
	return s
}

func request(text string) *extprocv3.ProcessingRequest {
	message := &extprocv3.ProcessingRequest{}
	return must(message, protojson.Unmarshal([]byte(text), message))
}

func headers(end bool, pairs ...string) *extprocv3.ProcessingRequest {
	fields := &corev3.HeaderMap{}
	for i := 0; i < len(pairs); i += 2 {
		fields.Headers = append(fields.Headers, &corev3.HeaderValue{Key: pairs[i], RawValue: []byte(pairs[i+1])})
	}
	return &extprocv3.ProcessingRequest{Request: &extprocv3.ProcessingRequest_RequestHeaders{
		RequestHeaders: &extprocv3.HttpHeaders{Headers: fields, EndOfStream: end},
	}}
}

func body(data string, end bool) *extprocv3.ProcessingRequest {
	return &extprocv3.ProcessingRequest{Request: &extprocv3.ProcessingRequest_RequestBody{
		RequestBody: &extprocv3.HttpBody{Body: []byte(data), EndOfStream: end},
	}}
}

// expect reads the responses, given in protobuf's JSON, and then the end of the stream.
func expect(t *testing.T, s stream, responses ...string) {
	t.Helper()
	for _, text := range responses {
		want := &extprocv3.ProcessingResponse{}
		if diff := cmp.Diff(must(want, protojson.Unmarshal([]byte(text), want)), must(s.Recv()), protocmp.Transform()); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
	if _, err := s.Recv(); !errors.Is(err, io.EOF) {
		t.Errorf("the stream ended with %v, want OK", err)
	}
}

func TestHead(t *testing.T) {
	t.Parallel()
	heads := make(chan *transport.Head, 1)
	client := connect(t, handlerFunc(func(_ context.Context, head *transport.Head, _ transport.Wire) { heads <- head }))
	ada := []map[string]any{{"sub": "ada"}}
	for name, test := range map[string]struct {
		told string
		want transport.Head
	}{
		"attache and Istio": {`"metadataContext":{"filterMetadata":{"envoy.filters.http.jwt_authn":{"payload":{"sub":"ada"}}}}`, transport.Head{Claims: ada}},
		"Envoy Gateway":     {`"metadataContext":{"filterMetadata":{"envoy.filters.http.jwt_authn":{"attache-0":{"sub":"ada"}}}}`, transport.Head{Claims: ada}},
		"another's metadata": {
			`"metadataContext":{"filterMetadata":{"envoy.filters.http.jwt_authn":{"header":{"sub":"eve"}},"other":{"payload":{"sub":"eve"}}}}`,
			transport.Head{},
		},
		"a rejected token": {
			`"metadataContext":{"filterMetadata":{"envoy.filters.http.jwt_authn":{"failure":{"code":3,"message":"Jwt is expired"}}}}`,
			transport.Head{TokenFault: "Jwt is expired"},
		},
		"a peer": {
			`"attributes":{"envoy.filters.http.ext_proc":{"connection.subject_peer_certificate":"CN=a","connection.uri_san_peer_certificate":"spiffe://a"}}`,
			transport.Head{Peer: "spiffe://a"},
		},
	} {
		first := request("{" + test.told + "}")
		first.Request = headers(true, ":method", "GET", ":scheme", "https", ":authority", "a.test", ":path", "/mcp?x=1", "accept", "a", "accept", "b").GetRequest()
		send(grpcmetadata.AppendToOutgoingContext(t.Context(), "traceparent", "envoy's"), client, first)
		want, got := test.want, <-heads
		want.Method, want.Scheme, want.Authority, want.Path, want.Query = "GET", "https", "a.test", "/mcp", "x=1"
		want.Header = map[string]string{"accept": "a,b"}
		if diff := cmp.Diff(&want, got, cmpopts.IgnoreFields(want, "Span")); diff != "" || got.Span("traceparent") != "envoy's" {
			t.Errorf("%s: the span is %q (-want +got):\n%s", name, got.Span("traceparent"), diff)
		}
	}
}

func TestBodyAndReply(t *testing.T) {
	t.Parallel()
	client := connect(t, handlerFunc(func(_ context.Context, _ *transport.Head, wire transport.Wire) {
		var whole []byte
		for range 3 { // reading past the end gives nothing more
			chunk, _, _ := wire.Read()
			whole = append(whole, chunk...)
		}
		_ = wire.Reply(202, []transport.Field{{Name: "a", Value: "b"}}, whole, []transport.Field{{Name: "tool", Value: "echo"}})
	}))
	for want, messages := range map[string][]*extprocv3.ProcessingRequest{
		"":     {headers(true)},
		"YWI=": {headers(false), body("a", false), body("b", true), body("b", true)},
		"YQ==": {headers(false), body("a", false), request(`{"requestTrailers":{}}`)},
	} {
		for _, told := range []string{`{}`, `{"metadataContext":{"filterMetadata":{"envoy.filters.http.jwt_authn":{"payload":{"sub":"ada"}}}}}`} {
			for _, message := range messages {
				message.MetadataContext = request(told).GetMetadataContext()
			}
			expect(t, send(t.Context(), client, messages...), `{"dynamicMetadata":{"attache":{"tool":"echo"}},"immediateResponse":{
				"status":{"code":202},"details":"attache","body":"`+want+`",
				"headers":{"setHeaders":[{"header":{"key":"a","rawValue":"Yg=="},"appendAction":"OVERWRITE_IF_EXISTS_OR_ADD"}]}}}`)
		}
	}
}

func TestStreamedReply(t *testing.T) {
	t.Parallel()
	client := connect(t, handlerFunc(func(_ context.Context, _ *transport.Head, wire transport.Wire) {
		_ = wire.Open(200, nil, nil)
		_ = wire.Write([]byte("a"))
		_ = wire.Close([]byte("b"), []transport.Field{{Name: "outcome", Value: "ok"}})
	}))
	expect(t, send(t.Context(), client, headers(true)),
		`{"streamedImmediateResponse":{"headersResponse":{"headers":{"headers":[{"key":":status","rawValue":"MjAw"}]}}}}`,
		`{"streamedImmediateResponse":{"bodyResponse":{"body":"YQ=="}}}`,
		`{"streamedImmediateResponse":{"bodyResponse":{"body":"Yg==","endOfStream":true}},"dynamicMetadata":{"attache":{"outcome":"ok"}}}`)
}

// Envoy would forward a request whose stream ended with OK.
func TestUnansweredStreamsFail(t *testing.T) {
	t.Parallel()
	client := connect(t, handlerFunc(func(_ context.Context, head *transport.Head, _ transport.Wire) {
		if head.Method == "PANIC" {
			panic("oh")
		}
	}))
	buffered := headers(false)
	buffered.ProtocolConfig = &extprocv3.ProtocolConfiguration{RequestBodyMode: filterv3.ProcessingMode_BUFFERED}
	observed := headers(true)
	observed.ObservabilityMode = true
	for first, want := range map[*extprocv3.ProcessingRequest]codes.Code{
		observed:                          codes.FailedPrecondition,
		headers(true, ":method", "PANIC"): codes.Internal,
		headers(true):                     codes.Aborted,
		body("a", true):                   codes.FailedPrecondition,
		buffered:                          codes.FailedPrecondition,
	} {
		if _, err := send(t.Context(), client, first).Recv(); status.Code(err) != want {
			t.Errorf("%v: got %v, want %s", first, err, want)
		}
	}
}

func TestMutualTLSAndHealth(t *testing.T) {
	t.Parallel()
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	own, trusted := []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}, x509.NewCertPool()
	trusted.AddCert(must(x509.ParseCertificate(der)))
	server, address := start(t, nil, processor.Options{TLS: &tls.Config{Certificates: own, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert}})

	check := func(certificates []tls.Certificate) grpc_health_v1.HealthCheckResponse_ServingStatus {
		connection := dial(t, address, credentials.NewTLS(&tls.Config{RootCAs: trusted, Certificates: certificates}))
		response, _ := grpc_health_v1.NewHealthClient(connection).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})
		return response.GetStatus()
	}
	if got := check(nil); got != grpc_health_v1.HealthCheckResponse_UNKNOWN {
		t.Errorf("a client without a certificate was told %s", got)
	}
	if got := check(own); got != grpc_health_v1.HealthCheckResponse_SERVING {
		t.Errorf("got %s, want SERVING", got)
	}
	server.SetServing(false)
	if got := check(own); got != grpc_health_v1.HealthCheckResponse_NOT_SERVING {
		t.Errorf("got %s, want NOT_SERVING", got)
	}
}

// The figure includes the test's own end of each stream. The bodies are large, to show that a
// stream does not keep its request.
func TestIdleStreamMemory(t *testing.T) {
	e := endpoint.New(endpoint.Options{Store: state.NewMemory()})
	e.Swap(&compose.Snapshot{Server: compose.NewStatic(), Endpoint: configtest.Load(t, "tools: [{name: a, static: x}]").Endpoint})
	client := connect(t, e)
	inUse := func() int64 {
		var memory runtime.MemStats
		runtime.GC()
		runtime.GC() // the second empties the pools
		runtime.ReadMemStats(&memory)
		return int64(memory.HeapAlloc + memory.StackInuse)
	}
	listen := body(`{"jsonrpc":"2.0","id":1,"method":"subscriptions/listen","params":{"notifications":{"toolsListChanged":true},"_meta":{
		"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}`, false)
	padding := body(strings.Repeat(" ", 70_000), true)

	const streams = 200
	before := inUse()
	for range streams {
		s := send(t.Context(), client, headers(false, ":method", "POST", ":path", "/mcp",
			"mcp-protocol-version", "2026-07-28", "mcp-method", "subscriptions/listen"), listen, padding)
		if opened := must(s.Recv()); opened.GetStreamedImmediateResponse() == nil {
			t.Fatalf("got %v, want a stream", opened)
		}
	}
	each := (inUse() - before) / streams
	t.Logf("%d bytes for each idle stream", each)
	if each > 64_000 {
		t.Error("want at most 64 KB")
	}
	e.Drain(t.Context())
}
