// Package identity decides who is calling and from which web page, and tells a client that is
// refused how to get a token.
package identity

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/processor/transport"
)

var (
	errNoToken       = errors.New("a bearer token is required")
	errSeveralTokens = errors.New("a request must hold exactly one token, in its Authorization header")
)

// Authenticator tells who a caller is from what the file accepts and what Envoy verified.
type Authenticator struct {
	// Introspect asks the issuer that has introspection, if there is one, as compose.Snapshot.Introspect does.
	Introspect func(token string) (jsontext.Value, error)

	auth         *config.Auth
	introspected *config.JWT
	issuers      []*config.JWT
	tokens       []staticToken
	health       *health.Registry
	// audiences holds those that are good here, for each issuer.
	audiences map[*config.JWT][]string
}

type staticToken struct {
	digest  [sha256.Size]byte
	subject string
	scopes  []string
	claims  jsontext.Value
}

// NewAuthenticator returns that of a toolset or, for "", of the endpoint itself. It returns nil for a
// file without auth. The registry, which may be nil, knows how the issuers fare.
func NewAuthenticator(endpoint *config.Endpoint, toolset string, registry *health.Registry) *Authenticator {
	auth := endpoint.Auth
	if auth == nil {
		return nil
	}
	a := &Authenticator{auth: auth, introspected: auth.Introspected(), issuers: auth.JWT, health: registry, audiences: map[*config.JWT][]string{}}
	for _, issuer := range auth.JWT {
		a.audiences[issuer] = endpoint.Audiences(config.Values(issuer.Audience), toolset)
	}
	for _, token := range auth.Tokens {
		a.tokens = append(a.tokens, staticToken{
			sha256.Sum256([]byte(token.Token.Value)), token.Sub.Value, config.Values(token.Scopes), token.Claims.JSON(),
		})
	}
	return a
}

// Identify returns the caller, and when their token expires, if it does. A nil Authenticator
// accepts everyone. The error's text is fit for a challenge.
func (a *Authenticator) Identify(head *transport.Head) (caller *compose.Caller, expiry time.Time, err error) {
	if caller, expiry, err = a.identify(head); err != nil {
		return nil, expiry, err
	}
	if a == nil {
		return caller, expiry, nil
	}
	if err := checkCertificate(caller.Claims, head.PeerDigest); err != nil {
		return nil, expiry, err
	}
	caller.Scopes = a.auth.WithImplied(caller.Scopes)
	return caller, expiry, nil
}

func (a *Authenticator) identify(head *transport.Head) (caller *compose.Caller, expiry time.Time, err error) {
	authorization := head.Header["authorization"]
	caller = &compose.Caller{Peer: head.Peer, Token: bearer(authorization)}
	if a == nil {
		return caller, expiry, nil
	}
	// A mesh may verify a token from there, and its claims would then vouch for the header's.
	if head.Query != "" {
		if query, _ := url.ParseQuery(head.Query); query.Has("access_token") {
			if caller.Token != "" {
				return nil, expiry, errSeveralTokens
			}
			return nil, expiry, errors.New("a token belongs in the Authorization header, not the URL")
		}
	}
	if token := a.findStatic(caller.Token); token != nil {
		caller.Subject, caller.Scopes, caller.Claims = token.subject, token.scopes, token.claims
		return caller, expiry, nil
	}
	switch stripped := authorization == "" && len(head.Claims) > 0; {
	case stripped: // by a mesh that verified it
	case !isBearer(authorization), strings.EqualFold(strings.TrimSpace(authorization), "bearer"):
		return nil, expiry, errNoToken
	case caller.Token == "":
		return nil, expiry, errSeveralTokens
	case a.introspects(caller.Token):
		expiry, err = a.introspect(caller)
		return caller, expiry, err
	case len(head.Claims) == 0 && a.awaitsKeys(caller.Token, head.TokenFault):
		return nil, expiry, errKeysUnavailable
	case len(head.Claims) == 0 && head.TokenFault != "" && strings.Count(caller.Token, ".") == 2:
		return nil, expiry, fmt.Errorf("the token is not valid: %s", head.TokenFault)
	}
	err = errors.New("the token is not valid")
	for _, claims := range head.Claims {
		if expiry, err = a.readClaims(claims, caller); err == nil {
			return caller, expiry, nil
		}
	}
	return nil, expiry, err
}

func isBearer(authorization string) bool {
	scheme, _, _ := strings.Cut(authorization, " ")
	return strings.EqualFold(scheme, "bearer")
}

// bearer returns the header's token, unless it holds none or several.
func bearer(authorization string) string {
	_, token, _ := strings.Cut(authorization, " ")
	token = strings.TrimSpace(token)
	if !isBearer(authorization) || strings.Contains(token, " ") || strings.Contains(token, ",") {
		return ""
	}
	return token
}

// findStatic compares digests, and all of them, so that its time tells nothing of any token.
func (a *Authenticator) findStatic(presented string) (found *staticToken) {
	if presented == "" || len(a.tokens) == 0 {
		return nil
	}
	digest := sha256.Sum256([]byte(presented))
	for i := range a.tokens {
		if subtle.ConstantTimeCompare(digest[:], a.tokens[i].digest[:]) == 1 {
			found = &a.tokens[i]
		}
	}
	return found
}

// readClaims checks a verified payload against the file, since a mesh may verify tokens for other
// issuers and audiences too, and Envoy accepts a token that never expires.
func (a *Authenticator) readClaims(claims map[string]any, caller *compose.Caller) (expiry time.Time, err error) {
	issuer, err := a.findIssuer(claims)
	if err != nil {
		return expiry, err
	}
	exp, ok := claims["exp"].(float64)
	if !ok {
		return expiry, errors.New("the token has no exp claim")
	}
	if expiry, err = checkExpiry(exp); err != nil {
		return expiry, err
	}

	var exact any = claims
	if rounded(claims) {
		exact = restoreDigits(claims, payloadOf(caller.Token))
	}
	encoded, err := json.Marshal(exact, json.Deterministic(true))
	if err != nil {
		return expiry, errors.New("the token's claims cannot be read")
	}
	return expiry, accept(caller, encoded, issuer)
}

func (a *Authenticator) findIssuer(claims map[string]any) (*config.JWT, error) {
	err := errors.New("the token is from another issuer")
	for _, issuer := range a.issuers {
		if claims["iss"] != issuer.Issuer.Value || !issuer.HasKeys() {
			continue
		}
		if err = a.checkAudience(claims, issuer); err == nil {
			return issuer, nil
		}
	}
	return nil, err
}
