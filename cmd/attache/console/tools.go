package console

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"

	"github.com/attache-mcp/attache/cmd/attache/trial"
	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/display"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/processor/web"
)

// summaryWidth is how much of a description a list shows.
const summaryWidth = 200

var toolsPage = view("tools")

// section is one of the page's tabs.
type section struct {
	name, title string
	kinds       []compose.Kind
}

var sections = []section{
	{"", "Tools", []compose.Kind{compose.Tool}},
	{"resources", "Resources", []compose.Kind{compose.Resource, compose.Template}},
	{"prompts", "Prompts", []compose.Kind{compose.Prompt}},
}

type toolsData struct {
	Kinds       []tab
	Kind, Query string
	Servers     []serverGroup
	Pager       pager
	Partial     bool
}

type serverGroup struct {
	Name       string
	Components []component
}

// component is one as a page shows it.
type component struct{ *compose.Component }

type hint struct{ Text, Tone string }

func toolLink(name string) string { return toolsPath + "/" + url.PathEscape(name) }

// Link returns the page of a tool. Other kinds have none.
func (c component) Link() string {
	if c.Kind != compose.Tool {
		return ""
	}
	return toolLink(c.Name)
}

// Description returns the whole description.
func (c component) Description() string { return display.Text(rawjson.Text(c.Def, "description")) }

// Summary returns how the description begins.
func (c component) Summary() string {
	return display.Line(rawjson.Text(c.Def, "description"), summaryWidth)
}

// Tokens estimates how much of a model's context the definition takes.
func (c component) Tokens() int { return trial.Tokens(c.Component) }

// Definition returns what a client is told.
func (c component) Definition() string { return indented(c.Def) }

// Hints returns the annotations that a tool states, or a prompt's arguments.
func (c component) Hints() (hints []hint) {
	for _, known := range []struct {
		name string
		hint
	}{
		{"readOnlyHint", hint{"read-only", "ok"}}, {"destructiveHint", hint{"destructive", "error"}},
		{"idempotentHint", hint{"idempotent", ""}}, {"openWorldHint", hint{"open world", ""}},
	} {
		if rawjson.Get(c.Def, "annotations", known.name).Kind() == 't' {
			hints = append(hints, known.hint)
		}
	}
	for _, argument := range rawjson.Elements(rawjson.Get(c.Def, "arguments")) {
		hints = append(hints, hint{Text: rawjson.Text(argument, "name")})
	}
	return hints
}

func (p *pages) tools(v *web.Visit) error {
	data := toolsData{Query: v.FormValue("q")}
	chosen := sections[max(slices.IndexFunc(sections, func(s section) bool { return s.name == v.FormValue("kind") }), 0)]
	data.Kind = chosen.name
	for _, s := range sections {
		data.Kinds = append(data.Kinds, tab{s.title, linkWith(v.URL, "kind", s.name), s.name == chosen.name})
	}
	var found []*compose.Component
	for _, kind := range chosen.kinds {
		listing, err := p.list(v, kind)
		if err != nil {
			return err
		}
		found, data.Partial = append(found, matching(listing.Components, data.Query)...), data.Partial || listing.Partial
	}
	slices.SortStableFunc(found, func(a, b *compose.Component) int { return cmp.Compare(a.Origin, b.Origin) })
	found, data.Pager = paginate(v.URL, found)
	for i, c := range found {
		if i == 0 || c.Origin != found[i-1].Origin {
			data.Servers = append(data.Servers, serverGroup{Name: c.Origin})
		}
		group := &data.Servers[len(data.Servers)-1]
		group.Components = append(group.Components, component{c})
	}
	return v.Render(http.StatusOK, toolsPage, chosen.title, data)
}

// list returns what the visitor's own client would be given.
func (p *pages) list(v *web.Visit, kind compose.Kind) (*compose.Listing, error) {
	call := p.whole.NewCall(v.Caller)
	listing, err := trial.Listing(v.Context(), p.whole, call, kind)
	return listing, listError(call, err)
}

func listError(call *compose.Call, err error) error {
	if err == nil {
		return nil
	}
	reason := call.Secrets.Hide(err.Error())
	if _, refused := errors.AsType[*compose.Refusal](err); refused {
		return web.Errorf(http.StatusForbidden, "The list was withheld: %s. Ask whoever runs this server for access.", reason)
	}
	return web.Errorf(http.StatusBadGateway, "The list could not be made: %s. Try again, or ask an operator to look under Health.", reason)
}

// matching returns the components with each of the query's words in their name, server or description.
func matching(components []*compose.Component, query string) []*compose.Component {
	words := wordsOf(query)
	if len(words) == 0 {
		return components
	}
	return compose.Where(components, func(c *compose.Component) bool {
		return containsAll(c.Name+" "+c.URI+" "+c.Origin+" "+rawjson.Text(c.Def, "description"), words)
	})
}
