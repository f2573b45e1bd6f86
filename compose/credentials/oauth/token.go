package oauth

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/credentials"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/oauthclient"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// maxLife is the longest that a token is kept, whatever it says.
const maxLife = 24 * time.Hour

// source returns the source that posts a grant. Where callerToken is given, it is the parameter that
// takes the caller's token, and each caller gets an answer of their own.
func (c *Client) source(env *compose.Env, grant url.Values, callerToken string) credentials.Source {
	env.CheckReach("token_url", c.TokenURL)
	client := &oauthclient.Client{Endpoint: "token endpoint", URL: c.TokenURL.Value, ID: c.ClientID.Value, Secret: c.ClientSecret.Value}
	if key := c.PrivateKeyJWT; key != nil && key.Key.Data != nil {
		var err error
		if client.Key, err = oauthclient.NewKey(key, client.URL); err != nil {
			env.Problems.Errorf(key.Key.Pos, "private_key_jwt: %v", err)
		}
	}
	if callerToken != "" {
		env.SendsCallerToken(c.Pos)
	}
	c.addParameters(grant)
	missing := &credentials.MissingError{Message: "this server acts with the caller's own access token, and the request has none"}
	fetch := func(ctx context.Context, r *compose.Request) (jsontext.Value, time.Duration, error) {
		form := maps.Clone(grant)
		if callerToken != "" {
			if r.Caller.Token == "" {
				return nil, 0, missing
			}
			form.Set(callerToken, r.Caller.Token)
		}
		answer, err := client.Post(ctx, env.Transport, r.TraceContext, form)
		switch {
		case err != nil:
			return nil, 0, err
		case rawjson.Text(answer, "access_token") == "":
			return nil, 0, errors.New("the token endpoint's answer is not JSON with an access_token")
		case len(credentials.SettingsOf(env.Server).Headers) == 0 && !isBearer(rawjson.Text(answer, "token_type")):
			return nil, 0, errors.New("the token endpoint's token_type is not Bearer, so credentials.headers must say how to send the token")
		}
		return answer, life(answer), nil
	}
	return credentials.Source{Fetch: fetch, PerCaller: callerToken != "", Missing: missing}
}

// addParameters adds the file's to a grant's own, and drops those that are empty.
func (c *Client) addParameters(form url.Values) {
	form.Set("scope", strings.Join(config.Values(c.Scopes), " "))
	form.Set("audience", c.Audience.Value)
	form.Set("resource", c.Resource.Value)
	for _, parameter := range c.Parameters {
		form.Set(parameter.Key.Value, parameter.Value.Value)
	}
	maps.DeleteFunc(form, func(_ string, values []string) bool { return values[0] == "" })
}

func life(answer jsontext.Value) time.Duration {
	// Some endpoints write the number as a string.
	seconds, err := strconv.ParseFloat(string(template.AppendText(nil, rawjson.Get(answer, "expires_in"))), 64)
	if err != nil || !(seconds > 0) {
		return credentials.DefaultLife
	}
	return time.Duration(min(seconds, maxLife.Seconds()) * float64(time.Second))
}

// isBearer allows for the endpoints that leave the type out, or call it BearerToken.
func isBearer(tokenType string) bool {
	return tokenType == "" || strings.HasPrefix(strings.ToLower(tokenType), "bearer")
}
