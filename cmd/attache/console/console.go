// Package console is the pages that show what a gateway serves and how its calls go, and that try a
// tool. They change no configuration.
package console

import (
	"cmp"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"sync"
	"time"

	"github.com/attache-mcp/attache/cmd/attache/cases"
	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/build"
	"github.com/attache-mcp/attache/compose/search"
	"github.com/attache-mcp/attache/envoy/egress"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/processor/web"
)

const (
	homePath   = config.PagesPath
	toolsPath  = config.PagesPath + "tools"
	callsPath  = config.PagesPath + "calls"
	healthPath = config.PagesPath + "health"
	accessPath = config.PagesPath + "access"
	scriptPath = config.PagesPath + "console.js"

	// filter names the audit log's records.
	filter = "console"
)

var (
	//go:embed pages
	files embed.FS
	//go:embed console.js
	script []byte
)

// view returns one of the pages, with the parts that they share.
func view(name string) web.View {
	page, _ := files.ReadFile("pages/" + name + ".html") // a missing one fails every test of it
	parts, _ := files.ReadFile("pages/parts.html")
	return web.Template(fmt.Sprintf(`%s%s<script type="module" src="%s?v=%.6x"></script>`, page, parts, scriptPath, sha256.Sum256(script)))
}

// Console is what outlasts a reload. It implements gateway.Console.
type Console struct {
	recent  recent
	replica string
}

// New returns a console that has seen no calls.
func New() *Console {
	host, _ := os.Hostname()
	return &Console{replica: fmt.Sprintf("%s, process %d", cmp.Or(host, "unnamed"), os.Getpid())}
}

// Prepare lets a tried call be recorded as a test case.
func (*Console) Prepare(options *build.Options) { cases.Recordable(options) }

// pages is the console of one loaded file.
type pages struct {
	*Console
	site   *web.Site
	loaded *gateway.Loaded
	// whole lists every tool, even where clients must search for them.
	whole     *compose.Snapshot
	reached   func() []egress.Reached
	loadedAt  time.Time
	operators compose.Principals
	// drawing is held while a workflow is compiled for its diagram.
	drawing sync.Mutex
}

// Attach keeps the file's calls, and returns its pages.
func (c *Console) Attach(loaded *gateway.Loaded, reached func() []egress.Reached) func(*web.Site) {
	c.recent.watch(loaded.Snapshot)
	p := &pages{
		Console: c, loaded: loaded, reached: reached, loadedAt: time.Now(),
		whole: search.InMode(loaded.Snapshot, loaded.Tree.Root, config.DiscoveryList),
	}
	if settings := loaded.Endpoint.Console; settings != nil {
		p.operators = compose.NewPrincipals(settings.Operators)
	}
	return p.addTo
}

func (p *pages) addTo(site *web.Site) {
	p.site = site
	site.Handle("GET "+scriptPath, web.File("text/javascript; charset=utf-8", script))
	site.Link(web.Link{Title: "Connect", Path: homePath})
	site.Link(web.Link{Title: "Tools", Path: toolsPath})
	site.Link(web.Link{Title: "Calls", Path: callsPath, Shown: p.isOperator})
	site.Link(web.Link{Title: "Health", Path: healthPath, Shown: p.isOperator})
	site.Link(web.Link{Title: "Access", Path: accessPath, Shown: p.isOperator})

	p.page("GET "+homePath+"{$}", p.home)
	p.page("GET "+toolsPath, p.tools)
	p.page("GET "+toolsPath+"/{name}", p.tool)
	p.page("POST "+toolsPath+"/{name}", p.tool)
	p.page("GET "+callsPath, p.forOperators(p.calls))
	p.page("GET "+callsPath+"/{id}", p.forOperators(p.call))
	p.page("GET "+healthPath, p.forOperators(p.health))
	p.page("GET "+accessPath, p.forOperators(p.access))
}

func (p *pages) isLocal() bool { return p.loaded.Endpoint.LocalConsole }

// isOperator is false for everyone where none is listed, although an empty list of principals matches all.
func (p *pages) isOperator(caller *compose.Caller) bool {
	return p.isLocal() || len(p.operators) > 0 && p.operators.Match(caller)
}

func (p *pages) page(pattern string, handle web.Handler) {
	if !p.isLocal() {
		p.site.Page(pattern, handle)
		return
	}
	p.site.PublicPage(pattern, func(v *web.Visit) error {
		if !isLocalVisit(v.Request) {
			return v.Refuse(filter, http.StatusForbidden, "This console has no sign-in, so it opens only on its own machine, at the link that attache printed.")
		}
		v.Caller = &compose.Caller{}
		return handle(v)
	})
}

// isLocalVisit is false for a name that was rebound to loopback, for a proxy that says it is one,
// and for anything but a link from another site's page.
func isLocalVisit(r *http.Request) bool {
	from := r.Header.Get("sec-fetch-site")
	embedded := (from == "cross-site" || from == "same-site") && r.Header.Get("sec-fetch-dest") != "document"
	proxied := r.Header.Get("forwarded")+r.Header.Get("x-forwarded-host")+r.Header.Get("x-real-ip") != ""
	return config.IsLoopbackHost((&url.URL{Host: r.Host}).Hostname()) && !embedded && !proxied
}

func (p *pages) forOperators(handle web.Handler) web.Handler {
	return func(v *web.Visit) error {
		if !p.isOperator(v.Caller) {
			return v.Refuse(filter, http.StatusForbidden, "This page is for operators. Ask whoever runs this server to add you to endpoint.console.operators.")
		}
		return handle(v)
	}
}
