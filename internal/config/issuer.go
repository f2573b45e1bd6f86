package config

import (
	"net"
	"slices"
)

// Introspection is where an issuer says what its tokens stand for.
type Introspection struct {
	Pos          Pos
	URL          Text     `key:"url,required" doc:"The introspection endpoint."`
	ClientID     Text     `key:"client_id,required" doc:"The client that attache asks as."`
	ClientSecret Text     `key:"client_secret,required" doc:"The client's secret."`
	TTL          Duration `key:"ttl" doc:"How long an answer is kept, and so how long a revoked token still works. Default: 1m."`
}

// Discovers reports whether the URL of the keys comes from the issuer's metadata.
func (j *JWT) Discovers() bool { return j.JWKS.Pos == Pos{} && j.Introspection == nil }

// HasKeys reports whether Envoy verifies the issuer's JWTs. Otherwise they are introspected like its other tokens.
func (j *JWT) HasKeys() bool { return j.JWKS.Pos != Pos{} || j.Introspection == nil }

// Aud returns the values of which the aud claim must hold one. It is empty where another claim names the audience.
func (j *JWT) Aud() []string {
	if j.AudienceClaim.Or("aud") != "aud" {
		return nil
	}
	return Values(j.Audience)
}

// Introspected returns the issuer that is asked about opaque tokens, or nil. a may be nil.
func (a *Auth) Introspected() *JWT {
	if a == nil {
		return nil
	}
	for _, issuer := range a.JWT {
		if issuer.Introspection != nil {
			return issuer
		}
	}
	return nil
}

// WithImplied returns the scopes with all that they imply, directly or not. a may be nil.
func (a *Auth) WithImplied(scopes []string) []string {
	if a == nil {
		return scopes
	}
	scopes = slices.Clip(scopes)
	for i := 0; i < len(scopes); i++ { // it grows meanwhile
		for _, entry := range a.ImpliedScopes {
			if entry.Key.Value != scopes[i] {
				continue
			}
			for _, implied := range entry.Value {
				if !slices.Contains(scopes, implied.Value) {
					scopes = append(scopes, implied.Value)
				}
			}
		}
	}
	return scopes
}

func (c *Checker) issuers(a *Auth) {
	for _, jwt := range a.JWT {
		c.issuerURLs(jwt)
		c.Matches("scope_prefix", scopeForm, jwt.ScopePrefix)
		c.Matches("request_scopes", scopeForm, jwt.RequestScopes...)
		if jwt.Introspection != nil && jwt != a.Introspected() {
			c.Errorf(jwt.Introspection.Pos, "only one issuer may have introspection: an opaque token does not say whose it is, and must not be shown to another")
		}
	}
	for _, entry := range a.ImpliedScopes {
		c.Matches("implied_scopes", scopeForm, append([]Text{entry.Key}, entry.Value...)...)
	}
}

func (c *Checker) issuerURLs(jwt *JWT) {
	c.certificates("ca", jwt.CA)
	usesTLS := false
	check := func(key string, address Text, risk string) {
		parsed := c.WebURL(key, address)
		usesTLS = usesTLS || parsed == nil || parsed.Scheme == "https"
		if parsed != nil && parsed.Scheme == "http" && !IsLoopbackHost(parsed.Hostname()) {
			c.Warnf(address.Pos, "%s is plain http, so anyone on the way could %s and act as any caller; use https", key, risk)
		}
	}
	switch {
	case jwt.JWKS.URL != "":
		check("jwks", Text{jwt.JWKS.URL, jwt.JWKS.Pos}, "replace the keys")
	case jwt.JWKS.Keys != nil, !jwt.HasKeys():
	case !jwt.Discovers() || c.Attempted(jwt.Pos, "jwks", "introspection"):
		usesTLS = true // a fault has been reported, or a value is not known
	default:
		check("issuer (to discover the keys, since there is no jwks)", jwt.Issuer, "replace the keys")
	}
	if jwt.Introspection != nil {
		check("introspection.url", jwt.Introspection.URL, "forge its answers")
	}
	if jwt.CA.IsSet() && !usesTLS {
		c.Errorf(jwt.CA.Pos, "ca has no effect unless the keys are fetched over https")
	}
}

// IsLoopbackHost reports whether a host is this machine, whatever DNS says.
func IsLoopbackHost(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }
