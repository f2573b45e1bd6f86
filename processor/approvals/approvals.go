// Package approvals is the pages and the API on which people decide pending approvals.
package approvals

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/approvals"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/processor/web"
)

const (
	pagePath = config.PagesPath + "approvals"
	apiPath  = config.PagesPath + "api/approvals"
	// filter names the audit log's records.
	filter    = "approval"
	maxReason = 500
	// maxListed bounds, in bytes, the message and the arguments of one approval in a list, so that no caller can bury the others' calls.
	maxListed = 4 << 10
)

var (
	decisions = map[string]approvals.Status{"approve": approvals.Approved, "decline": approvals.Declined}

	errUnknown = web.Errorf(http.StatusNotFound, "There is no such approval. It may have expired.")
)

type server struct {
	store  *approvals.Store
	origin string
}

// Add adds the pages and the API to a site whose calls can leave pending approvals.
func Add(site *web.Site) {
	endpoint := site.Snapshot.Endpoint
	if !endpoint.KeepsApprovals() {
		return
	}
	s := server{approvals.NewStore(site.Store, endpoint), endpoint.Origin()}
	site.API("GET "+apiPath, s.listAsJSON)
	site.API("GET "+apiPath+"/{id}", s.showAsJSON)
	site.API("POST "+apiPath+"/{id}", s.decideByJSON)
	if endpoint.SignIn() == nil {
		site.PublicPage("GET "+pagePath, explainAPI)
		site.PublicPage("GET "+pagePath+"/{id}", explainAPI)
		return
	}
	site.Link(web.Link{Title: "Approvals", Path: pagePath})
	site.Page("GET "+pagePath, s.list)
	site.Page("GET "+pagePath+"/{id}", s.show)
	site.Page("POST "+pagePath+"/{id}", s.decideByForm)
}

func (s server) find(v *web.Visit) (*approvals.Approval, error) {
	a, err := s.store.Find(v.Context(), v.PathValue("id"))
	if a == nil && err == nil {
		return nil, errUnknown
	}
	return a, err
}

// decide takes the visitor's decision on the approval that the path names.
func (s server) decide(v *web.Visit, inBrowser bool, decision, reason string) (*approvals.Approval, error) {
	status := decisions[decision]
	switch {
	case status == "":
		return nil, web.Errorf(http.StatusBadRequest, `The decision must be "approve" or "decline".`)
	case utf8.RuneCountInString(reason) > maxReason:
		return nil, web.Errorf(http.StatusBadRequest, "The reason must be at most %d characters.", maxReason)
	}
	a, err := s.find(v)
	if err != nil {
		return nil, err
	}
	withdraws := inBrowser && status == approvals.Declined && a.IsOwn(v.Caller)
	if !withdraws && !a.MayApprove(v.Caller, inBrowser) {
		return nil, v.Refuse(filter, http.StatusForbidden, whyNot(a, v.Caller))
	}
	a, err = s.store.Decide(v.Context(), a, status, v.Caller, strings.TrimSpace(reason))
	switch {
	case errors.Is(err, approvals.ErrGone):
		return nil, errUnknown
	case errors.Is(err, approvals.ErrDecided):
		return nil, web.Errorf(http.StatusConflict, "This call has been decided already, so nothing was changed.")
	case err != nil:
		return nil, err
	}
	record(v, a)
	return a, nil
}

func whyNot(a *approvals.Approval, someone *compose.Caller) string {
	switch {
	case !a.IsOwn(someone):
		return "You are not one of those who may decide on this call."
	case len(a.By) == 0:
		return "A token cannot decide on its own caller's call. Open the link in a browser."
	}
	return "Nobody approves their own call. Send the link to someone who may."
}

func record(v *web.Visit, a *approvals.Approval) {
	verdict := compose.Deny
	if a.Status == approvals.Approved {
		verdict = compose.Allow
	}
	reason := strings.TrimSuffix(fmt.Sprintf("%s %s, %s for %s: %s", a.Status, a.ID, a.Tool, a.Caller.Subject, a.Reason), ": ")
	// The call's own record names the decider too, and under fail_closed it does not run without that.
	_ = v.Record(compose.Decision{Verdict: verdict, Server: a.Server, Filter: filter, Rule: a.Rule, Reason: reason, Deciders: []*compose.Caller{v.Caller}})
}
