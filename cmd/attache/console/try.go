package console

import (
	"context"
	"encoding/base64"
	"html/template"
	"net/http"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/cmd/attache/cases"
	"github.com/attache-mcp/attache/cmd/attache/trial"
	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/display"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/tokens"
	"github.com/attache-mcp/attache/internal/yamlout"
	"github.com/attache-mcp/attache/processor/web"
)

const (
	// tryTime ends a call before Envoy gives up on the page.
	tryTime = 5 * time.Minute
	// maxShown bounds a result on the page, and maxCase a test case, which travels inside it so that no replica need keep it.
	maxShown = 256 << 10
	maxCase  = 1 << 20
)

var toolPage = view("tool")

type toolData struct {
	Tool component
	Form *form
	// Access is the link to who may use it, for an operator.
	Access string
	Tried  *tried
}

// tried is how a call from the page went.
type tried struct {
	Outcome outcome
	Took    duration
	ID      string
	// Failure is the error in words, and Result what the tool returned.
	Failure, Result string
	Tokens          int
	// Next is a page of this site's that the failure asks the user to visit, and Needs says what for.
	Next, Needs string
	// Questions wait for a yes, and Approved have had theirs.
	Questions, Approved []string
	// Arguments are those that the questions are about.
	Arguments string
	// Kept is set where the user may open the call's waterfall.
	Kept bool
	Case template.URL
}

func (p *pages) tool(v *web.Visit) error {
	listing, err := p.list(v, compose.Tool)
	if err != nil {
		return err
	}
	at := slices.IndexFunc(listing.Components, func(c *compose.Component) bool { return c.Name == v.PathValue("name") })
	if at < 0 {
		return web.Errorf(http.StatusNotFound, "There is no such tool, or you may not use it. Those that you may are under Tools.")
	}
	tool := listing.Components[at]
	data := toolData{Tool: component{tool}, Form: newForm(rawjson.Get(tool.Def, "inputSchema"))}
	if p.isOperator(v.Caller) && p.isWorkflow(tool) {
		data.Access = stepsLink(tool.Name)
	}
	if v.Method != http.MethodPost {
		data.Form.AsJSON = v.FormValue("view") == "json"
		return v.Render(http.StatusOK, toolPage, tool.Name, data)
	}
	switch args := data.Form.read(v.PostForm); {
	case args == nil:
	case v.PostForm.Has("switch"):
		data.Form.switchView(args)
	default:
		err = p.site.Call(v, func(ctx context.Context, call *compose.Call) {
			data.Tried = p.try(ctx, call, trial.Request{Op: compose.OpCall, Key: tool.Name, Args: args}, v.PostForm["approved"])
		})
		if err != nil {
			return err
		}
		if data.Tried.Failure != "" && compose.Outcome(data.Tried.Outcome) != compose.OutcomeDenied {
			data.Form.blame(args)
		}
	}
	return v.Render(http.StatusOK, toolPage, tool.Name, data)
}

// try makes the call as the visitor, through the pipeline that a client's call takes.
func (p *pages) try(ctx context.Context, call *compose.Call, request trial.Request, approved []string) *tried {
	ctx, cancel := context.WithTimeout(ctx, tryTime)
	defer cancel()
	// A user who has signed in answers on the approval's own page, where a workflow keeps its progress.
	var client compose.Client = compose.Mute{}
	asking := &confirmer{approved: approved}
	if p.isLocal() {
		client, request.Approve = asking, approved != nil
	}
	isOperator, recorder := p.isOperator(call.Caller), &cases.Recorder{}
	// Upstreams' answers are as they were before any filter, so only an operator's case has them.
	if isOperator {
		ctx = recorder.Context(ctx)
		own := tracerOf(call)
		own.capture = max(own.capture, toCaller)
	}
	began := time.Now()
	reply := request.RunFor(ctx, p.whole, call, client)
	t := &tried{Outcome: outcome(reply.Outcome), Took: duration(time.Since(began)), ID: call.ID}
	if reply.Input != nil {
		t.Questions, t.Approved, t.Arguments = asking.unanswered(), approved, indented(request.Args)
		return t
	}
	t.Kept = isOperator && p.recent.find(call.ID) != nil
	if trial.Failed(reply) {
		t.Failure = display.Text(clip(trial.Text(reply), maxShown))
		t.Next, t.Needs = p.pageNamedIn(t.Failure)
	} else {
		t.Result, t.Tokens = clip(readable(trial.Value(reply.Result)), maxShown), tokens.Estimate(trial.Text(reply))
	}
	name := display.Line(request.Key+" "+string(request.Args), 80)
	t.Case = p.caseFile(recorder.Case(name, call.Caller.Claims, request, call, reply), isOperator)
	return t
}

var linkedPage = regexp.MustCompile(config.PagesPath + `(approvals|accounts)/[\w.-]*\w`)

// pageNamedIn returns only a path, so that no text of an upstream's can lead to another site.
func (p *pages) pageNamedIn(failure string) (path, needs string) {
	switch found := linkedPage.FindStringSubmatch(failure); {
	case found == nil || p.isLocal():
		return "", ""
	case found[1] == "accounts":
		return found[0], "This call needs an account that you have not connected."
	default:
		return found[0], "This call needs an approval, and has not run."
	}
}

// caseFile returns a file of one test case as a data URL, or "" if it is too large for one.
func (p *pages) caseFile(recorded jsontext.Value, withUpstream bool) template.URL {
	file := rawjson.Object{{Key: "server", Value: rawjson.String(config.EscapeText(p.fileName()))}, {Key: "cases", Value: rawjson.Array(recorded)}}
	text, err := yamlout.Encode(yamlout.Node(file.JSON()))
	if err != nil || len(text) > maxCase {
		return ""
	}
	if !withUpstream {
		text = append([]byte("# Only an operator's download has the upstreams' answers. Add them under upstream.\n"), text...)
	}
	return template.URL("data:application/yaml;base64," + base64.StdEncoding.EncodeToString(text))
}

// confirmer is the client of a console without sign-in. It says yes to the questions that the user has
// approved, and suspends the call to show them any other.
type confirmer struct {
	compose.Mute
	approved []string

	mu      sync.Mutex
	waiting []string
}

func (*confirmer) Terms() compose.Terms {
	return compose.Terms{Revision: mcp.Revision20260728, Capabilities: jsontext.Value(`{"elicitation":{}}`)}
}

func (c *confirmer) Ask(_ context.Context, questions rawjson.Object) (answers rawjson.Object, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, question := range questions {
		params := rawjson.Get(question.Value, "params")
		if rawjson.Text(question.Value, "method") != mcp.MethodElicit || len(rawjson.Split(rawjson.Get(params, "requestedSchema", "properties"))) > 0 {
			return nil, compose.ErrCannotAsk
		}
		// On one line, since a form changes line breaks.
		if message := display.Line(rawjson.Text(params, "message"), 8<<10); !slices.Contains(c.approved, message) {
			c.waiting, err = append(c.waiting, message), &compose.InputRequired{Questions: questions}
		}
		answers = answers.With(question.Key, jsontext.Value(`{"action":"accept","content":{}}`))
	}
	if err != nil {
		return nil, err
	}
	return answers, nil
}

func (c *confirmer) unanswered() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.waiting)
}
