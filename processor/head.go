package processor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	filterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	grpcmetadata "google.golang.org/grpc/metadata"

	"github.com/attache-mcp/attache/internal/metadata"
	"github.com/attache-mcp/attache/processor/transport"
)

const attributesNamespace = "envoy.filters.http.ext_proc"

// checkMode names the setting under which a request would otherwise hang, or run with its answer ignored.
func checkMode(first *extprocv3.ProcessingRequest) error {
	if first.GetObservabilityMode() {
		return errors.New("observability_mode must be off")
	}
	if first.GetRequestHeaders() == nil {
		return errors.New("request_header_mode must be SEND")
	}
	config := first.GetProtocolConfig()
	if mode := config.GetRequestBodyMode(); config != nil && mode != filterv3.ProcessingMode_FULL_DUPLEX_STREAMED {
		return fmt.Errorf("request_body_mode must be FULL_DUPLEX_STREAMED, not %s", mode)
	}
	return nil
}

func readHead(ctx context.Context, first *extprocv3.ProcessingRequest) *transport.Head {
	fields := first.GetRequestHeaders().GetHeaders().GetHeaders()
	head := &transport.Head{
		Header: make(map[string]string, len(fields)),
		Span: func(name string) string {
			return strings.Join(grpcmetadata.ValueFromIncomingContext(ctx, name), ",")
		},
	}
	for _, field := range fields {
		value := cmp.Or(string(field.GetRawValue()), field.GetValue())
		switch name := field.GetKey(); name {
		case ":method":
			head.Method = value
		case ":scheme":
			head.Scheme = value
		case ":authority":
			head.Authority = value
		case ":path":
			head.Path, head.Query, _ = strings.Cut(value, "?")
		default:
			if earlier, repeated := head.Header[name]; repeated {
				separator := ","
				if name == "cookie" {
					separator = "; "
				}
				value = earlier + separator + value
			}
			head.Header[name] = value
		}
	}
	if forwardedAsHTTPS(head.Header) {
		head.Scheme = "https"
	}
	readPeer(first, head)
	readVerdict(first, head)
	return head
}

// forwardedAsHTTPS reports whether the first proxy in front says that the client used TLS. A caller
// can say so too, which changes only the URLs in its own response.
func forwardedAsHTTPS(header map[string]string) bool {
	first, _, _ := strings.Cut(header["forwarded"], ",")
	for pair := range strings.SplitSeq(first, ";") {
		if name, value, _ := strings.Cut(strings.TrimSpace(pair), "="); strings.EqualFold(name, "proto") {
			return strings.EqualFold(strings.Trim(value, `"`), "https")
		}
	}
	first, _, _ = strings.Cut(cmp.Or(header[metadata.ForwardedProtoHeader], header["x-forwarded-proto"]), ",")
	return strings.EqualFold(strings.TrimSpace(first), "https")
}

// readVerdict copies what jwt_authn made of the token. Only Envoy can write this metadata.
func readVerdict(first *extprocv3.ProcessingRequest, head *transport.Head) {
	verdict := first.GetMetadataContext().GetFilterMetadata()[metadata.JWTNamespace].GetFields()
	if len(verdict) == 0 {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(verdict)) {
		value := verdict[key].GetStructValue()
		switch {
		case value == nil:
		case key == metadata.JWTFailure:
			head.TokenFault = value.GetFields()["message"].GetStringValue()
		case key == metadata.JWTPayload || strings.HasPrefix(key, metadata.JWTProviderPrefix):
			head.Claims = append(head.Claims, value.AsMap())
		}
	}
}

func readPeer(first *extprocv3.ProcessingRequest, head *transport.Head) {
	attributes := first.GetAttributes()[attributesNamespace].GetFields()
	head.PeerDigest = attributes[metadata.PeerDigest].GetStringValue()
	head.Peer = cmp.Or(
		attributes[metadata.PeerURI].GetStringValue(),
		attributes[metadata.PeerDNS].GetStringValue(),
		attributes[metadata.PeerSubject].GetStringValue(),
	)
}
