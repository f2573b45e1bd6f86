// Package outbound is what the code that makes an upstream request shares with the RoundTripper
// that sends it.
package outbound

import "fmt"

// Fault is why an upstream request got no response.
type Fault uint8

// The faults. Only after FaultReset may the upstream have seen the request.
const (
	FaultDenied Fault = iota
	FaultPrivate
	FaultDNS
	FaultConnect
	FaultTLS
	FaultReset
	FaultRequest // the host is allowed, but not this request to it
)

// Error is what a server's http.RoundTripper returns when the request got no response from
// the upstream. It names the host, and never the rest of the URL, which may hold a secret.
type Error struct {
	Fault Fault
	Host  string
	// Detail is the cause in the proxy's own words, where that adds anything.
	Detail string
}

func (e *Error) Error() string {
	message := fmt.Sprintf([...]string{
		"host %s refused: it is not in this server's egress.hosts",
		"host %s refused: it has a private address, and egress.allow_private is not set",
		"could not resolve %s",
		"could not connect to %s",
		"TLS with %s failed",
		"the connection to %s broke before it answered",
		"a request to %s was refused by this server's egress.requests",
	}[e.Fault], e.Host)
	if e.Detail != "" {
		message += ": " + e.Detail
	}
	return message
}

// Refused reports whether a rule stopped the request, so that trying again cannot help.
func (e *Error) Refused() bool {
	return e.Fault == FaultDenied || e.Fault == FaultPrivate || e.Fault == FaultRequest
}
