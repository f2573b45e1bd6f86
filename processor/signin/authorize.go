package signin

import (
	"cmp"
	_ "embed" // the consent page
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/seal"
	"github.com/attache-mcp/attache/processor/web"
)

const sealedRequest = "authorization request 1"

var (
	//go:embed consent.html
	consentText string
	consentPage = web.Template(consentText)

	challengeForm = regexp.MustCompile(`^[A-Za-z0-9_-]{43}$`)
)

// authorization is a client's request for a token, once it has been checked.
type authorization struct {
	ClientID    string `json:"client"`
	ClientName  string `json:"name"`
	HasSecret   bool   `json:"secret,omitzero"`
	RedirectURI string `json:"redirect"`
	State       string `json:"state,omitempty"`
	Challenge   string `json:"challenge"`
	// Toolset is set where the tokens are for that alone.
	Toolset string `json:"toolset,omitempty"`
	// Scopes are those that the user agreed to: what was asked for, of all that the file can grant.
	Scopes []string `json:"scopes,omitempty"`
}

// authorize asks the user's consent, each time and before the provider is visited, since the
// provider would remember its consent to attache and give it to any client.
func (s *server) authorize(v *web.Visit) error {
	query, err := url.ParseQuery(v.URL.RawQuery)
	if err != nil || !utf8.ValidString(query.Get("state")) || repeats(query) {
		return refuse(v, "invalid_request", "The client's request has a parameter that is malformed, or given twice.")
	}
	c, err := s.findClient(v, query.Get("client_id"))
	if err != nil {
		return err
	}
	a := &authorization{
		ClientID: query.Get("client_id"), ClientName: c.shownName(), HasSecret: c.hasSecret(), RedirectURI: query.Get("redirect_uri"),
		State: query.Get("state"), Challenge: query.Get("code_challenge"), Scopes: s.grantable(strings.Fields(query.Get("scope"))),
	}
	if len(c.RedirectURIs) == 1 {
		a.RedirectURI = cmp.Or(a.RedirectURI, c.RedirectURIs[0])
	}
	toolset, served := s.toolsetOf(query["resource"])
	a.Toolset = toolset
	sealed := sealJSON(s.site.Keys, a, pendingLifetime, sealedRequest)
	switch {
	case !c.allowsRedirect(a.RedirectURI):
		return refuse(v, "invalid_request", "The client's redirect_uri is not one that it has registered, so you were not sent there.")
	case len(sealed) > maxSealedRequest:
		return refuse(v, "invalid_request", "The client's state, client_id and redirect_uri are too long together. They may have about 2,500 bytes.")
	case !served:
		return s.turnDown(v, a, "invalid_target", s.otherResource())
	case query.Get("response_type") != "code":
		return s.turnDown(v, a, "unsupported_response_type", "The client must ask for response_type=code.")
	case query.Get("code_challenge_method") != "S256" || !challengeForm.MatchString(a.Challenge):
		return s.turnDown(v, a, "invalid_request", "The client must use PKCE, with a code_challenge and code_challenge_method=S256.")
	}
	where, local := destination(a.RedirectURI)
	return v.Render(http.StatusOK, consentPage, fmt.Sprintf("Allow “%s” to use %s?", a.ClientName, s.site.Name), map[string]any{
		"Request": a, "Sealed": sealed, "Publisher": publisher(a.ClientID), "Destination": where, "Local": local, "Provider": publisher(s.settings.Issuer.Value),
	})
}

// consent takes the user's answer.
func (s *server) consent(v *web.Visit) error {
	a, err := seal.OpenJSON[authorization](s.site.Keys, v.PostFormValue("request"), sealedRequest)
	switch {
	case err != nil:
		return refuse(v, "invalid_request", "This request has expired. Start again from your client.")
	case v.PostFormValue("decision") == "deny":
		return s.turnDown(v, a, "access_denied", "The user did not allow this client.")
	}
	return s.visitProvider(v, pending{Authorization: a})
}

// repeats reports whether a parameter is given twice, which only resource may be.
func repeats(parameters url.Values) bool {
	for name, values := range parameters {
		if len(values) > 1 && name != "resource" {
			return true
		}
	}
	return false
}

// toolsetOf returns the toolset that resources name (RFC 8707). It is "" for the whole endpoint, which
// is also what none, or several, stand for.
func (s *server) toolsetOf(resources []string) (toolset string, served bool) {
	var named []string
	for _, resource := range resources {
		toolsets := append(s.endpoint.ToolsetNames(), "")
		at := slices.IndexFunc(toolsets, func(toolset string) bool { return sameURL(resource, s.resource(toolset)) })
		if at < 0 {
			return "", false
		}
		named = append(named, toolsets[at])
	}
	if len(distinct(named)) != 1 {
		return "", true
	}
	return named[0], true
}

func (s *server) otherResource() string {
	return fmt.Sprintf("The client asked for a token for another resource. This server is %s.", s.resource(""))
}

func (s *server) resource(toolset string) string {
	return config.ToolsetAt(s.endpoint.PublicURL.Value, toolset)
}

// sameURL overlooks the differences that clients' URL libraries make.
func sameURL(given, own string) bool {
	a, err := url.Parse(given)
	b, _ := url.Parse(own) // checked at load
	return err == nil && a.Scheme == b.Scheme && sameHost(a, b) && a.Fragment == "" && strings.TrimSuffix(a.Path, "/") == strings.TrimSuffix(b.Path, "/")
}

func sameHost(a, b *url.URL) bool {
	return strings.EqualFold(a.Hostname(), b.Hostname()) && config.PortOf(a) == config.PortOf(b)
}

// grantable returns those of the scopes asked for that some grant gives. To a client that names
// none of this server's, it offers them all.
func (s *server) grantable(asked []string) []string {
	var all []string
	for _, grant := range s.settings.Grants {
		all = append(all, config.Values(grant.Scopes)...)
	}
	all = distinct(s.endpoint.Auth.WithImplied(all))
	if slices.ContainsFunc(asked, func(scope string) bool { return slices.Contains(s.scopes, scope) }) {
		return within(all, asked)
	}
	return all
}

func distinct(scopes []string) []string { return slices.Compact(slices.Sorted(slices.Values(scopes))) }

// within returns those of scopes that allowed has too.
func within(scopes, allowed []string) []string {
	return slices.DeleteFunc(slices.Clone(scopes), func(scope string) bool { return !slices.Contains(allowed, scope) })
}

// destination says in a few words where a redirect URI leads, and whether that is the user's own device.
func destination(redirectURI string) (where string, local bool) {
	uri, _ := url.Parse(redirectURI) // it has passed parseRedirect
	if uri.Scheme == "https" || uri.Scheme == "http" {
		return uri.Host, config.IsLoopbackHost(uri.Hostname())
	}
	return "the application that opens " + uri.Scheme + ": links", true
}
