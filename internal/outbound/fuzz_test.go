package outbound_test

import (
	"bytes"
	"compress/flate"
	"compress/zlib"
	"io"
	"net/http"
	"testing"

	"github.com/attache-mcp/attache/internal/outbound"
)

// Deflate comes with or without a wrapper, and only its first bytes tell which.
func FuzzDeflate(f *testing.F) {
	f.Add([]byte("x\x9c"))
	inflate := func(body io.Reader) ([]byte, error) {
		response := &http.Response{Header: http.Header{"Content-Encoding": {"deflate"}}, Body: io.NopCloser(body)}
		outbound.Decompress(response)
		defer response.Body.Close()
		return io.ReadAll(response.Body)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = inflate(bytes.NewReader(data)) // it only must not panic
		var body bytes.Buffer
		bare, _ := flate.NewWriter(&body, flate.BestSpeed)
		for _, writer := range []io.WriteCloser{bare, zlib.NewWriter(&body)} {
			body.Reset()
			writer.Write(data)
			writer.Close()
			if got, err := inflate(&body); err != nil || !bytes.Equal(got, data) {
				t.Errorf("%q came back as %q, %v", data, got, err)
			}
		}
	})
}
