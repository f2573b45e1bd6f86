package web_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config/configtest"
	"github.com/attache-mcp/attache/internal/seal"
	"github.com/attache-mcp/attache/processor/web"
)

func TestSite(t *testing.T) {
	t.Parallel()
	tree := configtest.Load(t, `endpoint: {public_url: "https://tools.test/mcp"}`)
	site := &web.Site{Snapshot: &compose.Snapshot{Endpoint: tree.Endpoint, Secrets: tree.Secrets}, Keys: seal.New("key"), Log: zap.NewNop()}
	handler := site.Assemble([]func(*web.Site){func(site *web.Site) {
		site.Identify = func(v *web.Visit) error {
			v.Caller, v.UserName = &compose.Caller{Subject: "ana"}, "Ana"
			return nil
		}
		site.Link(web.Link{Title: "Mine", Path: "/attache/mine"})
		site.Link(web.Link{Title: "Hidden", Path: "/attache/hidden", Shown: func(*compose.Caller) bool { return false }})
		site.Page("/attache/mine", func(v *web.Visit) error { return v.Render(http.StatusOK, web.Template("{{.Data}}"), "Mine", "<i>") })
		site.Page("/attache/broken", func(*web.Visit) error { return errors.New("an inner address") })
		site.API("POST /attache/api/who", func(v *web.Visit) error { return web.Errorf(http.StatusConflict, "It is %s.", v.Caller.Subject) })
	}})
	for _, c := range []struct {
		method, path string
		status       int
		want         string
	}{
		{http.MethodGet, "/attache/mine", http.StatusOK, `aria-current="page">Mine`},
		{http.MethodGet, "/attache/mine", http.StatusOK, "&lt;i&gt;"},
		{http.MethodGet, "/attache/mine", http.StatusOK, "__Host-attache-browser="},
		{http.MethodGet, "/attache/mine", http.StatusOK, "; Path=/; Max-Age=86400; HttpOnly; Secure; SameSite=Lax"},
		{http.MethodDelete, "/attache/mine", http.StatusForbidden, "This form is too old"},
		{http.MethodGet, "/attache/broken", http.StatusServiceUnavailable, "Try again"},
		{http.MethodPost, "/attache/api/who", http.StatusConflict, `{"error":"Conflict","error_description":"It is bot."}`},
		{http.MethodGet, "/attache/api/nothing", http.StatusNotFound, `{"error":"Not Found"`},
		{http.MethodGet, "/attache/style.css", http.StatusOK, "color-scheme"},
	} {
		ctx, answer := web.WithBearer(t.Context(), func() *compose.Caller { return &compose.Caller{Subject: "bot"} }), httptest.NewRecorder()
		handler.ServeHTTP(answer, httptest.NewRequestWithContext(ctx, c.method, c.path, nil))
		got := answer.Header().Get("Set-Cookie") + answer.Body.String()
		if answer.Code != c.status || !strings.Contains(got, c.want) || strings.Contains(got, "Hidden") || strings.Contains(got, "inner address") {
			t.Errorf("%s %s: HTTP %d %s", c.method, c.path, answer.Code, got)
		}
	}
}
