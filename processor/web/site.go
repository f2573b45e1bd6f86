// Package web is what the pages under /attache/ have in common: the layout, the protections that
// browsers need, and who is visiting.
package web

import (
	"context"
	"net/http"
	"strings"

	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/seal"
	"github.com/attache-mcp/attache/internal/state"
)

// contentPolicy has no form-action, because browsers hold each redirect after a form to it, and
// those of a sign-in pass through hosts that cannot be known here.
const contentPolicy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; frame-ancestors 'none'"

// Site is the pages of one snapshot. Features add to it while it is assembled, and not afterwards.
type Site struct {
	Snapshot *compose.Snapshot
	// Name is the served file's.
	Name      string
	Store     state.Store
	Keys      *seal.Keys
	Log       *zap.Logger
	Health    *health.Registry
	Transport func(*config.Server) http.RoundTripper
	// Call runs a call of the visitor's under the limits that hold for an MCP client's.
	Call func(v *Visit, run func(context.Context, *compose.Call)) error

	// Identify is set by the feature that knows who uses a browser. It either sets the visit's Caller
	// and UserName, or answers the visit.
	Identify Handler

	mux     http.ServeMux
	origins http.CrossOriginProtection
	links   []Link
}

// Handler answers a visit. An *Error from it is shown, and any other is logged.
type Handler func(*Visit) error

// Link is an entry of the navigation.
type Link struct {
	Title, Path string
	// Shown, where set, says who sees the link. It does not guard the page.
	Shown func(*compose.Caller) bool
}

// Assemble has each feature add its pages, and returns what serves them.
func (s *Site) Assemble(features []func(*Site)) http.Handler {
	// A proxy in front may change the Host. A file without a public_url has no such origin to trust.
	_ = s.origins.AddTrustedOrigin(s.Snapshot.Endpoint.Origin())
	s.Handle("GET "+stylePath, File("text/css; charset=utf-8", style))
	s.Handle("GET "+config.PagesPath+"icon.svg", File("image/svg+xml", icon))
	s.Handle("/", s.serve(s.serveRest))
	for _, add := range features {
		add(s)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("content-security-policy", contentPolicy)
		header.Set("x-frame-options", "DENY")
		header.Set("x-content-type-options", "nosniff")
		// With no-referrer, a browser would also hide the Origin of this site's own forms.
		header.Set("referrer-policy", "same-origin")
		header.Set("cache-control", "no-store")
		s.mux.ServeHTTP(w, r)
	})
}

// Link adds to the navigation.
func (s *Site) Link(link Link) { s.links = append(s.links, link) }

// Handle serves a pattern of http.ServeMux with a handler that makes its own checks.
func (s *Site) Handle(pattern string, handler http.Handler) { s.mux.Handle(pattern, handler) }

// PublicPage serves a page to anyone. It takes a form only from one of this site's own pages.
func (s *Site) PublicPage(pattern string, handle Handler) {
	s.Handle(pattern, s.serve(func(v *Visit) error {
		if err := v.checkForm(); err != nil {
			return err
		}
		return handle(v)
	}))
}

// Page is PublicPage for users who are signed in. Others are led through sign-in and back.
func (s *Site) Page(pattern string, handle Handler) { s.PublicPage(pattern, s.signedIn(handle)) }

// PublicAPI serves programs, which have no cookies and so need no check of forms. Its errors are JSON.
func (s *Site) PublicAPI(pattern string, handle Handler) {
	s.Handle(pattern, s.serve(func(v *Visit) error {
		v.wantsJSON = true
		return handle(v)
	}))
}

type bearerKey struct{}

// WithBearer returns the context of a request whose token identify checks. Where that returns nil, it has answered the request.
func WithBearer(ctx context.Context, identify func() *compose.Caller) context.Context {
	return context.WithValue(ctx, bearerKey{}, identify)
}

// API is PublicAPI for callers with a token that the MCP endpoint accepts.
func (s *Site) API(pattern string, handle Handler) {
	s.PublicAPI(pattern, func(v *Visit) error {
		identify, _ := v.Context().Value(bearerKey{}).(func() *compose.Caller)
		v.Caller = identify()
		if v.Caller == nil {
			return nil
		}
		return handle(v)
	})
}

func (s *Site) signedIn(handle Handler) Handler {
	return func(v *Visit) error {
		if s.Identify == nil {
			return Errorf(http.StatusNotFound, "This page needs sign-in, which this server does not have.")
		}
		if err := s.Identify(v); err != nil || v.Caller == nil {
			return err
		}
		return handle(v)
	}
}

func (s *Site) serve(handle Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := &Visit{Request: r, Writer: w, site: s}
		if err := handle(v); err != nil {
			v.fail(err)
		}
	})
}

// serveRest answers what no feature does.
func (s *Site) serveRest(v *Visit) error {
	if v.Method != http.MethodGet || v.URL.Path != config.PagesPath {
		v.wantsJSON = strings.HasPrefix(v.URL.Path, config.PagesPath+"api/")
		return Errorf(http.StatusNotFound, "There is nothing at this address. Check the link that brought you here.")
	}
	return s.signedIn(func(v *Visit) error {
		return v.Render(http.StatusOK, homePage, "Connect a client", s.Snapshot.Endpoint.PublicURL.Value)
	})(v)
}
