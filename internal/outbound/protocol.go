package outbound

import (
	"context"
	"errors"
	"net/http"
)

// ErrMalformed marks a response that arrived, but not in the format that was expected.
var ErrMalformed = errors.New("the response does not parse")

// Protocol carries a request that is written in JSON as a call in another protocol, such as gRPC.
// It is applied last, just before the network, so traces, mocks and recordings hold only the JSON.
type Protocol interface {
	// Send makes the call through next, and returns its reply as a response in JSON. A call that
	// failed has the nearest HTTP status, and a body whose "code" is the protocol's own.
	Send(request *http.Request, next http.RoundTripper) (*http.Response, error)
}

type protocolKey struct{}

// WithProtocol returns the context for one request that is to be sent in a protocol.
func WithProtocol(ctx context.Context, protocol Protocol) context.Context {
	return context.WithValue(ctx, protocolKey{}, protocol)
}

// Translating sends each request through next, in its Protocol if it has one.
func Translating(next http.RoundTripper) http.RoundTripper { return translating{next} }

type translating struct{ next http.RoundTripper }

func (t translating) RoundTrip(request *http.Request) (*http.Response, error) {
	if protocol, ok := request.Context().Value(protocolKey{}).(Protocol); ok {
		return protocol.Send(request, t.next)
	}
	return t.next.RoundTrip(request)
}
