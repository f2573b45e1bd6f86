package composetest

import (
	"compress/gzip"
	"maps"
	"net/http"
	"net/http/httptest"
)

// Gzipped compresses a handler's answers without being asked, as an object store does for what was uploaded so.
func Gzipped(handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		plain := httptest.NewRecorder()
		handler(plain, r)
		maps.Copy(w.Header(), plain.Header())
		w.Header().Set("Content-Encoding", "gzip")
		w.WriteHeader(plain.Code)
		compressed := gzip.NewWriter(w)
		_, _ = plain.Body.WriteTo(compressed) // the client notices
		_ = compressed.Close()
	}
}
