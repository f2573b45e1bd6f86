package web

import (
	"bytes"
	"crypto/sha256"
	_ "embed" // the layout and its files
	"fmt"
	"html/template"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/attache-mcp/attache/internal/config"
)

// SignOutPath takes the form that the layout shows to a user with a name.
const SignOutPath = config.PagesPath + "sign-out"

const stylePath = config.PagesPath + "style.css"

var (
	//go:embed layout.html
	layout string
	//go:embed icon.svg
	icon []byte
	//go:embed style.css
	style []byte
	// styleURL changes with the stylesheet, so that browsers may keep it.
	styleURL = fmt.Sprintf("%s?v=%.6x", stylePath, sha256.Sum256(style))

	errorPage = Template(`<p class="notice error" role="alert">{{.Data}}</p>`)
	homePage  = Template(`<div class="card"><p>Add this URL to your MCP client. It will bring you here to sign in.</p><pre>{{.Data}}</pre></div>`)
)

// View is a page inside the layout. It is parsed when first shown, which spares the commands that show none.
type View func() *template.Template

// Template returns the view whose main part is text, an html/template. What Render is given is its
// .Data, and each form that it posts must hold {{template "csrf" $}}.
func Template(text string) View {
	return sync.OnceValue(func() *template.Template {
		page := template.Must(template.New("layout").Funcs(template.FuncMap{"time": timeElement}).Parse(layout))
		template.Must(page.New("main").Parse(text))
		return page
	})
}

func timeElement(t time.Time) template.HTML {
	t = t.UTC()
	return template.HTML(fmt.Sprintf(`<time datetime="%s">%s</time>`, t.Format(time.RFC3339), t.Format("2 Jan 2006, 15:04 UTC")))
}

// frame is what a template sees.
type frame struct {
	Title, Site, User, Style string
	Links                    []shownLink
	Data                     any
	// CSRF is called only by a page with a form, since it sets a cookie.
	CSRF func() string
}

type shownLink struct {
	Link
	Current bool
}

// Render answers with a view.
func (v *Visit) Render(status int, view View, title string, data any) error {
	page := frame{Title: title, Site: v.site.Name, User: v.UserName, Style: styleURL, Data: data, CSRF: v.formToken}
	for _, link := range v.site.links {
		if v.Caller != nil && (link.Shown == nil || link.Shown(v.Caller)) {
			page.Links = append(page.Links, shownLink{link, strings.HasPrefix(v.URL.Path+"/", link.Path+"/")})
		}
	}
	var body bytes.Buffer
	if err := view().Execute(&body, page); err != nil {
		return err
	}
	return v.send(status, "text/html; charset=utf-8", body.Bytes())
}

// File returns the handler of an embedded file, which browsers may keep for a day.
func File(contentType string, content []byte) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("content-type", contentType)
		w.Header().Set("cache-control", "max-age=86400")
		_, _ = w.Write(content)
	})
}
