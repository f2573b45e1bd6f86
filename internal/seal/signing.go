package seal

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"strings"
)

// SigningKey signs tokens that others verify, with ES256. It is derived from a secret, so that every
// replica, and a configuration that is printed for Envoy, has the same one with nothing stored.
type SigningKey struct {
	ID      string
	Private *ecdsa.PrivateKey
	x, y    string
}

// NewSigningKey returns the key of a secret of any length.
func NewSigningKey(secret string) SigningKey {
	derive := hmac.New(sha256.New, []byte("attache signing 1"))
	derive.Write([]byte(secret))
	scalar := derive.Sum(nil)
	scalar[0] &= 0x7f // which puts it below the curve's order
	private, _ := ecdsa.ParseRawPrivateKey(elliptic.P256(), scalar)
	point, _ := private.PublicKey.Bytes() // 4, then x and y
	digest := sha256.Sum256(point)
	return SigningKey{encoding.EncodeToString(digest[:12]), private, encoding.EncodeToString(point[1:33]), encoding.EncodeToString(point[33:])}
}

// PublicKeys returns the JWK set that verifies what the secrets' keys have signed.
func PublicKeys(secrets ...string) []byte {
	var keys []string
	for _, secret := range secrets {
		key := NewSigningKey(secret)
		keys = append(keys, fmt.Sprintf(`{"kty":"EC","crv":"P-256","alg":"ES256","use":"sig","kid":%q,"x":%q,"y":%q}`, key.ID, key.x, key.y))
	}
	return []byte(`{"keys":[` + strings.Join(keys, ",") + `]}`)
}
