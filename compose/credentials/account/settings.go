package account

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/credentials"
	"github.com/attache-mcp/attache/compose/proxy"
	"github.com/attache-mcp/attache/internal/config"
)

// Kinds is the account credential source.
var Kinds = []config.Kind{config.KindOf[Settings](config.InCredentials, "account", "Each caller's own account, which they connect in a browser.")}

// Settings is the keys under account.
type Settings struct {
	Pos          config.Pos              `definition:"Account"`
	AuthorizeURL config.Text             `key:"authorize_url" doc:"The service's OAuth authorization endpoint. Default: discovered from the MCP upstream."`
	TokenURL     config.Text             `key:"token_url" doc:"Its token endpoint."`
	ClientID     config.Text             `key:"client_id" doc:"attache's client there, whose redirect URI is /attache/accounts/SERVER/callback."`
	ClientSecret config.Text             `key:"client_secret" doc:"That client's secret."`
	Scopes       []config.Text           `key:"scopes" doc:"The scopes to ask for. Default: those that an MCP upstream names."`
	Resource     config.Text             `key:"resource" doc:"The URI of the service that the token is for (RFC 8707)."`
	Parameters   config.Map[config.Text] `key:"parameters" doc:"Further parameters for the authorization endpoint, such as access_type."`
	Ask          config.Text             `key:"ask" doc:"In place of OAuth, what each caller types on a page, such as: Your personal API key."`
}

// ownParameters are those that protect the trip to the service, or that have a key of their own.
var ownParameters = strings.Fields("client_id redirect_uri response_type response_mode scope resource state code_challenge code_challenge_method")

func (s *Settings) discovers() bool {
	return !s.Ask.IsSet() && !s.AuthorizeURL.IsSet() && !s.TokenURL.IsSet()
}

func upstreamURL(server *config.Server) config.Text {
	return cmp.Or(config.Find[*proxy.Settings](server.Sources), &proxy.Settings{}).URL
}

// Check implements config.Checked.
func (s *Settings) Check(c *config.Checker) {
	authorize, token := config.Key("authorize_url", s.AuthorizeURL.Pos), config.Key("token_url", s.TokenURL.Pos)
	id, secret := config.Key("client_id", s.ClientID.Pos), config.Key("client_secret", s.ClientSecret.Pos)
	resource := config.Key("resource", s.Resource.Pos)
	switch {
	case s.Ask.IsSet():
		for _, other := range []config.Given{
			authorize, token, id, secret, resource, config.ListKey("scopes", s.Scopes, s.Pos), config.ListKey("parameters", s.Parameters, s.Pos),
		} {
			c.AtMostOne(config.Key("ask", s.Ask.Pos), other)
		}
		if strings.TrimSpace(s.Ask.Value) == "" {
			c.Errorf(s.Ask.Pos, "ask: expected what to ask for, such as: Your personal API key")
		}
		return
	case !s.discovers():
		if (!s.AuthorizeURL.IsSet() || !s.TokenURL.IsSet() || !s.ClientID.IsSet()) && !c.Attempted(s.Pos, "authorize_url", "token_url", "client_id") {
			c.Errorf(s.Pos, "account needs all of authorize_url, token_url and client_id, unless it is discovered from an MCP upstream")
		}
		c.WebURL("authorize_url", s.AuthorizeURL)
		c.WebURL("token_url", s.TokenURL)
		c.Requests(s.Pos)
	case !upstreamURL(c.Server).IsSet() && !c.Attempted(s.Pos, "ask", "authorize_url", "token_url"):
		c.Errorf(s.Pos, "account needs authorize_url and token_url, or ask: only a server with upstream.url can discover them")
	default:
		c.Needs(s.Pos, authorize, resource)
		c.Needs(s.Pos, id, secret)
	}
	for _, parameter := range s.Parameters {
		if slices.Contains(ownParameters, parameter.Key.Value) {
			c.Errorf(parameter.Key.Pos, "parameters: attache sets %s itself", parameter.Key.Value)
		}
	}
}

// Reaches implements config.Reacher.
func (s *Settings) Reaches(*config.Server) []config.Reach {
	switch {
	case s.discovers():
		return []config.Reach{{Method: http.MethodPost, URL: config.Template{Source: "${discovered}", Pos: s.Pos}}}
	case s.TokenURL.IsSet():
		return []config.Reach{config.Request(http.MethodPost, s.TokenURL)}
	}
	return nil
}

// Authorization implements credentials.SourceSettings.
func (*Settings) Authorization() string { return "Bearer ${result.token}" }

// Compile implements credentials.SourceSettings.
func (s *Settings) Compile(_ context.Context, env *compose.Env) credentials.Source {
	switch endpoint := env.Tree.Endpoint; {
	case endpoint.SignIn() == nil:
		env.Problems.Errorf(s.Pos, "account needs endpoint.auth.sign_in in the file being served, by which its page knows who connects it")
	case endpoint.State.Pos != config.Pos{} && !endpoint.State.Redis.IsSet() && !endpoint.State.File.IsSet() && !env.WaitForUpstreams:
		env.Problems.Warnf(s.Pos, "without endpoint.state.file or redis, every account must be connected again after a restart")
	}
	env.CheckReach("token_url", s.TokenURL)
	return credentials.Source{Stored: newAccount(env, s)}
}
