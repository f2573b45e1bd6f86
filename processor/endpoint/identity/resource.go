package identity

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/processor/transport"
)

// MetadataPath is where RFC 9728 puts a resource's metadata, followed by the resource's path.
const MetadataPath = "/.well-known/oauth-protected-resource"

// Resource is the endpoint, or one of its toolsets, as an OAuth protected resource.
type Resource struct {
	Endpoint *config.Endpoint
	Toolset  string
	Outline  *compose.Outline
}

// Challenge returns the status and headers that RFC 6750 gives to an error of Identify.
func (r Resource) Challenge(head *transport.Head, err error) (status int, header []transport.Field) {
	status, code := http.StatusUnauthorized, "invalid_token"
	switch {
	case errors.Is(err, errNoToken):
		return status, r.challenge(head, r.scopes())
	case errors.Is(err, errKeysUnavailable), errors.Is(err, errIntrospectionUnavailable):
		return http.StatusServiceUnavailable, []transport.Field{{Name: "retry-after", Value: "5"}}
	case errors.Is(err, errSeveralTokens):
		status, code = http.StatusBadRequest, "invalid_request"
	}
	return status, r.challenge(head, r.scopes(), param("error", code), param("error_description", err.Error()))
}

// ScopeChallenge returns the headers that ask a caller for a token with more scopes.
func (r Resource) ScopeChallenge(head *transport.Head, caller *compose.Caller, needed []string) []transport.Field {
	return r.challenge(head, r.stepUpScopes(caller, needed), param("error", "insufficient_scope"))
}

func (r Resource) challenge(head *transport.Head, scopes []string, params ...string) []transport.Field {
	resource := r.url(head.Scheme, head.Authority)
	location := url.URL{Scheme: resource.Scheme, Host: resource.Host, Path: MetadataPath + strings.TrimSuffix(resource.Path, "/")}
	params = append(params, param("resource_metadata", location.String()))
	if len(scopes) > 0 {
		params = append(params, param("scope", strings.Join(scopes, " ")))
	}
	return []transport.Field{{Name: "www-authenticate", Value: "Bearer " + strings.Join(params, ", ")}}
}

// param drops the characters that RFC 6750 forbids in a challenge's values.
func param(name, value string) string {
	return name + `="` + strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' || r == '"' || r == '\\' {
			return -1
		}
		return r
	}, value) + `"`
}

// MetadataPaths returns where clients look for the metadata: by the path served, and by the public one.
func (r Resource) MetadataPaths() []string {
	return []string{MetadataPath + strings.TrimSuffix(r.path(), "/"), MetadataPath + strings.TrimSuffix(r.url("", "").Path, "/")}
}

func (r Resource) path() string { return config.ToolsetAt(r.Endpoint.Path.Or("/mcp"), r.Toolset) }

// url comes from the endpoint's public_url, or else is the URL as this client reached it.
func (r Resource) url(scheme, host string) *url.URL {
	if public, err := url.Parse(config.ToolsetAt(r.Endpoint.PublicURL.Value, r.Toolset)); err == nil && public.Host != "" {
		return public
	}
	return &url.URL{Scheme: cmp.Or(scheme, "http"), Host: host, Path: r.path()}
}

// ServeHTTP serves the metadata to every origin: it is public, and a browser needs it before it has a token.
func (r Resource) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	resource := r.url(request.URL.Scheme, request.Host)
	described := slices.Contains(append(r.MetadataPaths(), MetadataPath), strings.TrimSuffix(request.URL.Path, "/"))
	w.Header().Set("access-control-allow-origin", "*")
	switch {
	case r.Endpoint.Auth == nil || !described:
		w.WriteHeader(http.StatusNotFound)
	case request.Method == http.MethodOptions:
		for _, field := range Preflight(request.Header.Get("access-control-request-headers")) {
			w.Header().Set(field.Name, field.Value)
		}
		w.WriteHeader(http.StatusNoContent)
	case request.Method != http.MethodGet && request.Method != http.MethodHead:
		w.Header().Set("allow", "GET, HEAD, OPTIONS")
		w.WriteHeader(http.StatusMethodNotAllowed)
	default:
		w.Header().Set("content-type", "application/json")
		_, _ = w.Write(r.metadata(resource).JSON())
	}
}

func (r Resource) metadata(resource *url.URL) rawjson.Object {
	var issuers []string
	for _, jwt := range r.Endpoint.Auth.JWT {
		if !slices.Contains(issuers, jwt.Issuer.Value) {
			issuers = append(issuers, jwt.Issuer.Value)
		}
	}
	document := rawjson.Object{
		{Key: "resource", Value: rawjson.String(resource.String())},
		{Key: "resource_name", Value: rawjson.String(r.Outline.Name)},
		{Key: "bearer_methods_supported", Value: rawjson.Strings([]string{"header"})},
	}
	if len(issuers) > 0 {
		document = document.With("authorization_servers", rawjson.Strings(issuers))
	}
	if scopes := r.scopes(); len(scopes) > 0 {
		document = document.With("scopes_supported", rawjson.Strings(scopes))
	}
	return document
}
