package console

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/cmd/attache/graph"
	"github.com/attache-mcp/attache/cmd/attache/trial"
	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/display"
	"github.com/attache-mcp/attache/internal/lease"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/processor/web"
)

var whoPage, diagramPage = view("access"), view("diagram")

func accessTabs(current string) (tabs []tab) {
	for _, t := range [][2]string{{"", "Who may use what"}, {"mounts", "Mounts"}, {"steps", "Workflows"}} {
		tabs = append(tabs, tab{t[1], linkWith(&url.URL{Path: accessPath}, "view", t[0]), t[0] == current})
	}
	return tabs
}

func stepsLink(tool string) string { return accessPath + "?view=steps&tool=" + url.QueryEscape(tool) }

func (p *pages) access(v *web.Visit) error {
	switch v.FormValue("view") {
	case "mounts":
		return v.Render(http.StatusOK, diagramPage, "Access", diagramData{Tabs: accessTabs("mounts"), Diagram: layOut(graph.Mounts(p.loaded.Tree))})
	case "steps":
		return p.steps(v)
	}
	return p.who(v)
}

type diagramData struct {
	Tabs    []tab
	Diagram *diagram
	// Workflows are the tools to choose from, of which Tool is drawn.
	Workflows []string
	Tool      string
	OfSteps   bool
}

// workflows returns the listed names of the declared tools that have steps.
func (p *pages) workflows() (names []string) {
	withSteps := map[[2]string]bool{}
	p.loaded.Tree.Root.Walk(func(server *config.Server) {
		for _, tool := range server.Tools {
			if len(tool.Steps) > 0 {
				withSteps[[2]string{server.Name.Value, tool.Name.Value}] = true
			}
		}
	})
	for _, tool := range p.whole.Server.Outline().Declared[compose.Tool] {
		if withSteps[[2]string{tool.Origin, tool.OriginName}] {
			names = append(names, tool.Name)
		}
	}
	return names
}

func (p *pages) isWorkflow(tool *compose.Component) bool {
	return slices.Contains(p.workflows(), tool.Name)
}

func (p *pages) steps(v *web.Visit) error {
	data := diagramData{Tabs: accessTabs("steps"), Workflows: p.workflows(), OfSteps: true}
	if data.Workflows == nil {
		return v.Render(http.StatusOK, diagramPage, "Access", data)
	}
	data.Tool = cmp.Or(v.FormValue("tool"), data.Workflows[0])
	chart, err := p.drawSteps(v.Context(), data.Tool)
	if err != nil {
		return web.Errorf(http.StatusNotFound, "There is no such workflow. Choose one under Access.")
	}
	data.Diagram = layOut(chart)
	return v.Render(http.StatusOK, diagramPage, "Access", data)
}

// drawSteps compiles the steps again, apart from all that the served ones use.
func (p *pages) drawSteps(ctx context.Context, tool string) (*graph.Chart, error) {
	p.drawing.Lock()
	defer p.drawing.Unlock()
	apart := *p.loaded
	env := &apart.Options.Env
	env.Offline, env.Problems, env.Health, env.Lease = true, &config.Problems{}, nil, new(lease.Pool).New()
	defer apart.Close()
	return graph.Steps(ctx, &apart, tool)
}

type whoData struct {
	Tabs                 []tab
	Claims, Fault, Query string
	Allowed, Total       int
	Verdicts             []verdict
	Pager                pager
}

// verdict is whether the claims may use one tool, and what decides that.
type verdict struct {
	Name, Server string
	Allowed      bool
	// Rules decide it, and Checks come at each call.
	Rules  []ruling
	Checks string
}

type ruling struct{ By, Reason string }

func (p *pages) who(v *web.Visit) error {
	data := whoData{Tabs: accessTabs(""), Claims: strings.TrimSpace(v.FormValue("claims")), Query: v.FormValue("q")}
	caller, claims := v.Caller, jsontext.Value(data.Claims)
	if data.Claims != "" {
		data.Fault = jsonFault(&claims)
		if data.Fault != "" || claims.Kind() != '{' {
			data.Fault = cmp.Or(data.Fault, "must be a JSON object")
			return v.Render(http.StatusOK, whoPage, "Access", data)
		}
		if err := v.Record(compose.Decision{Verdict: compose.Allow, Filter: filter, Reason: "looked as " + clip(cmp.Or(rawjson.Text(claims, "sub"), "a caller with no sub"), maxLabel)}); err != nil {
			return err
		}
		caller = trial.Caller(p.loaded.Endpoint, claims)
		caller.Accounts = map[string]string{} // so that no upstream is asked with an account that they have connected
	}
	call := p.whole.NewCall(caller)
	theirs, err := p.whole.List(v.Context(), call, compose.Tool)
	if err != nil {
		return listError(call, err)
	}
	known := p.knownTools(v, theirs)
	data.Total = len(known)
	data.Allowed = len(compose.Where(theirs.Components, func(tool *compose.Component) bool { return caller.Holds(tool.Scopes) }))
	known, data.Pager = paginate(v.URL, matching(known, data.Query))
	for _, tool := range known {
		data.Verdicts = append(data.Verdicts, p.judge(v.Context(), caller, tool))
	}
	return v.Render(http.StatusOK, whoPage, "Access", data)
}

// knownTools adds to a listing the declared tools, and those of upstreams that the operator sees.
func (p *pages) knownTools(v *web.Visit, listing *compose.Listing) []*compose.Component {
	outline := p.whole.Server.Outline()
	all := slices.Concat(outline.Declared[compose.Tool], listing.Components)
	if outline.Open[compose.Tool] {
		if own, err := p.list(v, compose.Tool); err == nil { // one who may list nothing can still look
			all = append(all, own.Components...)
		}
	}
	byName := make(map[string]*compose.Component, len(all))
	for _, tool := range all {
		byName[tool.Name] = tool
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b *compose.Component) int { return cmp.Compare(a.Name, b.Name) })
}

func (p *pages) judge(ctx context.Context, caller *compose.Caller, tool *compose.Component) verdict {
	v := verdict{Name: tool.Name, Server: tool.Origin}
	access, err := p.whole.Explain(ctx, caller, tool.Name)
	switch refusal := access.Refusal; {
	case err != nil:
		v.Rules = []ruling{{"Its upstream", display.Line(err.Error(), maxLabel)}}
	case refusal != nil && refusal.Filter == "":
		v.Rules = []ruling{{"Its upstream", "does not list it for this caller"}}
	case refusal != nil:
		v.Rules = []ruling{{ruleName(refusal.Server, refusal.Filter, refusal.Rule), p.loaded.Secrets.Hide(refusal.Reason)}}
	default:
		v.Allowed = true
	}
	for _, grant := range access.Grants {
		v.Rules = append(v.Rules, ruling{ruleName(grant.Server, grant.Filter, grant.Rule), grant.Reason})
	}
	if v.Allowed && len(tool.Scopes) > 0 {
		v.Rules = append(v.Rules, ruling{"scope", "the token has " + strings.Join(tool.Scopes, " ")})
	}
	var checks []string
	for _, check := range access.Checks {
		checks = append(checks, ruleName(check.Server, check.Kind, check.Rule))
	}
	v.Checks = strings.Join(checks, ", ")
	return v
}
