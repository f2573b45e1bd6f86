package oauth

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/credentials"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const (
	// maxLife is the longest that a token is kept, whatever it says.
	maxLife = 24 * time.Hour

	maxTokenResponse = 64 << 10
)

// errorCodes are those of RFC 6749 and RFC 8693. They are all that is repeated of an endpoint's
// refusal, since the rest may echo a secret.
var errorCodes = []string{
	"invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "unsupported_grant_type",
	"invalid_scope", "invalid_target", "access_denied", "server_error", "temporarily_unavailable",
}

// requestToken returns a token endpoint's whole answer, of which headers may read any member.
func requestToken(ctx context.Context, env *compose.Env, trace http.Header, client *Client, form url.Values) (jsontext.Value, time.Duration, error) {
	if len(client.Scopes) > 0 {
		form.Set("scope", strings.Join(config.Values(client.Scopes), " "))
	}
	if client.Audience.IsSet() {
		form.Set("audience", client.Audience.Value)
	}
	if client.Resource.IsSet() {
		form.Set("resource", client.Resource.Value)
	}
	id, secret := client.ClientID.Value, client.ClientSecret.Value
	if secret == "" {
		form.Set("client_id", id)
	}
	status, answer, err := post(ctx, env, trace, client.TokenURL.Value, form, id, secret)
	if secret != "" && (status == http.StatusUnauthorized || rawjson.Text(answer, "error") == "invalid_client") {
		// Every endpoint should take the secret by Basic, but some want it in the form.
		form.Set("client_id", id)
		form.Set("client_secret", secret)
		status, answer, err = post(ctx, env, trace, client.TokenURL.Value, form, "", "")
	}
	switch code := rawjson.Text(answer, "error"); {
	case err != nil:
		return nil, 0, err
	case slices.Contains(errorCodes, code):
		return nil, 0, fmt.Errorf("the token endpoint answered HTTP %d, %s", status, code)
	case status/100 != 2:
		return nil, 0, fmt.Errorf("the token endpoint answered HTTP %d", status)
	case rawjson.Text(answer, "access_token") == "":
		return nil, 0, errors.New("the token endpoint's answer is not JSON with an access_token")
	case len(credentials.SettingsOf(env.Server).Headers) == 0 && !isBearer(rawjson.Text(answer, "token_type")):
		return nil, 0, errors.New("the token endpoint's token_type is not Bearer, so credentials.headers must say how to send the token")
	}
	// Some endpoints write the number as a string.
	seconds, err := strconv.ParseFloat(string(template.AppendText(nil, rawjson.Get(answer, "expires_in"))), 64)
	if err != nil || !(seconds > 0) {
		return answer, credentials.DefaultLife, nil
	}
	return answer, time.Duration(min(seconds, maxLife.Seconds()) * float64(time.Second)), nil
}

// isBearer allows for the endpoints that leave the type out, or call it BearerToken.
func isBearer(tokenType string) bool {
	return tokenType == "" || strings.HasPrefix(strings.ToLower(tokenType), "bearer")
}

// post sends a form, with Basic authorization where there is a secret. The answer is nil unless it is JSON.
func post(ctx context.Context, env *compose.Env, trace http.Header, address string, form url.Values, id, secret string) (status int, answer jsontext.Value, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, strings.NewReader(form.Encode()))
	if err != nil {
		return 0, nil, errors.New("token_url is not a URL")
	}
	maps.Copy(request.Header, trace)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Accept", "application/json")
	if secret != "" {
		request.SetBasicAuth(url.QueryEscape(id), url.QueryEscape(secret))
	}
	response, err := env.Transport.RoundTrip(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	answer, err = io.ReadAll(io.LimitReader(response.Body, maxTokenResponse+1))
	if len(answer) > maxTokenResponse {
		return response.StatusCode, nil, fmt.Errorf("the token endpoint's answer (HTTP %d) is over 64KiB", response.StatusCode)
	}
	if !answer.IsValid() {
		answer = nil
	}
	return response.StatusCode, answer, err
}
