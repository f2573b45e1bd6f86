package egress

import (
	"cmp"
	"strings"

	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/internal/outbound"
)

// localFault reads one of Envoy's own answers. The details look like
// upstream_reset_before_response_started{remote_connection_failure|delayed_connect_error:_Connection_refused}.
func localFault(status int, details string, hasRules bool) *outbound.Error {
	kind, cause, _ := strings.Cut(strings.TrimSuffix(details, "}"), "{")
	reason, transport, _ := strings.Cut(cause, "|")
	switch {
	case status == envoy.StatusUnknownServer && hasRules:
		return &outbound.Error{Fault: outbound.FaultConnect, Detail: "Envoy does not hold this server's egress rules"}
	case status == envoy.StatusDenied, status == envoy.StatusUnknownServer:
		return &outbound.Error{Fault: outbound.FaultDenied}
	case kind == "dns_resolution_failure" && cause == envoy.DetailPrivate:
		return &outbound.Error{Fault: outbound.FaultPrivate}
	case strings.HasPrefix(kind, "dns_"):
		return &outbound.Error{Fault: outbound.FaultDNS, Detail: words(cmp.Or(cause[strings.LastIndexByte(cause, ':')+1:], kind))}
	case kind == "no_healthy_upstream", kind == "cluster_not_found":
		return &outbound.Error{Fault: outbound.FaultConnect, Detail: words(kind)}
	case !neverConnected(reason):
		// Whatever is not known to come before sending counts as possibly sent.
		return &outbound.Error{Fault: outbound.FaultReset, Detail: words(cmp.Or(tlsReason(transport), reason, kind))}
	case strings.Contains(transport, "TLS_error"):
		return &outbound.Error{Fault: outbound.FaultTLS, Detail: words(tlsReason(transport))}
	}
	return &outbound.Error{Fault: outbound.FaultConnect, Detail: words(cmp.Or(transport[strings.LastIndexByte(transport, ':')+1:], reason))}
}

func neverConnected(reason string) bool {
	return strings.HasSuffix(reason, "connection_failure") || reason == "connection_timeout" || reason == "overflow"
}

// tlsReason picks BoringSSL's name for the failure, and Envoy's explanation if one follows it.
func tlsReason(transport string) string {
	_, reason, _ := strings.Cut(transport, "OPENSSL_internal:")
	reason, _, _ = strings.Cut(reason, ":TLS_error_end")
	return reason
}

// words undoes Envoy's spelling of spaces as underscores.
func words(detail string) string {
	return strings.ToLower(strings.TrimSpace(strings.ReplaceAll(detail, "_", " ")))
}
