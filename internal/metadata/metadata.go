// Package metadata names what Envoy's configuration and the processor tell each other.
package metadata

// Namespace is the dynamic metadata that the processor sets on a reply, and from which Envoy
// makes its stats and access logs.
const Namespace = "attache"

// The keys of Namespace. Each value is a string, and a key that does not apply is left out.
const (
	Method = "method" // on every MCP request; counts attache.requests
	Era    = "era"    // modern or legacy

	Outcome = "outcome" // on every tool call; counts attache.calls and attache.call_ms
	Server  = "server"
	Tool    = "tool"
	CallID  = "call_id"

	Filter    = "filter"     // on a refusal; counts attache.refusals
	RefusedBy = "refused_by" // the server whose filter it was
)

// Unknown stands for a Server or a Tool that could not be told.
const Unknown = "(unknown)"

// JWTNamespace is where Envoy's jwt_authn filter leaves a verified token's claims.
const JWTNamespace = "envoy.filters.http.jwt_authn"

// The keys of JWTNamespace.
const (
	// JWTPayload holds the claims, in attache's own configuration and in Istio's.
	JWTPayload = "payload"
	// JWTProviderPrefix begins the provider names under which Envoy Gateway leaves the claims.
	JWTProviderPrefix = "attache-"
	// JWTFailure holds {code, message} for a token that Envoy rejected, where Envoy reports it.
	JWTFailure = "failure"
)

// The request attributes that name a verified mTLS peer, in order of preference.
const (
	PeerURI     = "connection.uri_san_peer_certificate"
	PeerDNS     = "connection.dns_san_peer_certificate"
	PeerSubject = "connection.subject_peer_certificate"
)

// PeerDigest is the request attribute with the SHA-256 of the peer's certificate, in hex.
const PeerDigest = "connection.sha256_peer_certificate_digest"

// ForwardedProtoHeader holds X-Forwarded-Proto as it reached attache's own listener.
const ForwardedProtoHeader = "x-attache-forwarded-proto"
