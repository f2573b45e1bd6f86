package console

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/attache-mcp/attache/compose/approvals"
	"github.com/attache-mcp/attache/compose/credentials/account"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/processor/web"
)

var homePage = view("home")

type homeData struct {
	URL, Instructions string
	Toolsets          []tab
	Clients           []client
	// Accounts are the servers at which the user has yet to connect one.
	Accounts  []string
	Approvals int
	// Unknown is set where the store could not say what waits.
	Unknown bool
}

// client is what to paste into one, and where.
type client struct{ Name, Where, Paste string }

func (p *pages) home(v *web.Visit) error {
	endpoint, toolset := p.loaded.Endpoint, v.FormValue("toolset")
	served, err := p.loaded.Toolset(toolset)
	if err != nil {
		return web.Errorf(http.StatusNotFound, "This server has no such toolset. Choose one under Connect.")
	}
	address := endpoint.PublicURL.Value
	if p.isLocal() {
		address = cmp.Or(v.URL.Scheme, "http") + "://" + v.Host + endpoint.Path.Value
	}
	data := homeData{URL: config.ToolsetAt(address, toolset), Instructions: served.Server.Outline().Instructions}
	data.Clients = clientsOf(strings.TrimSuffix(p.site.Name+"-"+toolset, "-"), data.URL)
	if names := endpoint.ToolsetNames(); names != nil {
		for _, name := range append([]string{""}, names...) {
			data.Toolsets = append(data.Toolsets, tab{cmp.Or(name, "Everything"), linkWith(v.URL, "toolset", name), name == toolset})
		}
	}
	data.Unknown = !p.isLocal() && p.findWaiting(v, &data) != nil
	return v.Render(http.StatusOK, homePage, "Connect a client", data)
}

func (p *pages) findWaiting(v *web.Visit, data *homeData) (err error) {
	for _, listed := range p.loaded.Server.Outline().Accounts {
		if a, ok := listed.(*account.Account); ok {
			since, err := a.Connected(v.Context(), v.Caller)
			if err != nil {
				return err
			}
			if since.IsZero() {
				data.Accounts = append(data.Accounts, a.Server())
			}
		}
	}
	if p.loaded.Endpoint.KeepsApprovals() {
		data.Approvals, err = approvals.NewStore(p.site.Store, p.loaded.Endpoint).CountFor(v.Context(), v.Caller)
	}
	return err
}

var (
	notInName = regexp.MustCompile(`[^\w-]+`)
	plainWord = regexp.MustCompile(`^[\w:/.@-]+$`)
)

func clientsOf(name, address string) []client {
	name = notInName.ReplaceAllString(name, "-")
	quoted, word := rawjson.String(address), address
	if !plainWord.MatchString(word) {
		word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return []client{
		{"Claude Code", "Run in a terminal", fmt.Sprintf("claude mcp add --transport http %s %s", name, word)},
		{"Claude and ChatGPT", "Add a custom connector, if their servers can reach this one", address},
		{"VS Code", "In .vscode/mcp.json", fmt.Sprintf(`{"servers": {%q: {"type": "http", "url": %s}}}`, name, quoted)},
		{"Cursor", "In .cursor/mcp.json", fmt.Sprintf(`{"mcpServers": {%q: {"url": %s}}}`, name, quoted)},
		{"A client with only stdio", "As the server's command", "npx mcp-remote " + word},
	}
}
