// Package oauth is the credential sources that ask an OAuth token endpoint.
package oauth

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/credentials"
	"github.com/attache-mcp/attache/internal/config"
)

// Kinds is the two grants.
var Kinds = []config.Kind{
	config.KindOf[ClientCredentials](config.InCredentials, "client_credentials", "An OAuth token for attache itself."),
	config.KindOf[TokenExchange](config.InCredentials, "token_exchange", "An OAuth token for each caller (RFC 8693)."),
}

// Client is the keys of a client of a token endpoint.
type Client struct {
	Pos          config.Pos
	TokenURL     config.Text   `key:"token_url,required" doc:"The token endpoint."`
	ClientID     config.Text   `key:"client_id,required" doc:"The client's id."`
	ClientSecret config.Text   `key:"client_secret" doc:"The client's secret."`
	Scopes       []config.Text `key:"scopes" doc:"The scopes to ask for."`
	Audience     config.Text   `key:"audience" doc:"The name of the service that the token is for."`
	Resource     config.Text   `key:"resource" doc:"The URI of the service that the token is for (RFC 8707)."`
}

var resourceForm = config.NewForm(`^[A-Za-z][A-Za-z0-9+.-]*:[^#\s]+$`, "an absolute URI with no fragment")

// Check implements config.Checked.
func (c *Client) Check(checker *config.Checker) {
	checker.Requests(c.Pos)
	checker.WebURL("token_url", c.TokenURL)
	checker.Matches("resource", resourceForm, c.Resource)
}

// Reaches implements config.Reacher.
func (c *Client) Reaches(*config.Server) []config.Reach {
	return []config.Reach{config.Request(http.MethodPost, c.TokenURL)}
}

// Authorization implements credentials.SourceSettings.
func (*Client) Authorization() string { return "Bearer ${result.access_token}" }

// ClientCredentials is the keys under client_credentials.
type ClientCredentials struct {
	Client `definition:"OAuthClient"`
}

// Compile implements credentials.SourceSettings.
func (s *ClientCredentials) Compile(_ context.Context, env *compose.Env) credentials.Source {
	env.CheckReach("token_url", s.TokenURL)
	return credentials.Source{Fetch: func(ctx context.Context, r *compose.Request) (jsontext.Value, time.Duration, error) {
		return requestToken(ctx, env, r.TraceContext, &s.Client, url.Values{"grant_type": {"client_credentials"}})
	}}
}

// TokenExchange is the keys under token_exchange.
type TokenExchange struct {
	Client `definition:"OAuthClient"`
}

const accessTokenType = "urn:ietf:params:oauth:token-type:access_token"

// Compile implements credentials.SourceSettings.
func (s *TokenExchange) Compile(_ context.Context, env *compose.Env) credentials.Source {
	env.CheckReach("token_url", s.TokenURL)
	missing := &credentials.MissingError{Message: "this server acts with the caller's own access token, and the request has none"}
	fetch := func(ctx context.Context, r *compose.Request) (jsontext.Value, time.Duration, error) {
		if r.Caller.Token == "" {
			return nil, 0, missing
		}
		return requestToken(ctx, env, r.TraceContext, &s.Client, url.Values{
			"grant_type":    {"urn:ietf:params:oauth:grant-type:token-exchange"},
			"subject_token": {r.Caller.Token}, "subject_token_type": {accessTokenType},
			"requested_token_type": {accessTokenType},
		})
	}
	return credentials.Source{Fetch: fetch, PerCaller: true, Missing: missing}
}
