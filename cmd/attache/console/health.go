package console

import (
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/attache-mcp/attache/envoy/egress"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/display"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/processor/web"
)

// maxRows bounds the tables that callers can lengthen.
const maxRows = 100

var (
	healthPage = view("health")
	userInfo   = regexp.MustCompile(`://[^/]*@`)
)

type healthData struct {
	Replica string
	Failing int
	// Upstreams are what tools reach, and Own what the gateway itself needs.
	Upstreams, Own []part
	Usage          []usage
	Hosts          []host
	// MoreTools and MoreHosts count the rows that were left out.
	MoreTools, MoreHosts int
}

// part is one of package health's, as the page shows it.
type part struct {
	health.Status
	Sort, Address string
}

type host struct{ egress.Reached }

var partSorts = map[health.Kind]string{
	health.API: "API", health.Upstream: "MCP server", health.Child: "MCP process", health.Credentials: "Credentials",
	health.Issuer: "Issuer", health.Store: "Store", health.Reload: "Last load", health.Code: "Code mode",
}

// Problem returns the last error.
func (p part) Problem() string { return display.Text(p.LastError) }

// Seen returns when the last request was made.
func (h host) Seen() time.Time { return time.UnixMilli(h.LastSeen) }

// Why returns why the last request was refused, if it was.
func (h host) Why() string { return strings.ReplaceAll(h.LastReason, "_", " ") }

func (p *pages) fileName() string { return filepath.Base(p.loaded.Tree.Root.Pos.File) }

func (p *pages) health(v *web.Visit) error {
	data := healthData{Replica: p.replica}
	for _, status := range p.site.Health.Statuses() {
		shown := part{Status: status, Sort: partSorts[status.Kind]}
		if status.State == health.Failing {
			data.Failing++
		}
		switch status.Kind {
		case health.API:
			shown.Name, shown.Address, _ = strings.Cut(status.Name, " ")
			data.Upstreams = append(data.Upstreams, shown)
		case health.Upstream, health.Child, health.Credentials:
			shown.Address = p.addressOf(status)
			data.Upstreams = append(data.Upstreams, shown)
		default:
			if status.Kind == health.Reload && status.State == health.OK {
				shown.Since = p.loadedAt
			}
			data.Own = append(data.Own, shown)
		}
	}
	if !slices.ContainsFunc(data.Own, func(p part) bool { return p.Kind == health.Store }) {
		data.Own = append(data.Own, part{Status: health.Status{Name: "memory", State: health.OK}, Sort: partSorts[health.Store]})
	}

	for _, reached := range p.reached() {
		data.Hosts = append(data.Hosts, host{reached})
	}
	slices.SortStableFunc(data.Hosts, func(a, b host) int { return int(min(b.DeniedCount, 1) - min(a.DeniedCount, 1)) })
	data.Hosts, data.MoreHosts = firstRows(data.Hosts)
	data.Usage, data.MoreTools = firstRows(p.recent.usage(time.Now()))
	return v.Render(http.StatusOK, healthPage, "Health", data)
}

func firstRows[T any](all []T) (first []T, more int) {
	return all[:min(len(all), maxRows)], max(len(all)-maxRows, 0)
}

// addressOf returns where a server's upstream or credentials are. It leaves out a user, a query and a
// program's arguments, where a key may have been written out.
func (p *pages) addressOf(status health.Status) (address string) {
	p.loaded.Tree.Root.Walk(func(server *config.Server) {
		blocks := server.Sources
		if status.Kind == health.Credentials {
			blocks = server.Credentials
		}
		if server.Name.Value != status.Name {
			return
		}
		if reaches := blocks.Reaches(server); len(reaches) > 0 && len(reaches[0].Command) > 0 {
			address = reaches[0].Command[0]
		} else if len(reaches) > 0 {
			address = reaches[0].URL.Source
		}
	})
	address, _, _ = strings.Cut(p.loaded.Secrets.Hide(address), "?")
	return userInfo.ReplaceAllString(address, "://")
}
