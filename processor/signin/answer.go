package signin

import (
	"html/template"
	"net/http"
	"net/url"
	"strings"

	"github.com/attache-mcp/attache/processor/web"
)

var turnedDownPage = web.Template(`{{with .Data}}<p class="notice error" role="alert">{{.Reason}}</p>
<p>You can close this page. If you trust <strong>{{.Destination}}</strong>, you can <a href="{{.Answer}}">go back there</a>, which tells the client.</p>{{end}}`)

// turnDown refuses a request whose client the user has not allowed. Anyone can register a redirect URI, so
// going there unasked would lend this server's name to a phishing link (RFC 9700, 4.11.2). Loopback is nobody's site.
func (s *server) turnDown(v *web.Visit, a *authorization, code, reason string) error {
	answer := s.errorURL(v, a, code, reason)
	if uri, _ := url.Parse(a.RedirectURI); isLoopback(uri) { // it has passed parseRedirect
		return v.Redirect(answer)
	}
	where, _ := destination(a.RedirectURI)
	return v.Render(http.StatusBadRequest, turnedDownPage, "The client was not signed in", map[string]any{
		"Reason": reason, "Destination": where, "Answer": template.URL(answer), // which may be in an application's scheme
	})
}

// errorURL records a refusal, and returns the URL that tells the client of it.
func (s *server) errorURL(v *web.Visit, a *authorization, code, reason string) string {
	_ = refuse(v, code, reason) // for its record
	return s.answerURL(a, url.Values{"error": {code}, "error_description": {reason}})
}

// answerURL names the issuer, so that a client of several can tell whose answer it has (RFC 9207).
func (s *server) answerURL(a *authorization, answer url.Values) string {
	answer.Set("iss", s.endpoint.Origin())
	if a.State != "" {
		answer.Set("state", a.State)
	}
	separator := "?"
	if strings.Contains(a.RedirectURI, "?") {
		separator = "&"
	}
	return a.RedirectURI + separator + answer.Encode()
}
