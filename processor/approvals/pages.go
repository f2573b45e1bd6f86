package approvals

import (
	"bytes"
	_ "embed" // the page
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose/approvals"
	"github.com/attache-mcp/attache/internal/display"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/processor/web"
)

// maxIndented bounds what indenting adds, which for deeply nested lists is many times their size.
const maxIndented = 2 << 20

var (
	//go:embed approvals.html
	pageText string

	page    = web.Template(pageText)
	apiPage = web.Template(`<div class="card"><p>This server has no sign-in for browsers, so an approver decides with their bearer token.</p>
<pre>GET ` + apiPath + `
POST ` + apiPath + `/{{or .Data "ID"}}
{"decision": "approve"}</pre></div>`)
)

// shown is an approval as one user sees it. Characters that would hide or reorder its text are spelled out.
type shown struct {
	*approvals.Approval
	Question, ArgumentsText string
	Calls                   int
	Own, Decides, Abridged  bool
	URL                     string
}

func (s server) shownTo(v *web.Visit, a *approvals.Approval) shown {
	args := a.Arguments.Clone()
	if mostDepth := bytes.Count(args, []byte("[")) + bytes.Count(args, []byte("{")); len(args)*mostDepth <= maxIndented {
		_ = args.Indent(jsontext.WithIndent("  ")) // it is valid, or gone
	}
	calls := 0
	for range rawjson.Elements(args) {
		calls++
	}
	return shown{a, display.Text(a.Message), display.JSON(args), calls, a.IsOwn(v.Caller), a.MayApprove(v.Caller, true), false, s.origin + pagePath + "/" + a.ID}
}

func maySee(v *web.Visit, a *approvals.Approval) bool {
	return a.IsOwn(v.Caller) || a.MayApprove(v.Caller, true)
}

func (s server) list(v *web.Visit) error {
	pending, err := s.store.Pending(v.Context(), func(a *approvals.Approval) bool { return maySee(v, a) })
	if err != nil {
		return err
	}
	var all []shown
	for _, a := range pending {
		listed := s.shownTo(v, a)
		if len(listed.Question)+len(listed.ArgumentsText) > maxListed {
			listed.Question, listed.ArgumentsText, listed.Abridged = "", "", true
		}
		all = append(all, listed)
	}
	return v.Render(http.StatusOK, page, "Approvals", all)
}

func (s server) show(v *web.Visit) error {
	a, err := s.find(v)
	if err != nil {
		return err
	}
	if !maySee(v, a) {
		return v.Refuse(filter, http.StatusForbidden, whyNot(a, v.Caller))
	}
	return v.Render(http.StatusOK, page, "Approval", []shown{s.shownTo(v, a)})
}

func (s server) decideByForm(v *web.Visit) error {
	a, err := s.decide(v, true, v.PostFormValue("decision"), v.PostFormValue("reason"))
	if err != nil {
		return err
	}
	// Not by a redirect: a call that waits may use the approval, and ask anew, before the browser is back.
	return v.Render(http.StatusOK, page, "Approval", []shown{s.shownTo(v, a)})
}

func explainAPI(v *web.Visit) error {
	return v.Render(http.StatusOK, apiPage, "Approvals", v.PathValue("id"))
}
