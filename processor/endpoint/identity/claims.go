package identity

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// errIntrospectionUnavailable is, like errKeysUnavailable, no verdict on the token.
var errIntrospectionUnavailable = errors.New("the token cannot be verified, because its issuer cannot be asked; try again later")

// introspects reports whether a token is one to ask the issuer about. Another issuer's JWT is never shown to it.
func (a *Authenticator) introspects(token string) bool {
	if a.introspected == nil {
		return false
	}
	payload := payloadOf(token)
	return payload == nil || !a.introspected.HasKeys() && rawjson.Text(payload, "iss") == a.introspected.Issuer.Value
}

// introspect makes the caller the one whom the issuer says that their token stands for.
func (a *Authenticator) introspect(caller *compose.Caller) (expiry time.Time, err error) {
	answer, err := a.Introspect(caller.Token)
	if err != nil {
		return expiry, errIntrospectionUnavailable
	}
	var claims map[string]any
	if answer == nil || json.Unmarshal(answer, &claims) != nil {
		return expiry, errors.New("the token is not valid")
	}
	// RFC 7662 makes iss and exp optional.
	if name, given := claims["iss"]; given && name != a.introspected.Issuer.Value {
		return expiry, errors.New("the token is from another issuer")
	}
	if err := a.checkAudience(claims, a.introspected); err != nil {
		return expiry, err
	}
	if exp, given := claims["exp"].(float64); given {
		if expiry, err = checkExpiry(exp); err != nil {
			return expiry, err
		}
	}
	return expiry, accept(caller, answer, a.introspected)
}

func (a *Authenticator) checkAudience(claims map[string]any, issuer *config.JWT) error {
	named := claims[issuer.AudienceClaim.Or("aud")]
	audiences, isList := named.([]any)
	if !isList {
		audiences = []any{named}
	}
	if !slices.ContainsFunc(a.audiences[issuer], func(want string) bool { return slices.Contains(audiences, any(want)) }) {
		return errors.New("the token is for another audience")
	}
	return nil
}

func checkExpiry(exp float64) (time.Time, error) {
	const farFuture = 1 << 40
	expiry := time.Unix(int64(max(0, min(exp, farFuture))), 0)
	if !time.Now().Before(expiry) {
		return expiry, errors.New("the token has expired")
	}
	return expiry, nil
}

// accept gives the caller the claims, if they are those of a bearer access token that names someone.
func accept(caller *compose.Caller, claims jsontext.Value, issuer *config.JWT) error {
	has := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return rawjson.Get(claims, name) != nil })
	}
	// Issuers mark a token's kind in one of these claims, if at all.
	marked := func(kinds ...string) bool {
		return slices.ContainsFunc([]string{"typ", "token_use", "token_type"}, func(name string) bool {
			return slices.Contains(kinds, strings.ToLower(rawjson.Text(claims, name)))
		})
	}
	isID := marked("id", "id_token") || has("nonce", "at_hash", "c_hash") && !has("scope", "scp")
	switch {
	case marked("dpop") || rawjson.Get(claims, "cnf", "jkt") != nil:
		return errors.New("the token is bound to a key by DPoP, and only bearer tokens are accepted")
	case marked("refresh", "refresh_token", "offline", "logout"):
		return errors.New("the token is not an access token")
	case isID && !issuer.AllowIDTokens.Value:
		return errors.New("the token is an ID token; send the access token")
	}
	// Callers with no name would share their quotas, sessions and tasks, even with an mTLS peer, which may be a proxy.
	caller.SetClaims(claims, issuer)
	if caller.Subject == "" {
		return fmt.Errorf("the token has no %s claim", issuer.SubjectClaim.Or("sub"))
	}
	return nil
}

// checkCertificate refuses a token that is bound to another certificate than the connection's (RFC 8705).
func checkCertificate(claims jsontext.Value, peerDigest string) error {
	bound := rawjson.Get(claims, "cnf", "x5t#S256")
	if bound == nil {
		return nil
	}
	digest, _ := hex.DecodeString(peerDigest) // Envoy writes it
	if len(digest) == 0 || rawjson.Text(bound) != base64.RawURLEncoding.EncodeToString(digest) {
		return errors.New("the token is bound to a client certificate that this connection did not present")
	}
	return nil
}
