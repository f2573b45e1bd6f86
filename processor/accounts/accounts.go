// Package accounts is the pages on which users connect and disconnect their accounts and their clients.
package accounts

import (
	_ "embed" // the pages
	"errors"
	"net/http"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/credentials/account"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/processor/signin"
	"github.com/attache-mcp/attache/processor/web"
)

const path = config.PagesPath + "accounts"

var (
	//go:embed list.html
	listText string
	//go:embed account.html
	accountText string

	listPage, accountPage = web.Template(listText), web.Template(accountText)
)

type pages struct {
	site     *web.Site
	accounts []*account.Account
}

// Add adds the pages to a site that has sign-in.
func Add(site *web.Site) {
	if site.Snapshot.Endpoint.SignIn() == nil {
		return
	}
	p := &pages{site: site}
	for _, listed := range site.Snapshot.Server.Outline().Accounts {
		if a, ok := listed.(*account.Account); ok {
			p.accounts = append(p.accounts, a)
		}
	}
	site.Link(web.Link{Title: "Accounts", Path: path})
	site.Page("GET "+path, p.list)
	site.Page("POST "+path, p.signClientOut)
	site.Page("GET "+path+"/{server}", p.onAccount(show))
	site.Page("POST "+path+"/{server}/connect", p.onAccount(connect))
	site.Page("GET "+path+"/{server}/callback", p.onAccount(callback))
	site.Page("POST "+path+"/{server}/disconnect", p.onAccount(disconnect))
	site.PublicAPI("GET "+path+"/{server}/client.json", p.onAccount(clientDocument))
}

// onAccount finds the account that the path names, and shows and records its user's mistakes.
func (p *pages) onAccount(handle func(*web.Visit, *account.Account) error) web.Handler {
	return func(v *web.Visit) error {
		for _, a := range p.accounts {
			if a.Server() != v.PathValue("server") {
				continue
			}
			err := handle(v, a)
			if mistake, ok := errors.AsType[account.Mistake](err); ok {
				_ = record(v, a, compose.Deny, string(mistake)) // it is refused either way
				return render(v, a, http.StatusBadRequest, mistake)
			}
			return err
		}
		return web.Errorf(http.StatusNotFound, "This server has no such account to connect.")
	}
}

func record(v *web.Visit, a *account.Account, verdict compose.Verdict, reason string) error {
	return v.Record(compose.Decision{Verdict: verdict, Server: a.Server(), Filter: account.Filter, Reason: reason})
}

// shown is an account as one user has it.
type shown struct {
	*account.Account
	// Since is zero unless it is connected.
	Since   time.Time
	Mistake account.Mistake
}

func (p *pages) list(v *web.Visit) (err error) {
	var data struct {
		Accounts []shown
		Clients  []signin.Client
	}
	for _, a := range p.accounts {
		since, err := a.Connected(v.Context(), v.Caller)
		if err != nil {
			return err
		}
		data.Accounts = append(data.Accounts, shown{Account: a, Since: since})
	}
	if data.Clients, err = signin.Clients(v.Context(), p.site, v.Caller); err != nil {
		return err
	}
	return v.Render(http.StatusOK, listPage, "Accounts", data)
}

func (p *pages) signClientOut(v *web.Visit) error {
	if err := signin.Revoke(v.Context(), p.site, v.Caller, v.PostFormValue("client")); err != nil {
		return err
	}
	_ = v.Record(compose.Decision{Verdict: compose.Allow, Filter: account.Filter, Reason: "signed a client out"}) // ending access never waits for the log
	return v.Redirect(path)
}

func show(v *web.Visit, a *account.Account) error {
	if query := v.URL.Query(); query.Has(account.LinkParameter) && !a.IsLinkFor(v.Caller, query.Get(account.LinkParameter)) {
		_ = record(v, a, compose.Deny, "the link was made for another caller") // it is refused either way
		return web.Errorf(http.StatusForbidden, "This link was not made for you, or is incomplete. If your own client gave it to you, sign out here, and sign in as the user that it uses.")
	}
	return render(v, a, http.StatusOK, "")
}

func render(v *web.Visit, a *account.Account, status int, mistake account.Mistake) error {
	since, err := a.Connected(v.Context(), v.Caller)
	if err != nil {
		return err
	}
	title := "Connect your " + a.Server() + " account"
	if !since.IsZero() {
		title = "Your " + a.Server() + " account"
	}
	return v.Render(status, accountPage, title, shown{a, since, mistake})
}

func connect(v *web.Visit, a *account.Account) error {
	if a.Asks() != "" {
		return connected(v, a, a.SaveKey(v.Context(), v.Caller, v.PostFormValue("key")))
	}
	service, err := a.Begin(v.Context(), v.Caller)
	if err != nil {
		return err
	}
	return v.Redirect(service)
}

func callback(v *web.Visit, a *account.Account) error {
	return connected(v, a, a.Finish(v.Context(), v.Caller, v.URL.Query()))
}

// connected ends an attempt. Where the audit log must record it and cannot, the account does not stay connected.
func connected(v *web.Visit, a *account.Account, err error) error {
	if err != nil {
		return err
	}
	if err := record(v, a, compose.Allow, "connected"); err != nil {
		return errors.Join(err, a.Disconnect(v.Context(), v.Caller))
	}
	return v.Redirect(path + "/" + a.Server())
}

func disconnect(v *web.Visit, a *account.Account) error {
	if err := a.Disconnect(v.Context(), v.Caller); err != nil {
		return err
	}
	_ = record(v, a, compose.Allow, "disconnected") // ending access never waits for the log
	return v.Redirect(path)
}

func clientDocument(v *web.Visit, a *account.Account) error {
	document := a.ClientDocument()
	if document == nil {
		return web.Errorf(http.StatusNotFound, "This account has no client metadata document.")
	}
	return v.JSON(http.StatusOK, document)
}
