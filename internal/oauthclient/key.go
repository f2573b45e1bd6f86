package oauthclient

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jwk"
	"github.com/lestrrat-go/jwx/v3/jws"

	"github.com/attache-mcp/attache/internal/config"
)

// assertionLife allows for a server whose clock is ahead.
const assertionLife = 2 * time.Minute

// KeySettings is the keys under private_key_jwt.
type KeySettings struct {
	Pos       config.Pos  `definition:"PrivateKeyJWT"`
	Key       config.File `key:"key,required" doc:"The client's private key, in PEM."`
	KeyID     config.Text `key:"key_id" doc:"The kid by which the server knows the key."`
	Cert      config.File `key:"cert" doc:"The key's PEM certificate, for a server that finds the key by its thumbprint."`
	Algorithm config.Text `key:"algorithm" enum:"RS256,PS256,ES256,ES384,ES512,EdDSA" doc:"Default: the one that suits the key, and RS256 for RSA."`
	Audience  config.Text `key:"audience" doc:"The assertion's aud. Default: token_url."`
}

// Key signs the assertions with which a client proves who it is (RFC 7523).
type Key struct {
	private   any
	algorithm jwa.SignatureAlgorithm
	header    map[string]string
	audience  string
}

// NewKey returns a key whose assertions are for the endpoint at address, unless the settings name another audience.
func NewKey(s *KeySettings, address string) (*Key, error) {
	k := &Key{header: map[string]string{jws.TypeKey: "JWT"}, audience: s.Audience.Or(address)}
	parsed, err := jwk.ParseKey(s.Key.Data, jwk.WithPEM(true))
	if err != nil || jwk.Export(parsed, &k.private) != nil {
		return nil, fmt.Errorf("%s is not a PEM private key without a passphrase", s.Key.Name)
	}
	suited := "RS256"
	switch private := k.private.(type) {
	case *ecdsa.PrivateKey:
		suited = fmt.Sprint("ES", min(private.Params().BitSize, 512))
	case ed25519.PrivateKey:
		suited = "EdDSA"
	}
	name := s.Algorithm.Or(suited)
	k.algorithm, _ = jwa.LookupSignatureAlgorithm(name)
	if s.KeyID.IsSet() {
		k.header[jws.KeyIDKey] = s.KeyID.Value
	}
	if s.Cert.Data != nil {
		pair, err := tls.X509KeyPair(s.Cert.Data, s.Key.Data)
		if err != nil {
			return nil, fmt.Errorf("%s is not the certificate of %s: %w", s.Cert.Name, s.Key.Name, err)
		}
		short, long := sha1.Sum(pair.Certificate[0]), sha256.Sum256(pair.Certificate[0])
		k.header[jws.X509CertThumbprintKey] = base64.RawURLEncoding.EncodeToString(short[:])
		k.header[jws.X509CertThumbprintS256Key] = base64.RawURLEncoding.EncodeToString(long[:])
	}
	if _, err := k.assert(""); err != nil || name != suited && suited != "RS256" {
		return nil, fmt.Errorf("%s is not a private key that can sign with %s", s.Key.Name, name)
	}
	return k, nil
}

// assert returns an assertion that is good for one request.
func (k *Key) assert(clientID string) (string, error) {
	now := time.Now()
	payload, err := json.Marshal(map[string]any{
		"iss": clientID, "sub": clientID, "aud": k.audience, "jti": rand.Text(),
		"iat": now.Unix(), "nbf": now.Unix(), "exp": now.Add(assertionLife).Unix(),
	})
	header := jws.NewHeaders()
	for name, value := range k.header {
		err = errors.Join(err, header.Set(name, value))
	}
	signed, signErr := jws.Sign(payload, jws.WithKey(k.algorithm, k.private, jws.WithProtectedHeaders(header)))
	return string(signed), cmp.Or(err, signErr)
}
