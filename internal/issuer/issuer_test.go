package issuer

import (
	"compress/gzip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// site answers each path with its text, and any other with 404.
type site map[string]string

func (s site) RoundTrip(request *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	if text, found := s[request.URL.Path]; found {
		fmt.Fprint(recorder, text)
	} else {
		recorder.WriteHeader(http.StatusNotFound)
	}
	return recorder.Result(), nil
}

func TestDiscoverKeys(t *testing.T) {
	const (
		issuer, keys  = "https://id.example.com/acme/", "https://keys.example.com/certs?v=2"
		openID, oauth = "/acme/.well-known/openid-configuration", "/.well-known/oauth-authorization-server/acme"
	)
	metadata := func(issuer, keys string) string { return fmt.Sprintf(`{"issuer": %q, "jwks_uri": %q}`, issuer, keys) }
	for name, test := range map[string]struct {
		site site
		want string
	}{
		"OpenID":              {site{openID: metadata(issuer, keys)}, keys},
		"OAuth":               {site{oauth: metadata(issuer, keys)}, keys},
		"a page, then OAuth":  {site{openID: "<html>", oauth: metadata(issuer, keys)}, keys},
		"neither":             {site{}, "openid-configuration: it answered HTTP 404"},
		"a missing slash":     {site{openID: metadata("https://id.example.com/acme", keys)}, `names the issuer "https://id.example.com/acme"`},
		"no keys":             {site{openID: metadata(issuer, "")}, "no jwks_uri"},
		"keys in a file":      {site{openID: metadata(issuer, "file://host/keys")}, "no jwks_uri"},
		"keys in plain http":  {site{openID: metadata(issuer, "http://id.example.com/keys")}, "plain http"},
		"an endless document": {site{openID: strings.Repeat(" ", MaxDocument) + metadata(issuer, keys)}, "up to 1MiB"},
	} {
		if got, err := DiscoverKeys(t.Context(), test.site, issuer); !strings.Contains(fmt.Sprint(got, err), test.want) || (err == nil) != (test.want == keys) {
			t.Errorf("%s: %q, %v", name, got, err)
		}
	}
}

// gzipped answers every request with its text, compressed.
type gzipped string

func (g gzipped) RoundTrip(*http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	recorder.Header().Set("Content-Encoding", "gzip")
	compressed := gzip.NewWriter(recorder)
	fmt.Fprint(compressed, g)
	err := compressed.Close()
	return recorder.Result(), err
}

func TestMetadataMayBeCompressedButNotTheKeysThatEnvoyReads(t *testing.T) {
	const both = gzipped(`{"issuer": "https://id.test", "jwks_uri": "https://id.test/keys", "keys": [{"kty": "RSA"}]}`)
	if _, err := DiscoverKeys(t.Context(), both, "https://id.test"); err != nil {
		t.Error(err)
	}
	if CheckKeys(t.Context(), both, "https://id.test/keys") == nil {
		t.Error("compressed keys passed")
	}
}

func TestCheckKeys(t *testing.T) {
	for answer, good := range map[string]bool{`{"keys": [{"kty": "EC"}]}`: true, `{"keys": []}`: false, `{"issuer": "x"}`: false, `<html>`: false} {
		if err := CheckKeys(t.Context(), site{"/keys": answer}, "https://id.example.com/keys"); (err == nil) != good {
			t.Errorf("%s: %v", answer, err)
		}
	}
}
