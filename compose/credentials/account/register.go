package account

import (
	"context"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/attache-mcp/attache/internal/rawjson"
)

// ClientMetadata describes attache to an authorization server (RFC 7591).
type ClientMetadata struct {
	ID              string   `json:"client_id,omitzero"`
	Name            string   `json:"client_name"`
	ApplicationType string   `json:"application_type"`
	RedirectURIs    []string `json:"redirect_uris"`
	GrantTypes      []string `json:"grant_types"`
	ResponseTypes   []string `json:"response_types"`
	AuthMethod      string   `json:"token_endpoint_auth_method"`
	Scope           string   `json:"scope,omitzero"`
}

// ClientDocument returns the client ID metadata document to serve at its ID, or nil where the file names a client or needs none.
func (a *Account) ClientDocument() *ClientMetadata {
	if !a.settings.discovers() || a.settings.ClientID.IsSet() {
		return nil
	}
	return &ClientMetadata{
		ID: a.PageURL() + "/client.json", Name: a.env.Tree.Root.Name.Value + " (attache)", ApplicationType: "web", AuthMethod: "none",
		RedirectURIs: []string{a.RedirectURI()}, GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"},
	}
}

// discoverClient returns the upstream's service, with a client. Registering comes before a metadata
// document, which the service could not fetch from a gateway inside a private network.
func (a *Account) discoverClient(ctx context.Context, registerAnew bool) (*service, error) {
	m, err := a.discover(ctx)
	if err != nil {
		return nil, err
	}
	s := &service{Issuer: m.Issuer, AuthorizeURL: m.AuthorizeURL, TokenURL: m.TokenURL, SendsIssuer: m.SendsIssuer, Resource: m.resource, Scope: m.scope}
	client := a.ClientDocument()
	switch {
	case client == nil:
		return s, nil
	case m.RegisterURL == "":
		s.ClientID = client.ID
		return s, nil
	}
	key := a.clientKey(s)
	stored, err := a.env.Store.Get(ctx, key)
	if known := opened[service](a, key, stored); err != nil || known != nil && !registerAnew {
		return known, err
	}
	return s, a.register(ctx, m, client, s)
}

// register gives s a client of its own.
func (a *Account) register(ctx context.Context, m *metadata, client *ClientMetadata, s *service) error {
	client.ID, client.Scope = "", a.scope(s)
	for _, method := range []string{"client_secret_basic", "client_secret_post"} {
		if slices.Contains(m.AuthMethods, method) {
			client.AuthMethod = method
			break // as oauthclient tries them
		}
	}
	body, err := json.Marshal(client)
	if err != nil {
		return err
	}
	response, err := a.send(ctx, m.RegisterURL, body)
	if err != nil {
		return fmt.Errorf("registering at the upstream's authorization server: %w", err)
	}
	if !response.body.IsValid() {
		response.body = nil
	}
	s.ClientID, s.ClientSecret = rawjson.Text(response.body, "client_id"), rawjson.Text(response.body, "client_secret")
	if response.status/100 != 2 || s.ClientID == "" {
		return fmt.Errorf("the upstream's authorization server answered the registration with HTTP %d %.200q; register %s there, and give account its client_id",
			response.status, rawjson.Text(response.body, "error_description"), a.RedirectURI())
	}
	return nil
}

// keepClient lets later users share a registered client that has just worked.
func (a *Account) keepClient(ctx context.Context, s *service) {
	if s != nil && s.ClientID != "" {
		_ = a.set(ctx, a.clientKey(s), s, unusedLife) // or else the next user registers another
	}
}

// clientKey covers everything that was discovered, so that a client is never taken to another service.
func (a *Account) clientKey(s *service) string {
	return a.key("client", fmt.Sprintf("%q %t", []string{s.Issuer, s.AuthorizeURL, s.TokenURL, s.Resource, s.Scope, a.RedirectURI()}, s.SendsIssuer))
}
