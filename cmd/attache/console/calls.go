package console

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/cmd/attache/trial"
	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/display"
	"github.com/attache-mcp/attache/processor/web"
)

// maxIndent is the deepest that the stylesheet indents a row.
const maxIndent = 4

var (
	callsPage, callPage = view("calls"), view("call")

	outcomes = []compose.Outcome{
		compose.OutcomeOK, compose.OutcomeError, compose.OutcomeDenied, compose.OutcomeInvalid, compose.OutcomeTimeout, compose.OutcomeCancelled,
	}
)

// Title returns what was called, or the method where that is not known.
func (r *record) Title() string { return display.Line(cmp.Or(r.Name, r.Method), maxLabel) }

// Caller returns who called, by the name that a person would know.
func (r *record) Caller() string {
	return display.Line(cmp.Or(r.email, r.subject, r.peer, "anonymous"), maxLabel)
}

// Clock returns the time of day at which the call began.
func (r *record) Clock() string { return r.Began.UTC().Format(time.TimeOnly) }

// Summary returns how the reason begins, less the tool's name, which stands beside it.
func (r *record) Summary() string {
	return display.Line(strings.TrimPrefix(r.Reason, r.Name+": "), 120)
}

func (p *pages) calls(v *web.Visit) error {
	data := struct {
		Replica, Tool, Caller string
		Outcome               compose.Outcome
		Outcomes              []compose.Outcome
		Calls                 []*record
		Pager                 pager
	}{Replica: p.replica, Tool: v.FormValue("tool"), Caller: v.FormValue("caller"), Outcome: compose.Outcome(v.FormValue("outcome")), Outcomes: outcomes}
	tool, caller := wordsOf(data.Tool), wordsOf(data.Caller)
	data.Calls, data.Pager = paginate(v.URL, slices.DeleteFunc(p.recent.all(), func(call *record) bool {
		return data.Outcome != "" && data.Outcome != compose.Outcome(call.Outcome) ||
			!containsAll(call.Title(), tool) || !containsAll(call.Caller()+" "+call.subject, caller)
	}))
	return v.Render(http.StatusOK, callsPage, "Calls", data)
}

type callData struct {
	Call                             *record
	Replica, Subject, Client, Reason string
	Rows                             []row
	Dropped                          int
	Captured                         bool
	Arguments, Result                string
}

func (p *pages) call(v *web.Visit) error {
	call := p.recent.find(v.PathValue("id"))
	if call == nil {
		return web.Errorf(http.StatusNotFound, "This replica (%s) does not have that call. Newer calls have replaced it, or another replica took it: load the page again, or look for its id in the logs.", p.replica)
	}
	data := callData{
		Call: call, Replica: p.replica, Subject: display.Text(call.subject), Client: display.Text(call.client),
		Reason: display.Text(call.Reason), Rows: waterfall(call), Dropped: call.dropped,
	}
	isOwn := call.issuer == v.Caller.Issuer && call.subject == v.Caller.Subject
	data.Captured = call.capture == toOperators || call.capture == toCaller && isOwn
	if data.Captured {
		data.Arguments, data.Result = indented(jsontext.Value(call.arguments)), readable(jsontext.Value(call.result))
	}
	for i := range data.Rows {
		if row := &data.Rows[i]; row.Kind == "request" && !data.Captured {
			row.Label = row.host
		}
	}
	return v.Render(http.StatusOK, callPage, call.Title(), data)
}

// row is one event of a waterfall. Start and Width are percentages of the whole call.
type row struct {
	Kind, Label, Note, Tone string
	Indent                  int
	Took                    duration
	Start, Width            string
	// host is a request's label without what could be an argument.
	host string
}

func waterfall(call *record) (rows []row) {
	const least = 0.6
	whole := float64(max(call.Took, 1))
	for _, event := range trial.InOrder(call.events) {
		r := describe(event)
		start := min(max(100*float64(event.Time.Sub(call.Began))/whole, 0), 100-least)
		width := min(max(100*float64(event.Took)/whole, least), 100-start)
		r.Start, r.Width = fmt.Sprintf("%.1f%%", start), fmt.Sprintf("%.1f%%", width)
		r.Note = strings.TrimPrefix(r.Note, r.Label+": ")
		r.Indent, r.Took = min(trial.Depth(event), maxIndent), duration(event.Took)
		r.Label, r.host, r.Note = display.Text(call.fileSecrets.Hide(r.Label)), display.Text(call.fileSecrets.Hide(r.host)), display.Text(r.Note)
		rows = append(rows, r)
	}
	return rows
}

func describe(event compose.Event) (r row) {
	step := event.Path[strings.LastIndex(event.Path, "/")+1:]
	switch decision := event.Decision; event.Kind {
	case compose.EventDecision:
		r = row{Kind: "filter", Label: ruleName(decision.Server, decision.Filter, decision.Rule), Note: decision.Reason}
		if decision.Filter == "" {
			r.Kind, r.Label = "call", map[bool]string{true: "allowed", false: "refused"}[decision.Verdict == compose.Allow]
		}
		r.Tone = map[compose.Verdict]string{compose.Allow: "ok", compose.Warn: "warn", compose.Deny: "error"}[decision.Verdict]
	case compose.EventSkip:
		r = row{Kind: "step", Label: step, Note: "skipped", Tone: "skipped"}
	case compose.EventRetry:
		return row{Kind: "retry", Label: "waited", Note: fmt.Sprint("after ", event.Err), Tone: "warn"}
	case compose.EventRequest:
		var status string
		if event.Status != 0 {
			status = " → " + strconv.Itoa(event.Status)
		}
		r = row{Kind: "request", Label: event.Method + " " + event.URL + status, host: event.Method + " " + hostOf(event.URL) + status, Tone: "sent"}
		if event.Status >= http.StatusBadRequest {
			r.Tone = "error"
		}
	default:
		r = row{Kind: "step", Label: step}
	}
	if event.Err != nil {
		r.Note, r.Tone = event.Err.Error(), "error"
	}
	return r
}
