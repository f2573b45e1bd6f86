package signin

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/go-json-experiment/json"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/seal"
	"github.com/attache-mcp/attache/processor/web"
)

const (
	sealedClient = "client 1"
	sealedSecret = "client secret 1"

	// registrationLifetime is how long a client id can begin sign-ins. Those it has made outlast it.
	registrationLifetime = 365 * 24 * time.Hour
	// maxRedirectBytes bounds a registration's redirect URIs together, since its client id carries them.
	maxRedirectBytes = 1 << 10
	maxNameLength    = 80
)

var (
	grantTypes  = []string{"authorization_code", "refresh_token"}
	authMethods = []string{"none", "client_secret_basic", "client_secret_post"}
	// browserSchemes are those that a browser acts on itself, and so no application's.
	browserSchemes = strings.Fields("javascript vbscript data blob file filesystem about view-source intent ftp ws wss")
)

// client is what attache reads of a client's metadata (RFC 7591). Only the client vouches for it.
type client struct {
	Name         string   `json:"client_name,omitempty"`
	RedirectURIs []string `json:"redirect_uris"`
	AuthMethod   string   `json:"token_endpoint_auth_method"`
}

func (c *client) hasSecret() bool { return c.AuthMethod != "none" }

// shownName is the name without the characters that could disguise it or the text around it.
func (c *client) shownName() string {
	visible := strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, c.Name)
	return cmp.Or(fmt.Sprintf("%.*s", maxNameLength, strings.Join(strings.Fields(visible), " ")), "Unnamed client")
}

// register answers RFC 7591. It may replace what a client asks for, and says so in its answer.
func (s *server) register(v *web.Visit) error {
	var c client
	if json.UnmarshalRead(v.Body, &c) != nil {
		return refuse(v, "invalid_client_metadata", "The body must be a JSON object with a list of redirect_uris.")
	}
	if len(c.RedirectURIs) == 0 || len(strings.Join(c.RedirectURIs, " ")) > maxRedirectBytes {
		return refuse(v, "invalid_redirect_uri", fmt.Sprintf("Give one or more redirect_uris, of up to %d bytes in all.", maxRedirectBytes))
	}
	for _, uri := range c.RedirectURIs {
		if _, err := parseRedirect(uri); err != nil {
			return refuse(v, "invalid_redirect_uri", fmt.Sprintf("A redirect URI %v.", err))
		}
	}
	c.Name = c.shownName()
	if !slices.Contains(authMethods, c.AuthMethod) {
		c.AuthMethod = "none"
	}
	id, now := sealJSON(s.site.Keys, c, registrationLifetime, sealedClient), time.Now()
	answer := map[string]any{
		"client_id": id, "client_id_issued_at": now.Unix(), "client_name": c.Name, "redirect_uris": c.RedirectURIs,
		"token_endpoint_auth_method": c.AuthMethod, "grant_types": grantTypes, "response_types": []string{"code"},
	}
	if c.hasSecret() {
		expiry := now.Add(registrationLifetime)
		answer["client_secret"], answer["client_secret_expires_at"] = s.site.Keys.Seal(nil, expiry, sealedSecret, id), expiry.Unix()
	}
	return v.JSON(http.StatusCreated, answer)
}

func isDocumentURL(clientID string) bool { return strings.Contains(clientID, "://") }

// findClient returns the client that a browser's request names.
func (s *server) findClient(v *web.Visit, id string) (*client, error) {
	if isDocumentURL(id) {
		c, err := s.documents.get(v.Context(), id)
		if fault, told := errors.AsType[documentError](err); told {
			return nil, refuse(v, "invalid_client", fmt.Sprintf("The client's metadata document %v.", fault))
		} else if err != nil {
			// The cause would tell a stranger which names and ports exist inside the network.
			_ = refuse(v, "invalid_client", err.Error())
			return nil, web.Errorf(http.StatusBadRequest, "The client's metadata document could not be fetched. It must be on a host that this server may reach, which is not a private address.")
		}
		return c, nil
	}
	c, err := seal.OpenJSON[client](s.site.Keys, id, sealedClient)
	if err != nil {
		return nil, refuse(v, "invalid_client", "This client is not registered here, or its registration has expired. Remove the server from the client and add it again.")
	}
	return c, nil
}

// parseRedirect accepts the URIs of web sites, of programs that listen on loopback, and of applications (RFC 8252).
func parseRedirect(uri string) (*url.URL, error) {
	parsed, err := url.Parse(uri)
	switch {
	case err != nil || parsed.Scheme == "" || parsed.Opaque != "" || strings.ContainsFunc(uri, func(r rune) bool { return r <= ' ' || r > '~' || r == '\\' }):
		return nil, errors.New("must be an absolute URI, in ASCII")
	case parsed.User != nil || strings.ContainsAny(uri, "#*"):
		return nil, errors.New("must have no user, fragment or wildcard")
	case slices.Contains(browserSchemes, parsed.Scheme), parsed.Scheme == "https" && parsed.Hostname() == "", parsed.Scheme == "http" && !isLoopback(parsed):
		return nil, errors.New("must be https, http on loopback, or in an application's own scheme")
	}
	return parsed, nil
}

func isLoopback(uri *url.URL) bool {
	return uri.Scheme == "http" && config.IsLoopbackHost(uri.Hostname())
}

// allowsRedirect compares exactly, but for a loopback port, which a program chooses each time it runs.
func (c *client) allowsRedirect(uri string) bool {
	asked, err := parseRedirect(uri)
	return err == nil && slices.ContainsFunc(c.RedirectURIs, func(listed string) bool {
		registered, err := parseRedirect(listed)
		if err != nil || !isLoopback(registered) || registered.Hostname() != asked.Hostname() {
			return listed == uri
		}
		return strings.Replace(listed, registered.Host, asked.Host, 1) == uri
	})
}
