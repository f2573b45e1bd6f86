package egress

import (
	"cmp"
	"net/http"
	"regexp"
	"strings"

	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/outbound"
)

// localFault reads one of Envoy's own answers to a request under rules, which may be nil.
func localFault(status int, details string, rules *config.Egress) *outbound.Error {
	fault := parseFault(status, details, rules != nil)
	if status == envoy.StatusUnknownServer || rules == nil || !rules.Proxy.IsSet() {
		return fault
	}
	// Envoy does not pass on what the proxy answered to CONNECT.
	switch {
	case fault.Fault == outbound.FaultConnect, fault.Fault == outbound.FaultTLS && fault.Detail == "connection reset by peer":
		fault.Fault, fault.Detail = outbound.FaultConnect, "egress.proxy gave no tunnel or connection; it is down, refuses the credentials or the host, or cannot reach the host"
	case fault.Fault == outbound.FaultReset:
		fault.Detail += ", through egress.proxy"
	case fault.Fault == outbound.FaultDNS:
		fault.Detail += "; allow_private: true leaves the lookup to egress.proxy"
	}
	return fault
}

// lostKeptConnection reports whether an answer is Envoy's own, for a connection that was open before
// the request and ended before any reply.
func lostKeptConnection(response *http.Response) bool {
	details := response.Header.Get(localHeader)
	return details != "" && response.Header.Get(connectTimeHeader) == envoy.KeptConnection && lostConnection.MatchString(details)
}

var lostConnection = regexp.MustCompile(`^upstream_reset_before_response_started\{(connection_termination|remote_refused_stream_reset)`)

// parseFault reads response code details, which look like
// upstream_reset_before_response_started{remote_connection_failure|delayed_connect_error:_Connection_refused}.
func parseFault(status int, details string, hasRules bool) *outbound.Error {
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
