package rest

import (
	"context"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/config"
)

// chooser is who decides the host of a URL.
type chooser uint8

const (
	byFile chooser = iota
	byUpstream
	byCaller
)

// location is a compiled url or base_url.
type location struct {
	*template.URL
	chooser chooser
}

// target is where a request goes: a url, and the base_url that a relative one is appended to.
type target struct {
	url, base location
	// layer is the one that gives the url.
	layer layer
}

var hasScheme = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*://`).MatchString

func (c *Client) compileTarget(scope template.Scope, layers layers) target {
	source, from := latest(layers, func(h *HTTP) config.Template { return h.URL })
	t := target{url: c.compileLocation(scope, source), layer: from}
	if t.url.URL == nil || t.url.IsAbsolute() {
		return t
	}
	base, problems := c.defaults.BaseURL, c.env.Problems
	t.base = c.compileBase(scope)
	switch {
	case c.env.Tree.Unresolved(source.Source + base.Source):
	case t.base.URL == nil && !t.url.IsSole():
		problems.Errorf(source.Pos, "url: expected http://…, https://… or one whole placeholder, since there is no defaults.base_url to append a path to")
	case t.base.URL == nil:
	case !t.base.IsAbsolute() && !t.base.IsSole():
		problems.Errorf(base.Pos, "base_url: expected a URL that begins with http:// or https://")
	case strings.ContainsAny(t.base.Prefix(), "?#"):
		problems.Errorf(base.Pos, "base_url cannot have a query or a fragment, since paths are appended to it; use defaults.query")
	}
	return t
}

// compileBase compiles a base_url without placeholders once, since it is then the same in every scope.
func (c *Client) compileBase(scope template.Scope) location {
	if c.base.URL == nil || strings.Contains(c.defaults.BaseURL.Source, "${") {
		c.base = c.compileLocation(scope, c.defaults.BaseURL)
	}
	return c.base
}

func (c *Client) compileLocation(scope template.Scope, source config.Template) location {
	callers := template.Args | template.Params | template.Request
	if scope.Reads != nil && scope.Reads.Roots&callers != 0 {
		callers |= template.Item // a for_each, which is compiled first, may be over what the caller sent
	}
	l := location{URL: template.CompileURL(c.env, scope, source)}
	if l.URL == nil {
		return l
	}
	switch origin, fixed := l.Origin(); {
	case fixed:
		c.addSite(origin, source)
	case l.Roots()&callers != 0:
		l.chooser = byCaller
		if l.IsAbsolute() && (c.env.Server.Credentials != nil || len(c.defaults.Headers) > 0) {
			c.env.Problems.Warnf(source.Pos, "the caller may choose this host, so it is sent neither credentials nor default headers")
		}
	case l.Roots()&^template.Principal != 0:
		l.chooser = byUpstream
	}
	return l
}

// addSite checks a scheme and host that the file gives, and notes them as the server's own.
func (c *Client) addSite(origin string, source config.Template) {
	if c.env.Tree.Unresolved(origin) {
		return
	}
	site, err := checkURL(url.Parse(origin))
	switch egress := c.env.Server.Egress; {
	case err != nil:
		c.env.Problems.Errorf(source.Pos, "%v", err)
	case egress != nil && !egress.Allows(site):
		// The host may be part of an env value, which is only recognised whole.
		shown := c.env.Tree.Secrets.Hide(strings.ReplaceAll(source.Source, "$$", "$"))
		if strings.HasPrefix(shown, origin) {
			shown = site.Host + " is not in egress.hosts" + config.Suggest(site.Host, config.Values(egress.Hosts))
		} else {
			shown = "the host of " + shown + " is not in egress.hosts"
		}
		c.env.Problems.Errorf(source.Pos, "%s", shown)
	case !c.isSite(site):
		c.sites, c.health = append(c.sites, site), append(c.health, holdHealth(c.env, site, c.checkHeader))
	}
}

func (c *Client) isSite(u *url.URL) bool {
	return slices.ContainsFunc(c.sites, func(site *url.URL) bool { return sameSite(site, u) })
}

// trusts reports whether a URL may be sent the credentials and the defaults. An upstream may
// direct them only to a host that the file names itself.
func (c *Client) trusts(u *url.URL, chooser chooser) bool {
	return chooser == byFile || chooser == byUpstream && c.isSite(u)
}

// resolve returns the URL, and who chose its host. previous is the URL of the page before, if any.
func (t *target) resolve(ctx context.Context, vars *template.Vars, previous *url.URL) (*url.URL, chooser, error) {
	text, err := t.url.Eval(ctx, vars)
	if err != nil {
		return nil, 0, err
	}
	if t.url.IsAbsolute() || t.url.IsSole() && hasScheme(text) || t.base.URL == nil && previous == nil {
		u, err := checkURL(url.Parse(text))
		return u, t.url.chooser, err
	}
	var base string
	if t.base.URL != nil {
		if base, err = t.base.Eval(ctx, vars); err != nil {
			return nil, 0, err
		}
	}
	if previous != nil && t.url.IsSole() && t.url.Roots()&template.Response != 0 && isLink(text, base) {
		u, err := checkURL(previous.Parse(text))
		return u, byUpstream, err
	}
	if text != "" && text[0] != '?' {
		base, text = strings.TrimSuffix(base, "/")+"/", strings.TrimPrefix(text, "/")
	}
	u, err := checkURL(url.Parse(base + text))
	return u, t.base.chooser, err
}

// isLink reports whether an upstream's relative reference is to the page that it came with, and
// not a path to append to base: it is only a query, or it already begins with base's path.
func isLink(reference, base string) bool {
	parsed, err := url.Parse(base)
	return base == "" || strings.HasPrefix(reference, "?") ||
		err == nil && strings.HasPrefix(reference, strings.TrimSuffix(parsed.Path, "/")+"/")
}

// sameSite reports whether what was meant for one URL may go to another: the same host and port,
// and no step down from https.
func sameSite(from, to *url.URL) bool {
	if !strings.EqualFold(from.Hostname(), to.Hostname()) {
		return false
	}
	if from.Scheme == to.Scheme {
		return config.PortOf(from) == config.PortOf(to)
	}
	return to.Scheme == "https" && config.PortOf(from) == "80" && config.PortOf(to) == "443"
}

var notInPath = regexp.MustCompile(`[^\w.~/%!$&'()*+,;=:@\[\]-]+`)

// checkURL takes what a parse returned, and passes only an absolute http or https URL. Its errors
// leave the URL out, as the parser's do not.
func checkURL(u *url.URL, err error) (*url.URL, error) {
	switch {
	case err != nil:
		return nil, errors.New("the URL is malformed")
	case u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, errors.New("the URL must begin with http:// or https:// and a host")
	case u.User != nil:
		return nil, errors.New("the URL holds a user name or a password, which belong in credentials.basic")
	}
	u.Fragment, u.RawFragment = "", ""
	// With one such character, net/url would encode the decoded path afresh, and send an argument's %2F as a slash.
	u.RawPath = notInPath.ReplaceAllStringFunc(u.RawPath, url.PathEscape)
	u.RawQuery = strings.ReplaceAll(u.RawQuery, " ", "%20") // the parser lets it by, and it would end the request line
	return u, nil
}
