package harness

import (
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"golang.org/x/oauth2"
)

// The client that attache is at a Provider and at Keycloak, and a state.key that is long enough for sign_in.
const (
	ProviderClientID     = "attache"
	ProviderClientSecret = "a-secret-that-only-these-tests-use"
	StateKey             = "a-key-that-only-these-tests-ever-use"
)

// userHeader is how a Browser tells a Provider who sits at it.
const userHeader = "X-User"

// Provider is an OpenID provider that asks for no password. It takes each code and refresh token once.
type Provider struct {
	*Issuer

	mu    sync.Mutex
	users map[string]User
	// issued holds, for each code and refresh token, the authorization request that it came from.
	issued map[string]url.Values
}

// User is how a Provider treats someone. The zero value is an ordinary user with no further claims.
type User struct {
	// Claims go into the ID token, over the usual ones. UserInfo's are only at that endpoint.
	Claims, UserInfo Claims
	// Signer, where set, signs the ID token in the provider's place.
	Signer *Issuer
	// Disabled refuses the user, and Outage answers with 503.
	Disabled, Outage, NoRefreshToken bool
}

// NewProvider runs a provider until the test ends.
func NewProvider(t testing.TB) *Provider {
	t.Helper()
	p := &Provider{Issuer: &Issuer{t: t}, users: map[string]User{}, issued: map[string]url.Values{}}
	p.Rotate()
	server := httptest.NewServer(http.HandlerFunc(p.serve))
	t.Cleanup(server.Close)
	p.URL = server.URL
	return p
}

// Set changes a user, from their next sign-in or refresh.
func (p *Provider) Set(sub string, user User) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.users[sub] = user
}

// Hold keeps the provider from answering until release is called.
func (p *Provider) Hold() (release func()) {
	p.mu.Lock()
	return sync.OnceFunc(p.mu.Unlock)
}

// SignIn returns, as one line of YAML, the value of auth.sign_in for the provider, with further keys.
func (p *Provider) SignIn(keys ...string) string { return SignInKeys(p.URL, keys...) }

// SignInKeys is Provider.SignIn for any issuer.
func SignInKeys(issuer string, keys ...string) string {
	return fmt.Sprintf("{issuer: %q, client_id: %s, client_secret: %s, %s}", issuer, ProviderClientID, ProviderClientSecret, strings.Join(keys, ", "))
}

func (p *Provider) serve(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	status, answer := http.StatusOK, Claims{}
	switch r.URL.Path {
	case "/authorize":
		p.authorize(w, r)
		return
	case "/jwks.json":
		_, _ = w.Write([]byte(p.JWKS()))
		return
	case "/token":
		status, answer = p.token(r)
	case "/userinfo":
		sub := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer access-of-")
		answer["sub"] = sub
		maps.Copy(answer, p.users[sub].UserInfo)
	default:
		answer = Claims{
			"issuer": p.URL, "authorization_endpoint": p.URL + "/authorize", "token_endpoint": p.URL + "/token",
			"userinfo_endpoint": p.URL + "/userinfo", "jwks_uri": p.URL + "/jwks.json", "id_token_signing_alg_values_supported": []string{"ES256"},
			"scopes_supported": []string{"openid", "email", "offline_access"}, "authorization_response_iss_parameter_supported": true,
		}
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, answer)
}

func (p *Provider) authorize(w http.ResponseWriter, r *http.Request) {
	request, code := r.URL.Query(), rand.Text()
	request.Set("sub", r.Header.Get(userHeader))
	answer := url.Values{"state": request["state"], "iss": {p.URL}, "code": {code}}
	if p.users[request.Get("sub")].Disabled {
		answer.Set("error", "access_denied")
	}
	p.issued[code] = request
	http.Redirect(w, r, request.Get("redirect_uri")+"?"+answer.Encode(), http.StatusFound)
}

func (p *Provider) token(r *http.Request) (status int, answer Claims) {
	presented := r.PostFormValue("code") + r.PostFormValue("refresh_token")
	request := p.issued[presented]
	sub := request.Get("sub")
	user := p.users[sub]
	switch id, secret, _ := r.BasicAuth(); {
	case user.Outage:
		return http.StatusServiceUnavailable, Claims{"error": "temporarily_unavailable"}
	case id != ProviderClientID || secret != ProviderClientSecret:
		return http.StatusUnauthorized, Claims{"error": "invalid_client"}
	case request == nil || user.Disabled,
		r.PostForm.Has("code") && oauth2.S256ChallengeFromVerifier(r.PostForm.Get("code_verifier")) != request.Get("code_challenge"):
		return http.StatusBadRequest, Claims{"error": "invalid_grant"}
	}
	delete(p.issued, presented)
	claims, signer := Claims{"iss": p.URL, "sub": sub, "aud": ProviderClientID, "nonce": request.Get("nonce")}, p.Issuer
	maps.Copy(claims, user.Claims)
	if user.Signer != nil {
		signer = user.Signer
	}
	answer = Claims{"access_token": "access-of-" + sub, "token_type": "Bearer", "expires_in": 300, "id_token": signer.Token(claims)}
	if strings.Contains(request.Get("scope"), "offline_access") && !user.NoRefreshToken {
		refreshToken := "refresh-" + rand.Text()
		answer["refresh_token"], p.issued[refreshToken] = refreshToken, request
	}
	return http.StatusOK, answer
}
