package signin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/oauth2"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/issuer"
	"github.com/attache-mcp/attache/internal/outbound"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const rediscoverAfter = time.Hour

// provider is attache as a client of the OpenID provider.
type provider struct {
	settings    *config.SignIn
	redirectURI string
	client      *http.Client
	// wanted are the claims that the file carries over or grants by.
	wanted []string
	latest atomic.Pointer[discovery]
}

// discovery is what the provider's metadata says.
type discovery struct {
	*oidc.Provider
	oauth oauth2.Config
	// namesItself is set where its answers have iss (RFC 9207).
	namesItself bool
	expiry      time.Time
}

// user is what the provider last said of someone, and the means to ask again.
type user struct {
	// Subject is the value of subject_claim at sign-in.
	Subject      string         `json:"subject"`
	Claims       jsontext.Value `json:"claims"`
	RefreshToken string         `json:"refresh_token,omitempty"`
}

// providerRefusal is an answer that does not vouch for the user, as against an outage.
type providerRefusal string

func (r providerRefusal) Error() string { return string(r) }

func newProvider(settings *config.SignIn, redirectURI string, transport func(*config.Server) http.RoundTripper) *provider {
	p := &provider{settings: settings, redirectURI: redirectURI, wanted: config.Values(settings.Claims), client: &http.Client{
		Transport: ProviderTransport(settings, transport), Timeout: issuer.Timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	for _, grant := range settings.Grants {
		for _, field := range slices.Concat(grant.Principals...) {
			p.wanted = append(p.wanted, field.Key.Value)
		}
	}
	return p
}

// ProviderTransport reaches the issuer's own host under its rules, and any other that its metadata names under the public ones.
func ProviderTransport(settings *config.SignIn, transport func(*config.Server) http.RoundTripper) http.RoundTripper {
	address, _ := url.Parse(settings.Issuer.Value) // checked at load
	both := providerTransport{address, transport(settings.ProviderServer()), transport(settings.PublicServer())}
	return outbound.Decompressing(both, issuer.MaxDocument) // the library reads all that it is sent
}

type providerTransport struct {
	issuer      *url.URL
	own, public http.RoundTripper
}

func (t providerTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	switch {
	case t.issuer.Scheme == "https" && request.URL.Scheme != "https":
		return nil, errors.New("the provider's metadata names an endpoint in plain http")
	case sameHost(request.URL, t.issuer):
		return t.own.RoundTrip(request)
	}
	return t.public.RoundTrip(request)
}

func (p *provider) discover(ctx context.Context) (*discovery, error) {
	if d := p.latest.Load(); d != nil && time.Now().Before(d.expiry) {
		return d, nil
	}
	var metadata struct {
		Scopes      []string `json:"scopes_supported"`
		AuthMethods []string `json:"token_endpoint_auth_methods_supported"`
		NamesItself bool     `json:"authorization_response_iss_parameter_supported"`
	}
	found, err := oidc.NewProvider(oidc.ClientContext(ctx, p.client), p.settings.Issuer.Value)
	if err == nil {
		err = found.Claims(&metadata)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the provider's metadata: %.300w", err)
	}
	endpoint, secret := found.Endpoint(), p.settings.ClientSecret.Value
	// Left to find this out, the library would send a refused code or refresh token a second time.
	endpoint.AuthStyle = oauth2.AuthStyleInHeader
	if secret == "" || len(metadata.AuthMethods) > 0 && !slices.Contains(metadata.AuthMethods, "client_secret_basic") {
		endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	d := &discovery{Provider: found, namesItself: metadata.NamesItself, expiry: time.Now().Add(rediscoverAfter), oauth: oauth2.Config{
		ClientID: p.settings.ClientID.Value, ClientSecret: secret, Endpoint: endpoint, RedirectURL: p.redirectURI,
		Scopes: distinct(append(p.scopes(metadata.Scopes, endpoint.TokenURL), oidc.ScopeOpenID)),
	}}
	p.latest.Store(d)
	return d, nil
}

func (p *provider) scopes(supported []string, tokenURL string) []string {
	switch usual := []string{"profile", "email"}; {
	case p.settings.Scopes != nil:
		return config.Values(p.settings.Scopes)
	case len(supported) == 0:
		return usual
	case strings.HasSuffix(tokenURL, "/protocol/openid-connect/token"):
		// Keycloak gives a refresh token unasked. With offline_access it would outlast the user's
		// sign-out, and users without a role of that name would be refused.
		return within(usual, supported)
	default:
		return within(append(usual, oidc.ScopeOfflineAccess), supported)
	}
}

func (p *provider) authorizeURL(ctx context.Context, state, nonce, verifier string) (string, error) {
	d, err := p.discover(ctx)
	if err != nil {
		return "", err
	}
	options := []oauth2.AuthCodeOption{oidc.Nonce(nonce), oauth2.S256ChallengeOption(verifier)}
	for _, parameter := range p.settings.Parameters {
		options = append(options, oauth2.SetAuthURLParam(parameter.Key.Value, parameter.Value.Value))
	}
	return d.oauth.AuthCodeURL(state, options...), nil
}

// sent reports whether a browser's answer can be the provider's (RFC 9207).
func (p *provider) sent(ctx context.Context, answer url.Values) (bool, error) {
	d, err := p.discover(ctx)
	return err == nil && (answer.Get("iss") == p.settings.Issuer.Value || !answer.Has("iss") && !d.namesItself), err
}

// signIn redeems the provider's code.
func (p *provider) signIn(ctx context.Context, code, nonce, verifier string) (*user, error) {
	d, err := p.discover(ctx)
	if err != nil {
		return nil, err
	}
	ctx = oidc.ClientContext(ctx, p.client)
	token, err := d.oauth.Exchange(ctx, code, oauth2.VerifierOption(verifier))
	if err != nil {
		return nil, tokenFailure(err)
	}
	claims, err := p.idClaims(ctx, d, token)
	switch {
	case err != nil:
		return nil, providerRefusal(fmt.Sprintf("the ID token is not valid (%.200v)", err))
	case rawjson.Text(claims, "nonce") != nonce:
		return nil, providerRefusal("the ID token's nonce is not that of this sign-in")
	}
	if claims, err = p.complete(ctx, d, token, rawjson.Text(claims, "sub"), claims); err != nil {
		return nil, err
	}
	var named compose.Caller
	named.SetClaims(claims, &config.JWT{SubjectClaim: p.settings.SubjectClaim})
	if named.Subject == "" {
		return nil, providerRefusal("the identity provider gave no " + p.settings.SubjectClaim.Or("sub") + " claim")
	}
	return &user{named.Subject, claims, token.RefreshToken}, nil
}

// refresh asks about a user again. Even where it fails, u may have a new refresh token to keep.
func (p *provider) refresh(ctx context.Context, u *user) error {
	if u.RefreshToken == "" {
		return providerRefusal("the identity provider gave no refresh token")
	}
	d, err := p.discover(ctx)
	if err != nil {
		return err
	}
	ctx = oidc.ClientContext(ctx, p.client)
	token, err := d.oauth.TokenSource(ctx, &oauth2.Token{RefreshToken: u.RefreshToken}).Token()
	if err != nil {
		return tokenFailure(err)
	}
	u.RefreshToken = token.RefreshToken
	var claims jsontext.Value
	switch {
	case token.Extra("id_token") != nil:
		if claims, err = p.idClaims(ctx, d, token); err != nil {
			return err
		}
	case d.UserInfoEndpoint() == "":
		return nil // it vouches for the user, and has no way to say more
	}
	if claims, err = p.complete(ctx, d, token, rawjson.Text(u.Claims, "sub"), claims); err != nil {
		return err
	}
	u.Claims = claims
	return nil
}

func (p *provider) idClaims(ctx context.Context, d *discovery, token *oauth2.Token) (claims jsontext.Value, err error) {
	raw, _ := token.Extra("id_token").(string)
	id, err := d.Verifier(&oidc.Config{ClientID: d.oauth.ClientID}).Verify(ctx, raw)
	if err != nil {
		return nil, err
	}
	if err := id.Claims(&claims); err != nil {
		return nil, err
	}
	if len(id.Audience) > 1 && cmp.Or(rawjson.Text(claims, "azp"), d.oauth.ClientID) != d.oauth.ClientID {
		return nil, errors.New("it was issued to another client")
	}
	return claims, nil
}

// complete adds what UserInfo says where the ID token lacks a claim that the file needs, and checks
// that both speak of subject.
func (p *provider) complete(ctx context.Context, d *discovery, token *oauth2.Token, subject string, claims jsontext.Value) (jsontext.Value, error) {
	const otherUser = providerRefusal("the identity provider answered for another user")
	if claims != nil && rawjson.Text(claims, "sub") != subject {
		return nil, otherUser
	}
	lacks := func(name string) bool { return rawjson.Get(claims, claimPath(claims, name)...) == nil }
	if d.UserInfoEndpoint() == "" || !slices.ContainsFunc(append([]string{p.settings.SubjectClaim.Or("sub")}, p.wanted...), lacks) {
		return claims, nil
	}
	var more jsontext.Value
	info, err := d.UserInfo(ctx, oauth2.StaticTokenSource(token))
	if err == nil {
		err = info.Claims(&more)
	}
	if err != nil {
		return nil, fmt.Errorf("asking the provider for claims that its ID token lacks: %.300w", err)
	}
	if info.Subject != subject {
		return nil, otherUser
	}
	merged := rawjson.Split(more)
	for name, value := range rawjson.Members(claims) {
		merged = merged.With(name, value)
	}
	return merged.JSON(), nil
}

// claimPath finds a claim by its whole name, which may be a URL, or else as a dotted path.
func claimPath(claims jsontext.Value, name string) []string {
	if rawjson.Get(claims, name) != nil {
		return []string{name}
	}
	return strings.Split(name, ".")
}

// tokenFailure tells a verdict on the user from a fault, such as a wrong client secret, which must sign nobody out.
func tokenFailure(err error) error {
	answer, answered := errors.AsType[*oauth2.RetrieveError](err)
	if !answered {
		return err
	}
	said := fmt.Sprintf("%.100s: %.200s", answer.ErrorCode, answer.ErrorDescription)
	switch answer.ErrorCode {
	case "invalid_grant", "access_denied", "login_required", "interaction_required":
		return providerRefusal("the identity provider refused (" + said + ")")
	}
	return fmt.Errorf("the provider's token endpoint answered HTTP %d (%s)", answer.Response.StatusCode, said)
}
