package signin

import (
	"crypto/rand"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jws"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// scopesOf returns what the file grants the user now, within what they allowed the client.
func (s *server) scopesOf(g *grant) []string {
	user := &compose.Caller{Subject: g.User.Subject, Claims: g.User.Claims}
	var scopes []string
	for _, grant := range s.settings.Grants {
		if compose.NewPrincipals(grant.Principals).Match(user) {
			scopes = append(scopes, config.Values(grant.Scopes)...)
		}
	}
	scopes = s.endpoint.Auth.WithImplied(scopes)
	if g.Authorization != nil {
		scopes = within(scopes, g.Authorization.Scopes)
	}
	return distinct(scopes)
}

// claims returns what a token says of its user.
func (s *server) claims(g *grant, scopes []string) rawjson.Object {
	carried := jsontext.Value("{}")
	for _, name := range s.settings.Claims {
		path := claimPath(g.User.Claims, name.Value)
		if value := rawjson.Get(g.User.Claims, path...); value != nil {
			carried = rawjson.Set(carried, value, path...)
		}
	}
	return rawjson.Split(carried).
		With("iss", rawjson.String(s.endpoint.Origin())).
		With("sub", rawjson.String(g.User.Subject)).
		With("scope", rawjson.String(strings.Join(scopes, " ")))
}

// caller returns a grant's user as the endpoint would read them from a token.
func (s *server) caller(g *grant) *compose.Caller {
	caller := &compose.Caller{}
	caller.SetClaims(s.claims(g, s.scopesOf(g)).JSON(), s.issuer)
	return caller
}

// Caller returns the caller that a user with these claims at the provider becomes, with all the scopes that they may have.
func Caller(endpoint *config.Endpoint, subject string, claims jsontext.Value) *compose.Caller {
	s := &server{endpoint: endpoint, settings: endpoint.SignIn(), issuer: endpoint.Auth.JWT[0]}
	return s.caller(&grant{User: user{Subject: subject, Claims: claims}})
}

// accessToken signs a JWT in the profile of RFC 9068.
func (s *server) accessToken(g *grant, scopes []string) (string, error) {
	now := time.Now()
	claims := s.claims(g, scopes).
		With("aud", rawjson.String(s.resource(g.Authorization.Toolset))).
		With("client_id", rawjson.String(g.Authorization.ClientID)).
		With("sid", rawjson.String(g.ID)).
		With("jti", rawjson.String(rand.Text())).
		With("iat", strconv.AppendInt(nil, now.Unix(), 10)).
		With("exp", strconv.AppendInt(nil, now.Add(s.tokenLifetime).Unix(), 10))
	header := jws.NewHeaders()
	_ = header.Set(jws.TypeKey, "at+jwt") // both take any string
	_ = header.Set(jws.KeyIDKey, s.signingKey.ID)
	token, err := jws.Sign(claims.JSON(), jws.WithKey(jwa.ES256(), s.signingKey.Private, jws.WithProtectedHeaders(header)))
	return string(token), err
}

// verifiedClaims returns the claims of one of attache's own tokens, or nil.
func (s *server) verifiedClaims(token string) jsontext.Value {
	claims, _ := jws.Verify([]byte(token), jws.WithKey(jwa.ES256(), &s.signingKey.Private.PublicKey))
	return claims
}
