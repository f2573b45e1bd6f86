package signin

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/compose/composetest"
	"github.com/attache-mcp/attache/internal/config"
)

func TestCompressedDocumentsAreRead(t *testing.T) {
	const id = "https://id.test/client.json"
	upstream := &composetest.Upstream{Handler: composetest.Gzipped(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"issuer": "https://id.test", "client_id": %q, "client_name": "a", "redirect_uris": ["https://id.test/back"]}`, id)
	})}
	if _, err := newDocuments(upstream).get(t.Context(), id); err != nil {
		t.Error(err)
	}
	settings := &config.SignIn{Issuer: config.Text{Value: "https://id.test"}}
	if _, err := newProvider(settings, "", func(*config.Server) http.RoundTripper { return upstream }).discover(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestAProvidersAnswerIsBoundedOnceDecompressed(t *testing.T) {
	upstream := &composetest.Upstream{Handler: composetest.Gzipped(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"issuer": "https://id.test"%s}`, strings.Repeat(" ", 2<<20))
	})}
	settings := &config.SignIn{Issuer: config.Text{Value: "https://id.test"}}
	_, err := newProvider(settings, "", func(*config.Server) http.RoundTripper { return upstream }).discover(t.Context())
	if err == nil || !strings.Contains(err.Error(), "too large") {
		t.Errorf("got %v", err)
	}
}
