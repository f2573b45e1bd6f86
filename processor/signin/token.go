package signin

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"golang.org/x/oauth2"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/processor/web"
)

const (
	sealedCode    = "code 1"
	sealedRefresh = "refresh token 1"
)

var verifierForm = regexp.MustCompile(`^[A-Za-z0-9._~-]{43,128}$`)

func (s *server) token(v *web.Visit) error {
	if err := parseForm(v); err != nil {
		return err
	}
	if _, served := s.toolsetOf(v.PostForm["resource"]); !served {
		return refuse(v, "invalid_target", s.otherResource())
	}
	var g *grant
	var err error
	switch v.PostForm.Get("grant_type") {
	case "authorization_code":
		g, err = s.redeemCode(v)
	case "refresh_token":
		g, err = s.redeemRefreshToken(v)
	default:
		return refuse(v, "unsupported_grant_type", "The grant_type must be authorization_code or refresh_token, in a form-encoded body.")
	}
	refusal, refused := errors.AsType[providerRefusal](err)
	switch {
	case refused:
		return refuse(v, "invalid_grant", fmt.Sprintf("Sign in again, because %v.", refusal))
	case errors.Is(err, errEnded) && s.isUnregistered(v):
		return refuse(v, "invalid_client", "This client is not registered here, or its registration has expired. Register again.")
	case errors.Is(err, errEnded):
		return refuse(v, "invalid_grant", "The code or refresh token is unknown, has expired or was revoked. Sign in again.")
	case err != nil:
		return err
	}
	return s.issue(v, g)
}

func parseForm(v *web.Visit) error {
	if v.ParseForm() != nil || repeats(v.PostForm) {
		return refuse(v, "invalid_request", "A parameter is malformed, or given twice.")
	}
	return nil
}

func (s *server) redeemCode(v *web.Visit) (*grant, error) {
	g, generation, err := s.presented(v, v.PostForm.Get("code"), sealedCode)
	if err != nil {
		return nil, err
	}
	// These come first, so that someone who has only seen a code cannot end the sign-in with it.
	switch verifier := v.PostForm.Get("code_verifier"); {
	case !verifierForm.MatchString(verifier) || oauth2.S256ChallengeFromVerifier(verifier) != g.Authorization.Challenge:
		return nil, refuse(v, "invalid_grant", "The code_verifier does not match the code_challenge.")
	case v.PostForm.Has("redirect_uri") && v.PostForm.Get("redirect_uri") != g.Authorization.RedirectURI:
		return nil, refuse(v, "invalid_grant", "The redirect_uri is not the one to which the code was sent.")
	case generation != g.Generation:
		return nil, s.refuseReuse(v, g, "code")
	}
	g.Generation++
	if err = s.grants.save(v.Context(), g); errors.Is(err, errEnded) {
		return nil, s.refuseReuse(v, g, "code")
	}
	return g, err
}

func (s *server) redeemRefreshToken(v *web.Visit) (*grant, error) {
	g, generation, err := s.presented(v, v.PostForm.Get("refresh_token"), sealedRefresh)
	if err != nil {
		return nil, err
	}
	if generation != g.Generation {
		return nil, s.refuseReuse(v, g, "refresh token")
	}
	return s.renew(v.Context(), g)
}

// refuseReuse ends the sign-in, since two parties hold it and either may be the thief.
func (s *server) refuseReuse(v *web.Visit, g *grant, what string) error {
	if err := s.grants.end(v.Context(), g); err != nil {
		return err
	}
	return refuse(v, "invalid_grant", fmt.Sprintf("This %s was already used, so the sign-in has been revoked. Sign in again.", what))
}

// presented returns the grant of a code or a refresh token, if the request is from its client.
func (s *server) presented(v *web.Visit, sealed, kind string) (g *grant, generation int, err error) {
	if g, generation, err = s.grants.open(v.Context(), sealed, kind); err != nil {
		return nil, 0, err
	}
	return g, generation, s.checkClient(v, g)
}

func (s *server) checkClient(v *web.Visit, g *grant) error {
	v.Caller = s.caller(g) // for the audit log
	id, secret := clientCredentials(v.Request)
	if id != g.Authorization.ClientID {
		return refuse(v, "invalid_grant", "This was issued to another client_id.")
	}
	if _, err := s.site.Keys.Open(secret, sealedSecret, id); g.Authorization.HasSecret && err != nil {
		return refuse(v, "invalid_client", "The client_secret is missing or wrong, or has expired.")
	}
	return nil
}

// isUnregistered lets a client learn that it must register again, which the consent page could tell only its user.
func (s *server) isUnregistered(v *web.Visit) bool {
	id, _ := clientCredentials(v.Request)
	_, err := s.site.Keys.Open(id, sealedClient)
	return err != nil && !isDocumentURL(id)
}

func clientCredentials(r *http.Request) (id, secret string) {
	id, secret, basic := r.BasicAuth()
	if !basic {
		return r.PostForm.Get("client_id"), r.PostForm.Get("client_secret")
	}
	id, _ = url.QueryUnescape(id) // one that is malformed becomes "", which is no client's
	return id, secret
}

func (s *server) issue(v *web.Visit, g *grant) error {
	scopes := s.scopesOf(g)
	if asked := v.PostForm.Get("scope"); asked != "" {
		scopes = within(scopes, s.grantable(strings.Fields(asked)))
	}
	token, err := s.accessToken(g, scopes)
	if err != nil {
		return err
	}
	answer := map[string]any{"access_token": token, "token_type": "Bearer", "expires_in": int(s.tokenLifetime.Seconds()), "scope": strings.Join(scopes, " ")}
	// Without one of the provider's, a refresh could not find out whether the user has left.
	if g.User.RefreshToken != "" {
		answer["refresh_token"] = s.grants.ticket(g, sealedRefresh, idleLifetime)
	}
	return v.JSON(http.StatusOK, answer)
}

// revoke ends the sign-in of a refresh token or an access token (RFC 7009). One that is unknown is no error.
func (s *server) revoke(v *web.Visit) error {
	if err := parseForm(v); err != nil {
		return err
	}
	token := v.PostForm.Get("token")
	if token == "" {
		return refuse(v, "invalid_request", "The token is missing.")
	}
	g, _, err := s.grants.open(v.Context(), token, sealedRefresh)
	if errors.Is(err, errEnded) {
		g, err = s.grants.load(v.Context(), rawjson.Text(s.verifiedClaims(token), "sid"))
	}
	if errors.Is(err, errEnded) {
		return v.JSON(http.StatusOK, struct{}{})
	} else if err != nil {
		return err
	}
	if err := s.checkClient(v, g); err != nil {
		return err
	}
	if err := s.grants.end(v.Context(), g); err != nil {
		return err
	}
	_ = v.Record(compose.Decision{Verdict: compose.Allow, Filter: auditName, Reason: "signed out: " + g.describe()}) // it is done either way
	return v.JSON(http.StatusOK, struct{}{})
}
