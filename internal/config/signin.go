package config

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/attache-mcp/attache/internal/seal"
)

const (
	// PagesPath begins the path of every page and OAuth endpoint.
	PagesPath = "/attache/"
	// AuthorizationMetadataPath is where RFC 8414 puts an authorization server's metadata.
	AuthorizationMetadataPath = "/.well-known/oauth-authorization-server"

	// minSigningSecret is the length under which a key may be guessed from a token that it signed.
	minSigningSecret = 32
)

// SignIn makes attache the authorization server of its clients, in front of an OpenID provider.
type SignIn struct {
	Pos           Pos
	Issuer        Text          `key:"issuer,required" doc:"The OpenID provider's issuer URL."`
	ClientID      Text          `key:"client_id,required" doc:"attache's client at the provider, whose redirect URI is /attache/oauth/callback."`
	ClientSecret  Text          `key:"client_secret" doc:"That client's secret, best given as ${env.NAME}."`
	Claims        []Text        `key:"claims" doc:"The provider's claims to carry into principal.claims."`
	Grants        []*ScopeGrant `key:"grants" doc:"Who may have which scopes. Without it, nobody has any."`
	Scopes        []Text        `key:"scopes" doc:"The scopes to ask of the provider, besides openid. Default: profile, email and offline_access, where it has them."`
	Parameters    Map[Text]     `key:"parameters" doc:"Further parameters for the provider's authorization endpoint, such as access_type."`
	SubjectClaim  Text          `key:"subject_claim" doc:"The provider's claim that names the caller. Default: sub."`
	TokenLifetime Duration      `key:"token_lifetime" min:"1s" max:"24h" doc:"How long a token lasts before the provider is asked again. Default: 10m."`
	CA            File          `key:"ca" doc:"The authority that signs the certificate of the issuer's host. Default: the system's."`
	Egress        *Egress       `key:"egress" doc:"Rules for clients' metadata documents and the provider's other hosts. Default: any public host."`
}

// ScopeGrant lets some users have some scopes.
type ScopeGrant struct {
	Pos        Pos
	Principals []Principal `key:"principals" doc:"The users, by the provider's claims. Default: everyone."`
	Scopes     []Text      `key:"scopes,required" doc:"The scopes that they may have."`
}

// Principal selects the callers who match every field, each by any one of its values. A field is
// sub or peer, which may end in a star, or scope, role or the name of any other claim.
type Principal = Map[[]Text]

// SignIn returns auth.sign_in, or nil.
func (e *Endpoint) SignIn() *SignIn {
	if e == nil || e.Auth == nil {
		return nil
	}
	return e.Auth.SignIn
}

// HasPages reports whether anything is served under PagesPath.
func (e *Endpoint) HasPages() bool {
	return e.SignIn() != nil || e.KeepsApprovals() || e != nil && e.LocalConsole
}

// Origin returns public_url without its path.
func (e *Endpoint) Origin() string {
	public, err := url.Parse(e.PublicURL.Value)
	if err != nil || public.Host == "" {
		return e.PublicURL.Value
	}
	return public.Scheme + "://" + public.Host
}

// PageURL returns the public URL of a page, such as "accounts".
func (e *Endpoint) PageURL(page string) string { return e.Origin() + PagesPath + page }

// acceptOwnTokens lists attache as the first issuer, so that its tokens are verified like any others.
func (e *Endpoint) acceptOwnTokens() {
	signIn := e.SignIn()
	if signIn == nil {
		return
	}
	e.Auth.JWT = slices.Insert(e.Auth.JWT, 0, &JWT{
		Pos: signIn.Pos, Issuer: Text{e.Origin(), e.PublicURL.Pos}, Audience: []Text{e.PublicURL}, Provider: signIn.Issuer.Value,
		JWKS: JWKS{Pos: signIn.Pos, Keys: seal.PublicKeys(Values(e.State.Key)...)},
	})
}

// ProviderServer returns the rules under which the issuer's host is reached. The operator chose it,
// so it may be private.
func (s *SignIn) ProviderServer() *Server {
	issuer, _ := url.Parse(s.Issuer.Value)
	issuer = cmp.Or(issuer, &url.URL{})
	if s.listsHost(issuer) {
		return s.PublicServer()
	}
	return ServerForIssuer("(provider)", Text{net.JoinHostPort(issuer.Hostname(), PortOf(issuer)), s.Issuer.Pos}, s.CA)
}

// PublicServer returns the rules for the hosts that a client or the provider names.
func (s *SignIn) PublicServer() *Server {
	return &Server{Name: Text{Value: "(sign_in)"}, Egress: cmp.Or(s.Egress, &Egress{Pos: s.Pos, Hosts: []Text{{Value: "*"}}})}
}

func (s *SignIn) listsHost(target *url.URL) bool {
	return slices.ContainsFunc(s.Egress.Rules(), func(rule EgressRule) bool { return rule.Host == canonicalHost(target.Hostname()) })
}

// WalkEgress visits each server of the tree, and then those under whose rules sign-in sends its requests.
func (t *Tree) WalkEgress(visit func(*Server)) {
	t.Root.Walk(visit)
	if signIn := t.Endpoint.SignIn(); signIn != nil {
		visit(signIn.PublicServer())
		if provider := signIn.ProviderServer(); provider.Egress != signIn.Egress {
			visit(provider)
		}
	}
}

var (
	// ownClaims are those that attache writes into its tokens, or that would change how they are read.
	ownClaims = strings.Fields("iss sub aud exp nbf iat jti sid scope scp client_id cnf nonce at_hash c_hash typ token_use")
	// ownParameters are those that protect the trip to the provider.
	ownParameters = strings.Fields("client_id redirect_uri response_type response_mode scope state nonce code_challenge code_challenge_method")
)

func (c *Checker) signIn(e *Endpoint, s *SignIn) {
	c.signInEndpoint(e, s.Pos)
	issuer := c.WebURL("issuer", s.Issuer)
	if issuer != nil && issuer.Scheme == "http" && !IsLoopbackHost(issuer.Hostname()) {
		c.Warnf(s.Issuer.Pos, "issuer is plain http, so anyone on the way can read the client's secret and pose as any user")
	}
	c.certificates("ca", s.CA)
	if s.CA.IsSet() && issuer != nil && (issuer.Scheme != "https" || s.listsHost(issuer)) {
		c.Errorf(s.CA.Pos, "ca has no effect on an issuer in plain http, or on one whose host is in sign_in.egress")
	}
	switch egress := s.Egress; {
	case egress == nil:
	case egress.Requests != nil:
		c.Errorf(egress.Pos, "sign_in.egress takes no requests, since the provider and the clients choose the paths")
	case len(egress.Hosts) > 0:
		c.egress(egress)
	}
	for _, claim := range s.Claims {
		if slices.Contains(ownClaims, claim.Value) {
			c.Errorf(claim.Pos, "claims: %s cannot be carried over, since it has its own meaning in attache's tokens", claim.Value)
		}
	}
	for _, parameter := range s.Parameters {
		if slices.Contains(ownParameters, parameter.Key.Value) {
			c.Errorf(parameter.Key.Pos, "parameters: attache sets %s itself", parameter.Key.Value)
		}
	}
	c.Matches("scopes", scopeForm, s.Scopes...)
	for _, grant := range s.Grants {
		c.Matches("scopes", scopeForm, grant.Scopes...)
		for _, field := range slices.Concat(grant.Principals...) {
			if name := field.Key.Value; len(field.Value) == 0 || name == "peer" || name == "scope" {
				c.Errorf(field.Key.Pos, "%q would match nobody: a grant selects by the value of one of the provider's claims", name)
			}
		}
	}
}

// signInEndpoint checks what sign_in needs of the rest of the endpoint.
func (c *Checker) signInEndpoint(e *Endpoint, signIn Pos) {
	public, err := url.Parse(e.PublicURL.Value)
	switch {
	case !e.PublicURL.IsSet() && !c.Attempted(e.Pos, "public_url"):
		c.Errorf(signIn, "sign_in needs endpoint.public_url, to which the provider sends browsers back")
	case err == nil && public.Scheme == "http" && !IsLoopbackHost(public.Hostname()):
		c.Warnf(e.PublicURL.Pos, "public_url is plain http, where tokens can be read on the way and most clients refuse to sign in")
	}
	if strings.HasPrefix(e.Path.Value+"/", PagesPath) {
		c.Errorf(e.Path.Pos, "path: %s is where sign_in has its pages", PagesPath)
	}
	if len(e.State.Key) == 0 && !c.Attempted(e.State.Pos, "key") {
		c.Errorf(signIn, "sign_in needs endpoint.state.key, from which the key that signs its tokens is derived")
	}
	for _, key := range e.State.Key {
		if c.Known(key) && len(key.Value) < minSigningSecret {
			c.Warnf(key.Pos, "whoever guesses this key can sign in as anyone; use %d random characters or more, as from `openssl rand -hex 32`", minSigningSecret)
		}
	}
}
