package envoy

import (
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/attache-mcp/attache/internal/config"
)

// What curl offers, as far as BoringSSL has it, strongest first. Envoy's own defaults are narrower.
var (
	curves       = []string{"X25519", "P-256", "P-384", "P-521"}
	cipherSuites = []string{
		"[ECDHE-ECDSA-AES128-GCM-SHA256|ECDHE-ECDSA-CHACHA20-POLY1305]", "[ECDHE-RSA-AES128-GCM-SHA256|ECDHE-RSA-CHACHA20-POLY1305]",
		"ECDHE-ECDSA-AES256-GCM-SHA384", "ECDHE-RSA-AES256-GCM-SHA384",
		"ECDHE-RSA-AES128-SHA256", "ECDHE-ECDSA-AES128-SHA", "ECDHE-RSA-AES128-SHA", "ECDHE-ECDSA-AES256-SHA", "ECDHE-RSA-AES256-SHA",
		"AES128-GCM-SHA256", "AES256-GCM-SHA384", "AES128-SHA", "AES256-SHA",
	}
	signatureAlgorithms = []string{
		"ecdsa_secp256r1_sha256", "ecdsa_secp384r1_sha384", "ecdsa_secp521r1_sha512", "ed25519",
		"rsa_pss_rsae_sha256", "rsa_pss_rsae_sha384", "rsa_pss_rsae_sha512",
		"rsa_pkcs1_sha256", "rsa_pkcs1_sha384", "rsa_pkcs1_sha512", "rsa_pkcs1_sha1",
	}
)

var tlsVersions = map[string]tlsv3.TlsParameters_TlsProtocol{
	"1.0": tlsv3.TlsParameters_TLSv1_0, "1.1": tlsv3.TlsParameters_TLSv1_1,
	"1.2": tlsv3.TlsParameters_TLSv1_2, "1.3": tlsv3.TlsParameters_TLSv1_3,
}

// upstreamTLS verifies a server's chain. The caller adds the check of its name.
func upstreamTLS(roots *corev3.DataSource) *tlsv3.UpstreamTlsContext {
	return &tlsv3.UpstreamTlsContext{CommonTlsContext: &tlsv3.CommonTlsContext{
		TlsParams: &tlsv3.TlsParameters{
			// As a client, Envoy stops at TLS 1.2 unless told otherwise.
			TlsMaximumProtocolVersion: tlsv3.TlsParameters_TLSv1_3,
			EcdhCurves:                curves,
			CipherSuites:              cipherSuites,
			SignatureAlgorithms:       signatureAlgorithms,
		},
		ValidationContextType: &tlsv3.CommonTlsContext_ValidationContext{
			ValidationContext: &tlsv3.CertificateValidationContext{TrustedCa: roots},
		},
	}}
}

// verifiedHost is TLS to one host that is known in advance.
func verifiedHost(host string, roots *corev3.DataSource) *tlsv3.UpstreamTlsContext {
	socket := upstreamTLS(roots)
	name := &tlsv3.SubjectAltNameMatcher{SanType: tlsv3.SubjectAltNameMatcher_IP_ADDRESS, Matcher: exactly(host)}
	if !isIP(host) {
		name.SanType, socket.Sni = tlsv3.SubjectAltNameMatcher_DNS, host
	}
	socket.CommonTlsContext.GetValidationContext().MatchTypedSubjectAltNames = []*tlsv3.SubjectAltNameMatcher{name}
	return socket
}

// egressTLS is TLS to whatever host a request names, under a server's egress.tls, which may be nil.
func (c *Config) egressTLS(settings *config.EgressTLS) *tlsv3.UpstreamTlsContext {
	socket := upstreamTLS(c.trustedRoots(settings))
	// Envoy keeps sessions by cluster, not by host, and a resumed session skips the check of the name.
	socket.MaxSessionKeys = wrapperspb.UInt32(0)
	// IIS and Apache renegotiate to ask for a client certificate on some paths only.
	socket.AllowRenegotiation = true
	if settings == nil {
		return socket
	}
	socket.CommonTlsContext.TlsParams.TlsMinimumProtocolVersion = tlsVersions[settings.MinVersion.Value]
	if settings.Cert.IsSet() {
		socket.CommonTlsContext.TlsCertificates = []*tlsv3.TlsCertificate{{
			CertificateChain: c.fileSource(settings.Cert),
			PrivateKey:       c.fileSource(settings.Key),
		}}
	}
	return socket
}

func (c *Config) trustedRoots(settings *config.EgressTLS) *corev3.DataSource {
	if settings != nil && settings.CA.IsSet() {
		return c.fileSource(settings.CA)
	}
	return named(c.SystemRoots)
}

// tlsDigest tells apart the settings that cannot share a connection.
func tlsDigest(settings *config.EgressTLS) string {
	parts := []string{string(settings.CA.Data), string(settings.Cert.Data)}
	if settings.MinVersion.IsSet() {
		parts = append(parts, settings.MinVersion.Value)
	}
	return digest(parts...)
}
