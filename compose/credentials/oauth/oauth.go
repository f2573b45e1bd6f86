// Package oauth is the credential sources that ask an OAuth token endpoint.
package oauth

import (
	"context"
	"net/http"
	"net/url"
	"slices"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/credentials"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/oauthclient"
)

// Kinds is the grants.
var Kinds = []config.Kind{
	config.KindOf[ClientCredentials](config.InCredentials, "client_credentials", "An OAuth token for attache itself."),
	config.KindOf[TokenExchange](config.InCredentials, "token_exchange", "An OAuth token for each caller (RFC 8693)."),
	config.KindOf[JWTBearer](config.InCredentials, "jwt_bearer", "An OAuth token on behalf of each caller (RFC 7523), as Entra gives."),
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

	PrivateKeyJWT *oauthclient.KeySettings `key:"private_key_jwt" doc:"A key that the client signs with, in place of a secret."`
	Parameters    config.Map[config.Text]  `key:"parameters" doc:"More parameters for the token request. An empty value removes one."`
}

// reserved are the parameters that say who the client and the caller are.
var reserved = []string{"client_id", "client_secret", "client_assertion", "client_assertion_type", "assertion", "subject_token"}

var resourceForm = config.NewForm(`^[A-Za-z][A-Za-z0-9+.-]*:[^#\s]+$`, "an absolute URI with no fragment")

// Check implements config.Checked.
func (c *Client) Check(checker *config.Checker) {
	checker.Requests(c.Pos)
	checker.WebURL("token_url", c.TokenURL)
	checker.Matches("resource", resourceForm, c.Resource)
	if c.PrivateKeyJWT != nil {
		checker.AtMostOne(config.Key("client_secret", c.ClientSecret.Pos), config.Key("private_key_jwt", c.PrivateKeyJWT.Pos))
	}
	for _, parameter := range c.Parameters {
		if slices.Contains(reserved, parameter.Key.Value) {
			checker.Errorf(parameter.Key.Pos, "parameters: attache sets %s itself", parameter.Key.Value)
		}
	}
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
	return s.source(env, url.Values{"grant_type": {"client_credentials"}}, "")
}

// TokenExchange is the keys under token_exchange.
type TokenExchange struct {
	Client `definition:"OAuthClient"`
}

const accessTokenType = "urn:ietf:params:oauth:token-type:access_token"

// Compile implements credentials.SourceSettings.
func (s *TokenExchange) Compile(_ context.Context, env *compose.Env) credentials.Source {
	return s.source(env, url.Values{
		"grant_type":         {"urn:ietf:params:oauth:grant-type:token-exchange"},
		"subject_token_type": {accessTokenType}, "requested_token_type": {accessTokenType},
	}, "subject_token")
}

// JWTBearer is the keys under jwt_bearer.
type JWTBearer struct {
	Client `definition:"OAuthClient"`
}

// Compile implements credentials.SourceSettings. Entra needs requested_token_use, and RFC 6749 has others ignore it.
func (s *JWTBearer) Compile(_ context.Context, env *compose.Env) credentials.Source {
	return s.source(env, url.Values{"grant_type": {"urn:ietf:params:oauth:grant-type:jwt-bearer"}, "requested_token_use": {"on_behalf_of"}}, "assertion")
}
