// Package transport is the HTTP side of an exchange, which is one request and its response. It
// writes the response as one body or as an SSE stream, or has an http.Handler write it.
package transport

// Head is what is known of an HTTP request before its body.
type Head struct {
	Method, Scheme, Authority, Path, Query string
	// Header has names in lower case. The values of a repeated header are joined by commas, and
	// cookies by semicolons.
	Header map[string]string

	// Peer is the connection's verified mTLS identity, and PeerDigest the SHA-256 of its certificate, in hex.
	Peer, PeerDigest string
	// Claims holds the payload of each token whose signature Envoy verified, with numbers as
	// float64. TokenFault is why Envoy rejected a token, where it says.
	Claims     []map[string]any
	TokenFault string
	// Span, where set, returns a trace header of Envoy's own span for the request.
	Span func(name string) string
}

// Field is a response header, or a key of the dynamic metadata from which Envoy makes its stats.
type Field struct{ Name, Value string }

// Wire is the rest of one HTTP exchange. The response is either one Reply, or Open, any number of
// Writes and Close. Those come one at a time, though perhaps during a Read, and must not keep the
// bytes that they are given.
type Wire interface {
	// Read returns the body's next chunk, which the caller may keep.
	Read() (chunk []byte, last bool, err error)

	Reply(status int, header []Field, body []byte, stats []Field) error

	Open(status int, header, stats []Field) error
	Write(data []byte) error
	// Close sends the last data. Its stats replace those of the same name that Open sent.
	Close(data []byte, stats []Field) error
}
