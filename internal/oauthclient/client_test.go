package oauthclient

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/lestrrat-go/jwx/v3/jws"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/testtool"
)

const address = "https://id.test/token"

type endpoint func(*http.Request) (status int, body string)

func (e endpoint) RoundTrip(r *http.Request) (*http.Response, error) {
	status, body := e(r)
	recorder := httptest.NewRecorder()
	recorder.WriteHeader(status)
	fmt.Fprint(recorder, body)
	return recorder.Result(), nil
}

func TestTheSecretGoesWhereTheEndpointTakesIt(t *testing.T) {
	t.Parallel()
	const token, refused = `{"access_token":"a"}`, "the endpoint answered HTTP "
	for _, test := range []struct {
		status          int
		toBasic, toForm string
		// tried is how two calls sent the secret.
		tried, want string
	}{
		{200, token, "", "basic basic", token},
		{200, "token_type=bearer&access_token=a%2Bb\n", "", "basic basic", `{"access_token":"a+b","token_type":"bearer"}`},
		{401, "", token, "basic form form", token},
		{403, "<html>", token, "basic form form", token},
		{400, `{"error":"invalid_request"}`, token, "basic form form", token},
		{200, "error=incorrect_client_credentials", token, "basic form form", token},
		{400, `{"error":"invalid_grant","error_description":"s3cr3t and adas-token"}`, token, "basic basic", refused + "400, invalid_grant: ${credentials} and ${credentials}"},
		{400, `{"error":"unauthorized_client"}`, `{"error":"invalid_client"}`, "basic form basic form", refused + "400, unauthorized_client"},
		{401, "", `{"error":"own_code"}`, "basic form basic form", refused + "200: own_code"},
		{429, "", token, "basic basic", refused + "429"},
		{503, "", token, "basic basic", refused + "503"},
	} {
		var tried []string
		client := &Client{Endpoint: "endpoint", URL: address, ID: "app", Secret: "s3cr3t"}
		server := endpoint(func(r *http.Request) (int, string) {
			if r.PostFormValue("client_secret") == "" {
				tried = append(tried, "basic")
				return test.status, test.toBasic
			}
			tried = append(tried, "form")
			return http.StatusOK, test.toForm
		})
		for range 2 {
			answer, err := client.Post(t.Context(), server, nil, url.Values{"assertion": {"adas-token"}})
			got := string(answer)
			if err != nil {
				got = Explain(err).Error()
			}
			if got != test.want {
				t.Errorf("%+v: got %s", test, got)
			}
		}
		if strings.Join(tried, " ") != test.tried {
			t.Errorf("%+v: tried %v", test, tried)
		}
	}
}

func text(value string) config.Text {
	return config.Text{Value: value, Pos: config.Pos{File: "f", Line: 1}}
}

func keyFile(t *testing.T, key crypto.Signer) config.File {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		t.Fatal(err)
	}
	return config.File{Name: "key.pem", Data: pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})}
}

func TestAssertions(t *testing.T) {
	t.Parallel()
	rsaKey, _ := rsa.GenerateKey(rand.Reader, 2048)
	p521, _ := ecdsa.GenerateKey(elliptic.P521(), rand.Reader)
	_, edwards, _ := ed25519.GenerateKey(rand.Reader)
	pair := testtool.NewAuthority(t)
	paired, _ := pair.TLS.PrivateKey.(crypto.Signer)
	cert, thumbprint := config.File{Name: "cert.pem", Data: []byte(pair.CertPEM)}, sha256.Sum256(pair.TLS.Certificate[0])
	for _, test := range []struct {
		key      crypto.Signer
		settings KeySettings
		want     string
	}{
		{rsaKey, KeySettings{KeyID: text("one")}, `{"alg":"RS256","kid":"one","typ":"JWT"} ` + address},
		{rsaKey, KeySettings{Algorithm: text("PS256"), Audience: text("acme")}, `{"alg":"PS256","typ":"JWT"} acme`},
		{p521, KeySettings{}, `"alg":"ES512"`},
		{edwards, KeySettings{}, `"alg":"EdDSA"`},
		{paired, KeySettings{Cert: cert}, `"x5t#S256":"` + base64.RawURLEncoding.EncodeToString(thumbprint[:])},
		{rsaKey, KeySettings{Cert: cert}, "cert.pem is not the certificate of key.pem"},
		{p521, KeySettings{Algorithm: text("ES256")}, "can sign with ES256"},
		{rsaKey, KeySettings{Algorithm: text("ES256")}, "can sign with ES256"},
		{nil, KeySettings{Key: cert}, "cert.pem is not a"},
	} {
		if test.key != nil {
			test.settings.Key = keyFile(t, test.key)
		}
		key, err := NewKey(&test.settings, address)
		got := fmt.Sprint(err)
		if err == nil {
			_, _ = (&Client{URL: address, ID: "app", Key: key}).Post(t.Context(), endpoint(func(r *http.Request) (int, string) {
				assertion := r.PostFormValue("client_assertion")
				claims, err := jws.Verify([]byte(assertion), jws.WithKey(key.algorithm, test.key.Public()))
				if err != nil || rawjson.Text(claims, "iss") != "app" || rawjson.Text(claims, "sub") != "app" || rawjson.Text(claims, "jti") == "" {
					t.Errorf("%s: %s, %v", test.want, claims, err)
				}
				header, _ := base64.RawURLEncoding.DecodeString(strings.Split(assertion, ".")[0])
				got = string(header) + " " + rawjson.Text(claims, "aud")
				return http.StatusOK, "{}"
			}), nil, url.Values{})
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("got %s; want %s", got, test.want)
		}
	}
}

func FuzzTokenAnswer(f *testing.F) {
	f.Add([]byte("access_token=%ff&%fe=1&%fd=2"))
	f.Add([]byte(`{"error":"a"}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		if answer := decode(body); answer != nil && !answer.IsValid() {
			t.Errorf("%q became %q", body, answer)
		}
	})
}
