package compose

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// Caller is who sent one request. The zero value is an anonymous caller.
type Caller struct {
	Issuer, Subject string
	// Peer is the verified mTLS identity of the connection.
	Peer   string
	Scopes []string
	// Claims is a JSON object, or nil.
	Claims jsontext.Value
	// Token is the bearer token that the caller presented. It is a secret.
	Token string
	// Session is a legacy client's session id. It is no credential: pair it with ID in any key.
	Session string
	// Headers holds those of endpoint.headers that the request had. They prove nothing about the caller.
	Headers rawjson.Object
	// Accounts, where a command sets it, stands in for the caller's connected accounts: a token for each server's name.
	Accounts map[string]string

	mu      sync.Mutex
	assigns rawjson.Object
}

// SetClaims makes the caller the one that a token's claims describe, as its issuer writes them.
func (c *Caller) SetClaims(claims jsontext.Value, issuer *config.JWT) {
	subject := claim(claims, issuer.SubjectClaim.Or("sub"))
	c.Subject = rawjson.Text(subject)
	if subject.Kind() == '0' {
		c.Subject = string(subject)
	}
	c.Issuer, c.Claims, c.Scopes = cmp.Or(issuer.Provider, issuer.Issuer.Value), claims, nil
	if len(issuer.ScopeClaim) == 0 {
		c.Scopes = GrantedScopes(claims)
	}
	for _, name := range issuer.ScopeClaim {
		c.Scopes = append(c.Scopes, scopesIn(claim(claims, name.Value))...)
	}
	for i, scope := range c.Scopes {
		c.Scopes[i] = strings.TrimPrefix(scope, issuer.ScopePrefix.Value)
	}
}

// GrantedScopes returns a token's OAuth scopes, as its issuer wrote them.
func GrantedScopes(claims jsontext.Value) []string {
	if scopes := rawjson.Get(claims, "scope"); scopes != nil {
		return scopesIn(scopes)
	}
	return scopesIn(rawjson.Get(claims, "scp"))
}

func scopesIn(claim jsontext.Value) []string {
	scopes := strings.Fields(rawjson.Text(claim))
	for _, scope := range rawjson.Elements(claim) { // meshes split the claim into a list
		if scope.Kind() == '"' {
			scopes = append(scopes, rawjson.Text(scope))
		}
	}
	return scopes
}

// Claim returns one of the caller's claims, by its whole name or a dotted path, or nil.
func (c *Caller) Claim(name string) jsontext.Value { return claim(c.Claims, name) }

// ClientID returns the OAuth client that the caller's token was issued to, if it says. RFC 9068 calls
// that client_id, OpenID Connect azp, Okta cid and Entra's older tokens appid.
func (c *Caller) ClientID() string {
	for _, name := range [...]string{"client_id", "azp", "cid", "appid"} {
		if id := rawjson.Text(c.Claims, name); id != "" {
			return id
		}
	}
	return ""
}

// claim finds a claim by its whole name, which may be a URL, or else as a dotted path.
func claim(claims jsontext.Value, name string) jsontext.Value {
	if value := rawjson.Get(claims, name); value != nil {
		return value
	}
	return rawjson.Get(claims, strings.Split(name, ".")...)
}

// ID tells callers apart: by the token's issuer and subject, else by the mTLS peer.
// It is empty for every anonymous caller.
func (c *Caller) ID() string {
	switch {
	case c.Subject != "":
		return string(rawjson.Strings([]string{c.Issuer, c.Subject}))
	case c.Peer != "":
		return "peer:" + c.Peer
	}
	return ""
}

// Owner is ID, except that it tells anonymous callers apart by their session, where they have one.
func (c *Caller) Owner() string {
	if id := c.ID(); id != "" {
		return id
	}
	return "session:" + c.Session
}

// Holds reports whether the caller has every one of the scopes.
func (c *Caller) Holds(scopes []string) bool {
	for _, scope := range scopes {
		if !slices.Contains(c.Scopes, scope) {
			return false
		}
	}
	return true
}

// Principal returns the caller as templates, rules and scripts see it. It never holds the token.
func (c *Caller) Principal() jsontext.Value {
	return rawjson.Object{
		{Key: "sub", Value: rawjson.String(c.Subject)},
		{Key: "scopes", Value: rawjson.Strings(c.Scopes)},
		{Key: "claims", Value: objectOrEmpty(c.Claims)},
		{Key: "peer", Value: rawjson.String(c.Peer)},
	}.JSON()
}

// Assigns returns, as a JSON object, what hooks have noted for the later hooks of this request.
func (c *Caller) Assigns() jsontext.Value {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.assigns.JSON()
}

// Assign merges the members of a JSON object into Assigns.
func (c *Caller) Assign(object jsontext.Value) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, value := range rawjson.Members(object) {
		c.assigns = c.assigns.With(key, value)
	}
}

func objectOrEmpty(value jsontext.Value) jsontext.Value {
	if len(value) == 0 {
		return jsontext.Value("{}")
	}
	return value
}
