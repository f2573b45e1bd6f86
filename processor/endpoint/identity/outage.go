package identity

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// errKeysUnavailable is no verdict on the token, so it must not send its client to sign in again.
var errKeysUnavailable = errors.New("the token cannot be verified, because its issuer's keys cannot be fetched; try again later")

// Envoy's words for the faults that other keys could mend.
const (
	faultNoKeys     = "Jwks remote fetch is failed"
	faultUnknownKey = "Jwks doesn't have key to match kid or alg from Jwt"
)

// awaitsKeys reports whether a token that Envoy did not verify may only lack its issuer's keys. It
// reads claims that nobody has verified, but only to choose between two refusals.
func (a *Authenticator) awaitsKeys(token, fault string) bool {
	if fault != faultUnknownKey && fault != "" {
		return fault == faultNoKeys
	}
	payload := payloadOf(token)
	name := rawjson.Text(payload, "iss")
	expiry, _ := strconv.ParseFloat(string(rawjson.Get(payload, "exp")), 64)
	if expiry <= float64(time.Now().Unix()) || !slices.ContainsFunc(a.issuers, func(issuer *config.JWT) bool { return issuer.Issuer.Value == name }) {
		return false
	}
	// A mesh gives no fault. Once attache has reached the issuer, the mesh is taken to have its keys too.
	issuer := a.health.Status(health.Issuer, name)
	return issuer.State == health.Failing && (fault == faultUnknownKey || !issuer.Worked)
}
