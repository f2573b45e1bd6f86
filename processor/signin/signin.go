// Package signin is the OAuth authorization server that MCP clients see, in front of an OpenID
// provider that knows only attache. It also signs browsers in, for the pages.
//
// Until the provider has vouched for a user, nothing is stored: a registration is sealed into its
// client id, and a pending sign-in into a cookie. So strangers cannot fill the store.
package signin

import (
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/seal"
	"github.com/attache-mcp/attache/processor/web"
)

const (
	authorizePath = config.PagesPath + "oauth/authorize"
	consentPath   = config.PagesPath + "oauth/consent"
	callbackPath  = config.PagesPath + "oauth/callback"
	tokenPath     = config.PagesPath + "oauth/token"
	registerPath  = config.PagesPath + "oauth/register"
	revokePath    = config.PagesPath + "oauth/revoke"
	keysPath      = config.PagesPath + "oauth/jwks"

	// auditName stands where an audit record names a filter.
	auditName            = "sign_in"
	defaultTokenLifetime = 10 * time.Minute
)

type server struct {
	site     *web.Site
	endpoint *config.Endpoint
	settings *config.SignIn
	// issuer is how the endpoint reads attache's own tokens.
	issuer        *config.JWT
	signingKey    seal.SigningKey
	tokenLifetime time.Duration
	provider      *provider
	documents     *documents
	grants        grants
	// scopes are all that the file declares or grants.
	scopes []string
}

// Add adds the OAuth endpoints to a site, and tells it who uses a browser.
func Add(site *web.Site) {
	endpoint := site.Snapshot.Endpoint
	settings := endpoint.SignIn()
	if settings == nil {
		return
	}
	s := &server{
		site: site, endpoint: endpoint, settings: settings, issuer: endpoint.Auth.JWT[0],
		signingKey:    seal.NewSigningKey(endpoint.State.Key[0].Value),
		tokenLifetime: settings.TokenLifetime.Or(defaultTokenLifetime),
		provider:      newProvider(settings, endpoint.Origin()+callbackPath, site.Transport),
		documents:     newDocuments(site.Transport(settings.PublicServer())),
		grants:        grants{site},
	}
	for _, scope := range site.Snapshot.Server.Outline().Scopes {
		s.scopes = append(s.scopes, scope.Name)
	}
	s.scopes = distinct(append(s.scopes, s.grantable(nil)...))
	site.Identify = s.identify
	site.PublicPage("GET "+authorizePath, s.authorize)
	site.PublicPage("POST "+consentPath, s.consent)
	site.PublicPage("GET "+callbackPath, s.callback)
	site.PublicPage("POST "+web.SignOutPath, s.signOut)
	site.PublicAPI(config.AuthorizationMetadataPath, forAnyOrigin(http.MethodGet, s.metadata))
	site.PublicAPI(keysPath, forAnyOrigin(http.MethodGet, s.publicKeys))
	site.PublicAPI(registerPath, forAnyOrigin(http.MethodPost, s.register))
	site.PublicAPI(tokenPath, forAnyOrigin(http.MethodPost, s.token))
	site.PublicAPI(revokePath, forAnyOrigin(http.MethodPost, s.revoke))
}

// forAnyOrigin opens an endpoint to clients that run in a web page, which is safe since it reads no cookie.
func forAnyOrigin(method string, handle web.Handler) web.Handler {
	return func(v *web.Visit) error {
		header := v.Writer.Header()
		header.Set("access-control-allow-origin", "*")
		if v.Method == method {
			return handle(v)
		}
		header.Set("allow", method+", OPTIONS")
		if v.Method != http.MethodOptions {
			return &web.Error{Status: http.StatusMethodNotAllowed, Code: "invalid_request", Message: "Use " + method + "."}
		}
		header.Set("access-control-allow-methods", method)
		header.Set("access-control-allow-headers", "authorization, *")
		v.Writer.WriteHeader(http.StatusNoContent)
		return nil
	}
}

func (s *server) metadata(v *web.Visit) error {
	origin := s.endpoint.Origin()
	return v.JSON(http.StatusOK, map[string]any{
		"issuer":                                         origin,
		"authorization_endpoint":                         origin + authorizePath,
		"token_endpoint":                                 origin + tokenPath,
		"registration_endpoint":                          origin + registerPath,
		"revocation_endpoint":                            origin + revokePath,
		"jwks_uri":                                       origin + keysPath,
		"scopes_supported":                               s.scopes,
		"response_types_supported":                       []string{"code"},
		"response_modes_supported":                       []string{"query"},
		"grant_types_supported":                          grantTypes,
		"code_challenge_methods_supported":               []string{"S256"},
		"token_endpoint_auth_methods_supported":          authMethods,
		"revocation_endpoint_auth_methods_supported":     authMethods,
		"authorization_response_iss_parameter_supported": true,
		"client_id_metadata_document_supported":          len(s.settings.PublicServer().Egress.Hosts) > 0,
	})
}

func (s *server) publicKeys(v *web.Visit) error {
	return v.JSON(http.StatusOK, jsontext.Value(s.issuer.JWKS.Keys))
}

// refuse audits a refusal, and returns it with its OAuth error code.
func refuse(v *web.Visit, code, reason string) error {
	status := http.StatusBadRequest
	if code == "invalid_client" && v.Header.Get("authorization") != "" {
		status = http.StatusUnauthorized
		v.Writer.Header().Set("www-authenticate", `Basic realm="attache"`)
	}
	_ = v.Refuse(auditName, status, code+": "+reason) // for its record
	return &web.Error{Status: status, Code: code, Message: reason}
}

// sealJSON seals one of this package's structs. The first part of binding names its kind and its format's version.
func sealJSON(keys *seal.Keys, value any, lifetime time.Duration, binding ...string) string {
	sealed, _ := keys.SealJSON(value, time.Now().Add(lifetime), binding...) // they all encode
	return sealed
}
