package outbound_test

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/internal/outbound"
)

func TestDecompressed(t *testing.T) {
	t.Parallel()
	raw := func(level int) func(io.Writer) io.WriteCloser {
		return func(w io.Writer) io.WriteCloser {
			writer, _ := flate.NewWriter(w, level)
			return writer
		}
	}
	for name, c := range map[string]struct {
		encoding string
		compress func(io.Writer) io.WriteCloser
	}{
		"gzip":                {"GZIP", func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }},
		"zlib":                {"deflate", func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) }},
		"raw deflate":         {"deflate", raw(flate.BestCompression)},
		"raw deflate, stored": {"deflate", raw(flate.NoCompression)},
	} {
		for _, want := range []string{"", "x", strings.Repeat(`{"kiln":1}`, 1000)} {
			var body bytes.Buffer
			writer := c.compress(&body)
			io.WriteString(writer, want)
			writer.Close()
			response := &http.Response{Header: http.Header{"Content-Encoding": {c.encoding}}, Body: io.NopCloser(&body)}
			outbound.Decompress(response)
			outbound.Decompress(response) // a second time changes nothing
			if got, err := io.ReadAll(response.Body); string(got) != want || err != nil {
				t.Errorf("%s: got %.20q, %v", name, got, err)
			}
		}
	}
}
