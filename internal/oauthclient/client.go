// Package oauthclient posts forms to an OAuth server as one of its clients.
package oauthclient

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/outbound"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const maxAnswer = 64 << 10

// Client is a client of one endpoint. It has a Secret, a Key or neither, and is safe for concurrent use.
type Client struct {
	// Endpoint names the URL in errors, such as "token endpoint".
	Endpoint   string
	URL        string
	ID, Secret string
	Key        *Key

	// secretInForm is whether the form was the last way of sending the secret that worked.
	secretInForm atomic.Bool
}

// Post returns the endpoint's answer as JSON, or nil if it cannot be read. It fails with a *Refusal
// where the endpoint says no.
func (c *Client) Post(ctx context.Context, transport http.RoundTripper, header http.Header, form url.Values) (jsontext.Value, error) {
	inForm := c.secretInForm.Load()
	answer, err := c.post(ctx, transport, header, form, inForm)
	first, refused := errors.AsType[*Refusal](err)
	if c.Secret == "" || !refused || !first.mayConcernClient() {
		return answer, err
	}
	// Every endpoint should take the secret by Basic, but some want it in the form.
	answer, err = c.post(ctx, transport, header, form, !inForm)
	if second, refused := errors.AsType[*Refusal](err); refused && second.RejectsClient() && !first.RejectsClient() {
		return nil, first
	}
	if err == nil {
		c.secretInForm.Store(!inForm)
	}
	return answer, err
}

func (c *Client) post(ctx context.Context, transport http.RoundTripper, header http.Header, form url.Values, secretInForm bool) (jsontext.Value, error) {
	form = maps.Clone(form)
	basic, err := c.authenticate(form, secretInForm)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL, strings.NewReader(form.Encode()))
	if err != nil {
		return nil, fmt.Errorf("the %s's address is not a URL", c.Endpoint)
	}
	maps.Copy(request.Header, header)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Accept", "application/json")
	if basic != "" {
		request.Header.Set("Authorization", "Basic "+basic)
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	outbound.Decompress(response)
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer+1))
	if err != nil {
		return nil, err
	}
	if len(body) > maxAnswer {
		return nil, fmt.Errorf("the %s's answer (HTTP %d) is over 64KiB", c.Endpoint, response.StatusCode)
	}
	answer := decode(body)
	if response.StatusCode/100 == 2 && rawjson.Text(answer, "error") == "" {
		return answer, nil
	}
	sent := []string{c.Secret, basic}
	for _, name := range []string{"client_assertion", "assertion", "subject_token", "token", "refresh_token", "code", "code_verifier"} {
		sent = append(sent, form.Get(name))
	}
	return nil, newRefusal(c.Endpoint, response, answer, sent)
}

// authenticate adds the client to the form, or else returns its Basic credential.
func (c *Client) authenticate(form url.Values, secretInForm bool) (basic string, err error) {
	switch {
	case c.Key != nil:
		assertion, err := c.Key.assert(c.ID)
		if err != nil {
			return "", err
		}
		form.Set("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
		form.Set("client_assertion", assertion)
	case c.Secret == "":
	case secretInForm:
		form.Set("client_secret", c.Secret)
	default:
		return base64.StdEncoding.EncodeToString([]byte(url.QueryEscape(c.ID) + ":" + url.QueryEscape(c.Secret))), nil
	}
	form.Set("client_id", c.ID)
	return "", nil
}

// decode reads JSON, or the form that some endpoints answer with. It goes by the content, since
// they label either as text/plain.
func decode(body jsontext.Value) jsontext.Value {
	if body.IsValid() {
		return body
	}
	form, err := url.ParseQuery(strings.TrimSpace(string(body)))
	if err != nil || !form.Has("access_token") && !form.Has("error") {
		return nil
	}
	var members rawjson.Object
	for _, name := range slices.Sorted(maps.Keys(form)) {
		members = members.With(strings.ToValidUTF8(name, "\uFFFD"), rawjson.String(strings.ToValidUTF8(form.Get(name), "\uFFFD")))
	}
	return members.JSON()
}
