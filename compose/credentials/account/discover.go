package account

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/outbound"
)

const maxDocument = 256 << 10

// service is an MCP upstream's authorization server, and attache's client there unless the file names one.
type service struct {
	Issuer       string `json:"issuer"`
	AuthorizeURL string `json:"authorization_endpoint"`
	TokenURL     string `json:"token_endpoint"`
	SendsIssuer  bool   `json:"authorization_response_iss_parameter_supported,omitzero"`
	Resource     string `json:"resource"`
	Scope        string `json:"scope,omitzero"`
	ClientID     string `json:"client_id,omitzero"`
	ClientSecret string `json:"client_secret,omitzero"`
}

// sent reports whether a browser's reply can be this service's (RFC 9207). A declared one has no known issuer.
func (s *service) sent(reply url.Values) bool {
	return s == nil || reply.Get("iss") == s.Issuer || !reply.Has("iss") && !s.SendsIssuer
}

// metadata is an authorization server's (RFC 8414).
type metadata struct {
	Issuer         string   `json:"issuer"`
	AuthorizeURL   string   `json:"authorization_endpoint"`
	TokenURL       string   `json:"token_endpoint"`
	RegisterURL    string   `json:"registration_endpoint"`
	SendsIssuer    bool     `json:"authorization_response_iss_parameter_supported"`
	TakesDocuments bool     `json:"client_id_metadata_document_supported"`
	Challenges     []string `json:"code_challenge_methods_supported"`
	AuthMethods    []string `json:"token_endpoint_auth_methods_supported"`
	Scopes         []string `json:"scopes_supported"`

	resource, scope string
}

// discover finds where the upstream's tokens come from, as the MCP specification has a client do.
func (a *Account) discover(ctx context.Context) (*metadata, error) {
	upstream, err := url.Parse(upstreamURL(a.env.Server).Value)
	if err != nil {
		return nil, errors.New("upstream.url is not a URL")
	}
	resource, err := a.protectedResource(ctx, upstream)
	if err != nil {
		return nil, err
	}
	issuer, err := url.Parse(strings.TrimSuffix(resource.Issuers[0], "/"))
	if err != nil || !asSafeAs(upstream, resource.Issuers[0]) {
		return nil, errors.New("the upstream's authorization server is not an https URL")
	}
	m := &metadata{resource: resource.Resource, scope: strings.Join(resource.Scopes, " ")}
	found, err := a.firstDocument(ctx, m, wellKnown(issuer, "oauth-authorization-server"), wellKnown(issuer, "openid-configuration"),
		issuer.String()+"/.well-known/openid-configuration")
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading the metadata of the upstream's authorization server: %w", err)
	case !found:
		return nil, errors.New("the upstream does not say how to get its tokens; give account an authorize_url and a token_url, or ask")
	case strings.TrimSuffix(m.Issuer, "/") != issuer.String():
		return nil, fmt.Errorf("the metadata of the authorization server %.200q names another issuer, %.200q", issuer, m.Issuer)
	case !asSafeAs(upstream, m.AuthorizeURL) || !asSafeAs(upstream, m.TokenURL) || m.RegisterURL != "" && !asSafeAs(upstream, m.RegisterURL):
		return nil, errors.New("an endpoint of the upstream's authorization server is not an https URL")
	case !slices.Contains(m.Challenges, "S256"):
		return nil, errors.New("the upstream's authorization server does not say that it takes PKCE with S256")
	case !a.settings.ClientID.IsSet() && m.RegisterURL == "" && !m.TakesDocuments:
		return nil, fmt.Errorf("the upstream's authorization server lets no client register itself; register %s there, and give account its client_id", a.RedirectURI())
	}
	if m.scope != "" && slices.Contains(m.Scopes, "offline_access") && !slices.Contains(strings.Fields(m.scope), "offline_access") {
		m.scope += " offline_access"
	}
	return m, nil
}

// protectedResource is an upstream's metadata (RFC 9728).
type protectedResource struct {
	Resource string   `json:"resource"`
	Issuers  []string `json:"authorization_servers"`
	Scopes   []string `json:"scopes_supported"`
}

// protectedResource returns metadata with at least one issuer, and with the scopes of the upstream's 401 if that names any.
func (a *Account) protectedResource(ctx context.Context, upstream *url.URL) (*protectedResource, error) {
	response, err := a.send(ctx, upstream.String(), jsontext.Value(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
	if err != nil {
		return nil, fmt.Errorf("asking the upstream how to get its tokens: %w", err)
	}
	challenge := parseChallenge(strings.Join(response.header.Values("WWW-Authenticate"), ", "))
	origin := &url.URL{Scheme: upstream.Scheme, Host: upstream.Host}
	places := []string{wellKnown(upstream, "oauth-protected-resource"), wellKnown(origin, "oauth-protected-resource")}
	if named := challenge["resource_metadata"]; asSafeAs(upstream, named) {
		places = []string{named}
	}
	r := &protectedResource{}
	switch found, err := a.firstDocument(ctx, r, places...); {
	case err != nil:
		return nil, fmt.Errorf("reading the upstream's resource metadata: %w", err)
	case !found: // in 2025-03-26 a server had none, and was its own authorization server
		r = &protectedResource{Resource: origin.String() + upstream.EscapedPath(), Issuers: []string{origin.String()}}
	case len(r.Issuers) == 0:
		return nil, errors.New("the upstream's resource metadata names no authorization server")
	case !covers(r.Resource, upstream):
		// It could otherwise get, and use, a token that is meant for another service.
		return nil, fmt.Errorf("the upstream's resource metadata is for %.200q, which is not upstream.url", r.Resource)
	}
	if scope := challenge["scope"]; scope != "" {
		r.Scopes = []string{scope}
	}
	return r, nil
}

var challengeParameter = regexp.MustCompile(`([\w-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,"]+))`)

// parseChallenge returns the first value of each parameter of a WWW-Authenticate header.
func parseChallenge(header string) map[string]string {
	parameters := map[string]string{}
	for _, match := range slices.Backward(challengeParameter.FindAllStringSubmatch(header, -1)) {
		parameters[strings.ToLower(match[1])] = match[2] + match[3]
	}
	return parameters
}

func wellKnown(of *url.URL, name string) string {
	return of.Scheme + "://" + of.Host + "/.well-known/" + name + strings.TrimSuffix(of.EscapedPath(), "/")
}

// asSafeAs reports whether an address is https, or http where the upstream is too.
func asSafeAs(upstream *url.URL, address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && parsed.Host != "" && (parsed.Scheme == "https" || parsed.Scheme == upstream.Scheme)
}

// covers reports whether a resource is the upstream or a path above it.
func covers(resource string, upstream *url.URL) bool {
	parsed, err := url.Parse(resource)
	return err == nil && parsed.Scheme == upstream.Scheme && strings.EqualFold(parsed.Host, upstream.Host) &&
		strings.HasPrefix(upstream.Path+"/", strings.TrimSuffix(parsed.Path, "/")+"/")
}

// firstDocument decodes the first of the addresses that has a JSON object.
func (a *Account) firstDocument(ctx context.Context, into any, addresses ...string) (found bool, err error) {
	for _, address := range slices.Compact(addresses) {
		response, err := a.send(ctx, address, nil)
		switch {
		case err != nil:
			return false, err
		case response.status >= http.StatusInternalServerError:
			return false, fmt.Errorf("it answered HTTP %d", response.status)
		case response.status != http.StatusOK || response.body.Kind() != '{':
		case json.Unmarshal(response.body, into) != nil:
			return false, errors.New("it is not a document of that kind")
		default:
			return true, nil
		}
	}
	return false, nil
}

type response struct {
	status int
	header http.Header
	// body is read only if it may be JSON, since a stream might never end.
	body jsontext.Value
}

// send posts JSON, or without any makes a GET.
func (a *Account) send(ctx context.Context, address string, body jsontext.Value) (*response, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("its address is not a URL")
	}
	request.Header.Set("Accept", "application/json, text/event-stream")
	if body != nil {
		request.Method = http.MethodPost
		request.Header.Set("Content-Type", "application/json")
	}
	answer, err := a.env.Transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer answer.Body.Close()
	outbound.Decompress(answer)
	r := &response{status: answer.StatusCode, header: answer.Header}
	if !strings.HasPrefix(answer.Header.Get("Content-Type"), "text/event-stream") {
		r.body, err = io.ReadAll(io.LimitReader(answer.Body, maxDocument))
	}
	return r, err
}
