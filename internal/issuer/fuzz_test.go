package issuer

import (
	"io"
	"net/http"
	"strings"
	"testing"
)

// published answers every request with itself.
type published string

func (p published) RoundTrip(request *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(string(p))), Request: request}, nil
}

func FuzzIssuerMetadata(f *testing.F) {
	f.Add(`{"issuer":"https://a.test","jwks_uri":"https://a.test/keys","keys":[{"kty":"EC"}]}`)
	f.Fuzz(func(t *testing.T, document string) {
		keys, err := DiscoverKeys(t.Context(), published(document), "https://a.test")
		if err != nil {
			return
		}
		if !strings.HasPrefix(strings.ToLower(keys), "https://") {
			t.Errorf("the keys are at %q", keys)
		}
		_ = CheckKeys(t.Context(), published(document), keys) // it only must not panic
	})
}
